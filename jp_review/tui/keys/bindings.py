"""All key bindings. The footer, help, palette, settings and manual derive from these tables."""

from dataclasses import replace

from textual.binding import Binding


def _bind_key(name: str, keys: str, action: str, text: str, hint: str = "") -> Binding:
    """Return a priority binding with ID `name`, help `text`, and footer text `hint`."""
    # With priority, an action finishes before the next key is dispatched.
    return Binding(keys, action, hint or text, tooltip=text, id=name, priority=True)


def _bind_motion(name: str, keys: str, text: str) -> Binding:
    return _bind_key(name, keys, f"move('{name}')", text)


def _bind_step(name: str, keys: str, text: str) -> Binding:
    return _bind_key(name, keys, f"step('{name}')", text)


def _bind_jump(name: str, keys: str, text: str) -> Binding:
    return _bind_key(name, keys, f"jump('{name}')", text)


def route_to_screen(bindings: list[Binding]) -> list[Binding]:
    """Return `bindings` with screen actions, for a container: a focused form disables them."""
    return [replace(binding, action=f"screen.{binding.action}") for binding in bindings]


def _bind_digits(name: str, action: str, text: str, hint: str = "") -> list[Binding]:
    """Bind each digit N to `action(N)`, with the ID `name_N`."""
    return [
        _bind_key(f"{name}_{n}", str(n), f"{action}({n})", f"{text} {n}", hint)
        for n in (*range(1, 10), 0)
    ]


ROWS = [
    _bind_key("down", "j,down", "rows(1)", "Down"),
    _bind_key("up", "k,up", "rows(-1)", "Up"),
    _bind_key("half_page_down", "ctrl+d", "pages(0.5)", "Half a page down"),
    _bind_key("half_page_up", "ctrl+u", "pages(-0.5)", "Half a page up"),
    _bind_key("page_down", "pagedown", "pages(1)", "A page down"),
    _bind_key("page_up", "pageup", "pages(-1)", "A page up"),
    _bind_key("start", "g,home", "edge(-1)", "To the start"),
    _bind_key("end", "G,end", "edge(1)", "To the end"),
]

MOVE = [
    *ROWS,
    _bind_motion("left", "h,left", "Left"),
    _bind_motion("right", "l,right", "Right"),
    _bind_motion("next_word", "w", "Next word"),
    _bind_motion("previous_word", "b", "Previous word"),
    _bind_motion("word_end", "e", "End of the word"),
    _bind_motion("line_start", "0", "Start of the line"),
    _bind_motion("line_end", "$", "End of the line"),
    _bind_motion("next_sentence", ")", "Next sentence"),
    _bind_motion("previous_sentence", "(", "Previous sentence"),
    _bind_motion("next_paragraph", "}", "Next paragraph"),
    _bind_motion("previous_paragraph", "{", "Previous paragraph"),
]

JUMP = [
    _bind_step("next_entry", "J", "Next entry"),
    _bind_step("previous_entry", "K", "Previous entry"),
    _bind_step("next_message", ".", "Next message"),
    _bind_step("previous_message", "comma", "Previous message"),
    _bind_jump("next_turn", "]", "Next turn"),
    _bind_jump("previous_turn", "[", "Previous turn"),
    _bind_jump("partner", "%", "Between a call and its result"),
    _bind_key("next_failure", "!", "next_failure", "Next failed step"),
    _bind_key("jump_back", "ctrl+o", "retrace(-1)", "Back to before a jump"),
    _bind_key("jump_forward", "ctrl+n", "retrace(1)", "Forward again"),
    _bind_key("follow", "F", "follow", "Follow the end"),
]

SELECT = [
    _bind_key("select", "v", "select(False)", "Select characters", "select"),
    _bind_key("select_lines", "V", "select(True)", "Select lines"),
    _bind_key("swap_ends", "o", "swap_ends", "Go to the selection's other end"),
    _bind_key("grow", "+", "grow", "Grow the selection", "grow"),
    _bind_key("shrink", "-", "shrink", "Shrink the selection", "shrink"),
]

_ACTIVATE = _bind_key("fold", "enter", "activate", "Fold or unfold this step or entry", "fold")

