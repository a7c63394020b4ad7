"""The heading of the results screen, and the text that replaces an empty list."""

from jp_review.core.text import format_count, format_single_line
from jp_review.layout.text.runs import make_ui_run
from jp_review.tui.context import AppContext
from jp_review.tui.screens.results.state import ResultListState
from jp_review.tui.widgets.bars import Heading


def build_results_heading(
    state: ResultListState, count: int, index: int, context: AppContext
) -> Heading:
    """Return the heading for a list of `count` results with the cursor at `index`."""
    provider, reader = state.reader.provider, state.reader
    set_aside_count = state.set_aside_count
    facts = [
        format_count(count - set_aside_count, provider.noun)
        + (" or more" if reader.is_truncated else "")
    ]
    facts += [f"{set_aside_count:,} set aside"] if set_aside_count else []
    facts += [f"{state.labelled_count:,} labelled by you"] if state.labelled_count else []
    badge_conditions = {
        (f"/ {format_single_line(provider.query, 30)}", "badge"): bool(provider.query),
        ("labelled hidden", "badge"): state.hides_labelled,
        (f"● {len(state.marked):,} marked", "new"): bool(state.marked),
        (reader.progress, "faint"): bool(reader.progress),
        ("◌ blind", "warning"): context.is_blind,
        (f"{index + 1:,} of {count:,}", "title"): count > 0,
    }
    badges = [make_ui_run(*badge) for badge, applies in badge_conditions.items() if applies]
    return Heading(provider.title, tuple(facts), tuple(badges), index / max(1, count - 1))


def get_empty_text(state: ResultListState, context: AppContext) -> str:
    """Return the text that explains why the list is empty."""
    get_label, provider = context.keymap.get_label, state.reader.provider
    if state.query_error:
        return state.query_error.replace("`", "'")
    if provider.reloads_on_query and not provider.query:
        return "Type to search every conversation. `failed:` alone lists the failed steps."
    if state.reader.progress:
        return "Reading…"
    if state.match_count:
        return f"You have labelled them all. `{get_label('unlabelled')}` shows them again."
    if provider.query and provider.reloads_on_query:
        return "Nothing matches."
    if provider.query:
        return f"No {provider.noun} matches. `{get_label('cancel')}` clears the filter."
    return f"No notes yet. In a conversation, select some text and press `{get_label('annotate')}`."
