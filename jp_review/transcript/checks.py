"""Recognizes the test, lint, type-check and build commands of a step, and their results."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from jp_review.core.exact_json import to_text
from jp_review.core.pointers import iter_leaves
from jp_review.core.text import COLOUR_CODE
from jp_review.transcript.paths import shorten_paths
from jp_review.transcript.shell import SimpleCommand, get_program_name
from jp_review.transcript.steps import ToolStep
from jp_review.transcript.tools import CHECK_KINDS, TEST_FAILURE_PATTERNS, CheckKind

_DEFAULT_COMMANDS: dict[CheckKind, str] = {
    "test": "pytest, py.test, unittest, tox, nox, hatch test, manage.py test, runtests.py, jest, "
    "vitest, mocha, ava, playwright test, cypress run, node --test, bun test, deno test, go test, "
    "gotestsum, cargo test, cargo nextest, cargo_test, rspec, rails test, phpunit, pest, ctest, "
    "meson test, dotnet test, swift test, mix test, zig test, zig build test, bazel test, bats, "
    "flutter test, dart test, cabal test, stack test, sbt test",
    "lint": "ruff check, flake8, pylint, lint-imports, eslint, oxlint, stylelint, biome check, "
    "biome lint, biome ci, deno lint, next lint, go vet, golangci-lint run, staticcheck, "
    "cargo clippy, rubocop, shellcheck, clang-tidy, swiftlint, ktlint, hadolint, actionlint, "
    "yamllint, markdownlint, pre-commit run, terraform validate, mix credo",
    "typecheck": "mypy, pyright, basedpyright, ty check, pyrefly check, tsc, vue-tsc, tsgo, "
    "svelte-check, deno check, cargo check, cargo_check, phpstan, dart analyze, flutter analyze",
    "build": "go build, cargo build, cmake --build, ninja, meson compile, dotnet build, msbuild, "
    "swift build, xcodebuild, zig build, bazel build, vite build, next build, webpack, uv build, "
    "poetry build, docker build, mix compile, cabal build, stack build",
}
_FORMATTERS = frozenset({"ruff", "black", "isort", "prettier", "cargo", "rustfmt", "deno", "mix"})
# These take several tasks. Without one, `make` builds.
_BUILD_TOOLS = frozenset({"make", "gmake", "gradle", "gradlew", "mvn", "mvnw"})
_TASK_RUNNERS = _BUILD_TOOLS | {
    "npm", "pnpm", "yarn", "bun", "deno", "just", "task", "mise", "rake", "turbo", "nx", "poe",
    "composer",
}  # fmt: skip
_TASK_VALUE_OPTIONS = frozenset(
    {"-C", "-f", "-F", "-w", "-pl", "-x", "--filter", "--prefix", "--cwd", "--dir", "--workspace"}
)
_TASK_NAMES: dict[CheckKind, re.Pattern[str]] = {
    "test": re.compile(r"(?:\w*[:_-])*(?:tests?|spec|e2e)(?![a-z])"),
    "lint": re.compile(r"(?:\w*[:_-])*(?:lint|vet|clippy|(?:fmt|format)[:_-]check)(?![a-z])"),
    "typecheck": re.compile(r"(?:\w*[:_-])*(?:type[:_-]?check|check[:_-]types|mypy)(?![a-z])"),
    "build": re.compile(r"(?:build|compile|assemble)(?![a-z])|(?:package|all)$"),
    "other": re.compile(r"(?:check|verify|validate)(?![a-z])"),
}
_INFORMATION_OPTIONS = frozenset(
    {"--version", "--help", "-h", "--collect-only", "--co", "--list", "--dry-run", "--init"}
)
_SETUP_PROGRAMS = frozenset(
    {"cd", "pushd", "popd", "echo", "printf", "export", "set", "source", "."}
)

_COMPILER_ERROR = (
    r"^\S+\.go:\d+:\d+: |^error(?:\[\w+\])?: |\berror TS\d+: |^\S+: (?:fatal )?error\b"
)
_FINDINGS = (
    r"^Found [1-9]\d* (?:error|diagnostic)|^[1-9]\d* (?:issues?:|errors?,)|\([1-9]\d* errors?,"
)
_FAILURE_SOURCES: dict[CheckKind, str] = {
    "test": "|".join(failure.pattern.pattern for failure in TEST_FAILURE_PATTERNS)
    + r"|^FAIL\b|^FAILED \S|\b[1-9]\d* errors? in [\d.]+s|^ *[1-9]\d* fail(?:ing|ed)?\b"
    r"|^error: could not compile|\d examples?, [1-9]\d* failures?|^[#ℹ] fail [1-9]",
    "lint": f"{_COMPILER_ERROR}|{_FINDINGS}(?!.*, 0 remaining)|^Would reformat|^vet: ",
    "typecheck": f"{_COMPILER_ERROR}|{_FINDINGS}",
    "build": _COMPILER_ERROR,
}
_FAILURE_SOURCES["other"] = f"{_FAILURE_SOURCES['test']}|{_FINDINGS}"
_SUCCESS_SOURCES: dict[CheckKind, str] = {
    "test": r"\b\d+ pass(?:ed|ing)?\b|^ok\b|^PASS\b|^OK\b|\b0 fail(?:ed|ures)\b",
    "lint": r"^All checks passed|^0 issues|\bFinished\b|already formatted$",
    "typecheck": r"^All checks passed|^Success: no issues|^0 errors|\bFinished\b",
    "build": r"\bFinished\b|BUILD SUCCE|Build succeeded|[Cc]ompiled successfully|\bbuilt in \d",
}
_SUCCESS_SOURCES["other"] = "|".join(_SUCCESS_SOURCES.values())
_RUNNER_FAILURE = re.compile(
    r"^g?make(?:\[\d+\])?: \*\*\*|^npm (?:ERR!|error)|ELIFECYCLE|ERROR task failed|BUILD FAIL"
    r"|^error: Recipe|^\S+(?: line \d+:)?(?: \S+:)? command not found|^\S+: No module named",
    re.MULTILINE,
)
_STILL_RUNNING = re.compile(
    r"\ACommand (?:running in|did not complete|was \w+ \w+ by user).{0,120}?ID: "
    r"|^(?:Process|Script) running with (?:cell|session) ID|^<status>running<",
    re.MULTILINE,
)
_EMPTY_OUTPUT = re.compile(r"\s*(?:\(\w+ completed with no output\)\s*)?(?:Shell cwd was .*\s*)?")
_PASSTHROUGH_PROGRAMS = frozenset({"head", "tail", "tee", "cat"})


class CheckResult(NamedTuple):
    command: str
    """The program and its arguments, without runners, redirections and pipes."""
    directory: str
    """Where it ran; "" for the agent's working directory."""
    kind: CheckKind
    failed: bool | None
    """None if neither the exit code nor the output tells."""


