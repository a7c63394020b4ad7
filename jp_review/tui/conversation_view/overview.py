"""The lines of the summary with which a conversation opens."""

from functools import partial

from jp_review.layout.page.headers import shorten_path
from jp_review.layout.page.page import IntroLine
from jp_review.layout.text.runs import Run, make_ui_run, sum_widths, truncate_runs
from jp_review.reports.summary.lines import LABEL_WIDTH, SummaryLine, list_overview_lines
from jp_review.services.summary import load_summary
from jp_review.services.types import Source
from jp_review.transcript.transcript import Transcript

_MIN_TEXT_WIDTH = 16


def render_summary_line(line: SummaryLine, width: int) -> list[Run]:
    """Return `line` in `width` cells, truncating its text before its suffix."""
    label = [make_ui_run(line.label.ljust(LABEL_WIDTH), "muted")] if line.label else []
    suffix = [make_ui_run(*piece) for piece in line.suffix]
    text_width = max(_MIN_TEXT_WIDTH, width - sum_widths(label + suffix))
    text = make_ui_run(shorten_path(line.text, text_width))
    return truncate_runs([*label, *truncate_runs([text], text_width), *suffix], width)


def load_overview(source: Source, transcript: Transcript, key_label: str) -> list[IntroLine]:
    """Return the opening lines, under a rule that names the key `key_label` of the full summary.

    A conversation with neither tool calls nor token counts has none: its messages say it all.
    """
    if "call" not in transcript.kinds and not transcript.model_calls:
        return []
    lines = list_overview_lines(load_summary(source, transcript).summary)
    return [partial(_render_rule, key_label), *(partial(render_summary_line, x) for x in lines)]


def _render_rule(key_label: str, width: int) -> list[Run]:
    left = [make_ui_run("── ", "rule"), make_ui_run("Summary ", "muted")]
    right = [make_ui_run(f" {key_label}", "key"), make_ui_run(" for more", "marker")]
    right = right if key_label else []
    fill = make_ui_run("─" * max(0, width - sum_widths(left + right)), "rule")
    return truncate_runs([*left, fill, *right], width)
