import json

import pytest

from jp_review import ConflictError, Filter, InvalidInputError, Target, Workspace
from tests.support.jp import read_directory_tree
from tests.support.logs import ClaudeLogBuilder


def add_note(conversation, data=None, quote="all tests pass", **options):
    return conversation.add(data or {"verdict": "wrong"}, Target(quote=quote), **options)


def test_tagging_upgrades_note_to_v2_and_keeps_author_and_count(chat, conversation, cli):
    judge_note = conversation.add(
        {"outcome": "pass"}, schema=".jp/schemas/eval.quality/v1.json", author="judge"
    )
    for _ in range(2):
        cli("tag", "add", "#flaky test", "last", judge_note.id)
    (tagged,) = conversation.notes()
    assert (tagged.id, tagged.by, tagged.at, tagged.judge) == (
        judge_note.id,
        "judge",
        judge_note.at,
        "judge",
    )
    assert (tagged.tags, tagged.schema_id) == (["flaky test"], ".jp/schemas/eval.quality/v2.json")
    for view in ("annotations", "ann_eval_quality"):
        assert cli.json("query", f"SELECT tags FROM {view}") == [{"tags": ["flaky test"]}]
    cli("tag", "rm", "flaky test", "last", judge_note.id)
    assert conversation.notes()[0].data == judge_note.data


def test_rename_merges_tags_and_is_idempotent(jp, workspace, cli):
    for tags in (["a", "b"], ["a"], ["c"]):
        conversation = workspace.conversation(jp.create_conversation().id)
        add_note(conversation, {"tags": tags})
        add_note(conversation)
    workspace.project.add({"tags": ["a"]})
    assert [cli.json("tag", "rename", "a", "b")["notes"] for _ in range(2)] == [3, 0]
    assert cli.json("tag", "list") == [
        {"tag": "b", "notes": 3, "conversations": 2},
        {"tag": "c", "notes": 1, "conversations": 1},
    ]
    assert [len(workspace.notes(Filter(tag=tag))) for tag in ("a", "#b", "none")] == [0, 3, 3]
    (group,) = workspace.stats()[0].groups
    assert (group.counts["tags"], group.answered["tags"]) == ({"b": 3, "c": 1}, 7)
    # Three targets have two notes each, so the effective sample size is 7² / 13.
    assert group.intervals["tags"]["b"] == pytest.approx((0.1112, 0.8181), abs=1e-4)


def test_removing_only_tag_removes_empty_note(conversation):
    conversation.untag("a", add_note(conversation, {"tags": ["a"]}))
    assert conversation.notes() == []


@pytest.mark.parametrize("name", ["", "#", "None", "a\x1b[31m", "x" * 101])
def test_tag_rejects_invalid_name(conversation, name):
    with pytest.raises(InvalidInputError):
        conversation.tag(name, add_note(conversation))


def test_custom_schema_is_extended_on_request(conversation, workspace, cli):
    rubric = {"properties": {"ok": {"type": "boolean"}}, "additionalProperties": False}
    workspace.schemas.register("mine", rubric)
    note = add_note(conversation, {"ok": True}, schema="mine")
    assert "schema extend mine tags" in cli("tag", "add", "a", "last", note.id, code=1).err
    cli("schema", "extend", "mine", "tags")
    assert conversation.tag("a", note)[0].data == {"ok": True, "tags": ["a"]}


def test_project_schema_v1_takes_precedence_over_builtin_v2(jp, workspace):
    path = jp.shared / "schemas/review-note/v1.json"
    path.parent.mkdir(parents=True)
    path.write_text(json.dumps({"properties": {"verdict": {"enum": ["ours"]}}}))
    assert workspace.schemas.get("review-note").version == 1


def test_evidence_is_listed_exported_and_detaches_independently(chat, conversation, cli):
    claim = add_note(conversation)
    (hit,) = conversation.grep("2 ignored")
    for _ in range(2):
        cli("edit", "last", claim.id, "--evidence", hit.link)
    assert cli("list").out.count("↳ @5 “2 ignored”") == 1
    assert "Evidence · `▸ cargo_test" in cli("export", "--to", "markdown").out
    assert "<q class=evidence dir=auto>2 ignored</q>" in cli("export", "--to", "html").out
    assert json.loads(cli("export", "--to", "jsonl").out)["context"]["evidence"] == ["2 ignored"]
    for resave in (chat.save_as_new_jp, chat.save_as_old_jp):
        resave()
        assert conversation.check() == []
    chat.write_events([event for event in chat.events if event["type"] != "tool_call_response"])
    assert "detached evidence" in conversation.check()[0]
    assert conversation.notes()[0].status == "current"


def test_fork_keeps_only_evidence_in_its_turns(conversation, workspace):
    claim = add_note(conversation)
    for quote in ("2 ignored", "zebra"):
        conversation.attach(claim, Target(quote=quote))
    fork = workspace.conversation(conversation.fork(first=1).id)
    assert ([e.quote for e in fork.notes()[0].evidence], fork.check()) == (["2 ignored"], [])


def test_evidence_is_purged_and_never_publishes_private_text(repo):
    ClaudeLogBuilder(repo).add_exchanges().write_log()
    conversation = Workspace().conversation("last")
    conversation.share()
    claim = conversation.attach(add_note(conversation, quote="zebra"), Target(quote="put 1"))
    ClaudeLogBuilder(repo).add_exchanges(2).write_log()
    with pytest.raises(ConflictError, match="only your own copy"):
        conversation.attach(claim, Target(quote="output 2"))
    conversation.remove(claim.id, purge=True)
    notes = b"".join(
        data
        for path, data in read_directory_tree(repo / ".jp").items()
        if "annotations" in path.name
    )
    assert b"put 1" not in notes
