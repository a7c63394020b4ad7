"""Builds entries from the steps of an ATIF trajectory and its continuations."""

from jp_review.core.exact_json import Json, to_text
from jp_review.core.pointers import get_nested
from jp_review.sources.readers.log_entry import COPIED_SOURCE, get_nonempty_text
from jp_review.sources.readers.message_parts import extract_text
from jp_review.sources.readers.transcript_builder import PARENT_AGENT, TranscriptBuilder
from jp_review.sources.readers.usage import parse_total_usage, parse_usage

Document = dict[str, Json]


def list_results(step: Json) -> list[Json]:
    """Return `observation.results` of `step`; [] if that is not an array."""
    results = get_nested(step, "observation", "results")
    return results if isinstance(results, list) else []


class TrajectoryBuilder(TranscriptBuilder):
    """Builds the entries of one trajectory.

    `subagent_ids` maps the `trajectory_id` of each embedded subagent to its conversation.
    """

    def __init__(self, subagent_ids: dict[str, str], *, is_delegated: bool) -> None:
        super().__init__()
        self._subagent_ids = subagent_ids
        self._author = PARENT_AGENT if is_delegated else None
        self._step_count = 0

    def add_document(self, document: Document, part_index: int, location: str) -> None:
        """Add the trajectory (`part_index` 0) or one of its continuations."""
        self.set_model(get_nested(document, "agent", "model_name"))
        prefix, call_count = f"{part_index}\n" if part_index else "", len(self.model_calls)
        if instructions := extract_text(get_nested(document, "agent", "system_instructions")):
            self.begin_record(f"{prefix}instructions")
            self.add_context("system", instructions)
        earlier_ids = {
            extract_text(next(iter(e.fields.values()), "")): e.event_id for e in self.entries
        }
        start, repeated_ids = len(self.entries), []
        for number, step in enumerate(document["steps"], 1):
            self._step_count += 1
            self.begin_record(
                f"{prefix}{get_nested(step, 'step_id') or number}",
                get_nested(step, "timestamp"),
                message_number=self._step_count,
            )
            with self.capture_parse_errors(step, f"{location}, step {number}"):
                text = extract_text(step.get("message"))
                if not step.get("is_copied_context"):
                    self._add_step(step, text)
                    self.record_usage(f"{prefix}{number}", parse_usage(step.get("metrics")))
                elif text in earlier_ids:
                    repeated_ids.append(earlier_ids[text])
                else:
                    self.add_context(COPIED_SOURCE, text)
        if part_index and len(self.entries) > start:
            self.entries[start].retains = tuple(repeated_ids)
        # The totals can include subagents and earlier parts, so they are only a fallback.
        if len(self.model_calls) == call_count:
            self.record_usage(
                f"{prefix}total", parse_total_usage(document.get("final_metrics")), is_total=True
            )

    def _add_step(self, step: Document, text: str) -> None:
        """Add the entries of `step`: its message `text`, its tool calls and their results."""
        speaker = get_nonempty_text(step.get("speaker"))
        if step["source"] == "agent":
            self.set_model(step.get("model_name"))
            self.add_reasoning(extract_text(step.get("reasoning_content")))
            self.add_response(text, author=speaker)
        elif step["source"] == "user":
            self.add_prompt(text, author=speaker or self._author)
        elif management := get_nested(step, "extra", "context_management"):
            entry = self.add_compaction(text)
            entry.retains = () if get_nested(management, "boundary") == "replace" else None
        else:
            self.add_context("system", text)
        calls = step.get("tool_calls") or ()
        for call in calls:
            self.add_call(
                call.get("tool_call_id"), call.get("function_name"), call.get("arguments")
            )
        answered_ids = [get_nested(result, "source_call_id") for result in list_results(step)]
        unanswered_ids = (
            c.get("tool_call_id") for c in calls if c.get("tool_call_id") not in answered_ids
        )
        has_failed = len(calls) == 1 and bool(get_nested(step, "extra", "tool_result_is_error"))
        for result in list_results(step):
            call_id = result.get("source_call_id") or next(unanswered_ids, None)
            self._add_result(call_id, result, has_failed=has_failed)

    def _add_result(self, call_id: Json, result: Document, *, has_failed: bool) -> None:
        """Add `result` for `call_id`, and link the call to the subagent that it names."""
        has_failed |= bool(get_nested(result, "extra", "tool_result_is_error"))
        entry = self.add_result(call_id, extract_text(result.get("content")), is_error=has_failed)
        if (status := get_nested(result, "extra", "status")) in ("declined", "cancelled"):
            entry.status = status
        for reference in (result.get("subagent_trajectory_ref") or ())[:1]:
            subagent_id = self._subagent_ids.get(to_text(reference.get("trajectory_id")))
            call = self.calls.get(entry.id, entry)
            call.subagent = subagent_id or extract_text(reference.get("trajectory_path")) or None
