"""Shared notes that were deleted from the checkout together with their history file.

JP deletes both when it makes a conversation local. jp-review never drops a note's ID from a
history file, not even in a purge, so an ID that git has and the checkout lacks marks such a loss.
"""

import glob
import os
import re
import shlex
import subprocess
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from io import BytesIO
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from jp_review.core import exact_json, files
from jp_review.core.errors import ReviewError
from jp_review.core.text import format_count
from jp_review.notes.history import NoteHistory
from jp_review.sources.base import Source
from jp_review.store.loader import LoadedFiles
from jp_review.store.note_files import (
    ANCHORED_FILENAME,
    GENERAL_FILENAME,
    HISTORY_FILENAME,
    HistoryFile,
    NoteFileReader,
)

_CONVERSATIONS = ".jp/conversations"
_DIFF_OPTIONS = (
    "--raw", "--no-abbrev", "--no-renames", "--relative", "--no-color",
    "--", f":(glob){_CONVERSATIONS}/**/{HISTORY_FILENAME}",
)  # fmt: skip
_RAW_LINE = re.compile(r"^:\d+ \d+ (\w+) (\w+) \w+\t(.+)$", re.MULTILINE)
_NUMSTAT_WITH_DELETIONS = re.compile(r"^[\d-]+\t(?!0\t)[\d-]+\t(.+)$", re.MULTILINE)
_REVERT_MESSAGE = re.compile(r"\ARevert\b|^This reverts commit ", re.MULTILINE | re.IGNORECASE)
_REVERT_IN_PROGRESS = "REVERT_HEAD"
_HASH_LENGTH = 12


class _HistoryChange(NamedTuple):
    """A commit, or the working tree, that may have dropped lines of one conversation's history."""

    conversation: str
    revision: str
    """The commit that has the old file."""
    path: str
    old_blob: str
    new_blobs: tuple[str, ...] | None
    """The conversation's history files afterwards; None for those in the working tree."""
    is_revert: bool = False


class _NoteLoss(NamedTuple):
    change: _HistoryChange
    note_count: int
    excluded_ids: list[str]
    """The notes in the old file that the user has since purged or dismissed."""


def report_deleted_notes(sources: Sequence[Source], timeout: float | None = None) -> list[str]:
    """Return a message with a restore command for each loss in `sources`, of one project.

    This runs at most four git processes, each for up to `timeout` seconds. It returns no
    messages if git fails, as it does outside a repository.
    """
    root = sources[0].project.directory if sources else None
    if root is None or not (root / _CONVERSATIONS).is_dir():
        return []
    try:
        head = _run_git(root, timeout, "rev-parse", "--verify", "HEAD").decode().strip()
        changes = [
            *_list_uncommitted_changes(root, head, timeout),
            *_list_committed(root, head, timeout),
        ]
        by_source = _group_by_source(changes, sources)
        blobs = _read_blobs(root, (c for group in by_source.values() for c in group), timeout)
    except OSError, subprocess.SubprocessError:
        return []
    messages: list[str] = []
    for source, source_changes in by_source.items():
        # The caller's own reading of an unreadable conversation reports the error.
        with suppress(ReviewError):
            messages += _format_loss_messages(root, source, source_changes, blobs)
    return messages


def _run_git(root: Path, timeout: float | None, *arguments: str, stdin: bytes = b"") -> bytes:
    """Return git's stdout, with lazy fetching disabled. Raises on failure or timeout."""
    return subprocess.run(
        ["git", "-c", "core.quotePath=false", *arguments],
        cwd=root,
        # In a partial clone, git would otherwise download the missing blobs.
        env=os.environ | {"GIT_NO_LAZY_FETCH": "1"},
        input=stdin,
        capture_output=True,
        timeout=timeout,
        check=True,
    ).stdout


def _parse_conversation_name(path: str) -> str:
    """Return the part of the directory name that a retitle keeps."""
    return PurePosixPath(path).parent.name.partition("-")[0]


def _is_blob(object_id: str) -> bool:
    """Return whether `object_id` is not git's all-zero ID."""
    return bool(object_id.strip("0"))


def _list_uncommitted_changes(root: Path, head: str, timeout: float | None) -> list[_HistoryChange]:
    """Return the history files of commit `head` that differ in the working tree."""
    output = os.fsdecode(_run_git(root, timeout, "diff-index", head, *_DIFF_OPTIONS))
    return [
        _HistoryChange(_parse_conversation_name(path), head[:_HASH_LENGTH], path, old_blob, None)
        for old_blob, _, path in _RAW_LINE.findall(output)
        if _is_blob(old_blob)
    ]


@lru_cache(maxsize=1)
def _list_committed(root: Path, head: str, timeout: float | None) -> list[_HistoryChange]:
    """Return the changes that removed lines, newest first."""
    options = "--full-history", "--topo-order", "--no-merges", "--no-show-signature", "--no-follow"
    output = _run_git(
        root, timeout, "log", *options, "--format=%x00%P%x00%B%x00", "--numstat", head,
        *_DIFF_OPTIONS,
    )  # fmt: skip
    fields, changes = os.fsdecode(output).split("\0")[1:], []
    for parent, message, diff in zip(fields[::3], fields[1::3], fields[2::3], strict=False):
        entries, shortened = _RAW_LINE.findall(diff), set(_NUMSTAT_WITH_DELETIONS.findall(diff))
        new_blobs = defaultdict(list)
        for _, new_blob, path in entries:
            if _is_blob(new_blob):
                new_blobs[_parse_conversation_name(path)].append(new_blob)
        is_revert, revision = bool(_REVERT_MESSAGE.search(message)), parent[:_HASH_LENGTH]
        for old_blob, _, path in entries:
            name = _parse_conversation_name(path)
            blobs = tuple(new_blobs[name])
            if path in shortened and _is_blob(old_blob) and old_blob not in blobs:
                changes.append(_HistoryChange(name, revision, path, old_blob, blobs, is_revert))
    return changes


