"""Tests of matching notes to dataset rows, which have no ID of their own."""

import gzip
import json
import os
import random
import shutil
import time

import pytest

from jp_review import Target, Workspace
from tests.support import logs
from tests.support.driving import run_app
from tests.support.git import commit_all, open_as_teammate, run_git
from tests.support.logs import ClaudeLogBuilder, encode_jsonl, write_file
from tests.support.secrets import read_all_files


def create_row(*texts, **columns):
    roles = ["user", "assistant"] * len(texts)
    messages = [{"role": role, "content": text} for role, text in zip(roles, texts, strict=False)]
    return {"messages": messages, **columns}


def list_rows(path, workspace=Workspace):
    return workspace(from_paths=path).conversations()


def count_notes(path):
    return [row["notes"] for row in Workspace(from_paths=path).overview()]


def add_verdict(conversation, outcome="fail", **options):
    return conversation.add({"outcome": outcome}, schema="eval.quality", **options)


def test_equal_rows_in_two_files_are_counted_separately(repo, cli):
    common = [create_row(f"Task {n}", "Done", reward=1) for n in range(7)]
    write_file(
        "runs/a.jsonl", encode_jsonl([*common, *common[:1], create_row("A", "No", reward=0)])
    )
    write_file("runs/b.jsonl", encode_jsonl([*common, create_row("B", "No", reward=0)]))
    write_file("runs/b.jsonl.gz", gzip.compress((repo / "runs/b.jsonl").read_bytes()))
    sql = "SELECT count(DISTINCT id) AS n FROM conversations GROUP BY path ORDER BY path"
    assert cli.json("query", sql, "--from", "runs", "--from", "runs/a.jsonl") == [
        {"n": 9},
        {"n": 8},
    ]
    add_verdict(list_rows("runs/a.jsonl")[7])
    assert count_notes("runs/a.jsonl") == [0] * 7 + [1, 0]
    assert count_notes("runs/b.jsonl") == [0] * 8


def test_rerun_of_run_with_outcome_has_no_verdict(repo, cli):
    path = write_file("run.jsonl", encode_jsonl([create_row("Task", reward=0)]))
    add_verdict(list_rows(path)[0])
    write_file(path, encode_jsonl([create_row("Task", "Done", reward=1)]))
    assert count_notes(path) == [0]
    assert "1 note is on an earlier version of row 1 of run.jsonl" in cli("check", path, code=1).out


def test_longer_row_does_not_take_note_of_deleted_row(repo, cli):
    path = write_file("set.jsonl", encode_jsonl([create_row("Task"), create_row("Task", "Done")]))
    old = add_verdict(list_rows(path)[0])
    write_file(path, encode_jsonl([create_row("Task", "Done")]))
    assert count_notes(path) == [0]
    assert "no longer in set.jsonl" in cli("list", "--from", path).err
    assert cli("export", "--from", path, "--to", "jsonl", "--private").out == ""
    assert [
        note.id for note in Workspace(from_paths=path).conversation(old.conversation).notes()
    ] == [old.id]


def test_note_stays_when_rows_with_different_rewards_are_swapped(repo):
    rows = [create_row("Task", "Done", reward=reward) for reward in (0, 1)]
    add_verdict(list_rows(write_file("set.jsonl", encode_jsonl(rows)))[0])
    assert count_notes(write_file("set.jsonl", encode_jsonl(rows[::-1]))) == [0, 1]


@pytest.mark.parametrize(
    "reserialize",
    [
        lambda row: row | {"messages": [m | {"tool_calls": None} for m in row["messages"]]},
        lambda row: {"id": row["messages"][0]["content"]} | row,
        lambda row: row | {"reward": float(row["reward"]), "comment": None, "split": "dev"},
        lambda row: json.loads(json.dumps(row, sort_keys=True)),
        lambda row: row | {"messages": json.dumps(row["messages"])},
    ],
)
def test_note_stays_when_file_is_serialized_differently(repo, reserialize):
    rows = [create_row(f"Task {n}", "Done", reward=n) for n in range(3)]
    add_verdict(list_rows(write_file("set.jsonl", encode_jsonl(rows)))[1])
    assert count_notes(write_file("set.jsonl", encode_jsonl(map(reserialize, rows)))) == [0, 1, 0]


