"""Writes a demo conversation as a Claude Code session, with its subagents."""

import uuid
from collections.abc import Iterator
from pathlib import Path

import orjson

from jp_review.core.exact_json import Json
from jp_review.core.times import format_rfc3339
from jp_review.project import Project
from jp_review.sources.readers.claude_code import encode_directory_name

_ENTRY_INTERVAL_NS = 9 * 10**9


def write_session(project: Project, script: dict[str, Json], start_ns: int) -> str:
    """Write `script` as a session that starts at `start_ns`, and return the session ID."""
    session, root = str(uuid.uuid5(uuid.NAMESPACE_URL, script["title"])), project.workspace.parent
    directory = project.user_directories.claude_code / "projects" / encode_directory_name(root)
    common_fields = {"sessionId": session, "cwd": str(root)}
    title = {"type": "ai-title", "aiTitle": script["title"]}
    records = _iter_records(script["entries"], script["model"], common_fields, start_ns)
    _write_records(directory / f"{session}.jsonl", [*records, title])
    for agent, entries in script.get("subagents", {}).items():
        subagent_fields = common_fields | {"isSidechain": True, "agentId": agent}
        path = directory / session / f"subagents/agent-{agent}.jsonl"
        _write_records(
            path, list(_iter_records(entries, script["model"], subagent_fields, start_ns))
        )
    return session


def _write_records(path: Path, records: list[Json]) -> None:
    """Write `records` to `path` as JSON Lines, creating its directory."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(b"".join(orjson.dumps(record) + b"\n" for record in records))


def _iter_records(
    entries: list[Json], model: str, common_fields: dict[str, Json], start_ns: int
) -> Iterator[Json]:
    """Convert the demo's shorthand `entries` to Claude Code log records."""
    for index, entry in enumerate(entries):
        role, block = _build_content_block(entry, index)
        yield common_fields | {
            "type": role,
            "uuid": f"record-{index}",
            "parentUuid": f"record-{index - 1}" if index else None,
            "timestamp": format_rfc3339(start_ns + index * _ENTRY_INTERVAL_NS),
            "message": {"role": role, "model": model, "content": [block]},
            "toolUseResult": {"agentId": entry.get("subagent")},
        }


def _build_content_block(entry: dict[str, Json], index: int) -> tuple[str, Json]:
    """Return the role and the content block for the script's `entry` at `index`."""
    match entry:
        case {"user": text}:
            return "user", {"type": "text", "text": text}
        case {"call": name, **arguments}:
            call = {"id": f"call-{index}", "name": name, "input": arguments}
            return "assistant", {"type": "tool_use"} | call
        case {"result": text} | {"error": text}:
            result = {"tool_use_id": f"call-{index - 1}", "is_error": "error" in entry}
            return "user", {"type": "tool_result", "content": text} | result
        case _:
            return "assistant", {"type": "text", "text": entry["message"]}
