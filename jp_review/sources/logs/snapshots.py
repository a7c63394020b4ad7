"""Snapshots of a transcript: the private one that outlives the log, and the shared one.

A snapshot is a directory of parts. Each part adds or replaces entries and is named after its
content, so git merges any two snapshots without a conflict.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec import Struct

from jp_review.core import atomic_writes, exact_json, files
from jp_review.core.errors import InvalidInputError, StorageError
from jp_review.core.exact_json import Json
from jp_review.core.ids import compute_hashed_id
from jp_review.sources.logs.identity import RowIdentity
from jp_review.sources.readers.log_entry import LogEntry
from jp_review.sources.readers.log_transcript import LogDetails, LogTranscript
from jp_review.sources.readers.transcript_builder import SCHEMA_ERRORS
from jp_review.transcript.token_usage import ModelCall, TokenUsage

FORMAT_VERSION = 3

_PART = re.compile(r"entries-([0-9]{1,9})-[0-9a-z]{7}\.jsonl")


class SharedRow(Struct, frozen=True, omit_defaults=True):
    """The data that identifies a shared snapshot's row. It has no path outside the project."""

    identity: RowIdentity
    sharer: str
    """A digest of the user and the machine."""
    file_key: str
    file_name: str
    """A digest of the file's name."""
    file_digest: str
    """A digest of all its rows."""
    path: str | None = None
    """From the project's root, for a file inside the project."""


class SnapshotHeader(Struct, frozen=True, omit_defaults=True):
    """The first line of each part."""

    agent: str
    title: str
    parent: str | None = None
    own_id: str | None = None
    labels: dict[str, Json] = {}
    last_entry_at: int = 0
    format: int = 2
    usage: dict[str, TokenUsage] = {}
    """By model."""
    git_branches: dict[str, int] = {}
    """Only in a private snapshot."""
    row: SharedRow | None = None
    tokens: tuple[int, int] | None = None
    """Format 2: all input, and the output."""
    grown_to: str | None = None
    """Format 2: the ID that a row would have got when the part was written."""

    def list_model_calls(self) -> dict[str, ModelCall]:
        """Return the stored token usage as one call for each model."""
        usage = (
            {"": TokenUsage(self.tokens[0], output=self.tokens[1])} if self.tokens else self.usage
        )
        return {model: ModelCall(model, total, is_total=True) for model, total in usage.items()}


class _StoredLine(Struct):
    after: str | None
    entry: dict[str, Json]


class LinkedEntry(NamedTuple):
    after: str | None
    """The ID of the entry before it."""
    entry: LogEntry


class _Contents(NamedTuple):
    signatures: object
    transcript: LogTranscript
    latest: dict[str, LinkedEntry]
    has_superseded_text: bool


_decode_line = msgspec.json.Decoder(_StoredLine).decode


