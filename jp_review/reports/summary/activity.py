"""The two steps behind a conversation's `duration`, `cost` and `stale_checks`.

`extract_activity` reads one conversation into a small serializable value. `compute_totals` is a
pure function of that value and those of the conversation's subagents.
"""

import re
from bisect import bisect_right
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

from msgspec import Struct

from jp_review.core.errors import ReviewError
from jp_review.project import Project
from jp_review.reports.summary.prices import estimate_cost
from jp_review.sources.base import CopiedHistory, Source
from jp_review.transcript.checks import CheckTable
from jp_review.transcript.corrections import get_correction
from jp_review.transcript.shell_effects import may_write_files
from jp_review.transcript.steps import ToolStep, list_step_calls
from jp_review.transcript.tools import CheckKind
from jp_review.transcript.transcript import Transcript

MAX_ACTIVE_GAP_SECONDS = 15 * 60

# An agent's own plans and memory cannot make a check stale.
_AGENT_STATE_FILE = re.compile(r"[\\/]\.(?:claude|codex)[\\/](?:plans|projects|memories)[\\/]")
_TIMED_KINDS = frozenset(
    {"user", "assistant", "reasoning", "call", "result", "inquiry", "compaction"}
)

type Position = tuple[int, tuple[int, ...]]
"""Orders entries across conversations: a time, then the entry indexes from the root."""


class Event(Struct, frozen=True, array_like=True):
    entry: int
    time: int | None
    """The latest timestamp up to `entry`, in nanoseconds since 1970."""


class CheckRun(Struct, frozen=True, array_like=True):
    event: Event
    command: str
    directory: str
    kind: CheckKind
    failed: bool | None


class Activity(Struct, frozen=True, omit_defaults=True):
    """What one conversation did, without its subagents and without history that it copied."""

    intervals: list[tuple[int, int]] = []
    """The start and end of each active period, in nanoseconds since 1970."""
    costs: dict[str, float | None] = {}
    """In US dollars, by model; None for a model without a known price."""
    checks: list[CheckRun] = []
    """The last run of each distinct check."""
    edits: list[Event] = []
    """One for each file that a call changed."""
    shell_writes: list[Event] = []
    subagents: dict[str, Event | None] = {}
    """By conversation ID, the call that started each; None if no call names it."""


class CheckStatus(NamedTuple):
    """The last run of a check in a conversation or its subagents."""

    conversation: str
    run: CheckRun
    edits_since: int
    shell_writes_since: int


class Totals(NamedTuple):
    duration: float | None
    """Active seconds; None without timestamps. Time that runs in parallel counts once."""
    cost: float | None
    """In US dollars; None without token counts, or if any model has no known price."""
    checks: list[CheckStatus]
    """Most recent first."""

    @property
    def stale_checks(self) -> int:
        """The number of checks that have not run since the last edit."""
        return sum(check.edits_since > 0 for check in self.checks)


def extract_activity(
    source: Source, transcript: Transcript, copied: CopiedHistory | None = None
) -> Activity:
    """Return the activity of `transcript`. It also depends on the `checks` setting.

    `copied` is `source.find_copied_history(transcript)`, if the caller already has that.
    """
    copied = source.find_copied_history(transcript) if copied is None else copied
    table, times = _get_check_table(source.project), list_times(transcript)
    checks: dict[tuple[str, str], CheckRun] = {}
    edits, shell_writes = [], []
    # Last first, so that the output of a check's earlier runs need not be read.
    for call in reversed(list_step_calls(transcript, copied.entries)):
        step = ToolStep(transcript, call)
        event = Event(step.call, times[step.call])
        for check in reversed(table.find_checks(step, checks)):
            checks.setdefault((check.command, check.directory), CheckRun(event, *check))
        edits += [event] * _count_edited_files(step)
        if may_write_files(step, table):
            shell_writes.append(event)
    subagents: dict[str, Event | None] = {}
    for entry in range(len(transcript)):
        if entry not in copied.entries and (key := transcript.get_subagent_key(entry)):
            subagents.setdefault(_resolve_subagent_id(source, key), Event(entry, times[entry]))
    for subagent_id in source.list_stored_subagents():
        subagents.setdefault(subagent_id, None)
    return Activity(
        merge_intervals(list(_iter_active_gaps(transcript, copied))),
        _sum_costs(transcript, copied, next(filter(None, times), None)),
        list(reversed(checks.values())),
        edits[::-1],
        shell_writes[::-1],
        subagents,
    )


@lru_cache(maxsize=4)
def _get_check_table(project: Project) -> CheckTable:
    return CheckTable(project.settings.checks)


def list_times(transcript: Transcript) -> list[int | None]:
    """Return the `Event.time` of each entry. These never decrease, although timestamps can."""
    times, latest = [], 0
    for entry in range(len(transcript)):
        latest = max(latest, transcript.get_instant(entry) or 0)
        times.append(latest or None)
    return times


