"""Builds the lines of the counts screen, and finds the notes that each statistic counts."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

from jp_review.core.text import format_count, format_single_line
from jp_review.layout.text.runs import Run, make_ui_run
from jp_review.reports.stats.agreement import Agreement, VerdictComparison
from jp_review.reports.stats.counted_notes import CountedNote
from jp_review.reports.stats.counts import (
    Group,
    GroupingKey,
    GroupSection,
    SchemaNotes,
    build_label_verdict,
    list_sections,
)
from jp_review.reports.stats.trials import Trial
from jp_review.schemas.schema import TAGS_FIELD
from jp_review.tui.widgets.canvas import align_runs

_NAME_WIDTH, _BAR_WIDTH, _CELL_WIDTH = 22, 24, 11


class CountCell(NamedTuple):
    """A selectable statistic, with the title and the loader of the list of notes it counts."""

    runs: list[Run]
    title: str
    list_cases: Callable[[], list[CountedNote]]


class CountLine(NamedTuple):
    """A selectable line. `above` holds the unselectable lines before it, such as headings."""

    above: list[list[Run]]
    prefix: list[Run]
    cells: list[CountCell]
    trials: Sequence[Trial] = ()
    """The trials behind a line that has no cells."""


type SectionPart = CountLine | list[Run]
"""A `CountLine` if it is selectable, otherwise a list of runs."""


def build_count_lines(parts: Iterable[SectionPart]) -> list[CountLine]:
    """Return the selectable `parts`, each with the unselectable ones before it."""
    lines: list[CountLine] = []
    above: list[list[Run]] = []
    for part in parts:
        if isinstance(part, CountLine):
            lines.append(part._replace(above=above))
            above = []
        elif part or lines or above:
            above.append(part)
    return [*lines, CountLine(above, [], [])] if above else lines


def format_schema(
    notes: SchemaNotes, grouping: GroupingKey | None, user: str
) -> Iterator[SectionPart]:
    """Yield one schema's lines, grouped by `grouping`. `user` is the current author."""
    stats = notes.compute_stats(grouping)
    yield []
    yield [
        make_ui_run(format_single_line(notes.name), "title"),
        make_ui_run(f" · {format_count(stats.notes, 'note')}", "muted"),
    ]
    for group in stats.groups:
        if grouping is not None:
            name = make_ui_run(format_single_line(group.name or f"no {grouping}"), "tool")
            yield [name, make_ui_run(f" · {format_count(group.notes, 'note')}", "muted")]
        for section in list_sections(group):
            yield from _format_section(notes, grouping, group, section)
    for agreement in stats.agreement:
        yield from _format_agreement(agreement, notes.comparisons[agreement.field], user)


def _format_section(
    notes: SchemaNotes, grouping: GroupingKey | None, group: Group, section: GroupSection
) -> Iterator[SectionPart]:
    """Yield the numeric summaries of `section`, then a bar for each verdict and tag."""
    stats = section.stats
    author = stats.name if section.is_one_author else None
    if section.heading:
        yield [make_ui_run(f" {section.heading}", "muted")]
    for path, numbers in stats.numbers.items():
        summary = f"mean {numbers.mean:.3g} · median {numbers.median:.3g} · of {numbers.count:,}"
        yield [pad_text(f"  {path}", _NAME_WIDTH + 2, "muted"), make_ui_run(summary, "muted")]
    for path, counts in stats.counts.items():
        if len(stats.counts) > 1:
            yield [make_ui_run(f"  {format_single_line(path)}", "faint")]
        for label in counts:
            if path == TAGS_FIELD:
                text = name = f"#{label}"
                role = "label"
            else:
                verdict = build_label_verdict(notes.fields[path], label)
                text, name = verdict.text, verdict.format_label(_NAME_WIDTH - 3)
                role = f"note.{verdict.tone.name}"
            runs = [pad_text(name, _NAME_WIDTH, role), *_format_bar(stats, path, label, role)]
            title = " · ".join(filter(None, (text, group.name, author)))
            list_cases = partial(notes.list_cases, grouping, group, section, path, label)
            yield CountLine([], [make_ui_run("  ")], [CountCell(runs, title, list_cases)])


def draw_bar(rate: float, role: str, width: int = _BAR_WIDTH) -> list[Run]:
    """Return a bar filled to `rate` (0 to 1). A nonzero rate fills at least one cell."""
    filled = max(round(width * rate), bool(rate))
    return [make_ui_run("━" * filled, role), make_ui_run("─" * (width - filled), "rule")]


def _format_bar(group: Group, path: str, label: str, role: str) -> list[Run]:
    """Format the bar, count, rate and confidence interval of `label` in the field `path`."""
    count, (low, high) = group.counts[path][label], group.intervals[path][label]
    rate = min(1, count / group.answered[path])
    return [
        *draw_bar(rate, role),
        make_ui_run(f"{count:>7,}{rate:>6.0%}"),
        make_ui_run(f"  {low:.0%}–{high:.0%}", "faint"),
    ]


def _format_agreement(
    agreement: Agreement, comparison: VerdictComparison, user: str
) -> Iterator[SectionPart]:
    """Yield two authors' agreement rate, disagreement count and confusion matrix."""
    first, second = map(format_single_line, agreement.authors)

    def list_cases(predicate: Callable[[str, str], bool]) -> list[CountedNote]:
        """Return one note of each pair whose labels satisfy `predicate`.

        The other author's note is preferred, because the transcript shows the user's beside it.
        """
        pairs = (
            notes
            for labels, notes in comparison.list_pairs(agreement.authors)
            if predicate(*labels)
        )
        return [b if a.judge == user else a for a, b in pairs]

    def build_cell(row: str, column: str, count: int) -> CountCell:
        role = "faint" if not count else "added" if row == column else "removed"
        title = f"{first}: {row} · {second}: {column}"
        runs = [make_ui_run(f"{count:^{_CELL_WIDTH},}", role)]
        return CountCell(runs, title, partial(list_cases, lambda a, b: (a, b) == (row, column)))

    kappa = "" if agreement.kappa is None else f" · kappa {agreement.kappa:.2f}"
    yield []
    yield [
        make_ui_run(f"{first} and {second}", "title"),
        make_ui_run(
            f" agree on {format_single_line(agreement.field)} in {agreement.agreement:.0%} of "
            f"{agreement.pairs:,}{kappa}",
            "muted",
        ),
    ]
    if agreement.disagreements:
        runs = [make_ui_run(format_count(len(agreement.disagreements), "disagreement"), "removed")]
        figure = CountCell(runs, f"{first} ≠ {second}", partial(list_cases, str.__ne__))
        yield CountLine([], [make_ui_run("  ")], [figure])
    columns = (
        make_ui_run(f"{format_single_line(label, _CELL_WIDTH - 1):^{_CELL_WIDTH}}", "muted")
        for label in agreement.confusion
    )
    yield [
        pad_text(f"  ↓ {first}", _NAME_WIDTH, "faint"),
        *columns,
        make_ui_run(f"← {second}", "faint"),
    ]
    for row, counts in agreement.confusion.items():
        cells = [build_cell(row, column, count) for column, count in counts.items()]
        yield CountLine([], [pad_text(f"  {row}", _NAME_WIDTH, "muted")], cells)


def pad_text(text: str, width: int, role: str) -> Run:
    """Return `text` as one run of exactly `width` cells, keeping its indentation."""
    indent = " " * (len(text) - len(text.lstrip(" ")))
    runs = align_runs([make_ui_run(indent + format_single_line(text))], [], width - 1)
    return make_ui_run("".join(run.text for run in runs) + " ", role)
