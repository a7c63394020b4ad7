"""Locating the directories of a JP conversation and reading its `metadata.json`."""

from contextlib import suppress
from typing import Self

from jp_review.core import exact_json, files
from jp_review.core.errors import InvalidInputError, NotFoundError, ReviewError
from jp_review.core.exact_json import Json
from jp_review.core.text import escape_control_characters
from jp_review.core.times import format_local_time, parse_instant
from jp_review.sources.base import ConversationInfo, Source
from jp_review.sources.interfaces.metadata import ResumeCommand
from jp_review.sources.jp.directories import (
    METADATA_FILE,
    ConversationDirectory,
    StorageRoots,
    filter_complete_copies,
    format_directory_name,
    get_creation_time,
    normalize_id,
    select_newest_copy,
)
lazy from jp_review.sources.jp.metadata_schema import Metadata


class JpMetadataSource(Source):
    """Looks up its directories by ID on every use, since JP renames and moves them.

    If discovery has just found them, `directories` skips the lookup until `copy_without_cache`.
    """

    id: str

    def __init__(
        self,
        roots: StorageRoots,
        conversation_id: str,
        directories: list[ConversationDirectory] | None = None,
    ) -> None:
        super().__init__(roots.project, conversation_id)
        self._roots, self._known_directories = roots, directories

    def copy_without_cache(self) -> Self:
        return type(self)(self._roots, self.id)

    def matches_id(self, name: str) -> bool:
        return normalize_id(name) == self.id

    def build_resume_command(self) -> ResumeCommand | None:
        directory = str(self.project.directory) if self.project.directory else None
        return ResumeCommand(["jp", "query", f"--id={self.id}"], directory)

    def _list_directories(self) -> list[ConversationDirectory]:
        """Return all directories that are named after the conversation, even incomplete ones."""
        # Retry once: a scan can miss a directory that is moving into or out of the archive.
        return (
            self._known_directories
            or self._roots.list_directories(self.id)
            or self._roots.list_directories(self.id)
        )

    def _list_copies(
        self, directories: list[ConversationDirectory] | None = None
    ) -> list[ConversationDirectory]:
        """Return the complete copies, user-local first. Raises `NotFoundError` if none."""
        if not (copies := filter_complete_copies(directories or self._list_directories())):
            raise NotFoundError(f"The conversation {self.id} does not exist, or no longer does.")
        return copies

    def read_info(self) -> ConversationInfo:
        created_at = get_creation_time(self.id)
        info = ConversationInfo(self.id, self.id, created_at, agent="jp")
        try:
            copies = self._list_copies()
            info = info._replace(
                title=escape_control_characters(copies[0].path.name),
                path=escape_control_characters(str(copies[-1].path)),
                is_private=all(directory.is_local for directory in copies),
                is_archived=all(directory.is_archived for directory in copies),
            )
            metadata = read_metadata(copies)
        except ReviewError as cause:
            return info._replace(error=cause.message)
        return info._replace(
            title=exact_json.to_text(metadata.get("title") or info.title),
            last_active=parse_instant(metadata.get("last_activated_at")) or created_at,
            is_pinned=bool(metadata.get("pinned_at")),
        )

    def is_listing_current(self) -> bool:
        return bool(filter_complete_copies(self._list_directories()))

    def read_labels(self) -> dict[str, Json]:
        labels: dict[str, Json] = self._read_validated_field("labels") or {}
        return labels

    def get_expiry_notice(self) -> str | None:
        if (expires := parse_instant(self._read_validated_field("expires_at"))) is None:
            return None
        return (
            f"JP deletes this conversation, and its notes, after {format_local_time(expires)}. "
            "`jp-review fork` makes a copy that stays."
        )

    def _read_validated_field(self, key: str) -> Json:
        """Return the value of `key` in `metadata.json`; None if it is absent or invalid."""
        with suppress(ReviewError):
            metadata = read_metadata(self._list_copies())
            # Most conversations lack `key`, which avoids the slow import of pydantic.
            if metadata.get(key):
                return getattr(Metadata.model_validate(metadata), key)
        return None


def read_metadata(copies: list[ConversationDirectory]) -> dict[str, Json]:
    """Return the most recently modified `metadata.json` of `copies`; empty if there is none."""
    path = select_newest_copy(copies, METADATA_FILE).path / METADATA_FILE
    contents = files.read_file(path)
    value = exact_json.parse_document(contents.data, path) if contents.signature else {}
    if not isinstance(value, dict):
        raise InvalidInputError(f"{path} must hold a JSON object, got {type(value).__name__}.")
    return value


def list_siblings(
    copies: list[ConversationDirectory], *, is_local: bool
) -> list[ConversationDirectory]:
    """Return the copies in one parent directory of one root, with the one that JP keeps first.

    A git merge of two title changes leaves two. JP's next save keeps the one named after the title.
    """
    in_root = [directory for directory in copies if directory.is_local == is_local]
    siblings = [
        directory for directory in in_root if directory.is_archived == in_root[0].is_archived
    ]
    if len(siblings) > 1:
        with suppress(ReviewError):
            number = siblings[0].path.name.partition("-")[0]
            expected_name = format_directory_name(number, read_metadata(copies).get("title"))
            siblings.sort(key=lambda directory: directory.path.name != expected_name)
    return siblings
