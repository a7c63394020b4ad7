"""The files that a conversation changed, and the net change to each where that can be rebuilt."""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import PureWindowsPath
from typing import Literal, NamedTuple

from msgspec.structs import replace

from jp_review.transcript.checks import CheckTable
from jp_review.transcript.diffs import (
    DiffSize,
    Hunk,
    diff_lines,
    diff_texts,
    measure_diff,
    split_lines,
    sum_diff_sizes,
)
from jp_review.transcript.edits import ToolEdit
from jp_review.transcript.shell import resolve_path
from jp_review.transcript.shell_effects import iter_removed_paths, may_write_files
from jp_review.transcript.steps import ToolStep, list_step_calls
from jp_review.transcript.transcript import Transcript

FileStatus = Literal["created", "modified", "deleted"]

_DEFAULT_CHECKS = CheckTable()
_WRITE_COMMAND = re.compile(
    r"\s-i\b|>|\b(?:mv|cp|rm|tee|patch|checkout|restore|format)\b|fmt\b|--fix|--write"
)
_BULK_WRITE_COMMAND = re.compile(
    r"(?:\b|_)(?:(?:go|rust)?fmt|format|black|isort)\b(?![=:]|.*--check)(?<!-format)|--fix|--write"
    r"|\bgit[ _](?:stash|reset|checkout|switch|restore|apply|merge|rebase|pull|revert)\b"
    r"|(?:\s-i\b|\b(?:mv|cp|rm)\b)[^|;&\n]*\*"
)


class NetDiffUnavailableError(Exception):
    """The transcript lacks the data for an exact net diff. The message says what is missing."""


class OrderedStep(NamedTuple):
    order: int
    """Its index among the steps of the conversation and its subagents."""
    step: ToolStep
    is_delegated: bool

    @property
    def label(self) -> str:
        return f"@{self.step.call + 1}{' of a subagent' * self.is_delegated}"


class FileEdit(NamedTuple):
    origin: OrderedStep
    edit: ToolEdit
    is_applied: bool

    @property
    def step(self) -> ToolStep:
        return self.origin.step

    @property
    def size(self) -> DiffSize:
        """The lines added and removed; a lower bound if unknown content was overwritten."""
        is_overwrite = self.edit.new_content is not None and self.edit.old_content is None
        return measure_diff(self.edit.diff)._replace(is_lower_bound=is_overwrite)

    def __str__(self) -> str:
        return f"the edit at {self.origin.label}"


