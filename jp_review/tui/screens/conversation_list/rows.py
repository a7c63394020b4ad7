"""Column selection and row rendering for the conversation list."""

import re
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

from jp_review.core.text import format_single_line
from jp_review.core.times import format_local_time
from jp_review.layout.text.runs import Run, make_ui_run, sum_widths, truncate_runs
from jp_review.notes.verdict_styles import Verdict, split_verdict
from jp_review.services.conversation_details import LabelColumn, RowDetails
from jp_review.services.types import ConversationInfo
from jp_review.tui.widgets.canvas import align_runs
lazy from jp_review.reports.summary.lines import format_cost, format_duration

_MAX_ROW_WIDTH = 190
_MAX_VERDICT_WIDTH = 22
_MAX_LABEL_WIDTH = 18
_MIN_TITLE_FRACTION = 0.36
_MIN_WIDTH_FOR_TIME = 115
_MODEL_AFFIX_PATTERN = re.compile(r"^(?:.*/)?(?:claude-)?|-\d{4}-?\d\d-?\d\d$")


class ListColumn(NamedTuple):
    title: str
    width: int
    format_cell: Callable[[ConversationInfo, RowDetails], list[Run]]
    is_number: bool = False


def _format_count_cell(number: int | None, role: str = "muted") -> list[Run]:
    """Format a count: `·` if `number` is None (not loaded), `–` if it is zero."""
    return [
        make_ui_run(
            "·" if number is None else f"{number:,}" if number else "–", role if number else "faint"
        )
    ]


