"""Merges model calls, each of which repeats its history, into threads with each message once."""

from collections import defaultdict, deque
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field

from jp_review.sources.readers.span_messages import Fragment
from jp_review.sources.readers.span_tree import SpanNode


@dataclass(eq=False, slots=True)
class ThreadItem:
    """The first occurrence of a fragment."""

    fragment: Fragment
    thread: Thread
    origin: str
    is_response: bool = False
    is_rewritten: bool = False
    """Whether a request inserted it into earlier history, as it does a summary."""
    abandoned_by: SpanNode | None = None
    """The model call that retried or edited it."""
    call: ThreadItem | None = None
    result: ThreadItem | None = None
    tool_span: SpanNode | None = None
    subagent: Thread | None = None


@dataclass(eq=False, slots=True)
class ThreadStep:
    """A model call with the items that it added, or a tool span that no model call requested."""

    node: SpanNode
    items: list[ThreadItem] = field(default_factory=list)


@dataclass(eq=False)
class Thread:
    """One conversation."""

    first: SpanNode
    steps: list[ThreadStep] = field(default_factory=list)
    parent: Thread | None = None
    history: list[ThreadItem] = field(default_factory=list)
    """The latest request and its response."""
    response: list[ThreadItem] = field(default_factory=list)
    seen_keys: set[Hashable] = field(default_factory=set)
    pending_calls: list[ThreadItem] = field(default_factory=list)
    """The calls of the latest batch that have no result."""
    calls_by_id: dict[str, ThreadItem] = field(default_factory=dict)


@dataclass(eq=False, slots=True)
class _TrieNode:
    item: ThreadItem | None = None
    children: dict[Hashable, _TrieNode] = field(default_factory=dict)


