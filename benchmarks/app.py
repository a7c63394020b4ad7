"""Benchmarks of the app, in a 120 by 40 pseudo-terminal."""

import os
import re
import shutil
import statistics
import sys
import time
from collections.abc import Sequence
from pathlib import Path

from benchmarks import baselines, data
from benchmarks.report import (
    format_duration,
    measure_median,
    print_heading,
    print_row,
    print_timing,
)
from benchmarks.terminal import Terminal

PROGRAM = str(Path(sys.executable).with_name("jp-review"))
_STARTUP_RUNS = 9


def start_app(project: Path, *arguments: str, program: Sequence[str] = (PROGRAM,)) -> Terminal:
    """Start `program` in `project` with an empty state directory."""
    shutil.rmtree(os.environ["XDG_STATE_HOME"], ignore_errors=True)
    return Terminal([*program, *arguments], cwd=project, quiet=0.4)


def open_last_conversation(directory: Path, program: Sequence[str] = (PROGRAM,)) -> Terminal:
    """Start `program` on the last conversation, and wait until it is loaded and idle."""
    terminal = start_app(directory, "last", program=program)
    terminal.wait_for("Generated note", timeout=120)
    terminal.wait_until_idle(1)
    return terminal


def _has_colours(terminal: Terminal) -> bool:
    for y, line in enumerate(terminal.text.splitlines()):
        if (x := line.find("pub fn main")) >= 0:
            return terminal.screen.buffer[y][x].fg != terminal.screen.buffer[y][x + 11].fg
    return False


def measure_startup(directory: Path, runs: int = _STARTUP_RUNS) -> None:
    """Time the startup of the app and both baselines, interleaved to share background load."""
    samples = []
    for _ in range(runs):
        with start_app(directory, "last") as terminal:
            text = terminal.wait_for(data.FIRST_WORDS, timeout=120)
            complete = terminal.wait_for(
                lambda t: "Generated note" in t and _has_colours(terminal), 120
            )
        baseline_times = baselines.time_empty_app_start(), baselines.time_toolong_start(directory)
        samples.append((text - terminal.started, complete - text, *baseline_times))
    first_text, completion, empty, toolong = map(statistics.median, zip(*samples, strict=True))
    print_timing("First text", first_text, empty_app=empty, toolong=toolong)
    print_timing("Notes and colours, after that", completion, empty_app=empty)


def time_repaints(terminal: Terminal, keys: list[str]) -> list[float]:
    """Return the seconds from each of `keys` to the last output that it causes."""
    times = []
    for key in keys:
        sent = terminal.send_keys(key)
        times += [
            timestamp - sent for timestamp in terminal.wait_until_idle(0.04, timeout=0.5)[-1:]
        ]
    return times


def time_toolong_key(directory: Path) -> float:
    with baselines.start_toolong(directory) as terminal:
        terminal.wait_for('"timestamp"')
        terminal.wait_until_idle(2)
        time_repaints(terminal, ["\x1b[H"])
        terminal.wait_until_idle(1)
        return statistics.median(time_repaints(terminal, ["\x1b[B"] * 40))


def measure_key_latency(directory: Path) -> None:
    toolong = time_toolong_key(directory)
    with open_last_conversation(directory) as terminal:
        for name, pressed in (
            ("move", ["j", "w", "w", "k"] * 10),
            ("scroll", ["\x04"] * 2 + ["j"] * 80),
            ("PageDown", ["\x1b[6~"] * 20),
            ("extend a selection", ["v"] + ["j", "w"] * 30),
        ):
            times = time_repaints(terminal, pressed)
            median_time, p95_time = statistics.median(times), statistics.quantiles(times, n=20)[-1]
            figures = f"{format_duration(median_time)}; 95th percentile {format_duration(p95_time)}"
            print_row(f"Key to repaint: {name}", figures, f"{median_time / toolong:.2f}× toolong")


def time_until_text(terminal: Terminal, keys: str, text: str) -> float:
    """Send `keys`, and return the seconds until `text` appears."""
    terminal.wait_until_idle(0.15)
    sent = terminal.send_keys(keys)
    return terminal.wait_for(text) - sent


