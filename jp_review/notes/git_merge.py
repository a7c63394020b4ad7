"""The three-way merge of annotation files, for git."""

import re
from collections.abc import Callable
from typing import NamedTuple

from jp_review.core import exact_json
from jp_review.core.errors import InvalidInputError
from jp_review.core.ids import compute_hashed_id
from jp_review.notes.field_merge import merge_fields, merge_fields_by_history
from jp_review.notes.history import NoteHistory
from jp_review.notes.record import Record, is_same_version

_CONFLICT = re.compile(
    rb"^<{7}[^\n]*\n(?P<ours>.*?)(?:^\|{7}[^\n]*\n.*?)?^={7,}\r?\n(?P<theirs>.*?)^>{7}[^\n]*\n?",
    re.MULTILINE | re.DOTALL,
)
CONFLICT_MARKERS = (b"<" * 7, b"|" * 7, b"=" * 7, b">" * 7)

type _EditMerger = Callable[[Record | None, Record, Record], Record | None]
"""Takes the base, ours and theirs. Returns the merged record, or None for a conflict."""


class _MergeSide(NamedTuple):
    records: dict[str, Record]
    kept_verbatim: list[bytes]
    """Unreadable items, and the later of two different records with one `id`."""


def merge_annotations(base: bytes, ours: bytes, theirs: bytes) -> bytes:
    """Return the three-way merge of annotation files, by `id` and then by field.

    An edit overrides a removal. Two conflicting edits are both kept, one under a new `id`.
    """
    sides = (
        _parse_side(base, "the base"),
        _parse_side(ours, "our file"),
        _parse_side(theirs, "their file"),
    )
    return _merge_sides(*sides, _merge_edits)


def is_conflicted(data: bytes) -> bool:
    """Return whether `data` contains a git merge conflict."""
    return CONFLICT_MARKERS[0] in data and _CONFLICT.search(exact_json.strip_bom(data)) is not None


def merge_conflict_markers(
    data: bytes, name: object, get_history: Callable[[str], NoteHistory]
) -> bytes:
    """Return the merge of both sides of the git conflict markers in `data`.

    The merge base is inferred from history. `name` identifies the file in error messages.
    """
    data = exact_json.strip_bom(data)
    ours = _parse_side(_CONFLICT.sub(rb"\g<ours>", data), f"{name}, our side of a git conflict")
    theirs = _parse_side(
        _CONFLICT.sub(rb"\g<theirs>", data), f"{name}, their side of a git conflict"
    )
    base = _MergeSide({}, [])
    for note_id in ours.records | theirs.records:
        versions = ours.records.get(note_id), theirs.records.get(note_id)
        if outdated := _find_outdated(get_history(note_id), *versions):
            base.records[note_id] = outdated
    return _merge_sides(
        base, ours, theirs, lambda _, a, b: merge_fields_by_history(get_history(a.id).lines, a, b)
    )


def merge_by_history(
    history: NoteHistory, ours: Record | None, theirs: Record | None
) -> list[Record]:
    """Merge two versions of the note that has `history`. Return two records if they conflict."""
    base = _find_outdated(history, ours, theirs)
    return _merge_note(
        base, ours, theirs, lambda _, a, b: merge_fields_by_history(history.lines, a, b)
    )


def _find_outdated(
    history: NoteHistory, ours: Record | None, theirs: Record | None
) -> Record | None:
    """Return the version that `history` has replaced or removed, if exactly one is."""
    outdated = {r.version: r for r in (ours, theirs) if r and history.is_outdated(r)}
    return outdated.popitem()[1] if len(outdated) == 1 else None


def _merge_edits(base: Record | None, ours: Record, theirs: Record) -> Record | None:
    """Merge two edits by field; return None if they conflict or there is no `base`."""
    return merge_fields(base, ours, theirs) if base else None


def _merge_sides(
    base_side: _MergeSide, our_side: _MergeSide, their_side: _MergeSide, merge_edits: _EditMerger
) -> bytes:
    """Return the three-way merged annotation file. Applies note splits to the sides in place."""
    _follow_splits(base_side, our_side, their_side)
    _follow_splits(base_side, their_side, our_side)
    merged: dict[bytes, bytes] = {}
    for note_id in our_side.records | their_side.records:
        base, ours, theirs = (
            side.records.get(note_id) for side in (base_side, our_side, their_side)
        )
        for record in _merge_note(base, ours, theirs, merge_edits):
            merged.setdefault(record.version, record.text)
    for text in our_side.kept_verbatim + their_side.kept_verbatim:
        if text not in base_side.kept_verbatim or (
            text in our_side.kept_verbatim and text in their_side.kept_verbatim
        ):
            merged.setdefault(text, text)
    return exact_json.format_indented(b"[" + b",".join(merged.values()) + b"]")


def _follow_splits(base_side: _MergeSide, split: _MergeSide, edited: _MergeSide) -> None:
    """Where `split` has moved a version to a new `id`, move the change in `edited` there too.

    A rebase replays edits one by one, and would otherwise split the note again for each.
    """
    for note_id, base in base_side.records.items():
        change = edited.records.get(note_id)
        if is_same_version(change, base) or (new_id := derive_split_id(base)) in base_side.records:
            continue
        if new_id in split.records and new_id not in edited.records:
            if is_same_version(split.records[new_id], base.with_fields(id=new_id)):
                del split.records[new_id]
            edited.records[note_id] = base
            if change and not is_same_version(change, split.records.get(note_id)):
                edited.records[derive_split_id(change)] = change.with_fields(
                    id=derive_split_id(change)
                )


def _merge_note(
    base: Record | None, ours: Record | None, theirs: Record | None, merge_edits: _EditMerger
) -> list[Record]:
    """Return the merged versions of one note: none if it is removed, and two if it is split."""
    changed = [side for side in (ours, theirs) if side and not is_same_version(side, base)]
    if not changed:
        return [ours] if ours and theirs else []
    if len(changed) == 2 and not is_same_version(*changed):
        if merged := merge_edits(base, changed[0], changed[1]):
            return [merged]
        return [changed[0], changed[1].with_fields(id=derive_split_id(changed[1]))]
    return changed[:1]


def derive_split_id(record: Record) -> str:
    """Return the `id` under which a merge keeps `record` as the second of two conflicting edits."""
    return compute_hashed_id(record.version)


def _parse_side(data: bytes, name: str) -> _MergeSide:
    """Parse an annotation file, keeping invalid or conflicting records in `kept_verbatim`."""
    side = _MergeSide({}, [])
    is_empty = not exact_json.strip_bom(data).strip()
    for raw in [] if is_empty else exact_json.split_array(data, name):
        text = exact_json.format_compact(raw)
        try:
            record = Record.parse_json(text)
        except InvalidInputError:
            side.kept_verbatim.append(text)
            continue
        if not is_same_version(side.records.setdefault(record.id, record), record):
            side.kept_verbatim.append(text)
    return side
