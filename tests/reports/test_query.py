import json
import shutil
import time
from datetime import datetime

import pytest

from jp_review import Filter, InvalidInputError, Target, Workspace
from jp_review.store.note_store import NoteStore
from jp_review.user.directories import UserDirectories
from tests.support.jp import read_directory_tree

WRONG = {"verdict": "wrong"}


def warm_cache(workspace):
    """Fill the cache, after waiting one clock tick: newer files are not cached."""
    time.sleep(0.05)
    workspace.query("FROM annotations")


def test_context_columns(chat, conversation, workspace):
    note = conversation.add(WRONG, Target(quote="39 passed"))
    (row,) = workspace.query("FROM ann_review_note").to_json()
    event, timestamp = note.record.target.entry, datetime(2026, 4, 10, 17, 0, 4, 500000)
    assert row == {
        "tags": None,
        "id": note.id,
        "conversation_id": chat.id,
        "scope": "entry",
        "schema_id": note.schema_id,
        "author": "me",
        "created_at": note.at.replace(tzinfo=None),
        "event_id": event,
        "end_event_id": event,
        "start_at": timestamp,
        "end_at": timestamp,
        "turn": 1,
        "event_type": "tool_call_response",
        "tool": "cargo_test",
        "model": "test/one",
        "quote": "39 passed",
        "link": note.link,
        "origin": None,
        "data": WRONG,
        "private": False,
        "verdict": "wrong",
        "note": None,
    }
    joined = (
        "SELECT e.position, e.text FROM events e JOIN annotations USING (conversation_id, event_id)"
    )
    assert workspace.query(joined).rows == [(5, "39 passed, 2 ignored\nfinished in 0.4s")]
    assert workspace.query("SELECT tool FROM events WHERE is_error").rows == [("fs_modify_file",)]


def test_view_rows_match_note_list(chat, conversation, workspace):
    for outcome in ("pass", "fail"):
        note = conversation.add({"outcome": outcome}, schema="eval.quality")
    conversation.edit(note, merge={"score": 1})
    conversation.remove(conversation.add(WRONG))
    conversation.add(WRONG, Target(quote="all tests"))
    workspace.project.add(WRONG)
    chat.replace_text("all tests", "no tests")
    for view, only in [
        ("annotations", Filter()),
        ("annotations_history", Filter(history=True)),
        ("ann_eval_quality", Filter(schema="eval.quality")),
        ("ann_review_note_history", Filter(schema="review-note", history=True)),
    ]:
        assert sorted(workspace.query(f"SELECT id FROM {view}").rows) == sorted(
            (n.id,) for n in workspace.notes(only)
        )
    statuses = workspace.query("SELECT status, count(*) FROM annotations_history GROUP BY 1").rows
    assert dict(statuses) == {"current": 2, "superseded": 2, "removed": 1, "detached": 1}


def test_typed_columns_handle_keywords_collisions_and_wrong_types(
    chat, conversation, workspace, caplog, cli
):
    kinds = {"select": "integer", "Model": "string", 'it\'s "odd"': "boolean", "cost": "object"}
    schema = {"properties": {name: {"type": kind} for name, kind in kinds.items()}}
    workspace.schemas.register("odd", schema, promote={"cost.usd": "f64"})
    conversation.add(
        {"select": 2**63 - 1, "Model": "m", 'it\'s "odd"': True, "cost": {"usd": 2}}, schema="odd"
    )
    conversation.add({"select": 2**64 + 1, "cost": {"usd": "free"}}, schema="odd")
    sql = 'SELECT "select", field_model, "it\'s ""odd""", cost_usd, data FROM ann_odd'
    sql += " ORDER BY created_at"
    first, second = workspace.query(sql).rows
    assert (first[:4], second[:4]) == ((2**63 - 1, "m", True, 2.0), (None,) * 4)
    assert "ann_odd.cost_usd is NULL for 1 stored value of the wrong type" in caplog.text
    rows = cli.json("query", sql)
    assert (rows[0]["select"], rows[1]["data"]["select"]) == (2**63 - 1, 2**64 + 1)


@pytest.mark.parametrize(
    "sql",
    [
        "COPY (SELECT 1) TO '{directory}/annotations.json'",
        "EXPLAIN ANALYZE COPY (SELECT 1) TO '{directory}/annotations.json'",
        "FROM read_text('{directory}/events.json')",
        "SELECT 1; SELECT 2",
        "COPY (PIVOT annotations ON id) TO '{directory}/x'",
        "CREATE TYPE t AS ENUM ('é'); SELECT 1",
        "/* x */ EXPLAIN /* y */ ANALYZE CREATE TABLE t (a INT)",
        "DROP VIEW annotations",
        "SET enable_external_access = true",
        "FROM query_table('annot' || 'ations')",
        "SELEC",
    ],
)
def test_query_rejects_writes_and_external_access(jp, chat, workspace, sql):
    before = jp.read_files()
    with pytest.raises(InvalidInputError):
        workspace.query(sql.format(directory=chat.shared))
    assert jp.read_files() == before


