"""The summary through the library, the command line and the app."""

import json
from pathlib import Path

import msgspec
import pytest

from jp_review import InvalidInputError, Workspace
from jp_review.layout.navigation.navigator import Navigator
from jp_review.reports.summary.activity import Activity, compute_totals, extract_activity
from jp_review.reports.summary.prices import estimate_cost
from jp_review.transcript.token_usage import ModelCall, TokenUsage
from tests.support.driving import run_app
from tests.support.jp import make_tool_call, make_tool_result
from tests.support.logs import (
    SESSION_ID,
    ClaudeLogBuilder,
    build_codex_event,
    build_codex_turn,
    build_rollout,
    encode_jsonl,
    format_timestamp,
    write_file,
)

SONNET = "claude-sonnet-4-5-20250929"


def add_step(log, name, output, error=False, **arguments):
    call_id = f"c{len(log.records)}"
    return log.add_call(call_id, name, **arguments).add_result(call_id, output, error)


def add_edit(log, path, old="a", new="b"):
    return add_step(log, "Edit", "Updated.", file_path=path, old_string=old, new_string=new)


def add_priced_answer(log, text, model=SONNET, **usage):
    message = {"id": f"m-{text}", "model": model, "usage": usage}
    return log.add_answer(text, message=message)


def summarize_log(data):
    return Workspace().conversation(write_file(Path("log.jsonl").absolute(), data)).summary()


@pytest.fixture
def session(repo):
    """A session that runs the tests at second 1, and whose subagent edits at second 5."""
    log = ClaudeLogBuilder(repo, gitBranch="fix").add_user_message("Fix the parser.")
    add_step(log, "Bash", "2 passed in 1s", command=f"cd {repo} && uv run pytest | tail")
    log.add_call("task", "Agent").add_result(
        "task", "Fixed.", timestamp=format_timestamp(20), toolUseResult={"agentId": "a1"}
    )
    log.add_record("progress")
    add_priced_answer(log, "All **tests** pass.", input_tokens=100_000, output_tokens=10_000)
    log.records[-1]["timestamp"] = format_timestamp(30)
    child = ClaudeLogBuilder(repo, isSidechain=True, agentId="a1").add_user_message("Fix it.")
    add_edit(child, f"{repo}/parser.py")
    add_step(child, "Bash", "[fix 1234abc] Fix it", command="git commit -am 'Fix it'")
    add_priced_answer(child, "Fixed.", input_tokens=100_000)
    for second, record in enumerate(child.records, 4):
        record["timestamp"] = format_timestamp(second)
    path = log.write_log()
    write_file(path.with_suffix("") / "subagents/agent-a1.jsonl", encode_jsonl(child.records))
    return log


def test_summary_includes_the_subagent(session, cli):
    summary = Workspace().conversation(SESSION_ID).summary()
    assert (summary.request.text, summary.branch) == ("Fix the parser.", "fix")
    assert [(f.path, f.added, f.removed) for f in summary.changed_files] == [("parser.py", 1, 1)]
    assert summary.changed_files[0].link.startswith("jp://agent-a1#")
    assert [(c.command, c.failed, c.edits_since) for c in summary.checks] == [("pytest", False, 1)]
    assert [commit.hash for commit in summary.commits] == ["1234abc"]
    assert (summary.duration, summary.cost, summary.stale_checks) == (30, 0.75, 1)
    assert json.loads(cli("summary", SESSION_ID, "--json").out) == summary.to_json()
    assert "pytest  ✓ passed, 1 edit ago" in cli("summary", SESSION_ID).out
    assert "uv run pytest" in cli("show", summary.checks[0].link).out


def test_stored_activities_give_the_same_totals(session):
    activities = {}
    for conversation in Workspace().conversations():
        source = conversation._store.source
        data = msgspec.json.encode(extract_activity(source, source.read_transcript()))
        activities[source.id] = msgspec.json.decode(data, type=Activity)
    totals = compute_totals(SESSION_ID, activities)
    assert (totals.duration, totals.cost, totals.stale_checks) == (30, 0.75, 1)


def test_subagent_that_no_call_names_is_included(session):
    del session.records[4]["toolUseResult"]
    session.write_log()
    assert Workspace().conversation(SESSION_ID).summary().checks[0].edits_since == 1


def test_missing_subagent_is_reported(session, cli):
    session.records[4]["toolUseResult"] = {"agentId": "b2"}
    session.write_log()
    result = cli("summary", SESSION_ID)
    assert "agent-b2 was not found" in result.err and "1 subagent missing" in result.out


