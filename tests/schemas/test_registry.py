import json

import pytest

from jp_review import Filter, InvalidInputError, NotFoundError, Target

RUBRIC = {
    "type": "object",
    "properties": {"grade": {"enum": ["a", "b"]}, "who": {"type": "string"}},
}
FIRST_TARGET, SECOND_TARGET = Target(entry="@2"), Target(entry="@6")


def extend_rubric(**properties):
    return RUBRIC | {"properties": RUBRIC["properties"] | properties}


def test_built_in_is_copied_on_first_use_unless_file_exists(jp, conversation):
    assert not (jp.shared / "schemas").exists()
    assert conversation.add({"outcome": "pass"}, schema="eval.quality").data["annotator"] == "me"
    assert [path.parent.name for path in jp.shared.glob("schemas/*/*")] == ["eval.quality"]
    (jp.shared / "schemas/review-note").mkdir()
    (jp.shared / "schemas/review-note/v1.json").write_text(json.dumps(RUBRIC))
    assert conversation.add({"grade": "a"}).display_text.verdict == "a"


def test_versions_are_immutable_and_register_is_idempotent(workspace):
    schemas = workspace.schemas
    first = schemas.register("rubric", RUBRIC, identity=["who"], promote={"grade": "str"})
    assert schemas.register("rubric", RUBRIC) == first
    second = schemas.register("rubric", extend_rubric(extra={"type": "number"}))
    assert (second.version, second.identity, second.promoted) == (2, ["who"], {"grade": "str"})
    assert schemas.get("rubric", 1).document == first.document
    with pytest.raises(InvalidInputError, match=r"(?s)grade: the value b was removed.*new name"):
        schemas.register("rubric", extend_rubric(grade={"enum": ["a"]}))


def test_register_rejects_version_that_invalidates_notes(workspace, conversation):
    workspace.schemas.register("rubric", RUBRIC)
    note = conversation.add({"extra": "text"}, schema="rubric")
    with pytest.raises(InvalidInputError, match=f"stored note {note.id}"):
        workspace.schemas.register("rubric", extend_rubric(extra={"type": "number"}))


def test_notes_stay_readable_after_schema_changes(jp, chat, workspace):
    workspace.schemas.register("rubric", RUBRIC)
    workspace.add_batch([{"conversation": chat.id, "data": {"grade": "a"}}] * 100, schema="rubric")
    workspace.schemas.register("rubric", extend_rubric(grade={"enum": ["a", "b", "c"]}))
    workspace.schemas.archive("rubric", 1)
    assert workspace.query("SELECT grade, count(*) FROM ann_rubric GROUP BY 1").rows == [("a", 100)]
    (jp.shared / "schemas/rubric/v1.json").write_text('{"type": "string"}')
    assert len(workspace.notes()) == len(workspace.check()) == 100


def test_archived_version_rejects_add_but_allows_edit(workspace, conversation):
    workspace.schemas.register("rubric", RUBRIC)
    note = conversation.add({"grade": "a"}, schema="rubric")
    workspace.schemas.archive("rubric")
    assert "rubric" not in [schema.name for schema in workspace.schemas.list()]
    with pytest.raises(InvalidInputError, match="archived"):
        conversation.add({"grade": "a"}, schema="rubric")
    assert conversation.edit(note, merge={"grade": "b"}).data == {"grade": "b"}


def test_identity_supersedes_earlier_notes_retroactively(workspace, conversation):
    workspace.schemas.register("rubric", RUBRIC)
    for name, who, target in [
        ("1", "x", FIRST_TARGET),
        ("2", "y", FIRST_TARGET),
        ("3", "x", SECOND_TARGET),
        ("4", "x", FIRST_TARGET),
    ]:
        conversation.add({"who": who}, target, schema="rubric", id=name)
    assert len(conversation.notes()) == 4
    workspace.schemas.register("rubric", RUBRIC, identity=["who"])
    conversation.edit("1", merge={"grade": "b"})
    notes = conversation.notes()
    assert ({note.id for note in notes}, notes.superseded_count) == ({"2", "3", "4"}, 1)
    workspace.schemas.register("rubric", RUBRIC, identity=[])
    conversation.remove("4")
    assert {note.id for note in conversation.notes()} == {"2", "3"}


def test_records_without_history_sort_oldest_after_save(chat, conversation):
    added = conversation.add({"outcome": "pass"}, FIRST_TARGET, schema="eval.quality")
    (record,) = chat.read_records()
    chat.write_records([record, record | {"id": "hand"}])
    conversation.add({"verdict": "keep"})
    assert [note.id for note in conversation.notes(Filter(schema="eval.quality"))] == [added.id]


def test_schema_uri_validates_only_if_registered(workspace, conversation, caplog):
    workspace.schemas.register("rubric", RUBRIC | {"$id": "urn:team:rubric"})
    with pytest.raises(InvalidInputError, match="grade: must be one of a, b"):
        conversation.add({"grade": "z"}, schema="urn:team:rubric")
    assert conversation.add([1], schema="urn:unknown").data == [1]
    assert "not checked" in caplog.text


def test_add_rejects_schema_path_outside_workspace(jp, conversation, tmp_path):
    (tmp_path / "outside.json").write_text("{}")
    (jp.project / "link.json").symlink_to(tmp_path / "outside.json")
    for path in ("../outside.json", str(tmp_path / "outside.json"), "link.json"):
        with pytest.raises(InvalidInputError, match="not a path inside"):
            conversation.add({}, schema=path)
    with pytest.raises(NotFoundError):
        conversation.add({}, schema="missing.json")


def test_register_rejects_external_reference(workspace, tmp_path):
    (tmp_path / "other.json").write_text("{}")
    with pytest.raises(InvalidInputError, match="nothing is fetched"):
        workspace.schemas.register("rubric", {"$ref": (tmp_path / "other.json").as_uri()})


@pytest.mark.parametrize(
    ("name", "document", "options", "message"),
    [
        ("../up", RUBRIC, {}, "cannot name a schema"),
        ("review_note", RUBRIC, {}, "share the SQL view ann_review_note"),
        ("review-note.history", RUBRIC, {}, "share the SQL view ann_review_note_history"),
        ("x", {"type": "nonsense"}, {}, "not a usable JSON Schema"),
        ("x", [], {}, "must be a JSON object"),
        ("x", {"title": "x" * 2**20}, {}, "limit is 1 MiB"),
        ("x", RUBRIC, {"identity": ["nobody"]}, "no field nobody"),
        ("x", RUBRIC, {"promote": {"grade": "date"}}, "cannot be promoted"),
    ],
    ids=range(8),
)
def test_register_rejects_invalid_input(jp, workspace, name, document, options, message):
    with pytest.raises(InvalidInputError, match=message):
        workspace.schemas.register(name, document, **options)
    assert not (jp.shared / "schemas").exists()
