"""The command that resumes a session."""

import shlex

import pytest

from jp_review import Workspace
from jp_review.services.resuming import format_resume_command
from tests.support.driving import run_app
from tests.support.logs import (
    SESSION_ID,
    THREAD_ID,
    ClaudeLogBuilder,
    build_chat,
    build_codex_log,
    encode_jsonl,
    get_codex_path,
    write_file,
)

CHILD_ID, GRANDCHILD_ID = (THREAD_ID[:-2] + suffix for suffix in ("aa", "bb"))


def get_command(name):
    return format_resume_command(Workspace().conversation(name)._source)


async def test_palette_copies_the_command(chat):
    async with run_app("last") as driver:
        await driver.press_keys("ctrl+p", *"resume", "enter")
        await driver.wait_until("Copied: jp query")
        assert driver.app.clipboard == f"jp query --id={chat.id}"


async def test_palette_reports_a_format_without_a_command(repo):
    path = write_file(repo / "chat.json", build_chat())
    async with run_app(str(path)) as driver:
        await driver.press_keys("ctrl+p", *"resume", "enter")
        await driver.wait_until("No command resumes this conversation")
        assert driver.app.clipboard == ""


@pytest.mark.parametrize(("name", "has_cd"), [("it's $(x); y", True), ("a\x1b[201~\nb", False)])
def test_directory_is_quoted_or_omitted(repo, name, has_cd):
    (directory := repo / name).mkdir()
    ClaudeLogBuilder(directory).add_exchanges().write_log()
    prefix = ["cd", str(directory), "&&"] if has_cd else []
    assert shlex.split(get_command("last")) == [*prefix, "claude", "--resume", SESSION_ID]


def test_claude_subagent_resumes_its_parent_in_the_parents_directory(repo):
    (worktree := repo / "worktree").mkdir()
    path = ClaudeLogBuilder(repo).add_exchanges().write_log()
    subagent = ClaudeLogBuilder(worktree, isSidechain=True, agentId="a1b2c3d").add_exchanges()
    subagent_path = path.with_suffix("") / "subagents/agent-a1b2c3d.jsonl"
    write_file(subagent_path, encode_jsonl(subagent.records))
    assert get_command(subagent_path) == f"claude --resume {SESSION_ID}"


@pytest.mark.parametrize("is_fork", [False, True])
def test_codex_subagent_resumes_the_nearest_session_that_is_not_one(repo, is_fork):
    def build_spawn_header(parent):
        return {"source": {"subagent": {"thread_spawn": {"parent_thread_id": parent}}}}

    headers = {
        THREAD_ID: {},
        CHILD_ID: {"forked_from_id": THREAD_ID} if is_fork else build_spawn_header(THREAD_ID),
        GRANDCHILD_ID: build_spawn_header(CHILD_ID) | {"forked_from_id": CHILD_ID},
    }
    for thread, header in headers.items():
        write_file(get_codex_path(thread), build_codex_log(cwd=repo, id=thread, **header))
    assert get_command(GRANDCHILD_ID) == f"codex resume {CHILD_ID if is_fork else THREAD_ID}"


def test_snapshot_without_its_log_has_no_command(repo):
    path = ClaudeLogBuilder(repo).add_exchanges().write_log()
    Workspace().conversation("last").add({"note": "x"})
    path.unlink()
    assert get_command(SESSION_ID) is None