def test_resumed_session_leaves_out_copied_history(repo):
    original = ClaudeLogBuilder(repo).add_user_message("First.", uuid=SESSION_ID)
    add_priced_answer(add_edit(original, "a.py"), "One.", input_tokens=100_000).write_log()
    resumed = ClaudeLogBuilder(repo, SESSION_ID.replace("1", "9"))
    resumed.records = list(original.records)
    add_edit(resumed.add_user_message("Second."), "b.py")
    add_priced_answer(resumed, "Two.", input_tokens=10_000).write_log()
    summary = Workspace().conversation(resumed.session).summary()
    assert (summary.request.text, summary.cost) == ("Second.", 0.03)
    assert [file.path for file in summary.changed_files] == ["b.py"]


def test_duration_leaves_out_waits_for_the_user_and_long_gaps():
    log = ClaudeLogBuilder().add_exchanges(2)
    for record, second in zip(log.records, (0, 10, 70, 75, 200, 205, 3000, 3001), strict=True):
        record["timestamp"] = format_timestamp(second)
    assert summarize_log(encode_jsonl(log.records)).duration == 75 + 5 + 1


def test_claude_code_tokens_are_priced_by_kind_and_by_call():
    log = ClaudeLogBuilder().add_user_message("Go.")
    add_priced_answer(
        log,
        "A",
        input_tokens=1000,
        cache_read_input_tokens=100_000,
        cache_creation_input_tokens=30_000,
        cache_creation={"ephemeral_1h_input_tokens": 20_000},
        output_tokens=2000,
    )
    add_priced_answer(log, "B", input_tokens=1000, cache_read_input_tokens=250_000)
    short = 1000 * 3 + 100_000 * 0.3 + 10_000 * 3.75 + 20_000 * 6 + 2000 * 15
    long = 1000 * 6 + 250_000 * 0.6
    assert summarize_log(encode_jsonl(log.records)).cost == pytest.approx((short + long) / 10**6)
    add_priced_answer(log, "C", model="wren-1", input_tokens=1)
    summary = summarize_log(encode_jsonl(log.records))
    assert (summary.cost, [usage.cost is None for usage in summary.models]) == (None, [False, True])


def test_codex_cached_input_is_priced_once():
    usage = {"input_tokens": 100_000, "cached_input_tokens": 80_000, "output_tokens": 1000}
    records = [
        *build_codex_turn("Go.", "a", "ls", "", "Done."),
        ("turn_context", {"model": "gpt-5.2"}),
        build_codex_event("token_count", info={"total_token_usage": usage}),
    ]
    expected = (20_000 * 1.75 + 80_000 * 0.175 + 1000 * 14) / 10**6
    assert summarize_log(build_rollout(records)).cost == pytest.approx(expected)


@pytest.mark.parametrize("model", [SONNET, f"anthropic/{SONNET}", f"anthropic.{SONNET}-v1:0"])
def test_total_of_many_calls_gets_no_long_context_price(model):
    call = ModelCall(model, TokenUsage(10**6), format_timestamp(0), is_total=True)
    assert estimate_cost(call, None) == pytest.approx(3, rel=0.11)


def test_edits_that_cancel_out_are_no_change():
    log = ClaudeLogBuilder(r"C:\app").add_user_message("Go.")
    for name in ("tmp_test.py", "kept.py"):
        add_step(log, "Write", "File created", file_path=rf"C:\app\src\{name}", content="x\n")
    add_edit(log, "src/old.py")
    add_step(log, "Bash", "", command="cd src && rm -f tmp_*.py old.py")
    summary = summarize_log(encode_jsonl(log.records))
    statuses = {file.path: file.status for file in summary.changed_files}
    assert statuses == {"src/kept.py": "created", "src/old.py": "deleted"}
    assert (summary.unchanged_files, len(summary.shell_writes)) == (["src/tmp_test.py"], 1)


def test_file_that_patches_create_and_delete_is_no_change():
    records = []
    for call_id, body in (("a", "*** Add File: x.go\n+x"), ("b", "*** Delete File: x.go")):
        patch = f"*** Begin Patch\n{body}\n*** End Patch\n"
        call = {"type": "custom_tool_call", "name": "apply_patch", "input": patch}
        output = {"type": "custom_tool_call_output", "output": "Success."}
        records += [("response_item", item | {"call_id": call_id}) for item in (call, output)]
    summary = summarize_log(build_rollout(records))
    assert (summary.changed_files, summary.unchanged_files) == ([], ["x.go"])


