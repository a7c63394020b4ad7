"""Builds the entries of a transcript from what a reader finds in a log."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from jp_review.core import exact_json
from jp_review.core.exact_json import Json, to_text
from jp_review.core.ids import compute_hashed_id
from jp_review.core.text import format_single_line
from jp_review.sources.readers.attributes import omit_empty_values, split_configuration
from jp_review.sources.readers.log_entry import LogEntry, get_nonempty_text
from jp_review.sources.readers.log_files import decode_json
from jp_review.sources.readers.log_transcript import LogDetails, LogTranscript
from jp_review.transcript.corrections import PARENT_AGENT as PARENT_AGENT
from jp_review.transcript.entries import KINDS_BY_TYPE
from jp_review.transcript.statuses import split_user_feedback
from jp_review.transcript.token_usage import ModelCall, TokenUsage
from jp_review.transcript.tools import EditFacts

# The exceptions that a reader raises on JSON with an unexpected structure.
SCHEMA_ERRORS = (AttributeError, LookupError, TypeError, ValueError, RecursionError)


class TranscriptBuilder:
    """Accumulates the entries, token usage and warnings of one conversation.

    An entry's ID is a hash of its record's `origin`, its slot, and its index within that slot. All
    three are part of the stored format: notes name entries by these IDs. An entry that a reader
    newly splits off takes a new slot, and the ID of the entry that it came from as an alias.
    """

    def __init__(self) -> None:
        self.entries: list[LogEntry] = []
        self.problems: list[str] = []
        self.model_calls: dict[str, ModelCall] = {}
        self.calls: dict[str, LogEntry] = {}
        """The latest call with each ID."""
        self.edit_facts: defaultdict[str, dict[str, EditFacts]] = defaultdict(dict)
        self.branches: dict[str, str | None] = {}
        self.inherited: list[LogEntry] = []
        self.original_ids: dict[str, str] = {}
        self.git_branches: dict[str, int] = {}
        self.pull_requests: dict[str, int] = {}
        self._origin = ""
        self._copied_origin: str | None = None
        self._time: str | None = None
        self._message_number: int | None = None
        self._model: str | None = None
        self._answered_entry_count = 0
        self._id_collision_counts: Counter[str] = Counter()

    def consume_record(self, record: dict[str, Json]) -> None:
        """Add the entries of the next `record` of an append-only log."""
        raise NotImplementedError

    def mark_abandoned(self, branch: list[LogEntry], entry_count: int | None = None) -> None:
        """Mark `branch` as abandoned. It follows the first `entry_count` entries, or all."""
        for entry in branch:
            entry.is_abandoned = True
        if branch:
            earlier = self.entries if entry_count is None else self.entries[:entry_count]
            live_ids = (e.event_id for e in reversed(earlier) if not e.is_abandoned)
            self.branches.setdefault(branch[0].event_id, next(live_ids, None))

    def build_transcript(self, agent: str, working_directory: str | None) -> LogTranscript:
        details = LogDetails(
            agent,
            dict(self.model_calls),
            list(self.problems),
            working_directory,
            self.edit_facts,
            self.branches,
            self.inherited,
            self.original_ids,
            dict(self.git_branches),
            dict(self.pull_requests),
        )
        return LogTranscript(list(self.entries), details)

    def begin_record(
        self,
        origin: object,
        time: Json = None,
        copied_origin: str | None = None,
        *,
        message_number: int | None = None,
    ) -> None:
        """Start the entries of one record.

        Args:
            origin: What identifies the record. It must not change when the log does.
            copied_origin: For a record that a fork copied under a new ID, its origin in the parent.
            message_number: The number by which a target names the record as its `message`.
        """
        self._origin, self._time = str(origin), get_nonempty_text(time)
        self._copied_origin, self._message_number = copied_origin, message_number

    @contextmanager
    def capture_parse_errors(self, record: Json, location: str) -> Iterator[None]:
        """Catch `SCHEMA_ERRORS` in the block, and add `record` as an unknown entry instead."""
        try:
            yield
        except SCHEMA_ERRORS as cause:
            self.add_malformed_record(record, location, cause)

    def add_malformed_record(self, record: Json, location: str, cause: Exception) -> None:
        """Add `record` as an unknown entry, and a warning that names `location`."""
        try:
            self.add_unknown("unexpected", record)
            self.problems.append(f"{location} has an unexpected shape, and is shown as it is.")
        except RecursionError:
            cause = RecursionError()
        if isinstance(cause, RecursionError):
            self.problems.append(f"{location} is skipped: {exact_json.MAX_DEPTH_MESSAGE}.")

    def set_model(self, name: Json) -> None:
        """Set the model of later entries, and of those since the last answer."""
        if get_nonempty_text(name) and name != self._model:
            for entry in self.entries[self._answered_entry_count if self._model else 0 :]:
                entry.model = name if entry.kind != "result" or not entry.model else entry.model
            self._model = name

    def record_git_branch(self, name: Json) -> None:
        """Record that later entries are on the branch `name`. A detached `HEAD` is ignored."""
        if get_nonempty_text(name) and name not in ("HEAD", next(reversed(self.git_branches), "")):
            self.git_branches.pop(name, None)
            self.git_branches[name] = len(self.entries)

    def record_usage(
        self, key: object, usage: TokenUsage | None, model: Json = None, *, is_total: bool = False
    ) -> None:
        """Count a call of `model`, or of the current one. It replaces any earlier `key`."""
        if usage is not None:
            self.model_calls[str(key)] = ModelCall(
                get_nonempty_text(model) or self._model or "", usage, self._time, is_total
            )

    def start_turn(self) -> None:
        self._add_entry("turn", "turn_start", {})

    def add_prompt(
        self, text: str, *, author: str | None = None, opens_turn: bool = True, slot: str = "input"
    ) -> LogEntry:
        """Add a user message, after a turn start if `opens_turn`. `slot` goes into its ID."""
        if opens_turn:
            self.start_turn()
        return self._add_entry(
            slot, "chat_request", {"content": text} | _build_author_field(author)
        )

    def add_context(
        self, source: str, content: Json, *, author: str | None = None, slot: str = "input"
    ) -> LogEntry:
        """Add what the model was given by its program, and not by the user."""
        fields = {"source": source, "content": _validate_depth(content)}
        return self._add_entry(slot, "context", fields | _build_author_field(author))

    def add_notice(
        self, source: str, content: Json, *, has_failed: bool = False, slot: str = "input"
    ) -> LogEntry:
        """Add what the program told only the user, such as an error of the API."""
        entry = self.add_context(source, content, slot=slot)
        entry.is_unsent, entry.status = True, "failed" if has_failed else None
        return entry

    def add_compaction(self, summary: str) -> LogEntry:
        fields = {"summary": {"summary": summary}} if summary else {}
        return self._add_entry("compaction", "compaction", fields)

    def add_settings(self, values: dict[str, Json]) -> None:
        self._add_entry("settings", "config_delta", {"delta": _validate_depth(values)})

    def prepend_attributes(
        self, values: dict[str, Json], location: str, settings: dict[str, Json] | None = None
    ) -> None:
        """Insert `values`, which a row holds beside its messages, before all other entries.

        Call this last. Configuration in `values` joins `settings` in an entry of its own.
        """
        entries, self.entries = self.entries, []
        self.begin_record("start")
        try:
            exact_json.check_depth([values, settings])
        except RecursionError:
            reason = exact_json.MAX_DEPTH_MESSAGE
            self.problems.append(f"{location}: the attributes entry is skipped: {reason}.")
        else:
            attributes, configuration = map(omit_empty_values, split_configuration(values))
            if attributes:
                fields = {"attributes": attributes}
                self._add_entry("attributes", "attributes", fields).is_unsent = True
            if settings := configuration | omit_empty_values(settings or {}):
                self.add_settings(settings)
        for entry in self.entries if entries else ():
            entry.model = entries[0].model
        self.entries += entries

    def add_response(
        self, text: str, *, author: str | None = None, slot: str = "message"
    ) -> LogEntry | None:
        """Add the assistant's `text`. Return None, and add nothing, if it is blank."""
        return self._add_nonblank_response(
            slot, {"message": text} | _build_author_field(author), text
        )

    def add_reasoning(self, text: str, *, slot: str = "reasoning") -> LogEntry | None:
        """Add a reasoning entry and return it, or return None if `text` is blank."""
        return self._add_nonblank_response(slot, {"reasoning": text}, text)

    def _add_nonblank_response(
        self, slot: str, fields: dict[str, Json], text: str
    ) -> LogEntry | None:
        """Add a response and update `_answered_entry_count`; return None if `text` is blank."""
        if not text.strip():
            return None
        entry = self._add_entry(slot, "chat_response", fields)
        self._answered_entry_count = len(self.entries)
        return entry

    def add_call(self, call_id: Json, name: Json, arguments: Json) -> LogEntry:
        """Add a tool call. `arguments` may be an object, JSON text of one, or any other input."""
        if isinstance(arguments, str) and arguments.lstrip().startswith("{"):
            with suppress(ValueError):
                arguments = decode_json(arguments)[0]
        if not isinstance(arguments, dict):
            arguments = {"input": arguments} if arguments else {}
        entry = self._add_entry(
            "call", "tool_call_request", {"arguments": _validate_depth(arguments)}
        )
        entry.id, entry.name = to_text(call_id or ""), to_text(name or "tool")
        self.calls[entry.id], self._answered_entry_count = entry, len(self.entries)
        return entry

    def add_result(
        self, call_id: Json, text: str, *, is_error: bool = False, tool: Json = None
    ) -> LogEntry:
        """Add a tool's result. What the user typed on declining the call follows as a prompt."""
        text, user_words = split_user_feedback(text)
        entry = self._add_entry("result", "tool_call_response", {"content": text})
        entry.id, entry.name = to_text(call_id or ""), get_nonempty_text(tool)
        entry.is_error = is_error
        if user_words:
            self.add_prompt(user_words, opens_turn=False, slot="words").aliases = (entry.event_id,)
        return entry

    def add_unknown(self, name: Json, record: Json) -> None:
        """Add a `record` of the unrecognized type `name` verbatim."""
        name = format_single_line(to_text(name or "unknown"), 60)
        self._add_entry(
            "other",
            f"other_{name}" if name in KINDS_BY_TYPE else name,
            {"record": _validate_depth(record)},
        )

    def find_index(self, entry: LogEntry) -> int:
        """Return the index of a recent entry."""
        return next(i for i in reversed(range(len(self.entries))) if self.entries[i] is entry)

    def remove_entry(self, entry: LogEntry) -> None:
        """Remove a recent `entry`, and release its ID."""
        del self.entries[self.find_index(entry)]
        del self._id_collision_counts[entry.event_id]

    def replace_entry(self, earlier: LogEntry, later: LogEntry) -> None:
        """Give `later` the ID of the removed entry `earlier`, which recorded the same message.

        A note may already name that ID. The other IDs of both become aliases.
        """
        entry_ids = dict.fromkeys([later.event_id, *later.aliases, *earlier.aliases])
        later.event_id = earlier.event_id
        later.aliases = tuple(entry_id for entry_id in entry_ids if entry_id != earlier.event_id)
        self._id_collision_counts[earlier.event_id] += 0

    def reserve_id(self, slot: str) -> str:
        """Reserve and return the next unused ID of `slot` in the current record."""
        entry_id = base_id = compute_hashed_id(f"{self._origin}\n{slot}".encode())
        while entry_id in self._id_collision_counts:
            self._id_collision_counts[base_id] += 1
            entry_id = compute_hashed_id(
                f"{base_id}\n{self._id_collision_counts[base_id]}".encode()
            )
        self._id_collision_counts[entry_id] = 0
        return entry_id

    def _add_entry(self, slot: str, entry_type: str, fields: dict[str, Json]) -> LogEntry:
        """Append an entry with the current time and model, and an ID reserved for `slot`."""
        entry_id = self.reserve_id(slot)
        if self._copied_origin is not None:
            self.original_ids[entry_id] = compute_hashed_id(
                f"{self._copied_origin}\n{slot}".encode()
            )
        entry = LogEntry(entry_type, self._time, entry_id, fields=fields, model=self._model)
        entry.message_number = self._message_number
        self.entries.append(entry)
        return entry


def _build_author_field(author: str | None) -> dict[str, Json]:
    return {"author": author} if author else {}


def _validate_depth(value: Json) -> Json:
    """Return `value`. Raises `RecursionError` if it is nested too deeply."""
    if not isinstance(value, str):
        exact_json.check_depth(value)
    return value
