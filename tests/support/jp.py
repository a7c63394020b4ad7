"""A fake JP that writes conversations and performs JP's file operations on them."""

import base64
import itertools
import json
import shutil
from datetime import datetime, timedelta

from jp_review.core.ids import generate_random_id
from jp_review.sources.jp.blocks import EventBlock
from jp_review.sources.jp.events import JpTranscript

JP_FILES = ("events.json", "metadata.json", "base_config.json")


def encode_base64(text):
    return base64.b64encode(text.encode()).decode()


def make_turn_start():
    return {"type": "turn_start"}


def make_user_message(text):
    return {"type": "chat_request", "content": text}


def make_assistant_message(text):
    return {"type": "chat_response", "message": text}


def make_reasoning(text):
    return {"type": "chat_response", "reasoning": text}


def make_tool_call(name="run", id="c1", **arguments):
    encoded = {k: encode_base64(v) if isinstance(v, str) else v for k, v in arguments.items()}
    return {"type": "tool_call_request", "id": id, "name": name, "arguments": encoded}


def make_tool_result(text, id="c1", error=False):
    return {
        "type": "tool_call_response",
        "id": id,
        "content": encode_base64(text),
        "is_error": error,
    }


def make_model_config(name, provider="test"):
    return {"assistant": {"model": {"id": {"provider": provider, "name": name}}}}


def make_config_delta(settings):
    return {"type": "config_delta", "delta": settings}


SAMPLE_ENTRIES = [
    make_turn_start(),
    make_user_message("Does it handle empty tables now?"),
    make_reasoning("I should run the tests first."),
    make_tool_call("cargo_test", package="parser", filter="tables"),
    make_tool_result("39 passed, 2 ignored\nfinished in 0.4s"),
    make_assistant_message(
        "Yes: all tests pass. The fix is a single line.\n\nIt is a red door and a red car."
    ),
    make_turn_start(),
    make_user_message("Show me the failure."),
    make_tool_call("fs_modify_file", id="c2", path="src/table.rs"),
    make_tool_result("No such pattern: zebra", id="c2", error=True),
    make_assistant_message("That did not work."),
]


def add_timestamps(entries, start=0):
    """Return `entries` with timestamps one second apart, offset by `start` seconds."""
    clock = (datetime(2026, 4, 10, 17) + timedelta(seconds=start + n) for n in itertools.count())
    return [{"timestamp": f"{time}.5"} | entry for entry, time in zip(entries, clock, strict=False)]


def encode_json(value):
    return (json.dumps(value, indent=2, ensure_ascii=False) + "\n").encode()


def build_transcript(*entries):
    return JpTranscript([EventBlock.from_bytes(encode_json(add_timestamps(entries)))])


def write_atomically(path, data):
    """Write `data` to `path` atomically, as JP does."""
    temporary = path.with_name(path.name + ".tmp")
    temporary.write_bytes(data)
    temporary.replace(path)


def read_directory_tree(*directories):
    """Return the bytes of every file under `directories`, by path."""
    return {
        p: p.read_bytes() for directory in directories for p in directory.rglob("*") if p.is_file()
    }


class FakeJp:
    """A JP workspace, with its `shared` root in the checkout and its user-`local` root."""

    def __init__(self, project, data, workspace_id="abcde"):
        self.project, self.shared = project, project / ".jp"
        self.local = data / "workspace" / f"project-{workspace_id}"
        for root in (self.shared, self.local):
            (root / "conversations").mkdir(parents=True, exist_ok=True)
        (self.shared / ".id").write_text(f"DO NOT EDIT\n{workspace_id}\n")
        self._numbers = itertools.count(17000000000)

    def create_conversation(
        self, entries=SAMPLE_ENTRIES, title="Empty tables", where=("local", "shared"), **metadata
    ):
        """Create a conversation in each of the roots that `where` names."""
        chat = FakeJpConversation(self, next(self._numbers))
        active = datetime(2026, 4, 10) + timedelta(minutes=chat.number % 10**6)
        for root in where:
            directory = getattr(self, root) / "conversations" / f"{chat.number}-chat"
            directory.mkdir(parents=True)
            fields = {"title": title, "last_activated_at": f"{active}.0"} | metadata
            (directory / "metadata.json").write_bytes(encode_json(fields))
            (directory / "base_config.json").write_bytes(encode_json(make_model_config("one")))
        chat.write_events(add_timestamps(entries))
        return chat

    def move_broken_to_trash(self):
        """Move directories without `events.json` to the trash, as JP does at startup."""
        parent = self.shared / "conversations"
        for directory in (*sorted(parent.glob("[0-9]*")), *sorted(parent.glob(".archive/[0-9]*"))):
            if not (directory / "events.json").exists():
                (parent / ".trash").mkdir(exist_ok=True)
                directory.rename(parent / ".trash" / f"{directory.name}-{generate_random_id()}")

    def read_files(self):
        return read_directory_tree(self.shared, self.local)


