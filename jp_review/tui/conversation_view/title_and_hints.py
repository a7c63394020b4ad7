"""Builds the title bar's heading and the footer's hints for a conversation."""

from collections.abc import Iterator

from jp_review.core.exact_json import Json, to_text
from jp_review.core.text import format_count, format_single_line
from jp_review.layout.text.runs import Run, make_ui_run
from jp_review.tui.conversation_view.state import ConversationViewState
from jp_review.tui.widgets.bars import Heading

_MAX_LABEL_LENGTH = 32
# These identify a conversation. The other labels are outcomes, which are shown first.
_IDENTIFYING_LABELS = ("task", "task_id", "trial", "run", "eval")


def build_conversation_heading(
    state: ConversationViewState, *, is_following: bool, is_blind: bool
) -> Heading:
    transcript, entry = state.page.transcript, state.navigator.cursor.entry
    details = [format_count(state.note_count, "note")] if state.session else []
    details += [f"{len(state.detached_reasons):,} detached"] if state.detached_reasons else []
    details += [f"{state.set_aside_count:,} set aside"] if state.set_aside_count else []
    outcomes, identifiers = format_labels(state.labels)
    # A narrow title bar drops details from the end. Only a warning outranks the first outcome.
    index = len(details) if state.detached_reasons or state.set_aside_count else 0
    details[index:index] = outcomes[:1]
    details += (*outcomes[1:], *identifiers)
    if transcript.turn_count and state.is_complete:
        turn = transcript.get_turn_number(entry)
        compacted = " (compacted)" if turn in transcript.compacted_turns else ""
        details.insert(0, f"turn {turn}/{transcript.turn_count}{compacted}")
    badges = tuple(_iter_badges(state, is_following, is_blind))
    return Heading(
        state.title, (*details, state.source.id or ""), badges, entry / max(1, len(transcript) - 1)
    )


def format_labels(labels: dict[str, Json]) -> tuple[list[str], list[str]]:
    """Return `name=value` for each outcome in `labels`, and for each identifying label."""
    texts = {
        name: format_single_line(f"{name}={to_text(value)}", _MAX_LABEL_LENGTH)
        for name, value in labels.items()
        if name != "task_id" or value != labels.get("task")
    }
    identifiers = [texts.pop(name) for name in _IDENTIFYING_LABELS if name in texts]
    return list(texts.values()), identifiers


def _iter_badges(state: ConversationViewState, is_following: bool, is_blind: bool) -> Iterator[Run]:
    if (verdict := state.own_verdict) is not None:
        yield make_ui_run(verdict.format_label(28), f"note.{verdict.tone.name}")
    first_new = state.page.first_new_entry
    if first_new is not None and state.navigator.cursor.entry < first_new:
        yield make_ui_run(f"↓ {len(state.page.transcript) - first_new:,} new", "new")
    if state.page.folds.only_messages:
        yield make_ui_run("messages only", "badge")
    if is_blind:
        yield make_ui_run("◌ blind", "warning")
    if state.load_error is not None:
        yield make_ui_run("○ stale", "warning")
    elif is_following:
        yield make_ui_run("● following", "live")
    elif state.is_recently_active:
        yield make_ui_run("● live", "faint")


def select_hint_ids(
    state: ConversationViewState, *, in_panel: bool, is_searching: bool
) -> tuple[str, ...]:
    """Return the IDs of the bindings to show in the footer, most useful first."""

    def list_note_actions(*names: str) -> list[str]:
        return [
            name
            for name in ("share", *names)
            if state.focused_item and not state.focused_item.get_disabled_reason(name)
        ]

    if state.target_choice is not None:
        return "select", "sentence", "grow", "search", "cancel"
    if in_panel:
        note_ids = (
            ["open", *list_note_actions("edit", "delete", "reanchor")] if state.focused_item else []
        )
        return *note_ids, "filter", "browse", "switch_pane", "help"
    if state.navigator.selection is not None:
        annotate = ["annotate", "tag"] if state.can_annotate_selection else []
        return *annotate, "grow", "shrink", "copy", "cancel", "help"
    if state.focused_item is not None and state.focused_item.span is None:
        return (
            "next_conversation",
            *list_note_actions("edit", "delete"),
            "undo",
            "sentence",
            "search",
            "help",
        )
    if state.focused_item is not None:
        check = () if state.focused_item.card.author == "you" else ("check",)
        note_ids = list_note_actions(
            "edit", "tag", "to_evidence", "evidence", "delete", *check, "reanchor"
        )
        return *note_ids, "next_note", "undo", "help"
    hits = ("next_hit", "previous_hit") if is_searching else ()
    subagent = ("subagent",) if state.subagent_key else ()
    compare = ("side_by_side",) if "task" in state.labels else ()
    annotation = "sentence", "select", "annotate", "judge"
    navigation = "search", "next_note", "fold", "outline", "changed_files", "panel"
    return *subagent, *hits, *annotation, *compare, *navigation, "next_conversation", "back", "help"