FOLD = [
    _ACTIVATE,
    _bind_key("fold_tools", "t", "fold_all('tools')", "Fold or unfold all tools"),
    _bind_key("fold_reasoning", "T", "fold_all('reasoning')", "Fold or unfold all reasoning"),
    _bind_key("only_messages", "z", "only_messages", "Show messages only, or everything"),
    _bind_key("raw", "R", "raw", "Show this entry's raw fields"),
]

FIND = [
    _bind_key("sentence", "s", "find('label')", "Select a sentence by its label", "sentence"),
    _bind_key("search", "/", "find('search')", "Search", "search"),
    _bind_key("next_hit", "n", "find('next_hit')", "Next match", "next match"),
    _bind_key("previous_hit", "N", "find('previous_hit')", "Previous match", "previous"),
    _bind_key("go_to_entry", ":", "find('go_to_entry')", "Go to entry N"),
    _bind_key("outline", "O", "find('outline')", "Outline: turns, edits and failures", "outline"),
    _bind_key(
        "changed_files", "D", "summary", "Summary: changed files, checks and cost", "summary"
    ),
]

ANNOTATE = [
    _bind_key("annotate", "a", "annotate", "Annotate the selection or entry", "annotate"),
    _bind_key("annotate_conversation", "A", "annotate_conversation", "Annotate the conversation"),
    *_bind_digits("verdict", "verdict", "Give the selection verdict"),
    _bind_key("tag", "#", "tag", "Tag the selection or the focused note", "tag"),
    _bind_key("judge", "=", "judge", "Judge the conversation, by a digit", "judge"),
    _bind_key("choose_schema", "S", "choose_schema", "Choose the schema"),
    _bind_key("copy", "y", "copy('text')", "Copy the exact text", "copy"),
    _bind_key("copy_link", "Y", "copy('link')", "Copy its link"),
    _bind_key("copy_notes", "E", "copy('notes')", "Copy the notes as Markdown"),
    _bind_key(
        "copy_resume_command",
        "unbound_copy_resume_command",
        "screen.copy_resume_command",
        "Copy the command that resumes the session",
    ),
]

_NOTE_ACTIONS = [
    _bind_key("edit", "i", "edit", "Edit the focused note", "edit"),
    _bind_key("delete", "d", "delete", "Delete the focused note", "delete"),
    _bind_key("reanchor", "r", "reanchor", "Re-anchor it: select, then Enter", "re-anchor"),
    _bind_key("share", "P", "share", "Put it in the checkout: share or restore", "put in checkout"),
]

NOTES = [
    _bind_key("next_note", "m", "next_note(1)", "Focus the next note", "next note"),
    _bind_key("previous_note", "M", "next_note(-1)", "Focus the previous note"),
    *_NOTE_ACTIONS,
    _bind_key("evidence", "x", "evidence", "Attach evidence: select, then Enter", "evidence"),
    _bind_key("to_evidence", "X", "to_evidence", "Go to its evidence, and back", "to evidence"),
    _bind_key("check", "c", "check", "Select its place, to judge it too", "judge it too"),
    _bind_key("panel", "@", "toggle_panel", "Show or hide the notes panel", "panel"),
    _bind_key("switch_pane", "tab", "switch_pane", "Go to the notes panel, or back", "transcript"),
    _bind_key("carry", "U", "carry", "Move notes from a row's earlier version to its new one"),
    _bind_key("browse", "L", "screen.browse", "Browse notes, with their history", "browse"),
    _bind_key("cancel", "escape", "cancel", "Cancel a selection, focus or search", "cancel"),
]

CONVERSATIONS = [
    _bind_key(
        "subagent", "o", "subagent", "Open the subagent that this call started", "open subagent"
    ),
    _bind_key("next_conversation", ">", "screen.neighbour(1)", "Next conversation", "next"),
    _bind_key("previous_conversation", "<", "screen.neighbour(-1)", "Previous conversation"),
]

_BACK = _bind_key("back", "q", "screen.back", "Back, or quit", "back")
_HELP = _bind_key("help", "?", "screen.help", "Help", "help")

