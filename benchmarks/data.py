"""Generated workspaces, shaped like real ones: Markdown, code, diffs, long lines and base64."""

import base64
import random
import shutil
from collections.abc import Iterator
from itertools import accumulate
from pathlib import Path
from typing import Any, NamedTuple

import orjson

from jp_review import Workspace
from jp_review.core.times import format_naive_utc
from jp_review.user.directories import UserDirectories

FIRST_WORDS = "Opening request"
LAST_WORDS = "Closing answer"
RARE_WORD = "xylophone"
UNIQUE_WORD = "quagmire"
HUGE_TOOL = "read_huge"

_WORDS = (  # noqa: SIM905 - more readable than a list
    "the parser table config value error test module returns because without between workspace "
    "conversation stream should every change — naïve → request handler, fails. builds. cache"
).split()
_SYLLABLES = [consonant + vowel for consonant in "bcdfghklmnprstvw" for vowel in "aeiou"]
_VOCABULARY = [
    *_WORDS,
    *("".join(random.Random(rank).choices(_SYLLABLES, k=2 + rank % 3)) for rank in range(100_000)),
]
# Zipf's law, as in real prose and code.
_CUMULATIVE_WEIGHTS = list(accumulate(1 / rank for rank in range(1, len(_VOCABULARY) + 1)))
_START_NS = 1_775_000_000 * 10**9
_JSON_OPTIONS = orjson.OPT_INDENT_2 | orjson.OPT_APPEND_NEWLINE

Entry = dict[str, Any]


class ConversationSize(NamedTuple):
    name: str
    entries: int
    megabytes: float
    notes: int


SMALL = ConversationSize("ten entries", 10, 0.01, 2)
REAL = ConversationSize("real-size", 700, 1.8, 50)
BIG = ConversationSize("big", 10_000, 50, 2_000)
HUGE = ConversationSize("ten times big", 100_000, 500, 20_000)
TYPICAL = ConversationSize("typical", 200, 0.5, 100)


def _encode_base64(text: str) -> str:
    return base64.b64encode(text.encode()).decode()


