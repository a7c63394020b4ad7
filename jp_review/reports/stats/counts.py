"""Counts per enum value and summaries per number, for each schema."""

import statistics
from collections import Counter, defaultdict
from collections.abc import Iterable
from functools import cached_property
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from jp_review.core import pointers
from jp_review.core.text import format_count, format_single_line
from jp_review.notes.tags import extract_tags
from jp_review.notes.verdict_styles import Verdict, build_verdict
from jp_review.reports.columns import FieldColumn
from jp_review.reports.stats.agreement import (
    Agreement,
    Reliability,
    VerdictComparison,
    supports_agreement,
)
from jp_review.reports.stats.clusters import TargetClusters, compute_effective_size
from jp_review.reports.stats.coefficients import compute_wilson_interval
from jp_review.reports.stats.counted_notes import CountedNote
from jp_review.schemas.fields import SchemaField, flatten_fields
from jp_review.schemas.registry import SchemaRegistry
from jp_review.schemas.schema import TAGS_FIELD

type GroupingKey = str
"""One of `NOTE_GROUPINGS`, or a key of `CountedNote.groups`."""

_GROUPING_ATTRIBUTES = {
    "tool": "tool",
    "model": "model",
    "agent": "agent",
    "conversation": "conversation_id",
    "author": "judge",
}
NOTE_GROUPINGS = tuple(_GROUPING_ATTRIBUTES)


class Numbers(Struct, frozen=True):
    count: int
    mean: float
    min: float
    median: float
    max: float


class Group(Struct, frozen=True):
    """The statistics of one group of notes.

    `name` is None without a grouping, and for notes that have no tool, model or author.
    """

    name: str | None
    notes: int
    counts: dict[str, dict[str, int]]
    answered: dict[str, int]
    """The number of notes with each counted field. A note can have several values of a list."""
    numbers: dict[str, Numbers]
    intervals: dict[str, dict[str, tuple[float, float]]]
    """For each count, the 95% interval of its share of `answered`.

    Notes on one target count as one observation.
    """
    targets: int
    """The number of distinct targets of the notes."""
    authors: list[Group] = []
    """The same statistics for each author, if there are several."""


class GroupSection(NamedTuple):
    """One displayed block of a group's statistics: one author's, or the pooled ones."""

    stats: Group
    heading: str | None
    """None if the group has a single author."""
    is_one_author: bool = False


def list_sections(group: Group) -> list[GroupSection]:
    """Return a section for each author of `group`, followed by the pooled one."""
    if not group.authors:
        return [GroupSection(group, None)]
    sections = []
    for author in group.authors:
        heading = (
            f"{format_single_line(author.name or 'no author')} · "
            f"{format_count(author.notes, 'note')}"
        )
        sections.append(GroupSection(author, heading, is_one_author=True))
    size = f"{format_count(group.notes, 'note')} on {format_count(group.targets, 'target')}"
    return [*sections, GroupSection(group, f"all {len(sections)} authors · {size}")]


class SchemaStats(Struct, frozen=True):
    schema: str
    notes: int
    groups: list[Group]
    agreement: list[Agreement]
    reliability: list[Reliability]


class SchemaNotes:
    """The notes of one schema, with their statistics and the notes behind each count."""

    def __init__(self, name: str, rows: list[CountedNote], fields: dict[str, SchemaField]) -> None:
        self.name, self.rows, self.fields = name, rows, fields
        self._clusters = TargetClusters(row for row in rows if row.is_copy)
        self._counted = [row for row in rows if not row.is_copy]
        self.comparisons = {
            path: VerdictComparison(rows, path, f)
            for path, f in fields.items()
            if supports_agreement(f)
        }

    @cached_property
    def _agreement(self) -> tuple[list[Agreement], list[Reliability]]:
        comparisons = self.comparisons.values()
        agreements = [*comparison.compute_pairwise_agreement() for comparison in comparisons]
        reliabilities = (comparison.compute_reliability() for comparison in comparisons)
        return agreements, list(filter(None, reliabilities))

    def compute_stats(self, by: GroupingKey | None) -> SchemaStats:
        groups = self._build_groups(_group_rows(self._counted, by))
        return SchemaStats(self.name, len(self._counted), groups, *self._agreement)

    def _build_groups(self, grouped: dict[str | None, list[CountedNote]]) -> list[Group]:
        """Return the groups, largest first. One with several authors has a subgroup each."""
        groups = []
        for name, rows in grouped.items():
            group = _build_group(name, rows, self.fields, self._clusters.assign_clusters(rows))
            if len(by_author := _group_rows(rows, "author")) > 1:
                group = replace(group, authors=self._build_groups(by_author))
            groups.append(group)
        return sorted(groups, key=lambda group: (-group.notes, group.name or ""))

    def list_cases(
        self, by: GroupingKey | None, group: Group, section: GroupSection, path: str, label: str
    ) -> list[CountedNote]:
        """Return the notes of `section` whose field at `path` has `label`."""
        rows = _group_rows(self._counted, by)[group.name]
        if section.is_one_author:
            rows = _group_rows(rows, "author")[section.stats.name]
        return [row for row in rows if label in (_get_labels(row, path, self.fields[path]) or ())]


