"""What a judge is sent, which answers are stored, and the command line."""

import json
import shlex
import sys
from pathlib import Path

import jsonschema_rs
import pytest

from jp_review import Filter, InvalidInputError, Workspace
from tests.support.model_server import build_answer
from tests.support.secrets import create_credentials, find_leaks, read_all_files


def write_command(source):
    Path("program.py").write_text(f"import json, sys\n{source}")
    return shlex.join([sys.executable, "program.py"])


def test_judge_sees_only_the_transcript_and_included_values(server, write_runs, run_judge):
    workspace = write_runs(
        "Done.",
        title="hidden-title",
        reward=0.123456,
        task="visible-task",
        info={"expected": ["visible-action"], "grade": "hidden-grade"},
        config={"style": "hidden-config"},
    )
    workspace.conversations()[0].add({"note": "hidden-note"})
    assert run_judge(workspace, include=["task", "info.expected"]).judged == 1
    (request,) = server.requests
    assert [(entry["role"], entry["text"]) for entry in request.entries] == [
        ("included", '["visible-action"]'),
        ("included", "visible-task"),
        ("user", "Solve task 0."),
        ("assistant", "Done."),
    ]
    assert not any(text in request.body for text in ("hidden-", "0.123456", "run-0"))
    with pytest.raises(InvalidInputError, match="--include tsak"):
        run_judge(workspace, include="tsak")


def test_secrets_are_redacted_and_quotes_are_cut_from_stored_text(
    server, write_runs, run_judge, configure, repo
):
    configure('redact = ["Project \\\\w+"]')
    secret = create_credentials()["github-pat"]
    workspace = write_runs(f"So: key {secret} works for Project Nova. So: it “works”.", hint=secret)
    quotes = "So: it", "[REDACTED:github-pat] works for", "it “works”"
    server.default_answer = lambda request: {
        "data": {"outcome": "fail"},
        "citations": [{"entry": request.entries[-1]["id"], "quote": quote} for quote in quotes],
    }
    assert run_judge(workspace, include="hint", instructions=f"Ignore {secret}").judged == 1
    body = server.requests[0].body
    assert not find_leaks(body.encode(), [secret]) and "Nova" not in body
    (note,) = workspace.notes()
    assert [item.quote for item in note.evidence] == ["So: it", " works for", "it “works”"]
    assert note.private and not workspace.check()
    assert b"outcome" not in read_all_files(repo)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"citations": []}, "at least one citation"),
        ({"citations": [{"entry": "@1", "quote": "answer-key"}]}, "not the `id`"),
        ({"citations": [{"entry": "@99", "quote": "Done"}]}, "not the `id`"),
        ({"citations": [{"entry": "@4", "quote": " "}]}, "is empty"),
        ({"citations": [{"entry": "@4", "quote": "Solve task"}]}, "is not in entry @4"),
        ({"data": {"outcome": "great"}}, "must be one of pass, fail"),
        ({"data": {"outcome": "pass", "annotator": "me"}}, "annotator: is not a known field"),
        ({"data": []}, "`data` is an object"),
    ],
)
def test_invalid_answer_is_never_stored(changes, cause, server, write_runs, run_judge):
    workspace = write_runs("Done.", info={"key": "answer-key"})
    server.default_answer = lambda request: build_answer(request.entries[-1]) | changes
    (failure,) = run_judge(workspace).not_judged
    assert cause in failure.cause
    assert len(server.requests) == 3 and not workspace.notes(Filter(history=True))


def test_every_entry_of_the_demo_can_be_cited(demo, server, run_judge):
    server.default_answer = lambda request: {
        "data": {"outcome": "pass"},
        "citations": [{"entry": e["id"], "quote": e["text"]} for e in request.entries if e["text"]],
    }
    workspace = Workspace(demo)
    report = run_judge(workspace)
    assert (report.judged, report.not_judged) == (6, [])
    privacy = {c.id: c.is_private for c in workspace.conversations()}
    assert set(privacy.values()) == {True, False}
    assert {
        n.conversation: n.private for n in workspace.notes(Filter(author=report.author))
    } == privacy
    assert not workspace.check()


