"""`stats --metric` and `compare`, through the command line and the library."""

import pytest

from jp_review import Workspace
from jp_review.core.errors import InvalidInputError
from tests.support.runs import build_row, write_rows, write_two_runs


@pytest.fixture
def runs(repo):
    return Workspace(from_paths=write_two_runs(repo / "runs"))


def test_plain_stats_prints_default_metric_and_keeps_its_json(runs, cli):
    lines = [" ".join(line.split()) for line in cli("stats", "--from", "runs").out.splitlines()]
    assert lines[0].startswith("reward · by run")
    assert lines[2].startswith("new 60.0%")
    assert lines[2].endswith("9 trials of 5 tasks · 1 without a value")
    assert lines[3].startswith("pass@2 100.0%") and lines[3].endswith("of 4 tasks")
    assert cli.json("stats", "--from", "runs") == runs.stats() == []
    assert cli.json("stats", "--from", "runs", "--by", "model") == []


def test_metric_json_has_pass_rates_and_missing_count(runs, cli):
    new, old = cli.json("stats", "--from", "runs", "--metric", "reward")
    assert (old["group"], old["mean"], old["trials"], old["tasks"]) == ("old", 0.6, 10, 5)
    assert (old["pass_rates"][1]["pass_at_k"], old["pass_rates"][1]["pass_hat_k"]) == (0.8, 0.4)
    assert (new["missing"], old["missing"]) == (1, 0)


def test_metric_can_be_attribute_figure_or_note_field(runs):
    groups = runs.summarize_metric("price", "run=old", by="trial")
    assert [(group.group, group.mean) for group in groups] == [("0", 4), ("1", 5)]
    assert [(g.mean, g.is_rate) for g in runs.summarize_metric("turns", by="agent")] == [(1, False)]
    first, second = runs.conversations("run=old task=1")
    first.add({"outcome": "pass"}, schema="eval.quality")
    second.add({"outcome": "fail"}, schema="eval.quality")
    new, old = runs.summarize_metric("outcome")
    assert (new.mean, new.missing, old.mean, old.missing) == (None, 10, 0.5, 8)
    assert [(group.name, group.notes) for group in runs.stats(by="run")[0].groups] == [("old", 2)]


@pytest.mark.parametrize(
    ("rewards", "expected"),
    [
        (["C", "I", "P", "N"], [0.375]),
        ([True, False, "true", "0"], [0.5]),
        ([0.2, 0.4, "NaN", None], [pytest.approx(0.3)]),
        (["success", "timeout"], []),
        (["A", "B", "C"], []),
    ],
)
def test_default_metric_parses_grades_but_not_categories(repo, rewards, expected):
    path = write_rows(repo / "run.jsonl", [build_row(*item) for item in enumerate(rewards)])
    groups = Workspace(from_paths=path).summarize_metric()
    assert [group.mean for group in groups] == expected
    assert all(group.is_rate for group in groups)


def test_interval_of_a_cost_is_not_negative(repo):
    path = write_rows(repo / "run.jsonl", [build_row(n, 1, api_cost=n * n) for n in (1, 9)])
    assert Workspace(from_paths=path).summarize_metric("api_cost")[0].interval[0] == 0


def test_forks_are_not_trials(jp, workspace, cli):
    original = workspace.conversation(jp.create_conversation().id)
    cli("fork", original.id)
    assert [group.trials for group in workspace.summarize_metric("turns")] == [1]
    assert "1 subagent or fork not counted" in cli("stats", "--metric", "turns").err


def test_compare_pairs_tasks_by_path_and_by_name(runs, cli):
    runs.conversations("run=new task=1 trial=1")[0].add({"tags": ["gave-up"]})
    runs.conversations("run=old task=1 trial=1")[0].add({"note": "Fine."})
    result = cli.json("compare", "runs/old.jsonl", "runs/new.jsonl")
    assert (result["a"]["mean"], result["b"]["mean"], result["difference"]) == (0.5, 0.75, 0.25)
    assert result["interval"][0] < 0 < result["interval"][1]
    assert [item["task"] for item in result["fixed"]] == ["2", "10"]
    assert (result["only_in_a"], result["only_in_b"], result["b"]["missing"]) == (["4"], ["5"], 1)
    assert result["tags"] == [{"tag": "gave-up", "a": 0, "b": 1, "rate_a": 0, "rate_b": 1}]
    (regression,) = result["regressed"]
    assert "Answer new 1 1." in cli("show", "--from", "runs", regression["link_b"]).out
    assert runs.compare("old", "new").to_json()["regressed"] == result["regressed"]
    assert "cannot tell A and B apart" in cli("compare", "--from", "runs", "old", "new").out


def test_compare_applies_filter_pair_by_and_direction(repo):
    for name, offset in (("a", 0), ("b", 100)):
        rows = [
            build_row(offset + n, 1, case=n, api_cost=offset + n * (2 if offset else 1))
            for n in range(8)
        ]
        write_rows(repo / f"{name}.jsonl", rows)
    unpaired = Workspace().compare("a.jsonl", "b.jsonl")
    assert (unpaired.difference, unpaired.a.mean, len(unpaired.only_in_a)) == (None, 1, 8)
    paired = Workspace().compare("a.jsonl", "b.jsonl", "case<5", metric="api_cost", pair_by="case")
    assert (paired.difference, len(paired.regressed)) == (102, 5)
    assert paired.conclusion.startswith("B is worse than A")


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["compare", "old", "typo"], "The runs are: new, old."),
        (["compare", "runs", "new"], "have conversations in common"),
        (["compare", "old", "new", "--filter", "task=4"], "new has no conversation that matches"),
        (["compare", "old", "new", "--pair-by", "typo"], "label or attribute “typo”"),
        (["stats", "--metric", "typo"], "one of: reward"),
        (["stats", "--by", "typo"], "“typo” to group by"),
        (["stats", "--metric", "reward", "--tag", "x"], "is no field of notes"),
        (["export", "--to", "csv", "--title", "x"], "need --to html"),
    ],
)
def test_invalid_arguments_name_the_cause(runs, cli, arguments, expected):
    assert expected in cli("--from", "runs", *arguments, code=1).err


def test_compare_without_default_metric_asks_for_one(repo):
    paths = [write_rows(repo / f"{name}.jsonl", [build_row(1, None)]) for name in "ab"]
    with pytest.raises(InvalidInputError, match="--metric"):
        Workspace().compare(*paths)
