"""Reads the event stream of `codex exec --json`, which has no prompts and no timestamps."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from jp_review.core.exact_json import Json, to_text
from jp_review.core.pointers import get_nested
from jp_review.sources.readers.fingerprint import compute_fingerprint
from jp_review.sources.readers.log import Log, build_content_name, choose_title
from jp_review.sources.readers.log_files import LogRecord
from jp_review.sources.readers.message_parts import extract_text
from jp_review.sources.readers.reader import Reader
from jp_review.sources.readers.record_locator import RecordLocator, locate_records
from jp_review.sources.readers.transcript_builder import TranscriptBuilder
from jp_review.sources.readers.usage import parse_usage

AGENT = "codex"

_OUTCOME_KEYS = frozenset(
    {"id", "type", "status", "exit_code", "aggregated_output", "result", "error"}
)


class CodexExecReader(Reader):
    agent = AGENT

    def matches_record(self, value: Json) -> bool:
        return bool(get_nested(value, "type") == "thread.started")

    def iter_logs(
        self, path: Path, records: Iterator[LogRecord], problems: list[str]
    ) -> Iterator[Log]:
        """Yield one log for each run: a resumed thread prints its ID again."""
        for position, run in enumerate(self._split_runs(records)):
            events, locator = [record.value for record in run], locate_records(path, run)
            thread_id = get_nested(events[0], "thread_id")
            fingerprint = compute_fingerprint(events, {}, {"thread_id": thread_id})
            yield Log(
                build_content_name("exec", fingerprint),
                AGENT,
                path,
                choose_title(path.name),
                partial(_read_entries, locator),
                revision=locator.digest,
                position=position,
                own_id=to_text(thread_id) if thread_id else None,
                fingerprint=fingerprint,
            )

    def _split_runs(self, records: Iterator[LogRecord]) -> Iterator[list[LogRecord]]:
        """Yield the records of each run; a record for which `matches_record` holds starts one."""
        run: list[LogRecord] = []
        for record in records:
            if run and self.matches_record(record.value):
                yield run
                run = []
            run.append(record)
        yield run


def _read_entries(locator: RecordLocator) -> TranscriptBuilder:
    builder, turn = TranscriptBuilder(), 0
    for number, event in enumerate(locator.read_values(), 1):
        kind = get_nested(event, "type")
        turn += kind == "turn.started"
        builder.begin_record(f"{turn}\n{get_nested(event, 'item', 'id') or number}")
        with builder.capture_parse_errors(event, f"{locator.path}, event {number}"):
            if kind in ("item.started", "item.updated", "item.completed"):
                _add_item(builder, event["item"], turn, is_complete=kind == "item.completed")
            elif kind == "turn.completed":
                builder.record_usage(number, parse_usage(event.get("usage")), is_total=True)
            elif kind in ("error", "turn.failed"):
                message = extract_text(
                    event.get("message") or get_nested(event, "error", "message")
                )
                if not builder.entries or builder.entries[-1].fields.get("content") != message:
                    builder.add_notice("error", message, has_failed=True)
            elif kind == "turn.started":
                builder.start_turn()
            elif kind != "thread.started":
                builder.add_unknown(kind, event)
    return builder


def _add_item(
    builder: TranscriptBuilder, item: dict[str, Json], turn: int, *, is_complete: bool
) -> None:
    """Add a tool item's call once. Add its result, or any other item, only if `is_complete`."""
    kind, call_id = item.get("type"), f"{turn}/{item.get('id')}"
    if kind in ("agent_message", "reasoning", "error", "todo_list"):
        if is_complete and kind == "agent_message":
            builder.add_response(extract_text(item.get("text")))
        elif is_complete and kind == "reasoning":
            builder.add_reasoning(extract_text(item.get("text")))
        elif is_complete:
            builder.add_notice(kind, item.get("message") or item.get("items"))
        return
    if call_id not in builder.calls:
        arguments = item.get("arguments") or {
            k: v for k, v in item.items() if k not in _OUTCOME_KEYS
        }
        name = "shell" if kind == "command_execution" else item.get("tool") or kind
        builder.add_call(call_id, name, arguments)
    if is_complete:
        exit_code, status = item.get("exit_code"), item.get("status")
        output = (
            item.get("aggregated_output")
            or get_nested(item, "result", "content")
            or get_nested(item, "error", "message")
        )
        text = (f"Exit code: {exit_code}\n" if exit_code else "") + extract_text(output)
        result = builder.add_result(call_id, text, is_error=bool(exit_code) or status == "failed")
        result.status = "declined" if status == "declined" else None
