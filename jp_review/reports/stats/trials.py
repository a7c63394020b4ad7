"""Reads the run, the task and the value of a metric from each conversation."""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from statistics import fmean
from typing import NamedTuple

from jp_review.core.errors import InvalidInputError
from jp_review.core.exact_json import Json, is_number, to_text
from jp_review.core.pointers import get_field_value
from jp_review.notes.note import Note
from jp_review.reports.filtering.term_filter import FIGURES, read_conversation_value
from jp_review.reports.index.conversation import IndexedConversation
from jp_review.reports.stats.intervals import Interval
from jp_review.reports.stats.metrics import Observation
from jp_review.sources.readers.row_labels import OUTCOME_COLUMNS, UNHASHED_OUTCOME_COLUMNS
from jp_review.sources.readers.run_labels import RUN_LABEL, TASK_LABEL

_EVAL_LABEL = "eval"
IDENTIFYING_LABELS = (RUN_LABEL, _EVAL_LABEL, TASK_LABEL, "task_id", "trial")
"""The labels that say which trial a conversation is. Every other label is an outcome."""
NUMERIC_FIGURES = tuple(name for name in FIGURES if name not in ("task", "split"))

_TEXT_VALUES = {
    **dict.fromkeys(("c", "true", "yes", "y", "pass", "passed", "correct", "success"), 1.0),
    **dict.fromkeys(("i", "n", "false", "no", "fail", "failed", "incorrect", "failure"), 0.0),
    "p": 0.5,
}
"""The single letters are Inspect's grades: correct, incorrect, no answer and partial."""
_MISSING_TEXTS = frozenset({"", "nan", "null", "none", "na", "n/a"})
_EXPENSE_PATTERN = re.compile(
    r"(?i)(?<![a-z])(cost|duration|latency|seconds|time|tokens|steps|errors?|loss)(?![a-z])"
)


class Metric(NamedTuple):
    name: str
    is_rate: bool
    """Whether it is bounded by 0 and 1: a pass or fail, or a score with partial credit."""
    is_higher_better: bool
    is_note_field: bool = False
    is_non_negative: bool = False

    def clamp_interval(self, interval: Interval | None) -> Interval | None:
        """Return the `interval` of a mean without the part below 0 that a cost cannot have."""
        return (
            (max(0.0, interval[0]), interval[1]) if interval and self.is_non_negative else interval
        )


class Trial(NamedTuple):
    conversation: IndexedConversation
    run: str | None
    task: str
    value: float | None
    """None if the conversation has no finite number or boolean for the metric."""


class TrialSet(NamedTuple):
    metric: Metric | None
    """None if no metric was named and no conversation has a reward or score."""
    trials: list[Trial]

    def list_runs(self) -> list[str]:
        """Return the names of the runs in natural order, in which `v2` precedes `v10`."""
        return sorted({t.run for t in self.trials if t.run is not None}, key=build_natural_key)

    def select_run(self, run: str) -> list[Trial]:
        return [trial for trial in self.trials if trial.run == run]


def build_natural_key(name: str) -> list[tuple[int, str]]:
    """Return a sort key that orders the runs of digits in `name` by their value."""
    parts = re.split(r"(\d+)", name)
    return [(len(p.lstrip("0")), p.lstrip("0")) if i % 2 else (0, p) for i, p in enumerate(parts)]


def list_observations(trials: Iterable[Trial]) -> list[Observation]:
    """Return the task and value of each trial, omitting trials without a value."""
    return [Observation(trial.task, trial.value) for trial in trials if trial.value is not None]


def parse_number(value: Json) -> float | None:
    """Return a finite number, a boolean or the text of either as a float; otherwise None."""
    if isinstance(value, str) and (known := _TEXT_VALUES.get(value.strip().lower())) is not None:
        return known
    try:
        number = float(value)
    except TypeError, ValueError, OverflowError:
        return None
    return number if math.isfinite(number) else None


def parse_column(values: Sequence[Json]) -> list[float | None]:
    """Return `values` as numbers; all None if they are categories.

    Of "success" and "timeout", or the answers "A" to "D", only some have a number. Their mean would
    be 100%.
    """
    texts = {value.strip().lower() for value in values if isinstance(value, str)} - _MISSING_TEXTS
    if not texts.isdisjoint(_TEXT_VALUES) and None in map(parse_number, texts):
        return [None] * len(values)
    return list(map(parse_number, values))


def list_outcome_labels(labels: Iterable[dict[str, Json]]) -> list[str]:
    """Return the paths in `labels` that have a numeric outcome, the reward or score first."""
    columns: defaultdict[str, list[Json]] = defaultdict(list)

    def add_values(values: dict[str, Json], prefix: str) -> None:
        for name, value in values.items():
            if isinstance(value, dict):
                add_values(value, f"{prefix}{name}.")
            elif prefix + name not in IDENTIFYING_LABELS:
                columns[prefix + name].append(value)

    for conversation_labels in labels:
        add_values(conversation_labels, "")
    paths = [path for path, values in columns.items() if _has_value(parse_column(values))]
    preferred = (name for name in (*OUTCOME_COLUMNS, *UNHASHED_OUTCOME_COLUMNS) if name in paths)
    return list(dict.fromkeys([*preferred, *paths]))


