"""Attributes, `message` targets, the labels `run` and `task`, and original records."""

import gzip
import json
import pickle
import shutil

import pytest

from jp_review import InvalidInputError, NotFoundError, Target, Workspace
from jp_review.layout.navigation.navigator import Navigator
from jp_review.layout.page.page import Page
from jp_review.project import Project
from jp_review.services.conversations import list_conversations
from jp_review.sources.logs.format_detection import detect_logs
from jp_review.transcript.model_input import list_sent_entries
from tests.support import logs
from tests.support.driving import run_app
from tests.support.logs import encode_jsonl, write_file
from tests.support.navigation import get_screen_lines
from tests.support.secrets import create_credentials

CHAT = logs.build_chat()
INFO = {
    "actions": [{"name": "refund", "kwargs": {"ids": ["A-1", 2], "config": {}}}, {"name": "end"}],
    "instruction": "Ask for a refund.\nBe brief.",
}
ROW = {"task_id": 7, "reward": 0.0, "info": INFO, "traj": CHAT}


def list_sources(*paths):
    project = Project.from_directory(".", from_paths=paths)
    return [source for _, source in list_conversations(project).value]


def read_transcript(data, name="log.json"):
    return list_sources(write_file(name, data))[0].read_transcript()


def read_shared_text(repo):
    return "".join(path.read_text() for path in (repo / ".jp/transcripts").glob("*/entries-*"))


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        (ROW, {"task_id": 7, "reward": 0.0, "info": INFO}),
        (CHAT, {}),
        ({"messages": CHAT, "tools": [{"name": "bash"}], "system": "S", "note": None}, {}),
        ({"question": "Q", "response": "A", "answer": "B"}, {"answer": "B"}),
        ({"messages": CHAT, "question": "Question 1?"}, {"question": "Question 1?"}),
        (
            {"run": {"history": CHAT, "seed": 0}, "gold": [{"role": "user", "content": "x"}]},
            {"run": {"seed": 0}, "gold": [{"role": "user", "content": "x"}]},
        ),
        (
            {
                "body": {"messages": CHAT[:1], "metadata": {"suite": "a"}, "seed": 1},
                "response": {"choices": [{"message": CHAT[3], "finish_reason": "length"}]},
            },
            {
                "body": {"metadata": {"suite": "a"}},
                "response": {"choices": [{"finish_reason": "length"}]},
            },
        ),
        (
            {"messages": CHAT, "env": "airline", "expected_tools": ["bash"], "tools": ["bash"]},
            {"env": "airline", "expected_tools": ["bash"]},
        ),
        (
            logs.build_swe_agent_run() | {"info": {"submission": "diff", "config": {"a": 1}}},
            {"environment": "main", "info": {"submission": "diff"}},
        ),
    ],
)
def test_attributes_are_everything_but_messages_and_configuration(data, expected):
    transcript = read_transcript(data)
    assert transcript.attributes == expected
    attribute_indexes = [i for i, kind in enumerate(transcript.kinds) if kind == "attributes"]
    assert attribute_indexes == ([0] if expected else [])


def test_inspect_attributes_are_absent_from_model_input_after_summary():
    sample = logs.build_inspect_sample()
    sample["messages"].append({"role": "user", "content": "So far", "metadata": {"summary": True}})
    sample |= {"input": "Question 1?", "target": "attachment://a", "attachments": {"a": "42"}}
    sample |= {"sandbox": {"type": "docker"}, "files": ["key.pem"]}
    transcript = read_transcript(logs.INSPECT_HEADER | {"samples": [sample]})
    expected = {"id": 1, "epoch": 1, "target": "42", "scores": {"match": {"value": "C"}}}
    assert transcript.attributes == expected
    sent_entries = list_sent_entries(transcript, len(transcript))
    assert [transcript.kinds[index] for index in sent_entries] == ["user", "context"]


def test_harbor_trial_has_labels_and_follows_its_result(repo):
    trial_directory = repo / "jobs/nightly/sort-li__x7Yz"
    write_file(trial_directory / "agent/trajectory.json", logs.build_atif())
    write_file(trial_directory / "verifier/reward.txt", b"0\n")
    (source,) = list_sources("jobs")
    assert source.read_labels() == {"run": "nightly", "task": "sort-li", "reward": 0}
    assert source.read_transcript().attributes["reward"] == 0
    result = {"task_name": "sort-lines", "config": {"agent": {"env": {"KEY": "private-value"}}}}
    write_file(trial_directory / "result.json", result)
    write_file(trial_directory / "verifier/test-stdout.txt", b"1 failed")
    (source,) = list_sources("jobs")
    transcript = source.read_transcript()
    assert source.read_labels()["task"] == "sort-lines"
    assert transcript.attributes["verifier_output"] == "1 failed"
    assert "private-value" not in str(transcript.entries)