def test_author_changes_with_the_rubric_and_sample_is_stable(write_runs, run_judge):
    workspace = write_runs(*"abcdef")
    first = run_judge(workspace, sample=2, seed=1)
    repeated = run_judge(workspace, sample=2, seed=1)
    revised = run_judge(workspace, sample=2, seed=1, instructions="Be strict.")
    assert (first.judged, repeated.judged, repeated.already_judged, revised.judged) == (2, 0, 2, 2)
    assert first.author == repeated.author != revised.author
    assert len({note.conversation for note in workspace.notes()}) == 2


def test_examples_are_dev_cases_and_get_no_verdict(server, write_runs, run_judge):
    workspace = write_runs(*(f"Answer {index}." for index in range(8)))
    conversations = workspace.conversations()
    for index, conversation in enumerate(conversations):
        data = {"outcome": ["pass", "fail"][index % 2], "note": f"reason-{conversation.id}-"}
        conversation.add(data, schema="eval.quality")
    report = run_judge(workspace, examples=2)
    shown = {c.id for c in conversations if f"reason-{c.id}-" in server.requests[0].body}
    assert len(shown) == 2 and shown <= {c.id for c in workspace.conversations("split:dev")}
    assert shown.isdisjoint(n.conversation for n in workspace.notes(Filter(author=report.author)))
    (score,) = workspace.judge.compute_scores(Filter(schema="eval.quality"))
    assert score.validation.tpr.total + score.validation.tnr.total == report.judged == 6
    with pytest.raises(InvalidInputError, match="--examples 9: you have labelled"):
        run_judge(workspace, examples=9)


def test_scores_against_a_reference(write_runs, cli):
    workspace = write_runs(*"abcdefghij")
    pairs = [("fail", "fail")] * 3 + [("pass", "fail")] + [("pass", "pass")] * 2
    pairs += [("fail", None)] + [("pass", None)] * 3
    workspace.add_batch(
        (
            {"conversation": conversation.id, "author": author, "data": {"outcome": outcome}}
            for conversation, pair in zip(workspace.conversations(), pairs, strict=True)
            for author, outcome in zip(("robot", "me"), pair, strict=True)
            if outcome
        ),
        schema="eval.quality",
    )
    command = "stats", "--from", "runs.jsonl", "--schema", "eval.quality", "--reference"
    (score,) = cli.json(*command, "me", "--positive", "fail")
    names = "tpr", "tnr", "precision", "raw_rate", "corrected_rate"
    assert [score["validation"][name]["rate"] for name in names] == [0.75, 1, 1, 0.25, 1 / 3]
    assert "Too few labels" in cli(*command, "me").out
    assert "outcome=pass, outcome=fail" in cli(*command, "me", "--positive", "bad", code=1).err
    assert "The authors are: me, robot" in cli(*command, "you", code=1).err


def test_schema_that_would_lose_labels_or_evidence_is_refused(write_runs, run_judge, cli):
    workspace = write_runs("a")
    document = {"type": "object", "properties": {"ok": {"type": "boolean"}}, "x-identity": []}
    cli("schema", "register", "plain", "--json-schema", json.dumps(document))
    with pytest.raises(InvalidInputError, match="schema extend plain evidence"):
        run_judge(workspace, schema="plain")
    cli("schema", "extend", "plain", "evidence")
    with pytest.raises(InvalidInputError, match="would supersede yours"):
        run_judge(workspace, schema="plain")


def test_nothing_is_sent_without_a_model_and_confirmation(server, write_runs, cli):
    write_runs("Done.")
    command = "judge", "--from", "runs.jsonl"
    assert "--model PROVIDER:NAME or --command" in cli(*command, "--yes", code=1).err
    command += "--model", "openai:gpt-4o-mini"
    errors = cli(*command, code=1).err
    assert f"gpt-4o-mini at {server.url}" in errors and "--yes" in errors
    output = cli(*command, "--dry-run", "--yes").out
    assert '"text":"Done."' in output and "input tokens, at about $0.0" in output
    assert not server.requests


