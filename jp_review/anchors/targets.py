"""Annotation targets as the user specifies them, and their resolution to spans."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Protocol

from msgspec import Struct
from msgspec.structs import asdict, force_setattr

from jp_review.anchors.addresses import Address
from jp_review.anchors.resolution import build_address, iter_occurrences, resolve_address
from jp_review.core.errors import InvalidInputError, NotFoundError, UnresolvedError
from jp_review.core.matching import SearchPattern
from jp_review.core.text import expand_to_clusters, format_count, format_single_line
from jp_review.core.times import parse_instant
from jp_review.transcript.entries import PROSE_FIELDS
from jp_review.transcript.entry_ids import Aliases
from jp_review.transcript.spans import Point, Span, get_span_context, get_span_text
from jp_review.transcript.transcript import Transcript
lazy from jp_review.anchors.target_validation import (
    validate_target_options,  # Imports pydantic, which is slow.
)

_MAX_LISTED_MATCHES = 10


class Locator(Protocol):
    def locate_span(self, transcript: Transcript) -> Span: ...


class Anchor(Struct, frozen=True):
    """An address with the aliases that identify its entries after JP changes their IDs."""

    address: Address
    aliases: Aliases | None = None

    @classmethod
    def from_span(cls, transcript: Transcript, span: Span) -> Anchor:
        return cls(
            build_address(transcript, span),
            transcript.ids.build_aliases(span.start.entry, span.end.entry),
        )

    def locate_span(self, transcript: Transcript) -> Span:
        """Return the span of the address, or raise `UnresolvedError`."""
        try:
            return resolve_address(transcript, self.address, self.aliases)
        except UnresolvedError as cause:
            raise UnresolvedError(f"The target is not in the conversation: {cause}.") from None


class Target(Struct, frozen=True):
    """A part of a conversation, specified as on the command line.

    Give `entry` (an event ID or `"@N"`), perhaps with `pointer`; or `quote`, perhaps narrowed by
    `entry`, `message` or `turn`, `pointer` and `occurrence` (from 1); or `range` (`"A..B"`: two
    entries or two instants); or `turn` (`2` or `"2..4"`); or `message`, the position from 1 in the
    message list of a dataset's row, an eval's sample or a trajectory.
    """

    entry: str | None = None
    pointer: str | None = None
    quote: str | None = None
    occurrence: int | None = None
    range: str | None = None
    turn: int | str | None = None
    message: int | None = None

    def __post_init__(self) -> None:
        for name, value in validate_target_options(asdict(self)).items():
            force_setattr(self, name, value)

    def locate_span(self, transcript: Transcript) -> Span:
        """Return the span of `transcript` that this target selects.

        Raises:
            InvalidInputError: The options conflict, or the quote is ambiguous.
            NotFoundError: The entry, pointer, quote, turn, message or range does not exist.
        """
        self._validate_combination()
        if self.range is not None:
            return _resolve_range(transcript, self.range)
        if self.turn is not None and self.quote is None:
            return Span.from_turns(transcript, *parse_turn_range(self.turn))
        if self.message is not None and self.quote is None:
            entries = _find_message_entries(transcript, self.message)
            return Span.from_entries(entries[0], entries[-1])
        entry = None if self.entry is None else find_entry(transcript, self.entry)
        if entry is not None and self.pointer is not None:
            _check_pointer(transcript, entry, self.pointer)
        if self.quote is not None:
            return self._find_quote(transcript, self.quote, entry)
        assert entry is not None
        return Span(Point(entry, self.pointer), Point(entry, self.pointer))

    def _validate_combination(self) -> None:
        """Raise `InvalidInputError` unless the options that are set name exactly one target."""
        by_text = self.entry is not None or self.quote is not None
        scope_count = sum(scope is not None for scope in (self.entry, self.turn, self.message))
        if max(scope_count, self.quote is not None) + (self.range is not None) != 1:
            raise InvalidInputError(
                "Name one target: an entry or a quote, a range, a turn, or a message."
            )
        if self.pointer is not None and not by_text:
            raise InvalidInputError(f"The pointer {self.pointer} needs an entry or a quote.")
        if self.occurrence is not None and self.quote is None:
            raise InvalidInputError(f"Occurrence {self.occurrence} needs a quote.")
        if self.quote == "":
            raise InvalidInputError("The quote is empty.")

    def _find_quote(self, transcript: Transcript, quote: str, entry: int | None) -> Span:
        """Return the selected match of `quote`: an exact one, else one in normalized text."""
        matches: list[Span] = []
        for candidates, entries in self._iter_quote_scopes(transcript, quote, entry):
            matches = _find_exact_matches(
                self._iter_fields(transcript, candidates), quote
            ) or _find_normalized_matches(self._iter_fields(transcript, entries), quote)
            if matches:
                break
        label = f"“{format_single_line(quote, 60)}”"
        if not matches:
            scope = "this conversation" if entry is None else f"entry {self.entry}"
            scope = scope if self.turn is None else f"turn {self.turn}"
            scope = scope if self.message is None else f"message {self.message}"
            raise NotFoundError(f"{label} is not in {scope}.")
        if self.occurrence is None and len(matches) > 1:
            raise InvalidInputError(
                f"{label} occurs {len(matches)} times. Choose one by its occurrence number:",
                "\n".join(_format_matches(transcript, matches)),
            )
        if self.occurrence is not None and not 1 <= self.occurrence <= len(matches):
            times = format_count(len(matches), "time")
            raise NotFoundError(f"{label} occurs {times}, so not as number {self.occurrence}.")
        return matches[(self.occurrence or 1) - 1]

    def _iter_quote_scopes(
        self, transcript: Transcript, quote: str, entry: int | None
    ) -> Iterator[tuple[Iterable[int], Iterable[int]]]:
        """Yield the scopes to try in order: the candidates for an exact match, and all entries."""
        entries: Sequence[int]
        if self.turn is not None:
            first, last = map(transcript.get_turn_range, parse_turn_range(self.turn))
            entries = range(first.start, last.stop)
        elif self.message is not None:
            entries = _find_message_entries(transcript, self.message)
        elif entry is not None:
            entries = [entry]
        else:
            # Attributes often repeat a prompt or an answer, which must not become ambiguous.
            entries = [index for index, kind in enumerate(transcript.kinds) if kind == "attributes"]
            candidates = self._list_candidate_entries(transcript, quote)
            annotatable = filter(transcript.is_annotatable, range(len(transcript)))
            yield (
                (index for index in candidates if index not in entries),
                (index for index in annotatable if index not in entries),
            )
        yield entries, entries

    def _list_candidate_entries(self, transcript: Transcript, quote: str) -> Iterable[int]:
        """Return the indexes of the annotatable entries that may contain `quote`."""
        # A pointer can name a field that is not content.
        is_content = self.pointer is None or self.pointer.startswith((*PROSE_FIELDS, "/arguments/"))
        entries = transcript.find_candidate_entries(quote) if is_content else range(len(transcript))
        return filter(transcript.is_annotatable, entries)

    def _iter_fields(
        self, transcript: Transcript, entries: Iterable[int]
    ) -> Iterator[tuple[int, str, str]]:
        """Yield the entry, pointer and text of each field in which to search for the quote."""
        for entry in entries:
            if self.pointer is not None:
                if (text := transcript.decode_entry(entry).strings.get(self.pointer)) is not None:
                    yield entry, self.pointer, text
            elif self.entry is not None or transcript.kinds[entry] != "config":
                yield from (
                    (entry, *item) for item in transcript.decode_entry(entry).content.items()
                )


def find_entry(transcript: Transcript, name: str) -> int:
    """Return the index of the entry with the event ID or `@N` position `name`."""
    if re.fullmatch(r"@[0-9]{1,18}", name):
        if not 1 <= (position := int(name[1:])) <= len(transcript):
            count = format_count(len(transcript), "entry", "entries")
            raise NotFoundError(f"There is no entry {name}: the conversation has {count}.")
        return position - 1
    try:
        return transcript.ids.find_index(name)
    except UnresolvedError as cause:
        if aliased := transcript.find_aliased_entries(name):
            return aliased[0]
        raise NotFoundError(
            f"Unknown entry: {cause}.", "`jp-review show` lists IDs and @N positions."
        ) from None


def _find_message_entries(transcript: Transcript, number: int) -> list[int]:
    """Return the entries of message `number` of the source row, or raise `NotFoundError`."""
    if entries := transcript.find_message_entries(number):
        return entries
    if not (message_count := transcript.message_count):
        raise NotFoundError(
            f"There is no message {number}: this conversation is not a list of messages.",
            "Name an entry, a quote or a turn.",
        )
    if 1 <= number <= message_count:
        raise NotFoundError(f"Message {number} has no entry: it is empty, or repeats another.")
    raise NotFoundError(
        f"There is no message {number}: the messages are numbered from 1 to {message_count}."
    )


def parse_turn_range(turns: int | str) -> tuple[int, int]:
    """Return the first and last turn number of `N` or `A..B`."""
    match = re.fullmatch(r"([0-9]{1,9})(?:\.\.([0-9]{1,9}))?", str(turns))
    if match is None:
        raise InvalidInputError(f"“{turns}” is not a turn. Give a number, or A..B.")
    first, last = int(match[1]), int(match[2] or match[1])
    if first > last:
        raise InvalidInputError(f"The turn range {turns} ends before it starts.")
    return first, last


def _check_pointer(transcript: Transcript, entry: int, pointer: str) -> None:
    """Raise `NotFoundError` unless `entry` has a string at `pointer`."""
    fields = transcript.decode_entry(entry)
    if pointer not in fields.strings:
        pointers = ", ".join(islice(fields.content or fields.strings, _MAX_LISTED_MATCHES))
        raise NotFoundError(f"Entry @{entry + 1} has no text at {pointer}.", f"It has: {pointers}")


def _resolve_range(transcript: Transcript, text: str) -> Span:
    """Return the span for `A..B`, where both ends are entries or both are instants."""
    ends = text.split("..")
    if len(ends) != 2:
        raise InvalidInputError(f"“{text}” is not a range. Give A..B: two entries or two instants.")
    start, end = (int(e) if re.fullmatch(r"[0-9]{10,20}", e) else parse_instant(e) for e in ends)
    by_time = start is not None and end is not None
    if not by_time and re.match(r"\d{4}-\d\d-", text):
        raise InvalidInputError(f"“{text}” needs two full instants, such as 2026-05-29T08:00:00Z.")
    if start is None or end is None:
        start, end = find_entry(transcript, ends[0]), find_entry(transcript, ends[1])
    if start > end:
        raise InvalidInputError(f"The range {text} ends before it starts.")
    if not by_time:
        return Span.from_entries(start, end)
    indexes = [
        index
        for index in filter(transcript.is_annotatable, range(len(transcript)))
        if (instant := transcript.get_instant(index)) is not None and start <= instant <= end
    ]
    # A trailing `turn_start` would extend the span to its entire turn, beyond the time range.
    while indexes and transcript.kinds[indexes[-1]] == "turn":
        indexes.pop()
    if not indexes:
        raise NotFoundError(f"No entry lies in the time range {text}.")
    return Span.from_entries(indexes[0], indexes[-1])


def _find_exact_matches(fields: Iterable[tuple[int, str, str]], quote: str) -> list[Span]:
    """Return the spans of `quote` in `fields`, which are (entry, pointer, text) tuples."""
    matches = [
        Span.from_offsets(entry, pointer, *expand_to_clusters(text, start, start + len(quote)))
        for entry, pointer, text in fields
        for start in iter_occurrences(text, quote)
    ]
    return list(dict.fromkeys(matches))


def _find_normalized_matches(fields: Iterable[tuple[int, str, str]], quote: str) -> list[Span]:
    """Those that a search would find."""
    if quote.isspace():
        return []
    pattern = SearchPattern(quote.strip(), literal=True)
    return [
        Span.from_offsets(entry, pointer, *match)
        for entry, pointer, text in fields
        for match in pattern.find_matches(text)
    ]


def _format_matches(transcript: Transcript, matches: list[Span]) -> Iterator[str]:
    """Yield a numbered line for up to `_MAX_LISTED_MATCHES` matches, and count the rest."""
    for number, match in enumerate(matches[:_MAX_LISTED_MATCHES], 1):
        before, after = get_span_context(transcript, match, 24)
        context = format_single_line(f"{before}«{get_span_text(transcript, match)}»{after}", 110)
        yield f"  {number}. @{match.start.entry + 1} {match.start.pointer}  {context}"
    if len(matches) > _MAX_LISTED_MATCHES:
        yield f"  … and {len(matches) - _MAX_LISTED_MATCHES} more"
