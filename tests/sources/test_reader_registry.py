"""Registering a reader, and reading records again after listing."""

import gc
import gzip
import json
import subprocess
import sys
import tracemalloc

import pytest

from jp_review import InvalidInputError, Target, Workspace
from jp_review.core import reader_registry
from jp_review.project import Project
from jp_review.sources.catalog import open_conversation
from jp_review.sources.logs.format_detection import detect_logs
from jp_review.sources.readers.reader import load_readers
from tests.support import logs
from tests.support.logs import encode_jsonl, list_entry_texts, write_file

QUIZ_SPEC = reader_registry.ReaderSpec("quiz", "tests.support.example_reader:QuizReader")


@pytest.fixture
def quiz_reader(monkeypatch):
    monkeypatch.setattr(reader_registry, "READERS", (*reader_registry.READERS, QUIZ_SPEC))


def build_quizzes(*responses):
    return encode_jsonl(
        {"quiz_id": f"quiz-{index:04}", "question": f"Question {index}?", "response": response}
        for index, response in enumerate(responses)
    )


def build_row(text):
    return {"messages": [{"role": "user", "content": text}]}


def test_registered_reader_lists_opens_and_annotates(repo, quiz_reader):
    workspace = Workspace(from_paths=write_file(repo / "set.jsonl", build_quizzes("Pear", "Plum")))
    assert [row["agent"] for row in workspace.overview()] == ["quiz", "quiz"]
    conversation = workspace.conversation("quiz-0001")
    assert list_entry_texts(conversation) == [("You", "Question 1?"), ("Assistant", "Plum")]
    conversation.add({"note": "x"}, Target(quote="Plum"))
    assert [note.quote for note in workspace.notes()] == ["Plum"]
    assert reader_registry.list_agent_names()[-1] == "quiz"
    assert reader_registry.describe_known_formats().endswith("inspect and quiz.")


def test_revision_decides_whether_conversation_is_read_again(repo, quiz_reader):
    path = write_file(repo / "set.jsonl", build_quizzes("Pear", "Plum"))
    project = Project.from_directory(repo).with_source_path(path)
    unchanged, changed = (open_conversation(project, f"quiz-000{index}") for index in (1, 0))
    unchanged_entry = unchanged.read_transcript().heads[2]
    changed.read_transcript()
    write_file(path, build_quizzes("Quince", "Plum"))
    assert unchanged.read_transcript().heads[2] is unchanged_entry
    assert changed.read_transcript().get_text(2, "/message") == "Quince"


def test_each_reader_has_agent_of_its_spec():
    for spec in reader_registry.READERS:
        assert {reader.agent for reader in load_readers(spec.agent)} == {spec.agent}


def test_catalog_does_not_import_readers():
    program = "import sys, jp_review.sources.catalog; print(*sys.modules)"
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, check=True)
    assert b"sources.readers" not in result.stdout


@pytest.mark.parametrize(
    "serialize",
    [
        encode_jsonl,
        lambda rows: gzip.compress(encode_jsonl(rows)),
        lambda rows: encode_jsonl(rows).replace(b"\n", b"", 1),
        lambda rows: b"\xef\xbb\xbf\n" + json.dumps(rows, indent=1, ensure_ascii=False).encode(),
    ],
    ids=["lines", "gzip", "joined lines", "array"],
)
def test_each_row_is_read_again_with_its_own_text(repo, serialize):
    texts = ["é" * 200_000, "😀" * 50_000, "plain"]
    listed = detect_logs(write_file(repo / "set", serialize(list(map(build_row, texts))))).logs
    assert [log.read_entries().entries[1].fields["content"] for log in listed] == texts


def test_changed_file_never_yields_entries_of_another_row(repo):
    path = write_file(repo / "set.jsonl", encode_jsonl(map(build_row, ("one", "two"))))
    first, second = detect_logs(path).logs
    write_file(path, encode_jsonl(map(build_row, ("one", "six", "two"))))
    assert first.read_entries().entries[1].fields["content"] == "one"
    with pytest.raises(InvalidInputError, match="changed while it was being read"):
        second.read_entries()


def test_inspect_samples_with_nan_are_read_again(repo):
    samples = [
        logs.build_inspect_sample(n, n) | {"metadata": [float("nan"), "NaN é"]} for n in (1, 2)
    ]
    listed = detect_logs(write_file(repo / "log", logs.INSPECT_HEADER | {"samples": samples})).logs
    assert [len(log.read_entries().entries) for log in listed] == [6, 11]


@pytest.mark.parametrize(
    "build_log",
    [
        logs.build_atif,
        logs.build_swe_agent_run,
        logs.build_inspect_json,
        logs.build_codex_exec_log,
        logs.build_chat,
    ],
)
def test_listing_retains_no_document(repo, build_log):
    path = write_file(repo / "log", build_log(500))
    detect_logs(path)
    tracemalloc.start()
    try:
        listed = detect_logs(path)
        gc.collect()
        retained_bytes = tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()
    assert listed.logs
    assert retained_bytes < path.stat().st_size / 3
