"""The lines of the counts screen that score each judge against the user's labels."""

import re
import textwrap
from collections.abc import Iterator

from jp_review.layout.text.runs import Run, make_ui_run
from jp_review.project import Project
from jp_review.reports.stats.counts import SchemaNotes
from jp_review.reports.stats.judge_scores import JudgeScore
from jp_review.services.judge_validation import score_against_user
from jp_review.tui.screens.counts.lines import CountLine

_WARNING_WIDTH = 72
_JUDGE_VERSION = re.compile(r"@[0-9a-z]{7}\Z")


def load_score_lines(
    project: Project, schemas: list[SchemaNotes]
) -> tuple[list[CountLine], list[CountLine]]:
    """Return the lines for the authors that `judge` created, and those for the other authors.

    This reads the index, so call it off the UI thread.
    """
    scores = score_against_user(project, schemas)
    versions = [score for score in scores if _JUDGE_VERSION.search(score.judge)]
    others = [score for score in scores if score not in versions]
    separator = [CountLine([], [], [])] if others else []
    return list(_iter_score_lines(versions)), [*separator, *_iter_score_lines(others)]


def _iter_score_lines(scores: list[JudgeScore]) -> Iterator[CountLine]:
    """Yield a line for each figure and warning of `scores`, under a heading for each judge."""
    for score in scores:
        rows = [
            [make_ui_run(f"  {name:<23}", "muted"), make_ui_run(text)]
            for name, text in score.list_figures()
        ]
        rows += (
            [make_ui_run(f"  {line}", "warning")]
            for warning in score.validation.warnings
            for line in textwrap.wrap(warning, _WARNING_WIDTH)
        )
        heading: list[list[Run]] = [[make_ui_run(score.format_heading(), "title")]]
        heading = heading if score is scores[0] else [[], *heading]
        yield from (CountLine(heading if row is rows[0] else [], row, []) for row in rows)
    if scores:
        yield CountLine([], [], [])
