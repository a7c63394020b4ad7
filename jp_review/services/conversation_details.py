"""The figures of each conversation in a list, which come from the index."""

import re
from collections.abc import Collection, Iterable
from typing import Literal, NamedTuple

from jp_review.core.exact_json import Json
from jp_review.core.text import format_single_line
from jp_review.notes.verdict_styles import Verdict
from jp_review.project import Project
from jp_review.services.results import Progress, WithWarnings
from jp_review.store.drafts_and_bookmarks import load_bookmark
lazy from jp_review.reports.conversation_rows import build_conversation_row
lazy from jp_review.reports.index.conversation import IndexedConversation
lazy from jp_review.reports.index.index import Index
lazy from jp_review.reports.stats.trials import (
    IDENTIFYING_LABELS,
    format_label_value,
    list_outcome_labels,
    parse_number,
)
lazy from jp_review.services.selection import select_conversations

_MAX_UNABBREVIATED_LENGTH = 16


def list_overview_rows(
    project: Project, terms: str, progress: Progress | None, *, archived: bool
) -> WithWarnings[list[dict[str, Json]]]:
    """Return the rows of `jp-review conversations` that match the filter `terms`."""
    conversations, warnings = select_conversations(
        Index(project, progress), terms, "summary", "notes"
    )
    rows = [build_conversation_row(c) for c in conversations if c.info.is_archived == archived]
    return WithWarnings(rows, [*warnings, *(*c.summary.skipped for c in conversations)])


class RowDetails(NamedTuple):
    """What the app's list shows of a conversation once that has been read."""

    turns: int | None = None
    notes: int | None = None
    verdict: Verdict | None = None
    other_verdicts: tuple[Verdict, ...] = ()
    has_new: bool = False
    error: str | None = None
    model: str | None = None
    labels: dict[str, Json] = {}  # noqa: RUF012 - never changed
    failures: int | None = None
    duration: float | None = None
    cost: float | None = None
    stale_checks: int = 0
    conversation: IndexedConversation | None = None
    """With both its parts indexed."""
    project: str = ""
    schema: str = ""
    """The schema of the verdicts, as it was named."""


class LabelColumn(NamedTuple):
    """A label whose value differs between the conversations of a list."""

    name: str
    kind: Literal["metric", "run", "task", "other"]
    longest_text: str
    prefix_length: int
    """The length of the start that its long values share, such as a date, and that is omitted."""

    def format_value(self, value: Json) -> str:
        if value is None:
            return ""
        text = (
            f"{value:.4g}"
            if isinstance(value, float) and not value.is_integer()
            else format_label_value(value)
        )
        return format_single_line(f"…{text[self.prefix_length :]}" if self.prefix_length else text)

    def classify_outcome(self, value: Json) -> bool | None:
        """Return whether `value` is a pass or a fail; None for neither, or if it is no metric."""
        number = parse_number(value) if self.kind == "metric" else None
        return bool(number) if number in (0, 1) else None


def _measure_common_prefix(texts: Collection[str]) -> int:
    """Return the length of the whole words, with their separators, that all `texts` start with."""
    first, last = min(texts), max(texts)
    ends = (match.end() for match in re.finditer(r"[\W_]", first[:-1]))
    return max((end for end in ends if last.startswith(first[:end])), default=0)


def list_label_columns(conversations: Iterable[IndexedConversation]) -> tuple[LabelColumn, ...]:
    """Return the labels that differ between `conversations`, without duplicates of another."""
    rows = [c.labels for c in conversations if c.info.parent is None]
    if not (names := dict.fromkeys(name for labels in rows for name in labels)):
        return ()
    metric = next(iter(list_outcome_labels(rows)), "")
    kinds: dict[str, Literal["metric", "run", "task"]] = {"run": "run", "task": "task"}
    kinds[metric if metric in names else metric.partition(".")[0]] = "metric"
    columns, seen_values = [], []
    for name in dict.fromkeys([*filter(names.__contains__, IDENTIFYING_LABELS), *names]):
        values = [labels.get(name) for labels in rows]
        is_duplicate = name == "task_id" and values in seen_values
        if is_duplicate or all(value == values[0] for value in values):
            continue
        seen_values.append(values)
        column = LabelColumn(name, kinds.get(name, "other"), "", 0)
        strings = {value for value in values if isinstance(value, str)}
        distinct = {repr(value): value for value in values if value is not None}.values()
        if len(strings) == len(distinct) > 1 and max(map(len, strings)) > _MAX_UNABBREVIATED_LENGTH:
            column = column._replace(prefix_length=_measure_common_prefix(strings))
        columns.append(
            column._replace(longest_text=max(map(column.format_value, distinct), key=len))
        )
    return tuple(columns)


def build_row_details(
    conversation: IndexedConversation, project: Project, schema_name: str
) -> RowDetails:
    """Return the details of `conversation` for the user of `project`, in `schema_name`."""
    summary, notes = conversation.summary, conversation.note_summary
    schema = project.get_schema_registry().resolve_name(schema_name) if notes.verdicts else ""
    verdicts = {judge: verdict for name, judge, verdict in notes.verdicts if name == schema}
    bookmark, totals = load_bookmark(conversation.source), conversation.compute_totals()
    return RowDetails(
        summary.turns,
        notes.notes,
        verdicts.pop(project.author, None),
        tuple(verdicts.values()),
        bookmark is not None and summary.entries > bookmark.entries_seen,
        summary.error or notes.error,
        summary.model,
        conversation.labels,
        summary.failures,
        totals.duration,
        totals.cost,
        totals.stale_checks,
        conversation,
        schema=schema_name,
    )