class ChangedFile:
    """The edits to `path`, and the shell `commands` that may also have modified it."""

    def __init__(self, path: str, edits: list[FileEdit], commands: list[OrderedStep]) -> None:
        self.path, self.edits, self._commands = path, edits, commands
        self.applied = [edit for edit in edits if edit.is_applied]
        self.failure_count = sum(edit.step.has_failed for edit in edits)

    @cached_property
    def size(self) -> DiffSize:
        """The sum of the sizes of the applied edits."""
        return sum_diff_sizes(item.size for item in self.applied)

    @property
    def _is_created(self) -> bool:
        first = self.applied[0].edit
        return first.old_content == "" and first.new_content is not None and not first.deletes

    @cached_property
    def net_size(self) -> DiffSize | None:
        """The size of the net diff, or None if that cannot be rebuilt."""
        try:
            return measure_diff(self.compute_net_diff())
        except NetDiffUnavailableError:
            return None

    @property
    def status(self) -> FileStatus | None:
        """None if the edits have no net effect."""
        if not self.applied:
            return None
        if self.applied[-1].edit.deletes:
            return None if self._is_created else "deleted"
        if self._is_created:
            return "created"
        return None if self.net_size == DiffSize(0, 0) else "modified"

    def compute_net_diff(self) -> list[Hunk]:
        """Return the combined diff of the applied edits, or raise `NetDiffUnavailableError`."""
        if not self.applied:
            raise NetDiffUnavailableError("no edit was applied")
        if rewound := [e for e in self.applied if e.step.transcript.is_abandoned(e.step.call)]:
            raise NetDiffUnavailableError(
                f"{rewound[0]} was rewound, and the log does not say if the file was"
            )
        first = self.applied[0].edit
        final_content = self.applied[-1].edit.new_content
        if first.old_content is not None and final_content is not None:
            return diff_texts(first.old_content, final_content)
        if first.old_content is not None:
            return diff_texts(first.old_content, self._replay_edits(first.old_content))
        if first.new_content is not None:
            raise NetDiffUnavailableError("the transcript does not have the file as it was before")
        if len(self.applied) == 1 and first.diff and not first.replaces_all:
            return first.diff
        return self._merge_hunks()

    def _replay_edits(self, text: str) -> str:
        """Return `text` after the applied edits."""
        for item in self.applied:
            if item.edit.old_content is None:
                self._require_no_external_write(item)
            elif item.edit.old_content != text:
                raise NetDiffUnavailableError(f"something else changed the file before {item}")
            text = _apply_edit(item, text)
        return text

    def _require_no_external_write(self, item: FileEdit) -> None:
        """Raise if a command between the first edit and `item` may have modified the file."""
        # Earlier commands were checked for the previous edit.
        index = bisect_left(self.applied, item.origin.order, key=lambda edit: edit.origin.order)
        orders = self.applied[max(0, index - 1)].origin.order, item.origin.order
        start, end = (bisect_left(self._commands, o, key=lambda c: c.order) for o in orders)
        name = PureWindowsPath(self.path).name
        for command in self._commands[start:end]:
            if _can_modify_file(command.step, name):
                raise NetDiffUnavailableError(
                    f"the command at {command.label} may have changed the file too"
                )

    def _merge_hunks(self) -> list[Hunk]:
        """Combine the applied edits into net hunks, or raise `NetDiffUnavailableError`."""
        file = _SparseFile()
        for item in self.applied:
            self._require_no_external_write(item)
            file.apply_hunks(item)
        return list(file.iter_hunks())


def _can_modify_file(step: ToolStep, file_name: str) -> bool:
    """Return whether the command or name of `step` suggests that it writes `file_name`."""
    if step.command and not may_write_files(step, _DEFAULT_CHECKS):
        return False
    writes_file = file_name in step.command and _WRITE_COMMAND.search(step.command)
    return bool(writes_file or _BULK_WRITE_COMMAND.search(step.command or step.name))


def _apply_edit(item: FileEdit, text: str) -> str:
    """Return `text` after the edit, or raise `NetDiffUnavailableError` if it does not apply."""
    edit = item.edit
    if edit.new_content is not None:
        return edit.new_content
    if edit.hunks:
        file = _SparseFile(split_lines(text))
        file.apply_hunks(item)
        return "".join(f"{line}\n" for line in file.list_lines())
    if not edit.replacements:
        raise NetDiffUnavailableError(f"{item} does not say what it changed")
    for old, new in edit.replacements:
        if not old or old not in text or (text.count(old) > 1 and not edit.replaces_all):
            raise NetDiffUnavailableError(
                f"{item} does not fit the file as the earlier edits left it"
            )
        text = text.replace(old, new)
    return text


