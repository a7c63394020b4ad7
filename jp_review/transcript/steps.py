"""Steps: tool calls with their results, and the status, command and edits derived from them."""

import re
from collections.abc import Container
from functools import cached_property
from typing import NamedTuple

from jp_review.core.exact_json import to_text
from jp_review.core.pointers import get_nested
from jp_review.core.text import COLOUR_CODE, format_single_line
from jp_review.transcript.edits import ToolEdit, extract_edits, unescape_string
from jp_review.transcript.paths import shorten_command, shorten_paths
from jp_review.transcript.shell import SimpleCommand, parse_commands
from jp_review.transcript.statuses import StepStatus, detect_interruption
from jp_review.transcript.tools import COMMON_TOOLS, TEST_FAILURE_PATTERNS, Tool, ToolAction
from jp_review.transcript.transcript import Transcript

_SCAN_LENGTH = 600
_MAX_LOOKBACK_ENTRIES = 200
_TEST_COMMAND = re.compile(r"\b(?:py|vi|next|unit)?test\b(?![-./])|\bjest\b")
_SUBJECT_ARGUMENTS = ("pattern", "query", "url", "description", "subject")
_UNKNOWN_TOOL = Tool()
_READ_COMMAND = r"(?:cat|head|tail|nl|wc|sed -n)"
_SEARCH_COMMAND = r"(?:rg|grep|ls|find|tree|pwd|sort)"
_INNER_OUTPUT = re.compile(r'"output": ?"((?:[^"\\]|\\.)*)"')
_INNER_DIRECTORY = re.compile(r'\bworkdir"?: ?"((?:[^"\\]|\\.)*)"')
_QUOTED = re.compile(r"'[^']*'|" r'"[^"$`]*"')
_READ_ONLY_PIPELINE = re.compile(
    rf"(?!.*(?:-delete|-exec| -i\b))(?:(?:{_READ_COMMAND}|{_SEARCH_COMMAND})(?![\w./-])"
    r"[^|&;<>`$\n]*(?:\| *|&& *|\Z))+"
)


class _Outcome(NamedTuple):
    status: StepStatus | None
    entry: int
    failure: str | None = None


