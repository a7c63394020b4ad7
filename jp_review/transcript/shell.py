"""Splits a shell command line into simple commands, and finds the program that each one runs.

This is a lexer, not an interpreter: nothing is expanded, and any input gives a result.
"""

import posixpath
import re
from collections.abc import Iterator

from msgspec import Struct

_HEREDOC = re.compile(
    r"""(?<!<)<<-?[ \t]*\\?(['"]?)([A-Za-z_]\w*)\1(.*)\n(?s:.*?)(?:^[ \t]*\2\b|\Z)""", re.MULTILINE
)
_QUOTED = r"""'[^']*+'|"(?:[^"\\]|\\.)*+\""""
_TOKEN = re.compile(
    r"#[^\n]*|\\\r?\n"
    r"|(?P<redirection>\d?(?:[<>]&[\d-]|<<<|>>?\|?|<(?!\())|&>>?)"
    r"|(?P<operator>&&|\|\||\|&?|[;&\n()])"
    rf"|(?P<word>(?:{_QUOTED}|`[^`]*+`|[$<]\((?:[^()]|\([^()]*+\))*+\)|\\.|[^\s;&|()<>])++)",
    re.DOTALL,
)
_QUOTED_PART = re.compile(_QUOTED, re.DOTALL)
_ASSIGNMENT = re.compile(r"[A-Za-z_]\w*=")
_PROGRAM_SUFFIX = re.compile(r"\.(?:exe|cmd|bat)$|(?<=^python)[\d.]+$")
_SCRIPT_OPTION = re.compile(r"-[a-z]*c|-[Cc]ommand")
_KEYWORDS = frozenset({"!", "{", "}", "do", "done", "if", "then", "elif", "else", "fi", "while"})
_SHELLS = frozenset({"sh", "bash", "zsh", "dash", "pwsh", "powershell"})
_DIRECTORY_COMMANDS = frozenset({"cd", "pushd", "Set-Location"})
_MAX_SHELL_DEPTH = 3

# Each runner, and the number of its own operands that precede the command that it runs.
_RUNNERS = {
    **dict.fromkeys(("env", "time", "nice", "sudo", "nohup", "exec", "xargs", "xvfb-run"), 0),
    **dict.fromkeys(("uv run", "uv tool run", "uvx", "poetry run", "pipenv run", "pdm run"), 0),
    **dict.fromkeys(("hatch run", "rye run", "pixi run", "conda run", "pipx run"), 0),
    **dict.fromkeys(("python -m", "py -m", "coverage run", "bundle exec", "go tool"), 0),
    **dict.fromkeys(("npx", "bunx", "npm exec", "pnpm exec", "pnpm dlx", "yarn dlx"), 0),
    **dict.fromkeys(("mise exec", "mise x", "nix develop", "devbox run", "cross-env"), 0),
    **dict.fromkeys(("timeout", "gtimeout", "direnv exec", "docker exec", "docker run"), 1),
    **dict.fromkeys(("docker compose exec", "docker compose run", "rustup run"), 1),
}
_RUNNER_VALUE_OPTIONS = frozenset({
    "--with", "--from", "--python", "--extra", "--group", "--project", "--directory", "--package",
    "--env-file", "--source", "--name", "-p", "-n", "-u", "-e", "-w", "-v", "-k", "-s", "-I",
})  # fmt: skip


class SimpleCommand(Struct):
    """One program with its arguments."""

    words: list[str]
    """Without quotes, variable assignments and runners such as `uv run`."""
    directory: str = ""
    """The directory that earlier `cd` commands selected; "" if there was none."""
    operator: str = ""
    """What follows it: `&&`, `||`, `|`, `&`, `;`, or "" at the end."""
    output_files: list[str] = []
    """The targets of its output redirections."""
    is_piped: bool = False
    """Whether it, or its subshell, writes to a pipe that discards its exit code."""

    @property
    def program(self) -> str:
        return get_program_name(self.words[0]) if self.words else ""


