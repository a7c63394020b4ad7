"""Removes all the notes of one author, such as a version of a judge."""

from jp_review.core.errors import NotFoundError
from jp_review.core.text import format_single_line
from jp_review.notes.changes import Remove
from jp_review.project import Project
from jp_review.reports.index.index import Index
from jp_review.services.results import Progress, WithWarnings
from jp_review.store.bulk_save import SaveJob


def build_removal_jobs(
    project: Project, author: str, progress: Progress | None
) -> WithWarnings[list[SaveJob]]:
    """Return a save for each source with notes by `author`, or raise `NotFoundError`.

    Superseded notes are included, since they would otherwise become current again.
    """
    index, jobs, authors, warnings = Index(project, progress), [], set[str](), []
    for conversation in index.iter_conversations("notes"):
        if error := conversation.note_summary.error:
            warnings.append(f"Skipped: {error}")
        note_set = conversation.read_notes()
        notes = note_set.notes if note_set else ()
        authors.update(note.by for note in notes if note.by)
        if changes := [Remove(note.id, note.record) for note in notes if note.by == author]:
            jobs.append(SaveJob(conversation.source, changes))
    if not jobs:
        hint = f"The authors are: {format_single_line(', '.join(sorted(authors)), 600)}."
        raise NotFoundError(f"No note is by “{author}”.", hint if authors else "")
    return WithWarnings(jobs, [*warnings, *index.problems])
