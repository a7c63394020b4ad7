"""Scores each author of a schema's verdicts against one reference author."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import NamedTuple

from msgspec import Struct

from jp_review.core.errors import InvalidInputError
from jp_review.core.pointers import get_field_value
from jp_review.core.splits import get_split
from jp_review.core.text import format_single_line
from jp_review.notes.verdict_styles import build_verdict
from jp_review.reports.stats.counted_notes import CountedNote
from jp_review.reports.stats.judge_validation import (
    JudgedTrial,
    JudgeValidation,
    Proportion,
    validate_judge,
)
from jp_review.reports.stats.pairing import match_verdicts, select_latest_per_target
from jp_review.schemas.fields import SchemaField


class PositiveClass(NamedTuple):
    """The value `label` of the field at `path`. Every other value is negative."""

    path: str
    field: SchemaField
    label: str


class JudgeScore(Struct, frozen=True):
    judge: str
    reference: str
    schema: str
    field: str
    positive: str
    validation: JudgeValidation
    test_validation: JudgeValidation | None
    """The same on `split:test` alone, if there are labels in both splits."""

    def format_heading(self) -> str:
        names = self.judge, self.reference, self.field, self.positive
        return "{} against {} · positive: {}={}".format(*map(format_single_line, names))

    def list_figures(self) -> list[tuple[str, str]]:
        """Return the name and the text of each figure that is defined."""
        whole, test = self.validation, self.test_validation
        proportions = {
            "TPR": whole.tpr,
            "TNR": whole.tnr,
            "precision": whole.precision,
            "TPR on split:test": test and test.tpr,
            "TNR on split:test": test and test.tnr,
            "unlabelled, raw": whole.raw_rate,
        }
        figures = [(name, _format_proportion(p)) for name, p in proportions.items() if p]
        if corrected := whole.corrected_rate:
            text = _format_rate(corrected.rate, *corrected.interval)
            figures.append(("unlabelled, corrected", text))
        return figures


def _format_rate(rate: float, low: float, high: float) -> str:
    return f"{rate:>4.0%}  {low:.0%}–{high:.0%}"


def _format_proportion(proportion: Proportion) -> str:
    rate = _format_rate(proportion.rate, *proportion.interval)
    return f"{rate:<15}  {proportion.count:,} of {proportion.total:,}"


def resolve_positive_class(fields: dict[str, SchemaField], text: str | None) -> PositiveClass:
    """Return the class `VALUE` or `FIELD=VALUE`, or by default the verdict that means failure.

    Raises:
        InvalidInputError: `text` is no option of an enum or boolean, or there is no default.
    """
    fields_by_path = {
        path: field
        for control in ("choice", "boolean")
        for path, field in fields.items()
        if field.control == control and len(field.options) > 1
    }
    if not fields_by_path:
        raise InvalidInputError("The schema has no enum or boolean field to validate.")
    matches, labels = [], []
    for path, field in fields_by_path.items():
        for option in field.options:
            label = field.format_value(option.value)
            labels.append(f"{path}={label}")
            if text is None:
                is_match = build_verdict(field, option.value).tone.name == "bad" or (
                    option.value is True and not field.good_indexes
                )
            else:
                is_match = text in (label, option.title, labels[-1])
            matches += [PositiveClass(path, field, label)] if is_match else []
    if text is None:
        matches = [match for match in matches if match.path == next(iter(fields_by_path))]
    if len(matches) != 1:
        cause = "Name the positive verdict" if text is None else f"“{text}” names no single verdict"
        raise InvalidInputError(f"{cause}. --positive takes one of {', '.join(labels)}.")
    return matches[0]


def score_judges(
    schema: str,
    rows: Iterable[CountedNote],
    positive: PositiveClass,
    reference: str,
    get_task: Callable[[str], str],
) -> list[JudgeScore]:
    """Return a score for each other author of `rows`; none if `reference` has no verdict.

    `get_task` returns the task of a conversation ID.
    """

    def is_positive(row: CountedNote) -> bool:
        value = get_field_value(row.data, positive.path)
        return positive.field.format_value(value) == positive.label

    by_author = defaultdict(list)
    for row in select_latest_per_target(
        row
        for row in rows
        if row.conversation_id and row.judge and row.status == "current"
        if get_field_value(row.data, positive.path) is not None
    ):
        by_author[row.judge or ""].append(row)
    labels, scores = by_author.pop(reference, []), []
    for judge, verdicts in sorted(by_author.items()) if labels else ():
        references = {}
        for first, second in match_verdicts([*verdicts, *labels]):
            verdict, label = (first, second) if first.judge == judge else (second, first)
            references[verdict.identity] = is_positive(label)
        trials = [
            JudgedTrial(
                get_task(row.conversation_id or ""), is_positive(row), references.get(row.identity)
            )
            for row in {row.identity: row for row in verdicts}.values()
        ]
        splits = {get_split(trial.task) for trial in trials if trial.reference is not None}
        test_trials = [trial for trial in trials if get_split(trial.task) == "test"]
        scores.append(
            JudgeScore(
                judge,
                reference,
                schema,
                positive.path,
                positive.label,
                validate_judge(trials),
                validate_judge(test_trials) if len(splits) > 1 else None,
            )
        )
    return scores