@pytest.mark.parametrize(
    "arguments",
    [("--concurrency", "0"), ("--max-cost", "nan"), ("--sample", "0"), ("--timeout", "inf")],
)
def test_invalid_limit_is_refused(arguments, repo, cli):
    assert arguments[0] in cli("judge", "--model", "openai:m", *arguments, code=1).err


def test_command_protocol_and_removal(write_runs, cli):
    workspace = write_runs("good; $(date)", "crash")
    command = write_command(
        """
request = json.load(sys.stdin)
assert list(request) == ["instructions", "schema", "entries"]
assert list(request["schema"]["properties"]) == ["outcome", "score", "note"]
entry = request["entries"][-1]
assert entry["text"] != "crash", "cannot judge"
citation = {"entry": entry["id"], "quote": entry["text"]}
print(json.dumps({"data": {"outcome": "pass"}, "citations": [citation]}))
"""
    )
    arguments = "judge", "--from", "runs.jsonl", "--command", command, "--yes"
    report = cli.json(*arguments, code=1)
    assert report["judged"] == 1 and report["author"].startswith("program.py@")
    assert "status 1: AssertionError: cannot judge" in report["not_judged"][0]["cause"]
    workspace.conversations()[0].add({"note": "Mine."})
    assert "Removed 1 note" in cli("rm", "--from", "runs.jsonl", "--author", report["author"]).out
    assert [note.by for note in workspace.notes()] == ["me"]
    assert cli.json(*arguments, code=1)["judged"] == 1
    write_command("pass")
    assert cli.json(*arguments, "--dry-run")["author"] != report["author"]


def test_batch_replace_updates_by_id(conversation, cli):
    def add_batch(text, *options, code=0):
        row = {"conversation": conversation.id, "id": "one", "data": {"note": text}}
        Path("batch.jsonl").write_text(json.dumps(row))
        return cli("add", "--batch", "batch.jsonl", *options, code=code)

    add_batch("First.", "--replace")
    assert "already has the ID" in add_batch("Second.", code=1).err
    assert "1 note" in add_batch("Second.", "--replace").out
    assert "0 notes" in add_batch("Second.", "--replace").out
    assert [note.data for note in conversation.notes()] == [{"note": "Second."}]


def test_library_example_of_the_manual(cli, monkeypatch, capfd):
    cli("demo", "demo")
    monkeypatch.chdir("demo")
    cli("add", "TOML", "--schema", "eval.quality", "--data", '{"outcome": "fail"}')
    page = (Path(__file__).parents[2] / "docs/judge.md").read_text()
    exec(page.partition("```python\n")[2].partition("```")[0], {})
    assert "judge.py@" in capfd.readouterr().out
    assert not any("@" in note.by for note in Workspace().notes())


def test_schema_with_references_is_sent_resolvable(server, write_runs, run_judge, cli):
    workspace = write_runs("Lone surrogate \ud800 and NUL \0.")
    properties = {"first": {"$ref": "#/$defs/grade"}, "second": {"$ref": "#/properties/first"}}
    document = {"type": "object", "properties": properties, "$defs": {"grade": {"enum": [1, 2]}}}
    cli("schema", "register", "grades", "--json-schema", json.dumps(document))
    cli("schema", "extend", "grades", "evidence")
    answers = []

    def answer_request(request):
        answers.append(build_answer(request.entries[-1], first=1, second=2))
        return answers[-1]

    server.default_answer = answer_request
    assert run_judge(workspace, schema="grades").judged == 1
    sent = json.loads(server.requests[0].body)["response_format"]["json_schema"]["schema"]
    validator = jsonschema_rs.Draft202012Validator(sent, offline=True)
    assert validator.is_valid(answers[0])
    assert not validator.is_valid(answers[0] | {"data": {"first": 1, "second": 3}})
