"""Gathers the notes for an export, and writes it."""

import codecs
from collections.abc import Collection, Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import BinaryIO

from msgspec import Struct

from jp_review.core import files
from jp_review.core.atomic_writes import write_output_file
from jp_review.core.errors import InvalidInputError, ReviewError
from jp_review.core.terms import parse_terms
from jp_review.core.text import format_count
from jp_review.notes.conversation_state import ConversationState
from jp_review.notes.filters import Filter
from jp_review.notes.note import Note
from jp_review.notes.tags import RESOLVED_TAG, has_tag
from jp_review.project import Project
from jp_review.reports.columns import map_schema_columns
from jp_review.reports.exports.formats import ExportFormat, render_export
from jp_review.reports.exports.markdown import render_markdown
from jp_review.reports.index.conversation import IndexedConversation
from jp_review.reports.index.index import Index
from jp_review.reports.rows import ExportedNotes
from jp_review.schemas.schema import TAGS_FIELD
from jp_review.services.cross_references import CrossReferenceResolver
from jp_review.services.html_report import ReportOptions, add_figures, build_default_title
from jp_review.services.note_lists import NoteSelector, validate_filter
from jp_review.services.note_transfer import describe_replaced_runs
from jp_review.services.results import Progress, WithWarnings, attach_to_errors
from jp_review.services.selection import parse_filter, parse_source_filter
from jp_review.sources.base import ProjectSource, Source
from jp_review.store.note_store import NoteStore
from jp_review.transcript.transcript import Transcript
lazy from jp_review.reports.exports.html_redaction import PageRedactor
lazy from jp_review.reports.exports.html_report import ReportPage
lazy from jp_review.reports.exports.redactor import ExportRedactor
lazy from jp_review.services.source_export import SourceExporter

_FORMATS_FOR_AGENTS = ("markdown", "rules")
_FORMATS_WITH_DETACHED_NOTES = (*_FORMATS_FOR_AGENTS, "html")


class ExportOptions(Struct, frozen=True):
    """The parameters of `Workspace.export`."""

    to: ExportFormat
    only: Filter | str | None
    private: bool
    full: bool
    object_arguments: bool
    redact: bool | Iterable[str]
    keep_removed: bool
    resolved: bool = False
    report: ReportOptions = ReportOptions()
    conversation_ids: frozenset[str] | None = None
    """Restricts an export of the whole project to these conversations."""


