"""Review and annotate the transcripts of LLM agents. Start with `Workspace`."""

from jp_review.version import __version__ as __version__

# Lazy, so that `--help` need not wait for the whole package.
lazy from jp_review.anchors.targets import Target
lazy from jp_review.api.conversation import Conversation
lazy from jp_review.api.entries import Entry
lazy from jp_review.api.workspace import Workspace
lazy from jp_review.core.errors import (
    ConflictError,
    InvalidInputError,
    NotFoundError,
    ReviewError,
    StorageError,
)
lazy from jp_review.notes.filters import Filter
lazy from jp_review.notes.note import Note
lazy from jp_review.reports.filtering.entries import EntryFilter

__all__ = [
    "ConflictError", "Conversation", "Entry", "EntryFilter", "Filter", "InvalidInputError",
    "NotFoundError", "Note", "ReviewError", "StorageError", "Target", "Workspace",
]  # fmt: skip
