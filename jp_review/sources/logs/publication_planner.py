"""Computing the redacted content of a conversation's shared snapshot."""

from collections.abc import Sequence

from msgspec.structs import replace

from jp_review.core import exact_json
from jp_review.project import Project
from jp_review.redaction.addresses import is_redaction_of
from jp_review.redaction.redactor import RedactionPolicy
from jp_review.redaction.transcripts import redact_transcript
from jp_review.sources.base import Publication
from jp_review.sources.logs import origins
from jp_review.sources.logs.retention import list_entry_ids
from jp_review.sources.logs.row_file import RowLog
from jp_review.sources.logs.snapshot_index import compute_sharer_key
from jp_review.sources.logs.snapshot_set import SnapshotSet
from jp_review.sources.logs.snapshots import SharedRow, SnapshotHeader
from jp_review.sources.readers.attributes import omit_keys
from jp_review.sources.readers.log import Log
from jp_review.sources.readers.log_entry import LogEntry
from jp_review.sources.readers.log_transcript import LogTranscript
from jp_review.sources.readers.run_labels import RUN_LABEL


def plan_publication(
    project: Project,
    snapshots: SnapshotSet,
    header: SnapshotHeader,
    transcript: LogTranscript,
    log: Log | None,
    policy: RedactionPolicy,
) -> Publication:
    """Return how to make the shared snapshot hold exactly `transcript`, redacted."""
    target, *others = snapshots.list_shared() or snapshots.shared[:1]
    old_header, shared = target.read_header(), snapshots.read_shared()
    row = _describe_row(project, log) if isinstance(log, RowLog) else old_header and old_header.row
    if old_header and shared and len(transcript) >= len(shared):
        # A teammate's copy of the log can be longer than this user's.
        usage = max(header.usage, old_header.usage, key=lambda u: sum(t.output for t in u.values()))
        header = replace(header, usage=usage)
    if not _is_run_name_shareable(project, log, old_header):
        header = replace(header, labels=omit_keys(header.labels, (RUN_LABEL,)))
    texts = [header.title, header.own_id, header.labels, list(header.usage), row and row.path]
    redacted, redactor = redact_transcript(policy, transcript)
    entry_counts = redactor.counts.copy()
    title, own_id, labels, models, path = redactor.redact_value(texts, is_excerpt=True)
    entries = redacted.entries
    if shared is not None and policy.is_enabled:
        entries = apply_shared_redactions(entries, shared)
    header = replace(
        header,
        title=title,
        own_id=own_id,
        labels=labels,
        usage=dict(zip(models, header.usage.values(), strict=True)),
        row=row and replace(row, path=path),
    )
    # An earlier header can also hold removed text or a secret.
    is_retitled = old_header and (old_header.title != title or labels | old_header.labels != labels)
    outdated = [snapshot for snapshot in (target, *others) if snapshot.has_other_text(entries)]

    def write_snapshots() -> None:
        """Append to the shared snapshot, and rewrite any that has outdated text."""
        if is_retitled or target in outdated:
            target.replace_entries(header, entries)
        else:
            target.append_entries(header, entries)
        for other in others:
            if other in outdated and (other_header := other.read_header()):
                other.replace_entries(replace(header, row=other_header.row), entries)

    shared_ids = list_entry_ids(shared.entries) if shared else set()
    return Publication(
        transcript=LogTranscript(entries, redacted.details),
        directory=target.directory,
        title=title,
        new_entry_count=sum(entry.event_id not in shared_ids for entry in entries),
        is_rewrite=bool(outdated),
        # The maximum and not the sum, since a title usually repeats a prompt.
        redaction_counts=entry_counts | (redactor.counts - entry_counts),
        is_log_missing=log is None and bool(snapshots.read_origin().path),
        write=write_snapshots,
    )


def _is_run_name_shareable(
    project: Project, log: Log | None, old_header: SnapshotHeader | None
) -> bool:
    """Return False if the label `run` may be the name of a path outside the project."""
    if log is None:
        return old_header is not None and RUN_LABEL in old_header.labels
    return log.run_path is None or log.run_path.is_relative_to(project.workspace.parent)


def _describe_row(project: Project, log: RowLog) -> SharedRow:
    """Return the data with which a teammate finds the row of `log` in their copy of its file."""
    root, file = project.workspace.parent, log.file
    path = (
        origins.to_storable_path(log.path.relative_to(root))
        if log.path.is_relative_to(root)
        else None
    )
    identity = file.table.build_row_identity(log.row_index)
    return SharedRow(
        identity, compute_sharer_key(project), file.key, file.name_key, file.digest, path
    )


def apply_shared_redactions(entries: Sequence[LogEntry], shared: LogTranscript) -> list[LogEntry]:
    """Return `entries`, each with the text that `shared` has if that is only more redacted.

    A teammate may have redacted with patterns that this user lacks.
    """
    shared_entries = {entry.event_id: entry for entry in shared.entries}
    result = []
    for entry in entries:
        other = shared_entries.get(entry.event_id, entry)
        is_more_redacted = other.stored_text != entry.stored_text and is_redaction_of(
            [other.fields, other.sent_text], [entry.fields, entry.sent_text]
        )
        if is_more_redacted:
            entry = replace(entry, fields=other.fields, sent_text=other.sent_text)
        result.append(entry)
    return result


def select_unedited_entries(
    old: Sequence[LogEntry], new: Sequence[LogEntry]
) -> list[LogEntry] | None:
    """Return the entries of `old` that `new` has too; None if `new` is a rerun and not an edit.

    An edit only deletes entries, or changes at most half of them and adds none.
    """
    encode = exact_json.dumps_canonical
    old_texts, new_texts = ({encode(e.fields) for e in entries} for entries in (old, new))
    old_messages, new_messages = (
        [entry for entry in entries if entry.kind not in ("attributes", "config")]
        for entries in (old, new)
    )
    changed_count = sum(encode(entry.fields) not in old_texts for entry in new_messages)
    message_count = sum(entry.kind != "turn" for entry in old_messages)
    if len(new_messages) > len(old_messages) or 2 * changed_count > message_count:
        return None
    return [entry for entry in old if encode(entry.fields) in new_texts]
