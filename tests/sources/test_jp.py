import os
import shutil

import pytest

from jp_review import InvalidInputError, StorageError, Target, Workspace
from jp_review.project import Project
from jp_review.sources import catalog
from jp_review.sources.jp.directories import StorageRoots
from jp_review.user.directories import UserDirectories
from tests.support.jp import make_assistant_message


def test_jp_data_directory_follows_environment(monkeypatch, own_user):
    assert UserDirectories.from_environment().jp_data == own_user / "data/jp"
    monkeypatch.setenv("XDG_DATA_HOME", "relative")
    monkeypatch.setenv("JP_USER_DATA_DIR", "")
    assert UserDirectories.from_environment().jp_data.is_relative_to(own_user)
    monkeypatch.setenv("JP_USER_DATA_DIR", str(own_user / "chosen"))
    assert UserDirectories.from_environment().jp_data == own_user / "chosen"


def test_local_root_prefers_project_name_then_newest(jp):
    for age, name in enumerate(["abcde", "other-abcde", "xabcde"]):
        (jp.local.parent / name).mkdir()
        os.utime(jp.local.parent / name, (4e9 + age, 4e9 + age))
    assert StorageRoots(Project(jp.project)).find_local_root() == jp.local
    shutil.rmtree(jp.local)
    assert StorageRoots(Project(jp.project)).find_local_root().name == "other-abcde"


def test_listing_includes_both_roots_and_archive_but_not_trash(jp, workspace):
    jp.create_conversation(title="both")
    jp.create_conversation(title="private", where=["local"])
    jp.create_conversation(title="theirs", where=["shared"])
    jp.create_conversation(title="old").toggle_archive()
    (jp.shared / "conversations/.trash/17000000099").mkdir(parents=True)
    listed = [(c.title, c.is_private) for c in workspace.conversations()]
    assert listed == [("theirs", False), ("private", True), ("both", False)]
    assert [c.title for c in workspace.conversations(archived=True)] == ["old"]


def test_events_are_read_from_newest_copy_and_tie_prefers_local(chat, conversation):
    chat.append_events(make_assistant_message("only shared"), directories=[chat.shared])
    for directory in chat.directories:
        for path in directory.iterdir():
            os.utime(path, (1e9, 1e9))
    assert conversation.entries()[-1].text != "only shared"
    os.utime(chat.shared / "base_config.json", (2e9, 2e9))
    assert conversation.entries()[-1].text == "only shared"


def test_open_conversation_by_id_title_link_and_path(jp, chat, monkeypatch):
    newer = jp.create_conversation(title="Empty rooms")
    monkeypatch.chdir(chat.shared)
    names = [
        chat.id,
        str(chat.number),
        "TABLES",
        f"jp://{chat.id}#x",
        ".",
        str(chat.local / "events.json"),
    ]
    assert {Workspace().conversation(name).id for name in names} == {chat.id}
    assert Workspace().conversation("last").id == newer.id
    with pytest.raises(InvalidInputError, match="2 conversations match"):
        Workspace().conversation("empty")


def test_standalone_directory_stores_notes_without_schemas(chat, tmp_path):
    directory = shutil.copytree(chat.shared, tmp_path / "alone/copy")
    conversation = Workspace(directory).conversation(directory)
    conversation.add({"verdict": "keep"}, Target(quote="zebra"))
    assert [note.quote for note in conversation.notes()] == ["zebra"]
    assert list((tmp_path / "alone").iterdir()) == [directory]
    assert Workspace(directory).conversations() == []


def test_read_writes_nothing_and_save_does_not_create_local_root(jp, workspace):
    chat = jp.create_conversation(where=["shared"])
    shutil.rmtree(jp.local.parent)
    before = jp.read_files()
    conversation = workspace.conversation(chat.id)
    assert (conversation.notes(), workspace.check(), workspace.stats()) == ([], [], [])
    assert jp.read_files() == before
    conversation.add({"verdict": "keep"}, Target(entry="@2"))
    assert not jp.local.parent.exists()


def test_read_rejects_oversized_events_file(chat, conversation):
    os.truncate(chat.local / "events.json", 2**30 + 1)
    with pytest.raises(InvalidInputError, match="limit is 1 GiB"):
        conversation.entries()


def test_save_rejects_symlinked_annotation_file(chat, conversation, tmp_path):
    (tmp_path / "secret").write_text("key\n")
    (chat.shared / "annotations.history.jsonl").symlink_to(tmp_path / "secret")
    with pytest.raises(StorageError, match="symbolic link"):
        conversation.add({"verdict": "keep"})


def test_listing_note_sources_keeps_journal_of_deleted_conversation(jp, chat, conversation):
    conversation.add({"verdict": "keep"})
    project = Project(jp.project)
    catalog.drop_deleted_journals(project)
    chat.delete_directories()
    assert chat.id not in [source.id for source in catalog.list_note_sources(project)]
    assert (project.journal_directory / chat.id).exists()
    catalog.drop_deleted_journals(project)
    assert not (project.journal_directory / chat.id).exists()
