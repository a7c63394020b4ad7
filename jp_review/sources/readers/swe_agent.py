"""Reads the trajectories of SWE-agent and mini-swe-agent."""

import re
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain
from pathlib import Path

from jp_review.core.exact_json import Json, to_text
from jp_review.core.pointers import get_nested
from jp_review.core.times import format_rfc3339
from jp_review.sources.readers.attributes import omit_keys
from jp_review.sources.readers.chat import ChatBuilder
from jp_review.sources.readers.fingerprint import (
    compute_fingerprint,
    compute_running_digests,
)
from jp_review.sources.readers.log import Log, build_content_name, choose_title
from jp_review.sources.readers.log_files import LogRecord, decode_line
from jp_review.sources.readers.message_parts import extract_text, find_first_prompt, get_role
from jp_review.sources.readers.reader import Reader
from jp_review.sources.readers.record_locator import RecordLocator, locate_records
from jp_review.sources.readers.run_labels import build_run_labels, decode_name, get_file_stem
from jp_review.sources.readers.transcript_builder import TranscriptBuilder
from jp_review.sources.readers.usage import parse_usage
from jp_review.transcript.tools import (
    Tool,
    Toolset,
    compile_failure_pattern,
)

AGENT = "swe-agent"

_COMMAND = re.compile(r"```(?:bash|mswea_bash_command)\s*\n(.*?)\n```", re.DOTALL)
_TAGGED_COMMAND = re.compile(r"<(mswea_bash_command|bash_code)>(.*?)</\1>", re.DOTALL)
_MINI_SYSTEM_PROMPT = re.compile(r"exactly ONE bash code block|mswea_bash_command")
_NON_ATTRIBUTE_KEYS = ("history", "messages", "trajectory", "trajectory_format", "replay_config")

_TOOLSET: Toolset = {
    "edit": Tool(
        failures=(compile_failure_pattern(r"\AYour proposed edit has introduced new syntax error"),)
    ),
}


class SweAgentReader(Reader):
    agent = AGENT
    toolset = _TOOLSET
    file_suffixes = (".traj",)

    def matches_record(self, value: Json) -> bool:
        if get_role(value) == "system":
            # Early versions of mini stored a bare list of messages.
            return bool(_MINI_SYSTEM_PROMPT.search(extract_text(value.get("content"))))
        is_mini = str(get_nested(value, "trajectory_format")).startswith("mini-swe-agent")
        return is_mini or (isinstance(get_nested(value, "history"), list) and "trajectory" in value)

    def iter_logs(
        self, path: Path, records: Iterator[LogRecord], problems: list[str]
    ) -> Iterator[Log]:
        first = next(records)
        is_bare = bool(get_role(first.value))
        groups = [[first, *records]] if is_bare else ([each] for each in chain([first], records))
        for position, group in enumerate(groups):
            run = {"messages": [record.value for record in group]} if is_bare else group[0].value
            if not (history := _get_history(run)):
                continue
            file_title = path.name.partition(".traj")[0] if "__" in path.name else None
            task = find_first_prompt(
                [message for message in history if not get_nested(message, "is_demo")]
            )
            status = get_nested(run, "info", "exit_status")
            labels = {"exit_status": status} if status else {}
            keys = {"instance_id": run.get("instance_id")}
            fingerprint = compute_fingerprint(_list_step_contents(run), labels, keys)
            locator = locate_records(path, group)
            read_run = partial(_read_run, locator, is_bare=is_bare)
            instance_id = run.get("instance_id") or (get_file_stem(path) if file_title else None)
            run_path, run_name = _locate_run(path, instance_id)
            yield Log(
                build_content_name("swe", fingerprint),
                AGENT,
                path,
                choose_title(run.get("instance_id"), file_title, task),
                partial(_read_entries, path, read_run),
                revision=locator.digest,
                position=position,
                labels=build_run_labels(run_name, instance_id) | labels,
                run_path=run_path,
                read_original=partial(_encode_bare_run, locator)
                if is_bare
                else locator.read_value_bytes,
                fingerprint=fingerprint,
                compute_format_2_digests=partial(_compute_format_2_digests, read_run),
            )


def _locate_run(path: Path, instance_id: Json) -> tuple[Path, str]:
    """Return the path and the name of the run of `path`.

    A batch writes `<run>/<instance>.traj` or `<run>/<instance>/<instance>.traj`.
    """
    if get_file_stem(path) != instance_id:
        return path, get_file_stem(path)
    directory = path.parent.parent if path.parent.name == instance_id else path.parent
    return directory, decode_name(directory.name)


def is_bare_run(messages: list[Json]) -> bool:
    """Return whether `messages` are a run of mini-swe-agent with a custom system prompt."""
    user_texts = (extract_text(m.get("content")) for m in messages if get_role(m) == "user")
    return any(text.startswith("<returncode>") for text in user_texts)


def _encode_bare_run(locator: RecordLocator) -> bytes:
    """Return a bare list of messages as a trajectory object, which can be a line of JSON Lines."""
    return b'{"trajectory_format":"mini-swe-agent-1","messages":%b}' % locator.read_array_bytes()


def _read_run(locator: RecordLocator, *, is_bare: bool) -> dict[str, Json]:
    """Return the trajectory object. If `is_bare`, the records are its `messages`."""
    return {"messages": locator.read_values()} if is_bare else locator.read_value()


