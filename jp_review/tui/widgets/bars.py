"""The bars above and below every screen."""

from typing import NamedTuple

from textual.reactive import var

from jp_review.core.text import format_single_line
from jp_review.layout.text.runs import Run, make_ui_run, sum_widths
from jp_review.layout.text.wrapping import wrap_text
from jp_review.tui.widgets.canvas import Canvas, CanvasLine, align_runs, parse_key_markup

_MAX_BANNER_ROWS = 5


class Heading(NamedTuple):
    """The contents of a `TitleBar`. `progress` is a fraction from 0 to 1."""

    title: str = ""
    details: tuple[str, ...] = ()
    """Dropped from the end when the width is insufficient."""
    badges: tuple[Run, ...] = ()
    progress: float = 0.0


class Hint(NamedTuple):
    """A key's label and its description, for the footer."""

    key: str
    text: str


class FooterText(NamedTuple):
    """The contents of a `Footer`. A non-empty `message` replaces `status`."""

    question: str = ""
    hints: tuple[Hint, ...] = ()
    message: str = ""
    status: tuple[Run, ...] = ()


class TitleBar(Canvas):
    """A title above a horizontal rule that doubles as a progress bar."""

    heading = var(Heading(), init=False)

    def validate_heading(self, heading: Heading) -> Heading:
        """Round `heading.progress` to whole cells, so that most cursor moves repaint nothing."""
        width = self.size.width or 200
        return heading._replace(progress=round(heading.progress * width) / width)

    def watch_heading(self) -> None:
        self.invalidate_lines()

    def build_lines(self, width: int, height: int) -> list[CanvasLine]:
        title, detail_texts, badges, progress = self.heading
        title_run = make_ui_run(f" {format_single_line(title)}", "title")
        details = [make_ui_run(f" · {text}", "muted") for text in detail_texts]
        right = [*(make_ui_run("  "), badge) for badge in badges] + [make_ui_run(" ")]
        while details and min(title_run.width, width // 2) + sum_widths(details + right) >= width:
            details.pop()
        title_width = width - sum_widths(details + right) - 1
        left = [*align_runs([title_run], [], min(title_run.width, max(1, title_width))), *details]
        filled_width = round(progress * width)
        filled = make_ui_run("━" * filled_width, "pointer")
        unfilled = make_ui_run("─" * (width - filled_width), "rule")
        return [CanvasLine(align_runs(left, right, width)), CanvasLine([filled, unfilled])]


class Footer(Canvas):
    """One line with key hints on the left, and a message or status on the right."""

    text = var(FooterText(), init=False)

    def watch_text(self) -> None:
        self.invalidate_lines()

    def build_lines(self, width: int, height: int) -> list[CanvasLine]:
        question, hints, message, status = self.text
        right = [make_ui_run(format_single_line(message), "live")] if message else list(status)
        right = [*right, make_ui_run(" ")] if right else []
        question_runs = [make_ui_run(f" {question} ", "title")] if question else []
        hint_runs = [
            [make_ui_run(f" {key}", "key"), make_ui_run(f" {format_single_line(text)} ", "muted")]
            for key, text in hints
        ]
        free_width = width - sum_widths(question_runs + right)
        # The last hint (help or cancel) is dropped last.
        while hint_runs and sum(map(sum_widths, hint_runs)) >= free_width:
            del hint_runs[-2 if len(hint_runs) > 1 else -1]
        return [CanvasLine(align_runs(question_runs + [*runs for runs in hint_runs], right, width))]


class Banner(Canvas):
    """The last three warnings, or else a tip. Its height is 0 if there is neither."""

    warnings: var[tuple[str, ...]] = var((), init=False)
    tip = var("", init=False)

    def watch_warnings(self) -> None:
        self.invalidate_lines(layout=True)

    def watch_tip(self) -> None:
        self.invalidate_lines(layout=True)

    def build_lines(self, width: int, height: int) -> list[CanvasLine]:
        warnings, tip = self.warnings, self.tip
        notices = [[("⚠ " + text[:1000].replace("\n", " "), "warning")] for text in warnings[-3:]]
        limit = _MAX_BANNER_ROWS // max(1, len(notices)) + 1
        return [
            CanvasLine([make_ui_run(" "), *runs], "line")
            for pieces in notices or ([parse_key_markup(f"➜ {tip}", "live")] if tip else [])
            for runs in wrap_text(pieces, width - 2, hang=2, limit=limit)
        ]
