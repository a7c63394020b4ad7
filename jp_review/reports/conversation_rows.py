"""Every conversation, in one row each."""

from collections.abc import Iterable, Iterator

from jp_review.anchors.links import Link
from jp_review.core.exact_json import Json
from jp_review.core.text import format_count
from jp_review.core.times import format_rfc3339
from jp_review.reports.index.conversation import IndexedConversation
lazy from jp_review.store.note_store import format_set_aside_summary

CONVERSATION_COLUMNS = {
    "id": "VARCHAR",
    "title": "VARCHAR",
    "last_activated_at": "TIMESTAMP",
    "turns": "INTEGER",
    "entries": "INTEGER",
    "notes": "INTEGER",
    "model": "VARCHAR",
    "private": "BOOLEAN",
    "archived": "BOOLEAN",
    "labels": "JSON",
    "error": "VARCHAR",
    "agent": "VARCHAR",
    "parent": "VARCHAR",
    "path": "VARCHAR",
    "input_tokens": "BIGINT",
    "output_tokens": "BIGINT",
    "link": "VARCHAR",
    "project": "VARCHAR",
    "branch": "VARCHAR",
    "failures": "INTEGER",
    "duration": "DOUBLE",
    "cost": "DOUBLE",
    "stale_checks": "INTEGER",
    "attributes": "JSON",
}


def build_conversation_row(conversation: IndexedConversation) -> dict[str, Json]:
    """Return the columns of `CONVERSATION_COLUMNS` other than `attributes`."""
    info, summary, notes = conversation.info, conversation.summary, conversation.note_summary
    usage, totals = summary.usage.values(), conversation.compute_totals()
    try:
        last_active = format_rfc3339(info.last_active)
    except OverflowError:
        last_active = None
    return {
        "id": info.id,
        "title": info.title,
        "last_activated_at": last_active,
        "turns": summary.turns,
        "entries": summary.entries,
        "notes": notes.notes,
        "model": summary.model,
        "private": info.is_private,
        "archived": info.is_archived,
        "labels": conversation.labels,
        "error": summary.error or notes.error or info.error,
        "agent": info.agent,
        "parent": info.parent,
        "path": info.path,
        "input_tokens": sum(tokens.total_input for tokens in usage) if usage else None,
        "output_tokens": sum(tokens.output for tokens in usage) if usage else None,
        "link": str(Link(info.id)),
        "project": conversation.listed.project_directory,
        "branch": summary.branches[-1] if summary.branches else None,
        "failures": summary.failures,
        "duration": totals.duration,
        "cost": totals.cost,
        "stale_checks": totals.stale_checks,
    }


def describe_omitted_notes(conversations: Iterable[IndexedConversation]) -> Iterator[str]:
    """Yield a warning for each thing that an answer about the notes of `conversations` omits."""
    summaries = [
        conversation.note_summary for conversation in conversations if conversation.listed.has_notes
    ]
    for summary in summaries:
        yield from (*summary.problems, *summary.skipped)
        if summary.error:
            yield f"Skipped: {summary.error}"
    if detached := sum(summary.detached for summary in summaries):
        yield (
            f"{format_count(detached, 'detached note')} not counted; see `jp-review list "
            "--detached`."
        )
    if set_aside := sum(len(summary.set_aside) for summary in summaries):
        yield format_set_aside_summary(set_aside)
