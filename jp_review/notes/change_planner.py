"""Validates changes and turns them into history lines, which determine the files' new contents."""

from collections.abc import Callable
from functools import cached_property

from msgspec.structs import replace

from jp_review.anchors.cross_references import CrossReference
from jp_review.core.errors import (
    ConflictError,
    InvalidInputError,
    NotFoundError,
    ReviewError,
)
from jp_review.notes.changes import (
    Add,
    Attach,
    Change,
    Edit,
    Import,
    NoteChange,
    Purge,
    Remove,
    RenameTag,
    Restore,
    Retag,
    Share,
    Unchanged,
    Withdraw,
)
from jp_review.notes.history import HistoryLine
from jp_review.notes.note import build_identity_key
from jp_review.notes.pending_changes import PendingChanges
from jp_review.notes.publication_guard import PublicationGuard, UnpublishableError
from jp_review.notes.record import Record, check_data, is_same_version
from jp_review.notes.resolution import NoteResolver
from jp_review.notes.tags import get_tag_spellings, replace_tag
from jp_review.notes.target_resolver import TargetResolver
from jp_review.schemas.schema import (
    EVIDENCE_FIELD,
    TAGS_FIELD,
    MissingFieldError,
    Schema,
    SchemaLookup,
)
from jp_review.transcript.entry_ids import Aliases
from jp_review.transcript.spans import Span
from jp_review.transcript.transcript import Transcript