class ToolStep:
    """A call with its result. For a long-running command, also its polls and its final report."""

    def __init__(self, transcript: Transcript, call: int) -> None:
        self.transcript, self.call = transcript, call
        self.name = transcript.get_tool_name(call) or ""
        self.tool = transcript.toolset.get(self.name) or COMMON_TOOLS.get(self.name, _UNKNOWN_TOOL)
        parts = call, *transcript.step_continuations.get(call, ())
        partners = (partner for part in parts if (partner := transcript.paired_entries.get(part)))
        self.entries = sorted([*parts, *partners])
        self._results = [entry for entry in self.entries if transcript.kinds[entry] == "result"]
        self.result = self._results[-1] if self._results else None
        """The index of the last result. A polled command has several."""

    @classmethod
    def from_entry(cls, transcript: Transcript, index: int) -> ToolStep | None:
        """Return the step that contains the entry at `index`, or None."""
        call = find_first_call(transcript, index)
        return None if call is None else cls(transcript, call)

    @cached_property
    def _arguments(self) -> dict[str, str]:
        return self.transcript.decode_entry(self.call).content

    def _get_first_argument(self, names: tuple[str, ...]) -> str:
        """Return the first non-empty argument among `names`, or ""."""
        return next(filter(None, (self._arguments.get(f"/arguments/{n}") for n in names)), "")

    @cached_property
    def _inner_commands(self) -> list[str]:
        """The shell commands that the tool's script runs."""
        pattern, script = self.tool.inner_command, self._get_first_argument(("input",))
        return list(map(unescape_string, re.findall(pattern, script))) if pattern else []

    @cached_property
    def simple_commands(self) -> list[SimpleCommand]:
        """The programs that `command` runs."""
        if not self.command:
            return []
        directory = self._get_first_argument(self.tool.directory)
        if self.tool.inner_command:
            directories = set(_INNER_DIRECTORY.findall(self._get_first_argument(("input",))))
            directory = unescape_string(directories.pop()) if len(directories) == 1 else ""
        commands: list[SimpleCommand] = []
        for script in self._inner_commands or [self.command]:
            if commands:
                # A script fails if any of its commands does.
                commands[-1].operator = "&&"
            commands += parse_commands(script, directory)
        return commands

    @cached_property
    def command(self) -> str:
        """The shell command, or "". For an argument list like `bash -lc SCRIPT`, the script."""
        if self.tool.inner_command:
            return " && ".join(self._inner_commands)
        if self.tool.action != "shell":
            return ""
        prefixes = tuple(f"/arguments/{name}/" for name in self.tool.command)
        words = [text for pointer, text in self._arguments.items() if pointer.startswith(prefixes)]
        is_wrapped = len(words) == 3 and words[1] in ("-lc", "-c")
        return self._get_first_argument(self.tool.command) or " ".join(
            words[2:] if is_wrapped else words
        )

    @cached_property
    def command_or_tool(self) -> str:
        """The command, else the command that this step waits for, else the tool name."""
        return self.command or self._awaited_command or self.name

    @cached_property
    def _awaited_command(self) -> str:
        """The earlier command whose session this step polls, or ""."""
        transcript, key = self.transcript, self.tool.waits_for
        job_id = (
            get_nested(transcript.decode_entry(self.call).value, "arguments", key) if key else None
        )
        if job_id is None:
            return ""
        running = re.compile(rf"running with (?:cell|session) ID {re.escape(to_text(job_id))}\b")
        for entry in reversed(range(max(0, self.call - _MAX_LOOKBACK_ENTRIES), self.call)):
            step = (
                ToolStep.from_entry(transcript, entry)
                if transcript.kinds[entry] == "result"
                else None
            )
            if (
                step
                and step.command
                and running.search(transcript.decode_entry(entry).text, 0, _SCAN_LENGTH)
            ):
                return step.command
        return ""

    @cached_property
    def action(self) -> ToolAction:
        """The tool's action; a shell command may count as an edit, a read or a search."""
        if self.tool.action not in ("shell", "other"):
            return self.tool.action
        if self.edits:
            return "edit"
        if _READ_ONLY_PIPELINE.fullmatch(_QUOTED.sub("x", self.command)):
            return "read" if re.match(_READ_COMMAND, self.command) else "search"
        return "shell" if self.command else self.tool.action

    @property
    def output(self) -> str:
        """The text of every result."""
        return "\n".join(self.transcript.decode_entry(result).text for result in self._results)

    @cached_property
    def edits(self) -> list[ToolEdit]:
        """The edits that the call requested, whether or not they were applied."""
        tool = self.tool
        if not (tool.replacements or tool.content_argument or tool.patch or tool.action == "edit"):
            return []
        facts = self.transcript.get_edit_facts(self.call)
        call = self.transcript.decode_entry(self.call)
        return extract_edits(tool, self._get_first_argument(tool.file), call, self.output, facts)

    @property
    def files(self) -> list[str]:
        """The path in the tool's file argument, or else the path of each edit."""
        path = self._get_first_argument(self.tool.file)
        return [path] if path else [edit.file for edit in self.edits]

    @property
    def file(self) -> str | None:
        """The file that the call names; of several, the first."""
        return next(iter(self.files), None)

    @cached_property
    def subject(self) -> str:
        """The file, command or main argument that the call operates on."""
        if not self._get_first_argument(self.tool.file) and self.edits:
            return ", ".join(
                dict.fromkeys(self.transcript.shorten_path(e.file) for e in self.edits)
            )
        if self.file:
            return self.transcript.shorten_path(self.file)
        if command := self.command or self._awaited_command:
            return shorten_command(command, self.transcript.working_directory)
        argument = self._get_first_argument((*self.tool.command, *_SUBJECT_ARGUMENTS))
        return argument or next(iter(self._arguments.values()), "")

    @cached_property
    def _outcome(self) -> _Outcome:
        """The status and the entry that decides it; the status is None while unanswered."""
        transcript = self.transcript
        responses = [entry for entry in self.entries if transcript.kinds[entry] != "call"]
        if not responses:
            is_cancelled = transcript.get_logged_status(self.call) == "cancelled"
            return _Outcome("cancelled" if is_cancelled else None, self.call)
        last = responses[-1]
        is_flagged = transcript.is_error(last) or transcript.get_logged_status(last)
        is_file_content = self.action in ("read", "search") and not is_flagged
        if not is_file_content and (status := _find_interruption(transcript, last)):
            return _Outcome(status, last)
        for entry in reversed(responses):
            if transcript.get_logged_status(entry) == "failed":
                return _Outcome("failed", entry, "")
            if entry in self._results and (failure := self._describe_failure(entry)) is not None:
                return _Outcome("failed", entry, failure)
        return _Outcome("succeeded", self._results[-1] if self._results else last)

    @property
    def status(self) -> StepStatus | None:
        """None while there is no result."""
        return self._outcome.status

    @property
    def status_entry(self) -> int:
        """The index of the one entry that carries the status, so that a step counts once."""
        return self._outcome.entry

    @property
    def failure(self) -> str | None:
        """A short failure description; "" if only an error flag is set; None if not failed."""
        return self._outcome.failure

    def _describe_failure(self, result: int) -> str | None:
        """Return why `result` failed, "" if it is only flagged as an error, or None if neither."""
        output = self.transcript.decode_entry(result).text
        text = "\n".join([output, *self._list_inner_outputs(output)])
        text = excerpt = re.sub(COLOUR_CODE, "", text) if "\x1b" in text else text
        if len(text) > 2 * _SCAN_LENGTH:
            excerpt = f"{text[:_SCAN_LENGTH]}\n{text[-_SCAN_LENGTH:].partition('\n')[2]}"
        # A command that only prints a file may print anything.
        is_file_content = bool(self.command) and self.action in ("read", "search")
        for sign in self.tool.failures:
            if is_file_content and not sign.pattern.pattern.startswith(r"\A"):
                continue
            # A pipe can hide a test run's exit code, so search all output for its summary.
            is_anywhere = sign in TEST_FAILURE_PATTERNS and _TEST_COMMAND.search(self.command)
            if match := sign.pattern.search(text if is_anywhere else excerpt):
                return format_single_line(match.expand(sign.template), 100)
        return "" if self.transcript.is_error(result) else None

    @property
    def has_failed(self) -> bool:
        return self.status == "failed"

    @property
    def is_interrupted(self) -> bool:
        return self.status in ("declined", "cancelled")

    @property
    def applied_edits(self) -> list[ToolEdit]:
        """The edits that took effect. For a failed call, only those whose result has hunks."""
        if not self._results or self.transcript.is_error(self._results[0]) or self.is_interrupted:
            return []
        return [edit for edit in self.edits if edit.hunks or not self.has_failed]

    def _list_inner_outputs(self, output: str) -> list[str]:
        """Return the outputs of the commands that a script ran and printed as JSON."""
        outputs = _INNER_OUTPUT.findall(output) if self.tool.inner_command else ()
        return list(map(unescape_string, outputs))

    def strip_preamble(self, result: int) -> str:
        """Return a result's text without the lines that the agent puts around every one."""
        output = self.transcript.decode_entry(result).text
        if inner_outputs := self._list_inner_outputs(output):
            return "\n".join(inner_outputs)
        if self.tool.trailer:
            trailer = re.compile(rf"\s*(?:{self.tool.trailer})\s*\Z")
            match = trailer.search(output, max(0, len(output) - _SCAN_LENGTH))
            output = output[: match.start()] if match else output
        match = re.match(self.tool.preamble or "", output)
        return output[match.end() if match else 0 :]

    @property
    def output_without_preamble(self) -> str:
        """The text of every result, without preambles."""
        return "\n".join(filter(None, map(self.strip_preamble, self._results)))

    @property
    def short_arguments(self) -> str:
        """The short scalar arguments other than the subject, as `key=value` pairs."""
        arguments = self.transcript.decode_entry(self.call).value.get("arguments")
        parts, shown = [], (self.subject, self.file, self.command)
        for key, value in arguments.items() if isinstance(arguments, dict) else ():
            values = value if isinstance(value, list) else [value]
            text = ",".join(map(to_text, values))
            is_scalar = not any(isinstance(item, dict | list) for item in values)
            is_relevant = value is not False and value is not None and text not in shown
            if is_scalar and is_relevant and "\n" not in text and 0 < len(text) < 60:
                parts.append(f"{key}={shorten_paths(text, self.transcript.working_directory)}")
        return "  ".join(parts)