def _count_edited_files(step: ToolStep) -> int:
    """Count the distinct files that `step` changed, except the agent's own state files."""
    files = {edit.file for edit in step.applied_edits} if step.edits else ()
    return sum(not _AGENT_STATE_FILE.search(file) for file in files)


def _resolve_subagent_id(source: Source, key: str) -> str:
    """Return the ID of the subagent `key`, which is an ID already unless it is a file name."""
    if "." in key:
        with suppress(ReviewError):
            return source.open_subagent(key).id or key
    return key


def _sum_costs(
    transcript: Transcript, copied: CopiedHistory, start_time: int | None
) -> dict[str, float | None]:
    """Return dollars by model, without the `copied` calls. None means no known price."""
    costs: dict[str, float | None] = {}
    for key, call in transcript.model_calls.items():
        if key not in copied.model_calls:
            cost = estimate_cost(call, start_time)
            costs[call.model] = None if cost is None else (costs.get(call.model) or 0) + cost
    return costs


def _iter_active_gaps(transcript: Transcript, copied: CopiedHistory) -> Iterator[tuple[int, int]]:
    """Yield the periods between consecutive entries, except long ones and waits for the user."""
    previous = None
    for entry, kind in enumerate(transcript.kinds):
        is_timed = kind in _TIMED_KINDS and entry not in copied.entries
        if not is_timed or (time := transcript.get_instant(entry)) is None:
            continue
        if previous is not None and time > previous:
            is_short = time - previous <= MAX_ACTIVE_GAP_SECONDS * 10**9
            if is_short and not _ends_wait_for_user(transcript, entry):
                yield previous, time
        previous = max(time, previous or time)


def _ends_wait_for_user(transcript: Transcript, entry: int) -> bool:
    """Return whether `entry` is user input for which the agent had stopped."""
    match transcript.kinds[entry]:
        case "user":
            return get_correction(transcript, entry) != "typed"
        case "result":
            step = ToolStep.from_entry(transcript, entry)
            return bool(step and step.tool.waits_for_user) or (
                get_correction(transcript, entry) == "declined"
            )
    return transcript.heads[entry].type == "inquiry_response"


def merge_intervals(intervals: list[tuple[int, int]]) -> list[tuple[int, int]]:
    """Return the union of `intervals`, sorted and disjoint."""
    merged: list[tuple[int, int]] = []
    for start, end in sorted(intervals):
        if merged and start <= merged[-1][1]:
            merged[-1] = merged[-1][0], max(merged[-1][1], end)
        else:
            merged.append((start, end))
    return merged


class Timeline:
    """The conversation `root` and its subagents at any depth, each once, with one event order.

    Subagents that `activities` lacks are left out.
    """

    def __init__(self, root: str, activities: Mapping[str, Activity]) -> None:
        self.members = {root: activities[root]}
        self._origins: dict[str, Position] = {root: (0, ())}
        self._is_timed = bool(activities[root].intervals)
        pending = [root]
        for parent in pending:
            for child, event in self.members[parent].subagents.items():
                if child in activities and child not in self.members:
                    self.members[child] = activities[child]
                    self._origins[child] = self.get_position(parent, event or Event(0, None))
                    pending.append(child)

    def get_position(self, conversation: str, event: Event) -> Position:
        """Return the sort key of `event`. Without timestamps, a subagent runs at its call."""
        start_time, path = self._origins[conversation]
        return (event.time or start_time if self._is_timed else 0), (*path, event.entry)


def compute_totals(root: str, activities: Mapping[str, Activity]) -> Totals:
    """Return the totals of the conversation `root`, including its subagents in `activities`."""
    timeline = Timeline(root, activities)
    members, locate = timeline.members.items(), timeline.get_position
    intervals = merge_intervals([*activity.intervals for _, activity in members])
    costs = [*activity.costs.values() for _, activity in members]
    edits = sorted(locate(name, event) for name, a in members for event in a.edits)
    writes = sorted(locate(name, event) for name, a in members for event in a.shell_writes)
    runs = [(locate(name, run.event), name, run) for name, a in members for run in a.checks]
    # The sort is stable, so the checks of one step keep their order.
    runs.sort(key=lambda item: item[0])
    checks: dict[tuple[str, str], CheckStatus] = {}
    for position, name, run in reversed(runs):
        later_counts = (len(events) - bisect_right(events, position) for events in (edits, writes))
        checks.setdefault((run.command, run.directory), CheckStatus(name, run, *later_counts))
    return Totals(
        sum(end - start for start, end in intervals) / 10**9 if intervals else None,
        round(sum(filter(None, costs)), 6) if costs and None not in costs else None,
        list(checks.values()),
    )
