"""Benchmarks of the command line and the library."""

import itertools
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import orjson

from benchmarks import baselines, data
from benchmarks.app import PROGRAM
from benchmarks.report import (
    format_duration,
    measure_interleaved,
    measure_median,
    print_heading,
    print_row,
    print_timing,
)
from jp_review import Filter, Target, Workspace

_VERDICT = '{"verdict": "wrong"}'
GROUP_BY_QUERY = "SELECT verdict, model, count(*) FROM ann_review_note GROUP BY ALL"
# A separate process measures memory, because a child's peak starts at that of its parent.
_PEAK_MEMORY_SCRIPT = (
    "import resource, subprocess, sys; subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL);"
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
)


def time_call(function: Callable[[], object]) -> float:
    started = time.perf_counter()
    function()
    return time.perf_counter() - started


def time_process(directory: Path, *command: str) -> float:
    return time_call(
        lambda: subprocess.run(command, cwd=directory, stdout=subprocess.DEVNULL, check=True)
    )


def time_command(directory: Path, *arguments: str, runs: int = 3) -> float:
    return measure_median(lambda: time_process(directory, PROGRAM, *arguments), runs)


def measure_basic_commands(directory: Path, scratch: Path) -> None:
    print_heading("Commands: real-size")
    help_time, bare = measure_interleaved(
        partial(time_process, directory, PROGRAM, "--help"),
        partial(time_process, directory, sys.executable, "-c", "pass"),
    )
    print_timing("`--help`", help_time, bare_Python=bare)
    add = "add", "last", "--quote", data.LAST_WORDS, "--data", _VERDICT
    add_time, empty = measure_interleaved(
        partial(time_process, directory, PROGRAM, *add), baselines.time_empty_app_start
    )
    print_timing("`add --quote`", add_time, empty_app=empty)
    rows = data.generate_note_rows("last", data.REAL, 10_000)
    (scratch / "batch.jsonl").write_bytes(b"\n".join(map(orjson.dumps, rows)))
    print_timing(
        "`add --batch`, 10,000 notes",
        time_command(directory, "add", "--batch", str(scratch / "batch.jsonl"), runs=1),
    )


def measure_all_commands(directories: dict[str, Path], scratch: Path) -> None:
    """Time every command and its library call, for each conversation size in `directories`."""
    print(
        "\n### Every command / the same call in a running program\n\n"
        f"| Command | {' | '.join(directories)} |"
    )
    print("| --- " * (len(directories) + 1) + "|")
    serial, output = itertools.count(), str(scratch / "output")
    quote, note = Target(quote=data.LAST_WORDS), {"note": "benchmark"}
    cases: dict[str, tuple[list[str], Callable[[Workspace], object]]] = {
        "conversations": ([], lambda w: w.overview()),
        "show": (["last"], lambda w: [entry.text for entry in w.conversation("last").entries()]),
        "grep": ([data.RARE_WORD], lambda w: list(w.grep(data.RARE_WORD))),
        "add": (
            ["last", "--quote", data.LAST_WORDS, "--data", _VERDICT],
            lambda w: w.conversation("last").add(note, quote),
        ),
        "edit": (
            ["last", "mine", "--merge", '{"note": "x"}'],
            lambda w: w.conversation("last").edit("mine", merge={"note": str(next(serial))}),
        ),
        "rm": (["last", "mine"], lambda w: w.conversation("last").remove("mine")),
        "restore": (["last", "mine"], lambda w: w.conversation("last").restore("mine")),
        "list": ([], lambda w: w.notes()),
        "check": ([], lambda w: w.check()),
        "query": ([GROUP_BY_QUERY], lambda w: w.query(GROUP_BY_QUERY)),
        "stats": ([], lambda w: w.stats()),
        "schema list": ([], lambda w: w.schemas.list()),
        "export --to markdown": ([], lambda w: w.export("markdown", output)),
        "export --to html": ([], lambda w: w.export("html", output)),
        "export --to jsonl": ([], lambda w: w.export("jsonl", output)),
        "export --to csv": ([], lambda w: w.export("csv", output)),
        "export --to parquet": ([], lambda w: w.export("parquet", output)),
        "export --to dataset": (
            ["--where", "note=benchmark"],
            lambda w: w.export("dataset", output, only=Filter(where=note)),
        ),
        "tag list": ([], lambda w: w.tags()),
        "fork": (["last"], lambda w: w.conversation("last").fork()),
    }
    workspaces = {directory: Workspace(directory) for directory in directories.values()}
    for workspace in workspaces.values():
        workspace.conversation("last").add(note, quote, id="mine")
    # Reset the state before each change, so that neither the command nor the call is a no-op.
    setups = {"rm": cases["restore"][1], "restore": cases["rm"][1], "edit": cases["edit"][1]}
    for name, (arguments, call) in cases.items():
        cells = []
        for directory, workspace in workspaces.items():
            prepare = setups.get(name, lambda _: None)
            prepare(workspace)
            command = time_command(
                directory, *name.split(), *arguments, runs=1 if name in (*setups, "fork") else 3
            )
            prepare(workspace)
            cells.append(
                f"{format_duration(command)} / "
                f"{format_duration(time_call(partial(call, workspace)))}"
            )
        print(f"| `{name}` | {' | '.join(cells)} |", flush=True)


def compare_with_empty_app(directory: Path, name: str, *arguments: str, runs: int = 3) -> None:
    command = partial(time_process, directory, PROGRAM, *arguments)
    # A cold command can run only once, so each baseline sample is a median of three.
    seconds, empty = measure_interleaved(
        command, partial(measure_median, baselines.time_empty_app_start, 3), runs=runs
    )
    print_timing(name, seconds, empty_app=empty)


def measure_workspace(project: Path) -> None:
    measure = partial(compare_with_empty_app, project)
    shutil.rmtree(os.environ["XDG_CACHE_HOME"], ignore_errors=True)
    events = "SELECT tool, count(*) FROM events WHERE is_error GROUP BY ALL"
    for name, arguments in {
        "`query`, a group-by": ["query", GROUP_BY_QUERY],
        "`query` over `events`": ["query", events],
        "`list`": ["list"],
        "`grep`, a word in every conversation": ["grep", data.RARE_WORD],
    }.items():
        measure(f"{name}, cold", *arguments, runs=1)
        measure(name, *arguments)
    measure("`grep`, a word in one", "grep", data.UNIQUE_WORD)
    commands = "list -F json", "export --to csv", "check", "conversations", "stats", "tag list"
    for command in commands:
        measure(f"`{command}`", *command.split())
    measured = [sys.executable, "-c", _PEAK_MEMORY_SCRIPT, PROGRAM, "query", GROUP_BY_QUERY]
    kilobytes = int(subprocess.check_output(measured, cwd=project))
    print_row("`query`, peak memory", f"{kilobytes / 1024:.0f} MB")