class CheckTable:
    """The commands that are checks: the defaults, and `extra_commands` by kind."""

    def __init__(self, extra_commands: Mapping[str, Sequence[str]] = frozendict()) -> None:
        defaults = {str(kind): text.split(", ") for kind, text in _DEFAULT_COMMANDS.items()}
        self._kinds: dict[tuple[str, ...], CheckKind] = {
            (get_program_name(words[0]), *words[1:]): kind
            for table in (defaults, extra_commands)
            for kind in CHECK_KINDS
            for command in table.get(kind, ())
            if (words := command.split())
        }
        self._max_length = max(map(len, self._kinds))

    def classify_command(self, words: Sequence[str]) -> CheckKind | None:
        """Return the kind of check that the command `words` runs, or None if it is no check."""
        if not words or not _INFORMATION_OPTIONS.isdisjoint(words):
            return None
        # `cargo +nightly test` selects a toolchain.
        program, arguments = get_program_name(words[0]), [w for w in words[1:] if w[:1] != "+"]
        for length in reversed(range(self._max_length)):
            if kind := self._kinds.get((program, *arguments[:length])):
                return kind
        if program in _FORMATTERS and "--check" in arguments:
            return "lint"
        if program in ("python", "node") and arguments and not arguments[0].startswith("-"):
            return self.classify_command(arguments)
        return self._classify_task(program, arguments) if program in _TASK_RUNNERS else None

    def _classify_task(self, runner: str, arguments: list[str]) -> CheckKind | None:
        """Return the kind of the task that `runner` runs, from the task's name."""
        operands = [
            word
            for previous, word in zip(["", *arguments], arguments, strict=False)
            if not (word.startswith("-") or word.isdigit() or "=" in word)
            and previous not in _TASK_VALUE_OPTIONS
        ]
        operands = operands[2:] if operands[:1] == ["workspace"] else operands
        operands = operands[1:] if operands[:1] in (["run"], ["task"], ["exec"]) else operands
        if not operands:
            return "build" if runner in ("make", "gmake") else None
        tasks = operands if runner in _BUILD_TOOLS else operands[:1]
        kinds = (kind for kind, name in _TASK_NAMES.items() if any(map(name.match, tasks)))
        return next(kinds, None) or self.classify_command(operands)

    def find_checks(self, step: ToolStep) -> list[CheckResult]:
        """Return the checks that `step` ran. A declined or cancelled step ran none."""
        commands = step.simple_commands
        if not commands and step.tool.action == "other" and self.classify_command([step.name]):
            fields = sorted(
                iter_leaves(step.transcript.decode_entry(step.call).value.get("arguments"))
            )
            words = (f"{pointer[1:]}={to_text(value)}" for pointer, value in fields if value)
            commands = [SimpleCommand([step.name, *words])]
        kinds = {
            index: kind
            for index, command in enumerate(commands)
            if (kind := self.classify_command(command.words))
        }
        if not kinds or step.is_interrupted:
            return []
        checks, root = [], step.transcript.working_directory
        for index, failed in _determine_results(step, commands, kinds).items():
            command = commands[index]
            arguments = (f"'{w}'" if re.search(r"[\s|&;()]", w) else w for w in command.words[1:])
            text = shorten_paths(" ".join([command.program, *arguments]), root)
            directory = shorten_paths(command.directory, root)
            checks.append(
                CheckResult(text, "" if directory == "." else directory, kinds[index], failed)
            )
        return checks


