"""Checks that operations scale linearly, by timing them at 1x and 10x the input size."""

import time
from collections.abc import Callable
from pathlib import Path

import orjson

from benchmarks import data
from benchmarks.commands import time_call, time_command
from benchmarks.report import format_duration, print_heading, print_row
from jp_review import Workspace


def _time_batch(project: Path, rows: list[data.Entry]) -> float:
    (project / "batch.jsonl").write_bytes(b"\n".join(map(orjson.dumps, rows)))
    return time_command(project, "add", "--batch", "batch.jsonl", runs=1)


def _time_batch_by_quote(project: Path, scale: int) -> float:
    size = data.ConversationSize("", 1000 * scale, 2.5 * scale, 0)
    data.build_workspace(project, size)
    rows = data.generate_note_rows("last", size, 500 * scale)
    return _time_batch(project, [{k: v for k, v in row.items() if k != "entry"} for row in rows])


def _time_batch_by_title(project: Path, scale: int) -> float:
    data.build_workspace(project, data.SMALL._replace(notes=0), conversations=100 * scale)
    titles = [conversation.title for conversation in Workspace(project).conversations()]
    return _time_batch(project, [{"conversation": t, "data": {"verdict": "keep"}} for t in titles])


def _time_list_after_edits(project: Path, scale: int) -> float:
    data.build_workspace(project, data.SMALL)
    conversation = Workspace(project).conversation("last")
    conversation.add({"note": "first"}, id="edited")
    for number in range(100 * scale):
        conversation.edit("edited", merge={"note": f"edit {number}"})
    time.sleep(0.1)
    return time_command(project, "conversations", runs=1)


def _time_library_adds(project: Path, scale: int) -> float:
    data.build_workspace(project, data.SMALL._replace(notes=0))
    conversation = Workspace(project).conversation("last")
    return time_call(lambda: [conversation.add({"note": f"{n}"}) for n in range(100 * scale)])


_CASES: dict[str, Callable[[Path, int], float]] = {
    "`add --batch` by quote: 500 lines on 1,000 entries": _time_batch_by_quote,
    "`add --batch` by title: 100 conversations": _time_batch_by_title,
    "`conversations`, after 100 edits of one note": _time_list_after_edits,
    "100 library `add` calls on one conversation": _time_library_adds,
}


def measure_scaling(scratch: Path) -> None:
    print_heading("Once, and at ten times the size")
    for number, (name, measure) in enumerate(_CASES.items()):
        small, large = (measure(scratch / f"{number}x{scale}", scale) for scale in (1, 10))
        print_row(
            name, f"{format_duration(small)}; {format_duration(large)}", f"{large / small:.1f}×"
        )