def test_checks_are_distinct_by_directory_and_a_setting_extends_them(configure):
    configure('[checks]\ntest = ["./ci.sh unit"]')
    log = ClaudeLogBuilder().add_user_message("Go.")
    add_step(log, "Bash", "Exit code 1", True, command="cd /project/web && ./ci.sh unit")
    add_step(log, "Bash", "Exit code 1", True, command="./ci.sh unit")
    add_edit(log, "a.py")
    add_step(log, "Bash", "", command="cd /project && bash ci.sh unit")
    add_edit(log, "/home/me/.claude/projects/p/memory/MEMORY.md")
    add_step(log, "Bash", "", command="./ci.sh deploy")
    checks = summarize_log(encode_jsonl(log.records)).checks
    assert [(c.directory, c.failed, c.edits_since, c.shell_writes_since) for c in checks] == [
        ("", False, 0, 1),
        ("web", True, 1, 1),
    ]


def test_unknown_kind_of_check_is_an_error(configure):
    configure('[checks]\ntests = ["x"]')
    with pytest.raises(InvalidInputError, match="there is no kind tests; there are test, lint"):
        summarize_log(encode_jsonl(ClaudeLogBuilder().add_exchanges().records))


def test_jp_tools_are_checks_with_their_arguments(chat, conversation):
    chat.append_events(
        make_tool_call("cargo_test", id="x", package="a"),
        make_tool_result("Ran 2/2 tests, of which 1 failed.", id="x"),
        make_tool_call("cargo_test", id="y", package="b"),
        make_tool_result("Ran 2/2 tests, of which 0 failed.", id="y"),
    )
    assert [(check.command, check.failed) for check in conversation.summary().checks[:2]] == [
        ("cargo_test package=b", False),
        ("cargo_test package=a", True),
    ]


def test_git_results_replace_amended_commits():
    log = ClaudeLogBuilder(gitBranch="main").add_user_message("Go.")
    add_step(log, "Bash", "[main 0000000] Quoted", command="cat notes")
    add_step(log, "Bash", "[topic (root-commit) 1111111] One", command="git commit -m One")
    add_step(log, "Bash", "[topic 2222222] Two", command="git commit --amend -m Two")
    add_step(log, "Bash", "https://example.com/a/b/pull/7", command="gh pr create --fill")
    summary = summarize_log(encode_jsonl(log.records))
    assert (summary.branch, [commit.hash for commit in summary.commits]) == ("topic", ["2222222"])
    assert [request.url for request in summary.pull_requests] == ["https://example.com/a/b/pull/7"]


def test_queued_message_that_is_logged_out_of_order_is_one_correction():
    log = ClaudeLogBuilder().add_exchanges()
    queue = {"type": "queue-operation", "timestamp": format_timestamp(100), "sessionId": SESSION_ID}
    log.records += [
        queue | {"operation": "enqueue", "content": "Stop."},
        queue | {"operation": "remove"},
    ]
    log.add_answer("Working.")
    log.add_record("attachment", attachment={"type": "queued_command", "prompt": "Stop."})
    corrections = summarize_log(encode_jsonl(log.records)).corrections
    assert [(correction.kind, correction.text) for correction in corrections] == [
        ("typed", "Stop.")
    ]


async def test_app_opens_on_the_overview_and_enter_goes_into_a_subagent(session):
    async with run_app(SESSION_ID, size=(80, 24)) as driver:
        for text in ("Outcome  All tests pass.", "1 file +1 −1", "passed, 1 edit ago", "~$0.75"):
            assert text in driver.text
        await driver.press_keys("D", "j", "j", "enter")
        assert (driver.state.source.id, driver.cursor_text) == ("agent-a1", "@3")
        await driver.press_keys("q", "j", "enter")
        assert (driver.state.source.id, driver.cursor_text) == (SESSION_ID, "@3")


@pytest.mark.parametrize("start", ["link", "bookmark"])
async def test_overview_does_not_move_the_text_at_a_link_or_bookmark(session, start, monkeypatch):
    name = SESSION_ID
    if start == "link":
        name = Workspace().conversation(name).summary().checks[0].link
    else:
        async with run_app(name, size=(80, 24)) as driver:
            await driver.press_keys("j")
    rows = []
    set_intro = Navigator.set_intro

    def record_rows(navigator, *arguments, **options):
        rows.append(navigator.screen_row)
        set_intro(navigator, *arguments, **options)

    monkeypatch.setattr(Navigator, "set_intro", record_rows)
    async with run_app(name, size=(80, 24)) as driver:
        assert rows == [driver.navigator.screen_row]
        assert ("── Summary" in driver.text) == (start == "bookmark")
        await driver.press_keys("g")
        assert "── Summary" in driver.text