def _get_history(run: dict[str, Json]) -> list[Json]:
    """Return the messages of `run`: SWE-agent's `history`, or mini's `messages`."""
    return run.get("history") or run.get("messages") or []


def _list_step_contents(run: dict[str, Json]) -> list[Json]:
    """Return what identifies each message. Both programs move a cache marker, so it is omitted."""
    return [
        [
            get_role(m),
            extract_text(get_nested(m, "content")),
            get_nested(m, "tool_calls") or get_nested(m, "output"),
        ]
        for m in _get_history(run)
    ]


def _compute_format_2_digests(read_run: Callable[[], Json]) -> list[str]:
    """Return the digests from which stored format 2 built the trajectory's IDs."""
    return compute_running_digests(None, _list_step_contents(read_run()))


def _read_entries(path: Path, read_run: Callable[[], Json]) -> TranscriptBuilder:
    """Build the entries, token usage and attributes of the result of `read_run`."""
    run = read_run()
    history = _get_history(run)
    builder, info = _SweAgentBuilder(is_mini="history" not in run), run.get("info")
    config = run.get("replay_config")
    config = decode_line(config.encode(), "", []) if isinstance(config, str) else config
    builder.set_model(
        get_nested(info, "config", "model", "model_name")
        or get_nested(config, "agent", "model", "name")
    )
    for number, message in enumerate(history, 1):
        seconds = get_nested(message, "extra", "timestamp")
        is_valid_time = isinstance(seconds, int | float) and 0 < seconds < 1e10
        time = format_rfc3339(int(seconds * 1e9)) if is_valid_time else None
        builder.begin_record(number, time, message_number=number)
        with builder.capture_parse_errors(message, f"{path}, message {number}"):
            builder.add_step(message, is_last=number == len(history))
        usage = get_nested(message, "extra", "response", "usage") or get_nested(message, "usage")
        builder.record_usage(number, parse_usage(usage))
    if not builder.model_calls:
        sent, received = (
            get_nested(info, "model_stats", f"tokens_{key}") for key in ("sent", "received")
        )
        totals = {"prompt_tokens": sent, "completion_tokens": received}
        builder.record_usage("total", parse_usage(totals), is_total=True)
    steps = run.get("trajectory")
    if (
        builder.has_pending_call
        and get_nested(info, "exit_status")
        and isinstance(steps, list)
        and steps
    ):
        # The model was never shown the result of its last action.
        builder.begin_record("end")
        builder.add_result(
            builder.entries[-1].id, extract_text(get_nested(steps[-1], "observation"))
        )
    attributes = omit_keys(run, _NON_ATTRIBUTE_KEYS) | {"info": omit_keys(info, ("config",))}
    builder.prepend_attributes(attributes, str(path))
    return builder


class _SweAgentBuilder(ChatBuilder):
    """Builds the entries of one run.

    Without tool calling, an action is part of an answer, and its result a user's message.
    """

    def __init__(self, *, is_mini: bool) -> None:
        super().__init__()
        self._is_mini, self._has_task = is_mini, False

    @property
    def has_pending_call(self) -> bool:
        """Whether the last entry is a call, which has no result yet."""
        return bool(self.entries) and self.entries[-1].kind == "call"

    def add_step(self, message: dict[str, Json], *, is_last: bool) -> None:
        """Add `message` as an answer, a result, context or the task, by role and position."""
        role, text = get_role(message), extract_text(message.get("content"))
        if message.get("is_demo"):
            self.add_context("demonstration", text)
        elif role == "assistant" and not message.get("tool_calls"):
            self._add_text_answer(message, text)
        elif role != "user":
            self.add_message(message)
        elif malformed_answer := _get_malformed_answer(message):
            self.add_response(malformed_answer)
            self.add_context("notice", text)
        elif self.has_pending_call and not (
            self._is_mini and is_last and "<returncode>" not in text
        ):
            self.add_result(None, text, is_error=bool(get_nested(message, "extra", "returncode")))
        elif self._has_task:
            self.add_context("submission" if self.has_pending_call else "notice", text)
        else:
            self._has_task = True
            self.add_prompt(text)

    def _add_text_answer(self, message: dict[str, Json], text: str) -> None:
        """Add an answer without `tool_calls`, and the command that its text or `action` holds."""
        self.add_reasoning(extract_text(message.get("reasoning_content")))
        # Mini runs nothing unless there is exactly one command.
        if self._is_mini and len(commands := _COMMAND.findall(text)) == 1:
            self.add_response(_COMMAND.sub("", text).strip())
            self.add_call(None, "bash", {"command": commands[0]})
        elif actions := get_nested(message, "extra", "actions"):
            self.add_response(_TAGGED_COMMAND.sub("", text).strip())
            for action in actions:
                self.add_call(None, "bash", {"command": action["command"]})
        elif (action := to_text(message.get("action") or "")).strip():
            self.add_response(extract_text(message.get("thought", text)))
            self.add_call(None, action.split()[0], {"command": action})
        else:
            self.add_response(text)


def _get_malformed_answer(message: dict[str, Json]) -> str:
    """Return the unparsable answer that mini-swe-agent stores in a format error, or ""."""
    choices = get_nested(message, "extra", "response", "choices") or [None]
    return extract_text(
        get_nested(message, "extra", "model_response")
        or get_nested(choices[0], "message", "content")
    )
