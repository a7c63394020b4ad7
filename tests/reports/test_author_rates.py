"""Rates for each author, and intervals that count the notes on one target once."""

import pytest

from jp_review import Target
from tests.support.driving import run_app

# Wilson intervals at a rate of 50%, by the number of independent observations.
HALF_OF_2, HALF_OF_4 = (0.0945, 0.9055), (0.1500, 0.8500)


def get_interval(group, path="outcome", label="pass"):
    return pytest.approx(tuple(group.intervals[path][label]), abs=1e-4)


@pytest.fixture
def judged_runs(jp, workspace):
    """Four runs with three verdicts each. The pass rates are 25%, 50% and 75%."""
    for index in range(4):
        conversation = workspace.conversation(jp.create_conversation(title=f"Run {index}").id)
        for pass_count, author in enumerate(("strict", "me", "lenient"), 1):
            outcome = "pass" if index < pass_count else "fail"
            conversation.add({"outcome": outcome}, schema="eval.quality", author=author)


@pytest.mark.parametrize("by", [None, "model", "agent", "tool"])
def test_author_rates_and_pooled_interval_by_target(judged_runs, workspace, by):
    (group,) = workspace.stats(by=by)[0].groups
    assert (group.notes, group.targets, group.counts["outcome"]["pass"]) == (12, 4, 6)
    assert get_interval(group) == HALF_OF_4
    pass_counts = {author.name: author.counts["outcome"]["pass"] for author in group.authors}
    assert pass_counts == {"strict": 1, "me": 2, "lenient": 3}


def test_conversation_is_one_observation(judged_runs, workspace):
    groups = workspace.stats(by="conversation")[0].groups
    (unanimous,) = (group for group in groups if group.counts["outcome"]["pass"] == 3)
    assert get_interval(unanimous) == (0.2065, 1)


def test_text_and_json_list_authors(judged_runs, cli):
    lines = [" ".join(line.split()) for line in cli("stats").out.splitlines()]
    assert lines[lines.index("strict · 4 notes") + 2].endswith("1 25% 5%–70%")
    assert lines[lines.index("all 3 authors · 12 notes on 4 targets") + 2].endswith("15%–85%")
    assert len(cli.json("stats")[0]["groups"][0]["authors"]) == 3
    assert "all 3 authors" not in cli("stats", "--by", "author").out


async def test_counts_screen_opens_cases_of_one_author(judged_runs):
    async with run_app() as driver:
        await driver.press_keys("C")
        assert "lenient · 4 notes" in driver.text and "all 3 authors" in driver.text
        await driver.press_keys("enter")
        assert "pass · lenient · 3 notes" in driver.lines[0]


def test_overlapping_notes_of_one_author_count_once(conversation, workspace):
    for verdict, quotes in {
        "wrong": ["all tests pass", "all tests pass", "Yes: all tests"],
        "keep": ["red door"] * 3,
    }.items():
        for quote in quotes:
            conversation.add({"verdict": verdict}, Target(quote=quote))
    (group,) = workspace.stats()[0].groups
    assert (group.notes, group.targets, group.authors) == (6, 2, [])
    assert get_interval(group, "verdict", "wrong") == HALF_OF_2


def test_unequal_clusters_reduce_effective_size(conversation, workspace):
    for entry in ("@2", "@2", "@2", "@6"):
        conversation.add({"verdict": "wrong"}, Target(entry=entry))
    (group,) = workspace.stats()[0].groups
    # The effective size is 4² / (3² + 1²) = 1.6, and 1.6 / (1.6 + 1.96²) = 0.294.
    assert get_interval(group, "verdict", "wrong") == (0.2940, 1)


def test_verdict_in_fork_shares_target_with_copied_note(conversation, workspace):
    conversation.add({"verdict": "keep"}, Target(entry="@2"), author="a")
    fork = workspace.conversation(conversation.fork().id)
    fork.add({"verdict": "keep"}, Target(entry="@2"), author="b")
    assert workspace.stats()[0].groups[0].targets == 1