def test_verifier_output_that_links_out_of_trial_is_not_read(repo):
    write_file("job/trial/agent/trajectory.json", logs.build_atif())
    write_file("job/trial/verifier/reward.txt", b"1")
    (repo / "job/trial/verifier/test-stdout.txt").symlink_to(write_file(repo / "other", b"private"))
    assert "verifier_output" not in list_sources("job")[0].read_transcript().attributes


def test_too_deep_attributes_are_reported_and_messages_open():
    nested = json.loads('{"a":' * 250 + "1" + "}" * 250)
    transcript = read_transcript({"messages": CHAT, "info": nested})
    assert (transcript.attributes, len(transcript)) == ({}, 5)
    assert "attributes entry is skipped" in transcript.problems[0]


def test_attributes_are_laid_out_as_tree():
    navigator = Navigator(Page(read_transcript(ROW), 60), 40)
    assert "▸ Attributes  task_id=7 · reward=0.0 · info" in get_screen_lines(navigator)
    navigator.page.folds.overrides[0] = "open"
    assert get_screen_lines(navigator)[1:16] == [
        "▾ Attributes",
        "  task_id  7",
        "  reward  0.0",
        "  info",
        "    actions",
        "      - name  refund",
        "        kwargs",
        "          ids",
        "            - A-1",
        "            - 2",
        "          config  {}",
        "      - name  end",
        "    instruction",
        "      Ask for a refund.",
        "      Be brief.",
    ]


async def test_header_shows_labels_and_search_opens_attributes(repo):
    async with run_app(str(write_file(repo / "baseline.json", ROW))) as driver:
        assert "reward=0.0 · 0 notes · task=7" in driver.text.splitlines()[0]
        await driver.press_keys("/", *"brief", "enter", "v", "e", "1")
    assert [note.quote for note in Workspace().notes()] == ["brief"]


def test_note_on_attribute_survives_its_change_and_deletion(repo):
    path = write_file(repo / "log.json", ROW)
    Workspace().conversation(path).add({"note": "n"}, Target(quote="Be brief"))
    write_file(path, ROW | {"info": {"instruction": "Other"}})
    assert list_sources(path)[0].read_transcript().attributes["info"] == {"instruction": "Other"}
    path.unlink()
    assert [note.quote for note in Workspace().notes()] == ["Be brief"]
    assert list_sources()[0].read_transcript().attributes["info"] == {"instruction": "Other"}


def test_quote_prefers_messages_to_attributes(repo):
    path = write_file(repo / "log.json", ROW | {"explanation": "The zebra is number 1."})
    link = Workspace().conversation(path).add({"note": "n"}, Target(quote="zebra")).link
    assert Workspace().conversation(path).entries(link=link)[0].type == "chat_response"


def test_exports_omit_configuration_and_dataset_omits_attributes(repo, cli):
    configuration = {"modelConfig": {"host": "internal-host"}, "meta": {"base_url": "internal-url"}}
    conversation = Workspace().conversation(write_file(repo / "log.json", ROW | configuration))
    conversation.add({"note": "n"}, Target(entry="@1"))
    conversation.add({"note": "n"}, Target(range=f"@1..@{len(conversation.entries())}"))
    conversation.add({"note": "n"}, Target(quote="zebra"))
    assert [hit.match for hit in conversation.grep("refund.$")] == ["refund."]
    assert "internal-host" in conversation.entries()[1].text
    outputs = {
        name: cli(
            "export", conversation.id, "--to", name, "--full" if name == "html" else "--private"
        ).out
        for name in ("html", "markdown", "jsonl", "csv", "dataset")
    }
    assert "Be brief" in outputs["html"]
    assert [name for name, text in outputs.items() if "internal-" in text] == []
    for row in map(json.loads, outputs["dataset"].splitlines()):
        assert row["output"] == "The zebra is number 1."
        assert [message["role"] for message in row["messages"]] == ["user", "assistant", "tool"]


@pytest.mark.parametrize("is_in_project", [True, False])
def test_sharing_redacts_attributes_and_omits_outside_file_name(repo, is_in_project):
    token = create_credentials()["github-pat"]
    directory = repo if is_in_project else repo.parent
    path = write_file(directory / "client-name.json", ROW | {"hint": f"Use {token} here"})
    conversation = Workspace().conversation(path)
    conversation.add({"note": "n"}, Target(quote="Be brief"))
    conversation.share()
    shared_text = read_shared_text(repo)
    assert "Use [REDACTED:github-pat] here" in shared_text and token not in shared_text
    assert ("client-name" in shared_text) == is_in_project


