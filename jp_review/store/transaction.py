"""The transaction through which all annotations are written."""

import itertools
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path

from jp_review.core import atomic_writes, files, locks
from jp_review.core.errors import ConflictError, NotFoundError, ReviewError
from jp_review.notes.change_planner import ChangePlanner
from jp_review.notes.changes import Change, Purge, Remove
from jp_review.notes.pending_changes import PendingChanges
from jp_review.notes.publication_guard import PublicationGuard
from jp_review.project import find_git_root
from jp_review.sources.base import LOCAL_COPY_MARKER, NoteDirectories, Source
from jp_review.store.drafts_and_bookmarks import get_draft_path
from jp_review.store.loader import LoadedFiles
from jp_review.store.note_files import NoteFiles, RecordFile, strip_records
from jp_review.transcript.transcript import Transcript
lazy from jp_review.redaction.redactor import RedactionPolicy
lazy from jp_review.user.index_database import erase_notes

CONCURRENT_MODIFICATION_ERRORS = atomic_writes.ConcurrentModificationError, FileNotFoundError
"""Exceptions that indicate concurrent modification. Changes are idempotent, so the save retries."""

_PRIVATE_MODE = 0o600


@contextmanager
def lock_source(source: Source, timeout: float) -> Iterator[NoteDirectories]:
    """Hold the locks of `source`, waiting `timeout` seconds for each, and yield its directories.

    Every writer locks the journal root first and then each copy's root, which prevents deadlock.
    """
    journal_root, copy_roots = (
        source.journal_file.parent.parent,
        source.get_note_directories().lock_roots,
    )
    atomic_writes.create_private_directory(journal_root)
    with ExitStack() as stack:
        for root in (journal_root, *copy_roots):
            stack.enter_context(locks.acquire_lock(root / locks.LOCK_FILE_NAME, timeout))
        directories = source.get_note_directories()
        if not set(directories.lock_roots) <= {journal_root, *copy_roots}:
            raise atomic_writes.ConcurrentModificationError
        yield directories


class _LazyTranscript:
    """Reads the transcript on first use.

    It is separate from the transaction to avoid a reference cycle through the change planner.
    """

    def __init__(self, source: Source, transcript: Transcript | None) -> None:
        self._source, self._transcript = source, transcript

    @property
    def is_read(self) -> bool:
        return self._transcript is not None

    def get_transcript(self) -> Transcript:
        if self._transcript is None:
            self._transcript = self._source.read_transcript()
        return self._transcript


def _build_policy(source: Source) -> RedactionPolicy:
    """Build the project's redaction policy, extended by `source`."""
    return source.extend_policy(source.project.build_redaction_policy())


