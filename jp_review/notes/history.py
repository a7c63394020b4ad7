"""History lines, each of which records one change, and the history of one note."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from jp_review.anchors.addresses import Address, get_endpoints
from jp_review.core import exact_json
from jp_review.core.errors import InvalidInputError
from jp_review.core.times import format_rfc3339, parse_instant
from jp_review.notes.record import Record, is_same_version
from jp_review.transcript.entry_ids import Aliases

_NULL = msgspec.Raw(b"null")


class _StoredLine(msgspec.Struct, gc=False):
    at: str
    op: str
    by: str | None = None
    id: str | None = None
    before: msgspec.Raw = _NULL
    after: msgspec.Raw = _NULL
    derived_ids: dict[str, str] | None = None
    origin: str | None = None
    shared: bool = False


_decode_line = msgspec.json.Decoder(_StoredLine).decode


class HistoryLine(Struct, frozen=True, gc=False):
    """One change to one note. `docs/storage.md` lists the values of `op`."""

    at: int
    by: str | None
    op: str
    id: str
    before: Record | None = None
    after: Record | None = None
    aliases: Aliases | None = None
    origin: str | None = None
    shared: bool = False
    """Whether the line was written to a checkout."""

    @classmethod
    def parse_json(cls, text: bytes, parse_record: Callable[[bytes], Record]) -> HistoryLine:
        """Parse the JSON line `text`, with `parse_record` for its records."""
        try:
            line = _decode_line(text)
        except (ValueError, RecursionError) as error:
            raise InvalidInputError(str(error)) from None
        before = (
            None if line.before == _NULL else parse_record(exact_json.format_compact(line.before))
        )
        after = None if line.after == _NULL else parse_record(exact_json.format_compact(line.after))
        record = after or before
        at, note_id = parse_instant(line.at), record.id if record else line.id
        if at is None or not note_id:
            raise InvalidInputError("it has no valid time or no id")
        return cls(
            at, line.by, line.op, note_id, before, after, line.derived_ids, line.origin, line.shared
        )

    def encode_json(self) -> bytes:
        line: dict[str, Any] = {
            "at": format_rfc3339(self.at),
            "by": self.by,
            "op": self.op,
            "id": self.id,
        }
        line["before"] = self.before and msgspec.Raw(self.before.text)
        line["after"] = self.after and msgspec.Raw(self.after.text)
        if self.aliases:
            line["derived_ids"] = self.aliases
        if self.origin:
            line["origin"] = self.origin
        if self.shared:
            line["shared"] = True
        return exact_json.dumps(line)

    @property
    def key(self) -> tuple[int, str, str, bytes, bytes]:
        """A key that identifies the line across copies, and sorts lines deterministically."""
        before, after = self.before, self.after
        old, new = before.version if before else b"", after.version if after else b""
        return self.at, self.op, self.id, old, new

    @property
    def versions(self) -> set[bytes]:
        return {record.version for record in (self.before, self.after) if record}


class NoteVersion(NamedTuple):
    record: Record
    by: str | None
    at: int | None


class NoteHistory:
    """The deduplicated `lines` of one note, oldest first. `creation` is its first `add` line."""

    __slots__ = ("creation", "lines")

    def __init__(self, lines: Iterable[HistoryLine] = ()) -> None:
        self.lines = list(lines)
        if len(self.lines) == 2 and self.lines[0] is self.lines[1]:
            # By far the commonest case: one line, read from both the checkout and the journal.
            self.lines.pop()
        elif len(self.lines) > 1:
            by_key = {line.key: line for line in self.lines}
            self.lines = [by_key[key] for key in sorted(by_key)]
        self.creation: HistoryLine | None = None
        for line in self.lines:
            if line.op == "add":
                self.creation = line
                break

    @property
    def is_removed(self) -> bool:
        """Whether the last line leaves no record; False if there are no lines."""
        return bool(self.lines) and self.lines[-1].after is None

    @property
    def latest(self) -> Record | None:
        """The record after the last line; None if the note is removed or has no lines."""
        return self.lines[-1].after if self.lines else None

    def find_edit_time(self, record: Record) -> int | None:
        """Return when a user wrote the content of `record`. Later lines may be another branch's."""
        last_edit_at = record_edit_at = None
        for line in self.lines:
            last_edit_at = line.at if line.op in ("add", "edit") else last_edit_at
            record_edit_at = last_edit_at if is_same_version(line.after, record) else record_edit_at
        return record_edit_at or last_edit_at

    @property
    def aliases(self) -> dict[str, str]:
        """The derived ID of each entry that any version names, by the entry's stored ID."""
        return {k: v for line in self.lines if line.aliases for k, v in line.aliases.items()}

    def is_outdated(self, record: Record) -> bool:
        """Return whether `record` was replaced or removed, and not restored since."""
        for line in reversed(self.lines):
            if record.version in line.versions:
                return not is_same_version(line.after, record)
        return False

    def is_ambiguous(self, target: Address) -> bool:
        """Return whether a format 1 line detached the note because `target` named two entries.

        A later `anchor` line cancels that.
        """
        for line in reversed(self.lines):
            if line.op in ("detach", "anchor") and line.after and line.after.target == target:
                return line.op == "detach"
        return False

    def iter_versions(self) -> Iterator[NoteVersion]:
        """Return each distinct version, newest first, with its author and time."""
        versions: dict[bytes, NoteVersion] = {}
        for line in self.lines:
            if line.before:
                versions.setdefault(line.before.version, NoteVersion(line.before, None, None))
            if line.after:
                existing = versions.pop(line.after.version, None)
                versions[line.after.version] = existing or NoteVersion(line.after, line.by, line.at)
        return reversed(versions.values())

    def create_arrival_line(self, record: Record) -> HistoryLine:
        """Return one line with the note's author and time, to share in place of all its history."""
        fallback = HistoryLine(self.lines[0].at if self.lines else 0, None, "found", record.id)
        addresses = filter(None, (record.target, *record.evidence))
        entry_ids = {endpoint.entry for address in addresses for endpoint in get_endpoints(address)}
        aliases = {
            entry_id: derived for entry_id, derived in self.aliases.items() if entry_id in entry_ids
        }
        return replace(self.creation or fallback, before=None, after=record, aliases=aliases)

    def compute_next_time(self, now: int) -> int:
        """Return `now` in whole microseconds, or a later time if the last line is not earlier."""
        return max(now, self.lines[-1].at + 1000 if self.lines else 0) // 1000 * 1000