def measure_actions(directory: Path, size: data.ConversationSize) -> None:
    empty = measure_median(baselines.time_empty_app_start)
    with open_last_conversation(directory) as terminal:
        print_timing("Jump to the end", time_until_text(terminal, "G", data.LAST_WORDS))
        print_timing(
            "Unfold all tools, or fold them", statistics.median(time_repaints(terminal, ["t"] * 6))
        )
        widths = iter([100, 120] * 3)

        def time_resize() -> float:
            sent = terminal.resize_screen(next(widths), 40)
            return terminal.wait_until_idle(0.2, timeout=2)[-1] - sent

        print_timing("Resize", measure_median(time_resize, 6))
        time_until_text(terminal, "g", data.FIRST_WORDS)
        if data.HUGE_TOOL in terminal.text:
            terminal.send_keys("JJJ")
            print_timing("Unfold a 500 KB entry", time_until_text(terminal, "\r", "// unfolded   "))
            terminal.send_keys("\rg")
        first_search = time_until_text(terminal, f"/{data.RARE_WORD}", "1 of 1")
        print_timing("Search, the first, all typed at once", first_search, empty_app=empty)
        time_until_text(terminal, "\x1b", "s sentence")
        print_timing(
            "Search, again", time_until_text(terminal, f"/{data.RARE_WORD[:-1]}", "1 of 1")
        )
        time_until_text(terminal, "\x1b", "s sentence")
        labels = iter("asdfjkl")

        def time_save() -> float:
            terminal.send_keys(f"s{next(labels)}")
            terminal.wait_for("1 wrong  2 check")
            return time_until_text(terminal, "1", "Saved")

        print_timing("Save a verdict", measure_median(time_save, 7))
        print_timing("Open the form", time_until_text(terminal, "a", "New note"))
        terminal.send_keys("typed")
        print_timing("Save from the form", time_until_text(terminal, "\r", "Saved"))
        print_timing("Open the summary", time_until_text(terminal, "D", "the evidence"))
        time_until_text(terminal, "q", " · turn ")
        _measure_reloads(terminal, directory, size)
        print_row("Peak memory", f"{_read_memory_mb(terminal, 'VmHWM'):.0f} MB")
        terminal.wait_until_idle(1.5)
        before = _read_cpu_seconds(terminal)
        time.sleep(5)
        print_row("CPU when idle", f"{(_read_cpu_seconds(terminal) - before) / 5:.1%}")


def _append_turns(directory: Path, events: bytes, count: int) -> float:
    """Atomically rewrite events.json as `events` plus `count` turns; return the timestamp."""
    extra = (
        f',{{"type":"turn_start","timestamp":"2030-01-01 00:00:00.{n:06}"}}' for n in range(count)
    )
    temporary = directory / "events.json.tmp"
    with temporary.open("wb") as file:
        file.writelines([events, "".join(extra).encode(), b"]"])
        os.fsync(file.fileno())
    temporary.replace(directory / "events.json")
    return time.perf_counter()


def _measure_reloads(terminal: Terminal, directory: Path, size: data.ConversationSize) -> None:
    events, turns = (directory / "events.json").read_bytes().rstrip()[:-1], size.entries // 10
    repaint_times, key_times = [], []
    for count in range(1, 11):
        terminal.wait_until_idle(0.3)
        replaced = _append_turns(directory, events, count)
        if count > 5:
            time.sleep(0.015 * (count - 4))
            sent = terminal.send_keys("jk"[count % 2])
            key_times.append(terminal.wait_until_idle(timeout=5)[0] - sent)
        shown = terminal.wait_for(f"/{turns + count} ")
        repaint_times += [shown - replaced] * (count <= 5)
    print_timing("`events.json` replaced, until repainted", statistics.median(repaint_times))
    print_timing("A key during that, the slowest of 5", max(key_times))
    _append_turns(directory, events, 0)


def sample_reload_memory(
    directory: Path, size: data.ConversationSize, reloads: int, program: Sequence[str] = (PROGRAM,)
) -> list[float]:
    """Return the resident memory in MB after each of `reloads` reloads."""
    events, sizes = (directory / "events.json").read_bytes().rstrip()[:-1], []
    with open_last_conversation(directory, program) as terminal:
        terminal.quiet = 0.01
        for count in range(1, reloads + 1):
            _append_turns(directory, events, count)
            terminal.wait_for(f"/{size.entries // 10 + count} ")
            sizes.append(_read_memory_mb(terminal, "VmRSS"))
    _append_turns(directory, events, 0)
    return sizes


