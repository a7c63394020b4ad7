"""Discovering JP's conversations, in a project's two roots or in a given directory."""

from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

from jp_review.project import Project, find_workspace
from jp_review.sources.base import Source, SourceFormat
from jp_review.sources.jp.conversation import JpConversation, StandaloneConversation
from jp_review.sources.jp.directories import (
    EVENTS_FILE,
    StorageRoots,
    filter_complete_copies,
    normalize_id,
    parse_directory_id,
)

# A given directory can be a conversation, a `conversations` directory, a root or a project.
_GLOB_PREFIXES = ("", "[0-9]*/", "conversations/[0-9]*/", ".jp/conversations/[0-9]*/")


class JpFormat(SourceFormat):
    def __init__(self, project: Project) -> None:
        super().__init__(project)
        self._roots = StorageRoots(project)

    def load_paths(self, paths: Sequence[Path], first: int | None = None) -> list[Source]:
        directories = (path.parent if self.supports_file(path) else path for path in paths)
        event_files = (
            *directory.glob(prefix + EVENTS_FILE)
            for directory in directories
            for prefix in _GLOB_PREFIXES
        )
        sources = (self._open_directory(events.parent.resolve()) for events in event_files)
        return list({source.key: source for source in sources}.values())

    def supports_file(self, file: Path) -> bool:
        return file.name == EVENTS_FILE

    def _open_directory(self, directory: Path) -> Source:
        """Return the conversation in `directory`, as part of its workspace if it has one."""
        owning_project = self.project.with_directory(find_workspace(directory))
        if (conversation_id := parse_directory_id(directory.name)) is not None:
            for roots in (self._roots, StorageRoots(owning_project)):
                copies = roots.list_directories(conversation_id) if roots.project.directory else []
                if any(copy.path.resolve() == directory for copy in copies):
                    return JpConversation(roots, conversation_id)
        return StandaloneConversation(owning_project, directory)

    def discover_conversations(self, newest: int | None = None) -> list[Source]:
        directories_by_id = self._roots.list_all_directories()
        oldest_first = sorted(directories_by_id, key=lambda name: (len(name), name))[
            -(newest or 0) :
        ]
        return [
            JpConversation(self._roots, name, directories_by_id[name])
            for name in oldest_first
            if filter_complete_copies(directories_by_id[name])
        ]

    def find_conversation(self, name: str) -> Source | None:
        conversation_id = normalize_id(name)
        if conversation_id is None or self.project.directory is None:
            return None
        copies = filter_complete_copies(self._roots.list_directories(conversation_id))
        return JpConversation(self._roots, conversation_id) if copies else None

    def list_watched_paths(self) -> list[Path]:
        """Return whole roots, since a watch on a path stops reporting once JP replaces it."""
        return self._roots.list_roots() if self.project.directory else []

    def get_affected_ids(self, path: Path) -> set[str]:
        parts = [part for part in path.parts[-4:] if part != ".archive"]
        for parent, name in pairwise(parts):
            if parent == "conversations" and (conversation_id := parse_directory_id(name)):
                return {conversation_id}
        return set()

    def has_deleted(self, conversation: str) -> bool:
        return normalize_id(conversation) is not None and self._roots.has_deleted(conversation)
