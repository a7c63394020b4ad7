"""One filter has one meaning for conversations, entries and notes, in every front end."""

import time
from pathlib import Path

import pytest

from jp_review import EntryFilter, Filter, InvalidInputError, Target, Workspace
from jp_review.core.terms import Term, compare_value, parse_terms, parse_time_bound, quote_value
from tests.support.driving import run_app
from tests.support.logs import ClaudeLogBuilder, encode_jsonl, write_file

DECLINED = "The user doesn't want to proceed with this tool use."


@pytest.fixture
def sessions(repo):
    """Three Claude Code sessions, titled Broken, Passing and Declined. The first two have notes."""

    def start_session(number, title, **common):
        session = f"0000000{number}-0000-4000-8000-000000000000"
        return ClaudeLogBuilder(repo, session, **common).add_user_message(title)

    broken = start_session(1, "Broken", gitBranch="fix/parser")
    broken.add_call("b", command="pytest --force").add_result("b", "1 failed", error=True)
    passing = start_session(2, "Passing", gitBranch="main")
    passing.add_call("p", command="pytest").add_result("p", "fine").add_answer("All tests pass")
    declined = start_session(3, "Declined", gitBranch="main")
    declined.add_call("d", "Edit", file_path="a.py").add_result("d", DECLINED, error=True)
    for month, log in enumerate((broken, passing, declined), 1):
        for record in log.records:
            record["timestamp"] = f"2026-0{month}-15{record['timestamp'][10:]}"
        log.write_log()
    workspace = Workspace()
    workspace.conversation("Broken").add(
        {"verdict": "wrong", "tags": ["red"]}, Target(quote="1 failed")
    )
    Workspace(author="judge").conversation("Passing").add({"verdict": "keep"})
    return workspace


@pytest.fixture
def rows(repo):
    messages = [{"role": "user", "content": "Cancel it"}, {"role": "assistant", "content": "x=1"}]
    records = [
        {
            "task_id": number,
            "reward": reward,
            "trial": number % 2,
            "info": {"user": {"tier": tier}},
            "messages": messages,
        }
        for number, (reward, tier) in enumerate([(0, "gold"), (0.5, "basic"), (1, "gold")])
    ]
    workspace = Workspace(from_paths=write_file(Path("rows.jsonl"), encode_jsonl(records)))
    workspace.schemas.register(
        "cancel", {"type": "object", "properties": {"bad_cancel": {"type": "boolean"}}}
    )
    for conversation, value in zip(workspace.conversations(), (True, False), strict=False):
        conversation.add({"bad_cancel": value}, schema="cancel")
    return workspace


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('-tool:"a b"', Term("tool", ":", "a b", True)),
        ("reward<=0.5", Term("reward", "<=", "0.5")),
        ("file:/tmp/a", Term("file", ":", "/tmp/a")),
        ("re:a=b", Term("re", ":", "a=b")),
        ('"my field"=1', Term("my field", "=", "1")),
        ("--force", Term("", "", "--force")),
        ('"-rf"', Term("", "", "-rf")),
        ("-rf", Term("", "", "rf", True)),
        ("-", Term("", "", "-")),
        ('"tool:bash"', Term("", "", "tool:bash")),
        ("std::io", Term("", "", "std::io")),
        ("https://example.com", Term("", "", "https://example.com")),
        ("a==b", Term("", "", "a==b")),
        ("it's", Term("", "", "it's")),
    ],
)
def test_parse_terms(text, expected):
    assert parse_terms(text) == [expected]


@pytest.mark.parametrize(
    ("value", "comparison", "text", "expected"),
    [
        (1.0, "=", "1", True), ("10", ">", "9", True), (True, "=", "yes", True),
        (False, "<", "1", True), (None, "!=", "1", False), (["a", "b"], "=", "b", True),
        (700, ">", "10m", True), ("abc", "<", "1", False), (2, "=", "yes", False),
    ],
)  # fmt: skip
def test_compare_value(value, comparison, text, expected):
    assert compare_value(value, comparison, text) is expected


@pytest.mark.parametrize("value", ["a b", 'it\'s "x"', "/", ":a", "=", '"', "-x"])
def test_quoted_value_is_parsed_unchanged(value):
    assert parse_terms(f"command:{quote_value(value)}") == [Term("command", ":", value)]


def test_age_counts_back_from_now():
    bound = parse_time_bound(Term("since", ":", "7d"))
    assert (time.time_ns() - bound) // (3600 * 10**9) == 7 * 24


def test_terms_select_conversations(sessions):
    cases = {
        "failed:": "Broken",
        "-failed:": "Declined Passing",
        "command:pytest failed:no": "Passing",
        "branch:fix": "Broken",
        "-branch:fix": "Declined Passing",
        "corrected:": "Declined",
        "corrected:typed": "",
        "since:2026-02": "Declined Passing",
        "until:2026-02-15": "Passing Broken",
        "since:7d": "",
        "project:repo agent:claude": "Declined Passing Broken",
        "-project:repo": "",
        "tag:red": "Broken",
        "-tag:red": "Declined Passing",
        "tag:none": "Declined Passing",
        "verdict=keep": "Passing",
        "by:me verdict=keep": "",
        "-by:me": "Declined Passing",
        "failures>0": "Broken",
        "notes=0": "Declined",
        "-ing": "Declined Broken",
        "edit": "Declined",
        "re:^B": "Broken",
    }
    assert {
        text: " ".join(c.title for c in sessions.conversations(text)) for text in cases
    } == cases


