"""Runs in the app: label columns, the metric on the counts screen, and the export."""

import pytest

from jp_review.project import Project
from tests.support.driving import run_app
from tests.support.runs import build_row, write_rows, write_two_runs


@pytest.fixture
def project(repo):
    return Project.from_directory(repo, from_paths=[write_two_runs(repo / "runs")])


async def test_list_shows_distinct_run_names_and_outcome_at_80_columns(repo):
    for name, reward in (("baseline", 0), ("candidate", 0.25)):
        write_rows(repo / "runs" / f"2026-01-01_airline_{name}.jsonl", [build_row(1, reward)])
    project = Project.from_directory(repo, from_paths=["runs"])
    async with run_app(project=project, size=(80, 24)) as driver:
        await driver.wait_until("0.25")
        assert driver.lines[2].split()[:3] == ["Conversation", "run", "reward"]
        assert sorted(line.replace("▌", "").split()[3:5] for line in driver.lines[3:5]) == [
            ["…baseline", "0"],
            ["…candidate", "0.25"],
        ]


async def test_counts_show_the_metric_and_open_a_regression(project):
    async with run_app(project=project, size=(80, 24)) as driver:
        await driver.press_keys("C")
        await driver.wait_until("2 tasks regressed")
        assert "1 without a value" in driver.text and "pass^2 40.0%" in driver.text
        await driver.press_keys("j", "j", "enter", "enter")
        await driver.wait_until("Answer old 2 0.")
        await driver.press_keys("q", "m", *"price", "enter", "tab", "tab", "tab")
        await driver.wait_until("price · by trial")


async def test_palette_exports_the_filtered_list_and_confirms_replacing(project, repo):
    (repo / "review.html").write_text("old")
    async with run_app(project=project) as driver:
        await driver.wait_until("reward")
        await driver.press_keys("/", *"run=old", "enter", "E", "enter", "enter", "n")
        assert (repo / "review.html").read_text() == "old"
        await driver.press_keys("E", "enter", "enter", "y")
        await driver.wait_until("Wrote review.html")
    assert "A selection of 10 of 20 conversations" in (repo / "review.html").read_text()
