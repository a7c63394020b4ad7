"""The sections of the HTML report on the exported notes: the figures of each schema, and tags."""

from collections import defaultdict
from collections.abc import Collection, Iterator

from jp_review.core.text import format_count, format_single_line
from jp_review.notes.note import Note
from jp_review.reports.exports.html_redaction import PageRedactor
from jp_review.reports.exports.html_syntax import (
    escape_text,
    make_anchor_id,
    render_bar,
    render_table,
)
from jp_review.reports.rows import ExportedNotes
from jp_review.reports.stats.agreement import Agreement
from jp_review.reports.stats.coefficients import compute_wilson_interval
from jp_review.reports.stats.counted_notes import CountedNote, mark_copies
from jp_review.reports.stats.counts import (
    Group,
    GroupSection,
    SchemaNotes,
    build_label_verdict,
    group_by_schema,
    list_sections,
)
from jp_review.schemas.registry import SchemaRegistry
from jp_review.schemas.schema import TAGS_FIELD
from jp_review.transcript.spans import compute_span_bounds


class HtmlOverview:
    """Collects redacted notes, so that no figure or example comes from one that is left out."""

    def __init__(self, redactor: PageRedactor) -> None:
        self._redactor = redactor
        self.notes: list[CountedNote] = []
        self.tags_by_conversation: defaultdict[str | None, set[str]] = defaultdict(set)
        self._examples: dict[tuple[str | None, str], str] = {}
        self._notes_by_tag: defaultdict[str, list[CountedNote]] = defaultdict(list)
        self._registries: dict[SchemaRegistry, None] = {}

    def add_notes(self, exported: ExportedNotes) -> None:
        """Record the current notes of `exported` for the counts, tags and examples."""
        self._registries[exported.context.source.project.get_schema_registry()] = None
        for note in exported.notes:
            if note.status != "current":
                continue
            counted = CountedNote(
                note.id,
                note.schema.name,
                note.schema_id,
                note.status,
                note.data,
                note.conversation,
                note.origin,
                note.by,
                note.judge,
                note.changed_at,
                note.span and compute_span_bounds(exported.context.transcript, note.span),
            )
            self.notes.append(counted)
            self._examples[note.conversation, note.id] = _render_example(exported.title, note)
            self.tags_by_conversation[note.conversation].update(note.tags)
            for tag in note.tags:
                self._notes_by_tag[tag].append(counted)

    def _render_examples(self, notes: list[CountedNote]) -> str:
        """Return a collapsed list with a link to each of `notes`."""
        items = "".join(self._examples[note.conversation_id, note.id] for note in notes)
        summary = f"<summary>{format_count(len(notes), 'note')}</summary>"
        return f"<details class=examples>{summary}<ul>{items}</ul></details>"

    def render_tags(self, reviewed_ids: Collection[str]) -> Iterator[str]:
        """Yield each tag with its rate among the conversations `reviewed_ids`, and its notes."""
        if not self._notes_by_tag:
            return
        counts = {
            tag: len({note.conversation_id for note in notes} - {None})
            for tag, notes in self._notes_by_tag.items()
        }
        total = len(reviewed_ids)
        yield f"<h2>Tags <small>among {format_count(total, 'conversation')} reviewed</small></h2>"
        yield '<table class="overview tags">'
        for tag, count in sorted(counts.items(), key=lambda item: (-item[1], item[0])):
            rate = count / total if total else 0
            interval = compute_wilson_interval(rate, total) if total > 1 else None
            examples = self._render_examples(self._notes_by_tag[tag])
            yield _render_count_row(
                "plain", f"#{tag}", f"{count:,} of {total:,}", rate, interval, examples
            )
        yield "</table>\n"

    def render_schemas(self) -> Iterator[str]:
        """Yield the counts, numbers and agreement of each schema that has any."""
        mark_copies(self.notes)
        for notes in group_by_schema(list(self._registries), self.notes):
            stats = notes.compute_stats(None)
            parts = [
                *self._render_section(notes, group, section)
                for group in stats.groups
                for section in list_sections(group)
            ]
            parts += map(self._render_agreement, stats.agreement)
            if parts:
                name = escape_text(self._redactor.redact_text(notes.name))
                size = format_count(stats.notes, "note")
                yield f"<h2>Verdicts <small>{name} · {size}</small></h2>"
                yield from parts

    def _render_section(
        self, notes: SchemaNotes, group: Group, section: GroupSection
    ) -> Iterator[str]:
        """Yield a table of counts for each categorical field, and one for numeric fields."""
        stats, redact_text = section.stats, self._redactor.redact_text
        paths = [path for path in stats.counts if path != TAGS_FIELD]
        if section.heading and (paths or stats.numbers):
            yield f"<h3>{escape_text(section.heading)}</h3>"
        for path in paths:
            yield f"<h4>{escape_text(redact_text(path))}</h4>" if len(paths) > 1 else ""
            yield "<table class=overview>"
            for label, count in stats.counts[path].items():
                if count:
                    text, tone = build_label_verdict(notes.fields[path], label)
                    yield _render_count_row(
                        tone.name,
                        f"{tone.glyph} {redact_text(text)}",
                        f"{count:,} of {stats.answered[path]:,}",
                        min(1, count / stats.answered[path]),
                        stats.intervals[path][label],
                        self._render_examples(notes.list_cases(None, group, section, path, label)),
                    )
            yield "</table>\n"
        if stats.numbers:
            rows = (
                [
                    escape_text(redact_text(path)),
                    *(f"{value:.4g}" for value in (n.mean, n.median, n.min, n.max)),
                    f"{n.count:,}",
                ]
                for path, n in stats.numbers.items()
            )
            yield render_table(["", "mean", "median", "min", "max", "notes"], rows)

    def _render_agreement(self, agreement: Agreement) -> str:
        """Return the agreement rate, kappa and confusion matrix of two authors."""
        first, second = map(escape_text, agreement.authors)
        field, *labels = map(
            escape_text, self._redactor.redact_texts([agreement.field, *agreement.confusion])
        )
        kappa = "" if agreement.kappa is None else f" · kappa {agreement.kappa:.2f}"
        rows = (
            [label, *(f"{count:,}" for count in counts.values())]
            for label, counts in zip(labels, agreement.confusion.values(), strict=True)
        )
        return (
            f"<h3>{first} and {second} agree on {field} in {agreement.agreement:.0%} of "
            f"{agreement.pairs:,}{kappa}</h3>"
            + render_table([f"↓ {first} → {second}", *labels], rows)
        )


def _render_count_row(
    tone: str,
    name: str,
    count: str,
    rate: float,
    interval: tuple[float, float] | None,
    examples: str,
) -> str:
    """Return a table row with `count`, `rate`, its `interval`, a bar and `examples` (HTML)."""
    bounds = f" <small>{100 * interval[0]:.0f}–{interval[1]:.0%}</small>" if interval else ""
    return (
        f'<tr class="{tone}"><th dir=auto>{escape_text(name)}<td>{count}<td>{rate:.0%}{bounds}'
        f"<td>{render_bar(rate, interval)}<td>{examples}"
    )


def _render_example(title: str, note: Note) -> str:
    """Return a list item that links to `note`, in the conversation named `title`."""
    verdict, remarks, _ = note.display_text
    quote = f"<q>{escape_text(format_single_line(note.quote, 120))}</q> " if note.quote else ""
    text = escape_text(format_single_line(remarks, 240) or verdict or "note")
    attribution = " · ".join(filter(None, (format_single_line(title, 60), note.judge)))
    return (
        f'<li dir=auto><a href="#{make_anchor_id(note)}">{quote}{text}</a> '
        f"<small>{escape_text(attribution)}</small>"
    )
