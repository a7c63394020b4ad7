"""Publishes private notes in the git checkout, and sets up git to merge them."""

from collections.abc import Iterable, Sequence

from jp_review.core.locks import DEFAULT_LOCK_TIMEOUT
from jp_review.sources.base import Source
lazy from jp_review.store.git_setup import install_merge_driver, merge_files
lazy from jp_review.store.note_store import NoteStore
lazy from jp_review.store.sharing import ShareResult, share_notes

__all__ = ["install_merge_driver", "merge_files"]


def share_conversation(
    source: Source,
    note_ids: Sequence[str],
    *,
    redact: bool | Iterable[str] = True,
    keep_removed: bool = False,
    dry_run: bool = False,
    lock_timeout: float = DEFAULT_LOCK_TIMEOUT,
) -> ShareResult:
    """Share the notes `note_ids`, or all if that is empty, with the text that they need."""
    # A new reading, since an edit in the middle of a log can escape an incremental one.
    store = NoteStore(source.copy_without_cache(), lock_timeout)
    policy = source.project.build_redaction_policy(redact, keep_removed=keep_removed)
    return share_notes(store, list(note_ids) or None, policy, dry_run=dry_run)