class Exporter:
    """Writes one export: of the conversation of `store`, or for None of the whole project."""

    def __init__(self, project: Project, store: NoteStore | None, options: ExportOptions) -> None:
        self._project, self._store = store.source.project if store else project, store
        self._options, self._warnings = options, list[str]()
        self._only = validate_filter(options.only, self._project.get_schema_registry())
        policy = project.build_redaction_policy(options.redact, keep_removed=options.keep_removed)
        find_source = CrossReferenceResolver(self._project).find_source
        self._policy, self._with_private = policy, options.private or store is not None
        self._redactor = ExportRedactor(policy, find_source, quotes_private=options.private)
        self._page: ReportPage | None = None
        if options.to == "html":
            title = options.report.title or (None if store else build_default_title(project))
            self._page = ReportPage(PageRedactor(policy, only_shared=not self._with_private), title)
        elif options.report != ReportOptions():
            raise InvalidInputError("--title, --metric, --pair-by and --compare need --to html.")
        if store and options.report.requires_figures:
            raise InvalidInputError(
                "--metric, --pair-by and --compare need an export of all conversations."
            )

    def write_export(self, output: str | Path | BinaryIO, progress: Progress | None) -> list[str]:
        """Write to a path or a binary file, and return the warnings."""
        if self._options.to == "source":
            exporter = SourceExporter(
                self._project,
                self._store.source if self._store else None,
                self._only,
                self._policy,
                self._warnings,
                with_private=self._options.private,
            )
            with attach_to_errors(self._warnings):
                _write_chunks(exporter.iter_lines(progress), output, "source")
            return self._warnings
        schemas, options, schema_name = (
            self._project.get_schema_registry(),
            self._options,
            self._only.schema,
        )
        columns = {
            name: schema_columns
            for name, schema_columns in map_schema_columns(schemas).items()
            if schema_name is None or name == schemas.resolve_name(schema_name)
        }
        if self._page and self._store is None:
            self._add_figures(self._page, progress)
        chunks = render_export(
            options.to,
            self._prepare_conversations(progress),
            columns,
            self._redactor.count_markers,
            self._warnings,
            page=self._page,
            is_full=options.full or bool(self._page and self._store),
            object_arguments=options.object_arguments,
        )
        with attach_to_errors(self._warnings):
            _write_chunks(chunks, output, options.to)
        replaced = [] if self._store else describe_replaced_runs(self._project)
        return [*self._warnings, *self._redactor.list_messages(), *replaced]

    def _add_figures(self, page: ReportPage, progress: Progress | None) -> None:
        """Add the figures to `page`, or a notice if private content prevents them."""
        options = self._options
        private_count, warnings = add_figures(
            page,
            Index(self._project, progress),
            options.report,
            self._only,
            options.conversation_ids,
            self._policy,
            with_private=options.private,
        )
        self._warnings += warnings
        if private_count:
            count = format_count(private_count, "conversation is", "conversations are")
            page.notices.append(
                f"This page omits the figures of the runs, because {count} private, in whole or "
                "in part. Rows of datasets and logs are private until shared, and so are later "
                "changes and the names of runs outside the project. For the complete report, "
                "still redacted, export again with --private."
            )
            self._warnings += page.notices

    @property
    def _omits_resolved_notes(self) -> bool:
        """Whether the format is for an agent, and neither an option nor the filter selects them."""
        only = self._only
        terms = (
            term.value
            for term in parse_terms(only.terms)
            if term.name in ("tag", TAGS_FIELD) and not term.is_negated
        )
        filter_tags = (
            tag for tag in (only.tag, only.where.get(TAGS_FIELD), *terms) if isinstance(tag, str)
        )
        return self._options.to in _FORMATS_FOR_AGENTS and not (
            self._options.resolved
            or only.history
            or any(has_tag([RESOLVED_TAG], tag) for tag in filter_tags)
        )

    def _load_states(
        self, progress: Progress | None
    ) -> Iterator[tuple[Source, ConversationState, list[Note]]]:
        """Yield each conversation that has notes, and those of them to export."""
        if self._store is not None:
            opened = self._store.load_and_repair()
            self._warnings += opened.notices
            terms, conversation = parse_source_filter(self._store.source, self._only.terms)
            selector = NoteSelector(self._only, terms)
            yield (
                self._store.source,
                opened.review,
                self._select_notes(selector, conversation, opened.review),
            )
        else:
            index, selected_ids = Index(self._project), self._options.conversation_ids
            selector = NoteSelector(self._only, parse_filter(index, self._only.terms))
            conversations = index.list_conversations()
            self._warnings += index.problems
            if self._page:
                # The project's note introduces the page, whichever conversations are selected.
                project_source = ProjectSource(self._project)
                state = NoteStore(project_source).load_state()
                notes = self._only.iter_candidates(state)
                yield (
                    project_source,
                    state,
                    [n for n in notes if self._only.matches_status(n.status)],
                )
                conversations = [
                    c
                    for c in conversations
                    if c.id or c.project.directory != self._project.directory
                ]
            if selected_ids is not None:
                conversations = [c for c in conversations if c.id is None or c.id in selected_ids]
            for done_count, conversation in enumerate(conversations, 1):
                try:
                    if conversation.listed.has_notes:
                        state = NoteStore(
                            source := conversation.source.copy_without_cache()
                        ).load_state()
                        yield source, state, self._select_notes(selector, conversation, state)
                except ReviewError as cause:
                    self._warnings.append(f"Skipped: {cause.message}")
                if progress:
                    progress(done_count, len(conversations))
        self._warnings += selector.build_result().warnings

    def _select_notes(
        self, selector: NoteSelector, conversation: IndexedConversation, state: ConversationState
    ) -> list[Note]:
        """Return the notes that match the filter, with detached ones if the format has them."""
        notes = selector.add_notes(conversation, state)
        selector.notes.clear()
        if self._options.to in _FORMATS_WITH_DETACHED_NOTES and selector.only.is_for_current:
            # A reader of the file would never learn that these exist.
            notes += selector.filter_notes(
                conversation, state, filter(self._only.matches_note, state.detached)
            )
        return notes

    def _prepare_conversations(self, progress: Progress | None) -> Iterator[ExportedNotes]:
        """Yield each conversation's redacted text and notes, without private ones unless asked."""
        to, with_private = self._options.to, self._with_private
        private_conversation_count = private_note_count = resolved_count = 0
        for source, review, notes in self._load_states(progress):
            kept = [n for n in notes if with_private or (review.has_checkout and not n.private)]
            private_conversation_count += not review.has_checkout and len(kept) < len(notes)
            private_note_count += len(notes) - len(kept)
            if self._page and source.id in self._page.root_ids:
                reviewer_filter = Filter(self._only.schema, self._only.author)
                if any(
                    with_private or (review.has_checkout and not note.private)
                    for note in filter(reviewer_filter.matches_note, review.current)
                ):
                    self._page.reviewed_ids.add(source.id)
            if self._omits_resolved_notes:
                resolved_count += sum(RESOLVED_TAG in note.tags for note in kept)
                kept = _select_open_notes(kept)
            if kept or self._store:
                yield self._redactor.prepare_notes(
                    source,
                    review.transcript,
                    kept,
                    only_shared=not with_private,
                    with_inherited_history=to == "dataset",
                )
        if resolved_count:
            omitted = format_count(resolved_count, "resolved note")
            self._warnings.append(f"Left out {omitted}. --resolved includes them.")
        if private_note_count:
            omitted = format_count(private_note_count, "private note")
            if private_conversation_count:
                omitted += (
                    f" and {format_count(private_conversation_count, 'private conversation')}"
                )
            self._warnings.append(f"Left out {omitted}. --private includes them.")


