import json
import os
import subprocess
import sys

import pytest

from jp_review.cli.main import program
from tests.support.jp import make_assistant_message, make_tool_call, make_tool_result
from tests.support.terminal import JP_REVIEW
from tests.support.texts import FORBIDDEN_CHARACTERS, MARKUP_SAMPLES, UNSAFE_TEXT

WRONG = '{"verdict": "wrong"}'


def test_add_edit_list_rm_and_restore(chat, cli):
    row = cli.json(
        "add", "last", "--quote", "all tests pass", "--data", WRONG, "--author", "a script"
    )
    assert list(row) == [
        "id",
        "target",
        "schema_id",
        "data",
        "conversation",
        "scope",
        "status",
        "by",
        "at",
        "link",
        "private",
    ]
    assert (row["conversation"], row["scope"], row["status"], row["by"]) == (
        chat.id,
        "entry",
        "current",
        "a script",
    )
    assert cli.json("list") == {
        "annotations": [row],
        "superseded_count": 0,
        "detached_count": 0,
        "set_aside_count": 0,
    }
    edited = cli.json(
        "edit", "last", row["id"], "--merge", '{"note": "skipped"}', "--range", "@2..@6"
    )
    assert (edited["data"], edited["scope"]) == ({"verdict": "wrong", "note": "skipped"}, "range")
    cli("rm", chat.number, row["id"])
    assert [r["status"] for r in cli.json("list", "--history")["annotations"]] == [
        "removed",
        "superseded",
    ]
    assert cli.json("restore", "last", row["id"]) == edited
    assert "not cleaned" in cli("rm", "last", row["id"], "--purge").err


def test_list_filters(chat, cli):
    cli("add", "last", "--data", WRONG, "--id", "a")
    cli("add", "--project", "--data", '{"verdict": "keep"}', "--id", "b", "--author", "other")
    cli(
        "add",
        "last",
        "--data",
        '{"outcome": "pass", "score": 0.5}',
        "--schema",
        "eval.quality",
        "--id",
        "c",
    )

    def list_ids(*options):
        return "".join(row["id"] for row in cli.json("list", *options)["annotations"])

    assert (list_ids(), list_ids("last"), list_ids("--project")) == ("bac", "ac", "b")
    assert (list_ids("--schema", "review-note"), list_ids("--author", "other")) == ("ba", "b")
    assert list_ids("--where", "verdict=wrong") == "a"
    assert list_ids("--where", "score=0.50") == "c"
    assert list_ids("--detached") == ""
    cli("rm", "--project", "b")
    assert list_ids() == "ac"


