"""Writes the demo's conversations in the JP and Claude Code formats, with model-labelled notes."""

import base64
import shutil
import tempfile
import tomllib
from collections.abc import Iterator
from pathlib import Path

import orjson

from jp_review.anchors.resolution import build_address
from jp_review.anchors.targets import Target
from jp_review.core.errors import InvalidInputError
from jp_review.core.exact_json import Json
from jp_review.core.ids import compute_hashed_id
from jp_review.core.times import format_naive_utc
from jp_review.demo.claude_code import write_session
from jp_review.demo.eval_runs import write_eval_runs
from jp_review.notes.changes import Import
from jp_review.notes.record import Record
from jp_review.project import Project
from jp_review.sources.catalog import list_conversations, open_conversation
from jp_review.sources.jp.directories import BASE_CONFIG_FILE, EVENTS_FILE, METADATA_FILE
from jp_review.store.note_store import NoteStore
from jp_review.user.directories import UserDirectories
lazy from jp_review.redaction.redactor import RedactionPolicy
lazy from jp_review.store.sharing import share_notes

_SCRIPT_DIRECTORY = Path(__file__).with_name("conversations")
_SECOND_NS = 10**9
_ENTRY_INTERVAL_NS = 9 * _SECOND_NS


def build_demo(directory: Path) -> Project:
    """Create the demo project in `directory`, with isolated user directories inside it."""
    root = directory.resolve() / "demo"
    (root / ".jp").mkdir(parents=True)
    (root / ".jp/.id").write_text("demo0\n")
    project = Project(root, UserDirectories.from_environment().with_root(directory))
    for name, script in load_scripts().items():
        write_conversation(project, name, script)
    return project


def load_scripts() -> dict[str, dict[str, Json]]:
    """Return the conversation scripts by name, which starts with a timestamp in deciseconds."""
    paths = sorted(_SCRIPT_DIRECTORY.glob("*.toml"))
    return {path.stem: tomllib.loads(path.read_text("utf-8")) for path in paths}


def write_demo(directory: str) -> None:
    """Create a persistent demo in `directory`, with all its conversations and notes shared."""
    if Path(directory).exists():
        raise InvalidInputError(
            f"{directory} already exists.", "Name a new directory for the demo."
        )
    with tempfile.TemporaryDirectory(prefix="jp-review-demo-") as scratch:
        project = build_demo(Path(scratch))
        for source in list_conversations(project):
            share_notes(
                NoteStore(source.copy_without_cache()), None, RedactionPolicy(is_enabled=False)
            )
        shutil.copytree(project.workspace, Path(directory, ".jp"))
    shutil.copy(Path(__file__).with_name("judge.py"), directory)
    write_eval_runs(Path(directory, "runs"))
    # Without an ID, each copy has a journal of its own.
    Path(directory, ".jp/.id").unlink()


def write_conversation(project: Project, name: str, script: dict[str, Json]) -> None:
    """Write the conversation and the notes of `script` to `project`."""
    deciseconds = int(name.split("-")[0])
    start_ns = deciseconds * _SECOND_NS // 10
    if script.get("agent") == "claude-code":
        conversation = write_session(project, script, start_ns)
    else:
        conversation = _write_jp_conversation(project, name, script, start_ns)
    source = open_conversation(project, conversation)
    transcript, changes = source.read_transcript(), []
    for index, note in enumerate(script["notes"]):
        target = Target(**note["on"]) if "on" in note else None
        address = build_address(transcript, target.locate_span(transcript)) if target else None
        schema = project.get_schema_registry().resolve_for_writing(
            note.get("schema", "review-note")
        )
        data = schema.with_author(note["data"], note["by"])
        record = Record.from_fields(
            compute_hashed_id(f"{name}{index}".encode()), address, schema.id, data
        )
        if spans := [Target(**item).locate_span(transcript) for item in note.get("evidence", ())]:
            record = record.with_evidence([build_address(transcript, span) for span in spans])
        changes.append(Import(record, target, note["by"], start_ns + (3600 + index) * _SECOND_NS))
    NoteStore(source).save(changes)


def _write_jp_conversation(
    project: Project, name: str, script: dict[str, Json], start_ns: int
) -> str:
    """Write `script` as a JP conversation that starts at `start_ns`, and return its ID."""
    events = [
        {"timestamp": format_naive_utc(start_ns + index * _ENTRY_INTERVAL_NS)} | event
        for index, event in enumerate(_iter_jp_events(script["entries"]))
    ]
    directory = project.workspace / "conversations" / name
    directory.mkdir(parents=True)
    for file_name, value in (
        (EVENTS_FILE, events),
        (METADATA_FILE, {"title": script["title"], "last_activated_at": events[-1]["timestamp"]}),
        (BASE_CONFIG_FILE, _build_model_config(script["model"])),
    ):
        options = orjson.OPT_INDENT_2 | orjson.OPT_APPEND_NEWLINE
        (directory / file_name).write_bytes(orjson.dumps(value, option=options))
    return name.split("-")[0]


def _iter_jp_events(entries: list[dict[str, Json]]) -> Iterator[dict[str, Json]]:
    """Convert the demo's shorthand `entries` to JP events. Unknown ones pass unchanged."""
    pending_call_ids: list[str] = []
    for index, entry in enumerate(entries):
        match entry:
            case {"user": text}:
                yield {"type": "turn_start"}
                yield {"type": "chat_request", "content": text}
            case {"message": _} | {"reasoning": _}:
                yield {"type": "chat_response"} | entry
            case {"call": name, **arguments}:
                pending_call_ids.append(f"call_{index:03}")
                encoded = {key: _encode_base64(value) for key, value in arguments.items()}
                yield {
                    "type": "tool_call_request",
                    "id": pending_call_ids[-1],
                    "name": name,
                    "arguments": encoded,
                }
            case {"result": text} | {"error": text}:
                response = {
                    "id": pending_call_ids.pop(0),
                    "content": _encode_base64(text),
                    "is_error": "error" in entry,
                }
                yield {"type": "tool_call_response"} | response
            case {"model": model}:
                yield {"type": "config_delta", "delta": _build_model_config(model)}
            case _:
                yield entry


def _build_model_config(name: str) -> dict[str, Json]:
    return {"assistant": {"model": {"id": {"provider": "demo", "name": name}}}}


def _encode_base64(value: Json) -> Json:
    """Return a string as Base64, and any other value unchanged."""
    return base64.b64encode(value.encode()).decode() if isinstance(value, str) else value
