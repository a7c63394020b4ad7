"""End-to-end tests of the program in a pseudo-terminal."""

import base64
import json
import re
import signal
import sys
import time

import pytest

from benchmarks.terminal import Terminal
from jp_review.core.locks import LOCK_FILE_NAME, acquire_lock
from tests.support.jp import make_assistant_message, make_tool_result
from tests.support.terminal import start_program
from tests.support.texts import UNSAFE_TEXT


def test_demo_shows_key_hints(tmp_path, own_user):
    with start_program("demo", until="Press Enter", size=(80, 24)) as terminal:
        terminal.send_keys("\r")
        terminal.wait_for("Try it: press s")
        terminal.send_keys("ss1")
        terminal.wait_for("✗ wrong · you")
        terminal.send_keys("qq")
        terminal.wait_until_idle(timeout=1)
        assert terminal.process.wait(20) == 0
    assert [path.name for path in own_user.iterdir()] == [".gitconfig"]


def test_annotate_while_another_process_appends(demo):
    (directory,) = demo.workspace.glob("conversations/*toml*")
    with start_program(until="Fix the TOML") as terminal:
        terminal.send_keys("\r/any other\rveea")
        terminal.wait_for("New note")
        before = terminal.text.splitlines()[2:30]
        events = json.loads((directory / "events.json").read_text())
        new_events = [{"type": "turn_start", "timestamp": "2030-01-01 00:00:00.0"}]
        (directory / "events.json").write_text(json.dumps(events + new_events))
        terminal.wait_for("turn 1/4")
        assert terminal.text.splitlines()[2:30] == before
        terminal.send_keys("Too sure.\r")
        terminal.wait_for("✎ Too sure. · you")
    record = json.loads((directory / "annotations.json").read_text())[-1]
    assert (record["target"]["quote"], record["data"]) == (
        {"exact": "any other"},
        {"note": "Too sure."},
    )
    with start_program("last", until="✎ Too sure. · you") as terminal:
        assert "7 notes" in terminal.text


@pytest.mark.parametrize("signal_number", [signal.SIGHUP, signal.SIGKILL])
def test_draft_survives_signal(chat, own_user, signal_number):
    with start_program("last") as terminal:
        terminal.send_keys("ssahalf a note")
        terminal.wait_for("half a note")
        if signal_number == signal.SIGKILL:
            terminal.wait_for(
                lambda _: any(
                    "half a note" in p.read_text() for p in own_user.glob("state/**/drafts/[!.]*")
                )
            )
        terminal.process.send_signal(signal_number)
        terminal.wait_until_idle(0.3)
        terminal.process.wait(20)
    with start_program("last", until="You left a draft") as terminal:
        terminal.send_keys("a")
        terminal.wait_for(lambda text: re.search(r"Note +half a note", text))


def test_external_editor(conversation, tmp_path):
    (tmp_path / "editor.py").write_text("import sys; open(sys.argv[1], 'a').write(' and more\\n')")
    with start_program(
        "last", env={"EDITOR": f"{sys.executable} {tmp_path / 'editor.py'}"}
    ) as terminal:
        terminal.send_keys("Astart\x07")
        terminal.wait_for("start and more")
        terminal.send_keys("\r")
        terminal.wait_for("Saved")
    assert conversation.notes()[0].data == {"note": "start and more"}


def test_copy_uses_osc_52_and_system_clipboard_tool(chat, tmp_path):
    tool = tmp_path / "bin/wl-copy"
    tool.parent.mkdir()
    tool.write_text(
        f"#!/bin/sh\n/bin/cat > {tmp_path}/new && /bin/mv {tmp_path}/new {tmp_path}/copied\n"
    )
    tool.chmod(0o755)
    with start_program(
        "last", env={"PATH": str(tool.parent), "WAYLAND_DISPLAY": "none"}
    ) as terminal:
        terminal.send_keys("jvey")
        terminal.wait_for(lambda text: "Copied" in text and (tmp_path / "copied").exists())
    assert b"\x1b]52;c;" + base64.b64encode(b"Does") in terminal.output
    assert (tmp_path / "copied").read_text() == "Does"


def test_stored_escape_sequences_are_not_emitted_and_no_color_is_honoured(jp):
    jp.create_conversation(
        [make_assistant_message(UNSAFE_TEXT), make_tool_result(UNSAFE_TEXT)], title=UNSAFE_TEXT
    )
    with start_program(until="[/x]", env={"NO_COLOR": "1"}) as terminal:
        terminal.send_keys("\rtVA")
        terminal.wait_for("New note")
    assert b"\x07" not in re.sub(rb"\x1b\]22;\w+\x07", b"", terminal.output)
    for sequence in (
        b"\x1b[2J",
        b"\x1b]52",
        b"\x1b]0;",
        b"\x08",
        "\u202e".encode(),
        "\x9b".encode(),
    ):
        assert sequence not in terminal.output
    assert not re.search(rb"\x1b\[(?:[0-9]+;)*(?:[34][0-8]|9[0-7])(?:;[0-9]+)*m", terminal.output)


def test_slow_command_shows_and_clears_progress(jp, chat):
    with acquire_lock(jp.local / LOCK_FILE_NAME):
        terminal = start_program("add", "last", "--data", '{"note": "waited"}', until="Working")
    with terminal:
        terminal.wait_for("waited")
        assert "Working" not in terminal.text


def test_ctrl_c_during_lock_wait_quits_and_keeps_draft(jp, chat):
    with acquire_lock(jp.shared / LOCK_FILE_NAME), start_program("last") as terminal:
        terminal.send_keys("=1")
        terminal.wait_for("Waiting for another")
        terminal.send_keys("\x03")
        terminal.wait_until_idle(0.5)
        assert terminal.process.wait(10) == 0
    with start_program("last", until="You left a draft") as terminal:
        assert "pass" in terminal.text


@pytest.mark.parametrize("typed_ahead", ["", "x" * 400], ids=["idle", "busy"])
def test_closing_terminal_exits_and_keeps_draft(chat, typed_ahead):
    # Make the pty the process's controlling terminal, as a shell does.
    startup_code = (
        "import fcntl, termios; fcntl.ioctl(0, termios.TIOCSCTTY, 0); import jp_review.__main__"
    )
    with Terminal([sys.executable, "-c", startup_code, "last"]) as terminal:
        terminal.wait_for("Does it handle")
        terminal.send_keys("ssahalf a note")
        terminal.wait_for("half a note")
        terminal.send_keys(typed_ahead)
        time.sleep(0.05)
        terminal.close_master()
        terminal.process.wait(30)
    with start_program("last", until="You left a draft") as terminal:
        assert "half a note" in terminal.text
