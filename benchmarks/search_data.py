"""Claude Code logs in the proportions of real ones: a fifth of each file is searchable text."""

import uuid
from collections.abc import Iterator
from pathlib import Path

import orjson

from benchmarks import data
from jp_review.core.times import format_rfc3339
from jp_review.sources.readers.claude_code import encode_directory_name
from jp_review.user.directories import UserDirectories

WORDS_BY_HIT_COUNT = {0: "thermostat", 150: "estimator", 1400: "rollback"}
"""The hit counts are those of 300 logs."""

_START_NS = 1_775_000_000 * 10**9
_USAGE = {"input_tokens": 4, "cache_read_input_tokens": 52_000, "output_tokens": 300}


def _iter_turn(
    generator: data.TextGenerator, project: Path, name: str
) -> Iterator[tuple[str, data.Entry, object]]:
    """Yield the role, the content block and the `toolUseResult` of each record of one turn."""
    yield "user", {"type": "text", "text": generator.generate_sentence(25)}, None
    thinking = {"thinking": generator.generate_sentence(80), "signature": "x" * 2000}
    yield "assistant", {"type": "thinking", **thinking}, None
    path, old = f"{project}/src/{generator.generate_sentence(1)}rs", generator.generate_code(200)
    calls = {
        "Read": ({"file_path": path}, generator.generate_output(5000)),
        "Grep": ({"pattern": generator.generate_sentence(2)}, generator.generate_output(1000)),
        "Edit": (
            {
                "file_path": path,
                "old_string": old,
                "new_string": old + generator.generate_code(100),
            },
            "Updated.",
        ),
        "Bash": ({"command": "cargo test 2>&1 | tail -40"}, generator.generate_output(1500)),
    }
    for tool, (arguments, output) in calls.items():
        call_id = f"toolu_{name}_{tool}"
        yield (
            "assistant",
            {"type": "tool_use", "id": call_id, "name": tool, "input": arguments},
            None,
        )
        result = {
            "tool_use_id": call_id,
            "content": output,
            "is_error": generator.rng.random() < 0.05,
        }
        original = old + generator.generate_code(36_000) if tool == "Edit" else None
        yield (
            "user",
            {"type": "tool_result", **result},
            {"stdout": output, "originalFile": original},
        )
    yield "assistant", {"type": "text", "text": generator.generate_message()}, None


def write_logs(project: Path, log_count: int, turn_count: int) -> Path:
    """Write the logs of `project`, and return their directory. A turn is 11 entries and 64 kB."""
    projects = UserDirectories.from_environment().claude_code / "projects"
    directory = projects / encode_directory_name(project)
    for path in (directory, project):
        path.mkdir(parents=True, exist_ok=True)
    for number in range(log_count):
        if number % 50 == 0:
            generator = data.TextGenerator(number)
        session = str(uuid.UUID(int=number + 1 << 100))
        blocks = [*_iter_turn(generator, project, f"{number}_{turn}") for turn in range(turn_count)]
        for hit_count, word in WORDS_BY_HIT_COUNT.items():
            hits = range(number * hit_count // 300, (number + 1) * hit_count // 300)
            for _, block, _ in blocks[10::11][: len(hits)]:
                block["text"] += f" A {word}."
        if number == 0:
            blocks[-1][1]["text"] += f" {data.LAST_WORDS}."
        with (directory / f"{session}.jsonl").open("wb") as file:
            for index, (role, block, details) in enumerate(blocks):
                message: data.Entry = {"role": role, "content": [block]}
                if role == "assistant":
                    message |= {
                        "id": f"msg_{number}_{index}",
                        "model": "claude-sonnet-4-5",
                        "usage": _USAGE,
                    }
                record = {
                    "parentUuid": f"{session}-{index - 1}" if index else None,
                    "cwd": str(project),
                    "sessionId": session,
                    "gitBranch": "main",
                    "type": role,
                    "message": message,
                    "uuid": f"{session}-{index}",
                    "timestamp": format_rfc3339(_START_NS + (number * 1000 + index) * 10**9),
                    "toolUseResult": details,
                }
                file.write(orjson.dumps(record, option=orjson.OPT_APPEND_NEWLINE))
    return directory


def write_dataset(path: Path, row_count: int, seed: int = 0) -> None:
    """Write rows of about 400 bytes, whose answers depend on `seed`."""
    prompts, answers = data.TextGenerator(0), data.TextGenerator(seed + 1)
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        for number in range(row_count):
            messages = [
                {"role": "user", "content": prompts.generate_sentence(15)},
                {"role": "assistant", "content": answers.generate_sentence(30)},
            ]
            row = {"task_id": number, "reward": answers.rng.randrange(2), "messages": messages}
            file.write(orjson.dumps(row, option=orjson.OPT_APPEND_NEWLINE))
