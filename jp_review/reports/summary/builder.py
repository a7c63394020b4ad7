"""Builds the full summary of a conversation, reading its subagents too."""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from jp_review.anchors.addresses import Endpoint
from jp_review.anchors.links import Link
from jp_review.core.errors import ReviewError
from jp_review.core.text import format_single_line
from jp_review.reports.summary import model
from jp_review.reports.summary.activity import (
    Event,
    Position,
    Timeline,
    compute_totals,
    extract_activity,
    list_times,
)
from jp_review.sources.base import Source
from jp_review.transcript.changed_files import ChangedFile, list_changed_files
from jp_review.transcript.corrections import get_correction
from jp_review.transcript.shell_effects import (
    find_reported_branch,
    list_commits,
    list_pull_requests,
)
from jp_review.transcript.steps import ToolStep, has_failed, list_step_calls
from jp_review.transcript.summaries import format_entry_summary, summarize_entry, summarize_step
from jp_review.transcript.token_usage import TokenUsage, sum_usage_by_model
from jp_review.transcript.transcript import Transcript


class Member:
    """The summarized conversation, or one of its subagents."""

    def __init__(self, source: Source, transcript: Transcript) -> None:
        self.id, self.source, self.transcript = source.id or "", source, transcript
        self.copied = source.find_copied_history(transcript)
        self.activity = extract_activity(source, transcript, self.copied)
        self.times = list_times(transcript)
        self.own_entries = [i for i in range(len(transcript)) if i not in self.copied.entries]


class Location(NamedTuple):
    member: Member
    entry: int


