"""One conversation, for the library's users."""

from datetime import datetime

from jp_review.anchors.targets import parse_turn_range
from jp_review.api.entries import Entry
from jp_review.api.notes import Annotatable, AnyTarget
from jp_review.api.warnings import unwrap_result
from jp_review.core.matching import SearchPattern
from jp_review.core.times import to_datetime
from jp_review.reports.rows import RowBuilder
from jp_review.services.note_transfer import carry_notes, fork_conversation
from jp_review.services.notes import StorePool
from jp_review.services.search import Hit, find_conversation_hits, select_entry_indexes
from jp_review.services.types import ConversationInfo, Source
from jp_review.transcript.spans import expand_turn_span, get_span_text
lazy from jp_review.reports.filtering.entries import EntryFilter
lazy from jp_review.reports.summary.model import Summary
lazy from jp_review.services.summary import summarize_conversation
lazy from jp_review.services.types import TransferResult


class Conversation(Annotatable):
    """Get one from `Workspace.conversation` or `Workspace.conversations`."""

    id: str

    def __init__(self, source: Source, stores: StorePool) -> None:
        super().__init__(source, stores)
        self.id = source.id or ""

    def __repr__(self) -> str:
        return f"Conversation({self.id!r})"

    def _read_info(self) -> ConversationInfo:
        return self._store.source.read_info()

    @property
    def title(self) -> str:
        """The title that the conversation list shows."""
        return self._read_info().title

    @property
    def last_active(self) -> datetime:
        """The time of its latest activity."""
        return to_datetime(self._read_info().last_active)

    @property
    def is_private(self) -> bool:
        """Whether its transcript is outside the project's shared files."""
        return self._read_info().is_private

    @property
    def is_archived(self) -> bool:
        """Whether it is archived in the agent that recorded it."""
        return self._read_info().is_archived

    @property
    def agent(self) -> str:
        """The name of the agent or format that it comes from, such as `jp`."""
        return self._read_info().agent

    @property
    def parent(self) -> str | None:
        """The ID of the conversation that started this one, or that it was forked from."""
        return self._read_info().parent

    def summary(self) -> Summary:
        """Return the request, outcome, changed files, checks, time and cost, with subagents."""
        return unwrap_result(summarize_conversation(self._store.source))

    def entries(
        self, *, turn: int | str | None = None, link: str | None = None, filter: str = ""
    ) -> list[Entry]:
        """Return every entry; or those of a `turn` (`2`, `"2..4"`), a `link` or a `filter`."""
        source = self._store.source
        transcript = source.read_transcript()
        indexes = range(len(transcript))
        if (locator := self._resolve_target(link)) is not None:
            start, end = expand_turn_span(transcript, locator.locate_span(transcript))
            indexes = range(start.entry, end.entry + 1)
        if turn is not None:
            first, last = map(transcript.get_turn_range, parse_turn_range(turn))
            indexes = range(max(indexes.start, first.start), min(indexes.stop, last.stop))
        context = RowBuilder(source, transcript)
        matching = unwrap_result(select_entry_indexes(source, filter)) if filter else indexes
        return [Entry(context, index + 1) for index in indexes if index in matching]

    def text_at(self, target: AnyTarget) -> str:
        """Return the stored text of a `Target`, an `Entry` or a link."""
        transcript, locator = self._store.source.read_transcript(), self._resolve_target(target)
        return "" if locator is None else get_span_text(transcript, locator.locate_span(transcript))

    def grep(
        self,
        pattern: str,
        *,
        ignore_case: bool = False,
        literal: bool = False,
        only: EntryFilter | str | None = None,
    ) -> list[Hit]:
        """Return every match of a regular expression in the decoded text."""
        compiled = SearchPattern(pattern, ignore_case=ignore_case, literal=literal)
        return unwrap_result(find_conversation_hits(self._store.source, compiled, only))

    def fork(
        self, *, first: int | None = None, last: int | None = None, title: str | None = None
    ) -> TransferResult:
        """Copy the conversation, or its first and last turns, with the notes that still resolve."""
        return unwrap_result(fork_conversation(self._store, first, last, title))

    def carry(self, to: Conversation | None = None) -> TransferResult:
        """Copy the notes that resolve in `to`, which is usually a fork that JP made.

        The notes of a run that is no longer in its file are moved instead: by default, to the row
        that has replaced it.
        """
        return unwrap_result(carry_notes(self._store, to._store if to else None))
