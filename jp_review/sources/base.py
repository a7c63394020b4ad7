"""The interface between jp-review and the programs that write conversations.

A `SourceFormat` discovers conversations, and a `Source` is one conversation. Code outside this
package imports the interface from here, and treats a conversation's ID as opaque.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path

from jp_review.core import files
from jp_review.core.reader_registry import describe_known_formats
from jp_review.project import Project
from jp_review.sources.interfaces.forking import ForkableSource
from jp_review.sources.interfaces.metadata import ConversationInfo
from jp_review.sources.interfaces.note_storage import NoteDirectories, NoteStorageSource
from jp_review.sources.interfaces.publishing import ExportableText, Publication, PublishableSource
from jp_review.sources.interfaces.reading import CopiedHistory, ModelLookup, TranscriptSource
from jp_review.sources.interfaces.versions import VersionedSource
from jp_review.transcript.transcript import Transcript

__all__ = [
    "KNOWN_FORMATS",
    "LOCAL_COPY_MARKER",
    "ConversationInfo",
    "CopiedHistory",
    "ExportableText",
    "ModelLookup",
    "NoteDirectories",
    "ProjectSource",
    "Publication",
    "Source",
    "SourceFormat",
]

LOCAL_COPY_MARKER = "had-local-copy"
"""The name of a marker file beside a journal. See `catalog.drop_deleted_journals`."""

KNOWN_FORMATS = describe_known_formats()


class Source(
    PublishableSource, TranscriptSource, NoteStorageSource, VersionedSource, ForkableSource
):
    """One conversation. An instance of this class itself has a journal but no other files."""


class ProjectSource(Source):
    """The project as a source without entries, which holds the project-wide notes."""

    def __init__(self, project: Project) -> None:
        super().__init__(project, None)
        self._directory = project.workspace

    def read_info(self) -> ConversationInfo:
        return ConversationInfo("", "The project")

    def get_note_directories(self) -> NoteDirectories:
        lock_roots = (self._directory,) if self._directory.is_dir() else ()
        return NoteDirectories(checkout=self._directory, lock_roots=lock_roots)

    def prepare_save(self, transcript: Transcript) -> None:
        self._directory.mkdir(exist_ok=True)


class SourceFormat(ABC):
    """Discovers the conversations of one project in one storage format."""

    def __init__(self, project: Project) -> None:
        self.project = project

    @abstractmethod
    def load_paths(self, paths: Sequence[Path], first: int | None = None) -> list[Source]:
        """Return the conversations in `paths`; with `first`, at most that many for each file."""

    @abstractmethod
    def supports_file(self, file: Path) -> bool:
        """Return whether `file` is in this format, even if it holds no conversation."""

    @abstractmethod
    def discover_conversations(self, newest: int | None = None) -> list[Source]:
        """Return the project's conversations; with `newest`, only that many recent ones."""

    @abstractmethod
    def find_conversation(self, name: str) -> Source | None:
        """Return the conversation that has the ID `name`, in any of its spellings."""

    @abstractmethod
    def list_watched_paths(self) -> list[Path]:
        """Return the paths to watch for changes to the project's conversations."""

    @abstractmethod
    def get_affected_ids(self, path: Path) -> set[str]:
        """Return the IDs of the conversations that a change to `path` affects."""

    def list_input_paths(self) -> list[str]:
        """Return the files and directories of which one changes whenever the listing does."""
        return [*files.iter_tree(root) for root in self.list_watched_paths()]

    def list_problems(self) -> list[str]:
        """Return a message for each file or row that discovery could not read."""
        return []

    def find_unlisted(self, name: str) -> list[Source]:
        """Return the conversations that `name` identifies, if it is no ID in the last listing."""
        return []

    def list_replaced(self) -> list[Source]:
        """Return the annotated conversations that the files last listed no longer have."""
        return []

    def has_deleted(self, conversation: str) -> bool:
        """Return whether the agent itself, and not a git command, deleted `conversation`."""
        return False
