"""Finds the entries that a fork copied from other conversations. JP stores no link to those."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from itertools import islice

from jp_review.core.errors import ReviewError
from jp_review.sources.base import CopiedHistory, Source
from jp_review.sources.jp.directories import LIVE, StorageRoots, get_creation_time
from jp_review.transcript.entries import TURN_KINDS
from jp_review.transcript.transcript import Transcript

_MAX_CANDIDATES = 50


def find_copied_history(
    roots: StorageRoots,
    conversation_id: str,
    transcript: Transcript,
    open_source: Callable[[str], Source],
) -> CopiedHistory:
    """Return the entries that predate `conversation_id` and that an earlier conversation has."""
    created_at, older_times = get_creation_time(conversation_id), {}
    for index, kind in enumerate(transcript.kinds):
        if kind in TURN_KINDS and (time := transcript.get_instant(index)) is not None:
            if time >= created_at:
                break
            older_times[index] = time
    if not older_times or roots.project.directory is None:
        return CopiedHistory()
    newest_time, copied_indexes = max(older_times.values()), set()
    dependencies = [str(root / LIVE) for root in roots.list_roots()]
    earlier_ids = (
        other_id
        for other_id in roots.list_all_directories()
        if get_creation_time(other_id) <= newest_time
    )
    for other_id in islice(
        sorted(earlier_ids, key=get_creation_time, reverse=True), _MAX_CANDIDATES
    ):
        with suppress(ReviewError):
            source = open_source(other_id)
            if matches := _find_equal_entries(transcript, older_times, source.read_transcript()):
                copied_indexes |= matches
                dependencies += source.list_input_files()
        if len(copied_indexes) == len(older_times):
            break
    return CopiedHistory(frozenset(copied_indexes), files=tuple(dependencies))


def _find_equal_entries(
    transcript: Transcript, indexes: Iterable[int], other: Transcript
) -> set[int]:
    """Return those of `indexes` whose type, time and text an entry of `other` has too."""
    other_indexes = {head.identity: index for index, head in enumerate(other.heads)}
    return {
        index
        for index in indexes
        if (other_index := other_indexes.get(transcript.heads[index].identity)) is not None
        and transcript.get_content(index) == other.get_content(other_index)
    }
