"""Reading one conversation from the index. A part that is missing is built on demand."""

from collections.abc import Sequence
from functools import cached_property
from sqlite3 import Connection
from typing import Any, NamedTuple, Protocol

import msgspec

from jp_review.core import exact_json
from jp_review.core.errors import StorageError
from jp_review.core.exact_json import Json
from jp_review.project import Project
from jp_review.reports.index.builder import PartName
from jp_review.reports.index.entries import IndexedEntry
from jp_review.reports.index.summary import TranscriptSummary
from jp_review.sources.base import ConversationInfo, Source
from jp_review.user.index_database import IndexDatabase
lazy from jp_review.reports.index.notes import IndexedNotes, NoteEncoding, NoteSummary
lazy from jp_review.reports.summary.activity import Activity, Totals, compute_totals

_decode_entry = msgspec.json.Decoder(IndexedEntry).decode


class ListedSource(NamedTuple):
    """What a listing knows of a source without reading it."""

    key: str
    id: str | None
    info: ConversationInfo
    labels: dict[str, Json]
    has_notes: bool
    is_conversation: bool
    """False for the project, and for a conversation of which only a journal is left."""
    project_directory: str | None


class PartSupplier(Protocol):
    """The members of `Index` that its conversations use."""

    database: IndexDatabase

    def get_project(self, directory: str | None) -> Project: ...
    def find_source(self, key: str) -> Source: ...
    def find_subagent(
        self, parent: IndexedConversation, name: str
    ) -> IndexedConversation | None: ...
    def update_part(self, conversation: IndexedConversation, part: PartName) -> None: ...


class IndexedConversation:
    def __init__(
        self, index: PartSupplier, listed: ListedSource, source: Source | None = None
    ) -> None:
        self._index, self._source, self.listed = index, source, listed
        self.id, self.info, self.labels = listed.id, listed.info, listed.labels
        self.summaries: dict[PartName, bytes] = {}
        """The encoded summary of each part that is known to be current."""

    @property
    def source(self) -> Source:
        """For a conversation from a stored listing, the first use lists the project again."""
        return self._source or self._index.find_source(self.listed.key)

    @property
    def project(self) -> Project:
        return self._index.get_project(self.listed.project_directory)

    def has_part(self, part: PartName) -> bool:
        """Return whether there is anything to index as `part`, stored yet or not."""
        return self.listed.has_notes if part == "notes" else self.listed.is_conversation

    def _get_summary(self, part: PartName) -> bytes:
        """Return the encoded summary of `part`, after building the part if necessary."""
        if part not in self.summaries and self.has_part(part):
            self._index.update_part(self, part)
        return self.summaries.get(part, b"{}")

    @cached_property
    def summary(self) -> TranscriptSummary:
        return msgspec.json.decode(self._get_summary("summary"), type=TranscriptSummary)

    def list_unread_data(self, part: PartName) -> list[str]:
        """Return a warning for each line, or for the file, that `part` could not read."""
        summary = msgspec.json.decode(self._get_summary(part), type=TranscriptSummary)
        return [f"Skipped: {summary.error}"] if summary.error else summary.skipped

    @cached_property
    def note_summary(self) -> NoteSummary:
        return msgspec.json.decode(self._get_summary("notes"), type=NoteSummary)

    @property
    def task(self) -> str:
        """What trials of one task share: the label `task`, else the first prompt."""
        task = self.labels.get("task")
        return self.summary.prompt_key or self.info.id if task is None else exact_json.to_text(task)

    def compute_totals(self) -> Totals:
        """Return the duration, cost and checks of the conversation with its subagents."""
        activities: dict[str, Activity] = {}
        pending = [self]
        for member in pending:
            if member.info.id not in activities:
                activity = activities[member.info.id] = msgspec.json.decode(
                    member.summary.activity, type=Activity
                )
                subagents = (self._index.find_subagent(member, name) for name in activity.subagents)
                pending += filter(None, subagents)
        return compute_totals(self.info.id, activities)

    def select_rows(
        self, part: PartName, select: str, condition: str = "1", parameters: Sequence[object] = ()
    ) -> list[Any]:
        """Return the rows of the statement `select` that are in `part` and meet `condition`."""

        def run_select(database: Connection) -> list[Any] | None:
            query = "SELECT id << 32, (id + 1 << 32) - 1 FROM parts WHERE key = ? AND part = ?"
            if bounds := database.execute(query, (self.listed.key, part)).fetchone():
                statement = f"{select} WHERE id BETWEEN ? AND ? AND {condition}"
                return database.execute(statement, (*bounds, *parameters)).fetchall()
            return None

        if not self.has_part(part):
            return []
        self._get_summary(part)
        # The part is missing if the index was damaged, or another process has deleted it.
        for _ in range(3):
            if (rows := self._index.database.run_transaction(run_select)) is not None:
                return rows
            self._index.update_part(self, part)
        raise StorageError(f"Could not index {self.id}: its rows keep being deleted.")

    def select_entries(self, condition: str, parameters: Sequence[object]) -> list[IndexedEntry]:
        """Return in order the entries that meet `condition` on `entries` and `folded_texts`."""
        select = (
            "SELECT record, fields FROM folded_texts "
            "CROSS JOIN entries USING (id) CROSS JOIN contents USING (id)"
        )
        entries = []
        for record, fields in self.select_rows(
            "entries", select, f"{condition} ORDER BY id", parameters
        ):
            entries.append(_decode_entry(record))
            entries[-1].fields = msgspec.json.decode(fields)
        return entries

    def read_attributes(self) -> dict[str, Json]:
        """Return what the conversation's source row holds beside its messages."""
        rows = (
            self.select_rows("summary", "SELECT data FROM blobs")
            if self.summary.attribute_names
            else ()
        )
        return exact_json.loads(rows[0][0]) if rows else {}

    def read_note_data(self, *encodings: NoteEncoding) -> list[bytes]:
        """Return the data in each of `encodings`; nothing without notes or after an error."""
        condition = f"id & 255 IN ({', '.join('?' * len(encodings))}) ORDER BY id"
        return [
            data
            for (data,) in self.select_rows("notes", "SELECT data FROM blobs", condition, encodings)
        ]

    def read_notes(self) -> IndexedNotes | None:
        """Return every version of every note; None without notes or after an error."""
        if not (data := self.read_note_data(NoteEncoding.LIST, NoteEncoding.CONTEXTS)):
            return None
        return IndexedNotes(
            self.id, self.project.get_schema_registry(), self.note_summary.problems, *data
        )