@pytest.fixture
def edited_file(repo):
    """A file whose second row had three notes, and then had a typo fixed and a message inserted."""
    rows = [create_row(f"Tsak {n}", f"Answer {n}", "More", f"End {n}") for n in range(3)]
    conversation = list_rows(path := write_file("set.jsonl", encode_jsonl(rows)))[1]
    add_verdict(conversation, id="whole")
    conversation.add({"note": "x"}, Target(quote="Tsak"), id="typo")
    conversation.add({"note": "x"}, conversation.entries()[-1], id="entry")
    rows[1] = create_row("Task 1", "Answer 1", "Wait", "Yes", "More", "End 1")
    return write_file(path, encode_jsonl(rows))


def test_notes_on_changed_row_are_reported_and_carried(edited_file, cli):
    message = "3 notes are on an earlier version of row 2 of set.jsonl."
    assert message in cli("list", "--from", edited_file).err
    assert message in cli("check", "--from", edited_file, code=1).out
    assert message in cli("check").err
    (result,) = cli.json("carry", "--from", edited_file)
    assert (sorted(result["carried"]), list(result["left"])) == (["entry", "whole"], ["typo"])
    new = list_rows(edited_file)[1]
    assert new.text_at(new.notes()[1].link) == "End 1"
    assert sorted(note.id for note in Workspace().notes()) == ["entry", "typo", "whole"]
    assert Workspace(from_paths=edited_file).stats()[0].notes == 1
    assert "1 note is on an earlier" in cli("check", "--from", edited_file, code=1).out


async def test_app_reports_changed_row_and_moves_notes_with_undo(edited_file):
    project = Workspace(from_paths=edited_file)._project
    async with run_app(project=project, size=(120, 30)) as driver:
        assert "3 notes are on an earlier version of row 2" in driver.text
        await driver.press_keys("j", "enter")
        await driver.wait_until("“U” moves them")
        await driver.press_keys("U")
        assert "Moved 2 notes; 1 did not resolve" in driver.text
        assert count_notes(edited_file) == [0, 2, 0]
        await driver.press_keys("u")
        await driver.wait_until("3 notes are on")
    assert count_notes(edited_file) == [0, 0, 0]


@pytest.mark.parametrize("is_shared_by_teammate", [False, True])
def test_note_does_not_reach_equal_row_of_other_project(repo, cli, is_shared_by_teammate):
    data = encode_jsonl([create_row("Task", "Done")])
    list_rows(write_file("set.jsonl", data))[0].add({"note": "confidential"})
    run_git(repo.parent, "init", "-q", "other")
    path = write_file(repo.parent / "other/set.jsonl", data)
    if is_shared_by_teammate:
        open_as_teammate(path.parent).conversation(path).share()
    Workspace(path.parent).conversation(path).add({"note": "public"})
    cli("share", path, "-w", path.parent)
    cli("share", "last", "-w", path.parent)
    assert b"confidential" not in read_all_files(path.parent / ".jp")
    assert [note.data for note in Workspace(path.parent).notes()] == [{"note": "public"}]
    assert [note.data for note in Workspace().notes()] == [{"note": "confidential"}]


def test_clones_agree_on_conversations(repo):
    write_file("data/set.jsonl", encode_jsonl([create_row("Task", "Done")] * 2))
    commit_all(repo)
    run_git(repo.parent, "clone", "-q", repo, clone := repo.parent / "clone")
    add_verdict(list_rows("data")[1])
    list_rows("data")[1].share()
    expected = [row.id for row in list_rows("data")]
    assert [
        row.id for row in Workspace(clone, from_paths=clone / "data").conversations()
    ] == expected
    commit_all(repo)
    run_git(clone, "pull", "-q")
    teammate = open_as_teammate(clone)
    rows = Workspace(teammate._project.with_source_path(clone / "data")).overview()
    assert [(row["id"], row["notes"]) for row in rows] == list(zip(expected, (0, 1), strict=True))


