"""SQL and statistics over all conversations."""

from collections.abc import Collection
from functools import partial
from pathlib import Path

from jp_review.core import files
from jp_review.core.errors import InvalidInputError
from jp_review.core.text import truncate_messages
from jp_review.notes.filters import Filter
from jp_review.project import Project
from jp_review.reports.conversation_rows import describe_omitted_notes
from jp_review.reports.index.index import Index
from jp_review.reports.stats.counted_notes import CountedNote, load_counted_notes
from jp_review.reports.stats.counts import NOTE_GROUPINGS, SchemaNotes, group_by_schema
from jp_review.reports.stats.trials import find_root, read_group_name
from jp_review.services.note_lists import NoteSelector, validate_filter
from jp_review.services.results import Progress, WithWarnings
from jp_review.services.selection import iter_matching, parse_filter
lazy from jp_review.reports.sql import QueryResult
lazy from jp_review.reports.sql_views import QueryRunner


def run_query(
    project: Project, sql: str, terms: str, progress: Progress | None
) -> WithWarnings[QueryResult]:
    """Run `sql` over the conversations that match the filter `terms`."""
    index = Index(project, progress)
    term_filter = parse_filter(index, terms)
    with (
        files.translate_os_errors("run the query"),
        index.database.create_scratch_directory() as scratch,
    ):
        runner = QueryRunner(
            project, partial(iter_matching, index, term_filter), sql, Path(scratch)
        )
        result = runner.run_query()
    return WithWarnings(
        result, list(dict.fromkeys([*term_filter.hints, *index.problems, *runner.warnings]))
    )


def _assign_groups(index: Index, notes: list[CountedNote], grouping: str) -> None:
    """Store in `notes` the label `grouping` of their trials. Raise if no conversation has it."""
    listed = index.conversations_by_id
    names = {
        owner: read_group_name(find_root(listed[owner], listed), grouping) if owner else None
        for owner in {note.conversation_id for note in notes}
    }
    others = (read_group_name(c, grouping) for c in listed.values() if c.listed.is_conversation)
    if not any(names.values()) and not any(others):
        raise InvalidInputError(
            f"`by` must be one of {', '.join(NOTE_GROUPINGS)}, or a label or attribute of a "
            f"conversation, got {grouping!r}."
        )
    for note in notes:
        note.groups[grouping] = names[note.conversation_id]


def group_notes_by_schema(
    project: Project,
    only: Filter | str | None,
    progress: Progress | None,
    judge: str | None = None,
    *,
    groupings: Collection[str] = (),
) -> WithWarnings[list[SchemaNotes]]:
    """Return the notes that statistics count: those that `only` shows, by anyone or `judge`.

    `groupings` are what they will be grouped by: `NOTE_GROUPINGS`, labels or attributes.
    """
    only, index = validate_filter(only, project.get_schema_registry()), Index(project, progress)
    selector = NoteSelector(only, parse_filter(index, only.terms))
    conversations = [
        conversation
        for conversation in index.iter_conversations("notes")
        if conversation.listed.has_notes
    ]
    notes = [
        note
        for note in load_counted_notes(conversations, selector.only)
        if judge in (None, note.judge)
    ]
    if not selector.terms.is_empty:
        selected = (
            *selector.add_notes(c, note_set) for c in conversations if (note_set := c.read_notes())
        )
        keys = {(note.conversation, note.id, note.changed_at) for note in selected}
        notes = [note for note in notes if (note.conversation_id, note.id, note.changed) in keys]
    for grouping in set(groupings).difference(NOTE_GROUPINGS):
        _assign_groups(index, notes, grouping)
    registries = [
        owner.get_schema_registry()
        for owner in dict.fromkeys([project, *(c.project for c in conversations)])
    ]
    warnings = (
        *selector.terms.hints,
        *index.problems,
        *describe_omitted_notes(conversations),
        *truncate_messages(index.replaced_runs),
    )
    return WithWarnings(group_by_schema(registries, notes), list(warnings))