def _group_rows(
    rows: list[CountedNote], by: GroupingKey | None
) -> dict[str | None, list[CountedNote]]:
    """Group `rows` by the key `by`. The group None holds those without a value."""
    grouped: defaultdict[str | None, list[CountedNote]] = defaultdict(list)
    attribute = _GROUPING_ATTRIBUTES.get(by or "")
    for row in rows:
        name = getattr(row, attribute) if attribute else row.groups.get(by or "")
        grouped[name or None].append(row)
    return grouped


def group_by_schema(
    registries: list[SchemaRegistry], rows: Iterable[CountedNote]
) -> list[SchemaNotes]:
    """Group `rows` by schema name, with the fields of its versions in all `registries`."""
    grouped: defaultdict[str, list[CountedNote]] = defaultdict(list)
    for row in rows:
        grouped[row.schema].append(row)
    result = []
    for name, schema_rows in sorted(grouped.items()):
        schemas = [
            *(registry.list_versions(name) or [registry.get_by_id(name)])
            for registry in reversed(registries)
        ]
        fields = {**dict(flatten_fields(schema.fields)) for schema in schemas}
        result.append(SchemaNotes(name, schema_rows, fields))
    return result


def build_label_verdict(field: SchemaField, label: str) -> Verdict:
    """Return how the counted `label` of `field` is displayed."""
    values = (option.value for option in field.options if field.format_value(option.value) == label)
    return build_verdict(field, next(values, label))


def _get_labels(row: CountedNote, path: str, field: SchemaField) -> list[str] | None:
    """Return the labels of `row` at `path`, or None if unanswered. Missing tags give []."""
    if path == TAGS_FIELD and field.control == "lines":
        return extract_tags(row.data)
    if (value := pointers.get_field_value(row.data, path)) is None:
        return None
    if field.control != "choices":
        return [field.format_value(value)]
    return sorted(set(map(field.format_value, value))) if isinstance(value, list) else []


def _build_group(
    name: str | None,
    rows: list[CountedNote],
    fields: dict[str, SchemaField],
    cluster_ids: list[object],
) -> Group:
    """Summarize each number, choice and tag field. `cluster_ids` has one ID per row."""
    counts, numbers, intervals = {}, {}, {}
    answered: dict[str, int] = {}
    for path, field in fields.items():
        is_tag_list = path == TAGS_FIELD and field.control == "lines"
        if field.control == "number":
            read_column = FieldColumn(path, "f64").read_value
            if values := [value for row in rows if (value := read_column(row.data)[0]) is not None]:
                mean, median = statistics.fmean(values), statistics.median(values)
                numbers[path] = Numbers(len(values), mean, min(values), median, max(values))
        elif field.control in ("choice", "choices", "boolean") or is_tag_list:
            answers = [
                (cluster_id, labels)
                for row, cluster_id in zip(rows, cluster_ids, strict=True)
                if (labels := _get_labels(row, path, field)) is not None
            ]
            label_counts = Counter(label for _, labels in answers for label in labels)
            if label_counts or (answers and field.options):
                option_labels = (field.format_value(option.value) for option in field.options)
                answered[path] = len(answers)
                counts[path] = dict.fromkeys(option_labels, 0) | dict(label_counts.most_common())
                size = compute_effective_size(cluster_id for cluster_id, _ in answers)
                intervals[path] = {
                    label: compute_wilson_interval(count / len(answers), size)
                    for label, count in counts[path].items()
                }
    return Group(name, len(rows), counts, answered, numbers, intervals, len(set(cluster_ids)))
