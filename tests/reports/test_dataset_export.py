"""A row's `messages` are what the model was sent, in an order that chat APIs accept."""

import io
import json

import pytest

from jp_review import Target, Workspace
from tests.support import logs
from tests.support.jp import make_assistant_message, make_turn_start, make_user_message
from tests.support.logs import ClaudeLogBuilder, write_file
from tests.support.reader_cases import READER_CASES_DIRECTORY, open_case


def export_rows(workspace, **options):
    output = io.BytesIO()
    workspace.export("dataset", output, private=True, **options)
    return [json.loads(line) for line in output.getvalue().splitlines()]


def export_history(workspace, quote, conversation="last"):
    workspace.conversation(conversation).add({"note": "x"}, Target(quote=quote))
    (row,) = export_rows(workspace)
    return [(message["role"], message["content"]) for message in row["messages"]]


def test_history_after_compaction_is_system_prompt_summary_and_later_entries(repo):
    snapshot = {"type": "prompt_snapshot", "systemPrompt": ["Be brief."], "tools": [{"name": "T"}]}
    session = (
        ClaudeLogBuilder(repo)
        .add_user_message("Old")
        .add_record("attachment", attachment=snapshot)
        .add_answer("Old answer")
    )
    session.add_record("system", subtype="compact_boundary", content="Conversation compacted")
    session.add_user_message("The summary", isCompactSummary=True).add_user_message("New")
    session.add_record("attachment", attachment=snapshot).add_answer("New answer").write_log()
    assert export_history(Workspace(), "New answer") == [
        ("system", "Be brief."),
        ("user", "The summary"),
        ("user", "New"),
    ]


def test_jp_summary_replaces_its_turns(jp, workspace):
    compaction = {"type": "compaction", "from_turn": 0, "to_turn": 0, "summary": {"summary": "S"}}
    entries = [
        make_turn_start(),
        make_user_message("One"),
        make_assistant_message("A"),
        make_turn_start(),
        make_user_message("Two"),
        make_assistant_message("B"),
        compaction,
    ]
    jp.create_conversation(
        [*entries, make_turn_start(), make_user_message("Three"), make_assistant_message("Last")]
    )
    assert [text for _, text in export_history(workspace, "Last")] == ["S", "Two", "B", "Three"]


def test_codex_fork_starts_with_parent_history(repo):
    write_file(logs.get_codex_path(), logs.build_codex_log(cwd=repo))
    fork_id = logs.THREAD_ID[:-1] + "2"
    base = {"thread_id": logs.THREAD_ID, "end_ordinal_exclusive": 9}
    records = logs.build_codex_turn("Again", "c9", "ls", "a.py", "Forked answer")
    header = {"id": fork_id, "forked_from_id": logs.THREAD_ID, "history_base": base}
    write_file(logs.get_codex_path(fork_id), logs.build_rollout(records, repo, **header))
    texts = [text for _, text in export_history(Workspace(), "Forked answer", fork_id) if text]
    assert texts == ["Question 1?", "output 1", "The zebra is number 1.", "Again", "a.py"]


def test_rejected_answer_does_not_follow_chosen_answer(repo):
    assert export_history(open_case("dpo-implicit-prompt"), "bad") == [("user", "Go")]


@pytest.mark.parametrize(
    "name",
    ["export-unanswered-call", "claude-declined-call", "codex-polling", "responses-failures"],
)
def test_each_call_is_directly_followed_by_its_result(repo, name):
    workspace = Workspace(from_paths=READER_CASES_DIRECTORY / name)
    conversation = workspace.conversation("last")
    for entry in conversation.entries():
        conversation.add({"note": "x"}, entry)
    rows = export_rows(workspace)
    assert len(rows) == len(conversation.entries())
    for row in rows:
        open_calls = []
        for message in row["messages"]:
            assert message.get("tool_call_id") == (open_calls.pop(0) if open_calls else None)
            open_calls += [call["id"] for call in message.get("tool_calls", ())]
        assert not open_calls
        assert (row["role"] == "tool") == (row["call"] is not None)


def test_conversation_note_has_its_answer_only_as_output(repo):
    ClaudeLogBuilder(repo).add_exchanges().write_log()
    Workspace().conversation("last").add({"note": "x"})
    (row,) = export_rows(Workspace(), object_arguments=True)
    assert row["output"] == "The zebra is number 1."
    assert "zebra" not in json.dumps(row["messages"])
    assert row["messages"][1]["tool_calls"][0]["function"]["arguments"] == {"command": "run 1"}


def test_history_starts_where_claude_code_cleared_its_context(repo):
    session = (
        ClaudeLogBuilder(repo)
        .add_user_message("Plan")
        .add_answer("The plan")
        .add_record("progress", parentUuid=None)
    )
    session.add_user_message("Implement", sessionId="next-session").add_answer(
        "Implemented"
    ).write_log()
    assert export_history(Workspace(), "Implemented") == [("user", "Implement")]


def test_codex_compaction_retains_message_of_several_parts(repo):
    parts = [{"type": "input_text", "text": text} for text in ("Rules", "Skills")]
    message = {"type": "message", "role": "developer", "content": parts}
    records = [
        ("response_item", message),
        *logs.build_codex_turn("Old", "c1", "ls", "a", "Old answer"),
    ]
    records += [("compacted", {"message": "Summary", "replacement_history": [message]})]
    write_file(
        logs.get_codex_path(),
        logs.build_rollout([*records, logs.build_codex_item("assistant", "Later")], repo),
    )
    assert export_history(Workspace(), "Later") == [
        ("system", "Rules\nSkills"),
        ("user", "Summary"),
    ]


def test_note_on_unanswered_turn_has_prompt_as_input_and_no_output(repo):
    ClaudeLogBuilder(repo).add_user_message("Hello").write_log()
    Workspace().conversation("last").add({"note": "x"}, Target(turn=1))
    (row,) = export_rows(Workspace())
    assert (row["messages"], row["output"]) == ([{"role": "user", "content": "Hello"}], "")
