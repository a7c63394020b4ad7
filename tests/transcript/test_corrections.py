"""The user's corrections, and the git branches that a log names."""

from pathlib import Path

import pytest

from jp_review import Workspace
from jp_review.transcript.corrections import get_correction
from tests.support.jp import build_transcript, make_tool_call, make_tool_result
from tests.support.logs import (
    ClaudeLogBuilder,
    build_codex_event,
    build_codex_item,
    build_codex_log,
    build_codex_turn,
    build_rollout,
    encode_jsonl,
    write_file,
)

DECLINED = "The user doesn't want to proceed with this tool use."
TURN = {"type": "turn_start"}
PROMPT = {"type": "chat_request", "content": "Go.", "author": "me"}
ANSWER = {"type": "chat_response", "message": "Going."}


def open_log(data):
    return Workspace().conversation(write_file(Path("log").absolute(), data))._store.source


def list_corrections(transcript):
    return list(filter(None, (get_correction(transcript, i) for i in range(len(transcript)))))


@pytest.mark.parametrize(
    ("events", "expected"),
    [
        ([TURN, PROMPT, ANSWER, PROMPT], ["typed"]),
        ([TURN, PROMPT, ANSWER, TURN, PROMPT], []),
        ([PROMPT, ANSWER, PROMPT], []),
        ([make_tool_call("x"), make_tool_result("Tool execution skipped by user.")], ["declined"]),
        (
            [make_tool_call("x"), make_tool_result("Tool execution cancelled by user.")],
            ["interrupted"],
        ),
        ([make_tool_call("fs_read_file"), make_tool_result(DECLINED)], []),
    ],
)
def test_jp_corrections(events, expected):
    assert list_corrections(build_transcript(*events)) == expected


def test_claude_code_reports_each_correction_once():
    log = ClaudeLogBuilder().add_exchanges().add_user_message("Push.")
    log.add_call("a", command="git push").add_result("a", DECLINED, error=True)
    log.add_user_message("[Request interrupted by user for tool use]")
    log.add_user_message("Test.").add_call("b", command="make")
    log.add_result("b", "Sibling tool call errored", error=True)
    log.add_record("attachment", attachment={"type": "queued_command", "prompt": "Not that."})
    log.add_answer("Well").add_user_message("[Request interrupted by user]")
    transcript = open_log(encode_jsonl(log.records)).read_transcript()
    assert list_corrections(transcript) == ["declined", "typed", "interrupted"]


def test_codex_reports_each_correction_once():
    records = [
        *build_codex_turn("One", "a", "ls", "", "Done."),
        build_codex_event("task_complete"),
        *build_codex_turn("Two", "b", "ls", "", "Working."),
        build_codex_item("user", "Not that."),
        build_codex_event("user_message", message="Not that."),
        build_codex_item("user", "<turn_aborted>The user interrupted.</turn_aborted>"),
        build_codex_event("turn_aborted", reason="interrupted"),
        *build_codex_turn("Three", "c", "ls", "", "Done."),
    ]
    transcript = open_log(build_rollout(records)).read_transcript()
    assert list_corrections(transcript) == ["typed", "interrupted"]


def test_branches_are_listed_in_order_and_outlive_the_log(repo):
    log = ClaudeLogBuilder(repo).add_user_message("Go.", gitBranch="main")
    path = log.add_answer("A", gitBranch="HEAD").add_answer("B", gitBranch="fix").write_log()
    Workspace().conversation(log.session).add(data={"note": "A note."})
    path.unlink()
    source = Workspace().conversation(log.session)._store.source
    assert source.read_branches(source.read_transcript()) == ["main", "fix"]
    source = open_log(build_codex_log(git={"branch": "topic"}))
    assert source.read_branches(source.read_transcript()) == ["topic"]
