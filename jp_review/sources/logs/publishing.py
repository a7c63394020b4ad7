"""Sharing and exporting a logged conversation."""

from msgspec.structs import replace

from jp_review.core.errors import ConflictError, NotFoundError
from jp_review.sources.base import Publication
from jp_review.sources.interfaces.publishing import ExportableText
from jp_review.sources.logs.note_storage import LogNoteStorageSource
from jp_review.sources.logs.snapshots import FORMAT_VERSION
from jp_review.sources.readers.attributes import omit_keys
from jp_review.sources.readers.log_entry import LogEntry
from jp_review.sources.readers.log_transcript import LogDetails, LogTranscript
from jp_review.sources.readers.row_labels import omit_unhashed_labels
from jp_review.sources.readers.run_labels import RUN_LABEL
lazy from jp_review.redaction.addresses import is_redaction_of
lazy from jp_review.redaction.redactor import RedactionPolicy
lazy from jp_review.sources.logs import publication_planner, shared_content


class LogPublishableSource(LogNoteStorageSource):
    """Selects the text to share or export, omitting what the user removed from the log."""

    def extend_policy(self, policy: RedactionPolicy) -> RedactionPolicy:
        patterns = dict.fromkeys([*policy.patterns, *self._snapshots.read_origin().patterns])
        return replace(policy, patterns=tuple(patterns))

    def read_original_record(self) -> bytes | None:
        with self._mutex:
            # `_read_log` parses the transcript, which is needless while the file is unchanged.
            if not (is_current := self.is_listing_current()):
                self._read_log()
            if self._log is None or not (is_current or self._is_in_file):
                raise NotFoundError(f"The original record of {self.id} is no longer in its file.")
            return self._log.read_original() if self._log.read_original else None

    def _select_current_text(self, policy: RedactionPolicy) -> tuple[str, list[LogEntry]]:
        """Return the title and the entries, without text that the user removed."""
        view, title = self.read_transcript(), self._read_header().title
        if policy.keeps_removed_text:
            return title, view.entries
        entries = [entry for entry in view.entries if entry.retention != "removed"]
        if not self.is_replaced():
            return title, entries
        replacement, labels = self.find_replacement(), omit_unhashed_labels(self.read_labels())
        if replacement and omit_unhashed_labels(replacement.read_labels()) == labels:
            unedited = publication_planner.select_unedited_entries(
                entries, replacement.read_transcript().entries
            )
            if unedited is not None:
                return replacement.read_info().title, unedited
        # A rerun or a deleted row: what is shared already stays, and nothing more is published.
        shared = self._snapshots.read_shared()
        if not shared:
            return self.id, []
        return title, self._select_shared_entries(view.with_entries(entries), shared, policy)

    def _select_shared_entries(
        self, current: LogTranscript, shared: LogTranscript, policy: RedactionPolicy
    ) -> list[LogEntry]:
        """Return the entries of `shared`, without those that were edited or removed in the log."""
        if policy.keeps_removed_text:
            return shared.entries
        headers = (snapshot.read_header() for snapshot in self._snapshots.list_shared())
        if any(header and header.format < FORMAT_VERSION for header in headers):
            # Stored format 2 has other text for the same record, so only IDs are comparable.
            current_ids = {*(entry.event_id, *entry.aliases) for entry in current.entries}
            return [entry for entry in shared.entries if entry.event_id in current_ids]
        return list(shared_content.iter_unchanged_entries(current, shared, policy))

    def select_exportable_text(
        self, policy: RedactionPolicy, *, only_shared: bool
    ) -> ExportableText:
        """Return the content that `policy` lets an export hold, not yet redacted."""
        title, entries = self._select_current_text(policy)
        view = self.read_transcript()
        current = view if entries == view.entries else view.with_entries(entries)
        if only_shared:
            return self._select_shared_text(title, current, policy)
        return ExportableText(title, current, self.read_labels())

    def _select_shared_text(
        self, title: str, current: LogTranscript, policy: RedactionPolicy
    ) -> ExportableText:
        """Return the content of the shared snapshot that `title` and `current` still have."""
        shared, snapshots = self._snapshots.read_shared(), self._snapshots.list_shared()
        if shared is None or (header := snapshots[0].read_header()) is None:
            empty = LogTranscript([], LogDetails())
            return ExportableText(
                self.id, empty, {}, is_path_private=True, has_unshared_content=True
            )
        entries = self._select_shared_entries(current, shared, policy)
        current_labels = self._read_header().labels
        labels = shared_content.select_unchanged_members(current_labels, header.labels)
        # `run` is the name of a path, and is never shared for one outside the project.
        has_same_labels = is_redaction_of(
            omit_keys(labels, (RUN_LABEL,)), omit_keys(current_labels, (RUN_LABEL,))
        )
        # An earlier title can repeat text that was removed.
        is_title_exportable = len(entries) == len(shared) or is_redaction_of(header.title, title)
        # These two only order entries and shorten paths, so they add no text to an export.
        details = replace(
            shared.details,
            branches=current.details.branches,
            working_directory=current.working_directory,
        )
        shared_path = header.row and header.row.path
        return ExportableText(
            header.title if is_title_exportable else self.id,
            LogTranscript(entries, details),
            labels,
            is_path_private=not shared_path
            or self._path != self.project.workspace.parent / shared_path,
            has_unshared_content=not has_same_labels
            or None in shared_content.iter_shared_ids(current, shared, policy),
        )

    def plan_publication(self, policy: RedactionPolicy) -> Publication:
        view = self.read_transcript()
        if self.is_replaced() and not (policy.keeps_removed_text or self._snapshots.is_shared):
            raise ConflictError(
                f"{self.id} is no longer in {self._path}, so it may hold text that you removed.",
                f"Move its notes with `jp-review carry {self.id}` and share the new version, or "
                "share this one as it is with --keep-removed.",
            )
        title, entries = self._select_current_text(policy)
        header = replace(self._build_header(view), title=title, git_branches={})
        log = self._get_complete_log() if self._is_in_file else None
        plan = publication_planner.plan_publication(
            self.project, self._snapshots, header, view.with_entries(entries), log, policy
        )

        def write_snapshots() -> None:
            """Save the private snapshot and the redaction patterns, then the shared snapshot."""
            self.prepare_save(view)
            self._snapshots.add_patterns(policy.patterns)
            plan.write()

        return plan._replace(write=write_snapshots)
