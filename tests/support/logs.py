"""Builds the same conversation, of any length, in each supported log format."""

import io
import json
import zipfile
from compression import zstd
from pathlib import Path

from jp_review.sources.readers.claude_code import encode_directory_name

SESSION_ID = "11111111-2222-4333-8444-555555555555"
THREAD_ID = "01900000-5000-7000-8000-000000000001"


def encode_jsonl(records):
    return "".join(json.dumps(record) + "\n" for record in records).encode()


def format_timestamp(second):
    return f"2026-03-01T10:{second // 60:02}:{second % 60:02}.000Z"


def build_exchanges(count):
    """Return `count` tuples of prompt, call ID, command, output and answer."""
    return [
        (f"Question {n}?", f"call{n}", f"run {n}", f"output {n}", f"The zebra is number {n}.")
        for n in range(1, count + 1)
    ]


class ClaudeLogBuilder:
    """Builds a session. Each record follows the last, unless it names its `parentUuid`."""

    def __init__(self, cwd="/project", session=SESSION_ID, **common):
        self.records, self.session, self.cwd = [], session, str(cwd)
        self._common = {"sessionId": session, "cwd": self.cwd, **common}

    def add_record(self, kind, **fields):
        index = len(self.records)
        chain = {"uuid": f"u{index}", "parentUuid": f"u{index - 1}" if index else None}
        self.records.append(
            chain | self._common | {"type": kind, "timestamp": format_timestamp(index)} | fields
        )
        return self

    def add_user_message(self, content, **fields):
        return self.add_record("user", message={"role": "user", "content": content}, **fields)

    def add_assistant_block(self, block, message=(), **fields):
        assistant_message = {
            "role": "assistant",
            "model": "wren-1",
            "content": [block],
            **dict(message),
        }
        return self.add_record("assistant", message=assistant_message, **fields)

    def add_answer(self, text, **fields):
        return self.add_assistant_block({"type": "text", "text": text}, **fields)

    def add_call(self, call_id, name="Bash", **arguments):
        return self.add_assistant_block(
            {"type": "tool_use", "id": call_id, "name": name, "input": arguments}
        )

    def add_result(self, call_id, text, error=False, **fields):
        block = {"type": "tool_result", "tool_use_id": call_id, "content": text, "is_error": error}
        return self.add_user_message([block], **fields)

    def add_exchanges(self, count=1):
        for prompt, call, command, output, answer in build_exchanges(count):
            self.add_user_message(prompt).add_call(call, command=command).add_result(
                call, output
            ).add_answer(answer)
        return self

    def write_log(self, name=None):
        """Write the session into Claude Code's directory under HOME, and return its path."""
        directory = Path.home() / ".claude/projects" / encode_directory_name(Path(self.cwd))
        return write_file(directory / f"{name or self.session}.jsonl", encode_jsonl(self.records))