@pytest.mark.parametrize("name", ["messages.json", "atif.json", "swe-agent.traj"])
@pytest.mark.parametrize("is_in_repository", [False, True])
def test_short_and_complete_trajectory_shared_by_two_people_are_one(repo, name, is_in_repository):
    commit_all(repo)
    run_git(repo.parent, "clone", "-q", repo, clone := repo.parent / "clone")
    people = [(repo, Workspace()), (clone, open_as_teammate(clone))]
    for count, (root, workspace) in enumerate(people, 1):
        directory = root / "runs" if is_in_repository else repo.parent / f"runs{count}"
        conversation = workspace.conversation(
            write_file(directory / name, logs.LOG_BUILDERS[name](count))
        )
        add_verdict(conversation, id=f"verdict{count}")
        conversation.add({"note": "x"}, Target(quote=f"number {count}"), id=f"quote{count}")
        conversation.share()
        run_git(root, "add", ".jp")
        run_git(root, "commit", "-qm", "Review")
    run_git(repo, "pull", "-q", "--no-rebase", "--no-edit", clone)
    run_git(clone, "pull", "-q", "--no-rebase")
    listed_ids = set()
    for workspace in (Workspace(), open_as_teammate(clone), open_as_teammate(repo, "third")):
        (conversation,) = workspace.conversations()
        listed_ids.add(conversation.id)
        assert len(conversation.notes()) == 4 and workspace.check() == []
        assert workspace.stats()[0].agreement[0].pairs == 1
    assert len(listed_ids) == 1
    open_as_teammate(clone).conversation("last").edit("quote2", merge={"note": "edited"})
    open_as_teammate(clone).conversation("last").remove("verdict2")
    notes = open_as_teammate(clone, "fourth").notes()
    assert [note.data.get("note") for note in notes] == [None, "x", "edited"]


@pytest.mark.parametrize(
    "damaged", [b'"text": The zebra is number 1.', b'"text": "The zebra is numbr 1.']
)
def test_snapshot_keeps_annotated_text_of_damaged_line(repo, damaged):
    path = ClaudeLogBuilder(repo).add_exchanges(2).write_log()
    Workspace().conversation("last").add({"note": "x"}, Target(quote="number 1"), id="one")
    path.write_bytes(path.read_bytes().replace(b'"text": "The zebra is number 1.', damaged))
    for _ in range(2):
        Workspace().conversation("last").add({"note": "y"}, Target(quote="number 2"))
    path.unlink()
    assert [note.quote for note in Workspace().notes()] == ["number 1", "number 2", "number 2"]


def test_note_on_first_record_of_codex_message_stays_after_second(repo):
    records = logs.build_codex_turn(*logs.build_exchanges(1)[0])
    path = write_file("log.jsonl", logs.build_rollout(records[:-1]))
    Workspace().conversation(path).add({"note": "x"}, Target(quote="zebra"))
    write_file(path, logs.build_rollout(records))
    conversation = Workspace().conversation(path)
    assert [note.quote for note in conversation.notes()] == ["zebra"]
    assert len(conversation.grep("zebra")) == 1


def test_equal_row_in_older_file_does_not_take_note_of_deleted_file(repo):
    data = encode_jsonl([create_row("Task", "Done")])
    first, second = write_file("a.jsonl", data), write_file("b.jsonl", data)
    time.sleep(0.03)
    add_verdict(list_rows(first)[0])
    first.unlink()
    assert count_notes(second) == [0]


def test_notes_follow_renamed_directory(repo):
    add_verdict(
        list_rows(write_file("runs/a.jsonl", encode_jsonl([create_row("Task", "Done")])))[0]
    )
    shutil.move("runs", "archive")
    assert count_notes("archive") == [1]


