"""Builds entries from one Inspect sample, or from one agent that it used as a tool."""

import re
from collections.abc import Callable, Iterator
from functools import cached_property

from jp_review.core.exact_json import Json
from jp_review.core.pointers import get_nested
from jp_review.sources.readers.attributes import omit_empty_values, omit_keys
from jp_review.sources.readers.chat import ChatBuilder
from jp_review.sources.readers.message_parts import extract_text
from jp_review.sources.readers.transcript_builder import PARENT_AGENT
from jp_review.sources.readers.usage import parse_usage
from jp_review.transcript.token_usage import ModelCall, TokenUsage, sum_usage_by_model

_ATTACHMENT = re.compile(r"(?:attachment|tc)://(\w+)")
_HANDOFF_START = re.compile(r"Successfully transferred to (.+)\.\Z")
_HANDOFF_END = re.compile(r"The .{1,200} agent has completed its work\.\Z")
_SOLVER_NOTICE = re.compile(r"\s*(?:Please proceed to the next step|Your submission was incorrect)")
_SCORER = "scorer"
_TRANSCRIPT_KEYS = (
    "messages", "message_pool", "message_refs", "events", "events_data", "transcript",
    "timelines", "attachments",
)  # fmt: skip
_SANDBOX_KEYS = ("sandbox", "files", "setup")


class InspectSample:
    """A sample, with each of its events assigned to the solver, a subagent or a scorer."""

    def __init__(self, value: dict[str, Json]) -> None:
        self.value = value
        self.events = [event for event in value.get("events") or () if isinstance(event, dict)]

    @cached_property
    def subagent_calls(self) -> dict[str, dict[str, Json]]:
        """The tool events that ran an agent, by the ID of that agent's span."""
        return {e["agent_span_id"]: e for e in self.events if e.get("agent_span_id")}

    @cached_property
    def owners(self) -> list[str | None]:
        """For each event: None for the solver's, `_SCORER`, or the span of its subagent."""
        span_owners: dict[str, str | None] = {}
        owners, is_scoring = [], False
        for event in self.events:
            is_scorer = event.get("type") in ("scorer", "scorers")
            if event.get("event") == "span_begin":
                span, inherited = event["id"], span_owners.get(event.get("parent_id", ""))
                direct_owner = (
                    _SCORER if is_scorer else span if span in self.subagent_calls else None
                )
                span_owners[span] = direct_owner or inherited
            # Older logs have steps in place of spans.
            is_scoring |= event.get("event") == "step" and is_scorer
            is_grading = is_scoring or event.get("role") == "grader"
            owners.append(_SCORER if is_grading else span_owners.get(event.get("span_id", "")))
        return owners

    def get_parent_span(self, span: str) -> str | None:
        """Return the subagent span that called `span`; None for the main agent or a scorer."""
        owner = self.owners[self.events.index(self.subagent_calls[span])]
        return None if owner == _SCORER else owner

    def select_events(self, is_selected: Callable[[str | None], bool]) -> list[dict[str, Json]]:
        """Return the events for whose owning span `is_selected` returns True."""
        return [e for e, owner in zip(self.events, self.owners, strict=True) if is_selected(owner)]

    def sum_usage(self, span: str | None) -> dict[str, TokenUsage]:
        """Return the tokens of the subagent `span`; for None, those of the solver alone."""
        if span is not None:
            return _sum_event_usage(self.select_events(lambda owner: owner == span))
        excluded_usage = _sum_event_usage(self.select_events(lambda owner: owner is not None))
        totals = {m: parse_usage(u) for m, u in (self.value.get("model_usage") or {}).items()}
        if not self.events and (
            grader := parse_usage(get_nested(self.value, "role_usage", "grader"))
        ):
            excluded_usage = {
                next((m for m in totals if totals[m] == grader), next(iter(totals))): grader
            }
        return {
            m: total - excluded_usage.get(m, TokenUsage()) for m, total in totals.items() if total
        }

    def list_messages(self, span: str | None) -> list[Json]:
        """Return the solver's messages, or those of the subagent `span`, which only events hold."""
        if span is None:
            return list(self.value.get("messages") or ())
        pool = (
            get_nested(self.value, "events_data", "messages")
            or self.value.get("message_pool")
            or []
        )
        messages: dict[str, Json] = {}
        for event in self.select_events(lambda owner: owner == span):
            event_messages: list[Json] = []
            if event.get("event") == "model":
                event_messages = [
                    m for start, end in event.get("input_refs") or () for m in pool[start:end]
                ]
                event_messages += event.get("input") or ()
                event_messages += (
                    c["message"] for c in (get_nested(event, "output", "choices") or ())[:1]
                )
            elif event.get("event") == "tool" and not event.get("pending"):
                result = {"content": event.get("result"), "error": event.get("error")}
                event_messages = [result | {"role": "tool", "tool_call_id": event["id"]}]
            for message in event_messages:
                key = get_nested(message, "tool_call_id") or message.get("id") or str(message)
                messages.setdefault(key, message)
        return list(messages.values())

    def select_attributes(self) -> dict[str, Json]:
        """Return the sample without its messages, its events and the set-up of its sandbox."""
        attributes = omit_keys(self.value, (*_TRANSCRIPT_KEYS, *_SANDBOX_KEYS))
        # A solver can rewrite the input, which only then is not among the messages.
        texts = {extract_text(get_nested(m, "content")) for m in self.list_messages(None)}
        items = value if isinstance(value := attributes.get("input"), list) else [value]
        if texts.issuperset(extract_text(get_nested(item, "content") or item) for item in items):
            attributes.pop("input", None)
        output = attributes.get("output")
        first_choice = next(iter(get_nested(output, "choices") or ()), None)
        attributes["output"] = omit_empty_values(
            omit_keys(output, ("choices", "completion", "usage"))
            | omit_keys(first_choice, ("message", "logprobs"))
        )
        attributes["error_retries"] = [
            omit_keys(retry, _TRANSCRIPT_KEYS) for retry in attributes.get("error_retries") or ()
        ]
        # The outcome first, since it is what a reviewer compares with the messages.
        leading_keys = dict.fromkeys(("id", "epoch", "input", "choices", "target", "scores"))
        return dict(self.resolve_attachments(leading_keys | attributes))

    def resolve_attachments(self, value: Json) -> Json:
        """Return a copy of `value` with each known attachment reference replaced by its text."""
        if isinstance(value, dict):
            return {key: self.resolve_attachments(child) for key, child in value.items()}
        if isinstance(value, list):
            return [self.resolve_attachments(child) for child in value]
        match = _ATTACHMENT.fullmatch(value) if isinstance(value, str) else None
        return (self.value.get("attachments") or {}).get(match[1], value) if match else value


