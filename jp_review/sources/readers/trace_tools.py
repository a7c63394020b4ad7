"""Matches tool spans to the calls that requested them, and subagents to their callers."""

from bisect import bisect_right
from collections import defaultdict, deque
from collections.abc import Callable, Hashable
from typing import NamedTuple

from jp_review.core.exact_json import Json, to_text
from jp_review.core.pointers import get_nested
from jp_review.sources.readers.langchain_messages import convert_langchain_message
from jp_review.sources.readers.message_parts import extract_text
from jp_review.sources.readers.span_messages import Fragment, build_fragment_key
from jp_review.sources.readers.span_tree import SpanNode
from jp_review.sources.readers.spans import Span, decode_embedded_json, get_first_text
from jp_review.sources.readers.trace_threads import Thread, ThreadItem, ThreadMerger, ThreadStep
from jp_review.sources.readers.transcript_builder import TranscriptBuilder

# Bounds the search for the tool span that was running when a subagent started.
_MAX_CONCURRENT_TOOLS = 200


class ToolOutcome(NamedTuple):
    call_id: str
    text: str
    is_error: bool


def read_tool_outcome(span: Span) -> ToolOutcome:
    """Return the result that a tool `span` recorded. LangChain wraps it in a message."""
    output = decode_embedded_json(span.output)
    message: Json = convert_langchain_message(output) if isinstance(output, dict) else None
    message = message or (output if get_nested(output, "tool_call_id") else None)
    if message:
        text = extract_text(message.get("content"))
    else:
        is_verbatim = isinstance(span.output, str) and not span.output.startswith('"')
        text = "" if output is None else to_text(span.output if is_verbatim else output)
    is_error = get_nested(message, "status") == "error" or get_nested(output, "isError") is True
    return ToolOutcome(
        span.call_id or get_first_text(message, "tool_call_id"),
        text or span.error or "",
        is_error or span.error is not None,
    )


def attach_tool_spans(merger: ThreadMerger, tools: list[SpanNode]) -> None:
    """Set the `tool_span` and `subagent` of calls, and the `parent` of threads.

    A span in `tools` that no recorded call requested becomes a step of its own.
    """
    fragments = {tool: _build_call_fragment(tool.span) for tool in tools}
    calls = _match_calls(merger.threads, fragments)
    steps_by_scope: defaultdict[Hashable, list[tuple[int, Thread]]] = defaultdict(list)
    for thread in merger.threads:
        for step in thread.steps:
            span = step.node.span
            for scope in (span.trace_id, step.node.enclosing_tool), step.node.group:
                steps_by_scope[scope].append((span.start, thread))
    for steps in steps_by_scope.values():
        steps.sort(key=lambda pair: pair[0])
    for tool in sorted(tools, key=lambda tool: tool.depth):
        if tool in calls:
            continue
        outer = calls.get(tool.enclosing_tool) if tool.enclosing_tool else None
        if outer and outer.fragment.entry.name == tool.span.name:
            # Both the client and the server of a tool can record its execution.
            calls[tool] = outer
            continue
        steps = steps_by_scope[tool.span.trace_id, tool.enclosing_tool]
        if not (steps or outer or steps_by_scope[tool.group]):
            steps_by_scope[tool.group].append((tool.span.start, merger.create_thread(tool)))
        if outer and not steps:
            thread = outer.thread
        else:
            steps = steps or steps_by_scope[tool.group]
            index = bisect_right(steps, tool.span.start, key=lambda pair: pair[0])
            thread = steps[max(0, index - 1)][1]
        calls[tool] = ThreadItem(fragments[tool], thread, tool.origin, tool_span=tool)
        thread.steps.append(ThreadStep(tool, [calls[tool]]))
    _link_subagents(merger.threads, tools, calls)


def _build_call_fragment(span: Span) -> Fragment:
    call_id, arguments = read_tool_outcome(span).call_id, decode_embedded_json(span.input)
    entry = TranscriptBuilder().add_call(call_id, span.name, arguments)
    return Fragment(entry, "call", build_fragment_key(entry))


