"""Without `--private`, an export of all conversations holds only what the checkout holds."""

import json

import pytest

from jp_review import Workspace
from tests.support.logs import ClaudeLogBuilder, encode_jsonl, write_file
from tests.support.secrets import create_credentials
from tests.support.trial_runs import build_trial, write_run

PRIVATE_TEXT = "NEVERSHARED"
NOTE_FORMATS = ("jsonl", "csv", "dataset", "rules", "html", "html --full", "markdown --full")


def share_conversations(conversations):
    for conversation in conversations:
        conversation.add({"verdict": "keep", "note": "zebra"})
        conversation.share()


def build_trajectory(name, answer, **fields):
    steps = [
        {"step_id": 1, "source": "user", "message": f"Task {name}"},
        {"step_id": 2, "source": "agent", "message": answer},
    ]
    header = {"schema_version": "ATIF-v1.7", "trajectory_id": name, "agent": {"name": "a"}}
    return header | {"steps": steps} | fields


def export_records(cli, path, *options):
    output = cli("export", "--from", path, "--to", "source", *options).out
    return list(map(json.loads, output.splitlines()))


@pytest.mark.parametrize(
    "changes",
    [
        {"info": {"kept": "unchanged", "goal": PRIVATE_TEXT}},
        {"customer": PRIVATE_TEXT},
        {"score": 0.987654},
    ],
)
def test_changed_attributes_and_labels_are_omitted(repo, cli, changes):
    row = build_trial(0, 0, 1, info={"kept": "unchanged", "goal": "old"})
    path = write_run(repo, "base", [row])
    share_conversations(Workspace(from_paths=path).conversations())
    write_run(repo, "base", [row | changes])
    command = "export", "--from", path, "--to"
    for export_format in NOTE_FORMATS:
        result = cli(*command, *export_format.split())
        assert PRIVATE_TEXT not in result.out and "987654" not in result.out, export_format
        assert "changed after sharing" in result.err
    context = json.loads(cli(*command, "jsonl").out)["context"]
    assert (context["attributes"]["info"]["kept"], context["labels"]["reward"]) == ("unchanged", 1)
    assert (context["source_file"], context["source_row"]) == ("base.jsonl", 1)
    assert "omits the figures" in cli(*command, "html").out
    assert "1 private conversation" in cli(*command, "source", code=1).err
    assert export_records(cli, path, "--private") == [row | changes]
    Workspace(from_paths=path).conversations()[0].share()
    assert export_records(cli, path) == [row | changes]
    assert "<h2>reward" in cli(*command, "html").out


def test_entry_and_title_that_changed_under_the_same_id_are_omitted(repo, cli):
    ClaudeLogBuilder(repo).add_user_message("Deleted").add_answer("Unchanged").write_log()
    share_conversations(Workspace().conversations())
    ClaudeLogBuilder(repo).add_user_message(PRIVATE_TEXT).add_answer("Unchanged").write_log()
    for export_format in NOTE_FORMATS:
        output = cli("export", "--to", *export_format.split()).out
        assert PRIVATE_TEXT not in output and "Deleted" not in output, export_format
    assert "Unchanged" in cli("export", "--to", "html", "--full").out


def test_name_of_file_outside_the_project_is_omitted(repo, tmp_path, cli):
    path = write_run(tmp_path / "other", PRIVATE_TEXT, [build_trial(0, 0, 1)])
    share_conversations(Workspace(from_paths=path).conversations())
    for export_format in ("jsonl", "source", "html --title Report"):
        assert PRIVATE_TEXT not in cli("export", "--from", path, "--to", *export_format.split()).out


def test_source_export_requires_all_text_of_a_record_to_be_shared(repo, cli):
    token = create_credentials()["github-pat"]
    rows = [build_trial(0, 0, 1, ["1A"], answer=f"Use {token}", info={token: 1})]
    rows.append(build_trial(1, 0, 1))
    rows[1]["messages"][0]["ignored_by_reader"] = PRIVATE_TEXT
    path = write_run(repo, "base", rows)
    share_conversations(Workspace(from_paths=path).conversations())
    expected = json.loads(json.dumps(rows[0]).replace(token, "[REDACTED:github-pat]"))
    assert export_records(cli, path) == [expected]
    result = cli("export", "--from", path, "--to", "source", "--no-redact", code=1)
    assert "2 private conversations" in result.err


def test_record_with_embedded_subagent_is_exported_once_and_only_if_shared(repo, cli):
    child = build_trajectory("child", PRIVATE_TEXT)
    parent = build_trajectory("parent", "Done", subagent_trajectories=[child])
    path = write_file(repo / "t.jsonl", encode_jsonl([parent]))
    conversations = Workspace(from_paths=path).conversations()
    share_conversations(c for c in conversations if not c.parent)
    assert "2 private conversations" in cli("export", "--from", path, "--to", "source", code=1).err
    assert export_records(cli, path, "--private") == [parent]
    assert export_records(cli, path, "--private", "--filter", "child") == [child]
    share_conversations(c for c in conversations if c.parent)
    assert export_records(cli, path) == [parent]


def test_source_export_merges_atif_continuations(repo, cli):
    first = build_trajectory("t", "First", continued_trajectory_ref="t.cont-1.json")
    path = write_file(repo / "t.json", encode_jsonl([first]))
    write_file(repo / "t.cont-1.json", encode_jsonl([build_trajectory("t", "Second")]))
    (record,) = export_records(cli, path, "--private")
    assert "continued_trajectory_ref" not in record
    assert [(s["step_id"], s["message"]) for s in record["steps"][1::2]] == [
        (2, "First"),
        (4, "Second"),
    ]


def test_source_export_of_bare_mini_swe_agent_runs_can_be_reopened(repo, cli):
    for name in ("a", "b"):
        messages = [
            {"role": "system", "content": "Give exactly ONE bash code block."},
            {"role": "user", "content": f"Fix {name}"},
        ]
        write_file(repo / f"runs/{name}.traj.json", json.dumps(messages).encode())
    cli("export", "--from", "runs", "--to", "source", "--private", "-o", "out.jsonl")
    rows = Workspace(from_paths="out.jsonl").overview()
    assert {(r["agent"], r["title"]) for r in rows} == {("swe-agent", f"Fix {n}") for n in "ab"}


@pytest.mark.parametrize(
    ("terms", "expected_scope"),
    [
        ("zebra", "2 conversations · 2 reviewed · 2 notes"),
        ("re:zeb.a reward=0", "A selection of 1 of 2 conversations · 1 reviewed · 1 note"),
        ("-zebra tool:book", "A selection of 1 of 2 conversations · 1 reviewed · 0 notes"),
    ],
)
def test_words_in_filter_select_notes_and_keep_the_figures(repo, cli, terms, expected_scope):
    path = write_run(repo, "base", [build_trial(0, 0, 1, ["1A"]), build_trial(1, 0, 0)])
    share_conversations(Workspace(from_paths=path).conversations())
    page = cli("export", "--from", path, "--to", "html", f"--filter={terms}").out
    assert f"<p class=facts>{expected_scope}" in page and "<h2>reward" in page
