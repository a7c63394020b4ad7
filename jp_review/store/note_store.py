"""Loading and saving the notes of one conversation, or of the project."""

import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Literal, NamedTuple, overload

from msgspec import Struct

from jp_review.anchors.addresses import Address
from jp_review.anchors.links import parse_link
from jp_review.anchors.targets import Anchor, Locator
from jp_review.core import files, locks
from jp_review.core.errors import (
    ConflictError,
    InvalidInputError,
    ReviewError,
    UnresolvedError,
)
from jp_review.core.text import format_count, truncate_messages
from jp_review.notes.changes import Change
from jp_review.notes.conversation_state import ConversationState
from jp_review.notes.history import HistoryLine
from jp_review.sources.base import Source
from jp_review.store.loader import LoadedFiles
from jp_review.store.transaction import CONCURRENT_MODIFICATION_ERRORS, SaveTransaction, lock_source
from jp_review.transcript.spans import Span
from jp_review.transcript.transcript import Transcript

_MAX_ATTEMPTS = 8


class SaveResult[ReviewType = ConversationState](NamedTuple):
    """The result of a save: the notes after it, its history lines, and notices for the user."""

    review: ReviewType
    lines: list[HistoryLine]
    """One for each note that a change modified."""
    notices: list[str]


class NoteStore:
    """Loads and saves the notes of `source`, waiting up to `timeout` seconds for each lock.

    It keeps the last load, so that the next one parses only what has changed.
    """

    def __init__(self, source: Source, timeout: float = locks.DEFAULT_LOCK_TIMEOUT) -> None:
        self.source, self._timeout = source, timeout
        self._loaded: LoadedFiles | None = None
        self._state: ConversationState | None = None
        self._mutex = threading.RLock()
        self._has_reported_expiry = False

    def load_state(self, *, keep_last_good: bool = False) -> ConversationState:
        """Read the transcript and the notes, and write nothing.

        With `keep_last_good`, a malformed file keeps the records that it had at the previous load.
        """
        with self._mutex:
            directories = self.source.get_note_directories()
            # Notes before the transcript, so that every entry that a note names is loaded.
            self._loaded = LoadedFiles(
                self.source, directories, self._loaded, keep_last_good=keep_last_good
            )
            return self._build_state(self.source.read_transcript(), self._loaded)

    def load_and_repair(self) -> SaveResult:
        """Load the notes, and rename any malformed annotation file by saving no changes."""
        with self._mutex:
            state = self.load_state()
            assert self._loaded is not None
            problems = truncate_messages(state.transcript.problems)
            try:
                return (
                    self.save([])
                    if self._loaded.malformed_files
                    else SaveResult(state, [], problems)
                )
            except ReviewError as error:
                return SaveResult(state, [], [error.message, *problems])

    @overload
    def save(self, changes: Sequence[Change], *, dry_run: bool = False) -> SaveResult: ...
    @overload
    def save(
        self, changes: Sequence[Change], *, timeout: float, with_review: Literal[False]
    ) -> SaveResult[None]: ...
    def save(
        self,
        changes: Sequence[Change],
        *,
        dry_run: bool = False,
        timeout: float | None = None,
        with_review: bool = True,
    ) -> SaveResult | SaveResult[None]:
        """Apply all of `changes` or none, retrying if another program modifies the files.

        Args:
            dry_run: Validate `changes` and write nothing.
            timeout: The lock timeout in seconds, in place of the store's.
            with_review: If False, the result has no `review` and the transcript is read only if a
                change needs it, so that a tag can be renamed in an unreadable conversation.
        """
        source, timeout = self.source, timeout or self._timeout
        with self._mutex, files.translate_os_errors("save"):
            for _ in range(_MAX_ATTEMPTS):
                with (
                    suppress(*CONCURRENT_MODIFICATION_ERRORS),
                    lock_source(source, timeout) as directories,
                ):
                    transcript = source.read_transcript() if with_review else None
                    self._loaded = LoadedFiles(source, directories, self._loaded)
                    transaction = SaveTransaction(source, transcript, self._loaded, changes)
                    lines, notices = (
                        transaction.lines,
                        [] if dry_run else transaction.commit_changes(),
                    )
                    if transcript is None:
                        return SaveResult(None, lines, notices)
                    if lines and not dry_run:
                        notices += self._take_expiry_notice()
                    self._loaded = LoadedFiles(source, source.get_note_directories(), self._loaded)
                    return SaveResult(self._build_state(transcript, self._loaded), lines, notices)
        raise ConflictError(
            f"The files kept changing during {_MAX_ATTEMPTS} attempts to save.", "Try again."
        )

    def run_locked(self, purpose: str, write: Callable[[], None]) -> None:
        """Call `write` under the conversation's locks. `purpose` is a verb for error messages."""
        with (
            self._mutex,
            files.translate_os_errors(purpose),
            lock_source(self.source, self._timeout),
        ):
            write()

    def _build_state(self, transcript: Transcript, loaded: LoadedFiles) -> ConversationState:
        """Return the previous state if its inputs are unchanged, else a new one."""
        state = self._state
        inputs = (
            transcript,
            loaded.known,
            self.source.project.get_schema_registry(),
            loaded.problems,
        )
        if state is None or inputs != (
            state.transcript,
            state.known,
            state.schemas,
            state.problems,
        ):
            state = self._state = ConversationState(self.source.id, *inputs, state)
        return state

    def _take_expiry_notice(self) -> list[str]:
        """Return the source's expiry notice, at most once in this store's lifetime."""
        notice = None if self._has_reported_expiry else self.source.get_expiry_notice()
        self._has_reported_expiry |= notice is not None
        return [notice] if notice else []


def format_set_aside_summary(count: int) -> str:
    return (
        f"{format_count(count, 'note')} set aside and not counted; see `jp-review list "
        "--set-aside`."
    )


def parse_link_target(text: str, store: NoteStore) -> Locator | None:
    """Return a locator for the link `text`, or None if it names the whole conversation.

    Raises:
        InvalidInputError: If the link is to a conversation other than that of `store`.
    """
    link = parse_link(text)
    if not store.source.matches_id(link.conversation):
        raise InvalidInputError(f"That is in {link.conversation}, not {store.source.id}.")
    return LinkLocator(link.address, store) if link.address else None


class LinkLocator(Struct, frozen=True):
    """Locates a link's `address`. History is read only if JP has since replaced the entry's ID."""

    address: Address
    store: NoteStore

    def locate_span(self, transcript: Transcript) -> Span:
        """Resolve the address; on failure, load the notes and retry with their aliases."""
        try:
            return Anchor(self.address).locate_span(transcript)
        except UnresolvedError:
            return Anchor(self.address, self.store.load_state().aliases).locate_span(transcript)