class DatasetModel:
    """Two files of rows, each of which has a true identity that the product cannot see."""

    def __init__(self, directory, generator):
        self.directory, self.generator, self.next_id = directory, generator, 0
        self.files = {name: [self.create_run() for _ in range(4)] for name in ("a", "b")}
        self.has_extra_column = False
        self.write_files()

    def create_run(self):
        choose = self.generator.choice
        self.next_id += 1
        texts = [choose("TU"), *self.generator.choices("xy", k=choose([0, 1, 1, 2]))]
        return {"id": self.next_id, "texts": texts, "reward": choose([None, None, 0, 1])}

    def write_files(self):
        shutil.rmtree(self.directory, ignore_errors=True)
        for name, runs in self.files.items():
            rows = [create_row(*run["texts"], reward=run["reward"]) for run in runs]
            rows = [row | {"model": "m"} if self.has_extra_column else row for row in rows]
            write_file(self.directory / f"{name}.jsonl", encode_jsonl(rows))

    def apply_random_edit(self):
        generator = self.generator
        name, other_name = generator.sample(sorted(self.files), 2)
        runs, index = self.files[name], generator.randrange(len(self.files[name]))
        match generator.choice(["insert", "delete", "shuffle", "move", "grow", "rename", "column"]):
            case "insert":
                runs.insert(index, self.create_run())
            case "delete" if len(runs) > 1:
                del runs[index]
            case "shuffle":
                generator.shuffle(runs)
            case "move" if len(runs) > 1:
                self.files[other_name].append(runs.pop(index))
            case "grow" if runs[index]["reward"] is None:
                runs[index] = runs[index] | {
                    "texts": [*runs[index]["texts"], generator.choice("xy")]
                }
            case "rename":
                self.files[f"{name}2"] = self.files.pop(name)
            case "column":
                self.has_extra_column = True
        self.write_files()

    def list_runs(self):
        """Return each run with its location and its conversation."""
        listed = Workspace(from_paths=self.directory).conversations()
        by_location = {(c._read_info().path, c._read_info().position): c for c in listed}
        assert len({c.id for c in listed}) == len(listed) == sum(map(len, self.files.values()))
        return [
            (run, (name, index), by_location[str(self.directory / f"{name}.jsonl"), index])
            for name, runs in self.files.items()
            for index, run in enumerate(runs)
        ]


@pytest.mark.parametrize("seed", range(int(os.environ.get("IDENTITY_RUNS", "12"))))
def test_random_edit_never_moves_note_to_distinguishable_run(repo, seed):
    generator = random.Random(seed)
    for trial in range(4):
        files = DatasetModel(repo / f"trial{trial}", generator)
        shutil.rmtree(Workspace()._project.user_directories.data, ignore_errors=True)
        run, location, conversation = generator.choice(files.list_runs())
        add_verdict(conversation)
        files.apply_random_edit()
        runs = files.list_runs()
        annotated = [
            (other, other_location) for other, other_location, listed in runs if listed.notes()
        ]
        expected = next(
            (
                (other, other_location)
                for other, other_location, _ in runs
                if other["id"] == run["id"]
            ),
            None,
        )
        assert len(annotated) <= 1
        if expected is not None and expected[1] == location and expected[0] == run:
            assert annotated == [expected]
        elif expected is not None:
            assert [(other["texts"], other["reward"]) for other, _ in annotated] == [
                (expected[0]["texts"], run["reward"])
            ]
        else:
            assert all(
                (other["texts"], other["reward"]) == (run["texts"], run["reward"])
                for other, _ in annotated
            )


@pytest.mark.parametrize("other_prompt", ["2+2?", "3+3?"])
def test_carry_does_not_move_note_of_deleted_row_to_edited_row(repo, cli, other_prompt):
    def build_row(prompt, answer):
        return [{"role": "user", "content": prompt}, {"role": "assistant", "content": answer}]

    rows = [{"messages": build_row("2+2?", "five")}, {"messages": build_row(other_prompt, "six")}]
    path = write_file(repo / "set.jsonl", encode_jsonl(rows))
    Workspace(from_paths=path).conversations()[0].add({"verdict": "wrong"})
    write_file(path, encode_jsonl([{"messages": build_row(other_prompt, "Six.")}]))
    assert Workspace(from_paths=path).carry() == []
    assert "no longer in" in cli("check", "--from", path, code=1).out


def test_carry_leaves_note_whose_id_another_note_has_in_new_row(repo, caplog):
    rows = [[{"role": "user", "content": "Go"}, {"role": "assistant", "content": a}] for a in "ab"]
    for row in rows:
        path = write_file(repo / "set.jsonl", encode_jsonl([{"messages": row}]))
        Workspace(from_paths=path).conversations()[0].add({"note": row[1]["content"]}, id="k1")
    (result,) = Workspace(from_paths=path).carry()
    assert result.left == {"k1": "another note has its ID there"}
    (old_run,) = Workspace(from_paths=path).list_replaced()
    assert [note.data["note"] for note in old_run.notes()] == ["a"]