class TextGenerator:
    def __init__(self, seed: int) -> None:
        self.rng = random.Random(seed)
        self._code = [self._generate_code_line(n) for n in range(2000)]

    def generate_sentence(self, count: int) -> str:
        return " ".join(self._choose_words(count)).capitalize() + "."

    def _choose_words(self, count: int) -> list[str]:
        return self.rng.choices(_VOCABULARY, cum_weights=_CUMULATIVE_WEIGHTS, k=count)

    def _generate_code_line(self, number: int) -> str:
        a, b = self._choose_words(2)
        return "    " * (number % 4) + self.rng.choice(
            [
                f'let {a}_{number} = {b}.get("{a}")?;',
                f"// {self.generate_sentence(6)}",
                f"pub fn {a}(n: u32) {{",
                "}",
            ]
        )

    def generate_code(self, characters: int) -> str:
        return "\n".join(self.rng.choices(self._code, k=characters // 32 + 1))

    def generate_message(self) -> str:
        parts = [
            f"## {self.generate_sentence(4)}",
            f"{self.generate_sentence(30)} Use `parse()` and **keep** it. "
            f"{self.generate_sentence(25)}",
            "\n".join(f"- {self.generate_sentence(12)}" for _ in range(3)),
            f"```rust\n{self.generate_code(200)}\n```",
            f"| Option | Cost |\n|---|---|\n| {self.generate_sentence(3)} | low ✅ |",
        ]
        return "\n\n".join(
            part for part in parts if self.rng.random() < 0.7
        ) or self.generate_sentence(9)

    def generate_output(self, characters: int) -> str:
        size, roll = int(self.rng.expovariate(1 / characters)), self.rng.random()
        if roll < 0.1:
            return (
                '{"message":"'
                + self.generate_code(size).replace("\n", " ").replace('"', "'")
                + '"}'
            )
        if roll < 0.3:
            return (
                "```diff\n@@ -1 +1 @@\n+" + self.generate_code(size).replace("\n", "\n+") + "\n```"
            )
        return f"```rs\n{self.generate_code(size)}\n```"

    def generate_turn(self, number: int, result_size: int) -> Iterator[Entry]:
        yield {"type": "turn_start"}
        yield {"type": "chat_request", "content": self.generate_sentence(25)}
        yield {"type": "chat_response", "reasoning": self.generate_sentence(60)}
        for step in range(3):
            call = {"id": f"call_{number}_{step}"}
            name = self.rng.choice(["fs_read_file", "cargo_test", "fs_modify_file"])
            arguments = {"path": _encode_base64(f"src/module_{number}.rs")}
            yield {"type": "tool_call_request", **call, "name": name, "arguments": arguments}
            content, failed = (
                _encode_base64(self.generate_output(result_size)),
                self.rng.random() < 0.05,
            )
            yield {"type": "tool_call_response", **call, "content": content, "is_error": failed}
        yield {
            "type": "chat_response",
            "message": f"Answer {number} is ready. {self.generate_message()}",
        }


def generate_entries(size: ConversationSize, seed: int = 0) -> list[Entry]:
    generator = TextGenerator(seed)
    has_huge = size.megabytes > 10
    result_size = max(50, int((size.megabytes * 10**6 / size.entries - 330) * 10 / 3 * 0.70))
    entries = [*generator.generate_turn(index, result_size) for index in range(size.entries // 10)]
    entries[1]["content"] = f"{FIRST_WORDS}. {generator.generate_sentence(20)}"
    entries[9]["message"] = (
        f"Answer 0 is ready.\n\n```rust\npub fn main() {{}}\n```\n\n{generator.generate_message()}"
    )
    entries[-2]["content"] = _encode_base64(f"a {RARE_WORD} at last")
    entries[-1]["message"] += f"\n\n{LAST_WORDS}."
    if has_huge:
        entries[3]["name"] = HUGE_TOOL
        entries[4]["content"] = _encode_base64(
            f"```rs\n// unfolded\n{generator.generate_code(500_000)}\n```"
        )
    return [
        {"timestamp": format_naive_utc(_START_NS + n * 10**9)} | e for n, e in enumerate(entries)
    ]


def generate_long_messages() -> dict[str, str]:
    generator = TextGenerator(1)
    return {
        "a message of 500 KB": "\n\n".join(generator.generate_message() for _ in range(800)),
        "a line of 200,000 characters": generator.generate_sentence(40_000)[:200_000],
        "a line of 200,000 Chinese characters": ("这是一个很长的句子" * 3 + "。") * 7200,
    }


def write_events(directory: Path, entries: list[Entry]) -> None:
    (directory / "events.json").write_bytes(orjson.dumps(entries, option=_JSON_OPTIONS))


def generate_note_rows(
    conversation: str, size: ConversationSize, count: int | None = None
) -> Iterator[Entry]:
    turns = size.entries // 10
    for number in range(size.notes if count is None else count):
        turn = number * 7 % turns
        yield {
            "conversation": conversation,
            "entry": f"@{turn * 10 + 10}",
            "quote": f"Answer {turn} is ready",
            "data": {
                "verdict": ("wrong", "check", "keep")[number % 3],
                "note": f"Generated note {number}",
            },
            "author": f"model-{number % 2}",
        }


def build_workspace(project: Path, size: ConversationSize, conversations: int = 1) -> Path:
    """Create identical annotated conversations in `project`; return the newest's directory."""
    entries = generate_entries(size)
    config = {"assistant": {"model": {"id": "bench/one"}, "instructions": ["x" * 100] * 300}}
    (project / ".jp").mkdir(parents=True)
    (project / ".jp/.id").write_text(project.name[:5])
    for number in range(17_740_000_000, 17_740_000_000 + conversations):
        directory = project / f".jp/conversations/{number}-generated"
        directory.mkdir(parents=True)
        metadata = {
            "title": f"Generated {number}",
            "last_activated_at": format_naive_utc(number * 10**8),
        }
        (directory / "metadata.json").write_bytes(orjson.dumps(metadata, option=_JSON_OPTIONS))
        (directory / "base_config.json").write_bytes(orjson.dumps(config, option=_JSON_OPTIONS))
        write_events(directory, entries)
        Workspace(project, author="bench").add_batch(generate_note_rows(f"jp-c{number}", size))
    return directory


def add_unique_word(project: Path, size: ConversationSize) -> None:
    """Add UNIQUE_WORD to the oldest conversation, which a search reaches last."""
    entries = generate_entries(size)
    entries[2]["reasoning"] += f" A {UNIQUE_WORD}."
    write_events(min((project / ".jp/conversations").iterdir()), entries)


def add_local_copy(directory: Path) -> Path:
    """Create the user-local copy of a conversation, as JP does, and return `directory`."""
    workspace_id = (directory.parents[1] / ".id").read_text()
    root = UserDirectories.from_environment().jp_data / "workspace" / workspace_id
    shutil.copytree(directory, root / "conversations" / directory.name)
    return directory
