"""Extracts the messages of a dataset row from any of the common column layouts."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import takewhile
from typing import NamedTuple

from jp_review.core.exact_json import Json, dumps
from jp_review.core.pointers import get_nested
from jp_review.sources.readers.attributes import omit_empty_values, omit_keys
from jp_review.sources.readers.gemini_parts import get_field, join_text_parts
from jp_review.sources.readers.log_files import decode_json
from jp_review.sources.readers.message_parts import (
    extract_message_text,
    get_role,
    is_message,
)

_REQUEST_COLUMNS = ("responses_create_params", "request", "body")
SYSTEM_COLUMNS = ("system", "system_prompt", "instructions")
MESSAGE_LIST_COLUMNS = ("messages", "conversations", "conversation", "traj", "trajectory")
PROMPT_COLUMNS = ("input", "prompt")
TEXT_PROMPT_COLUMNS = ("instruction", "question")
ANSWER_COLUMNS = (
    "response", "completion", "output", "chosen", "rejected",
    "preferred_output", "non_preferred_output",
)  # fmt: skip
_CHOICE_COLUMNS = ("choices", "candidates")
_KNOWN_COLUMNS = frozenset(
    {
        *_REQUEST_COLUMNS,
        *SYSTEM_COLUMNS,
        *MESSAGE_LIST_COLUMNS,
        *PROMPT_COLUMNS,
        *ANSWER_COLUMNS,
    }
)
_TOOL_COLUMNS = ("tools", "functions")
_MAX_SEARCH_DEPTH = 3
_GEMINI_SYSTEM_COLUMNS = ("systemInstruction", "system_instruction")
_TEMPLATE_START, _TEMPLATE_END = "<|im_start|>", "<|im_end|>"


class RowMessage(NamedTuple):
    message: Json
    answer_number: int = 0
    """0 for what was sent, 1 for the answer, and more for a rejected answer or a further choice."""
    is_repeat: bool = False
    """Whether an alternative answer starts with the same message as the first answer."""
    is_system_column: bool = False
    """Whether it is a system prompt that the row stores outside its list of messages."""


def get_request(row: dict[str, Json]) -> dict[str, Json]:
    """Return the request object in a column of `row`, or `row` itself if it has none."""
    return next((row[key] for key in _REQUEST_COLUMNS if isinstance(row.get(key), dict)), row)


def get_response(row: dict[str, Json]) -> Json:
    """Return the API's response, which the output of a batch wraps."""
    return (
        get_nested(row, "response", "body")
        or get_nested(row, "result", "message")
        or row.get("response")
    )


def select_hashed_attributes(row: dict[str, Json]) -> dict[str, Json]:
    """Return the columns that hold no messages, for the fingerprint of `row`."""
    return {
        name: value
        for name, value in row.items()
        if name not in _KNOWN_COLUMNS and not any(_search_message_lists(value, 1))
    }


def remove_messages(
    row: dict[str, Json], messages: list[RowMessage]
) -> tuple[dict[str, Json], dict[str, Json]]:
    """Return what `row` has beside its `messages`: its attributes, and its request's parameters."""
    encoded_messages = {dumps(each.message) for each in messages}
    contents = [get_nested(each.message, "content") for each in messages]
    # The text columns that became messages, which a list of messages supersedes.
    text_columns = _KNOWN_COLUMNS
    if not _find_message_list(row, list(_iter_answers(row))):
        text_columns |= {*TEXT_PROMPT_COLUMNS}

    def is_shown(key: str, value: Json) -> bool:
        if key in _GEMINI_SYSTEM_COLUMNS:
            return _get_gemini_instruction(get_request(row)) in filter(None, contents)
        if items := _parse_messages(value) or ([value] if is_message(value) else []):
            return key in ANSWER_COLUMNS or encoded_messages.issuperset(map(dumps, items))
        if key not in text_columns:
            return False
        if key in PROMPT_COLUMNS and (items := _split_chat_template(value)):
            return all(item["content"] in contents for item in items)
        texts = (content for content in contents if isinstance(content, str))
        return value in contents or (isinstance(value, str) and any(value in t for t in texts))

    def filter_members(value: dict[str, Json], depth: int) -> dict[str, Json]:
        members = {}
        for key, member in value.items():
            if is_shown(key, member):
                continue
            remainder = member
            if depth < _MAX_SEARCH_DEPTH and isinstance(member, dict):
                remainder = filter_members(member, depth + 1)
            elif key in _CHOICE_COLUMNS and isinstance(member, list):
                items = [filter_members(c, depth) if isinstance(c, dict) else c for c in member]
                remainder = [item for item in items if item != {}]
            if remainder or not member:
                members[key] = remainder
        return members

    columns = filter_members(row, 0)
    if isinstance(response := columns.get("response"), dict):
        columns["response"] = omit_empty_values(response)
    parameters: dict[str, Json] = {}
    if key := next((key for key in _REQUEST_COLUMNS if isinstance(row.get(key), dict)), None):
        parameters = columns.pop(key, {})
        if metadata := parameters.pop("metadata", None):
            columns[key] = {"metadata": metadata}
    return omit_keys(columns, _TOOL_COLUMNS), omit_keys(parameters, _TOOL_COLUMNS)


