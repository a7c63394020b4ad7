"""The `Format` through which the catalog accesses every format other than JP's."""

from collections.abc import Iterable, Sequence
from itertools import islice
from pathlib import Path

from jp_review.core import files
from jp_review.core.errors import InvalidInputError
from jp_review.core.text import truncate_messages
from jp_review.project import Project
from jp_review.sources.base import KNOWN_FORMATS, Source, SourceFormat
from jp_review.sources.log_directories import list_all_log_directories
from jp_review.sources.logs import origins
from jp_review.sources.logs.conversation import LogConversation
from jp_review.sources.logs.discovery import LogFinder
from jp_review.sources.logs.snapshot_index import AnnotatedRun
from jp_review.sources.readers.log import SAFE_ID, Log


class LogFormat(SourceFormat):
    def __init__(self, project: Project) -> None:
        super().__init__(project)
        self._finder = LogFinder(project)
        self._listed_sources: dict[str, Source] = {}
        self._journal_directory = project.user_directories.data / "journal" / origins.LOGS_KEY

    def load_paths(self, paths: Sequence[Path], first: int | None = None) -> list[Source]:
        logs = self._finder.find_in_paths(paths, first)
        is_snapshot_root = origins.get_private_root(self.project).resolve() in paths
        deleted_paths = {origins.to_storable_path(path) for path in paths if not path.exists()}
        runs = self._finder.snapshots.runs
        snapshot_only_ids = (
            r.id for r in runs if r.origin and (is_snapshot_root or r.origin.path in deleted_paths)
        )
        sources = self._create_sources(logs, snapshot_only_ids)
        if tuple(paths) == self.project.from_paths:
            self._listed_sources = {source.id or "": source for source in sources}
        return sources

    def supports_file(self, file: Path) -> bool:
        logs, problems = self._finder.scan_file(file, limit=1).scan_result
        if logs is None and problems:
            raise InvalidInputError(problems[0], KNOWN_FORMATS)
        return logs is not None

    def discover_conversations(self, newest: int | None = None) -> list[Source]:
        return self._create_project_sources(self._finder.find_project_logs(newest), newest)

    def adopt_logs(self, logs: list[Log], newest: int | None) -> list[Source]:
        """Like `discover_conversations`, for the `logs` that a search of all projects found."""
        return self._create_project_sources(self._finder.select_logs(logs), newest)

    def _create_project_sources(self, logs: list[Log], newest: int | None) -> list[Source]:
        """Return the sources of `logs` and the project's snapshots, and record them as listed."""
        self._finder.snapshots.refresh_snapshots()
        project_markers = origins.get_project_identifiers(self.project)
        runs = (
            run for run in self._finder.snapshots.runs if self._is_project_run(run, project_markers)
        )
        sources = self._create_sources(logs, (run.id for run in islice(runs, newest)))
        self._listed_sources = {source.id or "": source for source in sources}
        return sources

    def _is_project_run(self, run: AnnotatedRun, project_markers: set[str]) -> bool:
        """Return whether `run` is shared in this project, or was annotated or logged in it."""
        if run.shared or run.origin is None:
            return bool(run.shared)
        directory = run.origin.working_directory
        return bool(
            project_markers.intersection(run.origin.projects)
            or (directory and self._finder.is_in_project(directory))
        )

    def _create_sources(self, logs: list[Log], snapshot_ids: Iterable[str]) -> list[Source]:
        """Return a source for each selected log, and for each snapshot that has no log."""
        is_agent_selected = self.project.is_agent_enabled
        sources: dict[str, Source] = {
            log.id: LogConversation(self._finder, log.id, log)
            for log in logs
            if is_agent_selected(log.agent)
        }
        for snapshot_id in snapshot_ids:
            if snapshot_id not in sources and (source := self._open_snapshot(snapshot_id)):
                sources[snapshot_id] = source
        return list(sources.values())

    def _open_snapshot(self, snapshot_id: str) -> Source | None:
        """Return the source of a snapshot; None if there is none, or its agent is not listed."""
        source = LogConversation(self._finder, snapshot_id)
        if not (SAFE_ID.fullmatch(snapshot_id) and source.has_snapshot):
            return None
        agent = source.read_info().agent
        return source if not agent or self.project.is_agent_enabled(agent) else None

    def find_conversation(self, name: str) -> Source | None:
        if not SAFE_ID.fullmatch(name):
            return None
        logs = [log for log in self._finder.find_project_logs(named=name) if log.id == name]
        run = self._finder.snapshots.find_run(name)
        return next(iter(self._create_sources(logs, [run.id] if run else [])), None)

    def find_unlisted(self, name: str) -> list[Source]:
        if (run := self._finder.snapshots.find_run(name)) is None:
            superseded = self._finder.superseded.get(name)
            logs = [superseded] if superseded else self._finder.find_renamed_rows(name)
            return self._create_sources(logs, [])
        if run.id in self._listed_sources:
            return [self._listed_sources[run.id]]
        return self._create_sources([], [run.id] if self._is_from_listed_paths(run) else [])

    def _is_from_listed_paths(self, run: AnnotatedRun) -> bool:
        """Return whether the file of `run` is among the project's `from_paths`."""
        path = Path(run.origin.path) if run.origin and run.origin.path else None
        is_inside = path is not None and any(map(path.is_relative_to, self.project.from_paths))
        return is_inside or run.id in self._finder.replaced

    def list_replaced(self) -> list[Source]:
        if not self.project.from_paths:
            self._finder.snapshots.refresh_snapshots()
        runs = self._finder.snapshots.runs
        if self.project.from_paths:
            runs = [
                r
                for r in runs
                if r.id not in self._listed_sources and self._is_from_listed_paths(r)
            ]
        else:
            runs = [
                r
                for r in runs
                if r.id in self._listed_sources and r.origin and r.origin.is_replaced
            ]
        sources = (
            LogConversation(self._finder, r.id, path=self._finder.replaced.get(r.id)) for r in runs
        )
        return [
            s
            for s in sources
            if s.has_snapshot and self.project.is_agent_enabled(s.read_info().agent)
        ]

    def list_problems(self) -> list[str]:
        return [
            problem
            for file_problems in list(self._finder.problems.values())
            for problem in truncate_messages(file_problems)
        ]

    def list_watched_paths(self) -> list[Path]:
        user, roots = self.project.user_directories, self._finder.roots
        directories = self.project.from_paths or [
            *reader.list_log_directories(user, roots) for reader in self._finder.readers
        ]
        return [*directories, self._journal_directory]

    def list_input_paths(self) -> list[str]:
        finder, paths = self._finder, self.project.from_paths
        private_roots, _ = finder.note_roots
        trees = [*files.iter_tree(root) for root in (*map(Path, private_roots), *paths)]
        if paths:
            return trees
        directories = (
            *files.iter_tree(root, with_files=False)
            for root in list_all_log_directories(self.project)
        )
        return [
            *trees,
            *directories,
            *map(str, (*finder.list_candidate_files(reader) for reader in finder.readers)),
        ]

    def get_affected_ids(self, path: Path) -> set[str]:
        project = self.project
        note_roots = origins.get_shared_root(project), self._journal_directory
        if path.parent.parent in note_roots:
            run = self._finder.snapshots.find_run(path.parent.name)
            return {path.parent.name, *([run.id] if run else [])}
        if self._finder.is_foreign_file(path) or ".jp" in path.parts:
            return set()
        is_watched = any(path.is_relative_to(root) for root in self.list_watched_paths())
        # The file name makes the result non-empty for an unscanned file, which triggers a relist.
        return {*self._finder.ids_by_path.get(path, ()), path.name} if is_watched else set()
