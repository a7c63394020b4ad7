import json
import shutil

import pytest

from tests.support.jp import SAMPLE_ENTRIES

WRONG = '{"verdict": "wrong"}'


def test_batch_accepts_options_and_is_idempotent(jp, chat, cli, tmp_path):
    lines = [
        {"conversation": "last", "quote": "red", "occurrence": 2, "data": {"note": "x"}, "id": "a"},
        {
            "conversation": chat.id,
            "turn": 2,
            "schema": "eval.quality",
            "data": {"outcome": "fail"},
            "id": "b",
        },
        {"project": True, "data": {"note": "y"}, "id": "c", "author": "own"},
    ]
    path = tmp_path / "batch.jsonl"
    path.write_bytes(b"\xef\xbb\xbf" + "\r\n\r\n".join(map(json.dumps, lines)).encode())
    assert [row["by"] for row in cli.json("add", "--batch", path, "--author", "judge")] == [
        "judge",
        "judge",
        "own",
    ]
    before = jp.read_files()
    assert cli.json("add", "--batch", path, "--author", "judge") == []
    assert jp.read_files() == before


def test_batch_imports_exported_rows_into_other_workspace(jp, chat, cli, tmp_path):
    other_project = shutil.copytree(jp.project, tmp_path / "other")
    (other_project / ".jp/.id").write_text("fresh")
    cli("add", "last", "--quote", "zebra", "--data", WRONG, "--author", "judge")
    cli("add", "--project", "--data", WRONG)
    cli("export", "--to", "jsonl", "-o", tmp_path / "rows.jsonl")
    for _ in range(2):
        cli("add", "--batch", tmp_path / "rows.jsonl", "-w", other_project)
        assert cli.json("list", "-w", other_project) == cli.json("list")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (
            '{"conversation": "last", "quote": "absent", "data": {"note": "x"}}',
            "Line 2: “absent” is not",
        ),
        ('{"conversation": "last", "data": {"note": 3}}', "Line 2: The data does not fit"),
        (
            '{"conversation": "last", "qoute": "x", "data": {}}',
            "Line 2: `qoute` is not a known key",
        ),
        (
            '{"conversation": "last", "entry": 3, "data": {}}',
            "Line 2: The target is not valid. entry: input should be a valid string",
        ),
        ('{"data": {}}', "Line 2: it needs `conversation`"),
        (
            '{"conversation": "last", "at": "yesterday", "data": {}}',
            "at: 'yesterday' is not a time",
        ),
        (
            '{"conversation": "last", "turn": 1.5, "data": {}}',
            "turn: input should be a valid integer",
        ),
        ('{"conversation": "last", "data": {"x": NaN}}', "JSON has no NaN"),
        ('{"conversation": "last", "data": 1e999999999999999999999}', "out of range"),
        ('{"conversation": "last", "data": 1e999999999}', "more than 4,300 digits"),
        ("{broken", "line 2, column 2"),
    ],
)
def test_invalid_line_aborts_batch(jp, chat, cli, tmp_path, line, message):
    jp.create_conversation(SAMPLE_ENTRIES)
    valid_row = {"conversation": chat.id, "entry": "@2", "data": {"note": "fine"}}
    (tmp_path / "batch.jsonl").write_text(f"{json.dumps(valid_row)}\n{line}\n")
    before = jp.read_files()
    assert message in cli("add", "--batch", tmp_path / "batch.jsonl", code=1).err
    assert jp.read_files() == before


@pytest.mark.parametrize(
    "serialize",
    [
        lambda rows: json.dumps(rows),
        lambda rows: json.dumps(rows, indent=2),
        lambda rows: "\r\n".join(json.dumps(row, indent=2) for row in rows),
        lambda rows: json.dumps({"annotations": rows}, indent=1),
    ],
    ids=["array", "indented array", "jq", "listing"],
)
def test_batch_accepts_common_json_layouts(chat, cli, tmp_path, serialize):
    row = {"conversation": float(chat.number), "turn": 2.0, "entry": "", "data": {"note": "x"}}
    (tmp_path / "batch").write_text(serialize([row | {"id": 1}, row | {"id": 2.0, "author": None}]))
    rows = cli.json("add", "--batch", tmp_path / "batch")
    assert [(row["id"], row["scope"]) for row in rows] == [("1", "entry"), ("2", "entry")]


@pytest.mark.parametrize(
    ("at", "hour"),
    [("2026-05-29", 0), ("2026-05-29T08:00Z", 8), ("2026-05-29 10:00:00+0200", 8)],
)
def test_batch_row_keeps_author_and_time(conversation, workspace, at, hour):
    row = conversation.add({"note": "x"}, author="judge").to_json()
    (note,) = workspace.add_batch([row | {"id": "again", "at": at}])
    assert (note.by, note.at.day, note.at.hour) == ("judge", 29, hour)
