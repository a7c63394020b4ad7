"""The summary as the library returns it. Each `link` is a `jp://` link to the evidence."""

from typing import Literal

import msgspec
from msgspec import Struct

from jp_review.core.exact_json import Json
from jp_review.transcript.changed_files import FileStatus
from jp_review.transcript.token_usage import TokenUsage
from jp_review.transcript.tools import CheckKind


class Excerpt(Struct, frozen=True):
    text: str
    link: str


class Commit(Struct, frozen=True):
    hash: str
    subject: str
    branch: str | None
    link: str


class PullRequest(Struct, frozen=True):
    url: str
    link: str


class ModelUsage(Struct, frozen=True):
    model: str
    tokens: TokenUsage
    cost: float | None


class FileChange(Struct, frozen=True):
    path: str
    status: FileStatus
    added: int
    removed: int | None
    """None if the file was overwritten or deleted, and its old text is unknown."""
    is_net: bool
    """Whether the counts are those of the net diff, and not the sums over the edits."""
    edits: int
    link: str


class Check(Struct, frozen=True):
    """The last run of one distinct command."""

    command: str
    directory: str
    kind: CheckKind
    failed: bool | None
    """None if the log does not show the result."""
    edits_since: int
    shell_writes_since: int
    link: str


class UserCorrection(Struct, frozen=True):
    kind: Literal["interrupted", "declined", "typed"]
    text: str
    link: str


class Subagent(Struct, frozen=True):
    id: str
    title: str | None
    """None if its log cannot be read, in which case no figure includes it."""
    link: str


class Summary(Struct, frozen=True, kw_only=True):
    """A conversation with its subagents, without the history that it copied from another."""

    id: str
    title: str
    request: Excerpt | None
    final_message: Excerpt | None
    branch: str | None
    """The last branch that the conversation was on."""
    commits: list[Commit]
    pull_requests: list[PullRequest]
    duration: float | None
    """Active seconds."""
    tokens: TokenUsage | None
    cost: float | None
    """An estimate at list prices, in US dollars. None if any model's price is unknown."""
    cost_is_estimate: bool = True
    models: list[ModelUsage]
    changed_files: list[FileChange]
    unchanged_files: list[str]
    """The files whose edits cancel out, such as one that was created and then deleted."""
    shell_writes: list[Excerpt]
    """The shell commands that may have written files too."""
    checks: list[Check]
    """Most recent first."""
    stale_checks: int
    failures: list[Excerpt]
    corrections: list[UserCorrection]
    subagents: list[Subagent]
    copied_entries: int

    def to_json(self) -> dict[str, Json]:
        value: dict[str, Json] = msgspec.to_builtins(self)
        return value
