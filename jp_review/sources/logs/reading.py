"""Reading a logged conversation from its log and its snapshots."""

import os
import sys
import threading
from collections.abc import Hashable
from contextlib import suppress
from functools import cached_property, partial
from pathlib import Path
from typing import Self

from msgspec.structs import replace

from jp_review.core.errors import NotFoundError, ReviewError
from jp_review.core.text import format_single_line
from jp_review.sources.base import CopiedHistory, ModelLookup, Source
from jp_review.sources.logs import origins
from jp_review.sources.logs.discovery import LogFinder
from jp_review.sources.logs.incremental_reader import IncrementalReader
from jp_review.sources.logs.snapshot_index import SnapshotNames
from jp_review.sources.logs.snapshot_set import SnapshotSet
from jp_review.sources.logs.snapshots import FORMAT_VERSION, SnapshotHeader
from jp_review.sources.readers.log import SAFE_ID, Log, attach_to_parent
from jp_review.sources.readers.log_entry import COPIED_SOURCE
from jp_review.sources.readers.log_transcript import LogDetails, LogTranscript
from jp_review.sources.readers.reader import load_readers
from jp_review.sources.readers.record_locator import FileChangedError
from jp_review.transcript.token_usage import sum_usage_by_model
from jp_review.transcript.transcript import Transcript


