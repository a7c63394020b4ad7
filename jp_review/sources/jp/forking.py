"""Forking a conversation as JP does: selecting the entries and creating the directories."""

import shutil
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Self

from jp_review.core import atomic_writes, exact_json, files, locks
from jp_review.core.errors import InvalidInputError
from jp_review.core.exact_json import Json
from jp_review.core.times import format_naive_utc
from jp_review.sources.jp.directories import (
    BASE_CONFIG_FILE,
    EVENTS_FILE,
    LIVE,
    METADATA_FILE,
    ConversationDirectory,
    StorageRoots,
    format_directory_name,
    select_newest_copy,
)
from jp_review.sources.jp.events import JpTranscript
from jp_review.sources.jp.metadata_source import read_metadata
from jp_review.sources.jp.reading import JpTranscriptSource
from jp_review.transcript.entries import TURN_KINDS

_STAGING_NAME = ".jp-review-fork"


class JpForkableSource(JpTranscriptSource):
    """Creates a fork in each root that has a copy of the conversation."""

    @contextmanager
    def create_fork(self, first: int | None, last: int | None, title: str | None) -> Iterator[Self]:
        copies = self._list_copies()
        events = _select_events(self.read_transcript(), first, last)
        metadata = read_metadata(copies) | ({} if title is None else {"title": title})
        with _stage_fork(self._roots, copies, events, metadata) as (fork_id, directories):
            yield type(self)(self._roots, fork_id, directories)


def _select_events(transcript: JpTranscript, first: int | None, last: int | None) -> bytes:
    """Return `events.json` with the `first` and `last` turns, and the entries outside any turn."""
    if any(count is not None and count < 0 for count in (first, last)):
        raise InvalidInputError(
            f"The number of turns to keep cannot be negative: first={first}, last={last}."
        )
    if first is None and last is None:
        first = transcript.turn_count
    removed_turns = range((first or 0) + 1, transcript.turn_count - (last or 0) + 1)

    def should_keep(index: int) -> bool:
        if transcript.kinds[index] in TURN_KINDS:
            return transcript.get_turn_number(index) not in removed_turns
        if transcript.kinds[index] == "compaction" and removed_turns:
            return transcript.get_compaction_turns(index).stop <= removed_turns.start
        return True

    kept_entries = [raw for index, raw in enumerate(transcript.raw) if should_keep(index)]
    return exact_json.format_indented(exact_json.dumps(kept_entries))


@contextmanager
def _stage_fork(
    roots: StorageRoots,
    copies: list[ConversationDirectory],
    events: bytes,
    metadata: dict[str, Json],
) -> Iterator[tuple[str, list[ConversationDirectory]]]:
    """Write a fork of `copies`, and yield its ID and directories.

    The directories have a temporary name, which JP ignores, until the block exits.
    """
    metadata = metadata | {"last_activated_at": format_naive_utc(time.time_ns())}
    metadata = {
        key: value for key, value in metadata.items() if key not in ("expires_at", "archived_at")
    }
    original_path = select_newest_copy(copies, EVENTS_FILE, BASE_CONFIG_FILE).path
    contents = {
        EVENTS_FILE: events,
        BASE_CONFIG_FILE: files.read_file(original_path / BASE_CONFIG_FILE).data,
        METADATA_FILE: exact_json.format_indented(exact_json.dumps(metadata)),
    }
    is_local = {copy.root: copy.is_local for copy in copies}
    directories = [
        ConversationDirectory(root / LIVE / _STAGING_NAME, root, is_local[root])
        for root in is_local
    ]
    with files.translate_os_errors("fork"), ExitStack() as stack:
        for directory in directories:
            stack.enter_context(locks.acquire_lock(directory.root / f"{_STAGING_NAME}.lock"))
        number = _find_unused_number(roots)
        for directory in directories:
            stack.callback(shutil.rmtree, directory.path, ignore_errors=True)
            _write_directory(directory.path, contents, original_path)
        yield f"jp-c{number}", directories
        for directory in directories:
            name = format_directory_name(str(number), metadata.get("title"))
            directory.path.rename(directory.path.with_name(name))
            atomic_writes.sync_directory(directory.path.parent)


def _write_directory(path: Path, contents: dict[str, bytes], original_path: Path) -> None:
    """Create the directory `path` with `contents`, and the permissions of `original_path`."""
    shutil.rmtree(path, ignore_errors=True)
    path.mkdir(original_path.stat().st_mode)
    staging = atomic_writes.FileTransaction()
    for name, data in contents.items():
        if data:
            staging.write_file(path / name, data, (original_path / EVENTS_FILE).stat().st_mode)
    staging.commit()


def _find_unused_number(roots: StorageRoots) -> int:
    """Return the first unused conversation number, from the current time in 0.1 s units."""
    number, existing_ids = time.time_ns() // 10**8, roots.list_all_directories()
    while f"jp-c{number}" in existing_ids:
        number += 1
    return number
