"""Lists the conversations of every project of the user. Each belongs to its own project."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

from jp_review.core import files
from jp_review.core.errors import ReviewError
from jp_review.core.text import format_count, truncate_messages
from jp_review.project import Project, find_main_project
from jp_review.sources.base import Source, SourceFormat
from jp_review.sources.jp.format import JpFormat
from jp_review.sources.logs.discovery import LogFinder
from jp_review.sources.logs.format import LogFormat
from jp_review.sources.readers.log import Log


class AllProjectsFormat(SourceFormat):
    """Covers every log in the agents' directories, and every project that has the user's notes."""

    def __init__(self, project: Project) -> None:
        super().__init__(project)
        self._finder, self._all_logs = LogFinder(project), LogFormat(project)
        self._members: dict[Path, tuple[JpFormat, LogFormat]] = {}
        self._problems: list[str] = []
        self._get_project_directory = cache(self._find_project_directory)

    def _get_member(self, directory: Path) -> tuple[JpFormat, LogFormat]:
        """Return the formats of the project at `directory`, which is watched from then on."""
        if directory not in self._members:
            member = self.project.with_scope(directory)
            self._members[directory] = JpFormat(member), LogFormat(member)
        return self._members[directory]

    def _find_project_directory(self, working_directory: str | None) -> Path:
        """Return the project of a log; the home directory if that is not known.

        The current project stands for all its git worktrees.
        """
        current = self.project.workspace.parent
        with suppress(OSError, ValueError, ReviewError):
            if working_directory and Path(working_directory).is_absolute():
                directory = find_main_project(Path(working_directory))
                return current if directory in self.project.roots else directory
        return Path.home()

    def discover_conversations(self, newest: int | None = None) -> list[Source]:
        logs = {log.id: log for log in self._finder.find_project_logs(newest)}
        logs_by_project: defaultdict[Path, list[Log]] = defaultdict(
            list, {self.project.workspace.parent: []}
        )
        for log in logs.values():
            working_directory = logs.get(log.parent or "", log).working_directory
            logs_by_project[self._get_project_directory(working_directory)].append(log)
        annotated = [*run.origin.projects for run in self._finder.snapshots.runs if run.origin]
        for path in (*self.project.list_registered_directories(), *map(Path, annotated)):
            if path.is_absolute():
                logs_by_project.setdefault(self._get_project_directory(str(path)), [])
        sources: dict[str | None, Source] = {}
        self._problems = [
            *truncate_messages(problems) for problems in list(self._finder.problems.values())
        ]
        for directory, project_logs in logs_by_project.items():
            jp_format, log_format = self._get_member(directory)
            own_ids = {log.id for log in project_logs}
            try:
                members = (
                    jp_format.discover_conversations(newest)
                    if self.project.is_agent_enabled("jp")
                    else []
                )
                members += log_format.adopt_logs(project_logs, newest)
            except ReviewError as cause:
                self._problems.append(f"Skipped the project {directory}: {cause.message}")
                continue
            clashing_count = 0
            for source in members:
                # A snapshot can be in several projects, and a JP conversation in several clones.
                if source.id in own_ids or source.id not in logs:
                    first = sources.setdefault(source.id, source)
                    clashing_count += first.key != source.key and source.read_info().agent == "jp"
            if clashing_count:
                skipped = format_count(clashing_count, "conversation")
                self._problems.append(
                    f"Skipped {skipped} in {directory}: another project has the same IDs."
                )
        return list(sources.values())

    def _list_formats(self) -> list[SourceFormat]:
        self._get_member(self.project.workspace.parent)
        return [*formats for formats in list(self._members.values())]

    def load_paths(self, paths: Sequence[Path], first: int | None = None) -> list[Source]:
        return [
            *own.load_paths(paths, first) for own in self._get_member(self.project.workspace.parent)
        ]

    def supports_file(self, file: Path) -> bool:
        return any(
            own.supports_file(file) for own in self._get_member(self.project.workspace.parent)
        )

    def find_conversation(self, name: str) -> Source | None:
        """Return None: only a listing tells which project a conversation belongs to."""
        return None

    def list_problems(self) -> list[str]:
        return self._problems

    def _list_project_paths(self) -> list[Path]:
        """Return the JP roots and the journal directory of each project found so far."""
        formats = (member for member in self._list_formats() if isinstance(member, JpFormat))
        return [
            *(*member.list_watched_paths(), member.project.journal_directory) for member in formats
        ]

    def list_watched_paths(self) -> list[Path]:
        return [*self._all_logs.list_watched_paths(), *self._list_project_paths()]

    def list_input_paths(self) -> list[str]:
        trees = self.project.user_directories.state / "projects", *self._list_project_paths()
        return [*self._all_logs.list_input_paths(), *(*files.iter_tree(tree) for tree in trees)]

    def get_affected_ids(self, path: Path) -> set[str]:
        formats = self._all_logs, *self._list_formats()
        is_note_file = path.name.startswith("annotations")
        ids = {
            *member.get_affected_ids(path) for member in (formats if is_note_file else formats[:2])
        }
        return ids | self._finder.ids_by_path.get(path, set())
