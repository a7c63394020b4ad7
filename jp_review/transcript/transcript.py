"""A conversation's entries: indexed up front, and decoded one by one on demand."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from copy import copy
from functools import cached_property
from heapq import heappop, heappush

from msgspec.structs import replace

from jp_review.core import exact_json
from jp_review.core.errors import InvalidInputError, NotFoundError, UnresolvedError
from jp_review.core.exact_json import Json
from jp_review.core.pointers import iter_leaves
from jp_review.core.text import format_count
from jp_review.core.times import parse_instant
from jp_review.transcript.entries import TURN_KINDS, EntryHead, extract_content
from jp_review.transcript.entry_ids import EntryIds
from jp_review.transcript.paths import shorten_paths
from jp_review.transcript.token_usage import ModelCall
from jp_review.transcript.tools import COMMON_TOOLS, EditFacts, Toolset
from jp_review.transcript.word_index import WordIndex

_DECODED_CACHE_SIZE = 128
_MIN_LOOKUPS_FOR_INDEX = 3


class DecodedEntry:
    """One decoded entry."""

    def __init__(self, value: dict[str, Json]) -> None:
        self.value = value

    @cached_property
    def strings(self) -> dict[str, str]:
        """Every string by its pointer, in document order. Not the ID, which JP may replace."""
        return _collect_strings(
            {key: value for key, value in self.value.items() if key != "event_id"}
        )

    @cached_property
    def content(self) -> dict[str, str]:
        """The strings that are shown and searched."""
        return _collect_strings(extract_content(self.value))

    @cached_property
    def content_with_name(self) -> dict[str, str]:
        """`content` and the tool name, in document order."""
        return _collect_strings(extract_content(self.value, with_name=True))

    @cached_property
    def field_indexes(self) -> dict[str, int]:
        """For each pointer in `strings`, its index in that order."""
        return {pointer: index for index, pointer in enumerate(self.strings)}

    @property
    def text(self) -> str:
        """The content fields, joined by newlines."""
        return "\n".join(self.content.values())


def _collect_strings(value: Json) -> dict[str, str]:
    """Return every string in `value`, by JSON pointer."""
    return {pointer: leaf for pointer, leaf in iter_leaves(value) if isinstance(leaf, str)}


class Transcript:
    """An immutable sequence of entries, addressed by index."""

    toolset: Toolset = COMMON_TOOLS
    model_calls: Mapping[str, ModelCall] = frozendict()
    """By a key that is equal in every log that has a copy of the call."""
    git_branches: Mapping[str, int] = frozendict()
    """For each git branch that the log names, the approximate index of the last switch to it."""
    pull_requests: Mapping[str, int] = frozendict()
    """The same for the URL of each pull request that the log links outside its entries."""
    working_directory: str | None = None
    problems: Sequence[str] = ()
    """Messages about records that could not be parsed and were skipped."""

    def __init__(
        self, heads: Sequence[EntryHead], decode: Callable[[int], dict[str, Json]]
    ) -> None:
        self.heads, self._decode = heads, decode
        self.kinds = [head.kind for head in self.heads]
        self.ids = EntryIds(
            heads, lambda index: exact_json.dumps_canonical(extract_content(decode(index)))
        )
        self._decoded: dict[int, DecodedEntry] = {}
        self._quote_lookup_count = 0

    def __len__(self) -> int:
        return len(self.heads)

    def with_values(
        self,
        values: Mapping[int, dict[str, Json]],
        edit_facts: Mapping[int, Mapping[str, EditFacts]],
    ) -> Transcript:
        """Return a copy with the same entry IDs, in which these entries and facts are replaced."""
        result = copy(self)
        result.heads = [
            replace(head, name=values[index].get("name")) if index in values else head
            for index, head in enumerate(self.heads)
        ]
        result._decode = lambda index: values.get(index) or self._decode(index)
        result._decoded = {}
        vars(result).pop("_word_index", None)
        return result

    @property
    def attributes(self) -> dict[str, Json]:
        """What a row, sample or trial holds beside its messages and its configuration.

        This is the content of the entry of kind `attributes`, or {} if there is none.
        """
        return {}

    def find_message_entries(self, number: int) -> list[int]:
        """Return the entries of the 1-based message `number` of the source row, in order."""
        return []

    @property
    def message_count(self) -> int:
        """The highest number that `find_message_entries` accepts; 0 if the source is no row."""
        return 0

    def with_inherited_history(self) -> Transcript:
        """Return this transcript, preceded by the history that it was forked from."""
        return self

    def find_aliased_entries(self, entry_id: str) -> Sequence[int]:
        """Return the entries that have text which `entry_id` once named."""
        return ()

    def get_retention(self, index: int) -> str | None:
        """Return `removed` or `reformatted` for an entry that only a snapshot has."""
        return None

    def get_logged_status(self, index: int) -> str | None:
        """Return `declined`, `cancelled` or `failed` for a result, if its reader says so."""
        return None

    def get_duration(self, call: int) -> float | None:
        """Return the seconds for which the tool of the entry `call` ran, if its log says so."""
        return None

    @cached_property
    def step_starts(self) -> dict[int, int]:
        """For each entry that polls or reports on a running command, the call that started it."""
        return {}

    @cached_property
    def step_continuations(self) -> dict[int, list[int]]:
        """The inverse of `step_starts`, in order."""
        continuations = defaultdict(list)
        for index, start in self.step_starts.items():
            continuations[start].append(index)
        return dict(continuations)

    def is_sent(self, index: int) -> bool:
        """Return whether the entry was sent to the model, and not only shown to the user."""
        return True

    def get_sent_text(self, index: int) -> str | None:
        """Return what the model was sent of an entry, if that is not its text."""
        return None

    def get_retained_ids(self, index: int) -> frozenset[str] | None:
        """Return the IDs that an entry retains if it replaces the model's history, else None."""
        return None

    def get_speaker(self, index: int) -> str | None:
        """Return the name of whoever wrote a message, if the data has one."""
        is_message = self.kinds[index] in ("user", "assistant", "context")
        author = self.decode_entry(index).value.get("author") if is_message else None
        return exact_json.to_text(author) if author else None

    def decode_entry(self, index: int) -> DecodedEntry:
        """Return the decoded entry at `index`, from a bounded cache."""
        entry = self._decoded.get(index)
        if entry is None:
            if len(self._decoded) >= _DECODED_CACHE_SIZE:
                self._decoded = {}
            entry = self._decoded[index] = DecodedEntry(self._decode(index))
        return entry

    def get_text(self, index: int, pointer: str) -> str:
        return self.decode_entry(index).strings[pointer]

    def get_content(self, index: int) -> dict[str, str]:
        """Return an entry's text by pointer, without configuration or metadata."""
        return {} if self.kinds[index] == "config" else self.decode_entry(index).content

    def get_searchable_fields(self, index: int) -> dict[str, str]:
        """Return the text that searches look in: the content, and the tool name of a call."""
        is_call = self.kinds[index] == "call"
        return self.decode_entry(index).content_with_name if is_call else self.get_content(index)

    def find_candidate_entries(self, quote: str) -> Iterable[int]:
        """Return, in order, a superset of the entries whose content contains `quote`."""
        self._quote_lookup_count += 1
        if self._quote_lookup_count < _MIN_LOOKUPS_FOR_INDEX or quote.isspace():
            return range(len(self))
        return sorted(self._word_index.find_candidates(quote))

    @cached_property
    def _word_index(self) -> WordIndex:
        return WordIndex(self.decode_entry(index).text for index in range(len(self)))

    def is_exportable(self, index: int, pointer: str) -> bool:
        """Return False for configuration and metadata fields, which can contain secrets."""
        is_setting = self.kinds[index] == "config" or self.heads[index].type == "event_overlay"
        return not is_setting and not f"{pointer}/".startswith("/metadata/")

    def get_instant(self, index: int) -> int | None:
        """Return the entry's timestamp in nanoseconds since 1970, or None."""
        return parse_instant(self.heads[index].timestamp)

    def is_abandoned(self, index: int) -> bool:
        """Return whether the entry is on a branch that the user rewound."""
        return False

    def find_previous_entry(self, index: int) -> int:
        """Return the index of the preceding entry on the same branch, or -1."""
        is_abandoned = index < len(self) and self.is_abandoned(index)
        earlier = index - 1
        while earlier >= 0 and not is_abandoned and self.is_abandoned(earlier):
            earlier -= 1
        return earlier

    def get_subagent_key(self, index: int) -> str | None:
        """Return the key with which the source finds the subagent that a call started."""
        return None

    def get_edit_facts(self, call: int) -> Mapping[str, EditFacts]:
        """Return the log's extra data about the edits of `call`, by file path."""
        return {}

    def shorten_path(self, path: str) -> str:
        """Return `path` relative to the agent's working directory, if that is known."""
        return shorten_paths(path, self.working_directory)

    def is_annotatable(self, index: int) -> bool:
        """Return whether entry `index` can have notes; subclasses exclude some entries."""
        return True

    def require_annotatable(self, index: int) -> None:
        if not self.is_annotatable(index):
            raise InvalidInputError(
                "The starting configuration takes no notes: JP moves it out of the transcript."
            )

    @cached_property
    def _turn_starts(self) -> list[int]:
        first = next((i for i, kind in enumerate(self.kinds) if kind in TURN_KINDS), None)
        if first is None:
            return []
        return [first, *(i for i, kind in enumerate(self.kinds) if kind == "turn" and i > first)]

    @property
    def turn_count(self) -> int:
        return len(self._turn_starts)

    def get_turn_number(self, index: int) -> int:
        """Return the entry's 1-based turn number. Entries before the first turn belong to it."""
        return max(1, bisect_right(self._turn_starts, index))

    def get_turn_range(self, number: int) -> range:
        """Return the entry indexes of the 1-based turn `number`, or raise `NotFoundError`."""
        starts = self._turn_starts
        if not 1 <= number <= len(starts):
            raise NotFoundError(
                f"There is no turn {number}: the conversation has "
                f"{format_count(len(starts), 'turn')}."
            )
        return range(starts[number - 1], starts[number] if number < len(starts) else len(self))

    @cached_property
    def paired_entries(self) -> dict[int, int]:
        """Pairs each tool call with its result and each inquiry with its answer, both ways.

        IDs can repeat. A response answers the latest batch of requests that awaits its ID, and
        within that batch the first such request.
        """
        pending: defaultdict[tuple[str, str], list[tuple[int, int]]] = defaultdict(list)
        partners: dict[int, int] = {}
        batch = 0
        for index, head in enumerate(self.heads):
            family, _, side = head.type.rpartition("_")
            batch += (
                self.kinds[index] in ("result", "turn", "user") or head.type == "inquiry_response"
            )
            if family in ("tool_call", "inquiry") and isinstance(head.id, str):
                requests = pending[family, head.id]
                if side == "request":
                    heappush(requests, (-batch, index))
                elif side == "response" and requests:
                    _, request = heappop(requests)
                    partners[request], partners[index] = index, request
        return partners

    def find_call(self, index: int) -> int | None:
        """Return the index of the tool call that the entry is or responds to."""
        if self.kinds[index] == "result":
            return self.paired_entries.get(index)
        return index if self.kinds[index] == "call" else None

    def find_step_start(self, index: int) -> int | None:
        """Return the first call of the step that a call, a result or an inquiry is part of."""
        call = (
            self._calls_by_inquiry.get(index)
            if self.kinds[index] == "inquiry"
            else self.find_call(index)
        )
        return None if call is None else self.step_starts.get(call, call)

    @cached_property
    def _calls_by_inquiry(self) -> dict[int, int]:
        """Maps each inquiry to its call. An inquiry's ID is `{call ID}.{question name}`."""
        latest: dict[str, int] = {}
        calls = {}
        for index, head in enumerate(self.heads):
            if self.kinds[index] == "call":
                latest[str(head.id)] = index
            elif self.kinds[index] == "inquiry":
                names = str(head.id).rpartition(".")[0], str(head.id).partition(".")[0]
                if (call := next((latest[n] for n in names if n in latest), None)) is not None:
                    calls[index] = call
        return calls

    def get_tool_name(self, index: int) -> str | None:
        """Return the tool name for a call or a result; None for other entries or if unknown."""
        if (call := self.find_call(index)) is not None:
            return str(self.heads[call].name or "tool")
        name = self.heads[index].name if self.kinds[index] == "result" else None
        return str(name) if name else None

    def is_error(self, index: int) -> bool:
        """Return whether entry `index` is a tool result that the log flags as an error."""
        return self.kinds[index] == "result" and self.heads[index].is_error is True

    @cached_property
    def compacted_turns(self) -> set[int]:
        covered: set[int] = set()
        for index, kind in enumerate(self.kinds):
            if kind == "compaction" and (turns := self.get_compaction_turns(index)):
                covered.update(range(max(1, turns.start), min(turns.stop, self.turn_count + 1)))
        return covered

    def get_compaction_turns(self, index: int) -> range:
        """Return the 1-based turn numbers that the compaction at `index` covers."""
        value = self.decode_entry(index).value
        first, last = value.get("from_turn"), value.get("to_turn")
        if isinstance(first, int) and isinstance(last, int):
            return range(first + 1, last + 2)
        return range(0)

    def map_entry_index(self, old: Transcript, index: int) -> int | None:
        """Return the current index of entry `index` of the earlier version `old`, or None."""
        old_head, head = old.heads[index], self.heads[index] if index < len(self) else None
        # Fast path: an entry at the same index needs no derived IDs.
        if head and (head.stored_id, head.identity) == (old_head.stored_id, old_head.identity):
            return index
        with suppress(UnresolvedError):
            return self.ids.find_index(old.ids.get_id(index), old.ids.build_aliases(index))
        return None
