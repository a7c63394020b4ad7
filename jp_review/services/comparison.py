"""Compares two runs, each of which the user names by a path or by its `run` label."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from pathlib import Path

from jp_review.core.errors import InvalidInputError, NotFoundError
from jp_review.core.text import format_single_line
from jp_review.project import Project
from jp_review.reports.index.conversation import IndexedConversation
from jp_review.reports.index.index import Index
from jp_review.reports.stats.comparison_report import Comparison, NamedRun, build_comparison
from jp_review.reports.stats.trials import TrialSet, build_natural_key, find_root, read_run
from jp_review.services.metrics import build_trials, require_metric, select_for_trials
from jp_review.services.results import Progress, WithWarnings, attach_to_errors

_MAX_LISTED_RUN_COUNT = 10


def compare_named_runs(
    project: Project,
    names: tuple[str | Path, str | Path],
    terms: str,
    metric: str | None,
    pair_by: str | None,
    progress: Progress | None,
) -> WithWarnings[Comparison]:
    """Compare the conversations of A and B in `names` that match the filter `terms`.

    A name is a run of the project's `from_paths`, else a path, else a run of the project.
    """
    warnings: list[str] = []
    listed: dict[str | None, IndexedConversation] = {}

    @cache
    def select_scope(path: Path | None) -> tuple[list[IndexedConversation], set[str | None]]:
        """Return the matches in `path`, or for None in the project, and the names of all runs."""
        index = Index(project.with_source_path(path) if path else project, progress)
        conversations, messages = select_for_trials(index, terms, [metric, pair_by])
        warnings.extend(messages)
        listed.update(index.conversations_by_id)
        return conversations, set(map(read_run, index.conversations_by_id.values()))

    def select_side(name: str | Path) -> list[IndexedConversation]:
        path = Path(name).expanduser()
        is_path = isinstance(name, Path) or bool(name and path.exists(follow_symlinks=False))
        may_be_run = isinstance(name, str) and (project.from_paths or not is_path)
        if may_be_run and name in select_scope(None)[1]:
            selected = [c for c in select_scope(None)[0] if read_run(c) == name]
        elif is_path:
            selected = select_scope(path)[0]
        else:
            raise _build_unknown_run_error(str(name), select_scope(None)[1])
        if not selected:
            reason = f"that matches the filter “{terms}”" if terms else "in a supported format"
            raise NotFoundError(f"{name} has no conversation {reason}.")
        return selected

    with attach_to_errors(warnings):
        side_a, side_b = map(select_side, names)
        ids_a = {conversation.id for conversation in side_a}
        if any(conversation.id in ids_a for conversation in side_b):
            raise InvalidInputError(
                f"{names[0]} and {names[1]} have conversations in common.",
                "Name two distinct runs.",
            )
        trial_set, omissions = build_trials([*side_a, *side_b], metric, pair_by)
        resolved_metric = require_metric(trial_set)
    trials = trial_set.trials
    comparison = build_comparison(
        resolved_metric,
        NamedRun(str(names[0]), [t for t in trials if t.conversation.id in ids_a]),
        NamedRun(str(names[1]), [t for t in trials if t.conversation.id not in ids_a]),
        _read_tags(listed),
    )
    return WithWarnings(comparison, list(dict.fromkeys([*warnings, *omissions])))


def _build_unknown_run_error(name: str, runs: Iterable[str | None]) -> NotFoundError:
    known = sorted(filter(None, runs), key=build_natural_key)
    shown = ", ".join(map(format_single_line, known[:_MAX_LISTED_RUN_COUNT]))
    return NotFoundError(
        f"“{name}” is neither a path nor the name of a run.",
        f"The runs are: {shown}{', …' if len(known) > _MAX_LISTED_RUN_COUNT else ''}."
        if known
        else "For the name of a run, give its file or directory with --from.",
    )


def _read_tags(listed: Mapping[str | None, IndexedConversation]) -> dict[str, set[str]]:
    """Return the tags of each reviewed trial, with those of its subagents."""
    tags: defaultdict[str, set[str]] = defaultdict(set)
    for conversation in listed.values():
        if conversation.listed.has_notes and conversation.note_summary.notes:
            tags[find_root(conversation, listed).info.id].update(
                tag
                for counts in conversation.note_summary.tags.values()
                for tag, count in counts.items()
                if count
            )
    return tags


def select_run_pair(
    project: Project, trial_set: TrialSet, names: Sequence[str] | None = None
) -> tuple[NamedRun, NamedRun] | None:
    """Return the runs `names`; for None, both runs if there are exactly two that share a task.

    Those are in the order of the project's `from_paths`, and then of their names.
    """
    runs = trial_set.list_runs()
    if names is not None:
        if len(set(names)) != 2 or len(names) != 2:
            raise InvalidInputError(f"`compare` must be two distinct run names, got {names!r}.")
        if unknown := [name for name in names if name not in runs]:
            raise NotFoundError(
                f"No selected conversation is in the run “{unknown[0]}”.",
                f"The runs are: {', '.join(runs[:_MAX_LISTED_RUN_COUNT]) or 'none'}.",
            )
    elif len(runs) != 2:
        return None
    run_a, run_b = (NamedRun(name, trial_set.select_run(name)) for name in names or runs)
    if names is not None:
        return run_a, run_b
    if {trial.task for trial in run_a.trials}.isdisjoint(trial.task for trial in run_b.trials):
        return None

    def find_path_index(run: NamedRun) -> int:
        path = Path(run.trials[0].conversation.info.path or "")
        return next(
            (i for i, root in enumerate(project.from_paths) if path.is_relative_to(root)), 0
        )

    return (run_b, run_a) if find_path_index(run_b) < find_path_index(run_a) else (run_a, run_b)
