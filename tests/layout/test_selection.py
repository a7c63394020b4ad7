import pytest
import regex
from hypothesis import given, settings
from hypothesis import strategies as st
from rich.cells import cell_len

from jp_review.anchors.links import Link, parse_link
from jp_review.anchors.resolution import build_address, resolve_address
from jp_review.layout.navigation.motions import MOTIONS
from jp_review.layout.navigation.navigator import Navigator
from jp_review.layout.page.overlays import GUTTER_WIDTH
from jp_review.transcript.spans import Point, get_span_text, iter_segments
from tests.support.jp import (
    SAMPLE_ENTRIES,
    make_assistant_message,
    make_tool_call,
    make_tool_result,
    make_turn_start,
)
from tests.support.navigation import apply_motions, get_text_with_role, make_navigator, render_rows
from tests.support.texts import FORBIDDEN_CHARACTERS

FRAGMENTS = [
    "a",
    "word ",
    "same same ",
    " ",
    "  ",
    "\t",
    "\n",
    "\r\n",
    "\n\n",
    "\r",
    "🙂",
    "👨‍👩‍👧",
    "🇳🇴",
    "🇯🇵",
    "日本語",
    "。",
    "e\u0301",
    "\u0301",
    "กำ",
    "❤️",
    "\x00",
    "\x07",
    "\x1b",
    "\x1b[31m",
    "\u202e",
    "\u200b",
    "**",
    "`",
    "```",
    "```diff\n",
    "# ",
    "- ",
    "| a | b |\n",
    "|",
    "| - |\n",
    ". ",
    "\\n",
    '{"',
    "x" * 30,
    '{"a": "',
    "\\u6771",
    '", "b": [{}, {"c": 1}]}',
    "\x1b[0m",
    "50%\r",
    "| a long cell that has to wrap in a narrow pane |    two |\n|------|---|\n",
    "a line that some formatter has wrapped by hand, at the seventieth column or\n",
    "*** Begin Patch\\n-a b\\n+a c\\n*** End Patch",
    "-old word\n+new word\n",
]
texts = st.lists(st.sampled_from(FRAGMENTS), min_size=1, max_size=25).map("".join)
moves = st.lists(st.sampled_from([*MOTIONS, "down", "up", *["right"] * 8]), max_size=10)


def get_selected_offsets(navigator: Navigator):
    """Return the source offsets of the cells that are painted as selected, by field."""
    by_field = {}
    for row, line in render_rows(navigator):
        selected = ["selection" in roles[2:] for text, roles in line for _ in range(cell_len(text))]
        column = GUTTER_WIDTH
        for run in row.runs:
            for offset in range(run.start, run.end) if run.width else ():
                if selected[column + (0 if run.is_cluster else offset - run.start)]:
                    by_field.setdefault((row.entry, row.pointer), []).append(offset)
            column += run.width
    return {field: sorted(offsets) for field, offsets in by_field.items()}


def get_hidden_points(navigator: Navigator):
    """Return the points of zero-width text: colour codes and overwritten lines."""
    return {
        (row.entry, row.pointer, offset)
        for row in navigator.list_visible_rows()
        for run in row.runs
        for offset in range(run.start, run.end)
        if not run.width
    }


@settings(max_examples=400)
@given(texts, texts, texts, st.integers(12, 90), moves, moves, st.booleans())
def test_selection_captures_exactly_the_highlighted_text(
    a, b, c, width, anchor_motions, cursor_motions, by_line
):
    steps = [
        make_tool_call(one=b, two=a),
        make_tool_result(c),
        make_tool_call("fs_modify_file", "c2", old=a + b, new=a + c, path="f"),
        make_tool_call("bash", "c3", command=b),
        make_tool_call("fs_create_file", "c4", path="f", content=c),
        make_tool_call("apply_patch", "c5", input=f"*** Begin Patch\n{a}*** End Patch"),
    ]
    navigator = make_navigator(make_assistant_message(a), *steps, width=width, height=5000)
    navigator.page.folds.open_kinds = {"call", "result"}
    transcript = navigator.page.transcript
    apply_motions(navigator, *["next_entry"] * (width % 7), *anchor_motions)
    navigator.start_selection(by_line)
    apply_motions(navigator, *cursor_motions)
    navigator.screen_row = 2500
    span = navigator.span

    address = parse_link(str(Link("jp-c1", build_address(transcript, span)))).address
    assert resolve_address(transcript, address) == span
    hidden_points = get_hidden_points(navigator)
    covered = {
        (entry, pointer): [
            index for index in range(a, b) if (entry, pointer, index) not in hidden_points
        ]
        for entry, pointer, a, b in iter_segments(transcript, span)
    }
    assert get_selected_offsets(navigator) == {
        key: value for key, value in covered.items() if value
    }
    assert navigator.cursor not in hidden_points
    for entry, pointer, offset in (point for point in span if point.offset):
        assert offset in [
            match.end() for match in regex.finditer(r"\X", transcript.get_text(entry, pointer))
        ]


