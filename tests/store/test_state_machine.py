"""Random sequences of saves and of the operations of JP, git and a teammate on the same files."""

import itertools
import json
import os
import shutil
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from jp_review import ConflictError, Filter, NotFoundError, Target, Workspace
from jp_review.project import Project
from jp_review.user.directories import UserDirectories
from tests.support.git import commit_all, open_as_teammate, run_git
from tests.support.jp import (
    JP_FILES,
    FakeJp,
    FakeJpConversation,
    add_timestamps,
    make_assistant_message,
    make_config_delta,
    make_tool_result,
    make_turn_start,
    make_user_message,
    read_directory_tree,
)

indexes = st.integers(0, 50)
requires_checkout = precondition(lambda self: self.has_checkout)


def pick_item(items, index):
    return sorted(items)[index % len(items)]


def read_stored_items(checkout):
    """Return the records and history lines in the files of `checkout`, by note ID."""
    items_by_id = {}
    for path in sorted((checkout / ".jp").rglob("annotations*")):
        data = path.read_bytes()
        items = map(json.loads, data.splitlines()) if path.suffix == ".jsonl" else json.loads(data)
        for item in items:
            items_by_id.setdefault(item["id"], []).append((path, item))
    return items_by_id


class ReviewMachine(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.directory = Path(tempfile.mkdtemp())
        self.user_dirs = UserDirectories.from_environment().with_root(self.directory / "me")
        first = FakeJp(self.directory / "project", self.user_dirs.jp_data)
        self.chat = first.create_conversation(
            [
                make_config_delta({}),
                make_user_message("entry 0: red, red"),
                make_assistant_message("entry 1: red, red"),
            ]
        )
        run_git(first.project, "init", "-q", "-b", "main")
        self.open_workspace().git_setup()
        commit_all(first.project)
        run_git(first.project, "worktree", "add", "-qb", "second", self.directory / "second")
        run_git(self.directory, "clone", "-q", first.project, "clone")
        self.teammate = open_as_teammate(self.directory / "clone")
        self.other_chat = FakeJpConversation(
            FakeJp(self.directory / "second", self.user_dirs.jp_data), self.chat.number
        )
        self.serial = itertools.count(2)
        self.long_running = self.conversation
        self.texts, self.expected_ids, self.private_ids = {}, set(), set()

    def teardown(self):
        shutil.rmtree(self.directory)

    @property
    def project(self):
        return self.chat.jp.project

    @property
    def has_checkout(self):
        return self.chat.shared is not None

    @property
    def duplicates(self):
        kept, copies = self.chat.shared, self.chat.list_copies(self.chat.jp.shared)
        return [path for path in copies if path != kept and path.parent == kept.parent]

    def open_workspace(self, project=None):
        return Workspace(Project(project or self.project, self.user_dirs, "me"))

    @property
    def conversation(self):
        return self.open_workspace().conversation(self.chat.id)

    def list_existing_ids(self):
        return {
            n.id
            for note_filter in (None, Filter(detached=True))
            for n in self.conversation.notes(note_filter)
        }

    def read_all_data(self):
        filters = Filter(), Filter(detached=True), Filter(set_aside=True)
        return {
            note.id: note.data
            for note_filter in filters
            for note in self.conversation.notes(note_filter)
        }

    def read_jp_files(self):
        return {
            path: (data, path.stat().st_mtime_ns)
            for path, data in read_directory_tree(self.project / ".jp", self.chat.jp.local).items()
            if path.name in JP_FILES
        }

    @contextmanager
    def assert_isolated_save(self, *changed_ids):
        """Assert that JP's files, the other worktree, and notes not in `changed_ids` stay equal."""
        changed_ids, before, jp_files = (
            set(changed_ids),
            read_stored_items(self.project),
            self.read_jp_files(),
        )
        # A save also imports the notes of a duplicate directory.
        changed_ids |= {
            name
            for name, items in before.items()
            if any(path.parent in self.duplicates for path, _ in items)
        }
        other_worktree_files = read_directory_tree(self.other_chat.jp.shared)
        yield changed_ids
        after = read_stored_items(self.project)
        assert {
            i for i in before.keys() | after.keys() if before.get(i) != after.get(i)
        } <= changed_ids
        assert (self.read_jp_files(), read_directory_tree(self.other_chat.jp.shared)) == (
            jp_files,
            other_worktree_files,
        )

    @rule(index=indexes, anchored=st.booleans())
    def add_note(self, index, anchored):
        entries = [entry for entry in self.conversation.entries() if entry.text.startswith("entry")]
        entry, name = entries[-1 - index % len(entries)], f"n{next(self.serial)}"
        target = Target(entry=f"@{entry.position}", quote="red", occurrence=2) if anchored else None
        is_in_checkout = self.has_checkout and (
            not anchored or entry.text in (self.chat.shared / "events.json").read_text()
        )
        data = {"note": f"<{name}>", "tags": [f"kind{index % 3}"]}
        with self.assert_isolated_save(name):
            note = self.conversation.add(data, target, id=name)
        assert note.private != is_in_checkout
        self.texts[name] = entry.text if anchored else None
        self.expected_ids.add(name)
        self.private_ids |= set() if is_in_checkout else {name}

    @rule(index=indexes)
    def edit_note(self, index):
        if existing := self.list_existing_ids():
            name = pick_item(existing, index)
            text = f"<{name}> {next(self.serial)}"
            with self.assert_isolated_save(name):
                assert self.conversation.edit(name, data={"note": text}).data == {"note": text}

    @rule(index=indexes)
    def rename_tag(self, index):
        before = self.read_all_data()
        if tags := {tag for data in before.values() for tag in data.get("tags", ())}:
            old, new = pick_item(tags, index), f"tag{next(self.serial)}"
            changed_ids = {i for i in self.list_existing_ids() if old in before[i].get("tags", ())}
            with self.assert_isolated_save(*changed_ids):
                assert self.open_workspace().rename_tag(old, new) == len(changed_ids)
            assert self.read_all_data() == before | {
                i: before[i] | {"tags": [new]} for i in changed_ids
            }

    @precondition(lambda self: self.expected_ids)
    @rule(index=indexes, purge=st.booleans())
    def remove_note(self, index, purge):
        name = pick_item(self.expected_ids, index)
        with self.assert_isolated_save(name) as changed_ids:
            # A purge also changes the notes that a merge has split from the note.
            versions = self.conversation.notes(Filter(history=True))
            changed_ids |= {note.id for note in versions if f"<{name}>" in str(note.data)}
            self.conversation.remove(name, purge=purge)
        self.expected_ids.remove(name)
        assert name not in self.list_existing_ids()
        if purge:
            files = read_directory_tree(self.project / ".jp", self.directory / "me")
            assert [path for path, data in files.items() if f"<{name}>".encode() in data] == []

    @rule(index=indexes)
    def restore_set_aside_note(self, index):
        if set_aside_ids := [note.id for note in self.conversation.notes(Filter(set_aside=True))]:
            with self.assert_isolated_save(name := pick_item(set_aside_ids, index)):
                self.conversation.restore(name)
            assert name in self.list_existing_ids()

    @precondition(lambda self: self.private_ids & self.expected_ids)
    @rule(index=indexes)
    def share_note(self, index):
        name = pick_item(self.private_ids & self.expected_ids, index)
        with self.assert_isolated_save(name), suppress(ConflictError, NotFoundError):
            (note,) = self.conversation.share(name)
            self.private_ids.remove(name)
            assert [
                item.get("after", item)["data"] for _, item in read_stored_items(self.project)[name]
            ] == [note.data] * 2

    @rule()
    def switch_worktree(self):
        self.chat, self.other_chat = self.other_chat, self.chat

    @rule()
    def commit_changes(self):
        commit_all(self.project)

    @rule(index=indexes, is_new=st.booleans())
    def switch_branch(self, index, is_new):
        commit_all(self.project)
        branches = run_git(self.project, "branch", "--format=%(refname:short)").split()
        arguments = (
            ["-c", f"b{next(self.serial)}", "HEAD~"] if is_new else [pick_item(branches, index)]
        )
        run_git(self.project, "switch", *arguments, check=False)

    @rule(command=st.sampled_from(["reset --hard", "reset --hard HEAD~", "stash -u", "stash"]))
    def discard_changes(self, command):
        run_git(self.project, *command.split(), check=False)

    @rule(revision=st.sampled_from(["HEAD", "HEAD~"]))
    def run_git_revert(self, revision):
        commit_all(self.project)
        # Not the first commit, which would take the whole workspace with it.
        if run_git(self.project, "rev-list", "--min-parents=1", revision, check=False):
            self.run_or_abort("revert", "--no-edit", revision)

    @rule()
    def pop_stash(self):
        commit_all(self.project)
        self.run_or_abort("stash", "pop")

    @rule(index=indexes, command=st.sampled_from(["merge", "rebase"]))
    def merge_or_rebase(self, index, command):
        commit_all(self.project)
        branches = run_git(self.project, "branch", "--format=%(refname:short)").split()
        self.run_or_abort(command, pick_item(branches, index))

    def run_or_abort(self, *command):
        """Run the git `command`, and abort it if JP's own files conflict."""
        run_git(self.project, "-c", "core.editor=true", *command, check=False)
        if run_git(self.project, "ls-files", "--unmerged"):
            run_git(self.project, command[0], "--abort", check=False)
            run_git(self.project, "reset", "--hard")

    @requires_checkout
    @rule(index=indexes, edits=st.booleans(), strategy=st.sampled_from(["--rebase", "--no-rebase"]))
    def pull_teammate_change(self, index, edits, strategy):
        commit_all(self.project)
        run_git(self.teammate.path, "fetch", "-q", self.project, "HEAD")
        run_git(self.teammate.path, "reset", "-q", "--hard", "FETCH_HEAD")
        teammate_conversation = self.teammate.conversation(self.chat.id)
        if edits and (notes := teammate_conversation.notes()):
            name = pick_item([note.id for note in notes], index)
            text = f"<{name}> theirs {next(self.serial)}"
            # An edit of the tags alone merges with my edit of the text.
            teammate_conversation.edit(
                name, merge={"tags": ["theirs"]} | ({"note": text} if index % 2 else {})
            )
        else:
            teammate_conversation.add({"note": "theirs"}, id=f"t{next(self.serial)}")
        commit_all(self.teammate.path)
        self.edit_note(index)
        commit_all(self.project)
        self.run_or_abort("pull", strategy, self.teammate.path, "main")

    @rule(local_only=st.booleans())
    def append_entries(self, local_only):
        serial = next(self.serial)
        entries = add_timestamps(
            [make_assistant_message(f"entry {serial}: red, red"), make_tool_result("no partner")],
            10 * serial,
        )
        self.chat.write_events(
            self.chat.events + entries, [self.chat.local] if local_only else None
        )

    @rule(is_new=st.booleans())
    def save_as_jp(self, is_new):
        self.chat.save_as_new_jp() if is_new else self.chat.save_as_old_jp()

    @rule()
    def run_jp_repair(self):
        dropped = ("config_delta", "tool_call_response")
        kept = [entry for entry in self.chat.events if entry["type"] not in dropped]
        self.chat.write_events(
            kept
            if kept[0]["type"] == "turn_start"
            else add_timestamps([make_turn_start()], -9) + kept
        )

    @rule(archive=st.booleans())
    def move_directory(self, archive):
        self.chat.jp.move_broken_to_trash()
        self.chat.toggle_archive() if archive else self.chat.set_title(f"Title {next(self.serial)}")

    @requires_checkout
    @rule()
    def run_jp_edit(self):
        self.chat.replace_local_copy()

    @rule()
    def toggle_privacy(self):
        self.chat.jp.move_broken_to_trash()
        self.chat.make_private() if self.has_checkout else self.chat.make_shared()

    @invariant()
    def check_notes_keep_targets(self):
        conversation = self.conversation
        texts = [entry.text for entry in conversation.entries()]
        filters = Filter(), Filter(detached=True), Filter(set_aside=True)
        notes = {
            note.id: note for note_filter in filters for note in conversation.notes(note_filter)
        }
        assert self.expected_ids <= notes.keys()
        for name in self.expected_ids:
            note, text = notes[name], self.texts[name]
            assert note.private == (name in self.private_ids)
            if text in texts:
                assert (texts[note.span.start.entry], note.span.end.offset) == (text, len(text))
            else:
                assert note.span is None

    @invariant()
    def check_incremental_load_equals_full_load(self):
        fresh = self.open_workspace(self.directory / "project").conversation(self.chat.id)
        actual, expected = (
            [
                (note.to_json(), note.changed_at, note.span)
                for note in conversation.notes(Filter(history=True))
            ]
            for conversation in (self.long_running, fresh)
        )
        assert actual == expected

    @invariant()
    def check_checkout_has_only_shared_notes(self):
        stored_items = read_stored_items(self.project)
        assert not self.private_ids & (
            stored_items.keys() | read_stored_items(self.other_chat.jp.project).keys()
        )
        if self.has_checkout:
            checkout_items = {
                name: [item for path, item in items if path.parent == self.chat.shared]
                for name, items in stored_items.items()
            }
            in_files = {
                name
                for name, items in checkout_items.items()
                if any("data" in item for item in items)
                and not any(item.get("op") == "purge" for item in items)
            }
            in_duplicates = {
                name
                for name, items in stored_items.items()
                if any(path.parent in self.duplicates for path, _ in items)
            }
            assert (
                self.list_existing_ids() - self.private_ids - in_duplicates
                == in_files - in_duplicates
            )


TestReviewMachine = ReviewMachine.TestCase
TestReviewMachine.settings = settings(
    max_examples=int(os.environ.get("STATE_MACHINE_RUNS", "15")),
    stateful_step_count=40,
    phases=[Phase.generate],
)
