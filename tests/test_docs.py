"""Runs the manual's examples on the demo project, and checks its references and links."""

import json
import re
import shlex
import sys
from pathlib import Path

import pytest

from jp_review import Filter, Workspace
from scripts import references
from tests.support.driving import create_app
from tests.support.git import run_git

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(references.DOCS_DIRECTORY.glob("*.md"))]


def read_code_blocks(page, language):
    return re.findall(
        rf"(?ms)^```{language}\n(.*?)^```", (references.DOCS_DIRECTORY / page).read_text()
    )


def test_library_examples(demo):
    namespace = {}
    for block in read_code_blocks("library.md", "python"):
        exec(block, namespace)
    labelled = Workspace().notes(Filter(author="failure-finder"))
    failed = Workspace().query("SELECT count(*) FROM events WHERE is_error").rows
    assert [(len(labelled),)] == failed == [(3,)]


def test_query_examples(demo):
    results = [Workspace().query(sql).rows for sql in read_code_blocks("queries.md", "sql")]
    assert len(results.pop()) == 3
    assert results == [
        [("pytest", 1, 1), ("cargo_test", 0, 1)],
        [("demo/finch-1", 2, 0.5, 0.6), ("demo/finch-2", 6, 0.5, 0.62)],
        [(4, 0.5)],
    ]


@pytest.mark.parametrize("page", ["schemas.md", "command-line.md", "queries.md", "filters.md"])
def test_command_examples(demo, cli, page):
    for block in read_code_blocks(page, "json"):
        Path("rubric.json").write_text(block)
    for block in read_code_blocks(page, "jsonl"):
        Path("labels.jsonl").write_text(block)
    commands = [
        line
        for block in read_code_blocks(page, "sh")
        for line in block.replace("\\\n", "").splitlines()
    ]
    assert commands
    for command in commands:
        cli(*shlex.split(command.split(" | ")[0], comments=True)[1:])


@pytest.fixture
def run_guide(cli, monkeypatch):
    """Return a function that runs a guide's commands in a new demo, and returns their output."""

    def run_commands(page):
        cli("demo", "demo/")
        monkeypatch.chdir("demo")
        output = ""
        for line in (*block.splitlines() for block in read_code_blocks(page, "sh")):
            program, *arguments = shlex.split(line.replace("python3", sys.executable))
            if program == "git":
                run_git(Path.cwd(), *arguments)
            else:
                output += cli(*arguments).out
        return output

    return run_commands


def test_audit_guide(run_guide, cli):
    assert "cannot affect any other input" in run_guide("guide-audit.md")
    assert "overclaim" in Path("rules.md").read_text()
    assert len(Workspace().notes("tag:resolved")) == 2
    assert "already exists" in cli("demo", ".", code=1).err


def test_evals_guide(run_guide):
    output = run_guide("guide-evals.md")
    assert "cannot tell" in output
    assert re.search(r"(?s)judge\.py@.*TPR[^\n]*2 of 2.*TNR[^\n]*1 of 2", output)
    comparison = Workspace().compare("runs/baseline.jsonl", "runs/candidate.jsonl")
    assert len(comparison.regressed) == 2
    assert comparison.difference > 0
    rows = map(json.loads, Path("failed.jsonl").read_text().splitlines())
    assert [row["task_id"] for row in rows] == [3, 3, 9, 9]


def test_team_guide(run_guide):
    output = run_guide("guide-team.md")
    assert "first and second agree on outcome in 0%" in output
    assert re.search(r"overclaim +2 +1", output)
    assert len(Path("overclaims.jsonl").read_text().splitlines()) == 2


def test_example_settings_are_valid(demo, configure):
    (settings,) = read_code_blocks("reviewing.md", "toml")
    configure(settings)
    assert create_app().context.keymap.get_label("next_turn") == "ä"


@pytest.mark.parametrize("page", references.PAGES)
def test_references_are_up_to_date(page):
    assert (references.DOCS_DIRECTORY / page).read_text() == references.render_page(page), (
        "run `make docs`"
    )


def test_relative_links_resolve():
    links = [
        (p, link) for p in PAGES for link in re.findall(r"\]\((?!http)([^)#]+)", p.read_text())
    ]
    assert [link for page, link in links if not (page.parent / link).exists()] == []
