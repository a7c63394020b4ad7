"""Storing the notes of a logged conversation beside its snapshots."""

from pathlib import Path

from jp_review.sources.base import NoteDirectories
from jp_review.sources.logs.reading import LogTranscriptSource
from jp_review.sources.logs.row_file import RowLog
from jp_review.sources.readers.log import Log
from jp_review.sources.readers.log_transcript import LogTranscript
from jp_review.transcript.transcript import Transcript


class LogNoteStorageSource(LogTranscriptSource):
    """Stores notes in the snapshot directories, and updates the private snapshot on each save."""

    def get_note_directories(self) -> NoteDirectories:
        local = self._snapshots.private.directory
        if not (shared := [snapshot.directory for snapshot in self._snapshots.list_shared()]):
            return NoteDirectories(local=local)
        return NoteDirectories(
            checkout=shared[0],
            local=local,
            lock_roots=(self.project.workspace,),
            merged=tuple(shared[1:]),
        )

    def get_new_file_mode(self, directory: Path) -> int:
        return 0o600 if directory == self._snapshots.private.directory else 0o644

    def prepare_save(self, transcript: Transcript) -> None:
        """Save the private snapshot, since agents delete old logs and reruns overwrite them."""
        assert isinstance(transcript, LogTranscript)
        with self._mutex:
            self._snapshots.save_private(self._build_header(transcript), self._get_complete_log())

    def _get_complete_log(self) -> Log | None:
        """Return the log to record in the origin; for a row, with its whole file scanned."""
        log = self._log if self._is_in_file or not self._snapshots.private.list_parts() else None
        if isinstance(log, RowLog) and not log.file.is_complete:
            return self._finder.find_current_log(self.id, log.path, log) or log
        return log
