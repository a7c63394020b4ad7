"""The library's entry point."""

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import BinaryIO

from jp_review.api.conversation import Conversation
from jp_review.api.notes import Annotatable
from jp_review.api.schemas import Schemas
from jp_review.api.warnings import log_warnings, unwrap_result
from jp_review.core.exact_json import Json
from jp_review.core.matching import SearchPattern
from jp_review.notes.filters import Filter
from jp_review.notes.note import Note
from jp_review.project import Project
from jp_review.services import note_lists, note_transfer
from jp_review.services.conversations import ConversationFinder
from jp_review.services.note_lists import NoteList, Problems
from jp_review.services.notes import StorePool
from jp_review.services.results import Progress
from jp_review.services.search import Hit, iter_project_hits
from jp_review.services.types import ProjectSource
lazy from jp_review.api.judge import Judge
lazy from jp_review.reports.exports.formats import ExportFormat
lazy from jp_review.reports.filtering.entries import EntryFilter
lazy from jp_review.reports.sql import QueryResult
lazy from jp_review.reports.stats.comparison_report import Comparison
lazy from jp_review.reports.stats.counts import GroupingKey, SchemaStats
lazy from jp_review.reports.stats.metric_report import MetricGroup
lazy from jp_review.services.batch import BatchWriter
lazy from jp_review.services.comparison import compare_named_runs
lazy from jp_review.services.conversation_details import list_overview_rows
lazy from jp_review.services.exports import Exporter, ExportOptions
lazy from jp_review.services.html_report import ReportOptions
lazy from jp_review.services.metrics import summarize_project_metric
lazy from jp_review.services.notes import count_changed_notes, save_each
lazy from jp_review.services.queries import group_notes_by_schema, run_query
lazy from jp_review.services.selection import select_sources
lazy from jp_review.services.sharing import install_merge_driver
lazy from jp_review.services.tags import TagCount, build_rename_jobs, count_tags
lazy from jp_review.services.types import TransferResult