@settings(max_examples=300)
@given(texts, st.integers(12, 90), st.sampled_from([make_assistant_message, make_tool_result]))
def test_layout_covers_each_character_once_within_width(text, width, entry):
    navigator = make_navigator(entry(text), width=width, height=5000)
    navigator.page.folds.open_kinds = {"result"}
    navigator.screen_row = 2500  # So that blank lines before the cursor are in view too.
    runs = [run for row in navigator.list_visible_rows() for run in row.runs]
    offsets = [offset for run in runs for offset in range(run.start, run.end)]
    assert (sorted(offsets) if "|" in text else offsets) == list(range(len(text)))
    assert not set(FORBIDDEN_CHARACTERS + "\n\t\0") & set("".join(run.text for run in runs))
    assert all(run.width == cell_len(run.text) for run in runs)
    assert all(
        sum(run.width for run in row.runs) <= width + 2 for row in navigator.list_visible_rows()
    )


@pytest.mark.parametrize("before", ["🙂 ", "日本語 ", "🇳🇴 ", "👨‍👩‍👧 ", "e\u0301e\u0301 ", "a\t"])
def test_word_selection_after_wide_or_combined_characters(before):
    navigator = make_navigator(make_assistant_message(f"{before}ship it today"))
    apply_motions(navigator, "next_word")
    navigator.start_selection(False)
    apply_motions(navigator, "word_end")
    assert [point.offset for point in navigator.span] == [len(before), len(before) + 4]
    assert get_text_with_role(navigator, "selection") == "ship"


@pytest.mark.parametrize("width", [12, 60])
def test_selection_preserves_spaces_across_wraps(width):
    navigator = make_navigator(make_assistant_message("From Oslo,  Norway today"), width=width)
    apply_motions(navigator, "next_word")
    navigator.start_selection(False)
    apply_motions(navigator, "word_end", "word_end", "word_end")
    assert get_span_text(navigator.page.transcript, navigator.span) == "Oslo,  Norway"


def test_crlf_is_one_preserved_line_break():
    navigator = make_navigator(make_assistant_message("a\r\nb\r\nc\r\nlast word"))
    apply_motions(navigator, "down", "down", "down", "next_word")
    navigator.start_selection(False)
    apply_motions(navigator, "line_end")
    assert get_span_text(navigator.page.transcript, navigator.span) == "word"
    apply_motions(navigator, "up")
    assert get_span_text(navigator.page.transcript, navigator.span) == "c\r\nlast w"


def test_grow_selects_each_unit_and_shrink_reverses():
    navigator = make_navigator(
        make_turn_start(),
        make_assistant_message("One two. Three.\n\nFour.") | {"extra": "Five."},
        make_assistant_message("Six."),
    )
    apply_motions(navigator, "down", "next_word")
    selections = []
    for _ in range(6):
        navigator.grow_selection()
        selections.append(
            get_span_text(navigator.page.transcript, navigator.span).replace("\n\n", "¶")
        )
    whole = "One two. Three.¶Four."
    assert selections == [
        "two",
        "One two.",
        "One two. Three.",
        whole,
        f"{whole}¶Five.",
        f"{whole}¶Five.¶Six.",
    ]
    for _ in range(5):
        navigator.shrink_selection()
    assert get_span_text(navigator.page.transcript, navigator.span) == "two"


def test_grow_in_code_selects_line_then_block():
    navigator = make_navigator(make_assistant_message("Like so:\n```py\none()\n\ntwo()\n```"))
    apply_motions(navigator, "down", "down")
    for _ in range(3):
        navigator.grow_selection()
    assert get_span_text(navigator.page.transcript, navigator.span) == "one()\n\ntwo()"


def test_selection_excludes_next_turn_header():
    navigator = make_navigator(*SAMPLE_ENTRIES)
    apply_motions(navigator, "next_message")
    navigator.start_selection(False)
    apply_motions(navigator, "next_turn")
    assert navigator.span.end == Point(5)