def _group_by_source(
    changes: Iterable[_HistoryChange], sources: Sequence[Source]
) -> dict[Source, list[_HistoryChange]]:
    """Group `changes` by conversation, dropping those that match none of `sources`."""
    by_name = defaultdict(list)
    for change in changes:
        by_name[change.conversation].append(change)
    return {
        source: source_changes
        for name, source_changes in by_name.items()
        if (source := next((s for s in sources if s.matches_id(name)), None))
    }


def _read_blobs(
    root: Path, changes: Iterable[_HistoryChange], timeout: float | None
) -> dict[str, bytes]:
    """Return the blobs of `changes` by object ID, and `REVERT_HEAD` if that exists."""
    object_ids = {blob for c in changes for blob in (c.old_blob, *(c.new_blobs or ()))}
    if not object_ids:
        return {}
    names, blobs = [_REVERT_IN_PROGRESS, *object_ids], {}
    request = "".join(f"{name}\n" for name in names).encode()
    output = BytesIO(_run_git(root, timeout, "cat-file", "--batch", stdin=request))
    for name in names:
        if (size := output.readline().split()[-1]).isdigit():
            blobs[name] = output.read(int(size) + 1)[:-1]
    return blobs


def _format_loss_messages(
    root: Path, source: Source, changes: list[_HistoryChange], blobs: dict[str, bytes]
) -> list[str]:
    """Return a message with a restore command for each deletion of `source`'s shared notes."""
    directories = source.get_note_directories()
    loaded = LoadedFiles(source, directories)
    if directories.checkout is None or loaded.checkout is None:
        # The whole conversation has left the checkout, and its notes with it.
        return []
    losses = list(_find_losses(loaded, loaded.checkout.history, changes, blobs))
    directory = Path(os.path.relpath(directories.checkout, root))
    can_overwrite = len(losses) == 1 and not any(
        files.get_file_signature(directories.checkout / name)
        for name in (ANCHORED_FILENAME, GENERAL_FILENAME, HISTORY_FILENAME)
    )
    prefix = "" if Path.cwd() == root.resolve() else f"cd {shlex.quote(str(root))} && "
    return [
        f"{format_count(loss.note_count, 'shared note')} in {source.id} "
        f"{'was' if loss.note_count == 1 else 'were'} deleted from the checkout. To restore, run: "
        f"{prefix}{_format_command(source, directory, loss, can_overwrite)}"
        for loss in losses
    ]


def _find_losses(
    loaded: LoadedFiles,
    current: HistoryFile,
    changes: list[_HistoryChange],
    blobs: dict[str, bytes],
) -> Iterator[_NoteLoss]:
    """Yield each of `changes` that dropped notes which the checkout still lacks."""
    reader, known = NoteFileReader(), loaded.known

    def parse_history(*object_ids: str) -> HistoryFile:
        data = b"\n".join(blobs.get(object_id, b"") for object_id in object_ids)
        return HistoryFile(current.path, files.FileContents(data, None), reader)

    discarded = known.purged_ids | {
        note_id for note_id, lines in loaded.journal.by_id.items() if lines[-1].op == "dismiss"
    }
    handled_ids = set(discarded)
    for change in changes:
        old = parse_history(change.old_blob)
        new = current if change.new_blobs is None else parse_history(*change.new_blobs)
        dropped_ids = old.by_id.keys() - new.by_id.keys() - handled_ids
        handled_ids |= dropped_ids
        is_revert = change.is_revert or (new is current and _REVERT_IN_PROGRESS in blobs)
        # A file that only lost some of its lines was rolled back, not deleted.
        is_same_file = new is not current or current.path.match(glob.escape(change.path))
        if is_revert or (is_same_file and new.lines and new.lines.keys() <= old.lines.keys()):
            continue
        if note_count := sum(
            not known.authoritative.contains_id(note_id)
            and not NoteHistory(old.by_id[note_id]).is_removed
            for note_id in dropped_ids
        ):
            yield _NoteLoss(change, note_count, sorted(discarded & old.by_id.keys()))


def _format_command(source: Source, directory: Path, loss: _NoteLoss, can_overwrite: bool) -> str:
    """Return a shell command for the project's root that keeps the notes added since `loss`."""
    change = loss.change
    if can_overwrite and Path(change.path).parent == directory and not loss.excluded_ids:
        pathspec = f"{glob.escape(directory.as_posix())}/annotations*"
        return shlex.join(["git", "restore", f"--source={change.revision}", "--", pathspec])
    command = f"git show {change.old_blob[:_HASH_LENGTH]}"
    if loss.excluded_ids:
        patterns = (f'"id":{exact_json.dumps(i).decode()}' for i in loss.excluded_ids)
        command += " | grep -vF" + "".join(f" -e {shlex.quote(p)}" for p in patterns)
    history_path = shlex.quote((directory / HISTORY_FILENAME).as_posix())
    return f"{command} >> {history_path} && jp-review restore {source.id} --all"
