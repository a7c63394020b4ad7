"""The gain of each startup optimization, and the cost of Textual's built-in widgets."""

import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from benchmarks import app, baselines, data
from benchmarks.report import (
    format_duration,
    measure_interleaved,
    print_heading,
    print_row,
    print_timing,
)
from benchmarks.terminal import Terminal
from jp_review import startup

Measurement = Callable[[Path, list[str]], float]
"""Takes a conversation's directory, and the command that runs the program."""

_WIDGETS = {
    "`Static` for each of 700 entries": "VerticalScroll(*(Static('a ' * 99) for _ in range(700)))",
    "`OptionList` of 10,000 rows": "OptionList(*map(str, range(10_000)))",
    "`Header` and `Footer`, with 8 keys": "Header(), Footer()",
    "`RadioSet`, 4 of 5 options each": "*(RadioSet(*'abcde') for _ in range(4))",
}
_APP_WITH_WIDGETS = """
from textual.app import App
from textual.containers import VerticalScroll
from textual.widgets import Static, {names}
class WithWidgets(App):
    BINDINGS = [(key, "bell", "Ring") for key in "abcdefgh"]
    def compose(self):
        yield from [Static("Nothing here"), {widgets}]
WithWidgets().run()
"""


def measure_widgets() -> None:
    print_heading("An empty app with one of Textual's widgets")

    def time_start(code: str) -> float:
        names = [n for n in ("OptionList", "Header", "Footer", "RadioSet") if n in code]
        program = _APP_WITH_WIDGETS.format(names=", ".join(names or ["Static"]), widgets=code)
        with Terminal([sys.executable, "-c", program], quiet=0.1) as terminal:
            return terminal.wait_for("Nothing here") - terminal.started

    starts = (partial(time_start, code) for code in _WIDGETS.values())
    empty, *times = measure_interleaved(baselines.time_empty_app_start, *starts, runs=5)
    for name, seconds in zip(_WIDGETS, times, strict=True):
        print_timing(name, seconds, empty_app=empty)


def _build_command(disabled: Callable[..., object] | None = None) -> list[str]:
    """Return the command that runs jp-review with the `disabled` startup function stubbed."""
    name = disabled.__name__ if disabled else "unused"
    stub = "sys.exit" if disabled is startup.exit_without_cleanup else "lambda: None"
    code = (
        f"import sys; from jp_review import startup; startup.{name} = {stub};"
        "import jp_review.__main__"
    )
    return [sys.executable, "-c", code]


def _time_command(directory: Path, program: list[str], *arguments: str) -> float:
    started = time.perf_counter()
    subprocess.run([*program, *arguments], cwd=directory, stdout=subprocess.DEVNULL, check=True)
    return time.perf_counter() - started


def _time_list_notes(directory: Path, program: list[str]) -> float:
    return _time_command(directory, program, "list")


def _time_list_conversations(directory: Path, program: list[str]) -> float:
    return _time_command(directory, program, "conversations")


def _time_held_key(directory: Path, program: list[str]) -> float:
    with app.open_last_conversation(directory, program) as terminal:
        times = []
        for key in "jk" * 20:
            sent = terminal.send_keys(key)
            times.append(terminal.wait_until_idle(0.002, timeout=0.5)[0] - sent)
        return statistics.median(times)


def _time_key_during_search(directory: Path, program: list[str]) -> float:
    with app.open_last_conversation(directory, program) as terminal:
        sent = terminal.send_keys(f"/{data.RARE_WORD}")
        return terminal.wait_for(f"/ {data.RARE_WORD}") - sent


def _measure_reload_memory(directory: Path, program: list[str]) -> float:
    return app.sample_reload_memory(directory, data.BIG, 10, program)[-1]


def measure_optimizations(directory: Path) -> None:
    print_heading("Without each start-up trick")
    cases: list[tuple[Callable[..., object], str, Measurement, int]] = [
        (startup.suppress_garbage_collection, "`list`", _time_list_notes, 9),
        (startup.exit_without_cleanup, "`conversations`", _time_list_conversations, 9),
        (startup.raise_frame_rate, "a held key", _time_held_key, 1),
        (startup.reduce_switch_interval, "typing a first search", _time_key_during_search, 3),
        (startup.configure_malloc, "memory after 10 reloads", _measure_reload_memory, 1),
    ]
    for optimization, name, measure, runs in cases:
        disabled, enabled = measure_interleaved(
            partial(measure, directory, _build_command(optimization)),
            partial(measure, directory, _build_command()),
            runs=runs,
        )
        result = (
            f"{disabled:.0f} MB" if measure is _measure_reload_memory else format_duration(disabled)
        )
        print_row(
            f"`{optimization.__name__}`: {name}", result, f"{disabled / enabled:.2f}× as usual"
        )
