"""Roles, omitted or repeated text, and token counts for the fixtures in `reader-cases`."""

import shutil
from pathlib import Path

import pytest

from jp_review import EntryFilter, Workspace
from jp_review.transcript.summaries import format_entry_summary
from tests.support import logs
from tests.support.git import run_git
from tests.support.logs import ClaudeLogBuilder, encode_jsonl, list_entry_texts, write_file
from tests.support.reader_cases import READER_CASES_DIRECTORY, load_json, open_case, query_values

QUERIES = load_json(READER_CASES_DIRECTORY / "expected.json")
FORMAT_2_NOTES = load_json(READER_CASES_DIRECTORY.parent / "format-2-reader-cases.json")


def describe_steps(conversation):
    transcript = conversation.entries()[0]._transcript
    starts = (i for i in range(len(transcript)) if transcript.find_step_start(i) == i)
    return [format_entry_summary(transcript, index) for index in starts]


@pytest.mark.parametrize("name", QUERIES)
def test_query_returns_expected_values(repo, name):
    assert query_values(open_case(name), QUERIES[name]["sql"]) == QUERIES[name]["expected"]


@pytest.mark.parametrize("name", FORMAT_2_NOTES)
def test_notes_of_format_2_stay_on_their_text(repo, own_user, name):
    shutil.copytree(READER_CASES_DIRECTORY / name, repo / "logs" / name)
    for path, text in FORMAT_2_NOTES[name]["data_files"].items():
        write_file(own_user / "data/jp-review" / path, text.replace("{repo}", str(repo)).encode())
    workspace, expected = Workspace(from_paths=repo / "logs"), FORMAT_2_NOTES[name]["notes"]
    assert {note.id: note.quote for note in workspace.notes()} == {
        note_id: quote for note_id, (_, quote) in expected.items()
    }
    assert not workspace.check()
    for link, quote in filter(all, expected.values()):
        assert workspace.conversation(link).text_at(link) == quote
    if name in ("atif-continuation", "codex-segments"):
        assert len(list(workspace.grep("Done"))) == 1


def test_declined_step_has_status_and_user_words_are_prompt(repo):
    workspace = open_case("claude-declined-call")
    statuses = "SELECT status FROM events WHERE status NOT NULL ORDER BY position"
    assert query_values(workspace, statuses) == ["declined", "cancelled"]
    assert describe_steps(workspace.conversations()[0]) == [
        "⊘ git push --force · You declined",
        "⊘ git status · Cancelled",
    ]
    assert not list(workspace.grep(".", only=EntryFilter(failed=True)))


def test_command_and_its_polls_are_one_failed_step(repo):
    workspace = open_case("codex-polling")
    assert describe_steps(workspace.conversations()[0]) == ["✗ go test ./... · --- FAIL: TestRetry"]
    assert query_values(workspace, "SELECT count(*) FROM events WHERE failed") == [1]
    assert list(workspace.grep("FAIL", only=EntryFilter(failed=True, command="go test")))


def test_failed_background_command_fails_its_step_once(repo):
    report = "<task-notification>\n<task-id>b1</task-id>\n<status>failed</status>\n"
    session = (
        ClaudeLogBuilder(repo)
        .add_user_message("Go")
        .add_call("c1", command="make test", run_in_background=True)
    )
    session.add_result("c1", "Command running in background with ID: b1").add_answer("Started.")
    session.add_user_message(
        f"{report}<summary>Exit code 2</summary>\n</task-notification>"
    ).write_log()
    assert describe_steps(Workspace().conversation("last")) == ["✗ make test · Exit code 2"]
    assert query_values(Workspace(), "SELECT type FROM events WHERE failed") == ["context"]


@pytest.mark.parametrize(
    ("command", "is_match"),
    [
        ("go test ./...", True),
        ("npm run test:unit", True),
        ("cd a && /usr/bin/test -f x", True),
        ("cat tests/x.py", False),
        ("cat test/x.py test.py", False),
        ("pip install latest test-kit", False),
    ],
)
def test_command_filter_matches_whole_words(repo, command, is_match):
    ClaudeLogBuilder(repo).add_user_message("Go").add_call("c1", command=command).add_result(
        "c1", "pear"
    ).write_log()
    assert bool(list(Workspace().grep("pear", only=EntryFilter(command="test")))) == is_match


def test_speakers_are_named(repo):
    speakers = "SELECT speaker FROM events WHERE speaker NOT NULL ORDER BY position"
    assert query_values(open_case("messages-under-any-key"), speakers) == ["Planner", "WebSurfer"]
    assert query_values(open_case("claude-peer-agent-message"), speakers) == ["picker"]


def test_think_tags_are_reasoning(repo):
    assert list_entry_texts(open_case("think-tags").conversations()[0])[1:] == [
        ("Reasoning", "maybe quince"),
        ("Assistant", "Pear"),
    ]


def test_records_on_one_line_are_all_read(repo):
    texts = [
        text for _, text in list_entry_texts(open_case("claude-joined-lines").conversations()[0])
    ]
    assert texts == ["Hello.", "First answer.", "Second question.", "Second answer."]


def test_persisted_output_outside_session_directory_is_not_read(repo):
    outside = write_file(repo / "tool-results/a.txt", b"quince")
    preview = f"<persisted-output>\nOutput too large. Full output saved to: {outside}\n\nPreview"
    ClaudeLogBuilder(repo).add_user_message("Go").add_call("c1", command="ls").add_result(
        "c1", preview
    ).write_log()
    assert list_entry_texts(Workspace().conversation("last"))[-1][1] == preview


