"""A workspace and the cache never return stale data after a file changes."""

import json
import shutil
import time

import pytest

from jp_review import InvalidInputError, Workspace
from tests.support.logs import SESSION_ID, ClaudeLogBuilder


def wait_for_stable_signatures():
    """Sleep until the files just written are old enough for their signatures to be cached."""
    time.sleep(0.05)


def test_duplicate_id_in_two_directories_stays_ambiguous(chat, tmp_path):
    for name in "ab":
        shutil.copytree(chat.shared, tmp_path / name / chat.shared.name)
    workspace = Workspace(from_paths=[tmp_path / "a", tmp_path / "b"])
    for _ in range(2):
        with pytest.raises(InvalidInputError, match="2 conversations match"):
            workspace.conversation(chat.id)
        assert next(workspace.grep("tests"))


def test_listed_log_shows_updated_title(repo):
    session = ClaudeLogBuilder(repo).add_exchanges(1)
    session.write_log()
    wait_for_stable_signatures()
    workspace = Workspace()
    assert list(workspace.grep("zebra"))
    session.records.append(
        {"type": "custom-title", "customTitle": "Renamed", "sessionId": SESSION_ID}
    )
    session.write_log()
    assert workspace.conversation(SESSION_ID).title == "Renamed"


def test_schema_referenced_by_path_is_reloaded(jp, conversation, workspace):
    def write_schema(*verdicts):
        options = [{"const": value, "title": title} for value, title in verdicts]
        schema = {"properties": {"verdict": {"oneOf": options}}}
        (jp.project / "rubric.json").write_text(json.dumps(schema))
        wait_for_stable_signatures()

    write_schema(("a", "Old"), ("b", "Other"))
    conversation.add({"verdict": "a"}, schema="rubric.json")
    wait_for_stable_signatures()
    assert [note.display_text.verdict for note in workspace.notes()] == ["Old"]
    assert workspace.check() == []
    write_schema(("a", "New"), ("b", "Other"))
    assert [note.display_text.verdict for note in workspace.notes()] == ["New"]
    write_schema(("b", "Other"), ("c", "Third"))
    assert len(Workspace().check()) == 1
