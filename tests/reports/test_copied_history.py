"""History that a fork or a resumed session repeats counts once."""

import shutil

from jp_review import Target, Workspace
from jp_review.core import files
from jp_review.core.times import parse_instant
from tests.support import logs
from tests.support.jp import (
    add_timestamps,
    make_assistant_message,
    make_turn_start,
    make_user_message,
)
from tests.support.logs import write_file
from tests.support.reader_cases import READER_CASES_DIRECTORY, query_values

PROMPTS = "SELECT text FROM events WHERE type = 'chat_request' ORDER BY text"


def test_resumed_session_counts_copied_entries_only_when_original_is_gone(repo):
    directory = shutil.copytree(READER_CASES_DIRECTORY / "claude-resumed-copy", repo / "logs")
    original, resumed = sorted(directory.iterdir())
    for expected_owner in (original, resumed):
        workspace = Workspace(from_paths=directory)
        assert query_values(workspace, PROMPTS) == ["Now the plums", "Sort the pears"]
        assert [hit.conversation for hit in workspace.grep("pears")] == [expected_owner.stem]
        assert query_values(workspace, "SELECT sum(input_tokens) FROM conversations") == [1500]
        assert len(workspace.conversation(resumed.stem).grep("pears")) == 1
        original.unlink(missing_ok=True)


def test_jp_fork_counts_only_its_own_entries(jp, workspace):
    chat = jp.create_conversation(
        [make_turn_start(), make_user_message("Sort the pears"), make_assistant_message("Sorted.")]
    )
    fork = workspace.conversation(workspace.conversation(chat.id).fork().id)
    assert [hit.conversation for hit in workspace.grep("pears")] == [chat.id]
    assert query_values(workspace, PROMPTS) == ["Sort the pears"]
    assert fork.add({"note": "x"}, Target(quote="pears")).quote == "pears"
    chat.write_events(add_timestamps([make_turn_start(), make_user_message("Other")], start=50))
    assert [hit.conversation for hit in Workspace(jp.project).grep("pears")] == [fork.id]


def test_context_that_atif_subagent_copies_counts_in_its_parent(repo):
    parent, child = logs.build_atif(), logs.build_atif() | {"session_id": "child"}
    reference = {"subagent_trajectory_ref": [{"trajectory_path": "child.json"}]}
    parent["steps"][1]["observation"]["results"][0] |= reference
    child["steps"] = [child["steps"][0] | {"is_copied_context": True}]
    write_file(repo / "run/parent.json", parent)
    write_file(repo / "run/child.json", child)
    assert len(list(Workspace(from_paths="run").grep("Question"))) == 1
    assert len(list(Workspace(from_paths="run/child.json").grep("Question"))) == 1


def test_original_keeps_its_history_when_it_outlasts_its_fork(repo, monkeypatch):
    directory = shutil.copytree(READER_CASES_DIRECTORY / "claude-resumed-copy", repo / "logs")
    original, fork = sorted(directory.iterdir())
    original.write_text(original.read_text().replace("10:00:02", "11:00:00"))
    start = parse_instant("2026-09-01T10:00:01Z")
    creation_times = {original: start, fork: start + 60 * 10**9}
    monkeypatch.setattr(files, "read_creation_time", creation_times.get)
    assert [hit.conversation for hit in Workspace(from_paths=directory).grep("pears")] == [
        original.stem
    ]


def test_jp_entry_with_equal_time_and_other_text_is_no_copy(jp, workspace):
    for word in ("pears", "plums"):
        chat = jp.create_conversation()
        chat.write_events(
            [make_user_message(f"Sort {word}") | {"timestamp": "2023-11-14 22:13:20.0"}]
        )
    assert len(list(workspace.grep("Sort"))) == 2
