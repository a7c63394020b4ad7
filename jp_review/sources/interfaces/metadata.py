"""Identifying and describing a conversation without reading its entries."""

from functools import cached_property
from pathlib import Path
from typing import NamedTuple, Self

from jp_review.core.exact_json import Json
from jp_review.project import Project


class ConversationInfo(NamedTuple):
    """The metadata of a conversation that is available without reading its entries."""

    id: str
    title: str
    last_active: int = 0
    is_private: bool = False
    is_archived: bool = False
    is_pinned: bool = False
    error: str | None = None
    agent: str = ""
    parent: str | None = None
    """The ID of the conversation that started this one, or that it was forked from."""
    own_id: str | None = None
    """The ID that the agent itself uses, if it differs from `id`."""
    path: str | None = None
    position: int = 0
    """The index of the conversation in its file."""


class ResumeCommand(NamedTuple):
    arguments: list[str]
    directory: str | None
    """The directory to run it in, if that is known."""


class MetadataSource:
    """The ID and metadata of a conversation. Every other interface extends this one."""

    def __init__(self, project: Project, conversation_id: str | None) -> None:
        self.project = project
        self.id = conversation_id

    def copy_without_cache(self) -> Self:
        """Return a source for the same conversation that has no cached file contents."""
        return self

    @cached_property
    def key(self) -> Path:
        """The relative path that identifies the conversation in the user's directories."""
        return Path(self.project.storage_key, self.id or "project")

    def matches_id(self, name: str) -> bool:
        """Return whether `name` is the conversation's ID, in any current or former spelling."""
        return name == self.id

    def read_info(self) -> ConversationInfo:
        """Return the metadata. Never raises: a read failure is reported in the `error` field."""
        return ConversationInfo(self.id or "", f"{self.id} (not in this checkout)")

    def is_listing_current(self) -> bool:
        """Return whether listing the project again would find this conversation in its files."""
        return False

    def read_labels(self) -> dict[str, Json]:
        """Return the labels that the agent or the evaluation stored with the conversation."""
        return {}

    def build_resume_command(self) -> ResumeCommand | None:
        """Return the command that resumes the session; for a subagent, its parent's."""
        return None

    def get_expiry_notice(self) -> str | None:
        """Return a warning if the agent is scheduled to delete the conversation and its notes."""
        return None
