"""Builds the task grid from the app's index."""

from collections.abc import Sequence

from jp_review.services.metrics import build_trials
from jp_review.services.task_grid import TaskGrid
from jp_review.tui.context import AppContext


def load_task_grid(
    context: AppContext, filter_text: str = "", compared_runs: Sequence[str] = ()
) -> TaskGrid:
    """Return the grid of the conversations that match `filter_text`. Call it in a thread."""
    index = context.index
    conversations = [c for c in index.list_conversations() if c.listed.is_conversation]
    # Without the label `task`, the task is the first prompt, which only the index has.
    list(index.iter_updated([c for c in conversations if "task" not in c.labels], ["summary"]))
    if filter_text:
        terms = index.parse_filter(
            filter_text, is_blind=context.is_blind, conversations=conversations
        )
        updated = index.iter_updated(conversations, terms.parts)
        conversations = list(filter(terms.matches_conversation, updated))
    return TaskGrid(build_trials(conversations).value, compared_runs)