def write_file(path, data):
    """Write bytes, or any other `data` as JSON, creating directories. Return the path."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data if isinstance(data, bytes) else json.dumps(data, indent=2).encode())
    return path


def build_codex_item(role, text):
    return "response_item", {
        "type": "message",
        "role": role,
        "content": [{"type": "input_text", "text": text}],
    }


def build_codex_event(kind, **fields):
    return "event_msg", {"type": kind, **fields}


def build_codex_turn(prompt, call, command, output, answer):
    arguments = json.dumps({"cmd": command})
    return [
        build_codex_event("task_started"),
        ("turn_context", {"model": "heron-1"}),
        build_codex_item("user", prompt),
        build_codex_event("user_message", message=prompt),
        (
            "response_item",
            {
                "type": "function_call",
                "call_id": call,
                "name": "exec_command",
                "arguments": arguments,
            },
        ),
        ("response_item", {"type": "function_call_output", "call_id": call, "output": output}),
        build_codex_event("agent_message", message=answer),
        build_codex_item("assistant", answer),
    ]


def build_rollout(records, cwd="/project", **header):
    header_record = "session_meta", {"id": THREAD_ID, "cwd": str(cwd), **header}
    return encode_jsonl(
        {
            "timestamp": format_timestamp(ordinal),
            "ordinal": ordinal,
            "type": kind,
            "payload": payload,
        }
        for ordinal, (kind, payload) in enumerate([header_record, *records])
    )


def build_codex_log(count=1, **header):
    return build_rollout(
        [r for exchange in build_exchanges(count) for r in build_codex_turn(*exchange)], **header
    )


def get_codex_path(thread=THREAD_ID):
    return Path.home() / f".codex/sessions/2026/03/01/rollout-2026-03-01T10-00-00-{thread}.jsonl"


def build_chat(count=1):
    return [
        message
        for prompt, call, command, output, answer in build_exchanges(count)
        for message in (
            {"role": "user", "content": prompt},
            {
                "role": "assistant",
                "content": None,
                "tool_calls": [
                    {
                        "id": call,
                        "function": {"name": "bash", "arguments": json.dumps({"command": command})},
                    }
                ],
            },
            {"role": "tool", "tool_call_id": call, "content": output},
            {"role": "assistant", "content": answer},
        )
    ]


def build_atif(count=1):
    steps = [
        step
        for prompt, call, command, output, answer in build_exchanges(count)
        for step in (
            {"source": "user", "message": prompt},
            {
                "source": "agent",
                "message": "",
                "tool_calls": [
                    {
                        "tool_call_id": call,
                        "function_name": "bash",
                        "arguments": {"command": command},
                    }
                ],
                "observation": {"results": [{"content": output}]},
            },
            {"source": "agent", "message": answer},
        )
    ]
    return {
        "schema_version": "ATIF-v1.7",
        "session_id": "shared-by-many",
        "agent": {"name": "tern", "model_name": "tern-1"},
        "steps": [{"step_id": number} | step for number, step in enumerate(steps, 1)],
    }


def build_swe_agent_run(count=1):
    history = [{"role": "user", "content": "Question 1?"}]
    for _, _, command, output, answer in build_exchanges(count):
        action = {"role": "assistant", "content": answer, "thought": answer, "action": command}
        history += [action, {"role": "user", "content": output}]
    return {"environment": "main", "trajectory": [], "history": history, "info": {}}


def build_inspect_sample(count=1, name=1):
    messages = [{"id": f"m{number}"} | message for number, message in enumerate(build_chat(count))]
    for call in (call for message in messages for call in message.get("tool_calls", ())):
        call |= {"function": "bash", "arguments": json.loads(call["function"]["arguments"])}
    return {"id": name, "epoch": 1, "messages": messages, "scores": {"match": {"value": "C"}}}


INSPECT_HEADER = {
    "version": 2,
    "eval": {"run_id": "r1", "task": "zebras", "model": "mock/one", "created": format_timestamp(0)},
}


def build_inspect_json(count=1):
    return INSPECT_HEADER | {"samples": [build_inspect_sample(count)]}


def build_zip(members):
    """Return a zip of `members`, each in two zstd frames as Inspect writes large ones."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, value in members.items():
            data = json.dumps(value).encode()
            archive.writestr(name, zstd.compress(data[:9]) + zstd.compress(data[9:]))
            member = archive.filelist[-1]
            member.compress_type, member.file_size = 93, len(data)
    return buffer.getvalue()


def build_inspect_archive(count=1):
    sample = build_inspect_sample(count)
    summary = {key: sample[key] for key in ("id", "epoch", "scores")}
    return build_zip(
        {
            "header.json": INSPECT_HEADER,
            "summaries.json": [summary],
            "samples/1_epoch_1.json": sample,
        }
    )


LOG_BUILDERS = {
    "claude-code.jsonl": lambda count=1: encode_jsonl(
        ClaudeLogBuilder().add_exchanges(count).records
    ),
    "codex.jsonl": build_codex_log,
    "messages.json": build_chat,
    "atif.json": build_atif,
    "swe-agent.traj": build_swe_agent_run,
    "inspect.json": build_inspect_json,
    "inspect.eval": build_inspect_archive,
}


def list_entry_texts(conversation):
    """Return the title and text of each entry other than a turn start or the attributes."""
    entries = conversation.entries()
    return [(e.title, e.text) for e in entries if e.type not in ("turn_start", "attributes")]


def build_atif_v2(count=1):
    names = {"session_id": "s1", "trajectory_id": "t1"}
    records = [
        {"type": "meta", "meta": {"schema_version": "ATIF-v2.0", "document_type": "trajectories"}},
        {"type": "trajectory", **names, "trajectory": {"agent": {"model": {"name": "tern-1"}}}},
    ]
    for prompt, call, command, output, answer in build_exchanges(count):
        action = {"action_id": call, "name": "bash", "arguments": {"command": command}}
        for step in (
            {"source": "user", "content": [{"type": "text", "text": prompt}]},
            {
                "source": "agent",
                "actions": [action | {"output": [{"type": "text", "text": output}]}],
            },
            {"source": "agent", "content": [{"type": "text", "text": answer}]},
        ):
            records.append({"type": "step", **names, "step": step | {"step_id": len(records)}})
    return encode_jsonl(records)


def build_codex_exec_log(count=1):
    events = [{"type": "thread.started", "thread_id": THREAD_ID}]
    for _, call, command, output, answer in build_exchanges(count):
        run = {"id": call, "type": "command_execution", "command": command}
        message = {"id": f"{call}-answer", "type": "agent_message", "text": answer}
        events += [
            {"type": "turn.started"},
            {"type": "item.started", "item": run},
            {"type": "item.completed", "item": run | {"aggregated_output": output, "exit_code": 0}},
            {"type": "item.completed", "item": message},
        ]
    return encode_jsonl(events)
