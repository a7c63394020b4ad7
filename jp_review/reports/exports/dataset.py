"""Notes as examples for evals and fine-tuning: the model's input, and its output."""

from collections.abc import Iterable, Iterator
from functools import cache

from jp_review.core.exact_json import Json, dumps, to_text
from jp_review.core.pointers import get_nested
from jp_review.core.text import escape_json_control_characters
from jp_review.notes.note import Note
from jp_review.reports.rows import ExportedNotes
from jp_review.transcript.entries import extract_content
from jp_review.transcript.model_input import (
    SYSTEM_PROMPT_SOURCES,
    get_context_source,
    list_sent_entries,
)
from jp_review.transcript.transcript import Transcript

_SYSTEM_SOURCES = (*SYSTEM_PROMPT_SOURCES, "developer")

Message = dict[str, Json]


def render_dataset(
    exports: Iterable[ExportedNotes], *, object_arguments: bool = False
) -> Iterator[str]:
    """Yield a JSON line for each eligible note. `object_arguments` keeps arguments as objects."""
    for _, context, notes in exports:
        builder = _RowBuilder(context.transcript, object_arguments=object_arguments)
        for note in notes:
            if note.conversation is not None and note.reason is None:
                row = builder.build_row(note) | context.provenance
                yield escape_json_control_characters(dumps(row).decode()) + "\n"


class _RowBuilder:
    def __init__(self, transcript: Transcript, *, object_arguments: bool) -> None:
        self._transcript, self._object_arguments = transcript, object_arguments
        # Cached, because consecutive rows share most of their messages.
        self._get_text, self._get_call = cache(self._read_text), cache(self._build_call)

    def build_row(self, note: Note) -> dict[str, Json]:
        """Return the example for `note`: the labelled entry as `output`, after its `messages`."""
        transcript = self._transcript
        entry, has_output = self._find_labelled_entry(note)
        call = transcript.find_call(entry) if has_output else None
        role = self._get_role(entry) if has_output else None
        return {
            "messages": self._build_messages(list_sent_entries(transcript, entry)),
            "output": self._get_text(entry) if has_output else "",
            "role": "tool" if call not in (None, entry) else role or "assistant",
            "call": self._get_call(call) if call is not None and call != entry else None,
            "quote": note.quote,
            "data": note.data,
            "author": note.judge,
            "link": note.link,
        }

    def _find_labelled_entry(self, note: Note) -> tuple[int, bool]:
        """Return the entry of `note` and True; for a turn or a conversation, its last answer.

        A note on the attributes, which no model saw or wrote, is on the conversation.
        Without an answer, return the index at which the turn or conversation ends, and False.
        """
        transcript = self._transcript
        if note.span is None or transcript.kinds[note.span.start.entry] == "attributes":
            entries = [e for e in range(len(transcript)) if not transcript.is_abandoned(e)]
            end = len(transcript)
        elif transcript.kinds[note.span.start.entry] == "turn":
            turn = transcript.get_turn_range(transcript.get_turn_number(note.span.start.entry))
            entries, end = list(turn), turn.stop
        else:
            return note.span.start.entry, True
        answers = [entry for entry in entries if transcript.kinds[entry] == "assistant"]
        return (answers[-1], True) if answers else (end, False)

    def _build_messages(self, entries: list[int]) -> list[Message]:
        """Return OpenAI chat messages, in which results directly follow their calls."""
        transcript, present = self._transcript, set(entries)
        messages: list[Message] = []
        # The assistant message that further calls are added to, until a result or text ends it.
        caller: Message | None = None
        for entry in entries:
            kind, partner = transcript.kinds[entry], transcript.paired_entries.get(entry)
            if kind == "call":
                if partner is None or partner not in present:
                    continue
                if caller is None:
                    messages.append(caller := {"role": "assistant", "content": ""})
                caller.setdefault("tool_calls", []).append(self._get_call(entry))
                result = {"role": "tool", "tool_call_id": _get_call_id(entry)}
                messages.append(result | {"content": self._get_text(partner)})
            elif kind == "result" and partner in present:
                caller = None
            elif (role := self._get_role(entry)) and (text := self._get_text(entry)):
                messages.append({"role": role, "content": text})
                caller = messages[-1] if role == "assistant" else None
        return messages

    def _get_role(self, entry: int) -> str | None:
        """Return None for reasoning and configuration, which the chat shape cannot hold."""
        match self._transcript.kinds[entry]:
            case "assistant" | "call":
                return "assistant"
            case "context" if get_context_source(self._transcript, entry) in _SYSTEM_SOURCES:
                return "system"
            case "user" | "context" | "result" | "compaction":
                return "user"
        return None

    def _build_call(self, entry: int) -> Message:
        """Return the call `entry` as an item of OpenAI's `tool_calls`."""
        arguments = self._transcript.decode_entry(entry).value.get("arguments") or {}
        function = {
            "name": self._transcript.get_tool_name(entry),
            "arguments": arguments if self._object_arguments else to_text(arguments),
        }
        return {"id": _get_call_id(entry), "type": "function", "function": function}

    def _read_text(self, entry: int) -> str:
        """Return the text of `entry` as the model sent or received it; "" if not exportable."""
        transcript = self._transcript
        if not transcript.is_exportable(entry, ""):
            return ""
        fields = transcript.decode_entry(entry)
        value = fields.value
        if transcript.kinds[entry] == "call":
            return to_text(
                {"name": transcript.get_tool_name(entry), "arguments": value.get("arguments")}
            )
        if transcript.kinds[entry] == "compaction":
            return to_text(get_nested(value, "summary", "summary") or "")
        if "data" in extract_content(value):
            return to_text(value["data"])
        return transcript.get_sent_text(entry) or fields.text


def _get_call_id(entry: int) -> str:
    """Return a call ID based on `entry`, because a log's IDs can be missing or repeated."""
    return f"call_{entry + 1}"
