import json
import os
import socket

import pytest

from jp_review import Workspace
from jp_review.judge import session
from tests.support.model_server import run_model_server


@pytest.fixture(autouse=True)
def server(monkeypatch):
    """Return the only server that this process can connect to, and point every provider at it."""
    for name in list(os.environ):
        prefixes = "OPENAI_", "ANTHROPIC_", "GOOGLE_", "GEMINI_", "JP_REVIEW_API"
        if name.startswith(prefixes) or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    with run_model_server() as model_server:
        for name in ("OPENAI", "ANTHROPIC", "GOOGLE_GEMINI"):
            monkeypatch.setenv(f"{name}_BASE_URL", model_server.url)
            monkeypatch.setenv(f"{name.partition('_')[0]}_API_KEY", f"made-up-{name.lower()}")
        connect, getaddrinfo = socket.socket.connect, socket.getaddrinfo

        def connect_to_server(self, address):
            assert address == model_server.server_address, f"Unexpected connection to {address}"
            return connect(self, address)

        def resolve_loopback(host, *arguments, **options):
            assert host in ("127.0.0.1", b"127.0.0.1"), f"Unexpected lookup of {host}"
            return getaddrinfo(host, *arguments, **options)

        monkeypatch.setattr(socket.socket, "connect", connect_to_server)
        monkeypatch.setattr(socket, "getaddrinfo", resolve_loopback)
        monkeypatch.setattr(session, "_INITIAL_BACKOFF_SECONDS", 0.001)
        yield model_server


@pytest.fixture
def write_runs(repo):
    """Return a function that writes a dataset with a row for each answer, and opens it."""

    def write_dataset(*answers, **attributes):
        rows = (
            {
                "id": f"run-{index}",
                "messages": [
                    {"role": "user", "content": f"Solve task {index}."},
                    {"role": "assistant", "content": answer},
                ],
            }
            | attributes
            for index, answer in enumerate(answers)
        )
        (repo / "runs.jsonl").write_text("".join(f"{json.dumps(row)}\n" for row in rows))
        return Workspace(repo, from_paths="runs.jsonl")

    return write_dataset


@pytest.fixture
def run_judge(server):
    """Return a function that runs a judge on a workspace, and returns its report."""

    def execute_run(workspace, terms="", **options):
        if "command" not in options and "model" not in options:
            options |= {"model": "local:small", "base_url": server.url}
        return workspace.judge.execute_plan(workspace.judge.plan_run(terms, **options))

    return execute_run
