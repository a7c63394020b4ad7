"""Merging a log with the entries that only its snapshots still have."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from jp_review.anchors.addresses import Endpoint, get_endpoints
from jp_review.anchors.resolution import resolve_address
from jp_review.core import exact_json, files
from jp_review.core.errors import ReviewError, UnresolvedError
from jp_review.core.ids import compute_hashed_id
from jp_review.core.pointers import iter_leaves
from jp_review.notes.history import HistoryLine
from jp_review.notes.record import Record
from jp_review.sources.logs.snapshots import LinkedEntry, link_entries, merge_entries
from jp_review.sources.readers import log_files
from jp_review.sources.readers.log_entry import LogEntry, Retention
from jp_review.sources.readers.log_transcript import LogTranscript
from jp_review.transcript.transcript import DecodedEntry


def read_annotated_endpoints(history_files: Iterable[Path]) -> list[Endpoint]:
    """Return every entry, field and quote that the latest version of a note names."""
    latest: dict[str, HistoryLine] = {}
    for path in history_files:
        for _, text in exact_json.iter_json_lines(files.read_file(path).data):
            with suppress(ReviewError):
                line = HistoryLine.parse_json(text, Record.parse_json)
                if line.op != "seen" and line.at >= latest.get(line.id, line).at:
                    latest[line.id] = line
    records = (line.after for line in latest.values() if line.after)
    addresses = (address for record in records for address in (record.target, *record.evidence))
    return [endpoint for address in addresses if address for endpoint in get_endpoints(address)]


def list_entry_ids(entries: Iterable[LogEntry]) -> set[str]:
    """Return the IDs of `entries`, and those that they had before."""
    return {name for e in entries if not e.retention for name in (e.event_id, *e.aliases)}


def list_tail(snapshot: LogTranscript, entries: list[LogEntry]) -> list[LinkedEntry]:
    """Return what `snapshot` has after the last of `entries`, except for unknown records."""
    last_ids = {entries[-1].event_id, *entries[-1].aliases} if entries else set()
    start = next((i + 1 for i, e in enumerate(snapshot.entries) if e.event_id in last_ids), None)
    if entries and start is None:
        return []
    known_ids = list_entry_ids(entries)
    tail = [
        e for e in snapshot.entries[start:] if e.event_id not in known_ids and _is_retainable(e)
    ]
    return list(link_entries([*entries[-1:], *tail]))[len(entries[-1:]) :]


def _is_retainable(entry: LogEntry) -> bool:
    """Return False for bookkeeping that format 2 showed, and for an entry's earlier version."""
    is_earlier_version = entry.retention is not None and entry.event_id.startswith(
        tuple(f"{alias}-" for alias in entry.aliases)
    )
    return entry.kind != "other" and entry.retention != "reformatted" and not is_earlier_version


def add_retained_entries(
    log: LogTranscript,
    snapshot: LogTranscript,
    read_endpoints: Callable[[], Sequence[Endpoint]],
    classify: Callable[[LogEntry], Retention],
    *,
    is_private: bool,
) -> LogTranscript:
    """Return `log` with the entries of `snapshot` that must not disappear with their text.

    Those are the end of a log that was cut short, whatever a damaged log lacks, and any entry that
    a note names and no longer finds.
    """
    current = {entry.event_id: entry.fields for entry in log.entries}
    if all(current.get(entry.event_id) == entry.fields for entry in snapshot.entries):
        return log
    missing = list_tail(snapshot, log.entries)
    if log.problems and is_private:
        known_ids = list_entry_ids(log.entries)
        linked = _link_to_nearest(snapshot, known_ids)
        missing = [
            item
            for item in linked
            if item.entry.event_id not in known_ids and _is_retainable(item.entry)
        ]
    if is_private:
        missing = [
            item._replace(entry=replace(item.entry, retention="removed")) for item in missing
        ]
    result = log.with_entries(merge_entries(log.entries, missing))
    needed_indexes = set()
    for endpoint in read_endpoints():
        try:
            resolve_address(result, endpoint)
        except UnresolvedError:
            with suppress(UnresolvedError):
                needed_indexes.add(resolve_address(snapshot, endpoint).start.entry)
    if not needed_indexes:
        return result
    present_ids = {entry.event_id for entry in result.entries}
    needed = []
    for index, (after, entry) in enumerate(_link_to_nearest(snapshot, present_ids)):
        if index in needed_indexes:
            entry = replace(entry, retention=entry.retention or classify(entry))
            if entry.event_id in present_ids:
                after, entry = entry.event_id, _rename_as_earlier_version(entry)
            needed.append(LinkedEntry(after, entry))
    return result.with_entries(merge_entries(result.entries, needed))


def _link_to_nearest(snapshot: LogTranscript, present_ids: set[str]) -> Iterator[LinkedEntry]:
    """Yield each entry of `snapshot` with the nearest earlier one that is in `present_ids`."""
    after = None
    for entry in snapshot.entries:
        yield LinkedEntry(after, entry)
        if entry.event_id in present_ids:
            after = entry.event_id


def _rename_as_earlier_version(entry: LogEntry) -> LogEntry:
    """Return `entry` with a new event ID and no call ID, to coexist with its new version."""
    name = f"{entry.event_id}-{compute_hashed_id(exact_json.dumps_canonical(entry.fields))}"
    return replace(entry, event_id=name, id=None, aliases=(entry.event_id,), continues=None)


def list_snapshot_entries(view: LogTranscript, snapshot: LogTranscript) -> list[LogEntry]:
    """Return the entries of `view`, and as removed those of `snapshot` that it does not show."""
    shown_ids = {entry.event_id for entry in view.entries}
    hidden = (
        LinkedEntry(after, replace(entry, retention=entry.retention or "removed"))
        for after, entry in _link_to_nearest(snapshot, shown_ids)
    )
    return merge_entries(view.entries, hidden)


def has_changed_entries(stored: list[LogEntry], entries: list[LogEntry]) -> bool:
    """Return whether `entries` has one of `stored` with other text, or with another retention."""
    current = {entry.event_id: (entry.stored_text, entry.retention) for entry in entries}
    return any(current[entry.event_id] != (entry.stored_text, entry.retention) for entry in stored)


def drop_shared_tail(
    private: LogTranscript, log: LogTranscript, shared: LogTranscript
) -> LogTranscript:
    """Return `private` without teammates' later entries, which format 2 copied into it."""
    tail_ids = {entry.event_id for _, entry in list_tail(shared, log.entries)}
    return private.with_entries([e for e in private.entries if e.event_id not in tail_ids])


def create_text_check(paths: Sequence[Path]) -> Callable[[LogEntry], bool]:
    """Return a function that says whether the files at `paths` have all the text of an entry."""
    records: list[object] = []
    for path in paths:
        with suppress(ReviewError):
            records += log_files.iter_values(path, [])
    strings = [leaf for _, leaf in iter_leaves(records) if isinstance(leaf, str)]
    log_text = "\n".join([*strings, exact_json.dumps(records).decode()])

    def has_text(entry: LogEntry) -> bool:
        lines = (line.strip() for line in DecodedEntry(entry.to_json()).text.splitlines())
        # Tool arguments are stored as JSON inside a string.
        return all(
            line in log_text or exact_json.dumps(line).decode()[1:-1] in log_text for line in lines
        )

    return has_text