def list_row_messages(row: Json) -> list[RowMessage]:
    """Return the system prompt, what was sent, and each answer that is stored beside it.

    An entry's ID depends on its message's index here, so this order is part of the stored format.
    """
    if not isinstance(row, dict):
        return list(map(RowMessage, _parse_messages(row)))
    request, answers = get_request(row), list(_iter_answers(row))
    sent_messages = _find_sent_messages(row, answers)
    is_own_export = {"messages", "output", "quote"} <= row.keys()
    if not (
        sent_messages or is_own_export or any(not isinstance(answer, str) for answer in answers)
    ):
        return []
    system = next(filter(None, map(request.get, SYSTEM_COLUMNS)), None)
    system = system or _get_gemini_instruction(request)
    system_message = {"role": "system", "content": system}
    result = [RowMessage(system_message, is_system_column=True)] if system else []
    result += map(RowMessage, sent_messages)
    first_texts: list[str] = []
    for number, answer in enumerate(answers, 1):
        if isinstance(answer, str):
            convert_answer = _convert_exported_output if is_own_export else _convert_plain_answer
            answer = convert_answer(row, sent_messages, answer)
        messages = _remove_sent_messages(sent_messages, answer)
        pairs = zip(_list_texts(messages[:-1]), first_texts, strict=False)
        repeat_count = len(list(takewhile(lambda pair: pair[0] == pair[1] != "", pairs)))
        result += (RowMessage(m, number, i < repeat_count) for i, m in enumerate(messages))
        first_texts = first_texts or _list_texts(messages)
    return result


def _find_message_list(row: dict[str, Json], answers: list[list[Json] | str]) -> list[Json]:
    """Return the input of `row` if that is a list of messages, else []."""
    request = get_request(row)
    for key in (*MESSAGE_LIST_COLUMNS, *PROMPT_COLUMNS):
        if key in request and (messages := _parse_messages(request[key])):
            return messages
    has_own_prompt = any(isinstance(a, list) and get_role(a[0]) == "user" for a in answers)
    columns = {name: value for name, value in row.items() if name not in ANSWER_COLUMNS}
    return [] if has_own_prompt else max(_search_message_lists(columns, 0), key=len, default=[])


def _find_sent_messages(row: dict[str, Json], answers: list[list[Json] | str]) -> list[Json]:
    """Return the input messages of `row`; [] if it has none or `answers` include them."""
    if messages := _find_message_list(row, answers):
        return messages
    has_text_answer = all(isinstance(answer, str) for answer in answers)
    return build_prompt_messages(row, has_text_answer=has_text_answer) if answers else []


def build_prompt_messages(row: dict[str, Json], *, has_text_answer: bool) -> list[Json]:
    """Return the messages for the prompt that `row` stores as text; [] if it has none."""
    request = get_request(row)
    prompts = [p for p in map(request.get, PROMPT_COLUMNS) if p and isinstance(p, str)][:1]
    if has_text_answer:
        prompts[:0] = (p for p in map(request.get, TEXT_PROMPT_COLUMNS) if p and isinstance(p, str))
    prompt = "\n\n".join(prompts)
    messages = _split_chat_template(prompt) if has_text_answer else []
    return messages or ([{"role": "user", "content": prompt}] if prompt else [])


