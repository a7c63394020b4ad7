"""The `Source` of a logged conversation."""

from contextlib import suppress

from jp_review.core import files
from jp_review.core.errors import ReviewError
from jp_review.core.exact_json import Json
from jp_review.sources.base import ConversationInfo
from jp_review.sources.interfaces.metadata import ResumeCommand
from jp_review.sources.logs import origins
from jp_review.sources.logs.publishing import LogPublishableSource
from jp_review.sources.logs.versions import LogVersionedSource
from jp_review.sources.readers.reader import load_readers


class LogConversation(LogPublishableSource, LogVersionedSource):
    """Adds the metadata of a log or its snapshot to the other parts of `Source`."""

    def matches_id(self, name: str) -> bool:
        is_own_name = name in (self.id, self._names.private, *self._names.shared)
        return is_own_name or (
            self._log is not None and self._finder.matches_former_id(self._log, name)
        )

    def read_info(self) -> ConversationInfo:
        try:
            header, log, path = self._read_header(), self._log, self._path
            last_active = log.last_active if log else header.last_entry_at
            if not (log or last_active) and (parts := self._snapshots.list_parts()):
                signature = files.get_file_signature(parts[0])
                last_active = signature.mtime_ns if signature else 0
            return ConversationInfo(
                self.id,
                header.title,
                last_active,
                is_private=not (self.may_have_notes() and self._snapshots.is_shared),
                agent=header.agent,
                parent=header.parent,
                own_id=header.own_id,
                path=origins.to_storable_path(path) if path and (log or path.exists()) else None,
                position=log.position if log else 0,
            )
        except ReviewError as cause:
            return ConversationInfo(self.id, self.id, error=cause.message)

    def build_resume_command(self) -> ResumeCommand | None:
        if (log := self._log) is None or not log.path.exists():
            return None
        session_id, visited_ids = log.id, {log.id}
        while log.parent and not log.is_fork and log.parent not in visited_ids:
            visited_ids.add(session_id := log.parent)
            # If the parent's log is not found, the subagent's gives the working directory.
            log = self._finder.find_subagent(log, session_id) or log
        for reader in load_readers(log.agent):
            if arguments := reader.build_resume_command(session_id):
                return ResumeCommand(arguments, log.working_directory)
        return None

    def is_listing_current(self) -> bool:
        log = self._log
        return bool(
            log
            and log.file_signature
            and files.are_unchanged({str(log.path): log.file_signature} | log.other_signatures)
        )

    def read_labels(self) -> dict[str, Json]:
        if self._log is not None:
            return self._finder.run_names.qualify_labels(self._log)
        with suppress(ReviewError):
            return self._read_header().labels
        return {}
