"""Renders Markdown as inert HTML, with the exact ranges that notes quote highlighted."""

import re
from collections.abc import Sequence
from functools import cache
from itertools import pairwise

from markdown_it import MarkdownIt

from jp_review.core.text import escape_control_characters
from jp_review.layout.text.markdown import find_content_start

type HighlightRange = tuple[int, int, str]
"""The start and end offsets in the source text, and the name of the tone."""

_SENTINEL = "\U000f0000"
"""A private-use character that marks each boundary of a highlight while the text is parsed."""
_INLINE_MARKUP = "*_~` \t\r\n"
_SAFE_URL_PATTERN = re.compile(r"(?i)https?://|mailto:")
_TAG_OR_SENTINEL_PATTERN = re.compile(f"(<[^<>{_SENTINEL}]*>|{_SENTINEL})")
_SENTINEL_IN_TAG_PATTERN = re.compile(f"<[^<>]*{_SENTINEL}")


class _SafeMarkdown(MarkdownIt):
    def validateLink(self, url: str) -> bool:  # noqa: N802 - overrides the library's method
        return _SAFE_URL_PATTERN.match(url) is not None


@cache
def _create_parser() -> MarkdownIt:
    """Return a Markdown parser with raw HTML, images and link references disabled."""
    # The rule `reference` would hide each line of the form `[name]: url`.
    return _SafeMarkdown("js-default", {"html": False, "breaks": True}).disable(
        ["image", "reference"]
    )


def render_markdown_html(text: str) -> str:
    """Return `text` as HTML without raw HTML, images, or links other than to the web and mail."""
    return _finish_html(_create_parser().render(text))


def render_highlighted_markdown(text: str, highlights: Sequence[HighlightRange]) -> str | None:
    """Like `render_markdown_html`, with `highlights` marked. Where they overlap, the last wins.

    Returns:
        None if the rendered text cannot show a highlight, such as one inside a link's URL.
    """
    plain_html = _create_parser().render(text)
    if not highlights:
        return _finish_html(plain_html)
    if _SENTINEL in text or _SENTINEL in plain_html:
        return None
    trimmed = [_trim_markup(text, highlight) for highlight in highlights]
    for ranges in (highlights, trimmed):
        offsets = sorted({offset for start, end, _ in ranges for offset in (start, end)})
        pieces = (text[start:end] for start, end in pairwise([0, *offsets, len(text)]))
        html = _create_parser().render(_SENTINEL.join(pieces))
        is_unchanged = html.replace(_SENTINEL, "") == plain_html
        if (
            is_unchanged
            and html.count(_SENTINEL) == len(offsets)
            and not _SENTINEL_IN_TAG_PATTERN.search(html)
            and (marked_html := _insert_marks(html, offsets, ranges))
        ):
            return _finish_html(marked_html)
    return None


def _finish_html(html: str) -> str:
    """Add `rel="noreferrer"` to the links in `html`, and escape control characters."""
    return escape_control_characters(html.replace("<a href=", '<a rel="noreferrer" href='))


def _trim_markup(text: str, highlight: HighlightRange) -> HighlightRange:
    """Return `highlight` without the markup at its ends, where a sentinel changes the parse."""
    start, end, tone = highlight
    line_start = text.rfind("\n", 0, start) + 1
    quote = text[max(start, find_content_start(text, line_start, end)) : end]
    start = end - len(quote.lstrip(_INLINE_MARKUP))
    return start, start + len(quote.strip(_INLINE_MARKUP)), tone


def _insert_marks(html: str, offsets: list[int], ranges: Sequence[HighlightRange]) -> str | None:
    """Replace the sentinels of `offsets` with marks. None if one of `ranges` covers no text."""
    parts, remaining_offsets = list[str](), iter(offsets)
    active_ranges, marked_ranges = list[HighlightRange](), set[HighlightRange]()
    for part in _TAG_OR_SENTINEL_PATTERN.split(html):
        if part == _SENTINEL:
            offset = next(remaining_offsets)
            active_ranges = [item for item in ranges if item[0] <= offset < item[1]]
        elif active_ranges and part.strip("\n") and not part.startswith("<"):
            marked_ranges.update(active_ranges)
            parts.append(f'<mark class="{active_ranges[-1][2]}">{part}</mark>')
        else:
            parts.append(part)
    return "".join(parts) if marked_ranges.issuperset(ranges) else None
