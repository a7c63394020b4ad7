"""The provenance of exported rows, and `export --to source`."""

import csv
import json

import duckdb
import pytest

from jp_review import Workspace
from jp_review.reports.exports.source_records import omit_configuration
from tests.support.secrets import create_credentials, find_leaks
from tests.support.trial_runs import build_trial, find_trial, write_run

SECRET = create_credentials()["github-pat"]
TOOLS = [{"name": "login", "parameters": {"properties": {"api_key": {"type": "string"}}}}]


@pytest.fixture
def trials():
    fields = {"info": {"goal": f"use {SECRET}"}, "config": {"db": "hunter2", "temperature": 0.5}}
    return [build_trial(0, 0, 1), build_trial(1, 0, 0, tools=TOOLS, **fields), build_trial(2, 0, 0)]


def parse_lines(text):
    return list(map(json.loads, text.splitlines()))


@pytest.mark.parametrize(
    ("directory", "expected_file"), [("repo/runs", "runs/base.jsonl"), ("other", "base.jsonl")]
)
def test_rows_have_provenance(repo, trials, tmp_path, directory, expected_file):
    workspace = Workspace(from_paths=write_run(tmp_path / directory, "base", trials))
    find_trial(workspace, "base").add({"verdict": "wrong"})
    for to in ("dataset", "jsonl", "csv", "parquet"):
        workspace.export(to, path := tmp_path / f"out.{to}", private=True)
        if to == "parquet":
            table = duckdb.read_parquet(str(path))
            row = dict(zip(table.columns, table.fetchall()[0], strict=True))
        elif to == "csv":
            (row,) = csv.DictReader(path.read_text("utf-8-sig").splitlines())
        else:
            row = json.loads(path.read_text())
        assert "hunter2" not in str(row) and str(tmp_path) not in str(row)
        assert find_leaks(str(row).encode(), [SECRET]) == []
        row = row.get("context", row)
        labels, attributes = (
            json.loads(row[key]) if to in ("csv", "parquet") else row[key]
            for key in ("labels", "attributes")
        )
        assert (labels["run"], labels["task"], labels["reward"]) == ("base", 1, 0)
        assert attributes["info"] == {"goal": "use [REDACTED:github-pat]"}
        assert (row["source_file"], int(row["source_row"])) == (expected_file, 2)


def test_schema_field_keeps_its_column(workspace, conversation, cli):
    workspace.schemas.register("topics", {"properties": {"labels": {"type": "string"}}})
    conversation.add({"labels": "billing"}, schema="topics")
    (row,) = csv.DictReader(cli("export", "--to", "csv").out.splitlines())
    assert (row["labels"], row["conversation_labels"], row["source_file"]) == ("billing", "{}", "")


def test_source_export_is_redacted_unless_asked(repo, trials, cli):
    command = "export", "--to", "source", "--from", write_run(repo, "base", trials), "--private"
    result = cli(*command, "--filter", "reward=0")
    redacted = {"info": {"goal": "use [REDACTED:github-pat]"}, "config": {"temperature": 0.5}}
    assert parse_lines(result.out) == [trials[1] | redacted, trials[2]]
    assert "1 github-pat" in result.err and "in: config." in result.err
    assert parse_lines(cli(*command, "--no-redact").out) == trials


def test_source_export_of_indented_array_has_one_line_for_each_record(repo, trials, cli):
    (path := repo / "base.json").write_bytes(json.dumps(trials, indent=2).encode())
    result = cli("export", "--to", "source", "--from", path, "--private", "--no-redact")
    assert parse_lines(result.out) == trials


def test_source_export_omits_private_conversations(repo, trials, cli):
    command = "export", "--to", "source", "--from", (path := write_run(repo, "base", trials))
    assert "3 private conversations" in cli(*command, "-o", "out.jsonl", code=1).err
    assert not (repo / "out.jsonl").exists()
    shared = find_trial(Workspace(from_paths=path), "base", 2)
    shared.add({"verdict": "wrong"})
    shared.share()
    result = cli(*command)
    assert parse_lines(result.out) == [trials[2]] and "2 private conversations" in result.err


def test_source_export_errors(chat, cli):
    command = "export", "--to", "source"
    assert "without an original record (jp)" in cli(*command, chat.id, code=1).err
    assert "no conversation is selected" in cli(*command, "--filter", "nonesuch", code=1).err
    assert "Use --filter" in cli(*command, "--tag", "x", code=1).err


def test_configuration_is_omitted_inside_arrays_and_content_is_kept():
    call = {"name": "run", "arguments": {"env": {"CI": "1"}}}
    record = {
        "tools": [{"type": "mcp", "headers": {"X-Key": "k"}}],
        "events": [{"config": {"seed": 1, "model": {"token": "k"}}, "api_key": "k"}, call],
        "env": "airline",
    }
    assert omit_configuration(record, omitted_keys := set()) == {
        "tools": [{"type": "mcp"}],
        "events": [{"config": {"seed": 1}}, call],
        "env": "airline",
    }
    assert omitted_keys == {"headers", "config", "api_key"}
