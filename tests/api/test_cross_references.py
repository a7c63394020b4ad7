"""Evidence in another conversation."""

import io
import json

import pytest

from jp_review import Target, Workspace
from jp_review.core.errors import InvalidInputError
from tests.support.jp import make_assistant_message
from tests.support.secrets import create_credentials, find_leaks, read_all_files
from tests.support.trial_runs import build_trial, find_trial, write_run

PRIVATE_TEXT = "the merger closes on Friday"


def export_text(workspace, to, **options):
    workspace.export(to, output := io.BytesIO(), **options)
    return output.getvalue().decode()


def cite_text(jp, workspace, conversation, text):
    cited = jp.create_conversation([make_assistant_message(f"Note: {text}.")])
    note = conversation.add({"verdict": "wrong"}, Target(quote="zebra"))
    hit = workspace.conversation(cited.id).grep(text, literal=True)[0]
    return cited, conversation.attach(note, hit)


def test_attach_accepts_target_keyword(conversation):
    note = conversation.add({"verdict": "wrong"})
    assert conversation.attach(note, target=Target(quote="zebra")).evidence[0].quote == "zebra"


def test_private_text_is_in_no_shared_file_or_export(jp, workspace, conversation):
    cited = jp.create_conversation([make_assistant_message(PRIVATE_TEXT)])
    cited.make_private()
    note = conversation.add({"verdict": "wrong"}, Target(quote="zebra"))
    hit = workspace.conversation(cited.id).grep(PRIVATE_TEXT)[0]
    conversation.attach(note, hit)
    note = conversation.attach(note, hit.link)
    assert not note.private and len(note.cross_evidence) == 1
    assert note.display_text.remarks == ""
    assert find_leaks(read_all_files(jp.project), [PRIVATE_TEXT]) == []
    for to in ("markdown", "rules", "html", "jsonl", "csv", "dataset"):
        for owner in (None, conversation):
            assert find_leaks(export_text(workspace, to, of=owner).encode(), [PRIVATE_TEXT]) == []
    for to in ("markdown", "html", "jsonl"):
        assert PRIVATE_TEXT in export_text(workspace, to, private=True)


def test_cited_secret_is_redacted(jp, workspace, conversation):
    secret = create_credentials()["github-pat"]
    cite_text(jp, workspace, conversation, f"use {secret} here")
    row = json.loads(export_text(workspace, "jsonl"))
    assert row["context"]["cross_evidence"][0]["text"] == "use [REDACTED:github-pat] here"
    assert find_leaks(json.dumps(row).encode(), [secret]) == []


def test_check_follows_rewritten_ids_and_reports_changed_text(jp, workspace, conversation):
    cited, note = cite_text(jp, workspace, conversation, PRIVATE_TEXT)
    conversation.attach(note, Target(turn=1))
    for save in (cited.save_as_new_jp, cited.save_as_old_jp, cited.save_as_new_jp):
        save()
        assert workspace.check() == []
    cited.replace_text("Friday", "Monday")
    for problems in (workspace.check(), conversation.check()):
        (problem,) = problems
        assert f"detached evidence in {cited.id}: the cited text has changed" in problem


def test_unavailable_conversation_is_only_a_warning(jp, workspace, conversation, cli):
    cited, note = cite_text(jp, workspace, conversation, PRIVATE_TEXT)
    cited.delete_directories()
    assert "not on this machine" in cli("check").err
    assert note.cross_evidence[0].reference.link in cli("list", "-F", "text").out
    with pytest.raises(InvalidInputError, match="Cannot cite jp-c404"):
        conversation.attach(note, "jp://jp-c404#abc")


def test_evidence_outlives_the_cited_log(repo):
    base = write_run(repo, "base", [build_trial(1, 0, 1, answer="Seat 4A is yours.")])
    candidate = write_run(repo, "next", [build_trial(1, 0, 0)])
    workspace = Workspace(from_paths=[base, candidate])
    failed = find_trial(workspace, "next")
    failed.attach(failed.add({"verdict": "wrong"}), find_trial(workspace, "base").grep("4A")[0])
    base.unlink()
    row = json.loads(export_text(Workspace(from_paths=candidate), "jsonl", private=True))
    assert row["context"]["cross_evidence"][0]["text"] == "4A"
