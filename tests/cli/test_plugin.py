"""The JP plugin protocol, with the tests acting as JP."""

import json
import subprocess
import sys
from subprocess import PIPE

from jp_review.core.locks import LOCK_FILE_NAME, acquire_lock


def start_plugin(cwd=None):
    return subprocess.Popen(
        [sys.executable, "-m", "jp_review"], stdin=PIPE, stdout=PIPE, stderr=PIPE, cwd=cwd
    )


def run_plugin_command(jp, *arguments):
    """Return the printed text and the exit message of the command `arguments`.

    Like JP, this keeps stdin open and may run outside the project directory.
    """
    with start_plugin(jp.project.parent) as plugin:
        init = {
            "type": "init",
            "version": 7,
            "workspace": {"root": str(jp.project)},
            "args": arguments,
        }
        plugin.stdin.write(json.dumps(init).encode() + b"\n")
        plugin.stdin.flush()
        ready, *print_messages, exit_message = map(json.loads, plugin.stdout)
        assert (ready, exit_message["type"], plugin.wait(10)) == ({"type": "ready"}, "exit", 0)
    return "".join(message["text"] for message in print_messages), exit_message


def test_describe():
    out, _ = start_plugin().communicate(b'{"type":"describe"}\n', timeout=10)
    response = json.loads(out)
    assert (response["type"], response["protocol"], response["command"]) == (
        "describe",
        1,
        ["review"],
    )
    assert all(response[key] for key in ("name", "version", "description", "help"))


def test_commands_print_through_protocol(jp, conversation):
    conversation.add({"note": "déjà vu"})
    text, exit_message = run_plugin_command(jp, "list", "-F", "json")
    assert (json.loads(text)["annotations"][0]["data"], exit_message["code"]) == (
        {"note": "déjà vu"},
        0,
    )
    assert "déjà vu" in run_plugin_command(jp, "export", "--to", "csv")[0]


def test_error_is_sent_as_exit_reason(jp):
    text, exit_message = run_plugin_command(jp, "show", "nothing")
    assert (text, exit_message["code"]) == ("", 1)
    assert exit_message["reason"].startswith("No conversation matches")


def test_app_request_explains_direct_start(jp):
    assert "Start it directly: `jp-review`" in run_plugin_command(jp)[1]["reason"]


def test_empty_stdin_pipe_times_out(jp):
    with start_plugin() as process:
        assert process.wait(20) == 1
        assert b"needs a terminal" in process.stderr.read()


def test_shutdown_interrupts_lock_wait(jp, chat):
    arguments = ["add", "last", "--data", '{"note": "x"}']
    init = {"type": "init", "workspace": {"root": str(jp.project)}, "args": arguments}
    with acquire_lock(jp.shared / LOCK_FILE_NAME), start_plugin() as plugin:
        plugin.stdin.write(json.dumps(init).encode() + b'\n{"type":"shutdown"}\n')
        plugin.stdin.flush()
        assert json.loads(plugin.stdout.readlines()[-1])["code"] == 130
