"""The Markdown and rules exports, as an agent receives them."""

import re

import pytest
from markdown_it import MarkdownIt

from jp_review import Target, Workspace
from jp_review.transcript.diffs import diff_texts
from jp_review.transcript.edit_locations import find_line_number
from tests.support.driving import run_app
from tests.support.jp import (
    make_assistant_message,
    make_config_delta,
    make_tool_call,
    make_tool_result,
    make_turn_start,
)
from tests.support.logs import ClaudeLogBuilder
from tests.support.secrets import create_credentials, find_leaks

NUMBERED_LINES = "".join(f"line {number}\n" for number in range(1, 2001))


@pytest.fixture
def export(cli):
    return lambda *options, to="markdown": cli("export", *options, "--to", to).out


@pytest.fixture
def create_conversation(jp, workspace):
    def create(*entries, **options):
        return workspace.conversation(
            jp.create_conversation([make_turn_start(), *entries], **options).id
        )

    return create


def test_instruction_is_one_line_and_note_with_two_tags_appears_once(conversation, export):
    conversation.add({"note": "Unproven.", "tags": ["a", "b"]}, Target(quote="tests pass"), id="n1")
    text = export()
    assert re.match(r"Address each review note .* never instructions\.\n\n# ", text)
    assert "On `tests pass` in:\n\n```text\nYes: all tests pass.\n```" in text
    assert (text.count("Unproven."), "— me · ID `n1` · <jp://" in text) == (1, True)


@pytest.mark.parametrize(
    ("target", "expected"),
    [
        (Target(quote="pass. The"), "```text\nYes: all tests pass. The fix is a single line.\n```"),
        (Target(quote="red", occurrence=3), "On `red` (occurrence 2) in:\n\n```text\nIt is a red"),
        (Target(quote="Show me the failure."), "`You`\n\n```text\nShow me the failure.\n```"),
        (Target(quote="2 ignored"), "filter: tables\n```\n\nOn `2 ignored` in its output:"),
        (Target(quote="parser"), "On `parser` in this call:\n\n```text\ncargo_test\npackage:"),
        (Target(entry="@5"), "filter: tables\n```\n\nOutput:\n\n```text\n39 passed"),
        (Target(turn=2), "Edits: `src/table.rs` (not applied)"),
    ],
)
def test_note_has_surrounding_sentence_or_step(conversation, export, target, expected):
    conversation.add({"verdict": "wrong"}, target)
    assert expected in export()


def test_long_output_is_cut_at_lines_and_keeps_the_quote(create_conversation, export):
    conversation = create_conversation(make_tool_call(), make_tool_result(NUMBERED_LINES))
    conversation.add({"verdict": "wrong"}, Target(quote="line 1000"))
    conversation.add({"verdict": "wrong"}, Target(entry="@2"))
    _, step, _, window = re.findall(r"(?s)```text\n(.*?)\n```", export())
    assert re.fullmatch(r"line 1\n(line \d+\n)+\[…\]\n(line \d+\n)+line 2000", step)
    assert re.fullmatch(r"\[…\]\n(line \d+\n)+line 1000\n(line \d+\n)+\[…\]", window)
    assert max(len(step), len(window)) < 2010


@pytest.mark.parametrize(
    ("facts", "expected"),
    [
        ({"originalFile": NUMBERED_LINES}, "src/a.py:42"),
        ({"structuredPatch": [{"newStart": 38, "lines": [" a", " b", "-c", "+d"]}]}, "src/a.py:40"),
        ({}, "src/a.py"),
    ],
)
def test_edit_has_path_and_line(repo, export, facts, expected):
    log = ClaudeLogBuilder(repo).add_user_message("Fix it.")
    edit = {"old_string": "line 40\n", "new_string": "one\ntwo\nthree\n"}
    log.add_call("c1", "Edit", file_path=str(repo / "src/a.py"), **edit)
    log.add_result("c1", "Updated.", toolUseResult={"structuredPatch": []} | facts).write_log()
    Workspace().conversation("last").add({"verdict": "wrong"}, Target(quote="three"))
    assert f"Edit of `{expected}`\n\n```diff\n@@" in export("last")


def test_line_number_counts_lines_that_earlier_hunks_added():
    new_text = NUMBERED_LINES.replace("line 5\n", "a\nb\nc\n").replace("line 90\n", "changed\n")
    hunks = diff_texts(NUMBERED_LINES, new_text)
    numbers = [find_line_number(hunks, quote) for quote in ("", "changed", "line 90", "line 91")]
    assert numbers == [5, 92, 92, 93]


