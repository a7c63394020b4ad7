"""JP's two storage roots, and the conversation directories in them."""

import re
from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from jp_review.core import files
from jp_review.core.errors import StorageError
from jp_review.project import Project

EVENTS_FILE = "events.json"
BASE_CONFIG_FILE = "base_config.json"
METADATA_FILE = "metadata.json"

LIVE, ARCHIVE, TRASH = "conversations", "conversations/.archive", "conversations/.trash"

_DIRECTORY_NAME = re.compile(r"([0-9]{1,18})(?:-.*)?", re.DOTALL)
_SLUG_LENGTH = 60
_ID = re.compile(r"(?:jp-c)?([0-9]{1,18})")


class ConversationDirectory(NamedTuple):
    """The directory of one copy of a conversation."""

    path: Path
    root: Path
    is_local: bool = False
    is_archived: bool = False


type DirectoriesById = dict[str, list[ConversationDirectory]]
"""The directories of each conversation ID, user-local first."""


def parse_directory_id(name: str) -> str | None:
    """Return the conversation ID in the directory name `name`, or None if it has none."""
    match = _DIRECTORY_NAME.fullmatch(name)
    return f"jp-c{match[1]}" if match else None


def format_directory_name(number: str, title: object) -> str:
    """Return the name that JP gives the directory of conversation `number` when it saves it."""
    text = title if isinstance(title, str) else ""
    characters = (c if c.isalnum() else "-" for c in text.strip()[:_SLUG_LENGTH])
    name = f"{number}-{''.join(characters).lower()}".rstrip("-")
    is_truncated = len(text.encode(errors="replace")) > _SLUG_LENGTH
    return name.rsplit("-", 1)[0] if is_truncated else name


def get_creation_time(conversation_id: str) -> int:
    """Return the time that `conversation_id` encodes, in nanoseconds since the epoch."""
    return min(int(conversation_id.removeprefix("jp-c")), 10**12) * 10**8


@lru_cache(maxsize=1)  # A lookup by name calls this once for every conversation.
def normalize_id(name: str) -> str | None:
    """Return `name` as `jp-c<number>` if it is such an ID or a bare number, else None."""
    match = _ID.fullmatch(name)
    return f"jp-c{match[1]}" if match else None


def filter_complete_copies(directories: list[ConversationDirectory]) -> list[ConversationDirectory]:
    """Return the `directories` that have `events.json`, or else those with `metadata.json`.

    Git leaves a directory behind if it holds untracked annotation files.
    """

    def filter_by_file(name: str) -> list[ConversationDirectory]:
        return [
            directory
            for directory in directories
            if files.get_file_signature(f"{directory.path}/{name}")
        ]

    try:
        return filter_by_file(EVENTS_FILE) or filter_by_file(METADATA_FILE)
    except StorageError:
        # Reading the conversation raises the same error, which is reported then.
        return directories


def select_newest_copy(
    directories: Sequence[ConversationDirectory], *file_names: str
) -> ConversationDirectory:
    """Return the copy that JP reads `file_names` from: the newest, or in a tie the user-local."""
    if len(directories) == 1:
        return directories[0]

    def get_modified_time(directory: ConversationDirectory) -> int:
        signatures = (files.get_file_signature(directory.path / name) for name in file_names)
        return max((signature.mtime_ns for signature in signatures if signature), default=-1)

    return max(directories, key=get_modified_time)


class StorageRoots:
    """A project's `.jp` directory, and the user-local root that all its clones share."""

    def __init__(self, project: Project) -> None:
        self.project = project
        self._local_roots_directory = project.user_directories.jp_data / "workspace"
        self._cached_candidates: tuple[files.FileSignature | None, list[Path]] = None, []
        self._cached_listings: dict[str, tuple[files.FileSignature, DirectoriesById]] = {}

    def find_local_root(self) -> Path | None:
        """Return the user-local root, if JP has created one. jp-review never creates it."""
        if len(candidates := self._list_local_candidates()) < 2:
            return candidates[0] if candidates else None
        expected_name = f"{self.project.workspace.parent.name}-{self.project.workspace_id}"
        exact_matches = [path for path in candidates if path.name == expected_name]
        return max(exact_matches or candidates, key=lambda path: path.stat().st_mtime_ns)

    def _list_local_candidates(self) -> list[Path]:
        """Return every user-local root that is named after the project's workspace ID."""
        if self.project.directory is None or (workspace_id := self.project.workspace_id) is None:
            return []
        if (signature := files.get_file_signature(self._local_roots_directory)) is None:
            return []
        cached_signature, candidates = self._cached_candidates
        if cached_signature != signature:
            is_settled = signature.is_stable
            candidates = [
                Path(entry.path)
                for entry in files.list_directory(self._local_roots_directory)
                if (entry.name == workspace_id or entry.name.endswith(f"-{workspace_id}"))
                and entry.is_dir()
            ]
            self._cached_candidates = signature if is_settled else None, candidates
        return candidates

    def list_roots(self) -> list[Path]:
        """Return the user-local root, if there is one, and then the checkout's."""
        return [
            root for root in (self.find_local_root(), self.project.workspace) if root is not None
        ]

    def list_all_directories(self) -> DirectoriesById:
        """Return the live and archived directories of every conversation, even incomplete ones."""
        directories_by_id: DirectoriesById = defaultdict(list)
        for root in self.list_roots():
            for subdirectory in (LIVE, ARCHIVE):
                for conversation_id, directories in self._scan_subdirectory(
                    root, subdirectory
                ).items():
                    directories_by_id[conversation_id] += directories
        return dict(directories_by_id)

    def list_directories(
        self, conversation_id: str, subdirectories: Sequence[str] = (LIVE, ARCHIVE)
    ) -> list[ConversationDirectory]:
        """Return the directories of `conversation_id` in `subdirectories` of each root."""
        listings = (
            self._scan_subdirectory(root, subdirectory)
            for root in self.list_roots()
            for subdirectory in subdirectories
        )
        return [*listing.get(conversation_id, ()) for listing in listings]

    def has_deleted(self, conversation_id: str) -> bool:
        """Return whether a user-local root exists, and no root or trash has `conversation_id`."""
        roots = self._list_local_candidates()
        return bool(roots) and not any(
            conversation_id in self._scan_subdirectory(root, subdirectory)
            for root in (*roots, self.project.workspace)
            for subdirectory in (LIVE, ARCHIVE, TRASH)
        )

    def _scan_subdirectory(self, root: Path, subdirectory: str) -> DirectoriesById:
        """Return the conversation directories in `root / subdirectory`, cached until it changes."""
        key = f"{root}/{subdirectory}"
        if (signature := files.get_file_signature(key)) is None:
            return {}
        cached_signature, cached_listing = self._cached_listings.get(key, (None, {}))
        if cached_signature == signature:
            return cached_listing
        parent = root / subdirectory
        is_settled, is_local = signature.is_stable, root != self.project.workspace
        listing = defaultdict(list)
        for entry in files.list_directory(parent):
            if (conversation_id := parse_directory_id(entry.name)) and entry.is_dir():
                listing[conversation_id].append(
                    ConversationDirectory(
                        parent / entry.name, root, is_local, subdirectory == ARCHIVE
                    )
                )
        if is_settled:
            self._cached_listings[key] = signature, listing
        return listing