def measure_reload_memory(directory: Path, size: data.ConversationSize) -> None:
    sizes = sample_reload_memory(directory, size, 500)
    print_row("Memory after 50 and after 500 reloads", f"{sizes[49]:.0f} and {sizes[-1]:.0f} MB")


def measure_long_messages(directory: Path) -> None:
    """Time key presses in unfolded messages that are far longer than real ones."""
    entries = data.generate_entries(data.SMALL)
    for name, text in data.generate_long_messages().items():
        entries[-1]["message"] = f"{text}\n{data.LAST_WORDS}"
        data.write_events(directory, entries)
        with start_app(directory, "last") as terminal:
            terminal.wait_for(data.FIRST_WORDS)
            time_until_text(terminal, "G", " more ")
            terminal.wait_until_idle(1)
            times = time_repaints(
                terminal, ["\r", "v", *"jw)" * 5, *"\x04" * 10, "G", *"kb\x15" * 5, "a"]
            )
        print_row(
            f"A key in {name}",
            f"{format_duration(statistics.median(times))}; slowest {format_duration(max(times))}",
        )


def measure_growth(directory: Path) -> None:
    measure_startup(directory, runs=3)
    with open_last_conversation(directory) as terminal:
        print_row("Peak memory, once open", f"{_read_memory_mb(terminal, 'VmHWM'):.0f} MB")


def measure_conversation_list(project: Path) -> None:
    def time_first_rows() -> float:
        with start_app(project) as terminal:
            return terminal.wait_for("Generated 1") - terminal.started

    print_timing(
        "App: first rows of the list",
        measure_median(time_first_rows),
        empty_app=measure_median(baselines.time_empty_app_start),
    )
    with start_app(project) as terminal:
        terminal.wait_for("1,000 conversations")
        terminal.wait_until_idle(1)
        print_timing(
            "App: first rows of all notes", time_until_text(terminal, "@", "Generated note")
        )
        time_until_text(terminal, "q", "1,000 conversations")
        print_timing("App: counts", time_until_text(terminal, "C", "✗ wrong"))
        time_until_text(terminal, "q", "1,000 conversations")
        time_until_text(terminal, "\x06", "Type to search")
        sent = terminal.send_keys(data.RARE_WORD)
        shown = terminal.wait_for(f"a {data.RARE_WORD} at last")
        print_timing("App: first hit of a word that is pasted", shown - sent)
        terminal.send_keys("\r")
        time_until_text(terminal, "q", "1,000 conversations")
        time_until_text(terminal, "\x06", "Type to search")
        time_repaints(terminal, list(f"{data.UNIQUE_WORD}x"))
        terminal.wait_for("Nothing matches")
        print_timing(
            "App: the only hit, after the last key", time_until_text(terminal, "\x7f", "1 of 1")
        )


def measure_note_list(directory: Path) -> None:
    with open_last_conversation(directory) as terminal:
        transcript_key = statistics.median(time_repaints(terminal, ["j"] * 30))
        print_timing("App: list the notes", time_until_text(terminal, "L", "1 of "))
        terminal.wait_until_idle(1)
        list_key = statistics.median(time_repaints(terminal, ["j"] * 30))
        print_timing("App: a key in it", list_key, a_key_in_the_transcript=transcript_key)
        time_until_text(terminal, "/", "Enter accept")
        print_timing(
            "App: a letter of a filter", statistics.median(time_repaints(terminal, list("note 99")))
        )


def _read_memory_mb(terminal: Terminal, field: str) -> float:
    """Return `field` of the process's /proc status, in MB."""
    status = Path(f"/proc/{terminal.process.pid}/status").read_text()
    match = re.search(rf"{field}:\s*(\d+)", status)
    assert match is not None
    return int(match[1]) / 1024


def _read_cpu_seconds(terminal: Terminal) -> float:
    fields = Path(f"/proc/{terminal.process.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def measure_conversation(directory: Path, size: data.ConversationSize) -> None:
    print_heading(f"The app: {size.name}")
    measure_startup(directory)
    measure_key_latency(directory)
    measure_actions(directory, size)