def test_extension_autoload_is_disabled(workspace):
    settings = (
        "FROM duckdb_settings() SELECT DISTINCT value WHERE name LIKE 'auto%_known_extensions'"
    )
    assert workspace.query(settings).rows == [("false",)]


def test_all_value_types_print(chat, cli):
    sql = "SELECT now() a, 1.5 b, INTERVAL 1 DAY c, [1] d, {'x': 'nan'::DOUBLE} e, "
    sql += "uuid() f, 'x'::BLOB g, 1 g, MAP {1: 2} h"
    assert len(cli.json("query", sql)[0]) == 9
    assert "1.5" in cli("query", sql).out


def test_adding_note_reloads_only_its_conversation(jp, chat, conversation, workspace, monkeypatch):
    jp.create_conversation()
    conversation.add(WRONG)
    warm_cache(workspace)
    conversation.add(WRONG)
    loaded_ids, load = [], NoteStore.load_state
    monkeypatch.setattr(
        NoteStore, load.__name__, lambda self: (loaded_ids.append(self.source.id), load(self))[1]
    )
    assert workspace.query("SELECT count(*) FROM annotations").rows == [(2,)]
    assert loaded_ids == [chat.id]


def test_cache_is_private_rebuildable_invalidated_and_pruned(
    chat, conversation, workspace, own_user
):
    cache, sql = own_user / "cache/jp-review", "SELECT note FROM ann_review_note"
    conversation.add({"note": "first"})
    warm_cache(workspace)
    assert all(path.stat().st_mode & 0o077 == 0 for path in (cache, *cache.rglob("*")))
    for directory in chat.directories:
        path = directory / "annotations.general.json"
        path.write_text(path.read_text().replace("first", "other"))
    assert workspace.query(sql).rows == [("other",)]
    for corrupt_cache in (
        lambda: (cache / "index.sqlite").write_text(""),
        lambda: shutil.rmtree(cache),
    ):
        warm_cache(workspace)
        corrupt_cache()
        assert workspace.query(sql).rows == [("other",)]
    workspace.query("FROM events")
    chat.delete_directories()
    assert workspace.query(sql).rows == []
    assert not any(chat.id.encode() in data for data in read_directory_tree(cache).values())


def test_invalid_conversation_yields_error_row(jp, chat, workspace, caplog):
    (jp.create_conversation(where=["shared"]).shared / "events.json").write_text("[{")
    assert workspace.query("SELECT count(*), count(error) FROM conversations").rows == [(2, 1)]
    assert "Skipped" in caplog.text


def test_cache_path_with_special_characters(conversation, monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "it's [a]=b*"))
    conversation.add(WRONG)
    assert (
        json.dumps(Workspace().query("SELECT verdict FROM ann_review_note").rows) == '[["wrong"]]'
    )


@pytest.mark.parametrize(
    "sql",
    [
        "PIVOT ann_review_note ON verdict USING count(*);",
        "-- é\nEXPLAIN ANALYZE FROM events WHERE text LIKE '%copy; load%'",
        "EXPLAIN (FORMAT json) PIVOT ann_review_note ON verdict",
        "SELECT histogram(is_error), histogram(timestamp) FROM events",
        "SELECT to_json(0/0), [to_json(1/0)], MAP {[1]: {'a': MAP {1.5: 'x'::BLOB}}}",
        "SELECT 'infinity'::DATE, '99999-01-01'::TIMESTAMP, INTERVAL 99999999 YEAR",
        "SELECT [now()], '24:00:00'::TIME, '10:00:00+02'::TIMETZ, '101'::BIT, row(1, 2)",
        "SELECT union_value(a := 1), [1, 2]::INT[2], 1::BIGNUM, {'a': 1}::VARIANT, chr(0)",
    ],
)
def test_duckdb_statements_run_and_print(conversation, cli, sql):
    conversation.add(WRONG)
    assert cli("query", "--", sql).out
    assert json.loads(cli("query", "-F", "json", "--", sql).out)


def test_cached_list_equals_stored_list_even_with_unwritable_cache(conversation, workspace):
    note = conversation.add({"verdict": "wrong"}, Target(quote="zebra"))
    conversation.attach(conversation.edit(note, merge={"note": "é"}), Target(turn=1))
    conversation.remove(conversation.add({"verdict": "keep"}, Target(range="@2..@4")))
    everything = Filter(history=True)
    expected = conversation.notes(everything)
    time.sleep(0.05)
    assert workspace.notes(everything) == workspace.notes(everything) == expected
    cache = UserDirectories.from_environment().cache
    shutil.rmtree(cache)
    cache.write_text("in the way")
    assert (workspace.notes(everything), workspace.check()) == (expected, [])