def list_step_calls(transcript: Transcript, excluded: Container[int] = ()) -> list[int]:
    """Return the index of the call that starts each step, except those in `excluded`."""
    return [
        index
        for index, kind in enumerate(transcript.kinds)
        if kind == "call" and index not in excluded and index not in transcript.step_starts
    ]


def find_first_call(transcript: Transcript, index: int) -> int | None:
    """Return the call that began the step of entry `index`, or None if it is in no step."""
    return transcript.step_starts.get(index, transcript.find_step_start(index))


def _find_interruption(transcript: Transcript, index: int) -> StepStatus | None:
    """Return `declined` or `cancelled` from the entry's status or result text, else None."""
    match transcript.get_logged_status(index):
        case "declined" | "cancelled" as status:
            return status
    is_result = transcript.kinds[index] == "result"
    return detect_interruption(transcript.decode_entry(index).text) if is_result else None


def get_status(
    transcript: Transcript, index: int, step: ToolStep | None = None
) -> StepStatus | None:
    """Return the status that an entry decides: its step's, or `failed` for an error of the run."""
    if step := step or ToolStep.from_entry(transcript, index):
        return step.status if step.status_entry == index else None
    if interruption := _find_interruption(transcript, index):
        return interruption
    if transcript.is_error(index) or transcript.get_logged_status(index) == "failed":
        return "failed"
    return "succeeded" if transcript.kinds[index] == "result" else None


def has_failed(transcript: Transcript, index: int) -> bool:
    return get_status(transcript, index) == "failed"


def get_step_file(transcript: Transcript, index: int) -> str | None:
    """Return the file of the tool step that includes entry `index`, or None."""
    step = ToolStep.from_entry(transcript, index)
    return step.file if step else None
