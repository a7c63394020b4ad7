"""The dataset export, tags in HTML and Markdown exports, and grep filters."""

import json
import re
from pathlib import Path

import pytest

from jp_review import ConflictError, EntryFilter, Filter, Target, Workspace
from tests.support.jp import (
    make_assistant_message,
    make_tool_call,
    make_tool_result,
    make_turn_start,
    make_user_message,
)
from tests.support.logs import ClaudeLogBuilder, encode_jsonl, list_entry_texts, write_file


def export_dataset(cli, *options):
    return [
        json.loads(line) for line in cli("export", "--to", "dataset", *options).out.splitlines()
    ]


def test_dataset_row_has_history_and_can_be_reimported(conversation, cli):
    notes = [
        conversation.add({"verdict": "wrong"}, t)
        for t in (None, Target(quote="2 ignored"), Target(quote="all tests pass"))
    ]
    on_conversation, on_result, on_answer = export_dataset(cli)
    function = {"name": "cargo_test", "arguments": '{"package":"parser","filter":"tables"}'}
    assert on_answer["messages"] == [
        {"role": "user", "content": "Does it handle empty tables now?"},
        {
            "role": "assistant",
            "content": "",
            "tool_calls": [{"id": "call_4", "type": "function", "function": function}],
        },
        {
            "role": "tool",
            "tool_call_id": "call_4",
            "content": "39 passed, 2 ignored\nfinished in 0.4s",
        },
    ]
    assert on_answer["output"].startswith("Yes: all tests pass.")
    assert [on_answer[key] for key in ("quote", "data", "author", "link")] == [
        "all tests pass",
        {"verdict": "wrong"},
        "me",
        notes[2].link,
    ]
    assert len(on_conversation["messages"]) == 7
    assert (on_conversation["output"], on_result["role"]) == ("That did not work.", "tool")
    cli("export", "--to", "dataset", "-o", "../set.jsonl")
    last = [
        list_entry_texts(imported)[-1][0]
        for imported in Workspace(from_paths="../set.jsonl").conversations()
    ]
    assert last == ["Assistant", "cargo_test result", "Assistant"]


def test_dataset_history_excludes_abandoned_branch(repo, cli):
    ClaudeLogBuilder(repo).add_user_message("One").add_answer("A").add_user_message(
        "Two"
    ).add_answer("Bad").add_user_message("Three", parentUuid="u1").add_answer("Good").write_log()
    for quote in ("Bad", "Good"):
        Workspace().conversation("last").add({"note": "x"}, Target(quote=quote))
    assert export_dataset(cli) == []
    histories = [
        [m["content"] for m in row["messages"]] for row in export_dataset(cli, "--private")
    ]
    assert histories == [["One", "A", "Two"], ["One", "A", "Three"]]


def test_html_overview_links_to_notes(conversation, cli):
    conversation.add({"verdict": "wrong", "tags": ["<b>claim"]}, Target(quote="all tests pass"))
    page = cli("export", "--to", "html").out
    assert page.index("#&lt;b&gt;claim") < page.index("<article")
    assert {f'id="{name}"' in page for name in re.findall(r'href="#([^"]+)"', page)} == {True}
    pages = (
        page,
        cli("export", "--to", "html", "--full").out,
        cli("export", "last", "--to", "html").out,
    )
    assert ["<p>That did not work" in html for html in pages] == [False, True, True]


def test_markdown_lists_notes_in_transcript_order_and_renders_diff(jp, workspace, cli):
    chat = jp.create_conversation(
        [
            make_turn_start(),
            make_tool_call("fs_modify_file", path="a.rs", old="one", new="two"),
            make_tool_result("ok"),
        ]
    )
    conversation = workspace.conversation(chat.id)
    conversation.add({"tags": ["sloppy"]}, Target(entry="@2"))
    conversation.add({"note": "plain"})
    text = cli("export", "--to", "markdown").out
    assert re.findall(r"(?m)^#+ .*", text) == [
        f"# `Empty tables` · conversation `{chat.id}`",
        "## 1. note · whole conversation",
        "## 2. note · turn 1 · `✎ a.rs · +1 −1`",
    ]
    assert "```diff\n@@\n-one\n+two\n```" in text


def test_grep_filters(conversation, workspace, cli):
    def find_positions(*options):
        return [hit["position"] for hit in cli.json("grep", *options)]

    assert find_positions("--failed") == find_positions("", "--file", "TABLE.rs") == [10]
    assert find_positions("table", "--role", "user") == [2]
    assert find_positions("table", "--tool", "cargo") == [4]
    assert find_positions("tables", "--not-failed") == [4]
    assert find_positions("zebra", "--model", "nothing") == []
    assert find_positions("zebra", "--agent", "codex") == []
    assert len(list(workspace.grep("", only=EntryFilter(role="assistant", model="one")))) == 2


def test_grep_finds_text_changed_after_caching(chat, workspace):
    assert list(workspace.grep("giraffe")) == []
    chat.replace_text("red door", "giraffe!")
    assert [hit.match for hit in workspace.grep("giraffe")] == ["giraffe"]


def test_dataset_row_omits_other_branches_and_unanswered_calls(jp, workspace, cli):
    session = (
        ClaudeLogBuilder()
        .add_user_message("q")
        .add_answer("a")
        .add_user_message("one")
        .add_answer("r1")
    )
    session.add_user_message("two", parentUuid="u1").add_answer("r2").add_user_message(
        "three", parentUuid="u1"
    ).add_answer("r3")
    log = write_file(Path("log").absolute(), encode_jsonl(session.records))
    Workspace().conversation(log).add({"verdict": "wrong"}, Target(quote="r2"))
    assert [m["content"] for m in export_dataset(cli, str(log))[0]["messages"]] == ["q", "a", "two"]

    chat = jp.create_conversation(
        [
            make_turn_start(),
            make_user_message("go"),
            make_tool_call("a", id="1"),
            make_tool_call("b", id="2", word="second"),
        ]
    )
    workspace.conversation(chat.id).add({"verdict": "wrong"}, Target(quote="second"))
    assert export_dataset(cli, chat.id)[0]["messages"] == [{"role": "user", "content": "go"}]


def test_local_only_text_is_excluded_from_exports_and_shared_evidence(jp, workspace, cli):
    chat = jp.create_conversation()
    conversation = workspace.conversation(chat.id)
    conversation.add({"verdict": "wrong"})
    chat.append_events(
        make_turn_start(),
        make_user_message("unshared words"),
        make_assistant_message("Noted."),
        directories=[chat.local],
    )
    for options in (["dataset"], ["html", "--full"]):
        assert "unshared" not in cli("export", "--to", *options).out
        assert "unshared" in cli("export", "--private", "--to", *options).out
    address = conversation.add({"verdict": "keep"}, Target(quote="unshared")).to_json()["target"]
    note = conversation.add({"verdict": "check", "evidence": [address, {"entry": 5}]})
    assert note.private
    assert len(conversation.attach(note, Target(quote="zebra")).data["evidence"]) == 3


def test_tags_are_normalized_and_untag_protects_evidence(conversation, workspace):
    note = conversation.add({"tags": ["Bug"]})
    conversation.tag("#bug", conversation.add({"verdict": "keep"}))
    assert [len(workspace.notes(Filter(tag=name))) for name in ("Bug", "#bug")] == [1, 1]
    assert workspace.rename_tag("#bug", "flaky") == 1
    conversation.attach(note, Target(quote="zebra"))
    with pytest.raises(ConflictError, match="nothing about its evidence"):
        conversation.untag("Bug", note)