class _SparseFile:
    """A file of which only the lines in some hunks are known. Unknown lines are None."""

    def __init__(self, lines: list[str] | None = None) -> None:
        self._old_lines: list[str | None] = list(lines or ())
        self._new_lines: list[int | str] = list(range(len(self._old_lines)))
        """For each current line: its index in `_old`, or its text if an edit wrote it."""

    def apply_hunks(self, item: FileEdit) -> None:
        """Apply the hunks in place; raise `NetDiffUnavailableError` if unnumbered or stale."""
        if not item.edit.hunks or any(hunk.start is None for hunk in item.edit.hunks):
            raise NetDiffUnavailableError(
                "the transcript has neither the whole file nor exact text with line numbers "
                f"for {item}"
            )
        for hunk in reversed(item.edit.hunks):
            start, old = (hunk.start or 1) - 1, hunk.get_side("-")
            if start > 10**6:
                raise NetDiffUnavailableError(
                    f"{item} has the implausible line number {hunk.start}"
                )
            while len(self._new_lines) < start + len(old):
                self._new_lines.append(len(self._old_lines))
                self._old_lines.append(None)
            for line, text in zip(self._new_lines[start:], old, strict=False):
                if isinstance(line, int) and self._old_lines[line] is None:
                    self._old_lines[line] = text
                if self._get_text(line) != text:
                    raise NetDiffUnavailableError(f"something else changed the file before {item}")
            lines = iter(self._new_lines[start : start + len(old)])
            marked = [(line[0], line[1:] if line[0] == "+" else next(lines)) for line in hunk.lines]
            self._new_lines[start : start + len(old)] = [
                line for sign, line in marked if sign != "-"
            ]

    def _get_text(self, line: int | str) -> str | None:
        return self._old_lines[line] if isinstance(line, int) else line

    def list_lines(self) -> list[str | None]:
        """Return the current lines, with None for each line whose text is unknown."""
        return list(map(self._get_text, self._new_lines))

    def iter_hunks(self) -> Iterator[Hunk]:
        """Yield the net diff of each run of known lines. Unknown lines are unchanged."""
        unknown = [
            (n, line) for n, line in enumerate(self._new_lines) if self._get_text(line) is None
        ]
        new_texts, new_start, old_start = self.list_lines(), 0, 0
        for new_end, old_end in (*unknown, (len(self._new_lines), len(self._old_lines))):
            old, new = self._old_lines[old_start : int(old_end)], new_texts[new_start:new_end]
            if old != new:
                yield from diff_lines(list(map(str, old)), list(map(str, new)), old_start + 1)
            new_start, old_start = new_end + 1, int(old_end) + 1


def list_changed_files(
    transcript: Transcript, steps: Iterable[ToolStep] | None = None
) -> list[ChangedFile]:
    """Return the files that `steps` edit, in the order of their first edits.

    `steps` are those of `transcript` by default, and can include those of its subagents.
    """
    by_path: defaultdict[str, list[FileEdit]] = defaultdict(list)
    existing: set[str] = set()
    commands: list[OrderedStep] = []

    def normalize_path(step: ToolStep, file: str) -> str:
        directory = step.transcript.working_directory or ""
        path = transcript.shorten_path(resolve_path(directory, step.transcript.shorten_path(file)))
        is_windows = "\\" in (transcript.working_directory or "")
        return path.replace("\\", "/") if is_windows else path

    if steps is None:
        steps = (ToolStep(transcript, call) for call in list_step_calls(transcript))
    for order, step in enumerate(steps):
        origin = OrderedStep(order, step, step.transcript is not transcript)
        if step.action == "read" and step.file and step.result and not step.has_failed:
            existing.add(normalize_path(step, step.file))
        for edit in step.edits:
            path, is_applied = normalize_path(step, edit.file), edit in step.applied_edits
            # Some tools say "created" when they overwrite.
            overwrites = (
                edit.old_content == "" and path in existing and step.tool.created_may_overwrite
            )
            corrected = replace(edit, old_content=None) if overwrites else edit
            by_path[path].append(FileEdit(origin, corrected, is_applied))
            if is_applied:
                (existing.discard if edit.deletes else existing.add)(path)
        # Some agents have no tool that deletes, so they remove their scratch files with `rm`.
        for removed in iter_removed_paths(step):
            pattern = normalize_path(step, removed)
            for path in [p for p in existing & by_path.keys() if _is_within(p, pattern)]:
                deletion = ToolEdit(path, new_content="", deletes=True)
                by_path[path].append(FileEdit(origin, deletion, True))
                existing.discard(path)
        if step.action in ("shell", "other"):
            commands.append(origin)
    return [ChangedFile(path, edits, commands) for path, edits in by_path.items()]


def _is_within(path: str, pattern: str) -> bool:
    """Return whether the glob `pattern` matches `path` or one of its parent directories."""
    parts, pattern_parts = path.split("/"), pattern.split("/")
    return len(pattern_parts) <= len(parts) and all(
        part == glob or fnmatchcase(part, glob)
        for part, glob in zip(parts, pattern_parts, strict=False)
    )
