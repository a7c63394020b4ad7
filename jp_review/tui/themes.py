"""The two themes, and the style of each layout role under a theme."""

from collections.abc import Iterable

from rich.segment import Segment
from rich.style import Style
from textual.app import App
from textual.color import Color
from textual.strip import Strip
from textual.theme import Theme

from jp_review.layout.page.overlays import StyledText

DARK = Theme(
    name="dark",
    primary="#82aaff",
    secondary="#7fd1c7",
    accent="#c3a1f2",
    success="#8fd19e",
    warning="#e8c37a",
    error="#f2838b",
    foreground="#d7dae0",
    background="#16181d",
    surface="#1d2027",
    panel="#262a33",
)
LIGHT = Theme(
    name="light",
    dark=False,
    primary="#1f5fbf",
    secondary="#0b7069",
    accent="#7a45b5",
    success="#25733a",
    warning="#8a5d00",
    error="#b92b36",
    foreground="#24272e",
    background="#fbfaf7",
    surface="#f2f0ea",
    panel="#e6e3da",
)

_TONE_COLOURS = {
    "bad": "error",
    "good": "success",
    "warn": "warning",
    "aside": "accent",
    "plain": "primary",
}
_ROLES_BY_COLOUR = {
    "primary": "bullet literal pointer tool code.function hunk ansi.blue fold key",
    "secondary": "code.type label",
    "accent": "code.keyword compacted control",
    "success": "added code.string live",
    "warning": "code.number badge ansi.yellow warning differs.label",
    "error": "removed",
}
# How far each role fades from the text's colour towards the background.
_FADE_AMOUNTS = {"reasoning": 0.25, "quote": 0.25, "card": 0.1, "muted": 0.32, "faint": 0.42}
_FADE_AMOUNTS |= {"code.comment": 0.42, "marker": 0.5, "rule": 0.84}
_ROLES_BY_ATTRIBUTE = {
    "bold": "heading strong user assistant error key jump title new focused differs.label",
    "italic": "emphasis reasoning quote code.comment",
    "underline": "link " + " ".join(f"quote.{tone}" for tone in _TONE_COLOURS),
    "strike": "struck",
}
_MONOCHROME_ROLES = {
    "reverse": "selection jump picked hit differs",
    "dim": "marker faint rule muted code.comment",
    "bold": "line added.word removed.word",
}


class RoleStyles:
    """The style of each role. Without theme `variables`, only text attributes are used."""

    def __init__(self, variables: dict[str, str] | None) -> None:
        self._styles: dict[str, Style] = {}
        self._renderers: dict[Style, StripRenderer] = {}
        for attribute, roles in _ROLES_BY_ATTRIBUTE.items():
            self._add_style(roles, Style.parse(attribute))
        if variables is None:
            for attribute, roles in _MONOCHROME_ROLES.items():
                self._add_style(roles, Style.parse(attribute))
            self._add_style("cursor", Style(reverse=True, bold=True, underline=True))
        else:
            self._add_colours(variables)

    def _add_style(self, roles: str, style: Style) -> None:
        """Merge `style` into each of the space-separated `roles`."""
        for role in roles.split():
            self._styles[role] = self._styles.get(role, Style()) + style

    def _add_colours(self, variables: dict[str, str]) -> None:
        names = ("foreground", "background", "surface", "panel", *_ROLES_BY_COLOUR)
        colours = {name: Color.parse(variables[name]) for name in names}
        text, background = colours["foreground"], colours["background"]

        def add_colour(roles: str, colour: Color | None = None, fill: Color | None = None) -> None:
            style = Style.from_color(
                colour.rich_color if colour else None, fill.rich_color if fill else None
            )
            self._add_style(roles, style)

        for name, roles in _ROLES_BY_COLOUR.items():
            add_colour(roles, colours[name])
        for role, amount in _FADE_AMOUNTS.items():
            add_colour(role, text.blend(background, amount))
        for tone, name in _TONE_COLOURS.items():
            add_colour(f"note.{tone}", colours[name])
            add_colour(f"tint.{tone}", fill=background.blend(colours[name], 0.07))
            add_colour(f"quote.{tone} focus.{tone}", fill=background.blend(colours[name], 0.18))
        add_colour("heading link assistant new", colours["primary"])
        add_colour("user", colours["secondary"])
        add_colour("error", colours["error"])
        add_colour("added.word", colours["success"], background.blend(colours["success"], 0.22))
        add_colour("removed.word", colours["error"], background.blend(colours["error"], 0.22))
        add_colour("differs", colours["warning"], background.blend(colours["warning"], 0.2))
        add_colour("code", fill=colours["surface"])
        add_colour("line", fill=colours["panel"])
        add_colour("selection", text, background.blend(colours["primary"], 0.34))
        add_colour("hit", text, background.blend(colours["warning"], 0.4))
        add_colour("jump", background, colours["warning"])
        add_colour("picked", background, colours["primary"])
        add_colour("cursor", background, text)

    def get_renderer(self, base: Style) -> StripRenderer:
        """Return the renderer for a widget's `base` style, which callers look up once per paint."""
        if base not in self._renderers:
            self._renderers[base] = StripRenderer(self._styles, base)
        return self._renderers[base]


class StripRenderer:
    """Converts text with roles into Textual strips."""

    def __init__(self, styles: dict[str, Style], base: Style) -> None:
        self._styles, self._base = styles, base
        self._style_cache: dict[tuple[str, ...], Style] = {}

    def render_strip(self, cells: Iterable[StyledText], width: int, fill: str = "") -> Strip:
        """Return `cells` as a strip of exactly `width` cells, padded in the role `fill`."""
        segments = Segment.simplify(
            Segment(text, self.resolve_style(roles)) for text, roles in cells if text
        )
        return Strip(
            Segment.adjust_line_length(list(segments), width, self.resolve_style((fill,))), width
        )

    def resolve_style(self, roles: tuple[str, ...]) -> Style:
        """Return the base style overlaid with `roles` in order. Unknown ones are ignored."""
        if roles not in self._style_cache:
            styles = (self._styles[role] for role in roles if role in self._styles)
            self._style_cache[roles] = Style.chain(self._base, *styles)
        return self._style_cache[roles]


_STYLES_BY_THEME: dict[str, RoleStyles] = {}


def get_role_styles(app: App[object]) -> RoleStyles:
    """Return the styles of the current theme of `app`. Each theme has one cached instance."""
    if app.theme not in _STYLES_BY_THEME:
        _STYLES_BY_THEME[app.theme] = RoleStyles(
            None if app.current_theme.ansi else app.get_css_variables()
        )
    return _STYLES_BY_THEME[app.theme]