def _split_chat_template(prompt: Json) -> list[Json]:
    """Return the messages of a `prompt` that the ChatML template was applied to, else []."""
    if not (isinstance(prompt, str) and prompt.startswith(_TEMPLATE_START)):
        return []
    sections = (section.partition("\n") for section in prompt.split(_TEMPLATE_START)[1:])
    return [
        {"role": role, "content": content}
        for role, _, text in sections
        if (content := text.removesuffix("\n").removesuffix(_TEMPLATE_END))
    ]


def _get_gemini_instruction(request: dict[str, Json]) -> str:
    """Return the system prompt of a request to Gemini, or ""."""
    if "contents" not in request:
        return ""
    holders = (request, request.get("config"))
    instruction = next(filter(None, (get_field(h, "systemInstruction") for h in holders)), None)
    return join_text_parts(get_field(instruction, "parts") or instruction)


def _search_message_lists(value: Json, depth: int) -> Iterator[list[Json]]:
    """Yield the lists of messages under any key of `value`, or `value` itself if it is one."""
    if isinstance(value, dict) and depth < _MAX_SEARCH_DEPTH:
        for child in value.values():
            yield from _search_message_lists(child, depth + 1)
    # JSON text below a column is an attribute, such as that of one span in a trace.
    elif depth <= 1 or isinstance(value, list):
        messages = _parse_messages(value)
        yield from [messages] if any(map(get_role, messages)) else []


def _convert_plain_answer(row: dict[str, Json], sent: list[Json], answer: str) -> list[Json]:
    return [{"role": "assistant", "content": answer}]


def _convert_exported_output(row: dict[str, Json], sent: list[Json], output: str) -> list[Json]:
    """Convert the `output` of a jp-review export to messages.

    It can have any role. A tool's output answers the row's `call`, or the first unanswered call.
    """
    call_messages = [{"role": "assistant", "tool_calls": [row["call"]]}] if row.get("call") else []
    answered_ids = {get_nested(message, "tool_call_id") for message in sent}
    calls = (
        c["id"]
        for message in (*call_messages, *sent)
        for c in get_nested(message, "tool_calls") or ()
    )
    open_call_id = next((call for call in calls if call not in answered_ids), None)
    role = row.get("role") or "assistant"
    return [*call_messages, {"role": role, "content": output, "tool_call_id": open_call_id}]


def _parse_messages(value: Json) -> list[Json]:
    """Return `value`, decoded if it is a string, if it is a list with a message, else []."""
    if isinstance(value, str) and value.startswith("[{"):
        # Tables store a list as text.
        with suppress(ValueError):
            value = decode_json(value)[0]
    return value if isinstance(value, list) and any(map(is_message, value)) else []


def _iter_answers(row: dict[str, Json]) -> Iterator[list[Json] | str]:
    """Yield each answer that `row` stores apart from its input, as messages or as text."""
    response = get_response(row)
    for stored in filter(None, (response, *map(row.get, ANSWER_COLUMNS[1:]))):
        if messages := _parse_messages(get_nested(stored, "output")) or _parse_messages(stored):
            yield messages
        elif is_message(stored):
            yield [stored]
        elif isinstance(stored, str):
            yield stored
    choices = get_nested(response, "choices") or row.get("choices")
    for choice in choices if isinstance(choices, list) else ():
        if is_message(message := get_nested(choice, "message")):
            yield [message]
    candidates = get_nested(response, "candidates") or row.get("candidates")
    for candidate in candidates if isinstance(candidates, list) else ():
        if is_message(content := get_nested(candidate, "content")) and "parts" in content:
            yield [content]
    error = row.get("error") or get_nested(response, "error") or get_nested(row, "result", "error")
    if error and "custom_id" in row:
        yield [{"role": "error", "content": get_nested(error, "message") or error}]


def _list_texts(messages: list[Json]) -> list[str]:
    return list(map(extract_message_text, messages))


def _remove_sent_messages(sent: list[Json], answer: list[Json]) -> list[Json]:
    """Return `answer` without a repeated prefix `sent`; [] if `sent` already ends with it."""
    if len(answer) > len(sent) and _list_texts(answer[: len(sent)]) == _list_texts(sent):
        return answer[len(sent) :]
    texts = _list_texts(answer)
    return [] if any(texts) and _list_texts(sent[-len(answer) :]) == texts else answer
