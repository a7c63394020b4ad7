"""Publishes a conversation's private notes, and a log's transcript, to the checkout."""

from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from jp_review.anchors.resolution import is_resolvable
from jp_review.core import files
from jp_review.core.errors import ConflictError, StorageError, UnresolvedError
from jp_review.core.text import format_count, format_single_line
from jp_review.notes.changes import Change, Share, Withdraw
from jp_review.notes.conversation_state import ConversationState
from jp_review.notes.note import Note
from jp_review.notes.pending_changes import PendingChanges
from jp_review.notes.publication_guard import MissingTextError, PublicationGuard, UnpublishableError
from jp_review.notes.record import Record
from jp_review.redaction.redactor import RedactionPolicy, format_counts
from jp_review.sources.base import Publication
from jp_review.store.git_setup import install_merge_driver
from jp_review.store.note_store import NoteStore
from jp_review.transcript.entry_ids import Aliases
from jp_review.transcript.transcript import Transcript


class SharePlan(NamedTuple):
    """What a share does. `publication` is None for a JP conversation, which JP shares."""

    publication: Publication | None
    shares: list[Share]
    withdrawals: list[Withdraw]
    private_reasons: dict[str, str]
    """By note ID, why a note stays or becomes private."""


class ShareResult(NamedTuple):
    notes: list[Note]
    """The notes that were shared, or that would be without `dry_run`."""
    messages: list[str]
    changes_transcript: bool


def share_notes(
    store: NoteStore,
    note_ids: Sequence[str] | None,
    policy: RedactionPolicy,
    *,
    dry_run: bool = False,
) -> ShareResult:
    """Share the notes with `note_ids`; for None, all current private notes.

    Raises:
        UnresolvedError: If the checkout lacks the text of a note in `note_ids`.
        ConflictError: If such a note has a secret, or the conversation cannot be shared.
    """
    source, policy = store.source, store.source.extend_policy(policy)
    # Planning can take seconds and writes nothing, so it holds no lock.
    state = store.load_state()
    plan = _build_share_plan(store, state, note_ids, policy)
    messages, publication = _describe_plan(plan, dry_run=dry_run), plan.publication
    changes_transcript = bool(
        publication and (publication.new_entry_count or publication.is_rewrite)
    )
    if not dry_run:
        if publication is not None:
            store.run_locked("share", publication.write)
            with suppress(StorageError):
                # Two people who share one conversation both add its annotation files.
                if changed := install_merge_driver(source.project, subdirectory="transcripts"):
                    messages.append(
                        f"So that git can merge the notes, this was set: {', '.join(changed)}."
                    )
        saves: list[Sequence[Change]] = [plan.withdrawals, plan.shares]
        for changes in filter(None, saves):
            state, _, notices = store.save(changes)
            messages += notices
    for earlier in source.list_earlier_versions():
        # The shared snapshot of a row must lose the text that was edited out of the row.
        if not earlier.read_info().is_private:
            messages += share_notes(NoteStore(earlier), [], policy, dry_run=dry_run).messages
    withdrawn_ids = {change.id for change in plan.withdrawals}
    notes = [state.get_note(change.id) for change in plan.shares if change.id not in withdrawn_ids]
    return ShareResult(notes, messages, changes_transcript)