def _sum_event_usage(events: list[dict[str, Json]]) -> dict[str, TokenUsage]:
    """Sum the token usage of `events` by model, excluding responses read from the cache."""
    return sum_usage_by_model(
        ModelCall(extract_text(event.get("model")), usage)
        for event in events
        if event.get("cache") != "read"
        and (usage := parse_usage(get_nested(event, "output", "usage")))
    )


class SampleBuilder(ChatBuilder):
    """Builds the entries of one sample.

    Inspect sends summaries, notices and a handoff's tool results with the role `user`.
    """

    _handoff_agent: str | None = None

    def add_sample(
        self,
        sample: InspectSample,
        span: str | None,
        location: str,
        build_subagent_id: Callable[[str], str],
    ) -> None:
        """Add the solver's messages, or those of the subagent `span`."""
        usage = sample.sum_usage(span)
        self.set_model(next(iter(usage), None) if span else None)
        for model, counts in usage.items():
            self.record_usage(
                model, counts if counts != TokenUsage() else None, model, is_total=True
            )
        times = dict(_iter_timestamps(sample.events))
        for number, message in enumerate(sample.list_messages(span), 1):
            with self.capture_parse_errors(message, f"{location}, message {number}"):
                message = sample.resolve_attachments(message)
                time = times.get(message.get("id")) or times.get(message.get("tool_call_id"))
                origin = message.get("id") or f"{number}\n{extract_text(message['content'])}"
                self.begin_record(origin, time, message_number=number)
                self._add_sample_message(message, is_delegated=span is not None)
        for child_span, event in sample.subagent_calls.items():
            if call := self.calls.get(event["id"]):
                call.subagent = build_subagent_id(child_span)
        if span is None:
            self._add_termination_notices(sample.value)
            self.prepend_attributes(sample.select_attributes(), location)

    def _add_sample_message(self, message: dict[str, Json], *, is_delegated: bool) -> None:
        """Add `message`, with summaries and solver text as context; track agent handoffs."""
        role, text = message.get("role"), extract_text(message["content"])
        is_typed = message.get("source") in ("input", "operator")
        if role == "user" and get_nested(message, "metadata", "summary"):
            initial_entries = [
                e for e in self.entries[: self._find_first_answer()] if e.kind != "turn"
            ]
            self.add_context("summary", text).retains = tuple(
                entry.event_id for entry in initial_entries
            )
        elif role == "user" and not is_typed and (self._handoff_agent or _HANDOFF_END.match(text)):
            self.add_context("handoff", text)
            self._handoff_agent = None if _HANDOFF_END.match(text) else self._handoff_agent
        elif role == "user" and not is_typed and _SOLVER_NOTICE.match(text):
            self.add_context("notice", text)
        else:
            speaker = {"user": PARENT_AGENT if is_delegated else None}.get(str(role))
            if role == "assistant" and self._handoff_agent:
                is_from_handoff = text.startswith(f"[{self._handoff_agent}]")
                speaker = self._handoff_agent if is_from_handoff else None
            # The log's own name for the model has its provider, and a message's has not.
            self.add_message(message | {"model": None} | ({"name": speaker} if speaker else {}))
            if role == "tool" and (match := _HANDOFF_START.match(text)):
                self._handoff_agent = match[1]

    def _find_first_answer(self) -> int:
        """Return the index of the model's first entry, or the entry count if there is none."""
        kinds = (entry.kind for entry in self.entries)
        answers = (i for i, kind in enumerate(kinds) if kind in ("assistant", "reasoning", "call"))
        return next(answers, len(self.entries))

    def _add_termination_notices(self, sample: dict[str, Json]) -> None:
        if limit := sample.get("limit"):
            self.begin_record("limit")
            kind, value = (extract_text(get_nested(limit, key)) for key in ("type", "limit"))
            reason = (
                extract_text(get_nested(limit, "reason"))
                or f"The {kind} limit of {value} was reached."
            )
            self.add_notice("limit", reason)
        if error := sample.get("error"):
            self.begin_record("error")
            self.add_notice(
                "error", extract_text(get_nested(error, "message") or error), has_failed=True
            )


def _iter_timestamps(events: list[dict[str, Json]]) -> Iterator[tuple[str, Json]]:
    """Yield times by the ID of a message, or of the call that it answers."""
    for event in events:
        message_ids = [
            get_nested(choice, "message", "id")
            for choice in get_nested(event, "output", "choices") or ()
        ]
        message_ids += [event.get("id")] if event.get("event") == "tool" else []
        yield from (
            (message_id, event.get("timestamp"))
            for message_id in message_ids
            if isinstance(message_id, str)
        )