@pytest.mark.parametrize(
    ("data", "number", "expected_text"),
    [
        ({"system": "S", "messages": CHAT}, 1, "Question 1?"),
        ([{"role": "system", "content": "S"}, *CHAT], 4, "output 1"),
        ([CHAT[0], CHAT[1] | {"content": "Text"}], 2, "Text\n\nrun 1"),
        ({"prompt": "Q", "chosen": "A", "rejected": "B"}, 3, "B"),
        (logs.build_atif(), 2, "run 1\n\noutput 1"),
        (logs.build_inspect_json(), 3, "output 1"),
        (logs.build_swe_agent_run(), 3, "output 1"),
    ],
)
def test_message_target_names_source_message_with_or_without_log(repo, data, number, expected_text):
    path = write_file(repo / "log.json", data)
    row = {"conversation": str(path), "message": number, "data": {"note": "n"}}
    (note,) = Workspace().add_batch([row])
    assert Workspace().conversation(path).text_at(note.link) == expected_text
    path.unlink()
    conversation = Workspace().conversation(note.conversation)
    assert conversation.text_at(Target(message=number)) == expected_text


def test_message_target_narrows_quote_and_reports_errors(repo):
    messages = [*logs.build_chat(2), {"role": "assistant", "content": ""}, CHAT[0]]
    conversation = Workspace().conversation(write_file(repo / "log.json", messages))
    link = conversation.add({"note": "n"}, Target(message="8", quote="zebra")).link
    assert conversation.entries(link=link)[0].text == "The zebra is number 2."
    for number, reason in ((0, "from 1 to 10"), (11, "from 1 to 10"), (9, "it is empty")):
        with pytest.raises(NotFoundError, match=reason):
            conversation.text_at(Target(message=number))
    with pytest.raises(InvalidInputError, match="one target"):
        conversation.text_at(Target(message=1, turn=1))


@pytest.mark.parametrize(
    ("name", "data", "expected"),
    [
        ("v1.2.jsonl.gz", gzip.compress(encode_jsonl([ROW])), ("v1.2", 7)),
        ("a.json", {"messages": CHAT, "experiment": "tuned", "instance_id": 3.0}, ("tuned", 3)),
        ("a.json", {"messages": CHAT, "id": "random", "task": "x" * 201}, ("a", None)),
        (
            "batch/org__repo-1/org__repo-1.traj",
            logs.build_swe_agent_run(),
            ("batch", "org__repo-1"),
        ),
        ("second.eval", logs.build_inspect_archive(), ("second", 1)),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_run_and_task_labels(name, data, expected):
    labels = list_sources(write_file(name, data))[0].read_labels()
    assert (labels["run"], labels.get("task")) == expected


def test_equal_stems_get_distinct_run_labels(repo):
    names = ("a/out/results.json", "b/out/results.json", "c/x.json", "c/x.jsonl", "c/y.json")
    for name in names:
        write_file(repo / "runs" / name, ROW)
    sources = list_sources("runs")
    for source in sources:
        source.read_transcript()
    expected = ["a/out/results", "b/out/results", "x.json", "x.jsonl", "y"]
    assert sorted(source.read_labels()["run"] for source in sources) == expected


def test_original_record_has_exact_bytes_until_file_is_deleted(repo):
    line = b'{"price": 1.50, "tools": [],  "messages": [{"role": "user", "content": "\\u00e9"}]}'
    write_file("logs/rows.jsonl", b"\xef\xbb\xbf" + line + b"\r\n")
    write_file("logs/list.json", CHAT)
    write_file("logs/sample.eval", logs.build_inspect_archive())
    write_file("logs/session.jsonl", logs.build_codex_log())
    records = {s.read_labels().get("run"): s.read_original_record() for s in list_sources("logs")}
    assert (records["rows"], records[None]) == (line, None)
    assert json.loads(records["list"]) == CHAT
    assert json.loads(records["sample"]) == logs.build_inspect_sample()
    (source,) = list_sources("logs/rows.jsonl")
    shutil.rmtree("logs")
    with pytest.raises(NotFoundError, match="no longer in its file"):
        source.read_original_record()


@pytest.mark.parametrize("name", [n for n in logs.LOG_BUILDERS if not n.startswith(("cl", "co"))])
def test_logs_are_picklable(repo, name):
    (log,) = detect_logs(write_file(repo / name, logs.LOG_BUILDERS[name](1))).logs
    restored = pickle.loads(pickle.dumps(log))
    assert restored.read_entries().entries == log.read_entries().entries
    assert restored.read_original() == log.read_original()
