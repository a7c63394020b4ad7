"""What a step's shell commands may have done to files, and the commits that it reports."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from jp_review.transcript.checks import CheckTable
from jp_review.transcript.shell import SimpleCommand, resolve_path
from jp_review.transcript.steps import ToolStep

_READ_ONLY_PROGRAMS = frozenset(
    """
    . [ [[ awk basename cat cd cmp column comm command curl cut date df diff dirname du echo exit
    export false fd file find for gh gofmt grep head hexdump jq kill less locale ls lsof mkdir nl
    od pgrep popd printenv printf ps pushd pwd read readlink realpath rg sed seq set sha256sum
    shasum sleep sort source stat strings tail test tr tree true type uname uniq unset wait wc
    which whoami xxd yq Get-ChildItem Get-Content Select-Object Select-String Set-Location
    """.split()  # noqa: SIM905
)
_WRITE_OPTIONS = {
    "sed": r"-[A-Za-z]*i.*|--in-place.*",
    "yq": r"-i|--inplace",
    "awk": r"inplace",
    "find": r"-delete|-exec(?:dir)?",
    "curl": r"-[A-Za-z]*[oO]|--output",
    "gofmt": r"-w",
    "sort": r"-o",
    "gh": r"checkout|clone|download",
}
_FIX_ARGUMENT = re.compile(r"--write|--autocorrect|--updateSnapshot|(?:.*[:_-])?(?:fix|fmt|format)")
_GIT_WRITE_SUBCOMMANDS = frozenset({
    "am", "apply", "checkout", "cherry-pick", "clean", "clone", "merge", "mv", "pull", "rebase",
    "reset", "restore", "revert", "rm", "stash", "switch",
})  # fmt: skip
_COMMIT_LINE = re.compile(
    r"^\s*\[(detached HEAD|\S+)(?: \([^)\n]+\))? ([0-9a-f]{7,40})\] (.*\S)", re.MULTILINE
)
_BRANCH_SWITCH = re.compile(r"^Switched to (?:a new )?branch '(\S+)'", re.MULTILINE)
_PULL_REQUEST_COMMANDS = (["gh", "pr", "create"], ["glab", "mr", "create"])
_PULL_REQUEST_TOOL = re.compile(r"create_?(?:pull|merge)_?request", re.IGNORECASE)
_PULL_REQUEST_URL = re.compile(r"https://[\w./-]+/(?:pull|merge_requests)/\d+")


class ReportedCommit(NamedTuple):
    branch: str | None
    hash: str
    subject: str
    is_amendment: bool


def may_write_files(step: ToolStep, checks: CheckTable) -> bool:
    """Return whether `step` ran a command that is not known to leave the source files alone."""
    commands = step.simple_commands
    return any(_may_write(command, checks) for command in commands) and step.status != "declined"


def _may_write(command: SimpleCommand, checks: CheckTable) -> bool:
    """Return whether `command` may write outside /tmp and /dev; an unknown program may."""
    program, arguments = command.program, command.words[1:]
    files = [*command.output_files, *(arguments if program == "tee" else ())]
    if any(not file.startswith(("/dev/", "/tmp/", "$null", "-")) for file in files):
        return True
    if program == "git":
        subcommand = _get_git_arguments(command)
        only_creates_branch = subcommand[1:2] in (["-b"], ["-c"]) and len(subcommand) == 3
        return not (_GIT_WRITE_SUBCOMMANDS.isdisjoint(subcommand[:1]) or only_creates_branch)
    if program in _READ_ONLY_PROGRAMS:
        option = _WRITE_OPTIONS.get(program)
        return option is not None and any(re.fullmatch(option, word) for word in arguments)
    if checks.classify_command(command.words):
        return "--check" not in arguments and any(map(_FIX_ARGUMENT.fullmatch, arguments))
    # `apply_patch` is reported as an edit.
    return program not in ("", "tee", "apply_patch") and {"--version", "--help"}.isdisjoint(
        arguments
    )


def _get_git_arguments(command: SimpleCommand) -> list[str]:
    """Return the words of a git `command` from its subcommand; [] for another program."""
    words = command.words[1:] if command.program == "git" else []
    while words and words[0].startswith("-"):
        words = words[2 if words[0] in ("-C", "-c") else 1 :]
    return words


def iter_removed_paths(step: ToolStep) -> Iterator[str]:
    """Yield the paths and glob patterns that `step` is known to have removed with `rm`."""
    is_first = True
    for command in step.simple_commands:
        words = command.words if command.program == "rm" else _get_git_arguments(command)
        is_removal = (command.program == "rm" or words[:1] == ["rm"]) and "--cached" not in words
        if is_removal and not re.search(r"(?m)^(?:rm|fatal): ", step.output):
            # After a failure, only the first command is sure to have run.
            has_run = step.status == "succeeded" or (is_first and step.has_failed)
            paths = (word for word in words[1:] if has_run and not word.startswith("-"))
            yield from (resolve_path(command.directory, path) for path in paths)
        is_first &= command.program == "cd"


def list_commits(step: ToolStep) -> list[ReportedCommit]:
    """Return the commits that git reports in the output of `step`."""
    commands = [
        words
        for words in map(_get_git_arguments, step.simple_commands)
        if words[:1] in (["commit"], ["cherry-pick"], ["revert"])
    ]
    if not commands and not step.name.endswith("git_commit"):
        return []
    is_amendment = len(commands) == 1 and "--amend" in commands[0]
    return [
        ReportedCommit(None if " " in branch else branch, commit_hash, subject, is_amendment)
        for branch, commit_hash, subject in _COMMIT_LINE.findall(step.output_without_preamble)
    ]


def find_reported_branch(step: ToolStep) -> str | None:
    """Return the last branch that `step` switched to or committed on, according to its output."""
    branches = [commit.branch for commit in list_commits(step)]
    if any(
        command.program in ("git", "gh") and not {"checkout", "switch"}.isdisjoint(command.words)
        for command in step.simple_commands
    ):
        branches += _BRANCH_SWITCH.findall(step.output_without_preamble)
    return branches[-1] if branches else None


def list_pull_requests(step: ToolStep) -> list[str]:
    """Return the URLs of the pull requests that `step` created."""
    creation_count = bool(_PULL_REQUEST_TOOL.search(step.name)) or sum(
        command.words[:3] in _PULL_REQUEST_COMMANDS for command in step.simple_commands
    )
    urls = _PULL_REQUEST_URL.findall(step.output) if creation_count else []
    return list(dict.fromkeys(urls))[:creation_count]
