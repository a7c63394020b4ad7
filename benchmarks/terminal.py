"""A program in a real pseudo-terminal, with its screen emulated and its output timed."""

import fcntl
import os
import pty
import re
import select
import signal
import struct
import subprocess
import termios
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Self

import pyte

# Sequences that pyte would print as text or fail to parse.
_UNSUPPORTED_SEQUENCES = re.compile(rb"\x1b\[[<>=][0-9;]*u|\x1b\[\?[0-9]+\$p")
_QUIET_SECONDS = 0.03


class Terminal:
    def __init__(
        self,
        command: Sequence[str],
        *,
        cwd: Path | None = None,
        env: Mapping[str, str] | None = None,
        size: tuple[int, int] = (120, 40),
        quiet: float = _QUIET_SECONDS,
    ) -> None:
        self.quiet = quiet
        """The idle seconds to wait before emulating. Output during emulation is timed late."""
        self.screen = pyte.Screen(*size)
        self.output = bytearray()
        self._stream = pyte.ByteStream(self.screen)
        self._pending_chunks: list[tuple[float, bytes]] = []
        self._last_chunk_time = 0.0
        self._descriptor, child = pty.openpty()
        self._set_size(*size)
        inherited = {k: v for k, v in os.environ.items() if k not in ("COLUMNS", "LINES")}
        self.started = time.perf_counter()
        self.process = subprocess.Popen(
            command,
            cwd=cwd,
            env={**inherited, "TERM": "xterm-256color", "COLORTERM": "truecolor", **(env or {})},
            stdin=child,
            stdout=child,
            stderr=child,
            start_new_session=True,
        )
        os.close(child)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.process.kill()
        self.process.wait()
        os.close(self._descriptor)

    def close_master(self) -> None:
        """Close the master side of the terminal, as closing its window does."""
        master, self._descriptor = self._descriptor, os.open(os.devnull, os.O_RDWR)
        os.close(master)

    @property
    def text(self) -> str:
        rows = (self.screen.buffer[y] for y in range(self.screen.lines))
        return "\n".join("".join(row[x].data for x in range(self.screen.columns)) for row in rows)

    def send_keys(self, keys: str) -> float:
        """Write `keys` to the terminal, and return the timestamp of the write."""
        sent = time.perf_counter()
        os.write(self._descriptor, keys.encode())
        return sent

    def resize_screen(self, columns: int, lines: int) -> float:
        """Resize the terminal, and return the timestamp of the signal."""
        self.screen.resize(lines, columns)
        self._set_size(columns, lines)
        sent = time.perf_counter()
        self.process.send_signal(signal.SIGWINCH)
        return sent

    def _set_size(self, columns: int, lines: int) -> None:
        fcntl.ioctl(self._descriptor, termios.TIOCSWINSZ, struct.pack("HHHH", lines, columns, 0, 0))

    def wait_for(self, expected: str | Callable[[str], object], timeout: float = 30) -> float:
        """Wait until the screen matches `expected`; return the arrival time of that output."""
        deadline = time.perf_counter() + timeout
        while not (expected in self.text if isinstance(expected, str) else expected(self.text)):
            if self._pending_chunks:
                self._emulate_next_chunk()
            elif time.perf_counter() < deadline:
                self._read_output(0.2, self.quiet)
            else:
                raise TimeoutError(
                    f"Timed out after {timeout} s waiting for {expected!r} in:\n{self.text}"
                )
        return self._last_chunk_time

    def wait_until_idle(self, quiet: float = _QUIET_SECONDS, timeout: float = 0.0) -> list[float]:
        """Read until there is no output for `quiet` seconds; return each chunk's arrival time.

        The first chunk may take up to `patience` seconds.
        """
        self._read_output(max(quiet, timeout), quiet)
        times = [timestamp for timestamp, _ in self._pending_chunks]
        while self._pending_chunks:
            self._emulate_next_chunk()
        return times

    def _read_output(self, timeout: float, quiet: float) -> None:
        """Buffer output without emulating the screen, which is slow and would skew timestamps."""
        deadline = time.perf_counter() + 2
        while select.select([self._descriptor], [], [], timeout)[0]:
            try:
                data = os.read(self._descriptor, 1 << 16)
            except OSError:
                time.sleep(0.01)
                return
            self._pending_chunks.append((time.perf_counter(), data))
            self.output += data
            timeout = quiet
            if time.perf_counter() > deadline:
                return

    def _emulate_next_chunk(self) -> None:
        self._last_chunk_time, data = self._pending_chunks.pop(0)
        self._stream.feed(_UNSUPPORTED_SEQUENCES.sub(b"", data))
