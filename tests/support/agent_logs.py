"""Builds sessions of Gemini CLI, Qwen Code, OpenCode, Copilot CLI and pi."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

from jp_review.core.times import parse_instant
from tests.support.logs import (
    SESSION_ID,
    build_exchanges,
    encode_jsonl,
    format_timestamp,
    write_file,
)

OPENCODE_ID = "ses_0123456789abcdef"
START_MILLISECONDS = parse_instant(format_timestamp(0)) // 10**6
OPENCODE_SCHEMA = """
    CREATE TABLE session (id PRIMARY KEY, parent_id, directory, title, version, revert,
        time_created, time_updated);
    CREATE TABLE message (id PRIMARY KEY, session_id, time_created, data);
    CREATE TABLE part (id PRIMARY KEY, message_id, session_id, data);
    CREATE TABLE credential (value);
"""


def build_function_response(call_id, name, **response):
    return {"functionResponse": {"id": call_id, "name": name, "response": response}}


def build_gemini_header(session_id=SESSION_ID, **fields):
    return {"sessionId": session_id, "projectHash": "0", "startTime": format_timestamp(0)} | fields


def build_gemini_message(message_id, kind, content, second=0, **fields):
    model = {"model": "gem-1"} if kind == "gemini" and isinstance(content, str) else {}
    envelope = {"id": message_id, "timestamp": format_timestamp(second), "type": kind}
    return envelope | {"content": content} | model | fields


def build_gemini_call(call_id, name, arguments, status="success", **response):
    result = [build_function_response(call_id, name, **response)]
    return {"id": call_id, "name": name, "args": arguments, "status": status, "result": result}


def build_gemini_records(count=1):
    """Return records in which each message with a call is written three times as it grows."""
    records = [build_gemini_header()]
    for prompt, call_id, command, output, answer in build_exchanges(count):
        call = build_gemini_call(call_id, "run_shell_command", {"command": command}, output=output)
        reply = build_gemini_message(f"{call_id}-reply", "gemini", "", len(records))
        records += [
            build_gemini_message(f"{call_id}-prompt", "user", [{"text": prompt}], len(records)),
            reply,
            reply | {"toolCalls": [call | {"status": "scheduled", "result": None}]},
            reply | {"toolCalls": [call]},
            build_gemini_message(f"{call_id}-result", "user", call["result"], len(records)),
            build_gemini_message(f"{call_id}-answer", "gemini", answer, len(records)),
            {"$set": {"lastUpdated": format_timestamp(len(records))}},
        ]
    return records


def build_gemini_document(count=1):
    messages = {record["id"]: record for record in build_gemini_records(count) if "id" in record}
    return build_gemini_header(messages=list(messages.values()))


def link_records(records, id_key, parent_key, **common):
    """Give each of `records` a default ID and time, and the previous one as its default parent."""
    return [
        {id_key: f"r{index}", parent_key: f"r{index - 1}" if index else None}
        | {"timestamp": format_timestamp(index)}
        | common
        | record
        for index, record in enumerate(records)
    ]


def build_qwen_record(kind, *parts, **fields):
    role = "model" if kind == "assistant" else "user"
    return {"type": kind, "message": {"role": role, "parts": list(parts)}} | fields


def build_qwen_records(count=1, cwd="/project", extra_records=(), **common):
    records = []
    for prompt, call_id, command, output, answer in build_exchanges(count):
        call = {"id": call_id, "name": "run_shell_command", "args": {"command": command}}
        records += [
            build_qwen_record("user", {"text": prompt}),
            build_qwen_record("assistant", {"functionCall": call}),
            build_qwen_record(
                "tool_result", build_function_response(call_id, call["name"], output=output)
            ),
            build_qwen_record("assistant", {"text": answer}),
        ]
    common = {"sessionId": SESSION_ID, "cwd": str(cwd)} | common
    return link_records([*records, *extra_records], "uuid", "parentUuid", **common)


def build_pi_message(role, content, **fields):
    return {"type": "message", "message": {"role": role, "content": content} | fields}


def build_pi_records(count=1, cwd="/project", extra_records=(), **header):
    records = []
    for prompt, call_id, command, output, answer in build_exchanges(count):
        call = {
            "type": "toolCall",
            "id": call_id,
            "name": "bash",
            "arguments": {"command": command},
        }
        records += [
            build_pi_message("user", prompt),
            build_pi_message("assistant", [call], usage={"input": 5, "cacheRead": 7, "output": 2}),
            build_pi_message("toolResult", [{"type": "text", "text": output}], toolCallId=call_id),
            build_pi_message("assistant", [{"type": "text", "text": answer}]),
        ]
    session = {"type": "session", "id": SESSION_ID, "timestamp": format_timestamp(0)}
    linked = link_records([*records, *extra_records], "id", "parentId")
    return [session | {"cwd": str(cwd)} | header, *linked]


def build_copilot_event(kind, agent_id=None, **data):
    return {"type": kind, "data": data} | ({"agentId": agent_id} if agent_id else {})


def build_copilot_step(call_id, name, arguments, output, **result):
    request = {"toolCallId": call_id, "arguments": arguments}
    return [
        build_copilot_event("assistant.message", toolRequests=[request | {"name": name}]),
        build_copilot_event("tool.execution_start", toolName=name, **request),
        build_copilot_event(
            "tool.execution_complete", toolCallId=call_id, result={"content": output}, **result
        ),
    ]


def build_copilot_records(count=1, cwd="/project", extra_records=()):
    context = {"cwd": str(cwd), "branch": "topic"}
    records = [build_copilot_event("session.start", sessionId=SESSION_ID, context=context)]
    for prompt, call_id, command, output, answer in build_exchanges(count):
        records += [
            build_copilot_event("user.message", content=prompt),
            *build_copilot_step(call_id, "bash", {"command": command}, output),
            build_copilot_event("assistant.message", content=answer),
        ]
    return link_records([*records, *extra_records], "id", "parentId")


def build_opencode_tool(name, arguments, status="completed", **state):
    state = {"status": status, "input": arguments} | state
    return {"type": "tool", "tool": name, "callID": json.dumps(arguments), "state": state}


def build_opencode_export(count=1, cwd="/project", extra_messages=(), **info):
    """Return an export. Each of `extra_messages` is a role, its parts and further fields."""
    messages = []
    for prompt, _, command, output, answer in build_exchanges(count):
        messages += [
            ("user", [{"type": "text", "text": prompt}], {}),
            ("assistant", [build_opencode_tool("bash", {"command": command}, output=output)], {}),
            ("assistant", [{"type": "text", "text": answer}], {}),
        ]
    times = {"created": START_MILLISECONDS, "updated": START_MILLISECONDS}
    info = {
        "id": OPENCODE_ID,
        "directory": str(cwd),
        "title": "New session - 1",
        "time": times,
    } | info
    exported = []
    for index, (role, parts, fields) in enumerate([*messages, *extra_messages]):
        message_id = f"{info['id']}-m{index:03}"
        time = {"created": START_MILLISECONDS + index * 1000}
        exported.append(
            {
                "info": {"id": message_id, "role": role, "time": time} | fields,
                "parts": [{"id": f"{message_id}-p{n}"} | part for n, part in enumerate(parts)],
            }
        )
    return {"info": info, "messages": exported}


def store_opencode_session(connection, export):
    """Replace the rows of the session `export` in one transaction."""
    info = export["info"]
    names = "id", "parentID", "directory", "title", "version"
    with connection:
        for table in ("message", "part"):
            connection.execute(f"DELETE FROM {table} WHERE session_id = ?", [info["id"]])
        values = [*map(info.get, names), json.dumps(info.get("revert")), *info["time"].values()]
        connection.execute("REPLACE INTO session VALUES (?, ?, ?, ?, ?, ?, ?, ?)", values)
        for message in export["messages"]:
            fields = message["info"]
            values = fields["id"], info["id"], fields["time"]["created"], json.dumps(fields)
            connection.execute("INSERT INTO message VALUES (?, ?, ?, ?)", values)
            for part in message["parts"]:
                values = part["id"], fields["id"], info["id"], json.dumps(part)
                connection.execute("INSERT INTO part VALUES (?, ?, ?, ?)", values)


def connect_opencode_database(path):
    """Return a writer's connection to `path`, which is created in WAL mode if it is missing."""
    path.parent.mkdir(parents=True, exist_ok=True)
    is_new = not path.exists()
    connection = sqlite3.connect(path)
    if is_new:
        connection.executescript(
            f"PRAGMA journal_mode=WAL; PRAGMA synchronous=OFF; {OPENCODE_SCHEMA}"
        )
    return connection


