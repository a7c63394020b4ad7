"""The user input and the tool results that Gemini CLI and its derivative Qwen Code both log."""

import re

from jp_review.core.exact_json import Json, to_text
from jp_review.core.pointers import get_nested
from jp_review.sources.readers.gemini_parts import ResultPart
from jp_review.sources.readers.log_entry import LogEntry, get_nonempty_text
from jp_review.sources.readers.transcript_builder import TranscriptBuilder
from jp_review.transcript.tools import EditFacts

SUMMARY_ACKNOWLEDGEMENT = "Got it. Thanks for the additional context!"

_INJECTED = re.compile(
    r"\s*(?:<(session_context|hook_context|loaded_context|system-reminder|qwen:[\w-]+)>"
    r"|\[System: |System: (?:Please continue|Potential loop))"
)
_REFERENCED_FILES = "--- Content from referenced files ---"
_DECLINED = re.compile(r"\[Operation Cancelled\] Reason: User (?:denied|did not allow)")


def split_user_texts(texts: list[str]) -> list[tuple[str | None, str]]:
    """Return the source and text of each segment of a user message. Typed text has no source."""
    segments: list[tuple[str | None, str]] = []
    for index, text in enumerate(texts):
        if text.strip() == _REFERENCED_FILES:
            return [*segments, ("referenced files", "".join(texts[index:]).strip())]
        if match := _INJECTED.match(text):
            segments.append((match[1] or "injected", text))
        elif segments and segments[-1][0] is None:
            segments[-1] = None, f"{segments[-1][1]}\n\n{text}"
        else:
            segments.append((None, text))
    return segments


class GeminiFamilyBuilder(TranscriptBuilder):
    def add_user_texts(
        self, texts: list[str], display_text: str, *, author: str | None, opens_turn: bool = True
    ) -> None:
        """Add a user message. `display_text` is what was typed, if `texts` are its expansion."""
        for source, text in split_user_texts(texts):
            if source is not None:
                self.add_context(source, text, slot="context")
                continue
            prompt = self.add_prompt(display_text or text, author=author, opens_turn=opens_turn)
            prompt.sent_text = text if display_text not in ("", text) else None
            display_text, opens_turn = "", False

    def add_tool_result(
        self, call_id: str, result: ResultPart, status: Json, display: Json
    ) -> LogEntry:
        """Add `result`, with the `status` and the `resultDisplay` that are logged beside it."""
        is_cancelled = status == "cancelled" or result.text.startswith("[Operation Cancelled]")
        is_error = not is_cancelled and (status == "error" or result.is_error)
        entry = self.add_result(call_id, result.text, is_error=is_error, tool=result.name)
        if is_cancelled:
            entry.status = "declined" if _DECLINED.match(result.text) else "cancelled"
        if get_nested(display, "fileDiff") and (call := self.calls.get(call_id)):
            arguments = call.fields["arguments"]
            path = to_text(arguments.get("file_path"))
            self.edit_facts[call.event_id][path] = _parse_edit_facts(arguments, display)
        return entry


def _parse_edit_facts(arguments: dict[str, Json], display: dict[str, Json]) -> EditFacts:
    """Return the facts in `display`. Its diff can ignore whitespace, so it is the last resort."""
    before, old_text = display.get("originalContent"), arguments.get("old_string")
    if display.get("originalContentTruncated") or not isinstance(before, str):
        before = None
    is_exact_match = bool(before and old_text and to_text(old_text) in before)
    needs_diff = not (is_exact_match or old_text is None or display.get("fileDiffTruncated"))
    return EditFacts(
        before,
        get_nonempty_text(display["fileDiff"]) if needs_diff else None,
        replaces_all=bool(arguments.get("allow_multiple"))
        or arguments.get("expected_replacements") not in (None, 1),
    )
