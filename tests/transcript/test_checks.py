"""Recognizing checks, their results and shell writes, and the one-line form of a command."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jp_review.transcript.checks import CheckTable
from jp_review.transcript.paths import shorten_command
from jp_review.transcript.result_lines import select_result_line
from jp_review.transcript.shell import parse_commands
from jp_review.transcript.shell_effects import may_write_files
from jp_review.transcript.steps import ToolStep
from jp_review.transcript.summaries import summarize_entry
from tests.support.jp import build_transcript, make_tool_call, make_tool_result


def build_step(command, output="", exit_code=0):
    text = f"Exit code {exit_code}\n{output}" if exit_code else output
    call = make_tool_call("bash", command=command)
    return ToolStep(build_transcript(call, make_tool_result(text, error=bool(exit_code))), 0)


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("cd /a && CI=1 uv run --with x pytest -q 2>&1 | tail -5", [("pytest -q", "test")]),
        ("timeout -k 5 60 python3.13 -m pytest > log", [("pytest", "test")]),
        (r"C:\app\.venv\Scripts\mypy.exe .", [("mypy .", "typecheck")]),
        (
            "bash -lc 'npx -y tsc; npm run lint:js'",
            [("tsc", "typecheck"), ("npm run lint:js", "lint")],
        ),
        ("env A=b mise exec go@1 -- go test -run 'A|B'", [("go test -run 'A|B'", "test")]),
        ("docker compose exec -T web python manage.py test", [("python manage.py test", "test")]),
        ("(cd web && pnpm --filter ui test) | tee log", [("pnpm --filter ui test", "test")]),
        ("make -j 4 \\\n && make check", [("make -j 4", "build"), ("make check", "other")]),
        ("cargo +nightly fmt --check", [("cargo +nightly fmt --check", "lint")]),
        ("./gradlew :app:testDebug", [("gradlew :app:testDebug", "test")]),
        ("grep -r pytest . ; echo 'go test' # pytest", []),
        ("pip install pytest && npm install test && pytest --version && test -f x", []),
        ('git commit -m "$(cat <<\'EOF\'\nSay "a"; pytest\nEOF\n)"', []),
        ("cat > run.sh <<EOF\npytest\nEOF\nruff check", [("ruff check", "lint")]),
        ("ruff format . ; npm run dev ; make clean", []),
    ],
)
def test_check_is_recognized_by_the_program_that_runs(command, expected):
    assert [(c.command, c.kind) for c in CheckTable().find_checks(build_step(command))] == expected


@pytest.mark.parametrize(
    ("command", "output", "exit_code", "expected"),
    [
        ("pytest", "", 0, [False]),
        ("cd a && pytest", "", 2, [True]),
        ("pytest | tail -1", "1 failed, 2 passed in 0.1s", 0, [True]),
        ("pytest | tail -1", "2 passed in 0.1s", 0, [False]),
        ("pytest | head -1", "collecting", 0, [None]),
        ("pytest || true", "collecting", 0, [None]),
        ("pytest > log; true", "", 0, [None]),
        ("pytest | tail", "bash: pytest: command not found", 0, [True]),
        ("set -o pipefail; pytest | head -1", "collecting", 1, [True]),
        ("go test | cat", "ok a\n" * 500 + "--- FAIL: TestB\n" + "ok c\n" * 500, 0, [True]),
        ("go vet 2>&1 | head", "", 0, [False]),
        ("mypy . | tail -1", "Found 2 errors in 1 file", 0, [True]),
        ("ruff check --fix", "Found 2 errors (2 fixed, 0 remaining).", 0, [False]),
        ("ruff check && pytest", "Found 2 errors.", 1, [True]),
        ("ruff check && pytest", "1 failed in 0.1s", 1, [False, True]),
        ("ruff check && pytest", "Killed", 137, [None, None]),
        ("pytest && git push", "2 passed in 0.1s\nrejected", 1, [False]),
        ("go build && ./app", "panic", 2, [None]),
        ("pytest", "Command running in background with ID: b1", 0, [None]),
        ("pytest", "The user doesn't want to proceed with this tool use.", 0, []),
    ],
)
def test_result_needs_an_exit_code_or_output_that_shows_it(command, output, exit_code, expected):
    checks = CheckTable().find_checks(build_step(command, output, exit_code))
    assert [check.failed for check in checks] == expected


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("sed -i s/a/b/ f", True),
        ("cat > f <<EOF\nx\nEOF", True),
        ("ls | xargs rm", True),
        ("python fix.py", True),
        ("git -C a stash", True),
        ("ruff check --fix", True),
        ("npm run lint:fix", True),
        ("make fmt test", True),
        ("sed -n 1p f 2>/dev/null | grep '>' >&2", False),
        ("git checkout -b topic && git commit -m 'rm a'", False),
        ("pytest 2>&1 | tee /tmp/log", False),
    ],
)
def test_shell_write_is_any_command_not_known_to_be_read_only(command, expected):
    assert may_write_files(build_step(command), CheckTable()) == expected


@given(
    st.lists(st.sampled_from([*"()|&;<>'\"`\\\n$# ", "cd", "sh -c", "env", "pytest", "<<E", "E"]))
)
def test_any_command_line_is_parsed(parts):
    command = " ".join(parts)
    assert all(simple.words or simple.output_files for simple in parse_commands(command))
    checks = CheckTable().find_checks(build_step(command, exit_code=1))
    assert len(checks) <= parts.count("pytest")


@pytest.mark.parametrize(
    ("command", "directory", "expected"),
    [
        ("cd '/a b/c' && cd d; ls", None, "ls"),
        ("cd /app", "/app", "cd ."),
        ("diff /app/a /app2/b /x/app/c /app/", "/app", "diff a /app2/b /x/app/c ."),
        (r'cd /d "C:\My App" && type c:/my app\a.txt', r"C:\My App", "type a.txt"),
        (r"cat /c/App/a C:\App\src\b", r"C:\App", r"cat a src\b"),
        ("ls /etc", "/", "ls /etc"),
    ],
)
def test_command_loses_directory_changes_and_project_paths(command, directory, expected):
    assert shorten_command(command, directory) == expected


@pytest.mark.parametrize(
    ("output", "expected"),
    [
        ("built\nShell cwd was reset to /app", "built"),
        ('{\n  "name": "app",\n  "private": true\n}', '"name": "app",'),
        ("==== 3 passed in 1s ====\nWrote coverage.xml", "3 passed in 1s"),
        ("\x1b[32mdone\x1b[0m\n-----\nmake: Leaving directory '/app'", "done"),
        ("(Bash completed with no output)", ""),
        ("[]", "[]"),
    ],
)
def test_result_line_is_the_one_that_informs(output, expected):
    assert select_result_line(output) == expected


def test_folded_reasoning_has_no_bold_markers():
    text = "**Planning****Testing**\n\nPass `**kwargs` to src/**/*.py"
    transcript = build_transcript({"type": "chat_response", "reasoning": text})
    assert (
        summarize_entry(transcript, 0).detail == "Planning Testing Pass `**kwargs` to src/**/*.py"
    )
