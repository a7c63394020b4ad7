import pytest

from jp_review.layout.navigation.motions import get_last_stop
from jp_review.layout.navigation.sentence_labels import assign_sentence_labels
from jp_review.layout.text.documents import Document
from jp_review.layout.text.highlighting import Highlighter
from jp_review.layout.text.segmentation import find_sentences
from jp_review.transcript.spans import get_span_text
from tests.support.jp import (
    SAMPLE_ENTRIES,
    make_assistant_message,
    make_tool_call,
    make_tool_result,
    make_turn_start,
    make_user_message,
)
from tests.support.navigation import (
    apply_motions,
    get_screen_lines,
    get_text_with_role,
    make_navigator,
    make_unfolded,
)

TABLE = "| a | long header |\n|---|---|\n| wider cell | b |"


def test_tools_and_reasoning_start_folded():
    assert get_screen_lines(make_navigator(*SAMPLE_ENTRIES, width=70))[6:9] == [
        "▸ Reasoning  I should run the tests first.",
        "▸ cargo_test  parser · 39 passed, 2 ignored finished in 0.4s · 2 lines",
        "",
    ]


def test_long_path_keeps_file_name():
    navigator = make_navigator(make_tool_call("read", path="crates/parser/src/table.rs"), width=30)
    assert get_screen_lines(navigator)[-1] == "▸ read  …/parser/src/table.rs"


def test_markdown_keeps_markup_and_indents_list_items():
    navigator = make_navigator(
        make_assistant_message("# Hi\n- **bold** item that has to wrap\n<ctx>hello</ctx>\nnext"),
        width=20,
    )
    assert get_screen_lines(navigator)[2:] == [
        "# Hi",
        "- **bold** item that",
        "  has to wrap",
        "<ctx>hello</ctx>",
        "next",
    ]
    assert (get_text_with_role(navigator, "heading"), get_text_with_role(navigator, "strong")) == (
        "Hi",
        "bold",
    )


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("• an item that has to wrap", ["• an item that has", "  to wrap"]),
        ("**1. An item** that has to wrap", ["**1. An item** that", "     has to wrap"]),
        ("1. Item\nits second line\n\nnext", ["1. Item", "   its second line", "", "next"]),
    ],
)
def test_every_form_of_list_item_has_a_hanging_indent(text, expected):
    assert get_screen_lines(make_navigator(make_assistant_message(text), width=20))[2:] == expected


def test_table_aligns_or_falls_back_to_cell_per_line():
    assert get_screen_lines(make_navigator(make_assistant_message(TABLE)))[2:] == [
        "| a          | long header |",
        "|------------|-------------|",
        "| wider cell | b           |",
    ]
    assert get_screen_lines(make_navigator(make_assistant_message(TABLE), width=20))[-2:] == [
        "| wider cell",
        "  | b |",
    ]


def test_arguments_and_unknown_entries_render_by_field():
    entries = make_tool_call(path="a.rs", body="x\ny", force=True), {"type": "novel", "k": ["v"]}
    screen_lines = get_screen_lines(make_unfolded(*entries))
    assert screen_lines[2:7] == ["  path  a.rs", "  body", "    x", "    y", "  force  true"]
    assert screen_lines[-1] == "  k.0  v"


def test_diffs_code_and_ansi_output_are_coloured():
    navigator = make_unfolded(
        make_tool_result("```diff\n-old\n+new\n```\n```py\nreturn 1\n```\n\x1b[31mfailed\x1b[0m ok")
    )
    assert get_text_with_role(navigator, "code.keyword") == ""
    navigator.page.highlighter.load_lexer(navigator.page.highlighter.pending_languages.pop())
    navigator.page.clear_layout_cache()
    assert get_text_with_role(navigator, "code.keyword") == "return"
    assert get_text_with_role(navigator, "removed").endswith("-oldfailed")
    assert get_screen_lines(navigator)[-1] == "  failed ok"


def test_compacted_turns_are_marked():
    compaction = {"type": "compaction", "from_turn": 0, "to_turn": 0}
    navigator = make_navigator(
        make_turn_start(), make_user_message("a"), make_turn_start(), compaction
    )
    turn_headers = [line for line in get_screen_lines(navigator) if "Turn" in line]
    assert ["compacted" in line for line in turn_headers] == [True, False]


@pytest.mark.parametrize(
    "text", ["a line of words\n" * 32_000, "word " * 40_000, "字" * 200_000], ids=len
)
def test_huge_message_is_clamped_and_laid_out_lazily(text):
    navigator = make_navigator(make_assistant_message(text), height=40)
    navigator.go_to_end()
    assert "more" in get_screen_lines(navigator)[-1]
    navigator.toggle_fold()
    navigator.start_selection(False)
    navigator.move_to(get_last_stop(navigator.page))
    assert text.rstrip().endswith(get_span_text(navigator.page.transcript, navigator.span)[-50:])
    laid_out = navigator.page.get_layout(0).get_field("/message")._rows.values()
    assert sum(map(len, laid_out)) < 1000


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("One. Two! Three?", ["One.", "Two!", "Three?"]),
        ("Use e.g. Rust 1.2 in `a. B`. Done.", ["Use e.g. Rust 1.2 in `a. B`.", "Done."]),
        ("**Bold.** Next (aside.) Last", ["**Bold.**", "Next (aside.)", "Last"]),
        ("1. First item\n2. Second. Third", ["First item", "Second.", "Third"]),
        ("## Title\n> Quoted.", ["Title", "Quoted."]),
        ("今日は晴れ。明日は「雨。」そう？", ["今日は晴れ。", "明日は「雨。」", "そう？"]),
        ("```\n  a. B\nc\n```", ["a. B", "c"]),
        ("| a b | c |\n|---|---|", ["a b", "c"]),
        ("x" * 55 + " goes\non here. End.", ["x" * 55 + " goes\non here.", "End."]),
    ],
)
def test_sentence_segmentation(text, expected):
    document = Document(text, "markdown", Highlighter())
    ranges = {
        bounds: None for block in range(len(document)) for bounds in find_sentences(document, block)
    }
    assert [text[start:end] for start, end in ranges] == expected


def test_sentence_labels_are_prefix_free():
    navigator = make_navigator(make_assistant_message("Go on. " * 90))
    names = list(assign_sentence_labels(navigator.page, navigator.list_visible_rows()))
    assert len(names) == 90
    assert not any(a != b and b.startswith(a) for a in names for b in names)


def test_vertical_motion_keeps_preferred_column():
    navigator = make_navigator(make_assistant_message("0123456789\nab\n0123456789"))
    apply_motions(navigator, "line_end", "down", "down")
    assert navigator.cursor.offset == 23
