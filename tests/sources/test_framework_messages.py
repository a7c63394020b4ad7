"""The message lists of LangChain, pydantic-ai, the Vercel AI SDK and Gemini."""

import pytest

from jp_review import InvalidInputError, Target, Workspace
from tests.support.logs import encode_jsonl, list_entry_texts, write_file

ARGUMENTS = {"fruit": "pear"}


def build_langchain_state(answer):
    usage = {"input_tokens": 10, "output_tokens": 2, "input_token_details": {"cache_read": 4}}
    return [
        {"type": "human", "content": "Price?"},
        {
            "type": "ai",
            "content": [{"type": "tool_use", "id": "c", "name": "get", "input": ARGUMENTS}],
            "tool_calls": [{"id": "c", "name": "get", "args": ARGUMENTS}],
            "additional_kwargs": {"tool_calls": [{"id": "c", "function": {"name": "get"}}]},
            "response_metadata": {"model_name": "tern-1"},
            "usage_metadata": usage,
        },
        {"type": "tool", "content": "No pear", "tool_call_id": "c", "status": "error"},
        {"type": "ai", "content": answer},
    ]


def build_langchain_dicts(answer):
    return [{"type": each["type"], "data": each} for each in build_langchain_state(answer)]


def build_langchain_dump(answer):
    class_names = {"human": "HumanMessage", "ai": "AIMessageChunk", "tool": "ToolMessage"}
    return [
        {"lc": 1, "type": "constructor", "id": ["lc", class_names[m.pop("type")]], "kwargs": m}
        for m in build_langchain_state(answer)
    ]


def build_pydantic_ai(answer):
    call = {"tool_name": "get", "tool_call_id": "c"}
    return [
        {"kind": "request", "parts": [{"part_kind": "user-prompt", "content": "Price?"}]},
        {
            "kind": "response",
            "parts": [{"part_kind": "tool-call", "args": '{"fruit": "pear"}', **call}],
            "model_name": "tern-1",
            "usage": {"input_tokens": 10, "output_tokens": 2, "cache_read_tokens": 4},
        },
        {"kind": "request", "parts": [{"part_kind": "retry-prompt", "content": "No pear", **call}]},
        {"kind": "response", "parts": [{"part_kind": "text", "content": answer}]},
    ]


def build_vercel_model(answer):
    call = {"toolCallId": "c", "toolName": "get"}
    output = {"type": "error-text", "value": "No pear"}
    return [
        {"role": "user", "content": "Price?"},
        {"role": "assistant", "content": [{"type": "tool-call", "input": ARGUMENTS, **call}]},
        {"role": "tool", "content": [{"type": "tool-result", "output": output, **call}]},
        {"role": "assistant", "content": answer},
    ]


def build_vercel_ui(answer):
    call = {"type": "tool-get", "toolCallId": "c", "input": ARGUMENTS}
    call |= {"state": "output-error", "errorText": "No pear"}
    return [
        {"role": "user", "parts": [{"type": "text", "text": "Price?"}]},
        {
            "role": "assistant",
            "parts": [call, {"type": "step-start"}, {"type": "text", "text": answer}],
        },
    ]


def build_gemini(answer):
    result = {"name": "get", "response": {"error": "No pear"}}
    return [
        {"parts": [{"text": "Price?"}]},
        {"role": "model", "parts": [{"function_call": {"name": "get", "args": ARGUMENTS}}]},
        {"role": "user", "parts": [{"text": None, "function_response": result}]},
        {"role": "model", "parts": [{"text": answer}]},
    ]


BUILDERS = (
    build_langchain_state, build_langchain_dicts, build_langchain_dump, build_pydantic_ai,
    build_vercel_model, build_vercel_ui, build_gemini,
)  # fmt: skip


def open_data(data):
    return Workspace().conversation(write_file("log.json", data))


@pytest.mark.parametrize("is_wrapped", [False, True])
@pytest.mark.parametrize("build_messages", BUILDERS)
def test_each_format_gives_same_entries(build_messages, is_wrapped):
    messages = build_messages("Sorry")
    conversation = open_data({"contents": messages} if is_wrapped else messages)
    assert conversation.title == "Price?"
    assert [(e.title, e.text, e.failed) for e in conversation.entries()[1:]] == [
        ("You", "Price?", False),
        ("get call", "pear", False),
        ("get result", "No pear", True),
        ("Assistant", "Sorry", False),
    ]


@pytest.mark.parametrize("build_messages", BUILDERS)
def test_note_survives_growth_move_and_deletion(repo, build_messages):
    path = write_file(repo / "log.json", build_messages("Sorry"))
    note = Workspace().conversation(path).add({"note": "n"}, Target(quote="No pear"))
    write_file(path, build_messages("Sorry") + build_messages("Later"))
    assert Workspace().conversation(path).notes()[0].link == note.link
    path = path.rename(repo / "moved.json")
    conversation = Workspace().conversation(path)
    assert (conversation.notes()[0].link, conversation.entries()[-1].text) == (note.link, "Later")
    path.unlink()
    assert [each.quote for each in Workspace().notes()] == ["No pear"]


@pytest.mark.parametrize("build_messages", [build_langchain_dump, build_pydantic_ai])
def test_model_and_cached_tokens(build_messages):
    conversation = open_data(build_messages("Sorry"))
    sql = "SELECT input_tokens, output_tokens FROM conversations"
    assert Workspace(from_paths="log.json").query(sql).rows == [(10, 2)]
    assert conversation.entries()[-1].model == "tern-1"


def test_pydantic_ai_instructions_appear_when_they_change():
    messages = build_pydantic_ai("A") + build_pydantic_ai("B")
    for message, instructions in zip(messages[::2], ("Old", "Old", "Old", "New"), strict=True):
        message["instructions"] = instructions
    messages[0]["parts"][0]["content"] = ["Look", {"kind": "binary", "media_type": "image/png"}]
    texts = list_entry_texts(open_data(messages))
    assert [text for title, text in texts if title == "System prompt"] == ["Old", "New"]
    assert texts[1] == ("You", "Look\n\n[image]")


def test_vercel_parallel_calls_precede_results():
    parts = [
        {
            "type": "tool-a",
            "toolCallId": "1",
            "state": "output-available",
            "output": {"type": "json"},
        },
        {"type": "dynamic-tool", "toolName": "b", "toolCallId": "2", "state": "output-denied"},
        {"type": "tool-c", "toolCallId": "3", "state": "input-available"},
    ]
    entries = open_data([{"role": "assistant", "parts": parts}]).entries()
    assert [entry.title for entry in entries[:3]] == ["a call", "b call", "c call"]
    results = [(entry.text, entry.status) for entry in entries[3:]]
    assert results == [('{"type":"json"}', "succeeded"), ("", "declined")]


def test_gemini_request_has_system_prompt_and_candidates():
    *contents, answer = build_gemini("Sorry")
    request = {"systemInstruction": {"parts": [{"text": "Be brief"}]}, "contents": contents}
    conversation = open_data(
        {"request": request, "response": {"candidates": [{"content": answer}]}}
    )
    texts = [entry.text for entry in conversation.entries() if entry.type != "turn_start"]
    assert texts == ["Be brief", "Price?", "pear", "No pear", "Sorry"]


@pytest.mark.parametrize(
    "record",
    [
        {"type": "system", "content": "Booted"},
        {"kind": "request", "parts": [{"size": 1}]},
        {"product": "bolt", "parts": [{"text": "M4"}]},
    ],
)
def test_similar_records_are_not_messages(record):
    with pytest.raises(InvalidInputError, match="not a transcript"):
        open_data(encode_jsonl([record, record]))
