"""Exports a draft of a rules file, such as AGENTS.md: each tag with its count and examples."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from jp_review.core.text import format_count
from jp_review.notes.note import Note
from jp_review.notes.tags import RESOLVED_TAG
from jp_review.reports.exports.markdown_notes import DATA_NOTICE, NoteRenderer, RenderedNote
from jp_review.reports.exports.markdown_syntax import escape_line
from jp_review.reports.rows import ExportedNotes

_EXAMPLE_COUNT = 3
_MAX_EXCERPT_LENGTH = 600
_INSTRUCTION = (
    "Draft of a rules file: for each tag below, write one rule that would have prevented its "
    "examples."
)


class _Example(NamedTuple):
    conversation: str | None
    priority: tuple[bool, int]
    """Whether the note has an explanation, and when it was written."""
    rendered: RenderedNote


def render_rules(exports: Iterable[ExportedNotes]) -> Iterator[str]:
    """Yield the draft in chunks, most frequent tag first. A note counts for each of its tags."""
    examples_by_tag, untagged_count = defaultdict[str, list[_Example]](list), 0
    for _, context, notes in exports:
        renderer = NoteRenderer(context.transcript, _MAX_EXCERPT_LENGTH)
        for note in notes:
            if not (tags := [tag for tag in note.tags if tag != RESOLVED_TAG]):
                untagged_count += not note.tags
                continue
            example = _Example(note.conversation, _get_priority(note), renderer.render_note(note))
            for tag in tags:
                examples_by_tag[tag].append(example)
    yield f"{_INSTRUCTION} {DATA_NOTICE}\n" if examples_by_tag else "No tagged notes.\n"
    shown: set[_Example] = set()
    for tag, examples in sorted(examples_by_tag.items(), key=lambda item: (-len(item[1]), item[0])):
        size = format_count(len(examples), "note")
        if conversations := {example.conversation for example in examples} - {None}:
            size += f" in {format_count(len(conversations), 'conversation')}"
        yield f"\n# {escape_line(tag)} · {size}\n"
        for number, example in enumerate(_select_examples(examples, shown), 1):
            shown.add(example)
            yield example.rendered.format_section(number)
    if untagged_count:
        yield f"\nLeft out: {format_count(untagged_count, 'note')} without a tag.\n"


def _get_priority(note: Note) -> tuple[bool, int]:
    """Return a sort key: whether `note` has remarks besides its tags, then its time."""
    tag_list = " ".join(f"#{tag}" for tag in note.tags)
    return note.display_text.remarks != tag_list, note.written_at or 0


def _select_examples(examples: list[_Example], shown: set[_Example]) -> list[_Example]:
    """Prefer examples that are not yet `shown`, then distinct conversations, then `priority`."""
    remaining, selected = list(examples), list[_Example]()
    while remaining and len(selected) < _EXAMPLE_COUNT:
        used = {example.conversation for example in selected}
        best = max(
            remaining, key=lambda e: (e not in shown, e.conversation not in used, e.priority)
        )
        remaining.remove(best)
        selected.append(best)
    return selected