def _determine_results(
    step: ToolStep, commands: list[SimpleCommand], kinds: dict[int, CheckKind]
) -> dict[int, bool | None]:
    """Return whether each check that ran has failed, by its index in `commands`."""
    if step.status is None or _is_still_running(step):
        return dict.fromkeys(kinds)
    output = re.sub(COLOUR_CODE, "", step.output_without_preamble)

    def find_matches(sources: Mapping[CheckKind, str]) -> list[int]:
        return [i for i, kind in kinds.items() if re.search(sources[kind], output, re.MULTILINE)]

    def is_chained(start: int, end: int) -> bool:
        """Return whether a failure of `commands[start]` ends the script before index `end`."""
        operators = {command.operator for command in commands[start:end]}
        return not commands[start].is_piped and operators <= {"&&", "|", ""}

    suspects, successes = find_matches(_FAILURE_SOURCES), find_matches(_SUCCESS_SOURCES)
    if not suspects and _RUNNER_FAILURE.search(output):
        suspects = [index for index in kinds if index not in successes] or list(kinds)
    elif not suspects and step.has_failed:
        last = max(
            i for i, c in enumerate(commands) if i in kinds or c.program not in _SETUP_PROGRAMS
        )
        unexplained = [index for index in kinds if index not in successes] or list(kinds)
        suspects = unexplained if last in unexplained and is_chained(last, len(commands)) else []
    culprit = suspects[0] if len(suspects) == 1 else None
    is_silent = _EMPTY_OUTPUT.fullmatch(output) and all(
        not command.output_files
        and (index in kinds or command.program in _SETUP_PROGRAMS | _PASSTHROUGH_PROGRAMS)
        for index, command in enumerate(commands)
    )
    results: dict[int, bool | None] = {}
    for index in kinds:
        if index in suspects:
            results[index] = True if index == culprit else None
        elif (
            culprit is not None and index < culprit and is_chained(index, culprit)
        ) or index in successes:
            results[index] = False
        elif culprit is not None and index > culprit and is_chained(culprit, index):
            continue  # `&&` skipped it.
        elif not step.has_failed and (is_chained(index, len(commands)) or is_silent):
            results[index] = False
        else:
            results[index] = None
    return results


def _is_still_running(step: ToolStep) -> bool:
    """Return whether the last response of `step` says that its command has not ended."""
    last = step.transcript.decode_entry(step.entries[-1])
    return not step.has_failed and bool(_STILL_RUNNING.search(last.text, 0, 600))