def read_group_name(conversation: IndexedConversation, name: str) -> str | None:
    """Return the label, figure or attribute `name` as text, else the agent, model or ID."""
    if name == TASK_LABEL:
        return read_task(conversation)
    if name in ("agent", "conversation") and name not in conversation.labels:
        return conversation.info.agent if name == "agent" else conversation.id
    value = read_conversation_value(conversation, name)
    if value is None:
        return conversation.summary.model if name == "model" else None
    return format_label_value(value)


def format_label_value(value: Json) -> str:
    """Return `value` as text that is the same for 1 and 1.0."""
    text = to_text(value)
    return text.removesuffix(".0") if is_number(value) else text


def read_run(conversation: IndexedConversation) -> str | None:
    """Return the run label of `conversation` as text, or None if it has none."""
    run = conversation.labels.get(RUN_LABEL)
    return None if run is None else format_label_value(run)


def is_trial(conversation: IndexedConversation) -> bool:
    """Return whether `conversation` is neither a subagent nor a fork."""
    if not conversation.listed.is_conversation or conversation.info.parent is not None:
        return False
    # An agent's own fork names no parent: only its copied entries show it. No eval logs such forks.
    is_from_eval = RUN_LABEL in conversation.labels and conversation.info.agent != "jp"
    return is_from_eval or not conversation.summary.is_fork


def find_root(
    conversation: IndexedConversation, listed: Mapping[str | None, IndexedConversation]
) -> IndexedConversation:
    """Return the outermost ancestor of `conversation` in `listed`, or else `conversation`."""
    visited_ids = {conversation.id, None}
    while (parent := conversation.info.parent) not in visited_ids and parent in listed:
        visited_ids.add(parent)
        conversation = listed[parent]
    return conversation


def read_task(conversation: IndexedConversation) -> str:
    """Return the task, after the name of its eval: sample IDs are unique only within one."""
    name = conversation.labels.get(_EVAL_LABEL)
    return conversation.task if name is None else f"{to_text(name)}/{conversation.task}"


def _read_note_values(
    conversations: Sequence[IndexedConversation], path: str, matches_note: Callable[[Note], bool]
) -> list[float | None]:
    """Return for each conversation the mean of the field `path` over its matching current notes."""
    names, owner_indexes, answers = (path, path.partition(".")[0]), [], []
    for index, conversation in enumerate(conversations):
        if conversation.listed.has_notes and not conversation.note_summary.fields.isdisjoint(names):
            stored = conversation.read_notes()
            for note in filter(matches_note, stored.current if stored else ()):
                owner_indexes.append(index)
                answers.append(get_field_value(note.data, path))
    values: defaultdict[int, list[float]] = defaultdict(list)
    for index, value in zip(owner_indexes, parse_column(answers), strict=True):
        if value is not None:
            values[index].append(value)
    return [fmean(values[i]) if i in values else None for i in range(len(conversations))]


def read_metric(
    conversations: Sequence[IndexedConversation], name: str, matches_note: Callable[[Note], bool]
) -> tuple[Metric, list[float | None]]:
    """Return the metric `name`, and its value in each of `conversations`.

    It is a label, else a figure, else an attribute, else a field of notes. One of these supplies
    all the values, so that a reviewer's `score` is never averaged with a grader's.

    Raises:
        InvalidInputError: None of `conversations` has a value.
    """
    values = parse_column([get_field_value(c.labels, name) for c in conversations])
    is_label = _has_value(values)
    is_figure = not is_label and name in NUMERIC_FIGURES
    if not is_label:
        # The figures of an unreadable conversation are 0, which is no measurement.
        values = parse_column(
            [None if c.summary.error else read_conversation_value(c, name) for c in conversations]
        )
    if is_note_field := not _has_value(values):
        values = _read_note_values(conversations, name, matches_note)
    if conversations and not _has_value(values):
        known = dict.fromkeys(
            [*list_outcome_labels(c.labels for c in conversations), *NUMERIC_FIGURES]
        )
        raise InvalidInputError(
            f"No conversation has a number or boolean for the metric “{name}”.",
            f"Name a field of notes, an attribute, or one of: "
            f"{', '.join(other for other in known if other != name)}.",
        )
    is_expense = is_figure or bool(_EXPENSE_PATTERN.search(name))
    numbers = {value for value in values if value is not None}
    has_partial_credit = is_label and not is_expense and all(0 <= n <= 1 for n in numbers)
    is_rate = not is_figure and (has_partial_credit or numbers <= {0, 1})
    is_non_negative = is_expense and all(number >= 0 for number in numbers)
    return Metric(name, is_rate, not is_expense, is_note_field, is_non_negative), values


def _has_value(values: Collection[float | None]) -> bool:
    """Return whether any of `values` is not None."""
    return any(value is not None for value in values)