class SaveTransaction:
    """One attempt to apply `changes` to the files in `loaded`. The caller must hold the locks.

    The constructor validates the changes, and `commit_changes` writes them. If `transcript` is
    None, it is read only if a change needs it.
    """

    def __init__(
        self,
        source: Source,
        transcript: Transcript | None,
        loaded: LoadedFiles,
        changes: Sequence[Change],
    ) -> None:
        self._source, self._loaded = source, loaded
        self._transcript = _LazyTranscript(source, transcript)
        self._staging = atomic_writes.FileTransaction()
        self._backed_up_paths: set[Path] = set()
        self._check_preconditions(changes)
        self._schemas, self._now = source.project.get_schema_registry(), time.time_ns()
        self._planner = ChangePlanner(
            loaded.known,
            self._transcript.get_transcript,
            PublicationGuard(
                self._transcript.get_transcript,
                source.read_checkout_transcript,
                partial(_build_policy, source),
            ),
            self._schemas,
            source.project.author,
            self._now,
        )
        self.lines = [line for change in changes for line in self._planner.apply_change(change)]
        """One for each note that a change modified."""

    def commit_changes(self) -> list[str]:
        """Write the changes to the journal and the copies, and return notices for the user."""
        notices = self._stage_files()
        self._staging.commit(before_moving=self._install_built_in_schemas)
        if purged_ids := self._loaded.known.purged_ids | self._planner.pending.purged_ids:
            for note_id in purged_ids:
                get_draft_path(self._source, note_id).unlink(missing_ok=True)
        if self._planner.pending.purged_ids:
            erase_notes(self._source.project.user_directories.cache, self._source.key.name)
        if self.lines:
            with suppress(OSError, ReviewError):
                self._source.project.register_directory()
        return notices

    def _install_built_in_schemas(self) -> None:
        """If any line is shared, write the built-in schemas that were used into the project."""
        if any(line.shared for line in self.lines):
            for schema in self._planner.schemas_used.values():
                self._schemas.install_built_in(schema)

    def _stage_files(self) -> list[str]:
        """Stage the new contents of every affected file, and return notices for the user."""
        pending, notices = self._planner.pending, self._planner.notices
        project = self._source.project
        creates_project = self._source.id is None and not project.workspace.exists()
        if pending.journal_lines and (self._transcript.is_read or self._is_history_missing):
            self._source.prepare_save(self._transcript.get_transcript())
        self._stage_journal(pending)
        for file in self._loaded.malformed_files:
            backup_path = self._stage_backup(file, pending.purged_ids)
            notices.append(
                f"{file.parse_error}. It was renamed to {backup_path.name}. "
                "`jp-review restore CONVERSATION --all` brings back the notes that we know."
            )
        if self.lines:
            self._stage_copies(pending)
        notices += [
            f"The schema {schema.id} is not known here, so the data was not checked."
            for schema in self._planner.schemas_used.values()
            if schema.document is None
        ]
        if self.lines and creates_project and find_git_root(project.workspace.parent) is None:
            notices.append(
                f"Created {project.workspace}, since no git repository or JP workspace "
                "is here. The directories below it now belong to this project."
            )
        return notices

    @property
    def _is_history_missing(self) -> bool:
        """Whether the checkout or the user-local copy has no history file yet."""
        copies = filter(None, (self._loaded.checkout, self._loaded.local))
        return any(copy.history.signature is None for copy in copies)

    def _check_preconditions(self, changes: Sequence[Change]) -> None:
        """Raise if the conversation has no copy to write to, or a file needs manual repair."""
        authoritative = self._loaded.authoritative
        if authoritative is None and not all(isinstance(c, Remove | Purge) for c in changes):
            raise NotFoundError(
                f"The conversation {self._source.id} is not in this checkout.",
                "Change to a branch that has it.",
            )
        for file in (file for other in self._loaded.merged for file in other.record_files):
            if changes and file.parse_error:
                raise ConflictError(f"{file.parse_error}.", "Repair the file by hand first.")
        for file in authoritative.record_files if authoritative and changes else ():
            if file.is_conflicted and file.parse_error:
                raise ConflictError(f"{file.parse_error}.", "Resolve the conflict by hand first.")

    def _stage_journal(self, pending: PendingChanges) -> None:
        """Stage the journal. It is written first, so that a crash cannot lose the change."""
        file, known = self._loaded.journal, self._loaded.known
        if not pending.journal_lines:
            return
        lines = [*known.iter_missing_journal_lines(self._now), *pending.journal_lines]
        atomic_writes.create_private_directory(file.path.parent)
        atomic_writes.remove_temp_files(file.path.parent)
        self._staging.expect_signature(file.path, file.signature)
        data = file.build_contents(lines, known.purged_ids | pending.purged_ids)
        self._staging.write_file(file.path, data, _PRIVATE_MODE)
        if self._loaded.local is not None:
            file.path.with_name(LOCAL_COPY_MARKER).touch(_PRIVATE_MODE)

    def _stage_copies(self, pending: PendingChanges) -> None:
        """Stage the authoritative copy and its mirror, and purge discarded directories."""
        loaded, purged_ids = self._loaded, pending.purged_ids
        erased_ids, lines = purged_ids | pending.withdrawn_ids, pending.copy_lines
        for merged in loaded.merged:
            # A note stays in the directory that it was shared in, where git merges its edits.
            merged_lines = [line for line in lines if merged.notes.contains_id(line.id)]
            lines = [line for line in lines if not merged.notes.contains_id(line.id)]
            self._stage_copy(merged, merged.build_contents(merged_lines, erased_ids), purged_ids)
        if loaded.authoritative is not None:
            contents = loaded.authoritative.build_contents(lines, erased_ids)
            self._stage_copy(loaded.authoritative, contents, purged_ids)
            if loaded.checkout and loaded.local:
                self._stage_mirror(loaded.checkout, loaded.local, contents, purged_ids)
        for directory in self._source.list_obsolete_directories() if purged_ids else ():
            copy = loaded.read_directory(directory)
            for file in copy.record_files:
                if file.parse_error:
                    self._stage_backup(file, purged_ids)
            self._stage_copy(copy, copy.build_contents([], purged_ids), purged_ids)

    def _stage_mirror(
        self,
        checkout: NoteFiles,
        local: NoteFiles,
        contents: Mapping[str, bytes],
        purged_ids: Collection[str],
    ) -> None:
        """Stage `contents`, the new files of `checkout`, in the user-local copy `local`."""
        for local_file, checkout_file in zip(
            local.record_files, checkout.record_files, strict=True
        ):
            # Unreadable records never reached the journal, so the mirror must not overwrite them.
            has_local_damage = local_file.problems and (
                local_file.unreadable_texts - checkout_file.unreadable_texts
            )
            if local_file.parse_error or has_local_damage:
                self._stage_backup(local_file, purged_ids)
        self._stage_copy(local, contents, purged_ids)

    def _stage_copy(
        self, copy: NoteFiles, contents: Mapping[str, bytes], purged_ids: Collection[str]
    ) -> None:
        """Stage the `contents` that differ in `copy`, and erase `purged_ids` from its backups."""
        directory = copy.history.path.parent
        atomic_writes.remove_temp_files(directory)
        files_by_name = {file.path.name: file for file in (copy.history, *copy.record_files)}
        for name, data in contents.items():
            file = files_by_name[name]
            if data == (b"" if file.path in self._backed_up_paths else file.data):
                continue
            self._staging.expect_signature(file.path, file.signature)
            if data:
                mode = (
                    file.signature.mode
                    if file.signature
                    else self._source.get_new_file_mode(directory)
                )
                self._staging.write_file(file.path, data, mode)
            else:
                self._staging.delete_file(file.path)
        for path in directory.glob("annotations*.invalid*") if purged_ids else ():
            self._stage_purged(path, files.read_file(path), purged_ids)

    def _stage_backup(self, file: RecordFile, purged_ids: Collection[str]) -> Path:
        """Stage the rename of `file` to an unused `.invalid` name, and return the new path."""
        suffixes = itertools.chain([""], (f".{n}" for n in itertools.count(1)))
        candidates = (file.path.with_name(f"{file.path.name}.invalid{s}") for s in suffixes)
        backup_path = next(path for path in candidates if not path.exists())
        self._staging.expect_signature(file.path, file.signature)
        self._staging.move_file(file.path, backup_path)
        self._stage_purged(backup_path, files.FileContents(file.data, file.signature), purged_ids)
        self._backed_up_paths.add(file.path)
        return backup_path

    def _stage_purged(
        self, path: Path, contents: files.FileContents, purged_ids: Collection[str]
    ) -> None:
        """Stage `contents` at `path` without the notes in `purged_ids`, if it has any."""
        if (
            contents.signature
            and (data := strip_records(contents.data, purged_ids)) != contents.data
        ):
            self._staging.write_file(path, data, contents.signature.mode)