GENERAL = [
    _bind_key("search_all", "ctrl+f", "app.search_all", "Search all conversations", "search all"),
    _bind_key("counts", "C", "app.counts", "Counts, and agreement between authors", "counts"),
    _bind_key(
        "side_by_side",
        "vertical_line",
        "app.side_by_side",
        "Another trial beside this; in a list, tasks by run",
        "compare",
    ),
    _bind_key("undo", "u", "screen.undo(-1)", "Undo", "undo"),
    _bind_key("redo", "ctrl+r", "screen.undo(1)", "Redo"),
    _bind_key("blind", "B", "app.blind", "Hide others' verdicts until I judge"),
    _bind_key("theme", "ctrl+t", "app.toggle_theme", "Switch between dark and light"),
    _bind_key(
        "revise_rubric",
        "unbound_revise_rubric",
        "app.revise_rubric",
        "Edit the judge's rubric, and score it on my labels",
    ),
    _bind_key(
        "suggest_tags", "unbound_suggest_tags", "app.suggest_tags", "Suggest tags with a model"
    ),
    _bind_key("palette", "ctrl+p", "screen.palette", "Command palette"),
    _HELP,
    _BACK,
]

LIST = [*ROWS, _bind_key("open", "enter", "choose", "Open", "open")]

_FILTER = _bind_key("filter", "/", "filter", "Filter", "filter")
_CLEAR = _bind_key("cancel", "escape", "cancel", "Clear the filter", "clear filter")

PANEL = [_FILTER]

CONVERSATION_LIST = [
    _FILTER,
    _bind_key("unjudged", "f", "unjudged", "Only those not yet judged by me", "not judged"),
    _bind_key("run_judge", "unbound_run_judge", "run_judge", "Run a model judge on this list"),
    _bind_key("sort", "s", "sort", "Sort", "sort"),
    _bind_key(
        "all_projects", "w", "all_projects", "This project's conversations, or all", "all projects"
    ),
    _bind_key("browse_all", "L,@", "browse", "Browse the notes of all conversations", "all notes"),
    _bind_key("annotate_project", "A", "annotate_project", "Annotate the project"),
    _bind_key("export", "E", "export", "Export an HTML report on the listed conversations"),
    _CLEAR,
]

RESULT_LIST = [
    _FILTER,
    _bind_key("unlabelled", "f", "unlabelled", "Hide those that I have labelled", "hide labelled"),
    _bind_key("switch_pane", "tab", "switch_pane", "Go to the tags, or back", "list"),
    _bind_key("scope", "w", "scope", "This conversation's notes, or all", "scope"),
    _bind_key("annotate_project", "A", "annotate_project", "Annotate the project"),
    _bind_key("cancel", "escape", "leave", "Clear the marks or the filter, or go back", "clear"),
]

RESULT_ITEM = [
    *_bind_digits("verdict", "label", "Label it and go on: verdict"),
    _bind_key("annotate", "a", "write", "Write a note on it", "write"),
    _bind_key("tag", "#", "tag", "Tag it, or the marked ones", "tag"),
    _bind_key("mark", "space", "mark", "Mark it, for tagging", "mark"),
    _bind_key("choose_schema", "S", "choose_schema", "Choose the schema"),
    *_NOTE_ACTIONS,
    _bind_key("versions", "H", "versions", "Restore an earlier version", "history"),
]

TAGS = [
    _bind_key("rename_tag", "r", "rename_tag", "Rename the tag, or merge it", "rename or merge")
]

COUNTS = [
    _bind_key(
        "group_by", "tab", "group_by", "Group by a label, model, agent, tool or author", "group by"
    ),
    _bind_key("metric", "m", "choose_metric", "Choose the metric", "metric"),
    _bind_key("left", "h,left", "column(-1)", "The cell to the left"),
    _bind_key("right", "l,right", "column(1)", "The cell to the right"),
    _bind_key("cancel", "escape", "back", "Back"),
]

TASK_GRID = [
    _bind_key("left", "h,left", "column(-1)", "The trial to the left"),
    _bind_key("right", "l,right", "column(1)", "The trial to the right"),
    _bind_key("choose_runs", "tab", "choose_runs", "Choose the runs A and B", "choose A and B"),
    _bind_key("cancel", "escape", "back", "Back"),
]

SIDE_BY_SIDE = [
    _bind_key(
        "next_difference", "space", "next_difference(1)", "Next difference", "next difference"
    ),
    _bind_key("previous_difference", "backspace", "next_difference(-1)", "Previous difference"),
    _bind_key("switch_pane", "tab", "switch_side", "Go to the other side", "other side"),
]

SUMMARY = [
    _bind_key(
        "switch_pane", "tab", "switch_pane", "Go to the details, or back", "scroll the details"
    ),
    _bind_key("cancel", "escape", "back", "Back"),
]