def _match_calls(
    threads: list[Thread], fragments: dict[SpanNode, Fragment]
) -> dict[SpanNode, ThreadItem]:
    """Return the call of each tool span: by ID, else by name and arguments, else by name."""
    requested = [
        (step.node, item)
        for thread in threads
        for step in thread.steps
        for item in step.items
        if item.fragment.kind == "call"
    ]
    requested.sort(key=lambda pair: pair[0].span.start)
    key_functions: list[tuple[bool, Callable[[SpanNode, Fragment], Hashable]]] = [
        (True, lambda node, call: (node.span.trace_id, call.entry.id, call.key)),
        (True, lambda node, call: (node.span.trace_id, call.entry.id)),
        (True, lambda node, call: (node.group, call.entry.id)),
        (False, lambda node, call: (node.span.trace_id, call.key)),
        (False, lambda node, call: (node.span.trace_id, call.entry.name)),
        (False, lambda node, call: (node.group, call.key)),
    ]
    matches: dict[SpanNode, ThreadItem] = {}
    for is_by_id, build_key in key_functions:
        queues: defaultdict[Hashable, deque[tuple[int, ThreadItem]]] = defaultdict(deque)
        for node, item in requested:
            if item.tool_span is None and (is_by_id or item.is_response):
                queues[build_key(node, item.fragment)].append((node.span.start, item))
        for tool, fragment in fragments.items():
            if tool in matches or (is_by_id and not fragment.entry.id):
                continue
            outer = tool.enclosing_tool
            is_repetition = outer in matches and outer.span.name == tool.span.name
            queue = queues.get(build_key(tool, fragment))
            if queue and (is_by_id or (queue[0][0] <= tool.span.start and not is_repetition)):
                matches[tool] = queue.popleft()[1]
                matches[tool].tool_span = tool
    # A second instrumentation, or a retry, repeats the ID of a matched span.
    matches_by_id = {(t.group, fragments[t].entry.id, t.span.name): c for t, c in matches.items()}
    for tool, fragment in fragments.items():
        key = tool.group, fragment.entry.id, tool.span.name
        if tool not in matches and fragment.entry.id and (call := matches_by_id.get(key)):
            matches[tool] = call
            if call.tool_span and call.tool_span.span.end <= tool.span.start:
                call.tool_span = tool
    return matches


def _link_subagents(
    threads: list[Thread], tools: list[SpanNode], calls: dict[SpanNode, ThreadItem]
) -> None:
    """Make each thread a child of its enclosing tool span, else of one that was running."""
    tools_by_trace: defaultdict[str, list[SpanNode]] = defaultdict(list)
    for tool in tools:
        tools_by_trace[tool.span.trace_id].append(tool)
    for thread in threads:
        span, candidates = thread.first.span, [thread.first.enclosing_tool]
        if thread.first.enclosing_tool is None:
            started = tools_by_trace[span.trace_id]
            count = bisect_right(started, span.start, key=lambda tool: tool.span.start)
            recent = started[max(0, count - _MAX_CONCURRENT_TOOLS) : count]
            candidates = [t for t in recent if t.span.end > span.start and t.span.end >= span.end]
        callers = [calls[tool] for tool in candidates if tool]
        callers = [call for call in callers if not _is_descendant(call.thread, thread)]
        if callers:
            call = _select_caller(callers, thread)
            thread.parent, call.subagent = call.thread, call.subagent or thread


def _is_descendant(thread: Thread | None, ancestor: Thread) -> bool:
    """Return whether `thread` is `ancestor` or one of its descendants."""
    while thread is not None and thread is not ancestor:
        thread = thread.parent
    return thread is ancestor


def _select_caller(callers: list[ThreadItem], thread: Thread) -> ThreadItem:
    """Prefer a call with the prompt of `thread` as an argument, then one without a subagent."""
    prompts = [f.entry.fields["content"] for f in thread.first.exchange.request if f.kind == "user"]

    def rank_call(call: ThreadItem) -> tuple[bool, bool]:
        arguments = call.fragment.entry.fields["arguments"].values()
        return any(argument in prompts for argument in arguments), call.subagent is None

    return max(reversed(callers), key=rank_call)
