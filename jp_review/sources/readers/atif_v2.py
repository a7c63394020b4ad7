"""Converts the records of ATIF 2, as trajectories or as events, to documents of ATIF 1."""

from collections.abc import Iterable
from pathlib import Path

lazy from atif import codec, consolidation, errors

from jp_review.core import exact_json
from jp_review.core.errors import InvalidInputError
from jp_review.core.exact_json import Json
from jp_review.core.pointers import get_nested
from jp_review.core.text import format_single_line
from jp_review.sources.readers.attributes import omit_keys
from jp_review.sources.readers.log_files import decode_json

_BOOKKEEPING_TYPES = ("meta", "session")
_STRUCTURAL_KEYS = (
    "session_id", "trajectory_id", "steps", "subagent_trajectories", "continued_trajectory_ref",
)  # fmt: skip
_STATUSES = {"rejected": "declined", "denied": "declined", "cancelled": "cancelled"}

Document = dict[str, Json]


def is_header(row: Json) -> bool:
    """Return whether `row` is the header record of an ATIF 2 stream."""
    return str(get_nested(row, "meta", "schema_version")).startswith("ATIF-v2")


def convert_records(path: Path, rows: Iterable[Json], problems: list[str]) -> list[Document]:
    """Return the top-level trajectories, each with its subagents embedded."""
    records = list(rows)
    if get_nested(records[0], "meta", "document_type") == "events":
        records = _consolidate_events(path, records, problems)
    documents: dict[Json, Document] = {}
    parents: dict[Json, Json] = {}
    for number, record in enumerate(records, 1):
        record_type, trajectory_id = get_nested(record, "type"), get_nested(record, "trajectory_id")
        if record_type not in ("trajectory", "step"):
            if record_type not in _BOOKKEEPING_TYPES:
                problems.append(f"{path}, record {number} is skipped: its type is {record_type!r}.")
            continue
        document = documents.setdefault(
            trajectory_id,
            {"session_id": record.get("session_id"), "trajectory_id": trajectory_id, "steps": []},
        )
        if record_type == "step":
            document["steps"].append(_convert_step(record["step"]))
            continue
        trajectory = record["trajectory"]
        document |= omit_keys(trajectory, _STRUCTURAL_KEYS)
        agent = trajectory.get("agent") or {}
        document["agent"] = agent | {"model_name": get_nested(agent, "model", "name")}
        document["is_delegated"] = trajectory.get("parent_reason") == "subagent"
        if (
            parent := trajectory.get("parent_trajectory_id")
        ) in documents and parent != trajectory_id:
            parents.setdefault(trajectory_id, parent)
    for trajectory_id, parent in parents.items():
        documents[parent].setdefault("subagent_trajectories", []).append(documents[trajectory_id])
    return [
        document for trajectory_id, document in documents.items() if trajectory_id not in parents
    ]


def _consolidate_events(path: Path, records: list[Json], problems: list[str]) -> list[Json]:
    """Convert the `records` of an event stream to trajectory and step records."""

    def report_finding(finding: object) -> None:
        problems.append(f"{path}: {getattr(finding, 'message', finding)}")

    try:
        events = codec.loads(b"\n".join(map(exact_json.dumps, records)), on_finding=report_finding)
        data = codec.dumps(consolidation.consolidate(events))  # type: ignore[arg-type]
    except errors.AtifError as cause:
        reason = format_single_line(str(cause).partition("For further information")[0], 300)
        raise InvalidInputError(f"{path} is not a valid ATIF event stream: {reason}") from None
    return [decode_json(line)[0] for line in data.splitlines()]


def _convert_step(step: Document) -> Document:
    """Return the ATIF 2 `step` in the shape of an ATIF 1 step."""
    parts, actions = step.get("content") or (), step.get("actions") or ()
    summary = get_nested(step, "compaction", "summary")
    message = [part for part in parts if get_nested(part, "type") not in ("reasoning", "action")]
    return {
        "step_id": step.get("step_id"),
        "source": step.get("source"),
        "timestamp": step.get("start_time"),
        "speaker": step.get("agent_name"),
        "model_name": get_nested(step, "model", "name"),
        "message": [*message, summary] if summary else message,
        "reasoning_content": [get_nested(part, "reasoning", "text") for part in parts],
        "tool_calls": [
            {
                "tool_call_id": action.get("action_id"),
                "function_name": action.get("name"),
                "arguments": action.get("arguments"),
            }
            for action in actions
            if not _is_observation(action)
        ],
        "observation": {"results": list(filter(None, map(_convert_result, actions)))},
        "metrics": step.get("metrics"),
        "is_copied_context": "original_trajectory_id" in step,
        "extra": {"context_management": step.get("compaction")},
    }


def _is_observation(action: Document) -> bool:
    """Return whether `action` is Harbor's wrapper for a result that names no call."""
    return action.get("type") == "internal" and action.get("name") == "observation"


def _convert_result(action: Document) -> Document | None:
    """Return the ATIF 1 result of `action`; None if it has none yet."""
    canonical = action.get("canonical")
    subagents = (
        get_nested(child, "subagent")
        for child in get_nested(canonical, "multi", "actions") or [canonical]
    )
    references = [
        {"trajectory_id": subagent.get("trajectory_id"), "trajectory_path": subagent.get("uri")}
        for subagent in filter(None, subagents)
    ]
    status = _STATUSES.get(get_nested(action, "approval", "decision"))
    content = (
        action.get("output")
        or get_nested(action, "error", "message")
        or get_nested(action, "approval", "reason")
    )
    if not (content or references or status or "output" in action or action.get("errored")):
        return None
    has_failed = action.get("errored") or get_nested(canonical, "shell_command", "exit_code")
    return {
        "source_call_id": None if _is_observation(action) else action.get("action_id"),
        "content": content,
        "subagent_trajectory_ref": references,
        "extra": {"tool_result_is_error": bool(has_failed), "status": status},
    }