def _format_verdicts(verdicts: Sequence[Verdict]) -> list[Run]:
    """Format `verdicts`, abbreviating several to their symbols, or to one field name and values."""
    if len(verdicts) < 2:
        return [
            make_ui_run(v.format_label(_MAX_VERDICT_WIDTH), f"note.{v.tone.name}") for v in verdicts
        ]
    if not (prefix := split_verdict(verdicts[0].text)[0]):
        return [make_ui_run(v.tone.glyph, f"note.{v.tone.name}") for v in verdicts]
    values = [
        make_ui_run(f" {format_single_line(split_verdict(v.text)[1])}", f"note.{v.tone.name}")
        for v in verdicts
    ]
    return [make_ui_run(format_single_line(prefix, _MAX_VERDICT_WIDTH // 2), "muted"), *values]


def _format_own_verdict(details: RowDetails) -> list[Run]:
    return _format_verdicts([details.verdict] if details.verdict else [])


@lru_cache(maxsize=64)
def _build_label_column(label: LabelColumn) -> ListColumn:
    def format_cell(info: ConversationInfo, details: RowDetails) -> list[Run]:
        value = details.labels.get(label.name)
        role = {True: "added", False: "removed", None: "muted"}[label.classify_outcome(value)]
        return [make_ui_run(label.format_value(value), role)]

    title = format_single_line(label.name)
    width = max(sum_widths([make_ui_run(text)]) for text in (title[:10], label.longest_text))
    return ListColumn(title, min(width, _MAX_LABEL_WIDTH), format_cell)


def _format_model(info: ConversationInfo, details: RowDetails) -> list[Run]:
    """Format the model name without its provider prefix and date suffix."""
    return [
        make_ui_run(format_single_line(_MODEL_AFFIX_PATTERN.sub("", details.model or "")), "muted")
    ]


def _make_time_formatter(pattern: str) -> Callable[[ConversationInfo, RowDetails], list[Run]]:
    """Return a cell formatter for the last-active time, with the strftime `pattern`."""
    return lambda info, _: [make_ui_run(format_local_time(info.last_active, pattern), "muted")]


_AGENT = ListColumn(
    "Agent", 11, lambda info, _: [make_ui_run(format_single_line(info.agent), "muted")]
)
_MODEL = ListColumn("Model", 12, _format_model)
_DATE = ListColumn("Active", 10, _make_time_formatter("%Y-%m-%d"))
_DATE_TIME = ListColumn("Active", 16, _make_time_formatter("%Y-%m-%d %H:%M"))
_TURNS = ListColumn(
    "Turns", 5, lambda _, details: _format_count_cell(details.turns), is_number=True
)
_FAILED = ListColumn(
    "Failed",
    6,
    lambda _, details: _format_count_cell(details.failures, "removed"),
    is_number=True,
)
_PROJECT = ListColumn(
    "Project", 12, lambda _, details: [make_ui_run(format_single_line(details.project), "muted")]
)
_DURATION = ListColumn(
    "Time",
    7,
    lambda _, row: [
        make_ui_run("" if row.duration is None else format_duration(row.duration), "muted")
    ],
    is_number=True,
)
_COST = ListColumn(
    "Cost",
    7,
    lambda _, row: [make_ui_run("" if row.cost is None else format_cost(row.cost), "muted")],
    is_number=True,
)
_STALE_CHECKS = ListColumn(
    "Stale", 5, lambda _, row: _format_count_cell(row.stale_checks, "warning"), is_number=True
)
_NOTES = ListColumn(
    "Notes", 5, lambda _, details: _format_count_cell(details.notes), is_number=True
)
_OTHER_VERDICTS = ListColumn(
    "Others", 8, lambda _, details: _format_verdicts(details.other_verdicts)
)
_OWN_VERDICT = ListColumn("My verdict", 10, lambda _, details: _format_own_verdict(details))

_COLUMNS_BEFORE_LABELS = (_PROJECT, _AGENT, _MODEL)
_COLUMNS_AFTER_LABELS = (
    _DATE,
    _DATE_TIME,
    _TURNS,
    _DURATION,
    _COST,
    _FAILED,
    _STALE_CHECKS,
    _NOTES,
    _OTHER_VERDICTS,
    _OWN_VERDICT,
)
_SORT_COLUMNS = {
    "failures": _FAILED,
    "stale checks": _STALE_CHECKS,
    "duration": _DURATION,
    "cost": _COST,
    "turns": _TURNS,
    "agent": _AGENT,
    "model": _MODEL,
}


class ColumnUsage(NamedTuple):
    """Which optional columns have data, and the widths that the verdict columns need."""

    has_multiple_agents: bool = False
    has_models: bool = False
    other_verdicts_width: int = 0
    own_verdict_width: int = 0
    has_durations: bool = False
    has_costs: bool = False
    has_stale_checks: bool = False
    has_projects: bool = False
    labels: tuple[LabelColumn, ...] = ()
    sort_order: str = ""

    @classmethod
    def from_rows(cls, infos: Iterable[ConversationInfo], details: list[RowDetails]) -> ColumnUsage:
        return cls(
            len({info.agent for info in infos}) > 1,
            any(row.model for row in details),
            max(
                (sum_widths(_format_verdicts(o)) for o in {r.other_verdicts for r in details}),
                default=0,
            ),
            max(
                (sum_widths(_format_verdicts([v])) for v in {r.verdict for r in details} if v),
                default=0,
            ),
            any(row.duration is not None for row in details),
            any(row.cost is not None for row in details),
            any(row.stale_checks for row in details),
        )


def select_columns(width: int, usage: ColumnUsage) -> list[ListColumn]:
    """Return the highest-priority columns that fit in `width` beside the title, left to right."""
    date = _DATE_TIME if width >= _MIN_WIDTH_FOR_TIME else _DATE

    def select_labels(kind: str) -> dict[ListColumn, bool]:
        return {_build_label_column(label): True for label in usage.labels if label.kind == kind}

    sorted_labels = (label for label in usage.labels if f"label {label.name}" == usage.sort_order)
    sort_columns = *map(_build_label_column, sorted_labels), _SORT_COLUMNS.get(usage.sort_order)
    by_priority = {
        **dict.fromkeys(filter(None, sort_columns), True),
        **dict.fromkeys([_PROJECT, date] if usage.has_projects else [], True),
        **select_labels("metric"),
        **select_labels("run"),
        _OWN_VERDICT: True,
        _NOTES: True,
        **select_labels("task"),
        **select_labels("other"),
        _FAILED: True,
        _AGENT: usage.has_multiple_agents,
        date: True,
        _STALE_CHECKS: usage.has_stale_checks,
        _OTHER_VERDICTS: usage.other_verdicts_width > 0,
        _COST: usage.has_costs,
        _DURATION: usage.has_durations,
        _MODEL: usage.has_models,
        _TURNS: True,
    }
    available_width = min(width, _MAX_ROW_WIDTH) * (1 - _MIN_TITLE_FRACTION)
    selected: dict[ListColumn, ListColumn] = {}
    content_widths = {
        _OWN_VERDICT: usage.own_verdict_width,
        _OTHER_VERDICTS: usage.other_verdicts_width,
    }
    for column in (column for column, has_data in by_priority.items() if has_data):
        column_width = max(column.width, min(content_widths.get(column, 0), _MAX_VERDICT_WIDTH + 2))
        if column_width + 2 <= available_width:
            available_width -= column_width + 2
            selected[column] = column._replace(width=column_width)
    order = (
        *_COLUMNS_BEFORE_LABELS,
        *map(_build_label_column, usage.labels),
        *_COLUMNS_AFTER_LABELS,
    )
    return [selected[column] for column in order if column in selected]


def render_column_titles(columns: list[ListColumn], width: int) -> list[Run]:
    cells = [
        run for column in columns for run in _pad_cell(column, [make_ui_run(column.title, "faint")])
    ]
    return align_runs([make_ui_run("Conversation", "faint")], cells, min(width, _MAX_ROW_WIDTH))


def render_conversation_row(
    info: ConversationInfo, details: RowDetails, columns: list[ListColumn], width: int
) -> list[Run]:
    is_minor, is_jp = info.is_archived or info.parent, info.agent == "jp"
    title = [make_ui_run("  ↳ ", "marker")] if info.parent else []
    title.append(make_ui_run(format_single_line(info.title), "muted" if is_minor else ""))
    if error := details.error or info.error:
        cause = make_ui_run(f"  ✗ {format_single_line(error.rsplit('/', 1)[-1])}", "removed")
        return truncate_runs([*truncate_runs(title, width // 3), cause], width)
    flags = {
        "private": info.is_private and is_jp,
        "shared": not info.is_private and not is_jp,
        "archived": info.is_archived,
        "pinned": info.is_pinned,
    }
    right = [make_ui_run(" ● new", "new")] if details.has_new else []
    right += [make_ui_run(f" {flag}", "compacted") for flag, is_set in flags.items() if is_set]
    right += [
        run for column in columns for run in _pad_cell(column, column.format_cell(info, details))
    ]
    return align_runs(title, right, min(width, _MAX_ROW_WIDTH))


def _pad_cell(column: ListColumn, runs: list[Run]) -> list[Run]:
    """Truncate or pad `runs` to the width of `column`. Numbers are right-aligned."""
    runs = truncate_runs(runs, column.width)
    gap = make_ui_run(" " * (column.width - sum_widths(runs)))
    return [make_ui_run("  "), gap, *runs] if column.is_number else [make_ui_run("  "), *runs, gap]