class Snapshot:
    """Reads and writes the parts in one snapshot directory."""

    def __init__(self, directory: Path, *, is_private: bool) -> None:
        self.directory, self._is_private = directory, is_private
        self._cached: _Contents | None = None

    def list_parts(self) -> list[Path]:
        """Return the parts, oldest first, excluding symbolic links and empty shared parts."""
        directory_entries = files.list_directory(self.directory)
        if not directory_entries or self.directory.is_symlink():
            return []
        numbered = sorted(
            (int(match[1]), item.name)
            for item in directory_entries
            if (match := _PART.fullmatch(item.name)) and item.is_file(follow_symlinks=False)
            if self._is_private or item.stat().st_size
        )
        return [self.directory / name for _, name in numbered]

    def read_header(self) -> SnapshotHeader | None:
        """Return the header of the newest part, or None if there are no parts."""
        if not (parts := self.list_parts()):
            return None
        with files.translate_os_errors("read a snapshot"), parts[-1].open("rb") as file:
            try:
                line = exact_json.strip_bom(file.readline())
                return msgspec.json.decode(line, type=SnapshotHeader)
            except (ValueError, RecursionError) as cause:
                raise InvalidInputError(f"{parts[-1]}, line 1 is unreadable: {cause}") from None

    def read_transcript(self) -> LogTranscript | None:
        """Return the entries, cached while the parts are unchanged; None if there is no part."""
        contents = self._read_contents()
        return contents and contents.transcript

    def _read_contents(self) -> _Contents | None:
        """Parse the part files, cached by their signatures; return None if there are none."""
        signatures = [(part, files.get_file_signature(part)) for part in self.list_parts()]
        if not signatures:
            return None
        if self._cached is None or self._cached.signatures != signatures:
            problems: list[str] = []
            lines = [*_read_part(part, problems) for part, _ in signatures]
            latest = {linked.entry.event_id: linked for linked in lines}
            header = self.read_header() or SnapshotHeader("", "")
            details = LogDetails(
                header.agent, header.list_model_calls(), problems, git_branches=header.git_branches
            )
            self._cached = _Contents(
                signatures,
                LogTranscript(merge_entries([], latest.values()), details),
                latest,
                any(
                    latest[entry.event_id].entry.stored_text != entry.stored_text
                    for _, entry in lines
                ),
            )
        return self._cached

    def list_missing(self, entries: list[LogEntry]) -> list[LinkedEntry]:
        """Return those of `entries` that the snapshot lacks, or has in another version or order."""
        stored = contents.latest if (contents := self._read_contents()) else {}
        return [item for item in link_entries(entries) if stored.get(item.entry.event_id) != item]

    def has_other_text(self, entries: list[LogEntry]) -> bool:
        """Return whether a part holds an entry, or a version of its text, that `entries` lacks."""
        if (contents := self._read_contents()) is None:
            return False
        expected = {entry.event_id: entry.stored_text for entry in entries}
        return contents.has_superseded_text or any(
            expected.get(entry.event_id) != entry.stored_text
            for entry in contents.transcript.entries
        )

    def append_entries(self, header: SnapshotHeader, entries: list[LogEntry]) -> None:
        """Add a part with whatever is new in `header` and `entries`. Nothing is deleted."""
        if (missing := self.list_missing(entries)) or self.read_header() != header:
            self._write_part(header, missing, len(entries))

    def replace_entries(self, header: SnapshotHeader, entries: list[LogEntry]) -> None:
        """Make the snapshot hold exactly `entries`. Call this under the conversation's lock."""
        old_parts = self.list_parts()
        self._write_part(header, list(link_entries(entries)), len(entries))
        self._discard_parts(old_parts)

    def _discard_parts(self, parts: list[Path]) -> None:
        """Delete `parts` from a private snapshot, or truncate them in a shared one."""
        for part in parts:
            if self._is_private:
                part.unlink()
            else:
                # Git would take a deleted part for a renamed one, and two renames conflict.
                atomic_writes.write_output_file(part, [])

    def _write_part(
        self, header: SnapshotHeader, entries: list[LinkedEntry], total_entry_count: int
    ) -> None:
        """Write `header` and `entries` as a new part file, numbered after all existing ones."""
        lines = [header, *(_StoredLine(after, entry.to_json()) for after, entry in entries)]
        data = b"".join(exact_json.dumps(line) + b"\n" for line in lines)
        # Longer transcripts sort later, so the newer of two people's parts takes precedence.
        matches = (_PART.fullmatch(item.name) for item in files.list_directory(self.directory))
        number = max([total_entry_count, *(int(match[1]) + 1 for match in matches if match)])
        path = self.directory / f"entries-{number:06}-{compute_hashed_id(data)}.jsonl"
        if self._is_private:
            atomic_writes.write_private_file(path, data)
            atomic_writes.sync_directory(self.directory)
            atomic_writes.sync_directory(self.directory.parent)
        elif self.directory.is_symlink() or self.directory.parent.is_symlink():
            raise StorageError(f"{self.directory} is reached through a symbolic link.")
        else:
            atomic_writes.create_file(path, data)


def _read_part(path: Path, problems: list[str]) -> Iterator[LinkedEntry]:
    """Yield the entries of the part at `path`, and append invalid lines to `problems`."""
    for number, text in exact_json.iter_json_lines(files.read_file(path).data):
        try:
            if number > 1:
                line = _decode_line(text)
                exact_json.check_depth(line.entry.get("arguments", line.entry))
                yield LinkedEntry(line.after, LogEntry.from_json(line.entry))
        except SCHEMA_ERRORS as cause:
            problems.append(f"{path}, line {number} is skipped: {cause}.")


def link_entries(entries: list[LogEntry]) -> Iterator[LinkedEntry]:
    """Return each of `entries` with the ID of its predecessor."""
    return map(LinkedEntry, [None, *(entry.event_id for entry in entries)], entries, strict=False)


def merge_entries(entries: list[LogEntry], others: Iterable[LinkedEntry]) -> list[LogEntry]:
    """Return `entries` with each of the `others` that they lack, after the entry it followed."""
    known_ids = {entry.event_id for entry in entries}
    following: defaultdict[str | None, list[LogEntry]] = defaultdict(list)
    for after, entry in others:
        if entry.event_id not in known_ids:
            known_ids.add(entry.event_id)
            following[after].append(entry)
    if not following:
        return entries
    result: list[LogEntry] = []
    pending = [*following.pop(None, ()), *entries][::-1]
    while pending or following:
        # Entries whose predecessor is missing go to the end.
        pending = pending or following.pop(next(iter(following)))[::-1]
        result.append(pending.pop())
        pending += following.pop(result[-1].event_id, [])[::-1]
    return result