class ThreadMerger:
    """Assigns model calls to `threads`. The cost of a call is linear in its own messages."""

    def __init__(self) -> None:
        self.threads: list[Thread] = []
        self._tries: defaultdict[Hashable, _TrieNode] = defaultdict(_TrieNode)
        self._threads_by_response: dict[Hashable, Thread] = {}
        self._latest_threads: dict[Hashable, Thread] = {}
        """By trace ID and enclosing tool span."""
        self._main_threads: dict[Hashable, Thread] = {}
        """By group, enclosing tool span and system prompt."""
        self._call_keys: dict[Hashable, Hashable] = {}

    def add_model_call(self, node: SpanNode) -> None:
        """Add what is new in `node`, which must not have started before the previous call."""
        request = [self._restore_call_key(node, f) for f in node.exchange.request]
        replayed = [fragment for fragment in request if fragment.is_replayed]
        tries = self._tries[_get_main_key(node)], self._tries[node.group, node.enclosing_tool]
        matches: list[ThreadItem | None]
        if thread := self._find_continued_thread(node, replayed):
            matches, rewritten_count = [None] * len(replayed), 0
        else:
            known = _find_known_prefix(*tries, replayed)
            thread = self._select_thread(node, replayed, known)
            matches, rewritten_count = _align_request(thread, node, replayed, known)
        thread.steps.append(step := ThreadStep(node))
        history = _add_request(thread, step, request, matches, rewritten_count)
        response = _add_response(thread, step)
        if history or response:
            thread.history, thread.response = history + response, response
            for trie in tries:
                _insert_path(trie, [*replayed, *(i.fragment for i in response)], thread.history)
        self._index_thread(thread, node, response)

    def create_thread(self, node: SpanNode) -> Thread:
        """Create a thread that starts at `node`, and append it to `threads`."""
        self.threads.append(thread := Thread(node))
        return thread

    def _index_thread(self, thread: Thread, node: SpanNode, response: list[ThreadItem]) -> None:
        """Index `thread` by trace, context and `response` items, for later spans to find."""
        self._latest_threads[node.span.trace_id, node.enclosing_tool] = thread
        self._main_threads.setdefault(_get_main_key(node), thread)
        for item in response:
            entry, key = item.fragment.entry, item.fragment.key
            self._threads_by_response[node.group, key] = thread
            if item.fragment.kind == "call":
                self._call_keys[node.group, key] = key
                if entry.id not in ("", entry.name):
                    self._call_keys[node.group, entry.id, entry.name] = key
                    self._threads_by_response[node.span.trace_id, entry.id] = thread
                    self._threads_by_response[node.group, entry.id] = thread

    def _restore_call_key(self, node: SpanNode, fragment: Fragment) -> Fragment:
        """Return a replayed call under its first key, if a framework changed its arguments."""
        if fragment.kind != "call" or (node.group, fragment.key) in self._call_keys:
            return fragment
        key = self._call_keys.get((node.group, fragment.entry.id, fragment.entry.name))
        return fragment._replace(key=key) if key else fragment

    def _find_continued_thread(self, node: SpanNode, request: list[Fragment]) -> Thread | None:
        """Return the thread that `node` continues, if its `request` has only new messages."""
        if any(fragment.kind in ("assistant", "call") for fragment in request):
            return None
        latest = self._latest_threads.get((node.span.trace_id, node.enclosing_tool))
        if request and request[0].kind == "result":
            keys = ((scope, request[0].entry.id) for scope in (node.span.trace_id, node.group))
            return next(filter(None, map(self._threads_by_response.get, keys)), latest)
        if latest is not None:
            return None if request and latest.history else latest
        # The first call of a new turn, where the provider keeps the history.
        main = self._main_threads.get(_get_main_key(node))
        is_retry = main is not None and bool(main.history) and not main.response
        return None if is_retry and request else main

    def _select_thread(
        self, node: SpanNode, request: list[Fragment], known: list[ThreadItem]
    ) -> Thread:
        """Return the thread with which `request` starts, else the one whose end it contains."""
        if known:
            return known[0].thread
        for fragment in reversed(request):
            thread = self._threads_by_response.get((node.group, fragment.key))
            if thread is None or all(i.fragment.key != fragment.key for i in thread.response):
                continue
            # A subagent can be given its caller's history.
            if bool(thread.first.enclosing_tool) == bool(node.enclosing_tool):
                return thread
        return self.create_thread(node)


def _get_main_key(node: SpanNode) -> Hashable:
    """Return the key of the node's main thread: group, enclosing tool and system prompt."""
    return node.group, node.enclosing_tool, node.exchange.system_prompt


def _find_known_prefix(
    own_trie: _TrieNode, shared_trie: _TrieNode, request: list[Fragment]
) -> list[ThreadItem]:
    """Return the items with which `request` starts. `own_trie` is that of its system prompt.

    Under another system prompt, a user's message alone identifies no thread: a guardrail and
    its agent get the same one.
    """
    own, shared = _walk_trie(own_trie, request), _walk_trie(shared_trie, request)
    has_answer = any(item.fragment.kind != "user" for item in shared)
    return shared if has_answer and len(shared) > len(own) else own


def _walk_trie(trie: _TrieNode, request: list[Fragment]) -> list[ThreadItem]:
    """Return the items of the longest prefix of `request` that an earlier call also had."""
    items = []
    for fragment in request:
        child = trie.children.get(fragment.key)
        if child is None or child.item is None:
            break
        items.append(child.item)
        trie = child
    return items


def _insert_path(trie: _TrieNode, fragments: list[Fragment], items: list[ThreadItem]) -> None:
    """Store `items` under the keys of `fragments`, replacing a subtree whose item differs."""
    for fragment, item in zip(fragments, items, strict=True):
        child = trie.children.get(fragment.key)
        if child is None or child.item is not item:
            child = trie.children[fragment.key] = _TrieNode(item)
        trie = child