class SummaryBuilder:
    """Reads `source`, whose entries are `transcript`, and its subagents. Parts are lazy."""

    def __init__(self, source: Source, transcript: Transcript) -> None:
        self.root = Member(source, transcript)
        self.members = {self.root.id: self.root}
        self.warnings: list[str] = []
        self.locations: dict[str, Location] = {}
        """The target of each link that has been created."""
        self.subagents = list(self._load_subagents())
        activities = {name: member.activity for name, member in self.members.items()}
        self._timeline = Timeline(self.root.id, activities)
        self.totals = compute_totals(self.root.id, activities)

    def _load_subagents(self) -> Iterator[model.Subagent]:
        """Yield all subagents, adding each to `members`, or to `warnings` if unreadable."""
        pending, seen = [self.root], {self.root.id}
        for parent in pending:
            for name, event in parent.activity.subagents.items():
                if name in seen:
                    continue
                seen.add(name)
                try:
                    source = parent.source.open_subagent(name)
                    member = self.members[name] = Member(source, source.read_transcript())
                except ReviewError as error:
                    self.warnings.append(f"{error.message} The summary leaves it out.")
                    link = self.create_link(parent, event.entry if event else 0)
                    yield model.Subagent(name, None, link)
                    continue
                pending.append(member)
                yield model.Subagent(member.id, source.read_info().title, self.create_link(member))

    def create_link(self, member: Member, entry: int | None = None) -> str:
        """Return a link to the index `entry` of `member`, or to all of it, and register that."""
        has_entry = entry is not None and len(member.transcript) > 0
        index = max(0, min(entry or 0, len(member.transcript) - 1))
        endpoint = Endpoint(member.transcript.ids.get_id(index)) if has_entry else None
        link = str(Link(member.id, endpoint))
        self.locations[link] = Location(member, index)
        return link

    def link_step(self, step: ToolStep) -> str:
        """Return a link to the call of `step`, in whichever member's transcript has it."""
        member = next(m for m in self.members.values() if m.transcript is step.transcript)
        return self.create_link(member, step.call)

    def _sort_entries(self, entries: dict[str, list[int]]) -> list[Location]:
        """Return the `entries` of each member, by its key in `members`, in timeline order."""

        def get_position(item: tuple[str, int]) -> Position:
            name, entry = item
            return self._timeline.get_position(name, Event(entry, self.members[name].times[entry]))

        items = ((name, entry) for name, indexes in entries.items() for entry in indexes)
        return [Location(self.members[n], entry) for n, entry in sorted(items, key=get_position)]

    @cached_property
    def _steps(self) -> list[ToolStep]:
        """The steps of every member, in timeline order."""
        calls = {
            name: list_step_calls(member.transcript, member.copied.entries)
            for name, member in self.members.items()
        }
        return [ToolStep(member.transcript, call) for member, call in self._sort_entries(calls)]

    @cached_property
    def files(self) -> list[ChangedFile]:
        """Every file that a call tried to edit, including those without a net change."""
        return list_changed_files(self.root.transcript, self._steps)

    def _find_message(self, kind: str, step: int) -> model.Excerpt | None:
        """Return the root's first (`step` 1) or last (-1) message of `kind` that is not rewound."""
        transcript = self.root.transcript
        for entry in self.root.own_entries[::step]:
            if transcript.kinds[entry] == kind and not transcript.is_abandoned(entry):
                text = transcript.decode_entry(entry).text
                return model.Excerpt(text, self.create_link(self.root, entry))
        return None

    def _list_commits(self) -> list[model.Commit]:
        """Return the commits made. An amendment replaces the last one on its branch."""
        commits: list[model.Commit] = []
        for step in self._steps:
            for branch, commit_hash, subject, is_amendment in list_commits(step):
                same_branch = [commit for commit in commits if commit.branch == branch]
                if is_amendment and same_branch:
                    commits.remove(same_branch[-1])
                commits.append(model.Commit(commit_hash, subject, branch, self.link_step(step)))
        return commits

    def _list_pull_requests(self) -> list[model.PullRequest]:
        links = {
            url: self.create_link(member, entry)
            for member in self.members.values()
            for url, entry in member.transcript.pull_requests.items()
            if entry not in member.copied.entries
        }
        links |= {url: self.link_step(s) for s in self._steps for url in list_pull_requests(s)}
        return [model.PullRequest(url, link) for url, link in links.items()]

    @cached_property
    def branch(self) -> model.Excerpt | None:
        """The root's last branch. Some agents log only the first, so git's output counts too."""
        transcript = self.root.transcript
        candidates = [(entry, name) for name, entry in transcript.git_branches.items()]
        candidates += (
            (step.call, name)
            for step in self._steps
            if step.transcript is transcript and (name := find_reported_branch(step))
        )
        if not candidates:
            return None
        entry, name = max(reversed(candidates), key=lambda candidate: candidate[0])
        return model.Excerpt(name, self.create_link(self.root, entry))

    def _list_models(self) -> list[model.ModelUsage]:
        """Return the tokens and cost of each model, with subagents, without copied calls."""
        members = self.members.values()
        usage = sum_usage_by_model(
            call
            for member in members
            for key, call in member.transcript.model_calls.items()
            if key not in member.copied.model_calls
        )
        models = []
        for name, tokens in usage.items():
            costs = [member.activity.costs.get(name, 0) for member in members]
            cost = None if None in costs else round(sum(filter(None, costs)), 6)
            models.append(model.ModelUsage(name, tokens, cost))
        return models

    def _iter_file_changes(self) -> Iterator[model.FileChange]:
        for file in self.files:
            if file.status is not None:
                size = file.net_size or file.size
                yield model.FileChange(
                    file.path,
                    file.status,
                    size.added,
                    None if size.is_lower_bound else size.removed,
                    file.net_size is not None,
                    len(file.applied),
                    self.link_step(file.applied[0].step),
                )

    def _iter_checks(self) -> Iterator[model.Check]:
        for name, run, edit_count, write_count in self.totals.checks:
            link = self.create_link(self.members[name], run.event.entry)
            yield model.Check(
                run.command, run.directory, run.kind, run.failed, edit_count, write_count, link
            )

    def _iter_shell_writes(self) -> Iterator[model.Excerpt]:
        """Yield the shell commands that may have written files."""
        calls = {n: [e.entry for e in m.activity.shell_writes] for n, m in self.members.items()}
        for member, call in self._sort_entries(calls):
            subject = format_single_line(ToolStep(member.transcript, call).subject)
            yield model.Excerpt(subject, self.create_link(member, call))

    def _iter_failures(self) -> Iterator[model.Excerpt]:
        entries = {
            name: [entry for entry in member.own_entries if has_failed(member.transcript, entry)]
            for name, member in self.members.items()
        }
        for member, entry in self._sort_entries(entries):
            step = ToolStep.from_entry(member.transcript, entry)
            text = summarize_step(step) if step else summarize_entry(member.transcript, entry)
            yield model.Excerpt(str(text), self.create_link(member, step.call if step else entry))

    def _iter_corrections(self) -> Iterator[model.UserCorrection]:
        entries = {
            name: [i for i in member.own_entries if get_correction(member.transcript, i)]
            for name, member in self.members.items()
        }
        for member, entry in self._sort_entries(entries):
            transcript, kind = member.transcript, get_correction(member.transcript, entry)
            assert kind is not None
            if step := ToolStep.from_entry(transcript, entry):
                text, entry = str(summarize_step(step)._replace(detail="")), step.call
            elif kind == "typed":
                text = transcript.decode_entry(entry).text
            else:
                text = format_entry_summary(transcript, max(0, entry - 1))
            yield model.UserCorrection(kind, text, self.create_link(member, entry))

    @cached_property
    def summary(self) -> model.Summary:
        models = self._list_models()
        return model.Summary(
            id=self.root.id,
            title=self.root.source.read_info().title,
            request=self._find_message("user", 1),
            final_message=self._find_message("assistant", -1),
            branch=self.branch.text if self.branch else None,
            commits=self._list_commits(),
            pull_requests=self._list_pull_requests(),
            duration=self.totals.duration,
            tokens=sum((usage.tokens for usage in models), TokenUsage()) if models else None,
            cost=self.totals.cost,
            models=models,
            changed_files=list(self._iter_file_changes()),
            unchanged_files=[file.path for file in self.files if file.applied and not file.status],
            shell_writes=list(self._iter_shell_writes()),
            checks=list(self._iter_checks()),
            stale_checks=self.totals.stale_checks,
            failures=list(self._iter_failures()),
            corrections=list(self._iter_corrections()),
            subagents=self.subagents,
            copied_entries=len(self.root.copied.entries),
        )