class ChangePlanner:
    """Validates each change against the `known` notes, and accumulates the resulting lines.

    A new note that `guard` rejects becomes private; such an edit of a shared note is refused. Lines
    are attributed to `author` and dated from `now`, in nanoseconds.
    """

    def __init__(
        self,
        known: NoteResolver,
        read_transcript: Callable[[], Transcript],
        guard: PublicationGuard,
        schemas: SchemaLookup,
        author: str,
        now: int,
    ) -> None:
        self._known = known
        self._schemas, self._author, self._now = schemas, author, now
        self.pending = PendingChanges(known)
        self._targets = TargetResolver(read_transcript, self.pending.get_history)
        self._guard = guard
        self.schemas_used: dict[str, Schema] = {}
        self.notices: list[str] = []

    def apply_change(self, change: Change) -> list[HistoryLine]:
        """Apply `change`, and return a history line for each note that it modified."""
        try:
            note_changes = (
                self._expand_tag_rename(change) if isinstance(change, RenameTag) else [change]
            )
            return [
                line
                for note_change in note_changes
                if (line := self._apply_note_change(note_change))
            ]
        except ReviewError as error:
            error.failed_change = change
            raise

    def _expand_tag_rename(self, change: RenameTag) -> list[Retag]:
        """Return a `Retag` for each note that has the tag `change.old`.

        Superseded and detached notes are included, since they could bring the old name back.
        """
        names = get_tag_spellings(change.old)
        tagged_ids = (
            i for i, record in self.pending.records.items() if names.intersection(record.tags)
        )
        return [Retag(note_id, change.old, change.new) for note_id in tagged_ids]

    def _apply_note_change(self, change: NoteChange) -> HistoryLine | None:
        """Apply `change` to `pending`. Return its history line, or None if it is a no-op."""
        if change.id in self._known.authoritative.unreadable_ids and not isinstance(change, Purge):
            raise ConflictError(
                f"The stored record {change.id} is unreadable or there twice.",
                "`jp-review check` says where. Repair the file by hand first.",
            )
        match change:
            case Add():
                return self._apply_add(change)
            case Import():
                return self._apply_import(change)
            case Edit():
                return self._apply_edit(change)
            case Retag():
                return self._apply_retag(change)
            case Attach():
                return self._apply_attach(change)
            case Remove():
                return self._apply_remove(change)
            case Restore():
                return self._apply_restore(change)
            case Share():
                return self._apply_share(change)
            case Withdraw():
                return self._apply_withdraw(change)
            case Purge():
                return self._apply_purge(change)

    def _apply_add(self, change: Add) -> HistoryLine | None:
        """Validate and log a new note; return None if it is a duplicate or was deleted."""
        if self.pending.is_deleted(change.id):
            return None
        author = change.by or self._author
        existing = self.pending.records.get(change.id)
        schema = self._schemas.resolve_for_writing(
            change.schema, existing.schema_id if existing else None
        )
        check_data(change.data)
        data = schema.with_author(change.data, author)
        if change.reply_to is None:
            span = self._targets.locate_span(change.locator)
        else:
            # A detached note has no span, so the reply to it is on the whole conversation.
            span = self._targets.resolve_target(self.pending.require_record(change.reply_to))
        if (
            existing
            and self._targets.resolve_target(existing) == span
            and (existing.target is None) == (span is None)
        ):
            target = existing.target
        else:
            target = span and self._targets.capture_address(span)
        try:
            record = Record.from_fields(change.id, target, schema.id, data)
        except InvalidInputError as error:
            raise InvalidInputError(f"The note is not valid: {error}.") from None
        if self.pending.is_duplicate(record):
            return None
        self._validate_record(schema, record)
        line = self._build_line(
            "add", None, record, span, at=change.at or self._compute_creation_time(record, span)
        )
        line = replace(line, by=author)
        if change.reply_to is not None and self.pending.is_private(change.reply_to):
            return self.pending.log_line(line, private=True)
        return self._log_new_note(line)

    def _apply_import(self, change: Import) -> HistoryLine | None:
        """Log an imported record; return None if it is already present or was deleted."""
        record = change.record
        if self.pending.is_deleted(record.id) or is_same_version(
            self.pending.records.get(record.id), record
        ):
            return None
        span = self._targets.locate_span(change.locator)
        if span and not self._targets.has_stable_target(record, span):
            record = record.with_fields(target=self._targets.capture_address(span))
        if self.pending.is_duplicate(record):
            return None
        if change.validate:
            self._validate_record(
                self._schemas.resolve_for_writing(record.schema_id, record.schema_id), record
            )
        # A note with no known time has no known `add`, and so never supersedes another.
        op = "found" if change.at is None else "add"
        line = self._build_line(op, None, record, span, at=change.at)
        line = replace(line, by=change.by, origin=change.origin)
        return (
            self.pending.log_line(line, private=True)
            if change.private
            else self._log_new_note(line)
        )

    def _apply_edit(self, change: Edit) -> HistoryLine | None:
        """Validate and log new data or a new target; return None if neither differs."""
        current = self.pending.require_record(change.id)
        data = current.data if change.data is Unchanged.DATA else change.data
        if change.merge is not None:
            if not isinstance(data, dict):
                raise InvalidInputError(f"The data of {change.id} is not an object to merge into.")
            data = data | change.merge
        check_data(data)
        record = current.with_fields(data=data)
        if is_same_version(record, current):
            record = current
        schema_names = {
            self._schemas.resolve_name(name) for name in (change.schema, current.schema_id) if name
        }
        if record is not current or len(schema_names) > 1:
            schema = self._schemas.resolve_for_editing(change.schema, current.schema_id, data)
            creation = self.pending.get_history(change.id).creation
            data = schema.with_author(data, (creation and creation.by) or self._author)
            record = current.with_fields(schema_id=schema.id, data=data)
            self._validate_record(schema, record)
        span = self._targets.locate_span(change.locator)
        if span and span == self._targets.resolve_target(current):
            span = None
        if span:
            record = record.with_fields(target=self._targets.capture_address(span))
        elif is_same_version(record, current):
            return None
        self._check_base(current, change.base)
        line = self._build_line("anchor" if span else "edit", current, record, span)
        return self._log_new_version(line)

    def _apply_retag(self, change: Retag) -> HistoryLine | None:
        """Add, rename or remove a tag, deleting a note left empty; None if nothing changes."""
        is_absent = change.id not in self.pending.records
        if change.old is not None and is_absent and self.pending.is_deleted(change.id):
            return None
        current = self.pending.require_record(change.id)
        data = current.data
        if change.old is None:
            self._require_field(current, TAGS_FIELD)
        new_data = replace_tag(data, change.old, change.new) if isinstance(data, dict) else data
        if new_data is data:
            return None
        if new_data.keys() == {EVIDENCE_FIELD}:
            raise ConflictError(
                "Without that tag, the note would say nothing about its evidence.",
                "Give it a verdict first, or delete it.",
            )
        if not new_data:
            # The tag was the note's only data.
            return self._apply_remove(Remove(change.id))
        return self._log_data_edit(current, current.with_fields(data=new_data), change.by)

    def _apply_attach(self, change: Attach) -> HistoryLine | None:
        """Add evidence. If it is present, remove it if `change.toggles`, else return None."""
        current = self.pending.require_record(change.id)
        self._require_field(current, EVIDENCE_FIELD)
        if isinstance(change.locator, CrossReference):
            references = [other for other in current.cross_references if other != change.locator]
            if references == current.cross_references:
                references.append(change.locator)
            elif not change.toggles:
                return None
            return self._apply_edit(
                Edit(change.id, data=current.with_cross_references(references).data)
            )
        span = self._targets.locate_span(change.locator)
        assert span is not None
        addresses = [
            a for a in current.evidence if self._targets.resolve_address(current, a) != span
        ]
        if len(addresses) == len(current.evidence):
            addresses.append(self._targets.capture_address(span))
        elif not change.toggles:
            return None
        return self._apply_edit(Edit(change.id, data=current.with_evidence(addresses).data))

    def _require_field(self, record: Record, key: str) -> None:
        """Raise `MissingFieldError` unless the latest schema of `record` accepts `key`."""
        schema = self._schemas.get_by_id(record.schema_id)
        latest_schema = self._schemas.find_latest(schema.name) or schema
        if not isinstance(record.data, dict) or not latest_schema.supports_field(key):
            raise MissingFieldError(schema.name, key)

    def _log_data_edit(self, current: Record, record: Record, by: str | None) -> HistoryLine:
        """Log `record` as an edit of `current` that keeps its author field and its addresses."""
        schema = self._schemas.resolve_for_editing(None, current.schema_id, record.data)
        record = record.with_fields(schema_id=schema.id)
        self._validate_record(schema, record)
        line = self._build_line(
            "edit", current, record, aliases=self._targets.get_or_derive_aliases(record)
        )
        return self._log_new_version(replace(line, by=by or self._author))

    def _apply_remove(self, change: Remove) -> HistoryLine | None:
        """Log the deletion of a note, or dismiss a set-aside one; None if already deleted."""
        if self.pending.is_deleted(change.id):
            return None
        if change.id in self._known.set_aside and change.id not in self.pending.records:
            line = self._build_line("dismiss", self._known.set_aside[change.id], None)
            return self.pending.log_in_journal(line)
        current = self.pending.require_record(change.id)
        self._check_base(current, change.base)
        return self.pending.log_line(
            self._build_line("remove", current, None), private=self.pending.is_private(change.id)
        )

    def _apply_restore(self, change: Restore) -> HistoryLine | None:
        """Log a version from history as the current one; return None if it already is."""
        current, history = self.pending.records.get(change.id), self.pending.get_history(change.id)
        newest = None if self.pending.is_purged(change.id) else next(history.iter_versions(), None)
        if newest is None:
            raise NotFoundError(f"History has no note with the ID {change.id}.")
        version = change.version or current or history.latest or newest.record
        if is_same_version(current, version):
            return None
        if not is_same_version(current, change.base):
            raise _build_conflict_error(change.id)
        line = self._build_line(
            "restore", current, version, aliases=self._targets.get_or_derive_aliases(version)
        )
        if change.set_aside:
            return self.pending.log_in_journal(line)
        if not self.pending.is_private(change.id) and not self._known.authoritative.contains_id(
            change.id
        ):
            line = self._adapt_shared_line(line)
            self._log_arrival(history.create_arrival_line(line.after or version))
        return self._log_new_version(line)

    def _apply_share(self, change: Share) -> HistoryLine | None:
        """Log a note's arrival in the checkout; return None if it is there or was deleted."""
        current = self.pending.records.get(change.id)
        if self.pending.is_deleted(change.id) or self._known.authoritative.contains_id(change.id):
            return None
        if current is not None:
            self._check_base(current, change.base)
        return self._log_arrival(change.line)

    def _apply_withdraw(self, change: Withdraw) -> HistoryLine:
        """Make a shared note private again, copying its history to the journal."""
        history = self.pending.get_history(change.id)
        for line in history.lines:
            # The journal does not yet have the lines of a teammate's note.
            self.pending.log_in_journal(line)
        self.pending.withdrawn_ids.add(change.id)
        record = self.pending.records.get(change.id)
        line = HistoryLine(
            history.compute_next_time(self._next_time),
            self._author,
            "withdraw",
            change.id,
            None,
            record,
        )
        return self.pending.log_in_journal(line)

    def _apply_purge(self, change: Purge) -> HistoryLine:
        """Log the purge of a note and of its split notes; return the line of the note itself."""
        known = self._known
        if (
            not known.authoritative.contains_id(change.id)
            and not self.pending.get_history(change.id).lines
        ):
            raise NotFoundError(f"There is no note with the ID {change.id}.")
        for note_id in [*sorted(known.with_split_notes([change.id]) - {change.id}), change.id]:
            line = HistoryLine(
                self.pending.get_history(note_id).compute_next_time(self._now),
                self._author,
                "purge",
                note_id,
            )
            line = self.pending.log_line(line, private=self.pending.is_private(note_id))
            self.pending.purged_ids.add(note_id)
        return line

    def _build_line(
        self,
        op: str,
        before: Record | None,
        after: Record | None,
        span: Span | None = None,
        *,
        at: int | None = None,
        aliases: Aliases | None = None,
    ) -> HistoryLine:
        """Return a line dated after the note's last one. `span` is the target's, if known."""
        record = after or before
        assert record is not None
        at = self.pending.get_history(record.id).compute_next_time(
            self._next_time if at is None else at
        )
        if after and aliases is None:
            aliases = self._targets.derive_aliases(after, span)
        return HistoryLine(at, self._author, op, record.id, before, after, aliases or None)

    @property
    def _next_time(self) -> int:
        """The time for the next line. Lines are a microsecond apart, to keep a batch in order."""
        return self._now + 1000 * len(self.pending.journal_lines)

    def _log_arrival(self, line: HistoryLine) -> HistoryLine:
        """Log `line`, which puts an existing note in the checkout."""
        assert line.after is not None
        schema = self._schemas.get_by_id(line.after.schema_id)
        self.schemas_used[schema.id] = schema
        return self.pending.log_line(line, private=False)

    def _log_new_note(self, line: HistoryLine) -> HistoryLine:
        """Log the first line of a note: as shared if the checkout may have it, else as private."""
        if self._known.has_checkout and line.after is not None:
            try:
                self._guard.check_author(line.by)
                line = replace(line, after=self._guard.adapt_record(line.after, line.aliases))
            except UnpublishableError as error:
                self.notices.append(f"The note {line.id} is private: {error.message}.")
                return self.pending.log_line(line, private=True)
        return self.pending.log_line(line, private=False)

    def _log_new_version(self, line: HistoryLine) -> HistoryLine:
        """Log a further line of a note. A shared note stays shared, or the change is refused."""
        if self.pending.is_private(line.id):
            return self.pending.log_line(line, private=True)
        return self.pending.log_line(self._adapt_shared_line(line), private=False)

    def _adapt_shared_line(self, line: HistoryLine) -> HistoryLine:
        """Return `line` without secrets in its quotes' context; raise if it cannot be shared."""
        if not self._known.has_checkout or line.after is None:
            return line
        if line.by != self._author:
            try:
                self._guard.check_author(line.by)
            except UnpublishableError:
                raise InvalidInputError(
                    f"The note {line.id} is shared, and `author` contains a secret."
                ) from None
        shared_lines = self._known.authoritative.lines.get(line.id, ())
        if any(line.after.version in other.versions for other in shared_lines):
            return line
        try:
            return replace(
                line, after=self._guard.adapt_record(line.after, line.aliases, line.before)
            )
        except UnpublishableError as error:
            raise ConflictError(
                f"The note {line.id} is shared, and this version cannot be: {error.message}.",
                "Add a new note instead: it will be private.",
            ) from None

    def _compute_creation_time(self, record: Record, span: Span | None) -> int:
        """Return a time at which `record` supersedes even future-dated notes of its identity."""
        if not self._future_dated_notes:
            return self._next_time
        identity = self._compute_identity(record, span)
        creation_times = (
            created_at
            for other, created_at in self._future_dated_notes
            if identity is not None
            and self._compute_identity(other, self._targets.resolve_target(other)) == identity
        )
        return max(creation_times, default=self._now) + self._next_time - self._now + 1000

    @cached_property
    def _future_dated_notes(self) -> list[tuple[Record, int]]:
        """The record and creation time of each note that clock skew dated after this save."""
        return [
            (record, creation.at)
            for state in self._known.states.values()
            if (creation := state.history.creation) and creation.at >= self._now
            if (record := state.record)
        ]

    def _compute_identity(self, record: Record, span: Span | None) -> object:
        """Return the `x-identity` key of `record` at `span`, or None if its schema has none."""
        schema_name = self._schemas.get_by_id(record.schema_id).name
        fields = self._schemas.get_identity_fields(schema_name)
        span_key = self._targets.get_span_key(span)
        return (
            None
            if fields is None
            else build_identity_key(schema_name, span_key, record.data, fields)
        )

    def _validate_record(self, schema: Schema, record: Record) -> None:
        """Validate the data of `record`, and add `schema` to `schemas_used`."""
        data = record.data
        check_data(data)
        schema.validate_data(data)
        self.schemas_used[schema.id] = schema

    @staticmethod
    def _check_base(current: Record, base: Record | None) -> None:
        """Raise `ConflictError` if `base` is given and `current` is another version."""
        if base is not None and not is_same_version(current, base):
            raise _build_conflict_error(current.id)


def _build_conflict_error(note_id: str) -> ConflictError:
    return ConflictError(f"The note {note_id} was changed by someone else in the meantime.")
