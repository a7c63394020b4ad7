"""The transcript of a log or of a snapshot."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cached_property

from msgspec import Struct
from msgspec.structs import replace

from jp_review.core.exact_json import Json
from jp_review.core.reader_registry import import_readers
from jp_review.sources.readers.log_entry import LogEntry
from jp_review.transcript.token_usage import ModelCall
from jp_review.transcript.tools import EditFacts
from jp_review.transcript.transcript import Transcript


class LogDetails(Struct, frozen=True):
    """The data of a log other than its entries. A snapshot has the first three and the branches."""

    agent: str = ""
    model_calls: Mapping[str, ModelCall] = {}
    problems: Sequence[str] = ()
    working_directory: str | None = None
    edit_facts: Mapping[str, Mapping[str, EditFacts]] = {}
    """By the entry ID of their call. They can hold whole files."""
    branches: Mapping[str, str | None] = {}
    """For the first entry of each abandoned branch, the entry that it follows."""
    inherited: Sequence[LogEntry] = ()
    """The history that a fork starts from, which its parent shows."""
    original_ids: Mapping[str, str] = {}
    """For an entry that a fork copied under a new ID, its ID in the parent."""
    git_branches: Mapping[str, int] = {}
    pull_requests: Mapping[str, int] = {}


class LogTranscript(Transcript):
    def __init__(self, entries: list[LogEntry], details: LogDetails) -> None:
        super().__init__(entries, lambda index: entries[index].to_json())
        self.entries, self.details = entries, details
        self.model_calls, self.problems = details.model_calls, details.problems
        self.git_branches, self.pull_requests = details.git_branches, details.pull_requests
        self.working_directory = details.working_directory
        toolsets = (reader.toolset for reader in import_readers(details.agent))
        self.toolset = next(filter(None, toolsets), self.toolset)

    def with_entries(self, entries: list[LogEntry]) -> LogTranscript:
        return self if entries is self.entries else LogTranscript(entries, self.details)

    def with_values(
        self,
        values: Mapping[int, dict[str, Json]],
        edit_facts: Mapping[int, Mapping[str, EditFacts]],
    ) -> LogTranscript:
        entries = [
            LogEntry.from_json(values[index]) if index in values else entry
            for index, entry in enumerate(self.entries)
        ]
        facts_by_id = {entries[index].event_id: facts for index, facts in edit_facts.items()}
        return LogTranscript(entries, replace(self.details, edit_facts=facts_by_id))

    @property
    def attributes(self) -> dict[str, Json]:
        current = (e for e in self.entries if e.type == "attributes" and not e.retention)
        return next((entry.fields.get("attributes", {}) for entry in current), {})

    def find_message_entries(self, number: int) -> list[int]:
        return [
            index
            for index, entry in enumerate(self.entries)
            if entry.message_number == number and entry.kind != "turn" and not entry.retention
        ]

    @property
    def message_count(self) -> int:
        return max((entry.message_number or 0 for entry in self.entries), default=0)

    def with_inherited_history(self) -> LogTranscript:
        if not self.details.inherited:
            return self
        return self.with_entries([*self.details.inherited, *self.entries])

    @cached_property
    def _indexes_by_alias(self) -> dict[str, list[int]]:
        indexes = defaultdict(list)
        for index, entry in enumerate(self.entries):
            for alias in entry.aliases:
                indexes[alias].append(index)
        return dict(indexes)

    def find_aliased_entries(self, entry_id: str) -> Sequence[int]:
        return self._indexes_by_alias.get(entry_id, ())

    @cached_property
    def step_starts(self) -> dict[int, int]:
        continuing = {i: entry.continues for i, entry in enumerate(self.entries) if entry.continues}
        indexes = {e.event_id: i for i, e in enumerate(self.entries)} if continuing else {}
        return {index: indexes[call] for index, call in continuing.items() if call in indexes}

    def get_logged_status(self, index: int) -> str | None:
        return self.entries[index].status

    def get_duration(self, call: int) -> float | None:
        return self.entries[call].duration

    def is_sent(self, index: int) -> bool:
        return not self.entries[index].is_unsent

    def get_sent_text(self, index: int) -> str | None:
        return self.entries[index].sent_text

    def get_retained_ids(self, index: int) -> frozenset[str] | None:
        entry = self.entries[index]
        # A snapshot of stored format 2 does not say what a compaction retained.
        is_total = entry.kind == "compaction" and self.details.agent in ("claude-code", "codex")
        return frozenset(entry.retains or ()) if is_total or entry.retains is not None else None

    def get_retention(self, index: int) -> str | None:
        return self.entries[index].retention

    def get_edit_facts(self, call: int) -> Mapping[str, EditFacts]:
        return self.details.edit_facts.get(self.entries[call].event_id, {})

    def is_abandoned(self, index: int) -> bool:
        return self.entries[index].is_abandoned

    def find_previous_entry(self, index: int) -> int:
        if (
            index < len(self)
            and (entry_id := self.entries[index].event_id) in self.details.branches
        ):
            predecessor_id = self.details.branches[entry_id]
            return next((e for e in range(index) if self.entries[e].event_id == predecessor_id), -1)
        return super().find_previous_entry(index)

    def get_subagent_key(self, index: int) -> str | None:
        call = self.find_call(index)
        return self.entries[index if call is None else call].subagent

    def is_exportable(self, index: int, pointer: str) -> bool:
        """Exclude unknown records, which may hold configuration."""
        return self.kinds[index] != "other" and super().is_exportable(index, pointer)

    def get_model_at(self, index: int) -> str | None:
        return self.entries[min(index, len(self) - 1)].model if self.entries else None
