"""Describes tools' arguments and output. Each reader has a table of its agent's tools."""

import re
from collections.abc import Mapping
from typing import Literal, NamedTuple, get_args

ToolAction = Literal["read", "search", "edit", "shell", "other"]
CheckKind = Literal["test", "lint", "typecheck", "build", "other"]
CHECK_KINDS: tuple[CheckKind, ...] = get_args(CheckKind)


class FailurePattern(NamedTuple):
    """A pattern that indicates failure if it matches near the start or end of a result."""

    pattern: re.Pattern[str]
    template: str
    """A template for `Match.expand`."""


def compile_failure_pattern(pattern: str, template: str = r"\g<0>") -> FailurePattern:
    """Compile `pattern` as multiline. `template` expands a match into the failure reason."""
    return FailurePattern(re.compile(pattern, re.MULTILINE), template)


# The first match wins, so the most informative patterns come first.
TEST_FAILURE_PATTERNS = (
    compile_failure_pattern(
        r"^(?:=+ )?([1-9]\d*) failed(, \d+ passed)?(?=.* in [\d.]+s)", r"\1 failed\2"
    ),
    compile_failure_pattern(
        r"^test result: FAILED\. (\d+) passed; (\d+) failed", r"\2 failed, \1 passed"
    ),
    compile_failure_pattern(r"^ *Tests:? +([1-9]\d*) failed", r"\1 failed"),
    compile_failure_pattern(r"^FAILED \((?:failures|errors)=\d+.*\)|^--- FAIL: \S+|^FAIL\t\S+"),
)
COMMAND_FAILURE_PATTERNS = (
    *TEST_FAILURE_PATTERNS,
    compile_failure_pattern(r"\AExit code:? (-?[1-9]\d*)", r"exit \1"),
    compile_failure_pattern(r"\A(?:.+\n){0,3}Process exited with code (-?[1-9]\d*)", r"exit \1"),
    compile_failure_pattern(r"\A<returncode>(-?[1-9]\d*)<", r"exit \1"),
    compile_failure_pattern(r"\AError\b.*"),
)


class Tool(NamedTuple):
    """How to interpret a tool's calls. String fields are argument names unless noted."""

    action: ToolAction = "other"
    file: tuple[str, ...] = ("path", "file", "file_path", "filename")
    command: tuple[str, ...] = ("command", "cmd", "commands", "keystrokes")
    replacements: tuple[tuple[str, str], ...] = ()
    """The old and the new text, at any depth in the arguments."""
    content_argument: str | None = None
    """The new content of the whole file."""
    patch: str | None = None
    """May hold a patch that starts with `*** Begin Patch`. Only then is the call an edit."""
    inner_command: str | None = None
    """A pattern that captures the commands in a script, as JSON strings."""
    waits_for: str | None = None
    """Holds the ID under which an earlier call's command was left running."""
    directory: tuple[str, ...] = ("workdir", "cwd", "directory", "dir_path")
    """The directory in which its command runs."""
    waits_for_user: bool = False
    """Whether the result is the user's answer, so that the time until then is idle."""
    deletes: bool = False
    editing_commands: tuple[str, ...] = ()
    """Values of its `command` that change the file without giving the old text."""
    created: str = r"(?i)\A.*\bcreated\b"
    """A pattern that matches the result if the file did not exist before."""
    created_may_overwrite: bool = False
    failures: tuple[FailurePattern, ...] = COMMAND_FAILURE_PATTERNS
    preamble: str | None = None
    """A pattern for the boilerplate at the start of every result."""
    trailer: str | None = None
    """The same for the end."""


Toolset = Mapping[str, Tool]

READ_TOOL = Tool("read", failures=COMMAND_FAILURE_PATTERNS[-1:])
SEARCH_TOOL = Tool("search", file=(), failures=COMMAND_FAILURE_PATTERNS[-1:])
SHELL_TOOL = Tool("shell", file=(), preamble=r"(?:<returncode>\d+</returncode>\s*<output>)?")
EDIT_TOOL = Tool(
    "edit",
    replacements=(("old_string", "new_string"), ("old_str", "new_str"), ("old", "new")),
    content_argument="content",
    failures=COMMAND_FAILURE_PATTERNS[-1:],
)
_EDITOR_TOOL = EDIT_TOOL._replace(
    action="other",
    command=(),
    content_argument="file_text",
    editing_commands=("insert", "undo_edit"),
)

COMMON_TOOLS: Toolset = {
    **dict.fromkeys(("read_file", "view_file", "open"), READ_TOOL),
    **dict.fromkeys(
        ("grep", "glob", "find_file", "search_dir", "search_file", "list_dir"), SEARCH_TOOL
    ),
    **dict.fromkeys(("bash", "shell", "bash_command", "execute_bash", "run_command"), SHELL_TOOL),
    **dict.fromkeys(("local_shell", "exec_command", "Bash"), SHELL_TOOL),
    **dict.fromkeys(("edit_file", "write_file", "create_file"), EDIT_TOOL),
    **dict.fromkeys(
        ("str_replace_editor", "str_replace_based_edit_tool", "text_editor"), _EDITOR_TOOL
    ),
    "apply_patch": Tool(patch="input", failures=COMMAND_FAILURE_PATTERNS[-4:]),
}
"""The tools of datasets and harnesses, and the fallback for every agent's table."""


class EditFacts(NamedTuple):
    """What a log knows of an edit to one file, beyond the text of the call and its result."""

    before: str | None = None
    diff: str | None = None
    replaces_all: bool = False
    """Whether every occurrence of the old text was replaced."""
    first_changed_line: int | None = None
    """From 1, for a log that has the line numbers but not the exact text of the diff."""
