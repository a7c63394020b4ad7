"""Reading the entries of a conversation."""

from collections.abc import Callable, Hashable
from pathlib import Path
from typing import NamedTuple, Self

from jp_review.core.errors import NotFoundError
from jp_review.sources.interfaces.metadata import MetadataSource
from jp_review.transcript.transcript import Transcript

type ModelLookup = Callable[[int], str | None]
"""Maps an entry index to the name of the model that was active at that entry."""

_EMPTY_TRANSCRIPT = Transcript([], lambda index: {})


class CopiedHistory(NamedTuple):
    """The entries and model calls that a fork or a resumed session copied from its original."""

    entries: frozenset[int] = frozenset()
    model_calls: frozenset[str] = frozenset()
    files: tuple[str, ...] = ()
    """The files that this result depends on, besides `Source.list_input_files()`."""


class TranscriptSource(MetadataSource):
    """Reads a conversation's transcript, and lists the files that it depends on."""

    def read_transcript(self) -> Transcript:
        """Return the current entries. The result is the same object while they are unchanged."""
        return _EMPTY_TRANSCRIPT

    def read_prefix(self, min_entry_count: int) -> tuple[Transcript, bool]:
        """Return a prefix of at least `min_entry_count` entries, and whether it is complete."""
        return self.read_transcript(), True

    def read_checkout_transcript(self) -> Transcript:
        """Return the entries that are in the git checkout, which may be fewer than the user's."""
        return self.read_transcript()

    def read_original_record(self) -> bytes | None:
        """Return the row, sample or trajectory as one JSON value; None for any other format.

        It is not redacted, and includes configuration. Raises `NotFoundError` if only a snapshot
        of the conversation is left.
        """
        return None

    def open_subagent(self, name: str) -> Self:
        """Return the conversation of the subagent `name`, or raise `NotFoundError`."""
        raise NotFoundError(f"The conversation {self.id} has no subagents.")

    def list_stored_subagents(self) -> list[str]:
        """Return the IDs of the subagents stored beside the log, even if no call names them."""
        return []

    def build_model_lookup(self, transcript: Transcript) -> ModelLookup:
        """Return a function that maps an entry index in `transcript` to the active model."""
        return lambda index: None

    def discover_originals(self) -> None:
        """Make `find_copied_history` complete although the project has not been listed."""

    def find_copied_history(self, transcript: Transcript) -> CopiedHistory:
        """Return what searches, SQL and totals count in another listed conversation instead."""
        return CopiedHistory()

    def read_branches(self, transcript: Transcript) -> list[str]:
        """Return the git branches that the log of `transcript` names, the most recent last."""
        return list(transcript.git_branches)

    def list_input_files(self) -> list[str]:
        """Return the paths of the files that the entries and their models depend on."""
        return []

    def get_revision(self) -> Hashable | None:
        """Return a token that changes with the entries, if it is finer than the input files."""
        return None

    def list_watched_paths(self) -> list[Path]:
        """Return the paths to watch for this conversation, besides those of its project."""
        return []
