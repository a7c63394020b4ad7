import json
import os
import time
from types import SimpleNamespace

import pytest
from hypothesis import HealthCheck, settings

from jp_review import Workspace
from jp_review.cli.invocation import Invocation
from jp_review.cli.main import execute_arguments
from jp_review.demo.builder import build_demo
from tests.support.git import run_git
from tests.support.jp import FakeJp

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True, scope="session")
def share_secret_rule_cache(request):
    """Share the secret scanner's compiled rules between tests: compiling them takes seconds."""
    os.environ["KF_RULE_CACHE_DIR"] = str(request.config.cache.mkdir("secret-rules") / "compiled")


@pytest.fixture(autouse=True)
def own_user(tmp_path, monkeypatch):
    """Return a scratch home, and isolate the user's name, time zone and colour settings."""
    home = tmp_path / "home"
    home.mkdir()
    (home / ".gitconfig").write_text("[user]\nname = me\nemail = me@example.com\n")
    monkeypatch.setenv("HOME", str(home))
    for kind in ("DATA", "STATE", "CACHE", "CONFIG"):
        monkeypatch.setenv(f"XDG_{kind}_HOME", str(home / kind.lower()))
    for name in (
        "JP_USER_DATA_DIR",
        "JP_REVIEW_CONFIG",
        "CLAUDE_CONFIG_DIR",
        "CODEX_HOME",
        "GEMINI_CLI_HOME",
        "QWEN_RUNTIME_DIR",
        "QWEN_HOME",
        "OPENCODE_DB",
        "COPILOT_HOME",
        "PI_CODING_AGENT_DIR",
        "PI_CODING_AGENT_SESSION_DIR",
        "NO_COLOR",
        "VISUAL",
        "DISPLAY",
        "WAYLAND_DISPLAY",
    ):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("TZ", "UTC")
    time.tzset()
    monkeypatch.chdir(home)
    return home


@pytest.fixture
def configure(own_user):
    """Return a function that writes the user's config.toml."""

    def write_config(text):
        path = own_user / "config/jp-review/config.toml"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)

    return write_config


@pytest.fixture
def jp(tmp_path, own_user, monkeypatch):
    """A project where JP has run, so that it has a shared and a local root."""
    fake_jp = FakeJp(tmp_path / "project", own_user / "data/jp")
    monkeypatch.chdir(fake_jp.project)
    return fake_jp


@pytest.fixture
def repo(tmp_path, monkeypatch):
    """A git repository where JP has never run."""
    run_git(tmp_path, "init", "-q", "repo")
    monkeypatch.chdir(tmp_path / "repo")
    return tmp_path / "repo"


@pytest.fixture
def chat(jp):
    return jp.create_conversation()


@pytest.fixture
def workspace(jp):
    return Workspace(jp.project)


@pytest.fixture
def conversation(chat, workspace):
    return workspace.conversation(chat.id)


@pytest.fixture
def demo(tmp_path, monkeypatch):
    project = build_demo(tmp_path)
    monkeypatch.chdir(project.directory)
    return project


@pytest.fixture
def cli(capfd):
    """Return a function that runs a command in this process and asserts its exit `code`."""

    def run_command(*arguments, code=0):
        capfd.readouterr()
        status = execute_arguments([str(argument) for argument in arguments], Invocation())
        out, err = capfd.readouterr()
        assert status == code, err
        return SimpleNamespace(out=out, err=err)

    run_command.json = lambda *arguments, code=0: json.loads(
        run_command(*arguments, "-F", "json", code=code).out
    )
    return run_command