def _align_request(
    thread: Thread, node: SpanNode, request: list[Fragment], known: list[ThreadItem]
) -> tuple[list[ThreadItem | None], int]:
    """Return the item that each fragment of `request` repeats, and the index of the last response.

    `known` are the items of its prefix. The remainder can be trimmed, regrouped or edited. If
    it is a retry or an edit, the items that it drops are marked as abandoned.
    """
    known_items = set(known)
    dropped = [item for item in thread.history if item not in known_items]
    response_keys = {item.fragment.key for item in thread.response if item not in known_items}
    indexes = range(len(known), len(request))
    history_end = max((i + 1 for i in indexes if request[i].key in response_keys), default=0)
    candidates: defaultdict[Hashable, deque[ThreadItem]] = defaultdict(deque)
    for item in dropped:
        candidates[item.fragment.key].append(item)
    matches: list[ThreadItem | None] = [*known, *[None] * len(indexes)]
    # Last first, since trimming removes the oldest of equal messages.
    for index in reversed(range(len(known), history_end)):
        if items := candidates.get(request[index].key):
            matches[index] = items.pop()
    is_fork = not history_end and (not indexes or request[len(known)].kind == "user")
    if is_fork:
        for item in dropped:
            item.abandoned_by = node
        for item in known:
            item.abandoned_by = None
    elif not history_end:
        for index in indexes:
            if request[index].kind != "user" and (items := candidates.get(request[index].key)):
                matches[index] = items.popleft()
    # A result can precede the last of several parallel calls.
    first_response = next((i for i in indexes if request[i].key in response_keys), 0)
    return matches, first_response


def _add_request(
    thread: Thread,
    step: ThreadStep,
    request: Sequence[Fragment],
    matches: list[ThreadItem | None],
    rewritten_count: int,
) -> list[ThreadItem]:
    """Add the new fragments of `request` to `step`, and return an item for each replayed one.

    The first `rewritten_count` replayed fragments precede the thread's latest response.
    """
    history: list[ThreadItem] = []
    for index, fragment in enumerate(request):
        origin = f"{step.node.origin}/request/{index}"
        if not fragment.is_replayed:
            if fragment.key not in thread.seen_keys:
                _add_item(step, ThreadItem(fragment, thread, origin))
            continue
        if (item := matches[len(history)]) is None:
            item = ThreadItem(fragment, thread, origin)
            is_old = len(history) < rewritten_count
            item.is_rewritten = is_old and fragment.kind in ("user", "assistant")
            if not (is_old and fragment.key in thread.seen_keys):
                _add_item(step, item)
        history.append(item)
    return history


def _add_response(thread: Thread, step: ThreadStep) -> list[ThreadItem]:
    """Add the response of `step`, and return the items that later requests replay."""
    items = [
        ThreadItem(fragment, thread, f"{step.node.origin}/response/{index}", is_response=True)
        for index, fragment in enumerate(step.node.exchange.response)
    ]
    if any(item.fragment.kind == "call" for item in items):
        thread.pending_calls = []
    for item in items:
        _add_item(step, item)
    return [item for item in items if item.fragment.is_replayed]


def _add_item(step: ThreadStep, item: ThreadItem) -> None:
    """Append `item` to `step`, and pair it with its call if it is a result."""
    thread, entry = item.thread, item.fragment.entry
    thread.seen_keys.add(item.fragment.key)
    step.items.append(item)
    if item.fragment.kind == "call":
        thread.pending_calls.append(item)
        thread.calls_by_id[entry.id] = item
    elif item.fragment.kind == "result":
        pending = thread.pending_calls
        calls = (
            *(call for call in pending if entry.id and call.fragment.entry.id == entry.id),
            *filter(None, [thread.calls_by_id.get(entry.id) if entry.id else None]),
            *(call for call in pending if call.fragment.entry.name == entry.name),
            *(call for call in pending if not (entry.id and call.fragment.entry.id)),
        )
        if call := next((call for call in calls if call.result is None), None):
            item.call, call.result = call, item
            thread.pending_calls = [other for other in pending if other is not call]