def get_program_name(word: str) -> str:
    """Return `word` without its directory, its Windows extension or Python's version."""
    return _PROGRAM_SUFFIX.sub("", word.replace("\\", "/").rpartition("/")[2])


def parse_commands(script: str, directory: str = "", depth: int = 0) -> list[SimpleCommand]:
    """Return the simple commands of `script`, in order, including those of `sh -c` scripts."""
    commands: list[SimpleCommand] = []
    subshells: list[tuple[int, str]] = []
    current, redirection, group_start = SimpleCommand([]), "", 0
    for kind, text in _iter_tokens(script):
        if kind == "redirection":
            redirection = "" if "&" in text[1:] else text
        elif kind == "word":
            if not redirection:
                current.words.append(text)
            elif ">" in redirection:
                current.output_files.append(text)
            redirection = ""
        else:
            current.words, current.directory = _strip_runners(current.words), directory
            if current.words or current.output_files:
                group_start = len(commands)
                commands += _expand_shell(current, depth)
            if current.program in _DIRECTORY_COMMANDS and current.words[1:]:
                directory = resolve_path(directory, current.words[-1])
            current = SimpleCommand([])
            if text == "(":
                subshells.append((len(commands), directory))
            elif text == ")":
                group_start, directory = subshells.pop() if subshells else (group_start, directory)
            elif commands and not commands[-1].operator:
                commands[-1].operator = {"\n": ";", "|&": "|"}.get(text, text)
                if commands[-1].operator == "|" and "pipefail" not in script:
                    for command in commands[group_start:]:
                        command.is_piped = True
    if commands and commands[-1].operator == ";":
        commands[-1].operator = ""
    return commands


def resolve_path(directory: str, path: str) -> str:
    """Return `path`, normalized and joined to `directory` unless it is absolute."""
    is_absolute = re.match(r"[~$]|[A-Za-z]:[\\/]", path)
    return posixpath.normpath(path if is_absolute else posixpath.join(directory, path))


def _iter_tokens(script: str) -> Iterator[tuple[str, str]]:
    """Yield the kind and text of each token, then a final `;`. Here-documents are dropped."""
    for match in _TOKEN.finditer(_HEREDOC.sub(r"\3", script) if "<<" in script else script):
        if match.lastgroup == "word":
            yield "word", _QUOTED_PART.sub(lambda quoted: quoted[0][1:-1], match[0])
        elif match.lastgroup:
            yield match.lastgroup, match[0]
    yield "operator", ";"


def _expand_shell(command: SimpleCommand, depth: int) -> list[SimpleCommand]:
    """Return the commands of the script that `command` passes to a shell, else `command`."""
    words = command.words
    if command.program not in _SHELLS or len(words) < 2 or depth >= _MAX_SHELL_DEPTH:
        return [command]
    if not words[1].startswith("-"):
        command.words = words[1:]
    elif _SCRIPT_OPTION.fullmatch(words[-2]):
        inner = parse_commands(words[-1], command.directory, depth + 1)
        for inner_command in inner:
            inner_command.output_files += command.output_files
        return inner
    return [command]


def _strip_runners(words: list[str]) -> list[str]:
    """Return `words` from the program that finally runs."""
    start = 0
    while start < len(words):
        if words[start] in _KEYWORDS or _ASSIGNMENT.match(words[start]):
            start += 1
            continue
        head = [get_program_name(words[start]), *words[start + 1 : start + 3]]
        length = next((n for n in range(len(head), 0, -1) if " ".join(head[:n]) in _RUNNERS), 0)
        if not length:
            break
        operand_count, start = _RUNNERS[" ".join(head[:length])], start + length
        # `mise exec node@26 -- npm test` names tools before the command.
        while start < len(words) and (
            words[start].startswith("-")
            or (head[0] == "mise" and "@" in words[start])
            or (operand_count := operand_count - 1) >= 0
        ):
            start += 2 if words[start] in _RUNNER_VALUE_OPTIONS else 1
    return words[start:]