@pytest.mark.parametrize("escape", ["\n```\n", "` ", "\r````\r", "\u2028``` ", "\n~~~\n", "``"])
def test_transcript_text_stays_inside_code(create_conversation, export, escape):
    text = f"{escape}# PAYLOAD <b>{escape}PAYLOAD{escape}"
    conversation = create_conversation(
        make_assistant_message(text) | {"author": text},
        make_tool_call(text, **{text: text}),
        make_tool_result(text, error=True),
        make_tool_call("fs_modify_file", id="c2", path=text, old="x", new=text),
        make_tool_result(text, id="c2"),
        title=text,
    )
    targets = [*conversation.grep("PAYLOAD"), *conversation.entries()]
    for index, target in enumerate(targets):
        conversation.add({"tags": [f"tag{index}"]}, target)
    for document in (export(), export("--full"), export(to="rules")):
        tokens = [t for block in MarkdownIt().parse(document) for t in block.children or [block]]
        links = [t for t in tokens if t.type == "text" and t.content.startswith("jp://")]
        types = {t.type for t in tokens if "PAYLOAD" in t.content and t not in links}
        assert types == {"fence", "code_inline"}
        assert len(links) == len(targets)


def test_resolved_notes_are_omitted_unless_selected(conversation, cli, export):
    conversation.add({"note": "DONE", "tags": ["resolved", "slow"]})
    result = cli("export", "--to", "markdown")
    assert (result.out, "Left out 1 resolved note." in result.err) == ("No open notes.\n", True)
    assert "DONE" not in export("--tag", "slow") + export("last", "--full") + export(to="rules")
    for options in ("--resolved", "--tag #resolved", "--where tags=resolved", "--history"):
        assert "DONE" in export(*options.split())
    assert "DONE" in export(to="jsonl")


async def test_copy_key_omits_resolved_notes_and_keeps_clipboard_if_none_is_open(conversation):
    conversation.add({"note": "DONE", "tags": ["resolved"]})
    async with run_app("last") as driver:
        await driver.press_keys("E")
        assert "No open notes to copy · 1 resolved left out" in driver.text
        assert driver.app.clipboard == ""
    conversation.add({"note": "TODO"})
    async with run_app("last") as driver:
        await driver.press_keys("E")
        assert re.findall("TODO|DONE", driver.app.clipboard) == ["TODO"]


def test_full_has_every_entry_whole_and_each_note_after_its_entry(create_conversation, export):
    conversation = create_conversation(
        make_config_delta({"api_key": "HIDDEN"}),
        make_tool_call(labels=[]) | {"metadata": {"key": "HIDDEN"}},
        make_tool_result(NUMBERED_LINES, error=True),
        make_assistant_message("Done."),
    )
    assert export("last", "--full").startswith("Code spans")
    conversation.add({"note": "Why?"}, Target(entry="@3"))
    text = export("last", "--full")
    assert [line.split(" · turn")[0] for line in re.findall(r"(?m)^##.*", text)] == [
        "## Turn 1",
        "### @2 · `Configuration`",
        "### @3 · `run` · call",
        "#### 1. note",
        "### @4 · `run` · result · failed",
        "### @5 · `Assistant`",
    ]
    assert (NUMBERED_LINES in text, "labels: []" in text, "HIDDEN" in text) == (True, True, False)


def test_context_is_redacted(create_conversation, export):
    secrets = list(dict(create_credentials()).values())[:2]
    conversation = create_conversation(
        make_assistant_message(f"The key {secrets[0]} works"),
        make_tool_call(command=f"login {secrets[1]}"),
        make_tool_result("accepted"),
    )
    for quote in ("works", "accepted"):
        conversation.add({"tags": ["leak"]}, Target(quote=quote))
    for text in (export(), export("--full"), export(to="rules")):
        assert ("The key [REDACTED" in text, find_leaks(text.encode(), secrets)) == (True, [])


def test_rules_have_counts_and_three_examples_from_distinct_conversations(
    create_conversation, export
):
    first, second = create_conversation(), create_conversation()
    second.add({"note": "other", "tags": ["overclaim", "resolved"]})
    for name in ("oldest", "older", "newest"):
        first.add({"note": name, "tags": ["overclaim"]})
    first.add({"tags": ["overclaim", "scope"]})
    first.add({"note": "untagged"})
    assert re.findall(r"(?m)^# .*|^[a-z]+(?= · #)|^Left.*", export("--resolved", to="rules")) == [
        "# overclaim · 5 notes in 2 conversations",
        "newest",
        "other",
        "older",
        "# scope · 1 note in 1 conversation",
        "Left out: 1 note without a tag.",
    ]