class Workspace:
    """The project that `path` is in.

    Args:
        from_paths: Files or directories whose conversations replace the project's.
        agents: Keeps only the conversations of these agents.
        columns: For tables, the column of each field, as in `{"role": "sender"}`.
        all_projects: Adds the conversations of the user's other projects.
        author: Signs every change. By default the configured name, else git's, else the login.
        progress: Called as `progress(done, total)` during work on many conversations.
    """

    def __init__(
        self,
        path: str | Path | Project = ".",
        *,
        from_paths: Iterable[str | Path] | str | Path = (),
        agents: Iterable[str] | str = (),
        columns: Mapping[str, str] | str = "",
        all_projects: bool = False,
        author: str | None = None,
        progress: Progress | None = None,
    ) -> None:
        if not isinstance(path, Project):
            from_paths = [from_paths] if isinstance(from_paths, str | Path) else from_paths
            agents = [agents] if isinstance(agents, str) else agents
            path = Project.from_directory(
                path,
                author,
                from_paths=from_paths,
                agents=agents,
                columns=columns,
                all_projects=all_projects,
            )
        self._project, self._progress = path, progress
        self._stores, self._finder = StorePool(), ConversationFinder(path)

    @property
    def path(self) -> Path:
        """The project's directory."""
        return self._project.workspace.parent

    @property
    def project(self) -> Annotatable:
        """The notes on the project itself."""
        return Annotatable(ProjectSource(self._project), self._stores)

    @property
    def schemas(self) -> Schemas:
        """The project's schemas: list, register and change them here."""
        return Schemas(self._project, self._progress)

    @property
    def judge(self) -> Judge:
        """The project's model judges: plan, run and validate them here."""
        return Judge(self._project, self._progress)

    def conversation(self, name: str | int | Path) -> Conversation:
        """Find one by ID or the start of one, link, path, `last`, or a unique part of the title.

        Raises:
            NotFoundError: No conversation matches.
            InvalidInputError: Several match.
        """
        source = self._finder.find_conversation(name if isinstance(name, Path) else str(name))
        return Conversation(source, self._stores)

    def conversations(self, filter: str = "", *, archived: bool = False) -> list[Conversation]:
        """Return the live or `archived` conversations that match `filter`; latest first."""
        selected = unwrap_result(select_sources(self._project, filter, self._progress))
        return [
            Conversation(source, self._stores)
            for info, source in selected
            if info.is_archived == archived
        ]

    def overview(self, filter: str = "", *, archived: bool = False) -> list[dict[str, Json]]:
        """Return a row for each conversation, with its numbers of turns, entries and notes."""
        return unwrap_result(
            list_overview_rows(self._project, filter, self._progress, archived=archived)
        )

    def notes(self, filter: Filter | str | None = None) -> NoteList:
        """Return the project's notes and every conversation's, archived ones included."""
        return unwrap_result(note_lists.list_project_notes(self._project, filter, self._progress))

    def add_batch(
        self,
        rows: Iterable[Mapping[str, Json]] | bytes,
        *,
        schema: str | None = None,
        author: str | None = None,
        replace: bool = False,
    ) -> list[Note]:
        """Add `rows`, or JSON Lines of them, as `jp-review add --batch` does.

        Args:
            schema: For the rows that name none.
            author: For the rows that name none.
            replace: Whether a row whose ID exists updates that note.

        Returns:
            The notes that were new or updated.
        """
        writer = BatchWriter(self._project, self._stores, schema, author, replace)
        return unwrap_result(writer.add_rows(rows, self._progress))

    def grep(
        self,
        pattern: str,
        *,
        ignore_case: bool = False,
        literal: bool = False,
        only: EntryFilter | str | None = None,
    ) -> Iterator[Hit]:
        """Yield every match of a regular expression, in the decoded text of every conversation."""
        compiled = SearchPattern(pattern, ignore_case=ignore_case, literal=literal)
        for item in iter_project_hits(self._project, compiled, only, self._progress):
            if isinstance(item, Hit):
                yield item
            else:
                log_warnings([item])

    def tags(self, filter: str = "") -> list[TagCount]:
        """Return each tag, with its numbers of notes and conversations; most used first."""
        return unwrap_result(count_tags(self._project, self._progress, terms=filter))

    def rename_tag(self, old: str, new: str) -> int:
        """Rename a tag everywhere, merging it into `new` if that exists. Safe to repeat.

        Returns:
            The number of notes that were changed.
        """
        jobs = unwrap_result(build_rename_jobs(self._project, old, new, self._progress))
        outcomes = save_each(jobs, progress=self._progress)
        log_warnings(notice for outcome in outcomes for notice in outcome.notices)
        return count_changed_notes(outcomes)

    def check(self, filter: str = "") -> Problems:
        """Return a message for each detached, invalid, unreadable or lost note or schema."""
        return unwrap_result(note_lists.check_project(self._project, filter, self._progress))

    def query(self, sql: str, filter: str = "") -> QueryResult:
        """Run one SELECT statement. The result has `columns`, `rows` and `to_json()`."""
        return unwrap_result(run_query(self._project, sql, filter, self._progress))

    def stats(
        self, filter: Filter | str | None = None, *, by: GroupingKey | None = None
    ) -> list[SchemaStats]:
        """Return counts, number summaries and agreement between authors, for each schema.

        Args:
            by: `tool`, `model`, `agent`, `conversation`, `author`, or a label or attribute.
        """
        groupings = [] if by is None else [by]
        groups = unwrap_result(
            group_notes_by_schema(self._project, filter, self._progress, groupings=groupings)
        )
        return [notes.compute_stats(by) for notes in groups]

    def summarize_metric(
        self,
        metric: str | None = None,
        filter: Filter | str | None = None,
        *,
        by: str | None = None,
        pair_by: str | None = None,
    ) -> list[MetricGroup]:
        """Return the mean of `metric` for each group, with its interval, pass@k and pass^k.

        The list is empty if no conversation matches, or if there is no default metric.

        Args:
            metric: A numeric or boolean label, attribute or field of notes, or `cost`, `duration`
                or `steps`. By default, the reward or score.
            by: A label or attribute, `model` or `agent`. By default `run`, if there are several.
            pair_by: The label or attribute that names the task, by which trials are clustered.

        Raises:
            InvalidInputError: No conversation has a value for `metric`, `by` or `pair_by`.
        """
        report = unwrap_result(
            summarize_project_metric(self._project, filter, metric, by, pair_by, self._progress)
        )
        return report.groups if report else []

    def compare(
        self,
        a: str | Path,
        b: str | Path,
        filter: str = "",
        *,
        metric: str | None = None,
        pair_by: str | None = None,
    ) -> Comparison:
        """Compare the runs `a` and `b`, paired by task. Each is a path or the name of a run.

        `metric` and `pair_by` are as in `summarize_metric`.

        Raises:
            NotFoundError: A run does not exist, or none of its conversations matches `filter`.
            InvalidInputError: The runs overlap, or have no value for `metric` or `pair_by`.
        """
        return unwrap_result(
            compare_named_runs(self._project, (a, b), filter, metric, pair_by, self._progress)
        )

    def export(
        self,
        to: ExportFormat,
        output: str | Path | BinaryIO,
        *,
        of: Annotatable | str | None = None,
        only: Filter | str | None = None,
        private: bool = False,
        resolved: bool = False,
        full: bool = False,
        object_arguments: bool = False,
        redact: bool | Iterable[str] = True,
        keep_removed: bool = False,
        title: str | None = None,
        metric: str | None = None,
        pair_by: str | None = None,
        compare: tuple[str, str] | None = None,
    ) -> None:
        """Write notes in the format `to`, to a path or a binary file.

        Args:
            of: A conversation or its name; by default, all.
            only: Selects the notes.
            private: Whether an export of all has private conversations and notes.
            resolved: Whether Markdown and rules have the notes that are tagged `resolved`.
            full: Whether Markdown, and the HTML of all, have the whole transcript.
            object_arguments: Whether a dataset has calls' arguments as objects, not JSON text.
            redact: As in `Conversation.share`.
            keep_removed: As in `Conversation.share`.
            title: The title of an HTML page.
            metric: For the figures of an HTML page of all, as in `summarize_metric`.
            pair_by: Likewise.
            compare: The names of the runs A and B that such a page compares. By default, both
                runs if there are exactly two.
        """
        owner = of if of is None or isinstance(of, Annotatable) else self.conversation(of)
        report = ReportOptions(title, metric, pair_by, compare)
        options = ExportOptions(
            to, only, private, full, object_arguments, redact, keep_removed, resolved, report
        )
        exporter = Exporter(self._project, owner._store if owner else None, options)
        log_warnings(exporter.write_export(output, self._progress))

    def list_replaced(self) -> list[Conversation]:
        """Return the annotated runs whose rows have changed or are no longer in their files."""
        sources = unwrap_result(note_transfer.list_replaced_sources(self._project, self._progress))
        return [Conversation(source, self._stores) for source in sources]

    def carry(self) -> list[TransferResult]:
        """Move the notes of every changed row to its new version, and return a result for each."""
        return unwrap_result(note_transfer.carry_project_notes(self._project, self._progress))

    def git_setup(self) -> list[str]:
        """Install the merge driver for annotation files in this clone, and return what changed."""
        return install_merge_driver(self._project)
