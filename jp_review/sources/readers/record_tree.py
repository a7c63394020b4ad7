"""Finds the abandoned branches of a log whose records name their parents."""

from collections.abc import Iterator

from jp_review.sources.readers.log_entry import LogEntry


class RecordTree:
    """The records of one log, in file order. The ancestors of the last one are live."""

    def __init__(self) -> None:
        self.leaf_id: str | None = None
        self.entries_by_id: dict[str, list[LogEntry]] = {}
        self._parent_ids: dict[str, str | None] = {}
        self._has_branches = False

    def add_record(self, record_id: str, parent_id: str | None) -> None:
        """Make `record_id` the leaf. An unknown `parent_id` means a damaged line, not a rewind."""
        if record_id not in self._parent_ids:
            is_known = parent_id is None or parent_id in self._parent_ids
            self._parent_ids[record_id] = parent_id if is_known else self.leaf_id
            self._has_branches |= self._parent_ids[record_id] != self.leaf_id
            self.entries_by_id[record_id] = []
            self.leaf_id = record_id

    def add_entries(self, entries: list[LogEntry]) -> None:
        """Assign `entries` to the leaf."""
        if self.leaf_id is not None:
            self.entries_by_id[self.leaf_id] += entries

    def iter_live_ids(self) -> Iterator[str]:
        """Yield the ID of the leaf, and then those of its ancestors."""
        record_id = self.leaf_id
        while record_id is not None:
            yield record_id
            record_id = self._parent_ids[record_id]

    def mark_branches(self) -> dict[str, str | None]:
        """Set `is_abandoned` on every entry, and return the value of `LogDetails.branches`."""
        branches: dict[str, str | None] = {}
        if not self._has_branches:
            return branches
        live_ids = set(self.iter_live_ids())
        last_entry_ids: dict[str | None, str | None] = {None: None}
        previous_id = None
        for record_id, entries in self.entries_by_id.items():
            predecessor_id = last_entry_ids[self._parent_ids[record_id]]
            if entries and predecessor_id != previous_id:
                branches[entries[0].event_id] = predecessor_id
            for entry in entries:
                entry.is_abandoned, previous_id = record_id not in live_ids, entry.event_id
            last_entry_ids[record_id] = entries[-1].event_id if entries else predecessor_id
        return branches
