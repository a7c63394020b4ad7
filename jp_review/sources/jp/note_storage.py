"""Storing notes in the directories of a JP conversation."""

import stat
from pathlib import Path

from jp_review.core import files
from jp_review.sources.base import NoteDirectories
from jp_review.sources.jp.directories import ARCHIVE, EVENTS_FILE, LIVE, TRASH
from jp_review.sources.jp.metadata_source import JpMetadataSource, list_siblings


class JpNoteStorageSource(JpMetadataSource):
    """Stores annotation files beside `events.json`, in the checkout and the user-local root."""

    def get_note_directories(self) -> NoteDirectories:
        directories = self._list_directories()
        copies = self._list_copies(directories)
        shared = list_siblings(copies, is_local=False)
        private = list_siblings(copies, is_local=True)
        stale = (other for other in directories if not other.is_local and other not in shared)
        return NoteDirectories(
            checkout=shared[0].path if shared else None,
            local=private[0].path if private else None,
            stale=tuple(directory.path for directory in stale),
            lock_roots=tuple(dict.fromkeys(copy.root for copy in copies)),
            duplicates=tuple(copy.path for copy in (shared or private)[1:]),
        )

    def list_obsolete_directories(self) -> list[Path]:
        current = self.get_note_directories()
        directories = self._roots.list_directories(self.id, (LIVE, ARCHIVE, TRASH))
        paths = (directory.path for directory in directories)
        return [path for path in paths if path not in (current.checkout, current.local)]

    def get_new_file_mode(self, directory: Path) -> int:
        """Return the mode of `events.json`, since notes quote the conversation."""
        signature = files.get_file_signature(directory / EVENTS_FILE)
        return stat.S_IMODE(signature.mode) & 0o666 | 0o600 if signature else 0o644