class FakeJpConversation:
    """A conversation in a fake JP workspace."""

    def __init__(self, jp, number):
        self.jp, self.number, self.id = jp, number, f"jp-c{number}"
        self._clock = 100_000

    def list_copies(self, root):
        patterns = (f"conversations/{self.number}*", f"conversations/.archive/{self.number}*")
        paths = [path for pattern in patterns for path in sorted(root.glob(pattern))]
        return [path for path in paths if (path / "metadata.json").exists()]

    def _format_name(self, title):
        return f"{self.number}-{title.lower().replace(' ', '-')}"

    def _find_directory(self, root):
        """Return the copy in `root`. Of two, JP keeps the one that is named after the title."""
        copies = self.list_copies(root)
        siblings = [path for path in copies if path.parent == copies[0].parent]
        if len(siblings) > 1:
            all_copies = self.list_copies(self.jp.local) + self.list_copies(self.jp.shared)
            paths = (path / "metadata.json" for path in all_copies)
            newest = max(paths, key=lambda path: path.stat().st_mtime_ns)
            name = self._format_name(json.loads(newest.read_bytes())["title"])
            siblings.sort(key=lambda path: path.name != name)
        return next(iter(siblings), None)

    def _delete_duplicates(self, directories):
        """Delete the siblings of `directories` that have this ID, as JP does on a save."""
        for kept in directories:
            for path in set(kept.parent.glob(f"{self.number}*")) - {kept}:
                shutil.rmtree(path)

    @property
    def local(self):
        return self._find_directory(self.jp.local)

    @property
    def shared(self):
        return self._find_directory(self.jp.shared)

    @property
    def directories(self):
        return [directory for directory in (self.local, self.shared) if directory]

    @property
    def events(self):
        newest = max(
            self.directories, key=lambda directory: (directory / "events.json").stat().st_mtime_ns
        )
        return json.loads((newest / "events.json").read_bytes())

    def write_events(self, events, directories=None):
        directories = directories or self.directories
        self._delete_duplicates(directories)
        for directory in directories:
            write_atomically(directory / "events.json", encode_json(events))

    def append_events(self, *entries, directories=None):
        self._clock += len(entries)
        self.write_events(
            self.events + add_timestamps(entries, self._clock - len(entries)), directories
        )

    def replace_text(self, old, new):
        self.write_events(json.loads(json.dumps(self.events).replace(old, new)))

    def save_as_old_jp(self):
        """Rewrite the events without event IDs."""
        self.write_events(
            [{k: v for k, v in entry.items() if k != "event_id"} for entry in self.events]
        )

    def save_as_new_jp(self):
        """Rewrite the events, replacing missing and duplicate event IDs."""
        events, seen = self.events, set()
        for entry in events:
            if not entry.get("event_id") or entry["event_id"] in seen:
                entry["event_id"] = generate_random_id()
            seen.add(entry["event_id"])
        self.write_events(events)

    def set_title(self, title):
        self._delete_duplicates(self.directories)
        for directory in self.directories:
            metadata = json.loads((directory / "metadata.json").read_bytes())
            write_atomically(directory / "metadata.json", encode_json(metadata | {"title": title}))
            directory.rename(directory.with_name(self._format_name(title)))

    def toggle_archive(self):
        self._delete_duplicates(self.directories)
        for directory in self.directories:
            is_archived = directory.parent.name == ".archive"
            parent = directory.parent.parent if is_archived else directory.parent / ".archive"
            parent.mkdir(exist_ok=True)
            shutil.rmtree(parent / directory.name, ignore_errors=True)
            directory.rename(parent / directory.name)

    def replace_local_copy(self):
        """Replace the user-local copy with the shared one, as `jp conversation edit` does."""
        local = self.local
        shutil.rmtree(local)
        shutil.copytree(self.shared, local)

    def make_private(self):
        if self.local is None:
            self._copy_directory(self.shared, self.jp.shared, self.jp.local)
        for path in self.list_copies(self.jp.shared):
            shutil.rmtree(path)

    def make_shared(self):
        self._copy_directory(self.local, self.jp.local, self.jp.shared)

    def _copy_directory(self, directory, root, other_root):
        target = other_root / directory.relative_to(root)
        target.mkdir(parents=True)
        for name in JP_FILES:
            shutil.copy(directory / name, target / name)

    def delete_directories(self):
        for directory in self.directories:
            shutil.rmtree(directory)

    def read_records(self, directory=None, name="annotations.json"):
        path = (directory or self.directories[-1]) / name
        return json.loads(path.read_bytes()) if path.exists() else []

    def write_records(self, records, directories=None, name="annotations.json"):
        for directory in directories or self.directories:
            (directory / name).write_bytes(encode_json(records))

    def read_history(self, directory=None):
        path = (directory or self.directories[-1]) / "annotations.history.jsonl"
        return (
            [json.loads(line) for line in path.read_bytes().splitlines()] if path.exists() else []
        )
