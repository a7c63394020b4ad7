"""The listing data of a conversation, which a reader provides without reading the entries."""

import re
from collections.abc import Callable, Hashable
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from jp_review.core.exact_json import Json
from jp_review.core.files import FileSignature
from jp_review.core.text import format_single_line
from jp_review.sources.readers.fingerprint import RowFingerprint, compute_running_digests
from jp_review.sources.readers.transcript_builder import TranscriptBuilder

_MAX_TITLE_LENGTH = 100
# An ID is used as a directory name and in links, and must not look like a JP ID.
SAFE_ID = re.compile(r"(?!jp-c)[A-Za-z0-9][A-Za-z0-9_-]{7,119}")


class HistoryStart(Struct, frozen=True, order=True):
    """The first record of a log that may repeat another log's. The original's sorts first."""

    time: int
    is_copy: bool
    is_in_later_file: bool
    """Whether its file was created well after it, as a copy's file is."""


class Log(Struct, frozen=True):
    """One conversation in a file."""

    id: str
    """With a `fingerprint`, a reader gives `build_content_name`, and the finder the final ID."""
    agent: str
    path: Path
    title: str
    read_entries: Callable[[], TranscriptBuilder]
    """Reads the entries. If `is_append_only`, returns an empty builder to feed each line to."""
    revision: Hashable | None = None
    """A token that changes whenever the entries do. While it is equal, they are not read again.
    If None, they are read after each change of the file. It is unused if `is_append_only`."""
    is_append_only: bool = False
    last_active: int = 0
    position: int = 0
    """Its index among the conversations of its file."""
    parent: str | None = None
    is_fork: bool = False
    """Whether it is a session of its own that was forked from `parent`, and not a subagent."""
    own_id: str | None = None
    """The ID that its program gave it, if that is not unique enough to be `id`."""
    working_directory: str | None = None
    """The agent's working directory."""
    labels: dict[str, Json] = {}
    run_path: Path | None = None
    """The file or directory after which the label `run` is named; None if the data names it."""
    read_original: Callable[[], bytes] | None = None
    """Returns its record as one JSON value, if the format has one for each conversation."""
    fingerprint: RowFingerprint | None = None
    """For a row: a conversation that has no unique ID of its own."""
    compute_format_2_digests: Callable[[], list[str]] = list
    """For a row: returns the digests of which its IDs in stored format 2 consist."""
    subagent_files: tuple[Path, ...] = ()
    file_signature: FileSignature | None = None
    """The signature of `path` when it was listed; None if a file was still being written."""
    other_files: tuple[Path, ...] = ()
    """Further files that its entries or labels come from."""
    other_signatures: dict[str, FileSignature | None] = {}
    """The signatures of `other_files` when it was listed."""
    earlier_segments: tuple[Path, ...] = ()
    """If `is_append_only`: the files to read, in order, before `path`."""
    history_start: HistoryStart | None = None
    supersedes: tuple[Path, ...] = ()
    """Files, and directories of files, that are further records of this run."""
    parent_file: Path | None = None
    """The file that names this one, if only that makes it a child."""
    is_superseded: bool = False
    """Whether its parent has all of it, so that it is listed only if it has notes."""

    @property
    def prefix(self) -> str:
        """For a row: the start of its ID, which names its format."""
        return self.id.partition("-")[0]


def attach_to_parent(log: Log, listed: Log) -> Log:
    """Return `log` with the parent and labels of `listed`, which depend on other files."""
    return replace(
        log,
        parent=listed.parent,
        parent_file=listed.parent_file,
        labels=listed.labels,
        is_superseded=listed.is_superseded,
    )


def build_content_name(prefix: str, fingerprint: RowFingerprint) -> str:
    """Return the part of a row's ID that depends on its messages alone."""
    return f"{prefix}-{fingerprint.hash_messages()}-{fingerprint.message_count}"


def sanitize_id(prefix: str, native_id: Json) -> str:
    """Return `native_id` if it is safe as a directory name, else `prefix` and its digest."""
    if isinstance(native_id, str) and SAFE_ID.fullmatch(native_id):
        return native_id
    return f"{prefix}-{compute_running_digests(prefix, [native_id])[0]}"


def choose_title(*candidates: Json) -> str:
    """Return the first of `candidates` that is a non-blank string, as one shortened line."""
    texts = (
        format_single_line(text, _MAX_TITLE_LENGTH) for text in candidates if isinstance(text, str)
    )
    return next(filter(None, texts), "Untitled")