def test_qwen_code_log_is_not_read_as_claude_code(repo):
    session = ClaudeLogBuilder().add_record(
        "user", message={"role": "user", "parts": [{"text": "Hi"}]}
    )
    path = write_file(repo / "qwen.jsonl", encode_jsonl(session.records))
    assert [row["agent"] for row in Workspace(from_paths=path).overview()] == ["qwen-code"]


def test_batch_output_opens_with_errors_as_failures(repo):
    answer = {"choices": [{"message": {"role": "assistant", "content": "Pear"}}], "model": "m"}
    answer["usage"] = {"prompt_tokens": 7, "completion_tokens": 2}
    rows = [
        {"id": "b1", "custom_id": "q1", "response": {"status_code": 200, "body": answer}},
        {"id": "b2", "custom_id": "q2", "response": None, "error": {"message": "Expired"}},
    ]
    workspace = Workspace(from_paths=write_file(repo / "batch.jsonl", encode_jsonl(rows)))
    sql = (
        "SELECT title, text, failed, input_tokens FROM events "
        "JOIN conversations c ON c.id = conversation_id WHERE type != 'attributes' ORDER BY title"
    )
    assert workspace.query(sql).rows == [("q1", "Pear", False, 7), ("q2", "Expired", True, None)]


def test_mini_swe_agent_has_xml_commands_and_malformed_answers(repo):
    answer = "I will list.\n<mswea_bash_command>ls</mswea_bash_command>"
    messages = [
        {"role": "user", "content": "Sort"},
        {"role": "user", "content": "Format error", "extra": {"model_response": "No command"}},
        {"role": "assistant", "content": answer, "extra": {"actions": [{"command": "ls"}]}},
        {"role": "user", "content": "<returncode>0</returncode>", "extra": {"returncode": 0}},
    ]
    path = write_file(
        repo / "a.traj.json", {"trajectory_format": "mini-swe-agent-1", "messages": messages}
    )
    assert list_entry_texts(Workspace().conversation(path))[1:5] == [
        ("Assistant", "No command"),
        ("Context: notice", "Format error"),
        ("Assistant", "I will list."),
        ("bash call", "ls"),
    ]


def test_skipped_files_and_rows_are_reported(repo, cli):
    write_file(repo / "runs/set.jsonl", encode_jsonl([{"messages": logs.build_chat()}] * 2)[:-20])
    write_file(repo / "runs/other.json", {"a": 1})
    write_file(repo / "runs/table.csv", b"a,b\n")
    Path("runs/gone.jsonl").symlink_to("nowhere")
    Path("runs/linked").symlink_to(repo.parent / "home")
    warnings = cli("conversations", "--from", "runs").err
    for expected in (
        "skipped 2 files in no known format (other.json, table.csv)",
        "line 2 is skipped: it is cut off",
        "gone.jsonl is skipped: its link is broken",
        "linked is skipped: it is a link",
    ):
        assert expected in warnings


def test_logs_of_sibling_worktree_and_of_moved_session_are_listed(repo):
    run_git(repo, "commit", "-q", "--allow-empty", "-m", "Start")
    run_git(repo, "worktree", "add", "-q", "../sibling")
    ClaudeLogBuilder(repo.parent / "sibling", "sibling-session").add_user_message(
        "In the worktree"
    ).write_log()
    ClaudeLogBuilder("/elsewhere", "moved-session").add_user_message("Moved").add_answer(
        "Here", cwd=str(repo)
    ).write_log()
    ClaudeLogBuilder("/elsewhere", "other-session").add_user_message("Not ours").write_log()
    assert {each.title for each in Workspace().conversations()} == {"In the worktree", "Moved"}
    assert len(Workspace(repo.parent / "sibling").conversations()) == 2


def test_codex_items_without_prompt_event_are_context(repo):
    report = '<subagent_notification>{"agent_path":"a1","status":{"completed":"Found"}}</x>'
    records = [
        logs.build_codex_item("user", "<environment_context> cut off"),
        logs.build_codex_item("user", "Sort"),
    ]
    records += [
        logs.build_codex_event("user_message", message="Sort"),
        logs.build_codex_item("user", report),
    ]
    assert list_entry_texts(
        Workspace().conversation(write_file(repo / "log", logs.build_rollout(records)))
    ) == [
        ("Context: injected", "<environment_context> cut off"),
        ("You", "Sort"),
        ("From a1", "Found"),
    ]


def test_codex_reasoning_summary_that_repeats_earlier_parts_shows_each_once(repo):
    parts = [{"type": "summary_text", "text": text} for text in ("Read", "Plan", "Edit")]
    records = [("response_item", {"type": "reasoning", "summary": parts[:n]}) for n in (2, 3, 3)]
    conversation = Workspace().conversation(write_file(repo / "log", logs.build_rollout(records)))
    assert [text for _, text in list_entry_texts(conversation)] == ["Read\n\nPlan", "Edit"]


def test_command_filter_matches_word_of_tool_name(conversation):
    assert conversation.grep("39 passed", only=EntryFilter(command="test"))


@pytest.mark.parametrize("command", ["tree-sitter test", "ls-lint", "find.sh"])
def test_program_whose_name_starts_like_search_command_can_fail(repo, command):
    session = ClaudeLogBuilder(repo).add_user_message("Go").add_call("c1", command=command)
    session.add_result("c1", "1 failed in 0.2s").write_log()
    assert query_values(Workspace(), "SELECT count(*) FROM events WHERE failed") == [1]
