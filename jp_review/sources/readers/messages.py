"""Reads lists of messages: one conversation, or a dataset with one in each row."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from itertools import chain, groupby
from pathlib import Path

from jp_review.core.exact_json import Json, to_text
from jp_review.core.pointers import get_nested
from jp_review.sources.readers import row_labels
from jp_review.sources.readers.chat import ChatBuilder
from jp_review.sources.readers.dataset_rows import (
    RowMessage,
    get_request,
    get_response,
    list_row_messages,
    remove_messages,
    select_hashed_attributes,
)
from jp_review.sources.readers.fingerprint import (
    RowFingerprint,
    compute_fingerprint,
    compute_running_digests,
)
from jp_review.sources.readers.gemini_parts import get_field, parse_gemini_usage
from jp_review.sources.readers.log import Log, build_content_name, choose_title
from jp_review.sources.readers.log_files import LogRecord, decode_json
from jp_review.sources.readers.message_parts import convert_message, find_first_prompt, is_message
from jp_review.sources.readers.reader import Reader
from jp_review.sources.readers.record_locator import RecordLocator, locate_records
from jp_review.sources.readers.run_labels import build_run_labels, get_file_stem
from jp_review.sources.readers.swe_agent import SweAgentReader, is_bare_run
from jp_review.sources.readers.transcript_builder import TranscriptBuilder
from jp_review.sources.readers.usage import parse_usage
from jp_review.transcript.token_usage import TokenUsage

AGENT = "messages"

_IDENTITY_COLUMNS = ("id", "task_id", "trial", "model", "tools", "functions")
_BARE_RUN_LOOKAHEAD = 200


class MessagesReader(Reader):
    agent = AGENT
    is_fallback = True

    def matches_record(self, value: Json) -> bool:
        return bool(list_row_messages(value)) or is_message(value)

    def iter_logs(
        self, path: Path, records: Iterator[LogRecord], problems: list[str]
    ) -> Iterator[Log]:
        head = []
        for record in records:
            head.append(record)
            if self.matches_record(record.value):
                break
        if list_row_messages(head[-1].value):
            for position, record in enumerate(chain(head, records)):
                locator = locate_records(path, [record])
                yield from _iter_row_log(record.value, locator, position, problems)
            return
        # Each record is one message, so the file is one conversation.
        all_records = [*head, *records]
        messages = [record.value for record in all_records]
        if is_bare_run(messages[: len(head) + _BARE_RUN_LOOKAHEAD]):
            yield from SweAgentReader().iter_logs(path, iter(all_records), problems)
        else:
            locator = locate_records(path, all_records)
            yield from _iter_row_log(messages, locator, 0, problems, is_whole_file=True)


def _iter_row_log(
    value: Json,
    locator: RecordLocator,
    position: int,
    problems: list[str],
    *,
    is_whole_file: bool = False,
) -> Iterator[Log]:
    """Yield the log of the row `value`, unless it has no messages.

    If `is_whole_file`, `value` is the list of the records of `locator`, and not its only record.
    """
    read_value = locator.read_values if is_whole_file else locator.read_value
    path, location = locator.path, f"{locator.path}, row {position + 1}"
    if not (messages := [step.message for step in list_row_messages(value)]):
        problems.append(f"{location} is skipped: it holds no messages.")
        return
    row = _convert_to_row(value)
    labels = row_labels.extract_hashed_labels(row)
    fingerprint = _compute_row_fingerprint(row, messages, labels)
    run = row_labels.find_name(row, row_labels.RUN_COLUMNS)
    task = row_labels.find_name(row, row_labels.TASK_COLUMNS)
    run_labels = build_run_labels(get_file_stem(path) if run is None else run, task)
    yield Log(
        build_content_name("chat", fingerprint),
        AGENT,
        path,
        choose_title(
            row.get("title"), find_first_prompt(messages), row.get("custom_id"), path.name
        ),
        partial(_read_entries, read_value, location),
        revision=locator.digest,
        position=position,
        own_id=to_text(row.get("custom_id") or row.get("id") or "") or None,
        labels=run_labels | labels | row_labels.extract_unhashed_labels(row),
        run_path=path if run is None and "run" not in labels else None,
        read_original=locator.read_array_bytes if is_whole_file else locator.read_value_bytes,
        fingerprint=fingerprint,
        compute_format_2_digests=partial(_compute_format_2_digests, read_value),
    )


def _convert_to_row(value: Json) -> dict[str, Json]:
    """Return `value` if it is an object, else a row with `value` as its `messages`."""
    return value if isinstance(value, dict) else {"messages": value}


def _compute_row_fingerprint(
    row: dict[str, Json], messages: list[Json], labels: dict[str, Json]
) -> RowFingerprint:
    outcomes = {name: value for name, value in labels.items() if name not in _IDENTITY_COLUMNS}
    keys = {name: row.get(name) for name in _IDENTITY_COLUMNS}
    return compute_fingerprint(messages, outcomes, keys, select_hashed_attributes(row))


def _compute_format_2_digests(read_value: Callable[[], Json]) -> list[str]:
    row = _convert_to_row(read_value())
    identity = {key: row[key] for key in _IDENTITY_COLUMNS if row.get(key)}
    return compute_running_digests(identity, [step.message for step in list_row_messages(row)])


def _read_entries(read_value: Callable[[], Json], location: str) -> TranscriptBuilder:
    row, builder = _convert_to_row(read_value()), ChatBuilder()
    request, response = get_request(row), get_response(row)
    builder.set_model(
        get_nested(response, "model")
        or get_field(response, "modelVersion")
        or request.get("model")
        or row.get("model")
    )
    builder.record_usage(
        "row",
        parse_usage(get_nested(response, "usage") or row.get("usage"))
        or parse_gemini_usage(get_field(response or row, "usageMetadata")),
    )
    messages = list_row_messages(row)
    _add_messages(builder, messages, location)
    attributes, parameters = remove_messages(row, messages)
    tools = _index_tools(request.get("tools") or request.get("functions"))
    builder.prepend_attributes(attributes, location, {"tools": tools} | parameters)
    return builder


def _add_messages(builder: ChatBuilder, messages: list[RowMessage], location: str) -> None:
    """Add each alternative answer as an abandoned branch that starts where the first one does."""
    # The number of entries before each message of the first answer.
    first_answer_starts: list[int] = []
    unlisted_count = sum(message.is_system_column for message in messages)
    for answer_number, group in groupby(enumerate(messages, 1), lambda pair: pair[1].answer_number):
        start, repeat_count = len(builder.entries), 0
        for number, (message, _, is_repeat, _) in group:
            repeat_count += is_repeat
            first_answer_starts += [len(builder.entries)] if answer_number == 1 else []
            if not is_repeat:
                time = get_nested(message, "timestamp")
                builder.begin_record(number, time, message_number=number - unlisted_count or None)
                with builder.capture_parse_errors(message, f"{location}, message {number}"):
                    builder.add_message(message)
                    builder.record_usage(number, _parse_message_usage(builder, message))
        if answer_number > 1:
            branch_start = next(iter(first_answer_starts[repeat_count:]), start)
            builder.mark_abandoned(builder.entries[start:], entry_count=branch_start)


def _parse_message_usage(builder: TranscriptBuilder, message: Json) -> TokenUsage | None:
    """Return the usage of `message`; None if a total for the row already includes it."""
    usages = (parse_usage(each.get("usage")) for each in convert_message(message))
    return None if "row" in builder.model_calls else next(filter(None, usages), None)


def _index_tools(tools: Json) -> Json:
    """Return a list of tool definitions keyed by name. ShareGPT stores it as JSON text."""
    with suppress(ValueError):
        tools = decode_json(tools)[0] if isinstance(tools, str) else tools
    if not isinstance(tools, list):
        return tools
    functions = (get_nested(tool, "function") or tool for tool in tools)
    return {
        to_text(get_nested(tool, "name") or index): tool for index, tool in enumerate(functions)
    }