def test_shared_options_go_before_or_after_command(jp, chat, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    before = cli("-w", jp.project, "-F", "json", "conversations").out
    assert before == cli("conversations", "-F", "json", "-w", jp.shared).out
    assert [(row["id"], row["turns"], row["model"]) for row in json.loads(before)] == [
        (chat.id, 2, "test/one")
    ]


def test_show_prints_decoded_entries_with_ids_and_inline_notes(chat, cli):
    row = cli.json("add", "last", "--quote", "39 passed", "--data", WRONG)
    entries = cli.json("show", "last", "--turn", "1")
    assert (len(entries), entries[4]["event_id"]) == (6, row["target"]["entry"])
    assert entries[3]["arguments"]["package"] == "parser"
    text = cli("show", row["link"]).out
    assert text.index("39 passed, 2 ignored") < text.index("✗ wrong") < text.index("finished in")
    assert "Yes: all" not in text


def test_grep_hit_can_be_annotated_by_link(chat, cli):
    hits = cli.json("grep", "-i", "ZEBRA|red")
    assert [hit["match"] for hit in hits] == ["red", "red", "red", "zebra"]
    assert cli.json("add", hits[2]["link"], "--data", WRONG)["link"] == hits[2]["link"]
    assert hits[3]["link"] in cli("grep", "zebra", "last").out


def test_point_link_is_stored_as_quote(chat, cli):
    entry = cli.json("show", "last")[1]["event_id"]
    row = cli.json("add", f"jp://{chat.id}#{entry}@/content:o=0", "--data", WRONG)
    assert row["target"]["quote"] == {"exact": "D"}


def test_check_fails_for_detached_note_and_writes_nothing(jp, chat, cli):
    cli("add", "last", "--quote", "all tests", "--data", WRONG)
    cli("check")
    chat.replace_text("all tests", "no tests")
    before = jp.read_files()
    assert "is detached" in cli("check", code=1).out
    assert "is detached" in cli("list").err
    assert jp.read_files() == before


def test_schema_fork_and_carry_commands(chat, cli, tmp_path):
    (tmp_path / "s.json").write_text('{"properties": {"cost": {"properties": {"usd": {}}}}}')
    options = (
        "--json-schema",
        f"@{tmp_path / 's.json'}",
        "--identity",
        "",
        "--promote",
        "cost.usd:f64",
    )
    assert cli.json("schema", "register", "spend", *options)["identity"] == []
    assert cli.json("schema", "get", "spend")["x-promote"] == {"cost.usd": "f64"}
    cli("schema", "archive", "spend")
    assert "spend" not in cli("schema", "list").out
    assert "archived" in cli("schema", "list", "--include-archived").out
    fork = cli.json("fork", chat.id, "--last", "1")["id"]
    cli("add", chat.id, "--quote", "zebra", "--data", WRONG, "--id", "z")
    assert cli.json("carry", chat.id, fork) == {"id": fork, "carried": ["z"], "left": {}}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["nowhere", "--data", WRONG], "No conversation matches “nowhere”"),
        (["last", "--entry", "nope", "--data", WRONG], "no entry has the ID nope"),
        (["last", "--entry", "@99", "--data", WRONG], "has 11 entries"),
        (["last", "--entry", "@2", "--pointer", "/x", "--data", WRONG], "It has: /content"),
        (["last", "--schema", "nope", "--data", WRONG], "no schema nope"),
        (["last", "--quote", "red", "--data", WRONG], "occurs 3 times"),
        (["last", "--quote", "red", "--occurrence", "4", "--data", WRONG], "not as number 4"),
        (["last", "--quote", "absent", "--data", WRONG], "not in this conversation"),
        (["last", "--range", "@5..@2", "--data", WRONG], "ends before it starts"),
        (
            ["last", "--range", "2020-01-01T00:00:00Z..2020-01-02T00:00:00Z", "--data", WRONG],
            "No entry lies",
        ),
        (["last", "--turn", "9", "--data", WRONG], "has 2 turns"),
        (["last", "--turn", "1", "--entry", "@2", "--data", WRONG], "Name one target"),
        (
            ["last", "--entry", "@2", "--data", '{"verdict": "odd"}'],
            "verdict: must be one of wrong, check",
        ),
        (["last", "--data", "{}"], "needs verdict or note"),
        (
            ["last", "--schema", "eval.quality", "--data", '{"outcome": "pass", "score": 2}'],
            "score: 2 is greater",
        ),
        (["last", "--data", "{verdict"], "--data, line 1, column 2"),
        (["last", "--data", json.dumps({"note": "x" * 2**20})], "limit is 1 MiB"),
        (["last", "--data", "@missing.json"], "No such file"),
        (["last", "--id", "", "--data", WRONG], "id: string should have at least 1"),
        (["last", "--author", "\udcff", "--data", WRONG], "not UTF-8"),
        (["--project", "--entry", "@1", "--data", WRONG], "takes no target"),
        (["jp://jp-c17000000000#a@/b:t=!", "--data", WRONG], "not a valid link"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_invalid_add_prints_one_error_and_writes_nothing(jp, chat, cli, arguments, message):
    before = jp.read_files()
    result = cli("add", *arguments, code=1)
    assert message in result.err
    assert (result.out, result.err.count("error:"), jp.read_files()) == ("", 1, before)


@pytest.mark.parametrize(
    "arguments",
    [
        ["add", "last"],
        ["add", "--data", "{}"],
        ["edit", "last", "x"],
        ["rm", "x"],
        ["list", "--where", "x"],
        ["lst", "x"],
    ],
)
def test_usage_error_exits_2(chat, cli, arguments):
    assert "Usage:" in cli(*arguments, code=2).err


@pytest.mark.parametrize("name", sorted(program.commands.keys() - {"schema", "skill", "tag"}))
def test_every_command_has_examples(cli, name):
    assert "Examples:\n    jp-review" in cli(name, "--help").out


def test_commands_escape_control_characters_and_ignore_markup(jp, cli):
    entries = [
        make_assistant_message(UNSAFE_TEXT) | {"event_id": UNSAFE_TEXT},
        make_tool_call(UNSAFE_TEXT, **{UNSAFE_TEXT: UNSAFE_TEXT}),
        make_tool_result(UNSAFE_TEXT),
    ]
    jp.create_conversation([*entries, {"type": UNSAFE_TEXT}], title=UNSAFE_TEXT)
    schema = json.dumps({"properties": {UNSAFE_TEXT: {"enum": [UNSAFE_TEXT]}}})
    cli("schema", "register", "odd", "--json-schema", schema)
    add_command = [
        "add",
        "last",
        "--schema",
        "odd",
        "--entry",
        "@1",
        "--quote",
        UNSAFE_TEXT,
        "--data",
        json.dumps({UNSAFE_TEXT: UNSAFE_TEXT}),
    ]
    commands = [
        [*add_command, "--id", UNSAFE_TEXT, "--author", UNSAFE_TEXT],
        ["conversations"],
        ["show", "last"],
        ["list"],
        ["grep", "x"],
        ["stats", "--by", "author"],
        ["query", "FROM ann_odd"],
        ["schema", "list"],
        ["schema", "get", "odd"],
        *(["export", "--to", to] for to in ("markdown", "html", "jsonl", "csv")),
    ]
    for command in commands:
        for output in ("text", "json"):
            text = cli(*command, "-F", output).out.replace("\r\n", "\n")
            assert not set(text) & set(FORBIDDEN_CHARACTERS), command
            assert MARKUP_SAMPLES[0] in text.replace("\\", ""), command
    assert not set(cli("show", f"{UNSAFE_TEXT}?", code=1).err) & set(FORBIDDEN_CHARACTERS)
    assert cli.json("list")["annotations"][0]["id"] == UNSAFE_TEXT


def test_broken_pipe_is_not_an_error(jp):
    jp.create_conversation([make_assistant_message("line\n" * 100_000)])
    process = subprocess.Popen(
        [*JP_REVIEW, "show", "last"], stdout=subprocess.PIPE, stderr=subprocess.PIPE
    )
    process.stdout.readline()
    process.stdout.close()
    assert (process.stderr.read(), process.wait()) == (b"", 0)


def test_output_is_utf_8_in_any_locale(jp):
    jp.create_conversation([make_assistant_message("déjà")])
    env = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    assert "déjà".encode() in subprocess.check_output([*JP_REVIEW, "show", "last"], env=env)


def test_shell_completion_offers_conversations(chat):
    request = {
        "_JP_REVIEW_COMPLETE": "bash_complete",
        "COMP_WORDS": "jp-review show jp-",
        "COMP_CWORD": "2",
    }
    assert (
        chat.id
        in subprocess.run(
            JP_REVIEW, env=os.environ | request, capture_output=True, text=True
        ).stdout
    )


@pytest.mark.parametrize(
    ("code", "excluded_modules"),
    [
        ("from jp_review import Workspace; Workspace().notes()", ["textual", "duckdb", "pydantic"]),
        ("import jp_review.cli.main", ["textual", "pydantic", "msgspec"]),
        (
            "import jp_review.tui.app, jp_review.tui.screens.conversation, "
            "jp_review.tui.screens.conversation_list.screen",
            ["pydantic"],
        ),
    ],
)
def test_heavy_libraries_load_only_when_needed(chat, code, excluded_modules):
    check = (
        f"{code}; import sys; print([name for name in {excluded_modules} if name in sys.modules])"
    )
    assert (
        subprocess.run([sys.executable, "-c", check], capture_output=True, text=True).stdout
        == "[]\n"
    )


def test_native_jp_link_opens_conversation(chat, cli):
    assert cli.json("show", f"jp://{chat.id}?select=a:-1") == cli.json("show", chat.id)


def test_deeply_nested_entry_does_not_affect_others(jp, cli):
    chat = jp.create_conversation(
        [make_assistant_message("fine"), {"type": "chat_response", "data": "deep"}],
        where=["shared"],
    )
    path = chat.shared / "events.json"
    path.write_text(path.read_text().replace('"deep"', "[" * 600 + "]" * 600))
    assert "nested deeper than" in cli("show", "last").out
    assert len(cli.json("grep", "fine")) == 1
    path.write_text(path.read_text().replace("[" * 600, "[" * 2000).replace("]" * 600, "]" * 2000))
    result = subprocess.run([*JP_REVIEW, "show", "last"], capture_output=True, text=True)
    assert "nested" in result.stdout + result.stderr.partition("Traceback")[0]
