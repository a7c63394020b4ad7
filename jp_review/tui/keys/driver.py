"""Textual's terminal driver, with a replacement for its input loop."""

import codecs
import os
import select
import sys
from contextlib import suppress
from io import TextIOWrapper
from typing import IO, cast

from textual.drivers.linux_driver import LinuxDriver

from jp_review.tui.keys.decoding import KeyDecoder

_IDLE_POLL_SECONDS = 0.1
# Enable only the kitty protocol's unambiguous Esc. Textual also asks for every lone
# modifier and dead key, and for text to be sent as numbers.
_DISAMBIGUATE_ONLY = "\x1b[=1;1u"


class _SafeOutput:
    """Ignores write errors after a hangup, which would kill Textual's writer and block exit."""

    def __init__(self, file: IO[str]) -> None:
        self._file = file
        self.isatty, self.fileno = file.isatty, file.fileno

    def write(self, text: str) -> None:
        with suppress(OSError):
            self._file.write(text)

    def flush(self) -> None:
        with suppress(OSError):
            self._file.flush()


class KeyboardDriver(LinuxDriver):
    """Replaces Textual's input loop, which merges Esc with the next key and breaks sequences."""

    def start_application_mode(self) -> None:
        assert sys.__stderr__ is not None
        self._file = cast("TextIOWrapper", _SafeOutput(sys.__stderr__))
        super().start_application_mode()  # type: ignore[no-untyped-call]
        self.write(_DISAMBIGUATE_ONLY)
        self.flush()

    def run_input_thread(self) -> None:
        decoder = KeyDecoder()
        decode = codecs.getincrementaldecoder("utf-8")("replace").decode
        while not self.exit_event.is_set():
            timeout = decoder.timeout
            if not select.select([self.fileno], [], [], timeout or _IDLE_POLL_SECONDS)[0]:
                messages = decoder.flush_pending() if timeout else iter(())
            elif data := self._read_input():
                messages = decoder.decode_input(decode(data))
            else:
                # SIGHUP may never come, and asyncio drops it while many keys are waiting.
                self._loop.call_soon_threadsafe(self._app.exit)
                return
            for message in messages:
                self.process_message(message)

    def _read_input(self) -> bytes:
        """Return the available input, or b"" if the terminal has hung up."""
        try:
            return os.read(self.fileno, 1 << 16)
        except OSError:
            return b""
