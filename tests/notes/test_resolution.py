"""Which version of a note is visible, for each combination of checkout, local copy and journal."""

import pytest

from jp_review.notes.history import HistoryLine
from jp_review.notes.record import Record
from jp_review.notes.resolution import NoteInputs, resolve_note

V1, V2 = (Record.from_fields("a", None, "urn:any", version) for version in (1, 2))
ADD = HistoryLine(1000, "me", "add", "a", None, V1, shared=True)
EDIT = HistoryLine(2000, "me", "edit", "a", V1, V2, shared=True)
REMOVE = HistoryLine(3000, "me", "remove", "a", V1, None, shared=True)
DISMISS = HistoryLine(3000, "me", "dismiss", "a", V1, None)
PURGE = HistoryLine(3000, "me", "purge", "a", shared=True)
SEEN = HistoryLine(3000, None, "seen", "a", shared=True)
WITHDRAW = HistoryLine(3000, "me", "withdraw", "a", None, V1)
PRIVATE_ADD = HistoryLine(1000, "me", "add", "a", None, V1)
PRIVATE_EDIT = HistoryLine(2000, "me", "edit", "a", V1, V2)

# A copy is a record and history lines. A checkout of None lacks the conversation.
EMPTY, ADDED, EDITED = (None, []), (V1, [ADD]), (V2, [ADD, EDIT])

# Name: (checkout, local copy, journal, expected status, expected version).
CASES = {
    "own shared note": (ADDED, ADDED, [ADD], "shared", V1),
    "teammate's note": (ADDED, EMPTY, [], "shared", V1),
    "teammate's edit": (EDITED, ADDED, [ADD], "shared", V2),
    "teammate's removal": ((None, [ADD, REMOVE]), ADDED, [ADD], "absent", None),
    "record without history": ((V1, []), EMPTY, [], "shared", V1),
    "manual edit in checkout": ((V2, [ADD]), ADDED, [ADD], "shared", V2),
    "manual edit of mirror": (ADDED, (V2, [ADD]), [ADD], "shared", V1),
    "own edit on another branch": (ADDED, EDITED, [ADD, EDIT], "shared", V1),
    "own removal on another branch": (ADDED, EMPTY, [ADD, REMOVE], "shared", V1),
    "own note on another branch": (EMPTY, EDITED, [ADD, EDIT], "set_aside", V2),
    "teammate's note on another branch": (EMPTY, ADDED, [], "absent", None),
    "manual note on another branch": (EMPTY, (V1, []), [SEEN], "absent", None),
    "dismissed": (EMPTY, ADDED, [ADD, DISMISS], "absent", None),
    "private note": (EMPTY, EMPTY, [PRIVATE_ADD, PRIVATE_EDIT], "private", V2),
    "manual note in local copy": (EMPTY, (V1, []), [], "private", V1),
    "withdrawn": (EMPTY, EMPTY, [ADD, WITHDRAW], "private", V1),
    "no checkout, shared note": (None, ADDED, [ADD, EDIT], "shared", V1),
    "no checkout, own shared note missing": (None, EMPTY, [ADD], "set_aside", V1),
    "no checkout, private note": (None, (V1, [PRIVATE_ADD]), [PRIVATE_ADD], "private", V1),
    "no checkout, manual edit": (None, (V2, [PRIVATE_ADD]), [PRIVATE_ADD], "private", V2),
    "purged in checkout": ((None, [PURGE]), ADDED, [ADD], "purged", None),
    "purged, then merged back": ((V2, [EDIT, PURGE]), EMPTY, [], "purged", None),
    "purged in another checkout": (ADDED, EMPTY, [PURGE], "shared", V1),
}


@pytest.mark.parametrize(
    ("checkout", "local", "journal", "status", "version"), CASES.values(), ids=CASES
)
def test_resolve_note(checkout, local, journal, status, version):
    state = resolve_note(
        NoteInputs("a", checkout is not None, *(checkout or EMPTY), *local, journal)
    )
    assert state.record == (version if status in ("shared", "private") else None)
    assert state.set_aside == (version if status == "set_aside" else None)
    if version is not None:
        assert state.is_private == (status == "private")
    assert state.is_purged == (status == "purged")


def test_unreadable_note_is_neither_visible_nor_set_aside():
    state = resolve_note(NoteInputs("a", True, journal_lines=[ADD], is_unreadable=True))
    assert (state.record, state.set_aside) == (None, None)


def test_split_note_in_local_copy_is_not_private():
    state = resolve_note(NoteInputs("a", True, local_record=V1, was_split_off=True))
    assert (state.record, state.is_private) == (None, False)


def test_record_without_history_is_dated_by_local_modification_time():
    state = resolve_note(NoteInputs("a", False, local_record=V1), local_modified_at=5000)
    assert state.local_only_lines == [HistoryLine(5000, None, "found", "a", None, V1)]
