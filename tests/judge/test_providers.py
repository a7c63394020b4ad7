"""Drives the providers' real clients against a loopback server."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

import jp_review
from jp_review import InvalidInputError
from tests.support.model_server import ErrorResponse, build_answer, cite_last_entry

MODELS = ["openai:gpt-4o-mini", "anthropic:claude-haiku-4-5", "google:gemini-3-flash-preview"]


@pytest.mark.parametrize("model", MODELS)
def test_recovers_from_rate_limit_server_error_and_invalid_answers(
    model, server, write_runs, run_judge
):
    workspace = write_runs("All tests pass.")
    server.script = [
        ErrorResponse("rate_limit", 0.1),
        ErrorResponse("server"),
        '{"data": {"outcome": ',
        lambda request: build_answer(request.entries[-1], "No test passes."),
    ]
    report = run_judge(workspace, model=model)
    assert (report.judged, report.not_judged, len(server.requests)) == (1, [], 5)
    assert server.requests[1].time - server.requests[0].time >= 0.1
    assert "Your previous answer was rejected" in server.requests[3].body
    assert "is not in entry" in server.requests[4].body
    assert report.output_tokens == 150 and report.cost > 0
    (note,) = workspace.notes()
    assert note.by == note.data["annotator"] == report.author
    assert (note.scope, note.evidence[0].quote) == ("conversation", "All tests pass.")


@pytest.mark.parametrize("model", MODELS)
def test_overflow_is_judged_in_segments_that_cover_the_text(model, server, write_runs, run_judge):
    words = [f"word{index}." for index in range(1200)]
    workspace, segments = write_runs(" ".join(words)), []

    def answer_request(request):
        text = "".join(entry["text"] for entry in request.entries)
        if len(text) > 4000:
            return ErrorResponse("overflow")
        if any(entry["role"] == "findings" for entry in request.entries):
            return build_answer(request.entries[-1], outcome="fail")
        segments.append(text)
        return build_answer(
            request.entries[-1], request.entries[-1]["text"][-9:], findings="Words."
        )

    server.default_answer = answer_request
    report = run_judge(workspace, model=model)
    assert (report.judged, report.segmented, len(segments)) == (1, 1, 4)
    assert all(any(word in segment for segment in segments) for word in words)
    assert workspace.notes()[0].evidence[0].quote == "word1199."


@pytest.mark.parametrize("model", MODELS)
def test_authentication_error_stops_the_run(model, server, write_runs, run_judge):
    server.default_answer = ErrorResponse("authentication")
    report = run_judge(write_runs(*"abcdef"), model=model, concurrency=1)
    assert "401" in report.stop_reason
    assert report.remaining == 6 and len(server.requests) <= 2


@pytest.mark.parametrize("provider", ["openai", "anthropic", "google", "ollama"])
def test_base_url_gets_no_provider_key(provider, server, write_runs, run_judge, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_AUTH_TOKEN", "made-up-token")
    monkeypatch.setenv("JP_REVIEW_API_KEY", "server-key")
    assert run_judge(write_runs("a"), model=f"{provider}:m", base_url=server.url).judged == 1
    headers = json.dumps(server.requests[0].headers)
    assert "server-key" in headers and "made-up" not in headers


def test_timeout_is_retried_then_listed(server, write_runs, run_judge):
    workspace, server.default_answer = write_runs("a"), server.block_request
    (failure,) = run_judge(workspace, timeout=0.05).not_judged
    assert failure.cause == "No answer within --timeout 0.05."
    assert not workspace.notes()


def test_truncation_by_the_server_is_an_overflow(server, write_runs, run_judge):
    workspace, server.max_input_tokens = write_runs("many words " * 600), 1000
    server.default_answer = lambda request: build_answer(
        request.entries[-1], **({"findings": "None."} if "no verdict yet" in request.body else {})
    )
    assert run_judge(workspace).segmented == 1


def test_rubric_that_exceeds_the_context_is_not_judged(server, write_runs, run_judge):
    report = run_judge(write_runs("a" * 3000), instructions="b" * 9000, context_tokens=2048)
    assert "leaves no room" in report.not_judged[0].cause
    assert not server.requests


def test_max_cost_is_never_exceeded(server, write_runs, run_judge):
    workspace = write_runs(*["text " * 4000] * 8)
    report = run_judge(workspace, model=MODELS[0], max_cost=0.008)
    assert 0 < report.judged < 8 and report.judged + report.remaining == 8
    assert report.cost <= 0.008 and "--max-cost" in report.stop_reason
    with pytest.raises(InvalidInputError, match="no known price"):
        run_judge(workspace, max_cost=1)


def test_missing_key_is_explained(write_runs, run_judge, monkeypatch):
    workspace = write_runs("a")
    monkeypatch.delenv("OPENAI_API_KEY")
    with pytest.raises(InvalidInputError, match="Set OPENAI_API_KEY"):
        run_judge(workspace, model=MODELS[0])


def build_command(server, *options, prelude=""):
    """Return a command line whose process can connect only to `server`."""
    program = f"""
import sys
def check_event(event, arguments):
    assert event != "socket.connect" or arguments[1] == {server.server_address}, arguments
sys.addaudithook(check_event)
sys.path.insert(0, {str(Path(jp_review.__file__).parent.parent)!r})
{prelude}
from jp_review.cli.main import run
run()
"""
    options = options or ("--model", "local:small", "--base-url", server.url)
    return [sys.executable, "-c", program, "judge", "--from", "runs.jsonl", "--yes", *options]


def wait_until(condition, process):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline and process.poll() is None
        time.sleep(0.05)


def test_missing_extra_is_explained(server, write_runs):
    write_runs("a")
    command = build_command(server, prelude="sys.modules['pydantic_ai'] = None")
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 1 and "jp-review[judge]" in result.stderr


def test_resumes_after_a_kill(server, write_runs, run_judge):
    workspace = write_runs(*"abcde")
    server.script, server.default_answer = [cite_last_entry] * 2, server.block_request
    with subprocess.Popen(build_command(server)) as process:
        wait_until(lambda: len(server.requests) == 5 and len(workspace.notes()) == 2, process)
        process.kill()
    server.default_answer = cite_last_entry
    report = run_judge(workspace)
    assert (report.judged, report.already_judged, len(workspace.notes())) == (3, 2, 5)


def test_interrupt_ends_the_command_and_reports(server, write_runs):
    write_runs("a")
    command = build_command(server, "--command", "sh -c 'echo $$ > pid; exec sleep 60'")
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        wait_until(lambda: Path("pid").exists() and Path("pid").read_text(), process)
        process.send_signal(signal.SIGINT)
        output, _ = process.communicate(timeout=20)
    assert process.returncode == 130 and "1 remaining" in output
    with pytest.raises(ProcessLookupError):
        os.kill(int(Path("pid").read_text()), 0)
