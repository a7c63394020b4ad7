"""Copies notes to a fork, and moves them from a row's earlier version to its new one."""

from jp_review.core.errors import InvalidInputError
from jp_review.project import Project
from jp_review.services.results import Progress, WithWarnings, attach_to_errors
from jp_review.sources import catalog
from jp_review.sources.base import Source
lazy from jp_review.reports.index.index import Index
lazy from jp_review.store.note_store import NoteStore
lazy from jp_review.store.note_transfer import TransferResult, copy_notes, move_notes
lazy from jp_review.store.replaced_runs import list_related_replaced_runs, list_replaced_runs

__all__ = ["list_related_replaced_runs", "move_notes"]


def describe_replaced_runs(project: Project, *, with_commands: bool = True) -> list[str]:
    """Return a message for each annotated run that the files last listed no longer have."""
    runs = list_replaced_runs(catalog.list_replaced(project))
    return [
        run.format_summary_with_commands() if with_commands else run.format_summary()
        for run in runs
    ]


def describe_earlier_versions(source: Source) -> list[str]:
    """Return a message for each annotated run that `source` has replaced in its file."""
    runs = list_replaced_runs(source.list_earlier_versions())
    return [run.format_summary_with_commands() for run in runs]


def list_replaced_sources(
    project: Project, progress: Progress | None
) -> WithWarnings[list[Source]]:
    """Return the annotated runs whose rows have changed or are no longer in their files."""
    index = Index(project, progress)
    # Reading an annotated conversation records whether its file still has it.
    list(index.update_conversations(index.list_conversations(), ["notes"]))
    return WithWarnings(catalog.list_replaced(project), index.problems)


def carry_project_notes(
    project: Project, progress: Progress | None
) -> WithWarnings[list[TransferResult]]:
    """Move the notes of every changed row to its new version."""
    sources, warnings = list_replaced_sources(project, progress)
    runs = list_replaced_runs(source.copy_without_cache() for source in sources)
    with attach_to_errors(warnings):
        results = [
            move_notes(NoteStore(run.source), NoteStore(run.replacement), warnings)
            for run in runs
            if run.replacement
        ]
    return WithWarnings(results, warnings)


def carry_notes(origin: NoteStore, destination: NoteStore | None) -> WithWarnings[TransferResult]:
    """Copy the notes that resolve in `destination`; or move those of a replaced row."""
    source, is_replaced = origin.source, origin.source.is_replaced()
    if destination is None:
        if not is_replaced or (replacement := source.find_replacement()) is None:
            raise InvalidInputError(
                f"No row has replaced {source.id}.", "Name the conversation to carry to."
            )
        destination = NoteStore(replacement)
    is_move = is_replaced and destination.source.id != source.id
    is_exposing = source.read_info().is_private and not destination.source.read_info().is_private
    if is_exposing and not is_move:
        raise InvalidInputError(
            f"{source.id} is private and {destination.source.id} is not, so its notes would reach "
            "the workspace."
        )
    transfer_notes = move_notes if is_move else copy_notes
    with attach_to_errors([]) as warnings:
        return WithWarnings(transfer_notes(origin, destination, warnings), warnings)


def fork_conversation(
    store: NoteStore, first: int | None, last: int | None, title: str | None
) -> WithWarnings[TransferResult]:
    """Copy a conversation, or its `first` and `last` turns, with the notes that still resolve."""
    with attach_to_errors([]) as warnings, store.source.create_fork(first, last, title) as fork:
        return WithWarnings(copy_notes(store, NoteStore(fork), warnings), warnings)
