"""Resolves the ancestry of spans, and selects each model call and tool execution once."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from msgspec.structs import replace

from jp_review.core.errors import InvalidInputError
from jp_review.core.exact_json import Json
from jp_review.sources.readers.span_messages import Exchange, MessageSplitter
from jp_review.sources.readers.spans import Span
from jp_review.transcript.token_usage import TokenUsage

MAX_SPAN_DEPTH = 1000


@dataclass(eq=False, slots=True)
class SpanNode:
    """A span with what it inherits from its ancestors."""

    span: Span
    exchange: Exchange = field(default_factory=Exchange)
    parent: SpanNode | None = None
    depth: int = 0
    """From 1 for a span without a parent in the file. 0 until it is resolved."""
    conversation_id: str = ""
    enclosing_tool: SpanNode | None = None
    enclosing_model: SpanNode | None = None
    """The nearest model span above it, unless a tool span is nearer."""
    first_ended: Span | None = None
    """Of the spans that recorded this call, the one that an exporter writes first."""
    is_metered: bool = True
    """False if it only stands in for model calls, so that it need not have token counts."""

    @property
    def group(self) -> tuple[bool, str]:
        """The grouping key: (True, conversation ID), or (False, trace ID) without one."""
        return bool(self.conversation_id), self.conversation_id or self.span.trace_id

    @property
    def origin(self) -> str:
        """The source of IDs. It does not change when a duplicate of the span is appended."""
        return "/".join((self.first_ended or self.span).key)

    def absorb_duplicate(self, duplicate: SpanNode) -> None:
        """Take a missing usage and model from `duplicate`, and update `first_ended`."""
        spans = self.first_ended or self.span, duplicate.first_ended or duplicate.span
        self.first_ended = min(spans, key=lambda span: (span.end, -span.start))
        self.span.usage = self.span.usage or duplicate.span.usage
        self.span.model = self.span.model or duplicate.span.model

    def collect_attributes(self) -> dict[str, Json]:
        """Return the attributes of its span and of its ancestors. The nearest value wins."""
        values: dict[str, Json] = {}
        node: SpanNode | None = self
        while node is not None:
            values, node = node.span.attributes | values, node.parent
        return values


class SpanTree:
    """The `model_calls` and `tool_calls` among the `spans` of the file `path`, in start order.

    Raises `InvalidInputError` if spans nest deeper than `MAX_SPAN_DEPTH`, or form a cycle.
    """

    def __init__(self, path: Path, spans: Iterable[Span], problems: list[str]) -> None:
        self._path, self._splitter = path, MessageSplitter(problems)
        # A span that was exported again replaces its earlier version.
        self._nodes = {span.key: self._create_node(span) for span in spans}
        traces: defaultdict[str, list[SpanNode]] = defaultdict(list)
        for node in sorted(self._nodes.values(), key=_get_start_order):
            traces[node.span.trace_id].append(node)
        calls: list[SpanNode] = []
        for nodes in traces.values():
            _infer_tool_spans(nodes)
            for node in nodes:
                self._resolve_ancestors(node)
            first_id = next(filter(None, (node.conversation_id for node in nodes)), "")
            for node in nodes:
                node.conversation_id = node.conversation_id or first_id
            calls += self._select_model_calls(nodes)
        self.model_calls = list(_merge_duplicates(sorted(calls, key=_get_start_order)))
        tools = (node for node in self._nodes.values() if node.span.kind == "tool")
        self.tool_calls = sorted(tools, key=_get_start_order)
        self.scores = {key[0]: n.span.scores for key, n in self._nodes.items() if n.span.scores}
        """By trace ID."""
        self.span_count = len(self._nodes)

    def _create_node(self, span: Span) -> SpanNode:
        """Create the node; a model span's messages are parsed and then cleared from `span`."""
        if span.kind != "model":
            return SpanNode(span)
        node = SpanNode(span, self._split_span(span))
        span.input = span.output = span.system_prompt = None
        return node

    def _split_span(self, span: Span) -> Exchange:
        """Parse the messages of `span`; the exchange is empty if they have no content."""
        exchange = self._splitter.split_span(span, f"{self._path}, a message of span {span.id}")
        return exchange if exchange.has_content else Exchange()

    def _resolve_ancestors(self, start: SpanNode) -> None:
        """Set the parent, depth and inherited fields from the root to `start`; reject cycles."""
        unresolved: list[SpanNode] = []
        parent: SpanNode | None = start
        while parent is not None and not parent.depth and len(unresolved) <= MAX_SPAN_DEPTH:
            unresolved.append(parent)
            span = parent.span
            is_root = span.parent_id == span.id
            parent = None if is_root else self._nodes.get((span.trace_id, span.parent_id))
        if len(unresolved) + (parent.depth if parent else 0) > MAX_SPAN_DEPTH:
            raise InvalidInputError(
                f"{self._path} cannot be read: the spans of trace {start.span.trace_id} form a "
                f"cycle, or nest deeper than the limit of {MAX_SPAN_DEPTH:,} levels."
            )
        for node in reversed(unresolved):
            node.parent, node.depth = parent, parent.depth + 1 if parent else 1
            node.conversation_id = node.span.conversation_id
            if parent is not None:
                node.conversation_id = node.conversation_id or parent.conversation_id
                kind = parent.span.kind
                node.enclosing_tool = parent if kind == "tool" else parent.enclosing_tool
                if kind != "tool":
                    node.enclosing_model = parent if kind == "model" else parent.enclosing_model
            parent = node

    def _select_model_calls(self, nodes: list[SpanNode]) -> list[SpanNode]:
        """Return the model calls of one trace. Without content, its outermost span adds its own."""
        calls = _remove_nested_calls([node for node in nodes if node.span.kind == "model"])
        if any(call.exchange.has_content for call in calls):
            return calls
        others = [node for node in nodes if node.span.kind in ("agent", "other")]
        for node in sorted(others, key=lambda node: node.depth):
            if (exchange := self._split_span(node.span)).has_content:
                end = max(other.span.end for other in nodes)
                return [*_split_at_end(node, exchange, end, has_usage=not calls), *calls]
        return calls or [node for node in others if node.span.kind == "agent"][:1]


