"""The throughput of `judge`, against a loopback server whose answers take one second.

Run it as `python -m benchmarks.judge`.
"""

import json
import math
import os
import resource
import subprocess
import sys
import tempfile
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from benchmarks.report import format_duration, print_row, print_timing

_CONVERSATION_COUNT, _CONCURRENCY, _LATENCY_SECONDS = 1000, 32, 1.0
_TURN_COUNT = 10


class _Server(ThreadingHTTPServer):
    request_queue_size = 2 * _CONCURRENCY


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, format: str, *arguments: object) -> None:
        pass

    def do_POST(self) -> None:
        deadline = time.monotonic() + _LATENCY_SECONDS
        body = self.rfile.read(int(self.headers["Content-Length"]))
        prompt = json.loads(body)["messages"][-1]["content"][0]["text"]
        entry = json.loads(prompt.rpartition("\n")[2])
        citation = {"entry": entry["id"], "quote": entry["text"][:40]}
        answer = json.dumps({"data": {"outcome": "pass"}, "citations": [citation]})
        message = {"role": "assistant", "content": answer}
        choice = {"index": 0, "message": message, "finish_reason": "stop"}
        envelope = {"id": "c", "object": "chat.completion", "created": 1, "model": "m"}
        data = json.dumps(envelope | {"choices": [choice]}).encode()
        time.sleep(max(0, deadline - time.monotonic()))
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)


def _write_dataset(path: Path) -> None:
    with path.open("w") as file:
        for index in range(_CONVERSATION_COUNT):
            messages = [
                {"role": role, "content": f"Run {index}, turn {turn}: " + "some plain words " * 25}
                for turn in range(_TURN_COUNT)
                for role in ("user", "assistant")
            ]
            print(json.dumps({"id": f"run-{index}", "messages": messages}), file=file)


def measure_judging(directory: Path) -> None:
    """Time the whole command in the empty `directory`, from a cold index to the last save."""
    (directory / "project/.jp").mkdir(parents=True)
    _write_dataset(directory / "project/runs.jsonl")
    environment = {k: v for k, v in os.environ.items() if k in ("PATH", "PYTHONPATH")}
    with _Server(("127.0.0.1", 0), _Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()

        def run_judge(*options: str) -> bytes:
            return subprocess.run(
                [
                    *(sys.executable, "-m", "jp_review", "judge", "--yes", "-F", "json"),
                    *("--model", "local:m", "--base-url", f"http://127.0.0.1:{server.server_port}"),
                    *options,
                ],
                cwd=directory / "project",
                env=environment | {"HOME": str(directory)},
                stdout=subprocess.PIPE,
                check=True,
            ).stdout

        # The secret scanner compiles its rules once for each user.
        warm_up = {"messages": [{"role": "user", "content": "token=abcdef123456"}]}
        (directory / "project/warm-up.jsonl").write_text(json.dumps(warm_up))
        run_judge("--from", "warm-up.jsonl")
        start, before = time.perf_counter(), resource.getrusage(resource.RUSAGE_CHILDREN)
        output = run_judge("--from", "runs.jsonl", "--concurrency", str(_CONCURRENCY))
        seconds, after = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN)
        server.shutdown()
    assert json.loads(output)["judged"] == _CONVERSATION_COUNT
    ideal = math.ceil(_CONVERSATION_COUNT / _CONCURRENCY) * _LATENCY_SECONDS
    measure = f"Judge {_CONVERSATION_COUNT:,} conversations, {_CONCURRENCY} at once"
    print_timing(measure, seconds, the_ideal=ideal)
    cpu_seconds = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    print_row("Its CPU time", format_duration(cpu_seconds), "")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(prefix="jp-review-judge-") as scratch:
        measure_judging(Path(scratch))
