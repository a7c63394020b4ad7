import io

import pytest

from jp_review import InvalidInputError, Target


def test_arguments_accept_numbers_hits_targets_and_streams(chat, conversation, workspace):
    (hit,) = workspace.conversation(chat.number).grep("zebra")
    assert conversation.add({"note": "x"}, hit).quote == "zebra"
    assert conversation.text_at(Target(quote="the failure", turn=2)) == "the failure"
    workspace.export("markdown", output := io.BytesIO(), of="last")
    assert b"zebra" in output.getvalue()


@pytest.mark.parametrize(
    "invalid_call",
    [
        lambda conversation: Target(entry=3),
        lambda conversation: Target(range=("@2", "@4")),
        lambda conversation: conversation.add({"note": "x"}, {"quote": "zebra"}),
        lambda conversation: conversation.notes({"schema": "review-note"}),
        lambda conversation: conversation.text_at(Target(range="2026-05-29..2026-05-30")),
    ],
)
def test_wrong_argument_type_raises_invalid_input_error(conversation, invalid_call):
    with pytest.raises(InvalidInputError):
        invalid_call(conversation)


def test_listed_row_can_be_added_after_jp_replaces_event_ids(chat, conversation, workspace):
    chat.save_as_new_jp()
    row = conversation.add({"note": "x"}, Target(quote="zebra")).to_json()
    chat.save_as_old_jp()
    assert [note.quote for note in workspace.add_batch([row | {"id": "again"}])] == ["zebra"]
