"""The layout of steps, diffs and tool output."""

from types import SimpleNamespace

import pytest

from jp_review.core.matching import SearchPattern
from jp_review.layout.navigation.navigator import Navigator
from jp_review.layout.page.note_cards import NoteCard, NoteMark, NoteMarkIndex
from jp_review.transcript.spans import Point, Span, get_span_text
from tests.support.jp import (
    make_assistant_message,
    make_reasoning,
    make_tool_call,
    make_tool_result,
    make_user_message,
)
from tests.support.navigation import (
    apply_motions,
    get_screen_lines,
    get_text_with_role,
    make_navigator,
    make_unfolded,
)

NOTE = SimpleNamespace(card=NoteCard("bad", "✗", "wrong", "", ""))


def make_read_step(number, **options):
    return [
        make_tool_call("fs_read_file", f"r{number}", path=f"src/{number}.rs"),
        make_tool_result("text", f"r{number}", **options),
    ]


def list_lines(navigator: Navigator):
    navigator.screen_row = 100
    return [line for line in get_screen_lines(navigator) if line]


def test_step_folds_to_one_row_and_opens_as_diff():
    request = {"type": "inquiry_request", "id": "c1.apply", "question": {"text": "Apply?"}}
    response = {"type": "inquiry_response", "id": "c1.apply", "answer": True}
    edit = make_tool_call(
        "fs_modify_file", path="a.rs", old="keep\nlet a = one(1);", new="keep\nlet a = two(1);"
    )
    navigator = make_navigator(edit, request, response, make_tool_result("Done"))
    assert list_lines(navigator) == ["✎ a.rs +1 −1"]
    navigator.toggle_fold()
    assert list_lines(navigator)[2:7] == [
        "    keep",
        "  − let a = one(1);",
        "    keep",
        "  + let a = two(1);",
        "▸ Question  Apply?",
    ]
    assert get_text_with_role(navigator, "removed.word") == "one"
    assert get_text_with_role(navigator, "added.word") == "two"


def test_patch_marks_words_and_command_shows_output():
    patch = "*** Begin Patch\n*** Update File: a\n@@\n-let a = one;\n+let a = two;\n*** End Patch"
    navigator = make_unfolded(
        make_tool_call("apply_patch", input=patch),
        make_tool_call("bash", "b", command="make"),
        make_tool_result("built", "b"),
    )
    assert get_text_with_role(navigator, "removed.word") == "one"
    assert get_text_with_role(navigator, "added.word") == "two"
    assert list_lines(navigator)[-3:] == ["  $ make", "▾ result", "  built"]


def test_consecutive_reads_collapse_unless_failed_or_annotated():
    steps = (*make_read_step(number, error=number == 3) for number in range(1, 7))
    navigator = make_navigator(*steps)
    assert list_lines(navigator) == [
        "▸ read 2 files  1.rs, 2.rs",
        "✗ fs_read_file  src/3.rs · text",
        "▸ read 3 files  4.rs, 5.rs, 6.rs",
    ]
    navigator.page.marks = NoteMarkIndex(
        [NoteMark("n", Span.from_offsets(11, "/content", 0, 4), NOTE)]
    )
    assert list_lines(navigator)[2:] == [
        "▸ read 2 files  4.rs, 5.rs",
        "▸ fs_read_file  src/6.rs",
        "◂ fs_read_file  src/6.rs · text  ✎ 1",
    ]
    navigator.toggle_fold()
    assert list_lines(navigator)[:2] == ["▸ fs_read_file  src/1.rs", "▸ fs_read_file  src/2.rs"]


def test_motions_skip_hidden_entries_and_jump_reveals_them():
    navigator = make_navigator(
        *make_read_step(1), *make_read_step(2), make_assistant_message("End")
    )
    apply_motions(navigator, "next_entry")
    assert navigator.cursor.entry == 4
    navigator.jump_to(Point(3, "/content", 1))
    assert (navigator.cursor, "  text" in list_lines(navigator)) == (Point(3, "/content", 1), True)


def test_only_messages_keeps_annotated_entries():
    navigator = make_navigator(
        make_user_message("Go"),
        make_reasoning("Hm"),
        *make_read_step(1),
        *make_read_step(2),
        make_assistant_message("End"),
    )
    navigator.cursor, navigator.page.folds.only_messages = Point(2), True
    navigator.page.marks = NoteMarkIndex([NoteMark("n", Span.from_entries(4, 4), NOTE)])
    navigator.ensure_cursor_visible()
    first_words = [line.split()[0] for line in list_lines(navigator)]
    assert first_words == ["▍You", "Go", "▸", "✗", "▍Assistant", "End"]
    assert navigator.cursor.entry == 0


def test_table_wraps_within_cells():
    table = "| Key | What it does      | Why |\n|-----|-------|---|\n"
    table += "| a | one two three four five six | seven eight nine ten |"
    assert list_lines(make_navigator(make_assistant_message(table), width=44))[1:] == [
        "| Key | What it does     | Why             |",
        "|-----|------------------|-----------------|",
        "| a   | one two three    | seven eight     |",
        "|     | four five six    | nine ten        |",
    ]


def test_json_is_split_by_field_with_decoded_escapes():
    stored = '{"city":"\\u6771\\u4eac","log":"one\\ntwo \\\\n","n":[1,2]}'
    navigator = make_unfolded(make_tool_result(stored))
    assert list_lines(navigator)[1:] == [
        "  {",
        '    "city":"東京",',
        '    "log":"one',
        '        two \\n",',
        '    "n":[1,2]',
        "  }",
    ]
    matches = [
        stored[slice(*SearchPattern(text, literal=True).find_matches(stored)[0])]
        for text in ("東", "one two", "\\u4eac")
    ]
    assert matches == ["\\u6771", "one\\ntwo", "\\u4eac"]
    navigator.jump_to(Point(0, "/content", stored.index("6771")))
    navigator.start_selection(False)
    apply_motions(navigator, "right")
    assert get_span_text(navigator.page.transcript, navigator.span) == "\\u6771\\u4eac"


def test_quoted_source_file_keeps_escapes():
    assert '  {"a": "\\n"}' in list_lines(
        make_unfolded(make_tool_result('```py\n{"a": "\\n"}\n```'))
    )


def test_terminal_controls_show_only_in_raw_view():
    navigator = make_unfolded(make_tool_result("10%\r50%\r\x1b[32mdone\nstill\x1b[0m plain"))
    assert list_lines(navigator)[1:] == ["  done", "  still plain"]
    assert get_text_with_role(navigator, "added") == "donestill"
    apply_motions(navigator, "down", "left")
    assert navigator.cursor == Point(0)
    navigator.jump_to(Point(0, "/content", 1))
    assert any("10%␍50%␍␛done" in row for row in list_lines(navigator))


WRAPPED = (
    "This paragraph was wrapped by a formatter at eighty columns, and so each of its\n"
    "lines would leave a word or two on a row of their own in a pane that is a little\n"
    "narrower. The end.\n- a list"
)


@pytest.mark.parametrize(("width", "count"), [(70, 3), (90, 3)])
def test_hard_wrapped_prose_is_rewrapped_before_card(width, count):
    navigator = make_navigator(make_assistant_message(WRAPPED), width=width)
    navigator.page.marks = NoteMarkIndex(
        [NoteMark("n", Span.from_offsets(0, "/message", 0, 4), NOTE)]
    )
    screen_lines = list_lines(navigator)[1:]
    assert screen_lines[count:] == ["✗ wrong", "- a list"]
    assert all(len(row) > 60 for row in screen_lines[: count - 1])