def export_report(
    project: Project, conversation_ids: Collection[str], output: Path, *, private: bool
) -> list[str]:
    """Write the redacted HTML report on `conversation_ids`, and return the warnings."""
    options = ExportOptions(
        "html",
        None,
        private,
        full=False,
        object_arguments=False,
        redact=True,
        keep_removed=False,
        conversation_ids=frozenset(conversation_ids),
    )
    return Exporter(project, None, options).write_export(output, None)


def format_notes_as_markdown(
    source: Source, transcript: Transcript, notes: list[Note]
) -> WithWarnings[tuple[str, int]]:
    """Return those of `notes` that are not resolved as redacted Markdown, and their number."""
    redactor = ExportRedactor(source.project.build_redaction_policy())
    exported = redactor.prepare_notes(source, transcript, _select_open_notes(notes))
    text = redactor.count_markers("".join(render_markdown([exported])))
    return WithWarnings((text, len(exported.notes)), redactor.list_messages())


def _select_open_notes(notes: list[Note]) -> list[Note]:
    """Return the `notes` that lack the resolved tag."""
    return [note for note in notes if RESOLVED_TAG not in note.tags]


def _write_chunks(chunks: Iterator[bytes], output: str | Path | BinaryIO, to: ExportFormat) -> None:
    """Write `chunks` to a file object or a device, or atomically to a regular file."""
    if not isinstance(output, str | Path):
        output.writelines(chunks)
        return
    with files.translate_os_errors(f"write {output}"):
        if Path(output).exists() and not Path(output).is_file():
            with Path(output).open("wb") as device:
                device.writelines(chunks)
        else:
            # Without the byte-order mark, Excel reads a CSV file in the system's old encoding.
            prefix = [codecs.BOM_UTF8] if to == "csv" else []
            write_output_file(Path(output).resolve(), chain(prefix, chunks))
