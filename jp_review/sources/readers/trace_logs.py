"""Lists the conversations in a file of spans, and builds their entries."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import groupby
from pathlib import Path
lazy from statistics import fmean

from msgspec.structs import astuple, replace

from jp_review.core.exact_json import Json
from jp_review.core.text import format_count
from jp_review.core.times import format_rfc3339
from jp_review.sources.readers.attributes import omit_empty_values
from jp_review.sources.readers.fingerprint import compute_running_digests
from jp_review.sources.readers.log import Log, choose_title
from jp_review.sources.readers.log_entry import LogEntry
from jp_review.sources.readers.log_files import LogRecord
from jp_review.sources.readers.record_locator import RecordLocator, locate_records
from jp_review.sources.readers.run_labels import build_run_labels, get_file_stem
from jp_review.sources.readers.span_tree import SpanNode, SpanTree
from jp_review.sources.readers.spans import Span, get_first_text
from jp_review.sources.readers.trace_threads import Thread, ThreadItem, ThreadMerger, ThreadStep
from jp_review.sources.readers.trace_tools import attach_tool_spans, read_tool_outcome
from jp_review.sources.readers.transcript_builder import PARENT_AGENT, TranscriptBuilder
from jp_review.transcript.token_usage import ModelCall, TokenUsage


def iter_trace_logs(
    agent: str, path: Path, spans: Iterable[Span], problems: list[str]
) -> Iterator[Log]:
    """Yield a log for each conversation in `spans`, which can be in any order."""
    tree, merger = SpanTree(path, spans, problems), ThreadMerger()
    for node in tree.model_calls:
        merger.add_model_call(node)
    attach_tool_spans(merger, tree.tool_calls)
    if not merger.threads:
        count = format_count(tree.span_count, "span")
        problems.append(f"{path} has {count}, but none of a model call, a tool or an agent.")
    children: defaultdict[Thread | None, list[Thread]] = defaultdict(list)
    for thread in merger.threads:
        children[thread.parent].append(thread)
    position = 0
    for root in children[None]:
        family = [root]
        for thread in family:
            family += children[thread]
        nodes = [step.node for thread in family for step in thread.steps]
        has_all_usage = not any(map(_lacks_usage, nodes))
        labels = build_run_labels(get_file_stem(path)) | _aggregate_scores(tree, nodes)
        for thread in family:
            builder = _ThreadBuilder(agent, thread, children[thread], has_all_usage=has_all_usage)
            log = _build_log(agent, path, position, thread, builder)
            yield replace(log, labels=labels) if thread is root else log
            position += 1


def _aggregate_scores(tree: SpanTree, nodes: list[SpanNode]) -> dict[str, Json]:
    """Return the scores of the traces of `nodes` by name: the mean, or the last category."""
    values_by_name: defaultdict[str, list[Json]] = defaultdict(list)
    for trace_id in dict.fromkeys(node.span.trace_id for node in nodes):
        for name, value in tree.scores.get(trace_id, ()):
            values_by_name[name].append(value)
    return {
        name: fmean(values) if values[1:] and str not in map(type, values) else values[-1]
        for name, values in values_by_name.items()
    }


def _lacks_usage(node: SpanNode) -> bool:
    """Return whether `node` is a metered model call that succeeded without token usage."""
    span = node.span
    return span.kind == "model" and node.is_metered and not span.usage and span.error is None


def _build_thread_id(agent: str, thread: Thread) -> str:
    """Return an ID that depends on the first span alone: a session can span several files."""
    # An enclosing span that stands in for the calls' content is written after them.
    nodes = (step.node for step in thread.steps[:2] if step.node.is_metered)
    first = next((n for n in nodes if n.span.trace_id == thread.first.span.trace_id), thread.first)
    return f"{agent}-{compute_running_digests(agent, [first.origin])[0]}"


def _build_log(
    agent: str, path: Path, position: int, thread: Thread, builder: TranscriptBuilder
) -> Log:
    # One record can hold every conversation, so reading it again for each would be quadratic.
    stored = {
        "entries": [entry.to_json() for entry in builder.entries],
        "branches": builder.branches,
        "problems": builder.problems,
        "model_calls": {
            key: [call.model, astuple(call.usage), call.timestamp]
            for key, call in builder.model_calls.items()
        },
    }
    locator, first = locate_records(path, [LogRecord(stored)]), thread.first
    prompt = next((e.fields["content"] for e in builder.entries if e.kind == "user"), None)
    return Log(
        _build_thread_id(agent, thread),
        agent,
        path,
        choose_title(prompt, first.conversation_id, first.span.name),
        partial(_read_entries, locator),
        revision=locator.digest,
        last_active=max(max(step.node.span.start, step.node.span.end) for step in thread.steps),
        position=position,
        parent=_build_thread_id(agent, thread.parent) if thread.parent else None,
        own_id=None if thread.parent else first.group[1],
        run_path=path,
    )


def _read_entries(locator: RecordLocator) -> TranscriptBuilder:
    stored, builder = locator.read_value(), TranscriptBuilder()
    builder.entries = list(map(LogEntry.from_json, stored["entries"]))
    builder.branches, builder.problems = stored["branches"], stored["problems"]
    builder.model_calls = {
        key: ModelCall(model, TokenUsage(*counts), timestamp)
        for key, (model, counts, timestamp) in stored["model_calls"].items()
    }
    return builder


def _format_time(instant: int) -> str | None:
    return format_rfc3339(instant) if instant else None


class _ThreadBuilder(TranscriptBuilder):
    """The entries of `thread`, whose subagents are `children`.

    Tokens are counted only if `has_all_usage`: a sum over some of the calls would be too low.
    """

    def __init__(
        self, agent: str, thread: Thread, children: list[Thread], *, has_all_usage: bool
    ) -> None:
        super().__init__()
        self._agent, self._thread, self._has_all_usage = agent, thread, has_all_usage
        self._system_prompt = ""
        self._has_content_notice = False
        self._last_fork: SpanNode | None = None
        for step in sorted(thread.steps, key=lambda step: step.node.span.start):
            self._add_step(step)
        linked_ids = {entry.subagent for entry in self.entries}
        for child in children:
            # A call names only the first of its subagents.
            if (child_id := _build_thread_id(agent, child)) not in linked_ids:
                self.begin_record(child.first.origin, _format_time(child.first.span.start))
                self.add_notice("subagent", child.first.span.name).subagent = child_id
        if not has_all_usage and any(step.node.span.usage for step in thread.steps):
            self.begin_record("usage")
            self.add_notice(
                "tokens", "Some model calls have no token counts, so there is no total."
            )
        first = thread.first
        ids = {"conversation_id": first.conversation_id, "trace_id": first.span.trace_id}
        self.prepend_attributes(
            omit_empty_values(ids) | first.collect_attributes(),
            f"Span {first.span.id}",
            first.span.parameters,
        )

    def _add_step(self, step: ThreadStep) -> None:
        node, span = step.node, step.node.span
        self._model = span.model or self._model
        self.begin_record(node.origin, _format_time(span.start))
        if span.kind != "tool":
            self._add_model_context(node)
        for fork, group in groupby(step.items, key=lambda item: item.abandoned_by):
            start, items = len(self.entries), list(group)
            for item in items:
                self._add_item(item, span)
            for item in items:
                if item.tool_span and item.result is None:
                    self._add_span_result(item, item.tool_span.span)
            if fork is not None:
                self._mark_branch(start, fork)
        if span.kind != "tool" and span.error is not None:
            self.begin_record(node.origin, _format_time(span.end))
            self.add_notice("error", span.error or f"{span.name} failed.", has_failed=True)

    def _mark_branch(self, start: int, fork: SpanNode) -> None:
        """Mark the entries from `start` as abandoned by the model call `fork`."""
        if fork is self._last_fork:
            for entry in self.entries[start:]:
                entry.is_abandoned = True
        else:
            self.mark_abandoned(self.entries[start:])
        self._last_fork = fork

    def _add_model_context(self, node: SpanNode) -> None:
        """Record the usage, and add a changed system prompt or a one-time no-content notice."""
        if self._has_all_usage:
            self.record_usage(node.origin, node.span.usage, node.span.model)
        if node.exchange.system_prompt not in ("", self._system_prompt):
            self._system_prompt = node.exchange.system_prompt
            self.add_context("prompt_snapshot", self._system_prompt, slot="system")
        if not (node.exchange.has_content or self._has_content_notice or node.span.error):
            self._has_content_notice = True
            text = f"The span {node.span.name} recorded no message content."
            self.add_notice("no content", f"{text} {node.span.content_hint}".strip(), slot="notice")

    def _add_item(self, item: ThreadItem, span: Span) -> None:
        source, kind = item.fragment.entry, item.fragment.kind
        tool = item.call.tool_span if item.call else None
        time = tool.span.end if tool else span.end if item.is_response else span.start
        # A result has the same ID whether its tool span or the next request recorded it.
        self.begin_record((item.call or item).origin, _format_time(time or span.start))
        if item.is_rewritten:
            self.add_context(
                "rewritten history", get_first_text(source.fields, "content", "message")
            )
            return
        if kind == "user":
            is_in_turn = bool(self.entries) and self.entries[-1].kind == "user"
            author = PARENT_AGENT if self._thread.parent else source.fields.get("author")
            self.add_prompt(source.fields["content"], author=author, opens_turn=not is_in_turn)
            return
        entry = replace(
            source,
            event_id=self.reserve_id(kind),
            timestamp=self._time,
            model=self._model,
            aliases=(),
        )
        self.entries.append(entry)
        if kind == "call":
            entry.id = _get_call_id(item)
            entry.subagent = _build_thread_id(self._agent, item.subagent) if item.subagent else None
            if item.tool_span and 0 < item.tool_span.span.start <= item.tool_span.span.end:
                entry.duration = (item.tool_span.span.end - item.tool_span.span.start) / 10**9
        elif item.call is not None:
            entry.id = _get_call_id(item.call)
            entry.is_error |= tool is not None and read_tool_outcome(tool.span).is_error

    def _add_span_result(self, call: ThreadItem, span: Span) -> None:
        """Add the result of `call` that only its tool `span` recorded."""
        outcome = read_tool_outcome(span)
        self.begin_record(call.origin, _format_time(span.end))
        self.add_result(_get_call_id(call), outcome.text, is_error=outcome.is_error)


def _get_call_id(call: ThreadItem) -> Json:
    """Return the recorded ID of `call`, else one that no other call has."""
    entry = call.fragment.entry
    if entry.id in ("", entry.name):
        return f"call-{compute_running_digests('call', [call.origin])[0]}"
    return entry.id
