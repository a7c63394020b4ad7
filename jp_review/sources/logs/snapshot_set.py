"""The private and shared snapshots of one conversation, and the origin of the private one."""

import time
from collections.abc import Callable, Iterable
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from jp_review.core import files
from jp_review.project import Project
from jp_review.sources.logs import origins
from jp_review.sources.logs.origins import Origin
from jp_review.sources.logs.row_file import RowLog
from jp_review.sources.logs.snapshot_index import SnapshotNames
from jp_review.sources.logs.snapshots import (
    FORMAT_VERSION,
    Snapshot,
    SnapshotHeader,
    link_entries,
    merge_entries,
)
from jp_review.sources.readers.log import Log
from jp_review.sources.readers.log_entry import LogEntry, Retention
from jp_review.sources.readers.log_transcript import LogTranscript
lazy from jp_review.redaction.addresses import is_redaction_of
lazy from jp_review.sources.logs import retention

# File times come from a coarser clock than `time.time_ns`.
_CLOCK_TICK_NANOSECONDS = 10_000_000


class _View(NamedTuple):
    inputs: object
    private: LogTranscript
    """The log and what the private snapshot retains of it, without teammates' entries."""
    combined: LogTranscript
    """`private` with the entries that the shared snapshots retain."""


class SnapshotSet:
    """Reads, merges and updates the snapshots of one conversation."""

    def __init__(self, project: Project, names: SnapshotNames, journal_file: Path) -> None:
        self._project, self._name, self._journal_file = project, names.private, journal_file
        self.private = Snapshot(origins.get_private_root(project) / names.private, is_private=True)
        shared_root = origins.get_shared_root(project)
        self.shared = [Snapshot(shared_root / name, is_private=False) for name in names.shared]
        self._view: _View | None = None
        self._recorded: _View | None = None
        self._merged: tuple[list[LogTranscript], LogTranscript] | None = None

    def list_shared(self) -> list[Snapshot]:
        """Return the shared snapshots that the checkout has."""
        return [snapshot for snapshot in self.shared if snapshot.list_parts()]

    @property
    def is_shared(self) -> bool:
        return bool(self.list_shared())

    def list_parts(self) -> list[Path]:
        """Return the part files of the private snapshot and of every shared one."""
        return [*snapshot.list_parts() for snapshot in (self.private, *self.shared)]

    def list_input_files(self) -> list[Path]:
        """Return the files that `build_view` depends on."""
        parts = self.list_parts()
        return [*parts, *self._list_history_files()] if parts else []

    def _list_history_files(self) -> list[Path]:
        """Return the paths of the journal and each snapshot's history, existing or not."""
        name = self._journal_file.name
        return [self._journal_file, *(s.directory / name for s in (self.private, *self.shared))]

    def read_origin(self) -> Origin:
        return origins.read_origin(self._project, self._name)

    def _is_private_authoritative(self) -> bool:
        """Return False if the private snapshot is only a copy of one that a teammate shared."""
        return bool(self.read_origin().path) or not self.is_shared

    def read_header(self) -> SnapshotHeader | None:
        """Return the private snapshot's header if it is authoritative, else a shared one's."""
        shared = self.list_shared()[::-1]
        order = [self.private, *shared] if self._is_private_authoritative() else shared
        return next(filter(None, (snapshot.read_header() for snapshot in order)), None)

    def read_shared(self) -> LogTranscript | None:
        """Return the merged entries of all shared snapshots. The longest takes precedence."""
        versions = [version for s in self.shared if (version := s.read_transcript()) is not None]
        if len(versions) < 2:
            return next(iter(versions), None)
        if self._merged is None or self._merged[0] != versions:
            longest = max(versions, key=len)
            others = (*link_entries(version.entries) for version in versions)
            self._merged = versions, longest.with_entries(merge_entries(longest.entries, others))
        return self._merged[1]

    def build_view(self, live: LogTranscript | None, log: Log | None) -> LogTranscript | None:
        """Return `live`, else the last known state of the log, with the entries to retain.

        The result is the same object for as long as its entries are the same.
        """
        private, shared = self.private.read_transcript(), self.read_shared()
        history_files = self._list_history_files() if private or shared else []
        inputs = live, private, shared, [files.get_file_signature(path) for path in history_files]
        if self._view is not None and self._view.inputs == inputs:
            return self._view.combined
        base = live
        if base is None and private is not None and self._is_private_authoritative():
            logged = [entry for entry in private.entries if entry.retention != "removed"]
            base = private if len(logged) == len(private) else private.with_entries(logged)
        base = shared if base is None else base
        if base is None:
            return None
        read_endpoints = cache(partial(retention.read_annotated_endpoints, history_files))
        private_view = combined_view = base
        if private is not None and private is not base:
            if shared is not None and self._is_format_2(self.private):
                private = retention.drop_shared_tail(private, base, shared)
            classify = self._create_classifier([self.private], base, log)
            private_view = combined_view = retention.add_retained_entries(
                base, private, read_endpoints, classify, is_private=True
            )
        if shared is not None and shared is not base:
            classify = self._create_classifier(self.shared, base, log)
            combined_view = retention.add_retained_entries(
                private_view, shared, read_endpoints, classify, is_private=False
            )
        previous = self._view.combined if self._view else None
        if (
            previous
            and previous.details is combined_view.details
            and previous.entries == combined_view.entries
        ):
            combined_view = previous
        self._view = _View(inputs, private_view, combined_view)
        return combined_view

    @staticmethod
    def _is_format_2(snapshot: Snapshot) -> bool:
        header = snapshot.read_header()
        return header is not None and header.format < FORMAT_VERSION

    def _create_classifier(
        self, snapshots: list[Snapshot], base: LogTranscript, log: Log | None
    ) -> Callable[[LogEntry], Retention]:
        """Return a function that says why `base` lacks an annotated entry of `snapshots`."""
        has_text = cache(
            lambda: retention.create_text_check([log.path, *log.other_files] if log else [])
        )

        def classify_entry(entry: LogEntry) -> Retention:
            current = next((e for e in base.entries if e.event_id == entry.event_id), None)
            is_redacted = current and is_redaction_of(entry.fields, current.fields)
            is_old_reading = any(map(self._is_format_2, snapshots)) and has_text()(entry)
            return "reformatted" if is_redacted or is_old_reading else "removed"

        return classify_entry

    def record_log_changes(self, build_header: Callable[[], SnapshotHeader], log: Log) -> None:
        """Record in the private snapshot any edit or removal in `log`, or growth of its row.

        This deletes nothing, so it needs no lock.
        """
        view, stored = self._view, self.private.read_transcript()
        if view is None or stored is None or view is self._recorded:
            return
        self._recorded, origin = view, self.read_origin()
        has_grown = (
            isinstance(log, RowLog)
            and origin.row is not None
            and origin.path == origins.to_storable_path(log.path)
            and log.file.is_complete
            and log.file.table.rows[log.row_index].is_extension_of(origin.row.fingerprint)
        )
        entries = retention.list_snapshot_entries(view.private, stored)
        if has_grown or retention.has_changed_entries(stored.entries, entries):
            old_header = self.private.read_header()
            grown_to = old_header.grown_to if old_header else None
            self.private.append_entries(replace(build_header(), grown_to=grown_to), entries)
        if has_grown or origin.is_replaced:
            updated = self._update_origin(origin, log) if has_grown else origin
            origins.write_origin(self._project, self._name, replace(updated, is_replaced=False))

    def mark_replaced(self) -> None:
        """Record in the origin that the log file no longer has this conversation."""
        if (origin := self.read_origin()).path:
            origins.write_origin(self._project, self._name, replace(origin, is_replaced=True))

    def add_patterns(self, patterns: Iterable[str]) -> None:
        """Store in the origin those redaction `patterns` that are not in the settings."""
        extra_patterns = [p for p in patterns if p not in self._project.settings.redact]
        origins.write_origin(
            self._project, self._name, replace(self.read_origin(), patterns=extra_patterns)
        )

    def save_private(self, header: SnapshotHeader, log: Log | None) -> None:
        """Write the last view to the private snapshot. Call this under the conversation's lock."""
        assert self._view is not None, "build_view must be called first"
        entries = self._view.private.entries
        header = replace(header, row=None)
        if self.private.has_other_text(entries):
            self.private.replace_entries(header, entries)
        else:
            self.private.append_entries(header, entries)
        origin = self.read_origin()
        origin = replace(
            origin,
            projects=sorted({*origin.projects, *origins.get_project_identifiers(self._project)}),
        )
        origins.write_origin(
            self._project, self._name, self._update_origin(origin, log) if log else origin
        )

    def _update_origin(self, origin: Origin, log: Log) -> Origin:
        """Return `origin` with the path, the working directory and the row identity of `log`."""
        path = origins.to_storable_path(log.path)
        updated = replace(
            origin,
            path=path,
            working_directory=log.working_directory or origin.working_directory,
            is_replaced=False,
        )
        if not isinstance(log, RowLog):
            return updated
        is_outside = not log.path.is_relative_to(self._project.workspace.parent)
        is_same_file = origin.path == path and origin.seen_at
        return replace(
            updated,
            row=log.file.table.build_row_identity(log.row_index),
            file_id=log.file.file_id,
            file_name=log.file.name_key if is_outside else None,
            file_digest=log.file.digest if is_outside else None,
            seen_at=origin.seen_at if is_same_file else time.time_ns() - _CLOCK_TICK_NANOSECONDS,
        )
