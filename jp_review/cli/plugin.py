"""JP's plugin protocol: one JSON object per line, on standard input and output."""

import _thread
import io
import os
import queue
import signal
import sys
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import redirect_stderr, redirect_stdout, suppress

import click
import orjson

from jp_review.cli.invocation import Invocation
from jp_review.version import __version__

_REQUEST_TIMEOUT = 3.0
_INTERRUPT_INTERVAL_SECONDS = 1.0


def serve_plugin_request(
    execute: Callable[[Sequence[str], Invocation], int], program: click.Command
) -> bool:
    """Answer JP's request on standard input. Return False if JP did not start this process."""
    messages: queue.SimpleQueue[dict[str, object]] = queue.SimpleQueue()
    threading.Thread(target=_read_messages, args=[messages], daemon=True).start()
    try:
        request = messages.get(timeout=_REQUEST_TIMEOUT)
    except queue.Empty:
        # Some other program's idle pipe must not hang us.
        return False
    if request.get("type") == "describe":
        _send_message(
            type="describe",
            protocol=1,
            name="review",
            version=__version__,
            description="Review and annotate conversations",
            command=["review"],
            help=program.get_help(click.Context(program, info_name="jp review")),
        )
        return True
    if request.get("type") != "init":
        return False
    _send_message(type="ready")
    workspace, arguments = request.get("workspace"), request.get("args")
    root = workspace.get("root") if isinstance(workspace, dict) else None
    output, errors = io.TextIOWrapper(io.BytesIO(), "utf-8", newline=""), io.StringIO()
    code = 130
    with redirect_stdout(output), redirect_stderr(errors), suppress(KeyboardInterrupt):
        threading.Thread(target=_stop_on_shutdown, args=[messages], daemon=True).start()
        invocation = Invocation(str(root or "."), is_plugin=True)
        code = execute(list(map(str, arguments)) if isinstance(arguments, list) else [], invocation)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    output.seek(0)
    # JP does not show our stderr. Notices are printed instead, unless they would spoil data.
    if text := output.read() + (
        errors.getvalue() if not code and invocation.format == "text" else ""
    ):
        _send_message(type="print", text=text)
    reason = errors.getvalue().strip().removeprefix("error: ")
    _send_message(type="exit", code=code, **({"reason": reason} if code and reason else {}))
    return True


def _read_messages(messages: queue.SimpleQueue[dict[str, object]]) -> None:
    """Put each line from JP on the queue: empty if it is no message, and once more at the end."""
    # Not `sys.stdin`, whose lock this thread would still hold when Python exits.
    unread = b""
    while chunk := os.read(sys.stdin.fileno(), 1 << 16):
        *lines, unread = (unread + chunk).split(b"\n")
        for line in lines:
            messages.put(_parse_message(line))
    messages.put(_parse_message(unread))


def _parse_message(line: bytes) -> dict[str, object]:
    try:
        message = orjson.loads(line)
    except ValueError:
        return {}
    return message if isinstance(message, dict) else {}


def _stop_on_shutdown(messages: queue.SimpleQueue[dict[str, object]]) -> None:
    """Interrupt the main thread on `shutdown`, which is how JP passes Ctrl+C on."""
    while messages.get().get("type") != "shutdown":
        pass
    # Python discards an interrupt that lands in a finalizer. SIGINT is ignored after the command.
    while True:
        _thread.interrupt_main()
        time.sleep(_INTERRUPT_INTERVAL_SECONDS)


def _send_message(**message: object) -> None:
    print(orjson.dumps(message).decode(), flush=True)
