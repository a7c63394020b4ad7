"""The baselines: an empty Textual app, toolong and claude-reader."""

import subprocess
import sys
from pathlib import Path

import orjson

from benchmarks.terminal import Terminal

_EMPTY_APP = """
from textual.app import App
from textual.widgets import Static
class Empty(App):
    def compose(self):
        yield Static("Nothing here")
Empty().run()
"""


def time_empty_app_start() -> float:
    with Terminal([sys.executable, "-c", _EMPTY_APP], quiet=0.4) as terminal:
        return terminal.wait_for("Nothing here") - terminal.started


def ensure_installed(package: str, version: str, program: str) -> str:
    """Install `package` in its own environment if needed, and return the path of `program`."""
    environment = Path(__file__).parent.parent / f".venv-{package}"
    if not (environment / "bin" / program).exists():
        subprocess.run([sys.executable, "-m", "venv", environment], check=True)
        subprocess.run(
            [environment / "bin/pip", "install", "-q", f"{package}=={version}"], check=True
        )
    return str(environment / "bin" / program)


def time_claude_reader_start(log: Path, text: str) -> float:
    program = ensure_installed("claude-reader", "0.2.0", "claude-reader")
    with Terminal([program, str(log)], quiet=0.4) as terminal:
        return terminal.wait_for(text, timeout=120) - terminal.started


def start_toolong(directory: Path) -> Terminal:
    lines = directory.parents[2] / "events.jsonl"
    if not lines.exists():
        entries = orjson.loads((directory / "events.json").read_bytes())
        lines.write_bytes(b"".join(orjson.dumps(entry) + b"\n" for entry in entries))
    return Terminal([ensure_installed("toolong", "1.5.0", "tl"), str(lines)], quiet=0.4)


def time_toolong_start(directory: Path, attempts: int = 3) -> float:
    """Return toolong's startup time, retrying because it sometimes starts with a blank screen."""
    with start_toolong(directory) as terminal:
        try:
            return terminal.wait_for('"timestamp"', timeout=10) - terminal.started
        except TimeoutError:
            if attempts == 1:
                raise
    return time_toolong_start(directory, attempts - 1)
