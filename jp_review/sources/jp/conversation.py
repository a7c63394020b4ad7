"""The `Source` classes for JP conversations."""

import copy
import threading
from functools import cached_property
from pathlib import Path
from typing import Self

from jp_review.core.ids import compute_hashed_id
from jp_review.project import Project
from jp_review.sources.jp.directories import (
    LIVE,
    ConversationDirectory,
    StorageRoots,
    parse_directory_id,
)
from jp_review.sources.jp.forking import JpForkableSource
from jp_review.sources.jp.note_storage import JpNoteStorageSource
from jp_review.sources.jp.reading import JpTranscriptSource


class JpConversation(JpForkableSource, JpNoteStorageSource):
    """A conversation in the checkout or the user-local root of a JP workspace."""


class StandaloneConversation(JpTranscriptSource, JpNoteStorageSource):
    """A conversation directory that is outside both roots of the project."""

    def __init__(self, project: Project, path: Path) -> None:
        parent = path.parent.parent if path.parent.name == ".archive" else path.parent
        root = parent.parent if parent.name == LIVE else path
        is_local = (
            root != path
            and root.parent == (project.user_directories.jp_data / "workspace").resolve()
        )
        if is_local:
            # The user-local copy of another project is private, and uses that project's journal.
            project = project.with_directory(None, root.name.rpartition("-")[2])
        self._directory = ConversationDirectory(path, root, is_local)
        super().__init__(
            StorageRoots(project), parse_directory_id(path.name) or "jp-c0", [self._directory]
        )

    def copy_without_cache(self) -> Self:
        source = copy.copy(self)
        source._cache, source._mutex = {}, threading.Lock()
        return source

    @cached_property
    def key(self) -> Path:
        if self._directory.is_local:
            return super().key
        return Path("lone", compute_hashed_id(bytes(self._directory.path)))

    def list_watched_paths(self) -> list[Path]:
        return [self._directory.path]

    def list_obsolete_directories(self) -> list[Path]:
        return []
