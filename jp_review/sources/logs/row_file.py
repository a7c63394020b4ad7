"""A file of conversations that have no IDs of their own, and its rows under their final IDs."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path

from jp_review.core import files
from jp_review.core.exact_json import Json
from jp_review.core.ids import compute_hashed_id
from jp_review.sources.logs import file_identity
from jp_review.sources.logs.identity import RowIdentity, RowTable
from jp_review.sources.logs.row_names import RowName, hash_name_columns, shorten_file_key
from jp_review.sources.readers.fingerprint import MESSAGE_DIGEST_BYTES, RowFingerprint, hash_columns
from jp_review.sources.readers.log import Log
from jp_review.sources.readers.row_labels import omit_unhashed_labels

_FORMAT_2_KEY_LABELS = ("task_id", "trial")


class RowFile:
    """The rows from one scan of a file. Unless `is_complete`, only the first rows."""

    def __init__(self, path: Path, logs: Sequence[Log], *, is_complete: bool) -> None:
        self.path, self.logs, self.is_complete = path, logs, is_complete
        self.table = RowTable([log.fingerprint for log in logs if log.fingerprint])
        self.key = file_identity.compute_file_key(path)
        self.name_key = file_identity.compute_name_key(path)
        self._has_one_run = sum(log.parent is None for log in logs) == 1
        self._format_2_positions: dict[int, dict[str, list[int]]] = {}

    @cached_property
    def file_id(self) -> str | None:
        return file_identity.read_file_id(self.path)

    @cached_property
    def digest(self) -> str:
        """A hash of the messages of all rows, in order."""
        return compute_hashed_id(b"\n".join(row.messages for row in self.table.rows))

    @cached_property
    def changed_at(self) -> int:
        """The file's ctime in nanoseconds, or 0 if it does not exist."""
        signature = files.get_file_signature(self.path)
        return signature.ctime_ns if signature else 0

    def list_lookup_keys(self) -> Iterator[object]:
        """Yield the keys under which `SnapshotIndex` has every run that could be in this file."""
        yield from (("file key", self.key), ("file name", self.name_key), ("file ID", self.file_id))
        yield from (("messages", messages) for messages in self.table.positions_by_messages)
        yield from (("format 2", log.prefix) for log in self.logs[:1])

    @cached_property
    def _positions_by_digest(self) -> dict[str, list[int]]:
        groups = self.table.positions_by_messages.values()
        return {self.table.rows[positions[0]].hash_messages(): positions for positions in groups}

    def find_renamed_row(self, name: RowName) -> int | None:
        """Return the row that had the ID `name` in format 2, in another file, or before it grew.

        Without a snapshot, growth is certain only in a file with one run.
        """
        if not self.logs or self.logs[0].prefix != name.prefix:
            return None
        if name.is_format_2:
            positions = [position for position, _ in self._match_format_2_name(name)]
        else:
            positions = [
                position
                for position in self._positions_by_digest.get(name.digest, ())
                if name.columns in hash_name_columns(self.table.rows[position])
            ]
            first_row = self.table.rows[0]
            if not positions and self._has_one_run and name.file == shorten_file_key(self.key):
                has_grown = first_row.hash_messages(name.message_count) == name.digest
                if has_grown and name.columns == hash_name_columns(first_row).keys_only:
                    positions = [0]
        return positions[name.occurrence] if name.occurrence < len(positions) else None

    def convert_format_2_row(self, name: RowName, labels: dict[str, Json]) -> RowIdentity:
        """Return the identity of a snapshot of format 2. It has no messages if its row is gone."""
        outcomes = hash_columns(omit_unhashed_labels(labels))
        keys = {key: outcomes.pop(key) for key in _FORMAT_2_KEY_LABELS if key in outcomes}
        if not (matches := self._match_format_2_name(name)):
            return RowIdentity(RowFingerprint(b"", outcomes, keys))
        position, message_count = matches[min(name.occurrence, len(matches) - 1)]
        row = self.table.rows[position]
        messages = row.messages[: message_count * MESSAGE_DIGEST_BYTES]
        # An ID of format 2 also covers the keys, so the row has the right ones.
        fingerprint = RowFingerprint(messages, outcomes, row.keys, row.attributes)
        return RowIdentity(fingerprint, position, name.occurrence)

    def _match_format_2_name(self, name: RowName) -> list[tuple[int, int]]:
        """Return the position of each row with that ID, and how many messages the ID covers."""
        digests = self._first_format_2_digests if self._has_one_run else []
        if len(digests) >= name.message_count and digests[name.message_count - 1] == name.digest:
            is_whole = len(digests) == name.message_count
            return [(0, self.table.rows[0].message_count if is_whole else name.message_count)]
        if name.message_count not in self._format_2_positions:
            positions = defaultdict(list)
            for position, (log, row) in enumerate(zip(self.logs, self.table.rows, strict=True)):
                if row.message_count == name.message_count:
                    positions[log.compute_format_2_digests()[-1]].append(position)
            self._format_2_positions[name.message_count] = positions
        matches = self._format_2_positions[name.message_count].get(name.digest, ())
        return [(position, name.message_count) for position in matches]

    @cached_property
    def _first_format_2_digests(self) -> list[str]:
        return self.logs[0].compute_format_2_digests()


class RowLog(Log, frozen=True, kw_only=True):
    """A row under its final ID."""

    file: RowFile
    row_index: int
    is_annotated: bool
    earlier_versions: tuple[str, ...]
    """The IDs of the annotated runs that this row has replaced."""