def _get_start_order(node: SpanNode) -> tuple[int, bool, int, str]:
    return node.span.start, node.span.kind == "model", node.span.end, node.span.id


def _infer_tool_spans(nodes: list[SpanNode]) -> None:
    """In a trace without tool spans, treat the spans that are named after a called tool as such."""
    if all(node.span.kind != "tool" for node in nodes):
        fragments = (*node.exchange.response for node in nodes)
        names = {fragment.entry.name for fragment in fragments if fragment.kind == "call"}
        for node in nodes:
            if node.span.kind == "other" and node.span.parent_id and node.span.name in names:
                node.span.kind = "tool"


def _split_at_end(
    node: SpanNode, exchange: Exchange, end: int, *, has_usage: bool
) -> Iterator[SpanNode]:
    """Yield the request of an enclosing span at its start, and its response at `end`."""
    request = replace(node.span, usage=None, error=None)
    response = replace(node.span, start=end, end=end, usage=node.span.usage if has_usage else None)
    for span, part in (
        (request, exchange._replace(response=())),
        (response, Exchange(response=exchange.response)),
    ):
        if part.has_content:
            yield SpanNode(span, part, node.parent, 0, node.conversation_id, is_metered=False)


def _remove_nested_calls(calls: list[SpanNode]) -> list[SpanNode]:
    """Return the innermost model spans that have content, and the innermost where none has."""
    inner_calls: defaultdict[SpanNode | None, list[SpanNode]] = defaultdict(list)
    for call in sorted(calls, key=lambda node: -node.depth):
        inner = inner_calls.pop(call, [])
        if inner and call.exchange.has_content and not any(n.exchange.has_content for n in inner):
            if usages := [node.span.usage for node in inner if node.span.usage]:
                call.span.usage = sum(usages, TokenUsage())
            call.absorb_duplicate(inner[0])
            inner = []
        elif len(inner) == 1:
            inner[0].absorb_duplicate(call)
        inner_calls[call.enclosing_model] += inner or [call]
    return inner_calls[None]


def _merge_duplicates(calls: list[SpanNode]) -> Iterator[SpanNode]:
    """Yield `calls` without those that a second instrumentation recorded at the same time."""
    latest_calls: dict[Hashable, SpanNode] = {}
    for call in calls:
        span, exchange = call.span, call.exchange
        request_key, response_key = (
            tuple(fragment.key for fragment in fragments if fragment.is_replayed)
            for fragments in (exchange.request, exchange.response)
        )
        keys: list[Hashable] = [(request_key, response_key)] if exchange.has_content else []
        keys += [(span.usage, response_key)] if span.usage else []
        keys += [(span.call_id, response_key)] if span.call_id else []
        for earlier in filter(None, map(latest_calls.get, keys)):
            is_same_response = bool(span.call_id) and span.call_id == earlier.span.call_id
            is_other_source = is_same_response or span.name != earlier.span.name
            # Concurrent requests of two users can be equal.
            is_related = earlier.group == call.group or not span.parent_id or is_same_response
            if is_other_source and is_related and span.start < earlier.span.end:
                earlier.absorb_duplicate(call)
                break
        else:
            latest_calls |= dict.fromkeys(keys, call)
            yield call
