"""Counts and renames tags in all conversations."""

from collections import Counter, defaultdict
from typing import NamedTuple

from jp_review.core.errors import ReviewError
from jp_review.notes.changes import RenameTag
from jp_review.notes.tags import get_tag_spellings, parse_tag_name
from jp_review.project import Project
from jp_review.reports.index.conversation import IndexedConversation
from jp_review.reports.index.index import Index
from jp_review.services.note_lists import list_project_notes
from jp_review.services.results import Progress, WithWarnings
from jp_review.store.bulk_save import SaveJob
from jp_review.store.loader import LoadedFiles


class TagCount(NamedTuple):
    tag: str
    notes: int
    conversations: int


def count_tags(
    project: Project, progress: Progress | None = None, judge: str | None = None, terms: str = ""
) -> WithWarnings[list[TagCount]]:
    """Count the tags of the current notes, or those of `judge` or `terms`; most used first."""
    counts: defaultdict[str, Counter[str | None]] = defaultdict(Counter)
    if terms:
        notes, warnings = list_project_notes(project, terms, progress)
        for note in notes:
            for tag in note.tags:
                counts[tag][note.conversation] += 1
    else:
        index, warnings = Index(project, progress), []
        for conversation in index.iter_conversations("notes"):
            summary = conversation.note_summary
            warnings += [f"Skipped: {summary.error}"] if summary.error else []
            for tag, count in (
                *tags.items() for author, tags in summary.tags.items() if judge in (None, author)
            ):
                if count:
                    counts[tag][conversation.id] += count
        warnings += index.problems
    rows = [
        TagCount(tag, owners.total(), len(owners.keys() - {None}))
        for tag, owners in counts.items()
        if owners
    ]
    return WithWarnings(sorted(rows, key=lambda row: (-row.notes, row.tag)), warnings)


def build_rename_jobs(
    project: Project, old: str, new: str, progress: Progress | None = None
) -> WithWarnings[list[SaveJob]]:
    """Return a save for each conversation that has the tag `old`, or cannot be read.

    The warnings are of damaged records, in which the old name may remain.
    """
    change, names, index = (
        RenameTag(old, parse_tag_name(new)),
        get_tag_spellings(old),
        Index(project, progress),
    )
    conversations = [
        conversation for conversation in index.list_conversations() if conversation.listed.has_notes
    ]
    warnings = list(index.problems)

    def can_have_tag(conversation: IndexedConversation) -> bool:
        if "notes" in conversation.summaries and not (summary := conversation.note_summary).error:
            warnings.extend(summary.problems)
            return any(names.intersection(tags) for tags in summary.tags.values())
        # Indexing the notes would take ten times as long, and the save outdates them.
        try:
            loaded = LoadedFiles(conversation.source, conversation.source.get_note_directories())
        except ReviewError:
            return True
        warnings.extend(loaded.problems)
        return any(names.intersection(record.tags) for record in loaded.known.records.values())

    checked = index.update_conversations(conversations, ())
    return WithWarnings([SaveJob(c.source, [change]) for c in checked if can_have_tag(c)], warnings)