FORM = [
    _bind_key("form_save", "enter", "save", "Save", "save"),
    _bind_key("form_newline", "ctrl+j,shift+enter", "newline", "Break a line", "new line"),
    _bind_key("form_next", "tab", "step(1)", "Next field", "next field"),
    _bind_key("form_previous", "shift+tab", "step(-1)", "Previous field", "previous"),
    _bind_key("form_editor", "ctrl+g", "editor", "Write this field in $EDITOR", "editor"),
    _bind_key("form_schema", "ctrl+s", "schema", "Switch schema", "schema"),
    _bind_key("form_leave", "escape,ctrl+c", "leave", "Leave, keeping the draft", "keep draft"),
]

OPTIONS = [
    *_bind_digits("option", "pick", "Pick option", "pick"),
    _bind_key("next_option", "right,l", "step(1)", "Next option"),
    _bind_key("previous_option", "left,h", "step(-1)", "Previous option"),
    _bind_key("toggle_option", "space", "toggle_option", "Pick or clear this option", "toggle"),
]

PROMPT = [
    _bind_key("prompt_accept", "enter", "accept", "Accept", "accept"),
    _bind_key("prompt_cancel", "escape,ctrl+c", "cancel", "Cancel", "cancel"),
    _bind_key("prompt_complete", "tab", "complete", "Complete the term", "complete"),
    _bind_key("prompt_down", "down,ctrl+n", "step(1)", "Next in the list"),
    _bind_key("prompt_up", "up,ctrl+p", "step(-1)", "Previous in the list"),
]

PICKER = [_bind_key("picker_edit", "ctrl+g", "edit", "In the schema picker: edit it in $EDITOR")]

CLOSE = [_BACK, _HELP, _bind_key("cancel", "escape", "screen.back", "Close")]

SECTIONS = {
    # A screen's own keys come first in its help.
    "Conversation list": CONVERSATION_LIST,
    "A result": RESULT_ITEM,
    "Tags": TAGS,
    "List of results": RESULT_LIST,
    "Counts": COUNTS,
    "Tasks by run": TASK_GRID,
    "Side by side": SIDE_BY_SIDE,
    "Summary": SUMMARY,
    "Annotate": ANNOTATE,
    "Notes": NOTES,
    "Select": SELECT,
    "Find": FIND,
    "Jump": JUMP + CONVERSATIONS,
    "Move": MOVE,
    "Fold": FOLD,
    "Lists": LIST,
    "Notes panel": PANEL,
    "Everywhere": GENERAL,
    "Form": FORM + OPTIONS,
    "Prompts": PROMPT + PICKER,
}

_NOTE_EDITING_IDS = ("edit", "delete", "reanchor", "share", "check", "evidence", "carry")
ANNOTATOR = ANNOTATE + [binding for binding in NOTES if binding.id in _NOTE_EDITING_IDS]
VIEW = [b for b in NOTES if b not in ANNOTATOR] + [_ACTIVATE] + FIND + CONVERSATIONS + GENERAL
TRANSCRIPT = MOVE + JUMP + SELECT + [binding for binding in FOLD if binding is not _ACTIVATE]


def _exclude_bindings(bindings: list[Binding], *names: str) -> list[Binding]:
    return [binding for binding in bindings if binding.id not in names]


# The sets of bindings that are active together, and so must not share a key. Three are excluded:
# `0` is a verdict only on a scale that has it, `o` opens a subagent only while nothing is
# selected, and `/` filters a list. On its screen, `SIDE_BY_SIDE` takes precedence over a view.
CONTEXTS = (
    _exclude_bindings(ANNOTATOR + VIEW + TRANSCRIPT, "verdict_0", "subagent"),
    _exclude_bindings(ANNOTATOR + VIEW + PANEL + LIST, "search", "fold"),
    CONVERSATION_LIST + GENERAL + LIST,
    RESULT_ITEM + RESULT_LIST + GENERAL + LIST,
    TAGS + RESULT_LIST + GENERAL + LIST,
    COUNTS + GENERAL + LIST,
    TASK_GRID + GENERAL + LIST,
    SIDE_BY_SIDE + GENERAL,
    SUMMARY + GENERAL + LIST,
    FORM + OPTIONS,
    PROMPT + PICKER,
)
