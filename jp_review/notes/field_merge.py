"""The three-way merge of two versions of one note, field by field.

Values are handled as JSON text, so that numbers and unknown keys stay exactly as stored.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import permutations

import msgspec

from jp_review.core import exact_json
from jp_review.notes.history import HistoryLine, NoteHistory
from jp_review.notes.record import Record
from jp_review.schemas.schema import EVIDENCE_FIELD, TAGS_FIELD, split_schema_id

type FieldPath = tuple[str, ...]
type Value = bytes | None
"""JSON text, or None for an absent field."""

_SET_PATHS = {("data", TAGS_FIELD), ("data", EVIDENCE_FIELD)}
_decode_object = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode
_decode_array = msgspec.json.Decoder(list[msgspec.Raw]).decode


class _FieldConflictError(Exception):
    """The two sides edited one field differently."""


def merge_fields(base: Record, ours: Record, theirs: Record) -> Record | None:
    """Return a record with both sides' changes, or None if they conflict."""

    def get_base_value(path: FieldPath, first: Value, second: Value) -> Value:
        return _get_value(base, path)

    def is_in_base(path: FieldPath, item: bytes) -> bool:
        return item in _parse_set(_get_value(base, path))

    return _Merger(get_base_value, is_in_base).merge_records(ours, theirs)


def merge_fields_by_history(
    lines: Sequence[HistoryLine], ours: Record, theirs: Record
) -> Record | None:
    """Like `merge_fields`, with the base value of each field inferred from `lines`, oldest first.

    No whole ancestor is looked up: a side may be in no line, since it can be the result of an
    earlier merge, or include the hunks that git merged as text.
    """
    edits = [(line.before, line.after) for line in reversed(lines) if line.before and line.after]

    def is_outdated(path: FieldPath, value: Value) -> bool:
        key = _normalize_value(value)
        for edit in edits:
            before, after = (_normalize_value(_get_value(record, path)) for record in edit)
            if before != after and key in (before, after):
                return key == before
        return False

    def get_base_value(path: FieldPath, first: Value, second: Value) -> Value:
        outdated = [value for value in (first, second) if is_outdated(path, value)]
        if len(outdated) != 1:
            raise _FieldConflictError
        return outdated[0]

    def is_in_base(path: FieldPath, item: bytes) -> bool:
        for edit in edits:
            was_present, is_present = (item in _parse_set(_get_value(r, path)) for r in edit)
            if was_present != is_present:
                return was_present
        return False

    return _Merger(get_base_value, is_in_base).merge_records(ours, theirs)


def list_merged_edits(history: NoteHistory) -> Iterator[HistoryLine]:
    """Yield a line for each version that merging two concurrent edits in `history` gives.

    A merge writes no line. If a third edit then conflicts with its result and splits that off,
    the split note's author is the one of the two whose edit the third conflicts with.
    """
    lines = history.lines
    edits = [line for line in lines if line.before and line.after] if len(lines) > 2 else []
    heads = [(e, e.after) for e in edits if e.after and not history.is_outdated(e.after)]
    for (line, first), (_, second) in permutations(heads, 2):
        if any(merge_fields_by_history(lines, first, other) is None for _, other in heads):
            for pair in ((first, second), (second, first)):
                if merged := merge_fields_by_history(lines, *pair):
                    yield msgspec.structs.replace(line, after=merged)


class _Merger(msgspec.Struct):
    """Merges two records recursively, asking its callbacks about their common ancestor."""

    get_base_value: Callable[[FieldPath, Value, Value], Value]
    is_in_base: Callable[[FieldPath, bytes], bool]
    """Called only for a set item that exactly one side has."""

    def merge_records(self, ours: Record, theirs: Record) -> Record | None:
        """Merge by field. Return None if schemas or fields conflict, or the merge is empty."""
        names, versions = zip(*(split_schema_id(r.schema_id) for r in (ours, theirs)), strict=True)
        if names[0] != names[1]:
            # The fields of one schema need not be valid in another.
            return None
        # A schema version accepts all data of the earlier versions.
        newest = theirs if (versions[1] or 0) > (versions[0] or 0) else ours
        texts = (record.with_fields(schema_id=newest.schema_id).text for record in (ours, theirs))
        try:
            merged = Record.parse_json(self._merge_objects((), *texts))
        except _FieldConflictError:
            return None
        is_emptied = _is_empty(merged) and not (_is_empty(ours) or _is_empty(theirs))
        return None if is_emptied else merged

    def _merge_values(self, path: FieldPath, ours: Value, theirs: Value) -> Value:
        """Three-way merge the JSON at `path` (None is absent), or raise `_FieldConflictError`."""
        if _normalize_value(ours) == _normalize_value(theirs):
            return ours
        if path in _SET_PATHS and all(v is None or v.startswith(b"[") for v in (ours, theirs)):
            return self._merge_sets(path, ours, theirs)
        if path[0] == "data" and ours and theirs and ours[:1] == theirs[:1] == b"{":
            return self._merge_objects(path, ours, theirs)
        base = _normalize_value(self.get_base_value(path, ours, theirs))
        if base == _normalize_value(ours):
            return theirs
        if base == _normalize_value(theirs):
            return ours
        raise _FieldConflictError

    def _merge_objects(self, path: FieldPath, ours: bytes, theirs: bytes) -> bytes:
        first, second = _parse_object(ours), _parse_object(theirs)
        values = {
            key: self._merge_values((*path, key), first.get(key), second.get(key))
            for key in first | second
        }
        return exact_json.dumps({key: msgspec.Raw(v) for key, v in values.items() if v})

    def _merge_sets(self, path: FieldPath, ours: Value, theirs: Value) -> Value:
        """Return the union of two arrays, without the base items that either side removed."""
        first, second = _parse_set(ours), _parse_set(theirs)
        items = [
            text
            for item, text in (first | second).items()
            if (item in first and item in second) or not self.is_in_base(path, item)
        ]
        has_empty_array = (ours and not first) or (theirs and not second)
        return b"[" + b",".join(items) + b"]" if items or has_empty_array else None


def _is_empty(record: Record) -> bool:
    """Return whether the data of `record` is an object with no field other than evidence."""
    return isinstance(data := record.data, dict) and data.keys() <= {EVIDENCE_FIELD}


def _normalize_value(value: Value) -> Value:
    return value and exact_json.dumps_canonical(exact_json.loads(value))


def _parse_object(value: Value) -> dict[str, bytes]:
    """Return the JSON text of each member; empty if `value` is not an object."""
    members = _decode_object(value) if value and value.startswith(b"{") else {}
    return {key: bytes(raw) for key, raw in members.items()}


def _parse_set(value: Value) -> dict[bytes, bytes]:
    """Return the text of each item of an array, by its canonical form."""
    items = map(bytes, _decode_array(value)) if value and value.startswith(b"[") else ()
    return {exact_json.dumps_canonical(exact_json.loads(item)): item for item in items}


def _get_value(record: Record, path: FieldPath) -> Value:
    """Return the JSON text at `path` in `record`, or None if it is absent."""
    value: Value = record.text
    for key in path:
        value = _parse_object(value).get(key)
    return value
