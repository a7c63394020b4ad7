"""Notes, links and snapshots of stored format 3 open whole."""

import json
import shutil
from pathlib import Path

import pytest

from jp_review import Workspace
from tests.support.logs import write_file

FIXTURE = json.loads((Path(__file__).parent.parent / "fixtures/format-3.json").read_text())


def write_files(root, files, repo):
    for path, text in files.items():
        write_file(root / path, text.replace("{repo}", str(repo)).encode())


@pytest.mark.parametrize("has_logs", [True, False])
def test_notes_and_links_resolve_for_their_author(repo, own_user, has_logs):
    write_files(repo, FIXTURE["project_files"], repo)
    write_files(own_user / "data/jp-review", FIXTURE["data_files"], repo)
    if not has_logs:
        shutil.rmtree(repo / "logs")
    workspace = Workspace(from_paths="logs") if has_logs else Workspace()
    assert {n.id: [n.link, n.quote, n.private] for n in workspace.notes()} == FIXTURE["notes"]
    for link, quote, _ in FIXTURE["notes"].values():
        assert workspace.conversation(link).text_at(link) == (quote or "")


def test_shared_snapshots_open_for_teammate(repo):
    write_files(repo, FIXTURE["project_files"], repo)
    (row_note, *_) = Workspace(from_paths="logs/set.jsonl").conversations()[1].notes()
    assert row_note.id in ("row", "whole")
    shutil.rmtree(repo / "logs")
    workspace = Workspace()
    assert {note.id for note in workspace.notes()} == {"shared", "row", "whole"}
    assert workspace.query("SELECT sum(input_tokens) FROM conversations").rows == [(12,)]
    assert workspace.query("SELECT count(*) FROM events WHERE status = 'declined'").rows == [(1,)]
    assert [hit.match for hit in workspace.grep(r"Ask \S+")] == ["Ask [REDACTED:custom]"]
