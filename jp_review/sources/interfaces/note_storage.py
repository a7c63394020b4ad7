"""Locating the annotation files of a conversation."""

from functools import cached_property
from pathlib import Path

from msgspec import Struct

from jp_review.sources.interfaces.metadata import MetadataSource
from jp_review.transcript.transcript import Transcript


class NoteDirectories(Struct, frozen=True, kw_only=True):
    """The directories of a conversation's annotation files. See `docs/storage.md`."""

    checkout: Path | None = None
    local: Path | None = None
    stale: tuple[Path, ...] = ()
    """Former directories in the checkout, in which git has left annotation files."""
    lock_roots: tuple[Path, ...] = ()
    duplicates: tuple[Path, ...] = ()
    """Complete copies beside the authoritative directory. Their notes are merged into it."""
    merged: tuple[Path, ...] = ()
    """Further directories in the checkout, under which teammates shared the same conversation."""


class NoteStorageSource(MetadataSource):
    """Locates and prepares the directories in which a conversation's notes are stored."""

    @cached_property
    def journal_file(self) -> Path:
        """The log of this user's changes, stored where no agent or git command overwrites it."""
        return self.project.user_directories.data.joinpath(
            "journal", self.key, "annotations.history.jsonl"
        )

    def get_note_directories(self) -> NoteDirectories:
        """Return the note directories. Raises `NotFoundError` if the conversation was deleted."""
        return NoteDirectories()

    def may_have_notes(self) -> bool:
        """Return False if a check that is cheaper than listing the note files excludes them."""
        return True

    def list_obsolete_directories(self) -> list[Path]:
        """Return the directories that are no longer read, but that a purge must still clean."""
        return []

    def get_new_file_mode(self, directory: Path) -> int:
        """Return the permission bits for a new annotation file in `directory`."""
        return 0o644

    def prepare_save(self, transcript: Transcript) -> None:
        """Create the note directories, and persist `transcript` if its file may be deleted."""
