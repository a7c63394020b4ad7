"""Benchmarks of the index: search beside agentsview and ripgrep, datasets, and 5 GB of logs."""

import fcntl
import os
import re
import resource
import shutil
import socket
import struct
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

from benchmarks import baselines, data, search_data
from benchmarks.app import PROGRAM, start_app, time_repaints, time_until_text
from benchmarks.commands import time_command, time_process
from benchmarks.report import (
    format_duration,
    measure_interleaved,
    print_heading,
    print_row,
    print_timing,
)
from jp_review import Workspace

_SET_INTERFACE_FLAGS, _INTERFACE_UP = 0x8914, 0x41
_PEER_SEARCH_OPTIONS = (
    "--json",
    "--limit",
    "500",
    "--include-one-shot",
    "--include-automated",
    "--include-children",
)


def measure_against_peers(scratch: Path) -> None:
    """Run `_compare_with_peers` with only loopback and a scratch home: agentsview goes online."""
    peer = baselines.ensure_installed("agentsview", "0.46.1", "agentsview")
    directory = search_data.write_logs(scratch / "project", 300, 21)
    size = sum(path.stat().st_size for path in directory.iterdir())
    print_heading(f"Search: 300 Claude Code logs, {size / 1e6:.0f} MB")
    (scratch / "home").mkdir()
    (scratch / "home/.claude").symlink_to(directory.parents[1])
    settings = {"TELEMETRY_ENABLED": "0", "DISABLE_UPDATE_CHECK": "1", "NO_DAEMON": "1"}
    environment = {f"AGENTSVIEW_{name}": value for name, value in settings.items()}
    subprocess.run(
        ["unshare", "-rn", sys.executable, "-m", __name__, peer, scratch / "project", directory],
        env=os.environ | environment | {"HOME": str(scratch / "home")},
        check=True,
    )


def _compare_with_peers(peer: str, project: Path, directory: Path) -> None:
    with socket.socket() as control:
        fcntl.ioctl(control, _SET_INTERFACE_FLAGS, struct.pack("16sH22x", b"lo", _INTERFACE_UP))
    words = search_data.WORDS_BY_HIT_COUNT
    first_sync = time_process(project, peer, "sync")
    print_timing(
        "The first `grep`, cold",
        time_command(project, "grep", words[0], runs=1),
        first_sync_of_agentsview=first_sync,
    )
    serve = peer, "serve", "--host", "127.0.0.1", "--no-browser", "--no-update-check", "--no-sync"
    with subprocess.Popen(serve, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            time.sleep(5)
            for hit_count, word in words.items():
                commands = {
                    "ours": (PROGRAM, "grep", word),
                    "agentsview": (peer, "session", "search", word, *_PEER_SEARCH_OPTIONS),
                }
                for command in commands.values():
                    output = subprocess.check_output(command, cwd=project)
                    assert not hit_count or output.count(word.encode()) >= min(hit_count, 500), (
                        command
                    )
                if ripgrep := shutil.which("rg"):
                    commands["ripgrep"] = (
                        "sh",
                        "-c",
                        '"$@" || test $? = 1',
                        "sh",
                        ripgrep,
                        word,
                        str(directory),
                    )
                times = measure_interleaved(
                    *(partial(time_process, project, *c) for c in commands.values()), runs=7
                )
                print_timing(
                    f"`grep`, {hit_count:,} hits",
                    times[0],
                    **dict(zip(list(commands)[1:], times[1:], strict=True)),
                )
        finally:
            server.terminate()
    log = next(directory.iterdir())
    with log.open("ab") as file:
        file.write(
            log.read_bytes().splitlines(keepends=True)[-1].replace(b'"uuid":"', b'"uuid":"x')
        )
    time.sleep(0.1)
    print_timing("`grep`, after a log has grown", time_command(project, "grep", words[150], runs=1))


def _measure_cpu(project: Path, *arguments: str) -> float:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    time_command(project, *arguments, runs=1)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def measure_datasets(scratch: Path) -> None:
    print_heading("A dataset of small rows")
    search_data.write_dataset(scratch / "rows/set.jsonl", 10_000)
    time.sleep(0.1)
    for state in ("cold", "warm"):
        seconds = _measure_cpu(scratch / "rows", "conversations", "--from", "set.jsonl")
        print_timing(
            f"`conversations`, 10,000 rows, {state}: CPU",
            seconds,
            empty_app=baselines.time_empty_app_start(),
        )
    times = []
    for row_count in (1000, 10_000):
        search_data.write_dataset(
            path := scratch / f"{row_count}/set.jsonl", row_count, seed=row_count
        )
        workspace = Workspace(path.parent, from_paths=path)
        workspace.add_batch(
            {"conversation": row.id, "data": {"verdict": "keep"}}
            for row in workspace.conversations()[::10]
        )
        search_data.write_dataset(path, row_count, seed=row_count + 1)
        time.sleep(0.1)
        times.append(
            time_process(
                path.parent, "sh", "-c", '"$@" 2>&1', "sh", PROGRAM, "list", "--from", "set.jsonl"
            )
        )
    print_row(
        "`list` after a rerun: 1,000 and 10,000 rows",
        "; ".join(map(format_duration, times)),
        f"{times[1] / times[0]:.1f}×",
    )


def measure_huge_search(scratch: Path) -> None:
    print_heading("Search: 10,000 Claude Code logs, 5 GB")
    search_data.write_logs(project := scratch / "project", 10_000, 8)
    print_timing("The first `grep`, cold", time_command(project, "grep", data.LAST_WORDS, runs=1))
    print_timing("`grep`, one hit", time_command(project, "grep", data.LAST_WORDS))
    with start_app(project) as terminal:
        terminal.wait_for(
            lambda text: "10,000 conversations" in text and "reading" not in text, 300
        )
        terminal.wait_until_idle(1)
        for name, word in {
            "in every other log": "estimator",
            "only in the oldest log": "Closing",
        }.items():
            time_until_text(terminal, "\x06", "Type to search")
            time_repaints(terminal, list(word[:-1]))
            sent = terminal.send_keys(word[-1])
            shown = terminal.wait_for(re.compile(f"/ {word} .* 1 of ").search)
            print_timing(f"App: first hit after the last key, {name}", shown - sent)
            terminal.send_keys("\r")
            time_until_text(terminal, "q", "10,000 conversations")
        status = Path(f"/proc/{terminal.process.pid}/status").read_text()
        print_row(
            "App: peak memory", f"{int(status.partition('VmHWM:')[2].split()[0]) / 1024:.0f} MB"
        )


if __name__ == "__main__":
    _compare_with_peers(sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3]))
