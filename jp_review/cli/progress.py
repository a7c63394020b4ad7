"""Progress on the terminal, for work that takes over a second."""

import sys
import threading

lazy from rich import console, progress
lazy from rich.progress import Progress

_DELAY_SECONDS = 1.0


class ProgressLine:
    """Shows a spinner, and a bar once `update` has said how far the work is."""

    def __init__(self) -> None:
        self._display: Progress | None = None
        self._is_stopped = False
        self._lock = threading.Lock()
        if sys.stderr.isatty():
            timer = threading.Timer(_DELAY_SECONDS, self._start_display)
            timer.daemon = True
            timer.start()

    def _start_display(self) -> None:
        """Show the progress bar on stderr, unless `stop_display` has been called."""
        # Rich takes a quarter as long to load as a short command takes to run.

        columns = (
            progress.SpinnerColumn(),
            "Working",
            progress.BarColumn(),
            progress.TaskProgressColumn(),
        )
        terminal = console.Console(stderr=True)
        with self._lock:
            if not self._is_stopped:
                self._display = progress.Progress(
                    *columns,
                    console=terminal,
                    transient=True,
                    redirect_stdout=False,
                    redirect_stderr=False,
                )
                self._display.add_task("", total=None)
                self._display.start()

    def update_progress(self, done: int, total: int) -> None:
        """Update the bar, if it is shown and `total` exceeds 2."""
        if (display := self._display) is not None and total > 2:
            display.update(display.task_ids[0], completed=done, total=total)

    def print_line(self, line: str) -> None:
        """Print `line` to stderr, hiding the bar meanwhile."""
        with self._lock:
            if self._display is not None:
                self._display.stop()
            print(line, file=sys.stderr)
            if self._display is not None:
                self._display.start()

    def stop_display(self) -> None:
        """Remove the bar, and prevent it from appearing later."""
        with self._lock:
            self._is_stopped = True
            if self._display is not None:
                self._display.stop()
                self._display = None
