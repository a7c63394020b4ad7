"""Exports notes as Markdown that an agent can act on, alone or within the whole transcript."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import count

from jp_review.notes.note import Note
from jp_review.reports.exports.markdown_excerpts import format_entry_fields
from jp_review.reports.exports.markdown_notes import DATA_NOTICE, NoteRenderer
from jp_review.reports.exports.markdown_syntax import format_code_block, format_code_span
from jp_review.reports.rows import ExportedNotes
from jp_review.transcript.spans import Span
from jp_review.transcript.steps import has_failed
from jp_review.transcript.summaries import format_entry_title, list_flags
from jp_review.transcript.transcript import Transcript

_INSTRUCTION = (
    "Address each review note below (wrong: fix it; check: verify it; keep: leave it as it is; "
    "digression: avoid it), and say what you did."
)


def render_markdown(exports: Iterable[ExportedNotes], *, is_full: bool = False) -> Iterator[str]:
    """Yield the document in chunks: an instruction, then each note once, in transcript order.

    With `is_full`, each conversation has all its entries, and each note follows its entry.
    """
    numbers, is_empty = count(1), True
    for title, context, notes in exports:
        if not (notes or is_full):
            continue
        if is_empty:
            yield f"{_INSTRUCTION} {DATA_NOTICE}\n" if notes else f"{DATA_NOTICE}\n"
            is_empty = False
        if context.source.id is None:
            yield "\n# The project\n"
        else:
            name = format_code_span(context.source.id)
            yield f"\n# {format_code_span(title)} · conversation {name}\n"
        render = _render_transcript if is_full else _render_notes
        yield from render(context.transcript, notes, numbers)
    if is_empty:
        yield "No open notes.\n"


def _render_notes(
    transcript: Transcript, notes: list[Note], numbers: Iterator[int]
) -> Iterator[str]:
    """Yield a numbered section for each note. Notes on one span share an excerpt."""
    renderer, first_numbers = NoteRenderer(transcript), dict[Span, int]()
    for note, number in zip(notes, numbers, strict=False):
        first_number = first_numbers.setdefault(note.span, number) if note.span else number
        excerpt = None if first_number == number else [f"On the same text as note {first_number}."]
        yield renderer.render_note(note, excerpt).format_section(number)


def _render_transcript(
    transcript: Transcript, notes: list[Note], numbers: Iterator[int]
) -> Iterator[str]:
    """Yield the notes without a span, then each entry followed by its notes."""
    renderer, notes_by_entry = NoteRenderer(transcript), defaultdict[int | None, list[Note]](list)
    for note in notes:
        notes_by_entry[note.span.start.entry if note.span else None].append(note)
    for note in notes_by_entry[None]:
        yield renderer.render_note(note).format_section(next(numbers))
    for entry in filter(transcript.is_annotatable, range(len(transcript))):
        yield _render_entry(transcript, entry)
        for note in notes_by_entry.get(entry, ()):
            is_whole_entry = note.span == Span.from_entries(entry, entry)
            rendered = renderer.render_note(note, [] if is_whole_entry else None)
            yield rendered.format_section(next(numbers), level=4)


def _render_entry(transcript: Transcript, entry: int) -> str:
    """Return a heading for `entry`, and its fields in a code block."""
    kind, title = transcript.kinds[entry], format_entry_title(transcript, entry)
    parts = [title] if kind == "turn" else [f"@{entry + 1}", format_code_span(title)]
    parts += [kind] if kind in ("call", "result") else []
    parts += ["failed"] if has_failed(transcript, entry) else []
    heading = " · ".join([*parts, *list_flags(transcript, entry)])
    text = format_entry_fields(transcript, entry)
    body = f"\n{format_code_block(text)}\n" if text.strip() else ""
    return f"\n{'##' if kind == 'turn' else '###'} {heading}\n{body}"
