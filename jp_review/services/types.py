"""The types from lower layers that services take and return, for front ends to hold."""

lazy from jp_review.reports.index.conversation import IndexedConversation
lazy from jp_review.sources.base import ConversationInfo, ProjectSource, Source
lazy from jp_review.sources.watcher import FileChanges
lazy from jp_review.store.bulk_save import SaveJob, SaveOutcome
lazy from jp_review.store.drafts_and_bookmarks import Bookmark, Draft
lazy from jp_review.store.note_store import NoteStore, SaveResult
lazy from jp_review.store.note_transfer import TransferResult
lazy from jp_review.store.replaced_runs import ReplacedRun
lazy from jp_review.store.sharing import ShareResult

__all__ = [
    "Bookmark",
    "ConversationInfo",
    "Draft",
    "FileChanges",
    "IndexedConversation",
    "NoteStore",
    "ProjectSource",
    "ReplacedRun",
    "SaveJob",
    "SaveOutcome",
    "SaveResult",
    "ShareResult",
    "Source",
    "TransferResult",
]  # fmt: skip
