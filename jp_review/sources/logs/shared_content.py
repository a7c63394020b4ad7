"""Selects the content that a conversation has in common with its shared snapshot.

A value that changed after sharing is omitted. Its new version is private, and the user may have
edited the log to remove the old one.
"""

from collections.abc import Iterator
from functools import cache

from msgspec.structs import replace

from jp_review.core.exact_json import Json
from jp_review.redaction.addresses import is_redaction_of
from jp_review.redaction.redactor import RedactionPolicy
from jp_review.redaction.transcripts import redact_transcript
from jp_review.sources.readers.log_entry import LogEntry
from jp_review.sources.readers.log_transcript import LogTranscript


def select_unchanged_members(current: dict[str, Json], shared: dict[str, Json]) -> dict[str, Json]:
    """Return the members of `shared`, at any depth, that `current` has too, up to redaction."""
    result: dict[str, Json] = {}
    for key, value in shared.items():
        if key in current and is_redaction_of(value, current[key]):
            result[key] = value
        elif isinstance(value, dict) and isinstance(current.get(key), dict):
            result[key] = select_unchanged_members(current[key], value)
    return result


def iter_unchanged_entries(
    current: LogTranscript, shared: LogTranscript, policy: RedactionPolicy
) -> Iterator[LogEntry]:
    """Yield the entries of `shared` whose text `current` has too, up to redaction.

    An `attributes` entry that differs is reduced to its unchanged members.
    """
    unchanged_ids = set(iter_shared_ids(current, shared, policy))
    for entry in shared.entries:
        if entry.event_id in unchanged_ids:
            yield entry
        elif entry.kind == "attributes":
            fields = select_unchanged_members({"attributes": current.attributes}, entry.fields)
            if fields.get("attributes"):
                yield replace(entry, fields=fields)


def iter_shared_ids(
    current: LogTranscript, shared: LogTranscript, policy: RedactionPolicy
) -> Iterator[str | None]:
    """Yield for each entry of `current` its ID in `shared`; None if it is absent or differs."""
    shared_entries = {entry.event_id: entry for entry in shared.entries}
    # `is_redaction_of` does not align member names, which can be redacted too.
    redact_current = cache(lambda: redact_transcript(replace(policy, is_enabled=True), current)[0])
    for index, entry in enumerate(current.entries):
        for other in filter(None, map(shared_entries.get, (entry.event_id, *entry.aliases))):
            if _has_same_text(other, entry) or _has_same_text(
                other, redact_current().entries[index]
            ):
                yield other.event_id
                break
        else:
            yield None


def _has_same_text(shared: LogEntry, current: LogEntry) -> bool:
    """Return whether the texts are equal, apart from redaction markers in `shared`."""
    return shared.stored_text == current.stored_text or is_redaction_of(
        [shared.fields, shared.sent_text], [current.fields, current.sent_text]
    )
