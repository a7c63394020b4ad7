"""Loads every file that stores a conversation's notes: the copies and the journal."""

from pathlib import Path

from jp_review.core import files
from jp_review.core.errors import ReviewError
from jp_review.notes.resolution import LinesByNoteId, NoteResolver
from jp_review.sources.base import NoteDirectories, Source
from jp_review.store.note_files import (
    ANCHORED_FILENAME,
    GENERAL_FILENAME,
    HISTORY_FILENAME,
    HistoryFile,
    NoteFileReader,
    NoteFiles,
    RecordFile,
)


def list_note_paths(source: Source) -> list[str]:
    """Return the path of every file that could contain a note of `source`."""
    directories = source.get_note_directories()
    others = *directories.stale, *directories.duplicates, *directories.merged
    copies = filter(None, (directories.checkout, directories.local, *others))
    paths = [
        f"{copy}/{name}"
        for copy in copies
        for name in (ANCHORED_FILENAME, GENERAL_FILENAME, HISTORY_FILENAME)
    ]
    return [*paths, str(source.journal_file)]


def has_note_files(source: Source) -> bool:
    """Return whether any annotation file or journal may exist for `source`, without reading one."""
    try:
        return source.may_have_notes() and any(
            map(files.get_file_signature, list_note_paths(source))
        )
    except ReviewError:
        return True


class LoadedFiles:
    """The parsed annotation files and journal of `source`, and the notes that they resolve to.

    Args:
        previous: An earlier load, whose unchanged files are not parsed again.
        keep_last_good: Use the version in `previous` of a malformed file, which an editor may be
            partway through writing.
    """

    def __init__(
        self,
        source: Source,
        directories: NoteDirectories,
        previous: LoadedFiles | None = None,
        *,
        keep_last_good: bool = False,
    ) -> None:
        self._reader: NoteFileReader = previous._reader if previous else NoteFileReader()
        self._previous_files: dict[Path, RecordFile | HistoryFile] = (
            previous._files if previous else {}
        )
        self._files: dict[Path, RecordFile | HistoryFile] = {}
        self._keep_last_good = keep_last_good
        self._malformed: dict[Path, str] = {}
        self.checkout = self.read_directory(directories.checkout) if directories.checkout else None
        self.local = self.read_directory(directories.local) if directories.local else None
        self.merged = [self.read_directory(directory) for directory in directories.merged]
        self.authoritative = self.checkout or self.local
        """The copy that defines which shared notes exist."""
        if self.authoritative and directories.duplicates:
            self.authoritative.import_duplicates(
                list(map(self.read_directory, directories.duplicates))
            )
        self.journal = self._read_history(source.journal_file)
        left_behind = [
            self._read_history(directory / HISTORY_FILENAME) for directory in directories.stale
        ]
        self.problems = self._collect_problems()
        if previous and self._previous_files == self._files:
            self.known: NoteResolver = previous.known
        else:
            self.known = self._resolve_notes(left_behind, previous.known if previous else None)
        self._previous_files = {}

    @property
    def malformed_files(self) -> list[RecordFile]:
        """The authoritative copy's malformed files, except those with a git conflict."""
        record_files = self.authoritative.record_files if self.authoritative else ()
        return [file for file in record_files if file.parse_error and not file.is_conflicted]

    def read_directory(self, directory: Path) -> NoteFiles:
        """Read and cache the note files in `directory`, recording those that are malformed."""
        # Records before history, the reverse of a save: a record is never read without its line.
        contents_by_name = {
            name: self._reader.read_file(directory / name)
            for name in (ANCHORED_FILENAME, GENERAL_FILENAME)
        }
        history = self._read_history(directory / HISTORY_FILENAME)
        record_files = []
        for name, contents in contents_by_name.items():
            path = directory / name
            file = previous_file = self._previous_files.get(path)
            is_unchanged = isinstance(file, RecordFile) and (file.data, file.signature) == contents
            if not isinstance(file, RecordFile) or not is_unchanged or file.is_conflicted:
                file = RecordFile(path, contents, self._reader, history)
            if file.parse_error:
                self._malformed[path] = file.parse_error
                if self._keep_last_good and isinstance(previous_file, RecordFile):
                    file = file if previous_file.parse_error else previous_file
            self._files[path] = file
            record_files.append(file)
        anchored, general = record_files
        return NoteFiles(anchored, general, history)

    def _read_history(self, path: Path) -> HistoryFile:
        """Read and cache the history file at `path`, reusing the previous load's parse."""
        contents, file = self._reader.read_file(path), self._previous_files.get(path)
        if not isinstance(file, HistoryFile) or (file.data, file.signature) != contents:
            previous_file = file if isinstance(file, HistoryFile) else None
            file = HistoryFile(path, contents, self._reader, previous_file)
        self._files[path] = file
        return file

    def _collect_problems(self) -> list[str]:
        if self.authoritative is None:
            return self.journal.problems
        copies = [self.authoritative, *self.merged]
        paths = [file.path for copy in copies for file in copy.record_files]
        malformed = [self._malformed[path] for path in paths if path in self._malformed]
        return malformed + [p for copy in copies for p in copy.problems] + self.journal.problems

    def _resolve_notes(
        self, left_behind: list[HistoryFile], previous: NoteResolver | None
    ) -> NoteResolver:
        """Build the resolver. `left_behind` supplies lines for notes that the journal lacks."""
        lines: LinesByNoteId = self.journal.by_id
        for history in left_behind:
            # Notes that git left behind when it moved a directory are set aside, like journal ones.
            lines = {**history.by_id, **lines}
        checkout = self.checkout.notes if self.checkout else None
        for other in self.merged:
            checkout = checkout and checkout.merge_with(other.notes)
        return NoteResolver(checkout, self.local.notes if self.local else None, lines, previous)
