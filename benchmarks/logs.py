"""Benchmarks on the generated conversations, converted to other agents' log formats."""

import base64
import shutil
import uuid
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import orjson

from benchmarks import baselines, data
from benchmarks.app import start_app
from benchmarks.commands import time_call, time_command
from benchmarks.report import (
    format_duration,
    measure_interleaved,
    measure_median,
    print_heading,
    print_row,
    print_timing,
)
from jp_review import Workspace
from jp_review.core.times import format_rfc3339
from jp_review.sources.readers.claude_code import encode_directory_name
from jp_review.user.directories import UserDirectories

_SIZES = {
    "2 MB": data.ConversationSize("", 700, 1.2, 0),
    "50 MB": data.ConversationSize("", 17_000, 30, 0),
}
_TYPICAL = data.ConversationSize("", 350, 0.6, 0)
_START_NS = 1_775_000_000 * 10**9


def _convert_entries(entries: list[data.Entry]) -> Iterator[data.Entry]:
    """Yield `entries` as Anthropic API messages with one content block each."""
    for entry in entries:
        role, block = "assistant", None
        match entry:
            case {"type": "chat_request", "content": text}:
                role, block = "user", {"type": "text", "text": text}
            case {"message": text}:
                block = {"type": "text", "text": text}
            case {"reasoning": text}:
                block = {"type": "thinking", "thinking": text}
            case {"type": "tool_call_request", "id": call, "arguments": {"path": path}}:
                arguments = {"file_path": base64.b64decode(path).decode()}
                block = {"type": "tool_use", "id": call, "name": "Read", "input": arguments}
            case {"type": "tool_call_response", "id": call, "content": content}:
                role, text = "user", base64.b64decode(content).decode()
                block = {"type": "tool_result", "tool_use_id": call, "content": text}
        if block is not None:
            yield {"role": role, "content": [block], "model": "bench-one"}


def _write_log(project: Path, number: int, messages: list[data.Entry]) -> Path:
    session, lines = str(uuid.UUID(int=number << 100)), []
    for index, message in enumerate(messages):
        record = {
            "parentUuid": f"{session}-{index - 1}" if index else None,
            "cwd": str(project),
            "sessionId": session,
            "type": message["role"],
            "message": message,
            "uuid": f"{session}-{index}",
            "timestamp": format_rfc3339(_START_NS + (number + index) * 10**9),
            # Claude Code stores each result a second time.
            "toolUseResult": message["content"][0].get("content"),
        }
        lines.append(orjson.dumps(record, option=orjson.OPT_APPEND_NEWLINE))
    directory = (
        UserDirectories.from_environment().claude_code / "projects" / encode_directory_name(project)
    )
    for path in (directory, project):
        path.mkdir(parents=True, exist_ok=True)
    (directory / f"{session}.jsonl").write_bytes(b"".join(lines))
    return directory / f"{session}.jsonl"


def _time_first_text(project: Path, text: str, *arguments: str) -> float:
    shutil.rmtree(UserDirectories.from_environment().cache, ignore_errors=True)
    with start_app(project, *arguments) as terminal:
        return terminal.wait_for(text, timeout=120) - terminal.started


def measure_startup(scratch: Path) -> None:
    print_heading("A Claude Code log")
    for number, (name, size) in enumerate(_SIZES.items(), 1):
        project = scratch / f"size{size.entries}"
        log = _write_log(project, number, list(_convert_entries(data.generate_entries(size))))
        seconds, empty, peer = measure_interleaved(
            partial(_time_first_text, project, data.FIRST_WORDS, str(log)),
            baselines.time_empty_app_start,
            partial(baselines.time_claude_reader_start, log, "is ready"),
            runs=7,
        )
        print_timing(f"First text, {name}", seconds, empty_app=empty, claude_reader=peer)
        with start_app(project, str(log)) as terminal:
            load_time = terminal.wait_for("turn 1/", timeout=120) - terminal.started
        print_timing(
            f"All of it read, {name} ({log.stat().st_size / 1e6:.1f})", load_time, empty_app=empty
        )


def measure_lists(scratch: Path) -> None:
    print_heading("Lists, with a cold cache")
    messages = list(_convert_entries(data.generate_entries(_TYPICAL)))
    for number in range(10, 1010):
        _write_log(scratch / "many", number, messages)
    rows = [{"id": number + 1, "messages": messages[:12]} for number in range(10_000)]
    (scratch / "many/set.jsonl").write_bytes(b"\n".join(map(orjson.dumps, rows)))
    cases = {"1,000 logs of 1 MB": (), "10,000 rows of a dataset": ("set.jsonl",)}
    for name, arguments in cases.items():
        first_rows = partial(_time_first_text, scratch / "many", data.FIRST_WORDS, *arguments)
        seconds, empty = measure_interleaved(first_rows, baselines.time_empty_app_start, runs=5)
        print_timing(f"First rows, {name}", seconds, empty_app=empty)
        with start_app(scratch / "many", *arguments) as terminal:
            terminal.wait_for("reading ")
            filled = terminal.wait_for(lambda text: "reading" not in text, 300) - terminal.started
        print_timing("Every row filled in", filled)
        options = [part for path in arguments for part in ("--from", path)]
        print_timing(
            "`conversations`, warm", time_command(scratch / "many", "conversations", *options)
        )


def measure_commands(scratch: Path) -> None:
    print_heading("A Claude Code log: the command, and the same call in a running program")
    for name, size in _SIZES.items():
        project = scratch / f"size{size.entries}"
        conversation = Workspace(project).conversation("last")
        add = ("add", "last", "--entry", "@2", "--data", '{"verdict": "keep"}')
        cases: dict[tuple[str, ...], Callable[[], object]] = {
            ("grep", data.RARE_WORD, "last"): partial(conversation.grep, data.RARE_WORD),
            add: partial(conversation.add, {"verdict": "keep"}),
            ("list", "last"): conversation.notes,
        }
        for arguments, call in cases.items():
            times = time_command(project, *arguments), measure_median(partial(time_call, call), 3)
            print_row(f"`{arguments[0]}`, {name}", " / ".join(map(format_duration, times)))
