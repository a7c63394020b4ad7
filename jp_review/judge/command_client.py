"""A judge that is a program: the request is its standard input, and the answer its output."""

import asyncio
import os
import shlex
import shutil
import signal
import sys
from contextlib import AbstractAsyncContextManager, nullcontext, suppress
from pathlib import Path

from jp_review.core import exact_json, files
from jp_review.core.errors import InvalidInputError
from jp_review.core.ids import compute_hashed_id
from jp_review.core.text import format_single_line
from jp_review.judge.requests import Request, RequestFailedError, Response, RunStoppedError
from jp_review.transcript.token_usage import TokenUsage


class CommandClient:
    def __init__(self, command: str) -> None:
        try:
            words = shlex.split(command, posix=sys.platform != "win32")
        except ValueError as cause:
            raise InvalidInputError(f"--command cannot be parsed: {cause}.") from None
        self._arguments = [w.strip('"') for w in words] if sys.platform == "win32" else words
        if not words or (program := shutil.which(self._arguments[0])) is None:
            raise InvalidInputError(
                f"--command “{command}” does not start with an executable program.",
                "Give its path, or its interpreter first, as in --command 'python3 judge.py'.",
            )
        # In `python3 judge.py`, the script identifies the judge, and the interpreter does not.
        has_script = len(words) > 1 and os.path.isfile(self._arguments[1])  # noqa: PTH113
        script = self._arguments[1] if has_script else program
        digest = compute_hashed_id(files.read_input_file(script, "the judge"))
        self.name = Path(script).name
        self.destination = f"the command `{command}`"
        self.version_key = shlex.join([digest, *self._arguments[1 + has_script :]])

    def estimate_cost(self, usage: TokenUsage) -> None:
        """Return None: the cost of a command is unknown."""
        return

    def format_request(self, request: Request) -> str:
        """Return the JSON that the command receives on stdin."""
        instructions = "\n\n".join(filter(None, (request.instructions, request.format_rejection())))
        return exact_json.dumps(
            {"instructions": instructions, "schema": request.schema, "entries": request.entries}
        ).decode()

    def open_connection(self) -> AbstractAsyncContextManager[None]:
        return nullcontext()

    async def send_request(self, request: Request, max_tokens: int) -> Response:
        """Run the command once and return its stdout. Cancelling kills it."""
        pipe = asyncio.subprocess.PIPE
        try:
            # In its own session, the process does not get the terminal's Ctrl+C.
            process = await asyncio.create_subprocess_exec(
                *self._arguments, stdin=pipe, stdout=pipe, stderr=pipe, start_new_session=True
            )
        except OSError as cause:
            raise RunStoppedError(f"Could not start {self.destination}: {cause}.") from None
        try:
            output, errors = await process.communicate(self.format_request(request).encode())
        except asyncio.CancelledError:
            with suppress(ProcessLookupError):
                if sys.platform == "win32":
                    process.kill()
                else:
                    os.killpg(process.pid, signal.SIGKILL)
            await process.wait()
            raise
        if process.returncode:
            last_line = errors.decode(errors="replace").strip().rpartition("\n")[2]
            detail = f": {format_single_line(last_line)}" if last_line else "."
            raise RequestFailedError(f"The command exited with status {process.returncode}{detail}")
        return Response(output.decode("utf-8-sig", "replace"))