def test_terms_select_entries(sessions):
    cases = {
        "--force": ["--force"],
        "tests -all": [],
        "tests role:assistant": ["tests"],
        "pytest tag:red": ["pytest"],
        "pytest since:2026-02-01": ["pytest"],
        "corrected:declined": [""],
        "pytest -failed:": ["pytest"],
        "failed: --force": [""],
    }
    assert {text: [hit.match for hit in sessions.grep("", only=text)] for text in cases} == cases
    assert (
        len(list(sessions.grep("pytest", only=EntryFilter(tool="bash", terms="branch:main")))) == 1
    )


def test_terms_select_notes(sessions):
    cases = {
        "failed:": ["wrong"],
        "-failed:": ["keep"],
        "branch:main": ["keep"],
        "by:jud": ["keep"],
        "-tag:red": ["keep"],
        "verdict!=keep": ["wrong"],
        "since:1h failed": ["wrong"],
        "until:2026-12-31": [],
        "command:pytest": ["keep", "wrong"],
    }
    assert {
        text: sorted(note.data["verdict"] for note in sessions.notes(text)) for text in cases
    } == cases
    assert sessions.notes(Filter(author="judge", terms="failed:")) == []
    assert len(sessions.conversation("Broken").notes("tool:bash")) == 1


def test_comparisons_reach_labels_attributes_and_fields(rows):
    cases = {
        "reward<1": [0, 1],
        "trial=0": [0, 2],
        "-reward=0": [1, 2],
        "info.user.tier=gold": [0, 2],
        "bad_cancel=yes": [0],
        "bad_cancel=no": [1],
        "-bad_cancel=yes": [1, 2],
        "run:rows reward=1": [2],
    }
    assert {text: [row["labels"]["task"] for row in rows.overview(text)] for text in cases} == cases
    assert [note.data for note in rows.notes("reward>0")] == [{"bad_cancel": False}]
    tiers = rows.query("SELECT attributes->>'$.info.user.tier' FROM conversations", "reward>0").rows
    assert sorted(tiers) == [("basic",), ("gold",)]
    assert all(row[-1] for row in rows.query("FROM conversations").rows)


def test_unknown_term_is_text_with_hint(rows, caplog):
    assert [hit.match for hit in rows.grep("", only="x=1")] == ["x=1"] * 3
    assert "“x” is no filter, label or field" in caplog.text


@pytest.mark.parametrize("text", ["since:soon", "tag:", "corrected:never", "status:bogus", "re:("])
def test_invalid_term_is_an_error(sessions, text):
    with pytest.raises(InvalidInputError):
        sessions.conversations(text)


def test_every_reading_command_takes_filter(sessions, cli):
    def run_filtered(*arguments):
        return cli.json(*arguments, "--filter", "failed:", "--filter", "branch:fix")

    assert [row["title"] for row in run_filtered("conversations")] == ["Broken"]
    assert len(run_filtered("grep", "pytest")) == len(run_filtered("list")["annotations"]) == 1
    assert [entry["type"] for entry in run_filtered("show", "Broken")] == [
        "tool_call_request",
        "tool_call_response",
    ]
    assert run_filtered("query", "SELECT count(*) AS n FROM annotations") == [{"n": 1}]
    assert run_filtered("stats")[0]["notes"] == run_filtered("tag", "list")[0]["notes"] == 1
    assert run_filtered("check")["problems"] == []
    assert cli("export", "--to", "jsonl", "--private", "--filter", "-failed:").out.count("\n") == 1


async def test_list_counts_matches_completes_terms_and_hints(sessions):
    async with run_app() as driver:
        await driver.press_keys("/", *"bra", "tab", "f", "tab")
        assert "branch:fix/parser" in driver.text
        assert "1 of 3 conversations" in driver.text
        await driver.press_keys("escape", "/", *"brnch:main")
        assert "is no filter, label or field" in driver.text


async def test_blind_mode_hides_others_notes_from_filter(sessions):
    async with run_app() as driver:
        await driver.press_keys("/", *"verdict=keep", "enter")
        assert "1 of 3 conversations" in driver.text
        await driver.press_keys("B")
        assert "0 of 3 conversations" in driver.text


def test_attribute_may_have_the_name_of_a_note_field(repo):
    messages = [{"role": "user", "content": "Go"}]
    records = [{"tags": [tag], "messages": messages} for tag in ("hard", "easy")]
    workspace = Workspace(from_paths=write_file(Path("rows.jsonl"), encode_jsonl(records)))
    assert len(workspace.overview("tags=hard")) == len(workspace.overview("-tags=hard")) == 1


def test_command_may_end_in_a_space(sessions):
    assert len(list(sessions.grep("", only=EntryFilter(command="pytest ")))) == 1