class LogTranscriptSource(Source):
    """Reads the transcript of a log, merged with the entries that its snapshots retain.

    If `log` is None, only snapshots are known, and `path` or the stored origin locates the log.
    """

    id: str

    def __init__(
        self,
        finder: LogFinder,
        conversation_id: str,
        log: Log | None = None,
        *,
        path: Path | None = None,
        names: SnapshotNames | None = None,
    ) -> None:
        super().__init__(finder.project, conversation_id)
        self._finder, self._log, self._given_path = finder, log, path
        self._names = names or finder.snapshots.get_snapshot_names(conversation_id)
        self._mutex = threading.RLock()
        self._follower: IncrementalReader | None = None
        self._is_in_file = self._is_replaced = False

    def copy_without_cache(self) -> Self:
        return type(self)(
            self._finder, self.id, self._log, path=self._given_path, names=self._names
        )

    @cached_property
    def key(self) -> Path:
        return Path(origins.LOGS_KEY, self._names.private)

    @cached_property
    def _snapshots(self) -> SnapshotSet:
        return SnapshotSet(self.project, self._names, self.journal_file)

    @property
    def _path(self) -> Path | None:
        """The path of the log file, or its last known path."""
        if self._log is not None:
            return self._log.path
        path = self._given_path or self._snapshots.read_origin().path
        return Path(path) if path else None

    @property
    def has_snapshot(self) -> bool:
        return bool(self._snapshots.list_parts())

    def _read_header(self) -> SnapshotHeader:
        """Return a header for the log, else a snapshot's. Raises `NotFoundError` if neither."""
        if (log := self._log) is not None:
            return SnapshotHeader(log.agent, log.title, log.parent, log.own_id, log.labels)
        if header := self._snapshots.read_header():
            return header
        raise self._create_missing_error()

    def _build_header(self, transcript: LogTranscript) -> SnapshotHeader:
        """Return the snapshot header, with the usage and the last timestamp of `transcript`."""
        times = map(transcript.get_instant, reversed(range(len(transcript))))
        stored = None if self._is_in_file else self._snapshots.read_header()
        header = stored or self._read_header()
        return replace(
            header,
            usage=sum_usage_by_model(transcript.model_calls.values()),
            git_branches=dict(transcript.git_branches),
            tokens=None,
            last_entry_at=next(filter(None, times), 0),
            # Without the log, the entries cannot be parsed again, so they keep their format.
            format=header.format if stored else FORMAT_VERSION,
        )

    def _create_missing_error(self) -> NotFoundError:
        return NotFoundError(f"The conversation {self.id} does not exist, or no longer does.")

    def read_prefix(self, min_entry_count: int) -> tuple[Transcript, bool]:
        with self._mutex:
            live, is_complete = self._read_log(min_entry_count)
            return (live, False) if live and not is_complete else (self.read_transcript(), True)

    def read_transcript(self) -> LogTranscript:
        """Return the log's entries, with those that `SnapshotSet.build_view` retains."""
        with self._mutex:
            live = self._read_log()[0]
            log = self._log if self._is_in_file else None
            view = self._snapshots.build_view(live, log)
            if view is None:
                raise self._create_missing_error()
            # Record removals now, so that they are still known after the log is deleted.
            with suppress(OSError):
                if self._is_replaced:
                    self._snapshots.mark_replaced()
                elif log is not None:
                    self._snapshots.record_log_changes(partial(self._build_header, view), log)
            return view

    def _read_log(self, min_entry_count: int = sys.maxsize) -> tuple[LogTranscript | None, bool]:
        """Update and return the log's transcript, and whether the whole log has been read."""
        follower = self._follower = self._follower or IncrementalReader()
        self._is_in_file = self._is_replaced = False
        try:
            if (path := self._path) is None:
                return None, True
            try:
                is_complete = self._follow_file(follower, path, min_entry_count)
            except FileChangedError:
                is_complete = self._follow_file(follower, path, min_entry_count)
            return follower.transcript, is_complete
        except ReviewError:
            if not self.has_snapshot:
                raise
        return follower.transcript, True

    def _follow_file(self, follower: IncrementalReader, path: Path, min_entry_count: int) -> bool:
        """Read the conversation as `path` has it now, and return whether that reached its end."""
        log = (
            self._log
            if self.is_listing_current()
            else self._finder.find_current_log(self.id, path, self._log)
        )
        if log is None:
            self._is_replaced = path.exists()
            return True
        is_child = self._log is not None and self._log.parent_file
        self._log = attach_to_parent(log, self._log) if self._log and is_child else log
        is_complete = follower.read_log(self._log, min_entry_count)
        self._is_in_file = True
        return is_complete

    def read_checkout_transcript(self) -> Transcript:
        return self._snapshots.read_shared() or LogTranscript([], LogDetails())

    def build_model_lookup(self, transcript: Transcript) -> ModelLookup:
        assert isinstance(transcript, LogTranscript)
        return transcript.get_model_at

    def open_subagent(self, name: str) -> Self:
        if self._log and (log := self._finder.find_subagent(self._log, name)):
            return type(self)(self._finder, log.id, log)
        snapshot_source = type(self)(self._finder, name)
        if SAFE_ID.fullmatch(name) and snapshot_source.has_snapshot:
            return snapshot_source
        raise NotFoundError(
            f"The log of the subagent {format_single_line(name, 60)} was not found."
        )

    def list_stored_subagents(self) -> list[str]:
        log = self._log
        return [*r.list_subagent_ids(log.path) for r in load_readers(log.agent)] if log else []

    def discover_originals(self) -> None:
        log, finder = self._log, self._finder
        if not (log and log.history_start) or self.project.from_paths:
            return
        is_listed = finder.is_in_project(log.working_directory or "")
        for path in log.path.parent.glob("*.jsonl") if is_listed else ():
            with suppress(ReviewError, OSError):
                if path.stat().st_mtime_ns >= log.history_start.time:
                    finder.history_index.add_logs(finder.scan_file(path).logs)

    def find_copied_history(self, transcript: Transcript) -> CopiedHistory:
        assert isinstance(transcript, LogTranscript)
        if (log := self._log) is None:
            return CopiedHistory()
        if log.is_superseded:
            return CopiedHistory(
                frozenset(range(len(transcript))), frozenset(transcript.model_calls)
            )
        entry_ids: set[str] = set()
        call_keys: set[str] = set()
        for other in self._finder.history_index.list_possible_originals(log):
            with suppress(ReviewError):
                original = type(self)(self._finder, other.id, other).read_transcript()
                entry_ids.update(entry.event_id for entry in original.entries)
                entry_ids.update(original.details.original_ids.values())
                call_keys.update(original.model_calls)
        original_ids = transcript.details.original_ids
        copied = frozenset(
            index
            for index, entry in enumerate(transcript.entries)
            if not entry_ids.isdisjoint((entry.event_id, original_ids.get(entry.event_id)))
            or (log.parent and entry.fields.get("source") == COPIED_SOURCE)
        )
        return CopiedHistory(copied, frozenset(call_keys if copied else ()))

    def may_have_notes(self) -> bool:
        private_roots, shared_root = self._finder.note_roots
        return any(
            os.access(f"{root}/{self._names.private}", os.F_OK) for root in private_roots
        ) or any(os.access(f"{shared_root}/{name}", os.F_OK) for name in self._names.shared)

    def get_revision(self) -> Hashable | None:
        log = self._log
        if (
            log is None
            or log.is_append_only
            or log.revision is None
            or log.history_start
            or self.may_have_notes()
        ):
            return None
        # Warnings name the path and the position.
        return (
            (log.revision, str(log.path), log.position, log.parent, log.is_superseded)
            if self.is_listing_current()
            else None
        )

    def list_input_files(self) -> list[str]:
        paths = [self._path, *(self._snapshots.list_input_files() if self.may_have_notes() else ())]
        if log := self._log:
            originals = self._finder.history_index.list_possible_originals(log)
            paths += (*log.other_files, *(other.path for other in originals), log.parent_file)
        return [str(path) for path in paths if path]

    def list_watched_paths(self) -> list[Path]:
        return [path] if (path := self._path) else []