def _build_share_plan(
    store: NoteStore,
    state: ConversationState,
    note_ids: Sequence[str] | None,
    policy: RedactionPolicy,
) -> SharePlan:
    """Return what sharing `note_ids` would publish and withdraw, without writing anything."""
    source, known = store.source, state.known
    for note_id in note_ids or ():
        PendingChanges(known).require_record(note_id)
    named_notes = [state.get_note(note_id) for note_id in note_ids or ()]
    publication = source.plan_publication(policy)
    # After the shared directory was deleted, its notes still count as shared.
    is_first_share = publication is not None and not known.has_checkout
    candidates = state.current if note_ids is None else named_notes
    notes = [note for note in candidates if note.private]
    notes += (note for note in state.notes if is_first_share and not note.private)
    if notes and publication is None and not known.has_checkout:
        raise ConflictError(
            "This checkout does not hold the conversation, so it cannot hold its notes.",
            "Share the conversation first, or change to a branch that has it.",
        )
    guard = PublicationGuard(
        lambda: state.transcript,
        (lambda: publication.transcript) if publication else source.read_checkout_transcript,
        lambda: policy,
    )
    plan = SharePlan(publication, [], [], {})
    if publication is not None and known.has_checkout:
        outdated_ids = _find_outdated_notes(
            state, source.read_checkout_transcript(), publication, guard
        )
        plan.withdrawals.extend(map(Withdraw, outdated_ids))
        notes += (state.by_id[note_id] for note_id in outdated_ids if note_id in state.by_id)
    for note in notes:
        history = known.get_history(note.id)
        try:
            guard.check_author(note.by)
            record = guard.adapt_record(note.record, history.aliases)
        except UnpublishableError as error:
            if note in named_notes:
                error_type = (
                    UnresolvedError if isinstance(error, MissingTextError) else ConflictError
                )
                raise error_type(f"The note {note.id} stays private: {error.message}.") from None
            plan.private_reasons[note.id] = error.message
        else:
            plan.shares.append(Share(history.create_arrival_line(record), note.record))
    return plan


def _find_outdated_notes(
    state: ConversationState,
    old_transcript: Transcript,
    publication: Publication,
    guard: PublicationGuard,
) -> list[str]:
    """Return the notes of which the checkout has a version with a secret or with removed text."""
    checkout = state.known.authoritative

    def is_outdated(record: Record, aliases: Aliases) -> bool:
        try:
            guard.check_data(record)
        except UnpublishableError:
            return True
        return any(
            is_resolvable(old_transcript, address, aliases)
            and not is_resolvable(publication.transcript, address, aliases)
            for address in (record.target, *record.evidence)
            if address
        )

    outdated_ids = []
    for note_id in {**checkout.records, **checkout.lines}:
        lines = checkout.lines.get(note_id, ())
        records = [
            checkout.records.get(note_id),
            *(r for line in lines for r in (line.before, line.after)),
        ]
        versions = {record.version: record for record in records if record}
        aliases = state.known.get_history(note_id).aliases
        if any(is_outdated(record, aliases) for record in versions.values()):
            outdated_ids.append(note_id)
    return outdated_ids


def _describe_plan(plan: SharePlan, *, dry_run: bool) -> list[str]:
    """Return messages on what `plan` copies, redacts and keeps private."""
    messages = []
    if (publication := plan.publication) is not None:
        title, directory = (
            format_single_line(publication.title, 40),
            files.format_path(publication.directory),
        )
        if publication.new_entry_count:
            entries = format_count(publication.new_entry_count, "entry", "entries")
            messages.append(
                f"{'Would copy' if dry_run else 'Copied'} {entries} of “{title}”, with all prompts "
                f"and tool output, to {directory}."
            )
        if publication.is_rewrite:
            messages.append(
                f"{'Would rewrite' if dry_run else 'Rewrote'} {directory} without text that was "
                "removed or redacted since. Earlier commits keep that text in git history."
            )
        if publication.redaction_counts:
            counts = format_counts(publication.redaction_counts)
            messages.append(f"{'Would redact' if dry_run else 'Redacted'} {counts}.")
        if publication.is_log_missing and publication.new_entry_count:
            messages.append("The log is gone, so this is its text as jp-review last read it.")
    withdrawn_ids = {change.id for change in plan.withdrawals}
    for note_id, reason in plan.private_reasons.items():
        verb = (
            "leaves the checkout and is private again"
            if note_id in withdrawn_ids
            else "stays private"
        )
        messages.append(f"The note {note_id} {verb}: {reason}.")
    return messages