def build_opencode_database(count=1):
    with closing(sqlite3.connect(":memory:")) as connection:
        connection.executescript(OPENCODE_SCHEMA)
        store_opencode_session(connection, build_opencode_export(count))
        return connection.serialize()


JSON_LINES_BUILDERS = {
    "gemini-cli": lambda count=1, cwd=None: encode_jsonl(build_gemini_records(count)),
    "qwen-code": lambda *arguments: encode_jsonl(build_qwen_records(*arguments)),
    "copilot-cli": lambda *arguments: encode_jsonl(build_copilot_records(*arguments)),
    "pi": lambda *arguments: encode_jsonl(build_pi_records(*arguments)),
}
AGENTS = (*JSON_LINES_BUILDERS, "opencode")
DEFAULT_PATHS = {
    "gemini-cli": f".gemini/tmp/name/chats/session-2026-03-01T10-00-{SESSION_ID[:8]}.jsonl",
    "qwen-code": f".qwen/projects/name/chats/{SESSION_ID}.jsonl",
    "copilot-cli": f".copilot/session-state/{SESSION_ID}/events.jsonl",
    "pi": f".pi/agent/sessions/name/2026-03-01T10-00-00-000Z_{SESSION_ID}.jsonl",
    "opencode": "data/opencode/opencode.db",
}


def write_session(agent, cwd, count=1, path=None):
    """Write a session that ran in `cwd` to `path`, by default under HOME. Return the path."""
    path = path or Path.home() / DEFAULT_PATHS[agent]
    if agent == "opencode":
        with closing(connect_opencode_database(path)) as connection:
            store_opencode_session(connection, build_opencode_export(count, cwd))
        return path
    if agent == "gemini-cli":
        write_file(path.parent.parent / ".project_root", str(cwd).encode())
    return write_file(path, JSON_LINES_BUILDERS[agent](count, cwd))
