"""The judge in the app, and tag suggestions in each front end."""

import io
import sys

import pytest

from jp_review import Filter, Workspace
from jp_review.tui import judging
from tests.support.driving import run_app
from tests.support.model_server import build_answer
from tests.support.secrets import create_credentials, find_leaks

NAMES = "overclaim", "slow", "rude"


@pytest.fixture
def untagged(write_runs, server):
    """Return a workspace with a note for each of `NAMES`, and script the model's answers."""
    secret = create_credentials()["github-pat"]
    workspace = write_runs(*[f"Use {secret}."] * 3)
    for conversation, name in zip(workspace.conversations(), NAMES, strict=True):
        conversation.add({"note": f"{name} {secret[10:]}"})
        conversation.add({"note": "not-mine"}, author="other")
    groups = [{"name": name, "description": f"About {name}."} for name in NAMES]
    server.script = [{"data": {"groups": groups}}, {"data": {"n1": "invented"}}]
    server.default_answer = lambda request: {
        "data": {entry["id"]: entry["text"].split()[0] for entry in request.entries}
    }
    yield workspace
    bodies = "".join(request.body for request in server.requests)
    assert "not-mine" not in bodies and not find_leaks(bodies.encode(), [secret])


def test_tag_suggest_saves_only_accepted_groups(untagged, server, cli, monkeypatch):
    command = "tag", "suggest", "--from", "runs.jsonl", "--model", "openai:m"
    script = list(server.script)
    assert {group["name"] for group in cli.json(*command, "--yes")} == set(NAMES)
    assert not untagged.tags()
    server.script, stdin = script, io.StringIO("y\na\nr\nnone\nrenamed\nd\n")
    stdin.isatty = lambda: True
    monkeypatch.setattr(sys, "stdin", stdin)
    assert "Tagged 2 notes" in cli(*command).out
    tags = {row.tag for row in untagged.tags()}
    assert "renamed" in tags and len(tags & set(NAMES)) == 1


async def run_palette_command(driver, name):
    await driver.press_keys("ctrl+p", *name.replace(" ", ""), "enter")


async def test_app_saves_suggested_tags_as_one_undo_step(untagged):
    async with run_app(project=untagged._project) as driver:
        await run_palette_command(driver, "suggest tags")
        await driver.press_keys(*"openai:m", "enter")
        assert "This sends 3 notes" in driver.text
        await driver.press_keys("y")
        assert "Suggested tag 1 of 3" in driver.text
        await driver.press_keys("enter", *"tag", "enter")
        assert not untagged.tags()
        await driver.press_keys("down", "enter")
        assert len(untagged.tags()) == 2 and "tag" in {row.tag for row in untagged.tags()}
        await driver.press_keys("u")
        assert not untagged.tags()


async def test_app_judges_the_filter_and_compares_rubric_versions(demo, server, monkeypatch):
    workspace = Workspace(demo)
    workspace.conversation("TOML").add({"outcome": "fail"}, schema="eval.quality")
    server.default_answer = lambda request: build_answer(
        request.entries[-1], outcome="fail" if "Be strict" in request.body else "pass"
    )
    monkeypatch.setattr(judging, "run_external_editor", lambda *_: "Be strict.")
    async with run_app(project=demo, size=(100, 50)) as driver:
        await driver.press_keys("/", *"agent:jp", "enter")
        await run_palette_command(driver, "model judge")
        await driver.press_keys(*"openai:m", "enter")
        assert "This sends 4 conversations" in driver.text and not server.requests
        assert "Send?" in driver.lines[-1]
        await driver.press_keys("y")
        assert "judged 4 conversations" in driver.text
        await run_palette_command(driver, "judge's rubric")
        await driver.press_keys("enter")
        assert "This sends 1 conversation" in driver.text
        await driver.press_keys("y")
        authors = {n.by for n in workspace.notes(Filter(schema="eval.quality")) if "@" in n.by}
        scores = {
            driver.lines[driver.find_text(f"{a} against me")[1] + 1].split()[-3] for a in authors
        }
        assert scores == {"0", "1"}
