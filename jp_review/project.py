"""The project that a command or the app works in, and the user who works there."""

import os
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from jp_review.core import files
from jp_review.core.atomic_writes import write_private_file
from jp_review.core.column_mapping import parse_column_mapping
from jp_review.core.errors import InvalidInputError, NotFoundError
from jp_review.core.ids import compute_hashed_id
from jp_review.schemas.registry import SchemaRegistry
from jp_review.schemas.schema import Schema
from jp_review.user.directories import UserDirectories
from jp_review.user.settings import (
    AGENTS,
    Settings,
    build_setting_error,
    get_default_author,
    load_settings,
)
lazy from jp_review.redaction.redactor import RedactionPolicy


def find_git_root(start: Path) -> Path | None:
    return _find_ancestor(start, lambda directory: (directory / ".git").exists())


def find_workspace(start: Path) -> Path | None:
    """Return the nearest directory with `.jp`. Above the git root, only JP's own `.jp` counts."""
    git_root = find_git_root(start)

    def is_workspace(directory: Path) -> bool:
        if git_root is not None and not directory.is_relative_to(git_root):
            return (directory / ".jp/.id").exists()
        return (directory / ".jp").is_dir()

    return _find_ancestor(start, is_workspace)


def find_project(start: Path) -> Path:
    """Return the nearest directory with `.jp`, else the git root, else `start`."""
    return find_workspace(start) or find_git_root(start) or start.resolve()


def find_main_project(start: Path) -> Path:
    """Return the project that contains `start`, in the main checkout if that is a git worktree."""
    directory = find_project(start)
    if (git_root := find_git_root(directory)) is None:
        return directory
    return next(iter(list_worktrees(git_root)), git_root) / directory.relative_to(git_root)


def list_worktrees(git_root: Path) -> list[Path]:
    """Return the main checkout and the linked worktrees of the repository at `git_root`."""

    def read_path(file: Path) -> Path | None:
        text = os.fsdecode(files.read_file(file).data).strip() if file.is_file() else ""
        return (file.parent / text.removeprefix("gitdir: ")).resolve() if text else None

    git_directory = read_path(git_root / ".git") or git_root / ".git"
    common = read_path(git_directory / "commondir") or git_directory
    linked = filter(None, map(read_path, sorted(common.glob("worktrees/*/gitdir"))))
    return [path.parent for path in (common, *linked) if path.name == ".git"]


def _find_ancestor(start: Path, predicate: Callable[[Path], bool]) -> Path | None:
    start = start.resolve()
    return next(filter(predicate, (start, *start.parents)), None)


class Project:
    """A project directory with the user's settings and the schemas.

    `directory` is where `.jp` is or would be; None for a JP conversation outside any project.
    `from_paths` replaces the project's conversations, `all_projects` adds those of the user's
    other projects, and `agents` filters them. `columns` names the columns of tables.
    """

    def __init__(
        self,
        directory: Path | None,
        user_directories: UserDirectories | None = None,
        author: str | None = None,
        *,
        from_paths: Iterable[Path | str] = (),
        agents: Iterable[str] = (),
        columns: Mapping[str, str] | str = "",
        all_projects: bool = False,
    ) -> None:
        self.directory = directory
        self.user_directories = user_directories or UserDirectories.from_environment()
        self.from_paths = tuple(Path(path).expanduser().resolve() for path in from_paths)
        self.agents = tuple(agents)
        self.columns = parse_column_mapping(columns)
        if unknown := [agent for agent in self.agents if agent not in AGENTS]:
            raise InvalidInputError(
                f"There is no agent {unknown[0]}.", f"Known: {', '.join(AGENTS)}."
            )
        if all_projects and self.from_paths:
            raise InvalidInputError("Give --all-projects or --from, not both.")
        self.all_projects = all_projects
        self.scanned_files: dict[Path, Any] = {}
        """The scan of each log file. The sources fill it, and the index stores it."""
        self._author = author
        self._registry: SchemaRegistry | None = None

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_registry": None}

    @classmethod
    def from_directory(
        cls,
        start: Path | str,
        author: str | None = None,
        *,
        from_paths: Iterable[Path | str] = (),
        agents: Iterable[str] = (),
        columns: Mapping[str, str] | str = "",
        all_projects: bool = False,
    ) -> Project:
        """Return the project that contains the directory `start`."""
        if not (start := Path(start)).is_dir():
            raise NotFoundError(f"{start} is not a directory.")
        return cls(
            find_project(start),
            author=author,
            from_paths=from_paths,
            agents=agents,
            columns=columns,
            all_projects=all_projects,
        )

    def with_source_path(self, path: Path) -> Project:
        """Return a copy that lists the conversations in the file or directory `path`."""
        return Project(
            self.directory,
            self.user_directories,
            self._author,
            from_paths=[path],
            agents=self.agents,
            columns=self.columns,
        )

    def with_scope(self, directory: Path | None, *, all_projects: bool = False) -> Project:
        """Return the project at `directory` with the same author, agents and `scanned_files`."""
        project = Project(
            directory,
            self.user_directories,
            self.author,
            agents=self.agents,
            all_projects=all_projects,
        )
        project.scanned_files = self.scanned_files
        return project

    def register_directory(self) -> None:
        """Record that the user annotates here, so that `all_projects` finds this project."""
        path = self.user_directories.state / "projects" / self.storage_key
        if self.directory and files.read_file(path).data != bytes(self.directory):
            write_private_file(path, bytes(self.directory))

    def list_registered_directories(self) -> list[Path]:
        """Return the directory of each project in which the user has saved a note."""
        entries = files.list_directory(self.user_directories.state / "projects")
        return [
            Path(os.fsdecode(files.read_file(Path(entry.path)).data))
            for entry in entries
            if entry.name[0] != "."
        ]

    @property
    def is_filtered(self) -> bool:
        return bool(self.from_paths or self.agents)

    def is_agent_enabled(self, agent: str) -> bool:
        """Return whether `agent` is listed. The `agents` setting does not filter `from_paths`."""
        enabled = self.agents or (() if self.from_paths else self.settings.agents)
        return not enabled or agent in enabled

    def with_directory(self, directory: Path | None, workspace_id: str | None = None) -> Project:
        """Return the same user's project at `directory`, or the one with `workspace_id`."""
        if directory == self.directory and workspace_id is None:
            return self
        project = Project(directory, self.user_directories, self._author)
        if workspace_id is not None:
            project.workspace_id = workspace_id
        return project

    @cached_property
    def workspace(self) -> Path:
        """The `.jp` directory, which holds the shared notes and schemas that git tracks."""
        if self.directory is None:
            raise NotFoundError(
                "This conversation is in no project.",
                "Name it from the project that it belongs to.",
            )
        return self.directory / ".jp"

    @property
    def roots(self) -> list[Path]:
        """The project's directory, and the same directory in each other git worktree."""
        if self.directory is None or (git_root := find_git_root(self.directory)) is None:
            return [self.directory] if self.directory else []
        others = (root / self.directory.relative_to(git_root) for root in list_worktrees(git_root))
        return list(dict.fromkeys([self.directory, *others]))

    @cached_property
    def settings(self) -> Settings:
        return load_settings(self.user_directories.settings_file)

    @cached_property
    def author(self) -> str:
        return self._author or get_default_author(self.settings, self.directory)

    @cached_property
    def workspace_id(self) -> str | None:
        """The ID in `.jp/.id`, which is the same in every clone."""
        data = files.read_file(self.workspace / ".id").data if self.directory else b""
        lines = data.decode("utf-8-sig", errors="replace").strip().splitlines()
        return lines[-1].strip() if lines else None

    @cached_property
    def storage_key(self) -> str:
        """The project's name under the user's directories. All its clones have the same one."""
        name = f"{self.user_directories.jp_data}\n{self.workspace_id or self.directory}"
        return compute_hashed_id(name.encode(errors="surrogateescape"))

    @property
    def journal_directory(self) -> Path:
        """The directory with a subdirectory for each conversation that the user annotated."""
        return self.user_directories.data / "journal" / self.storage_key

    def get_schema_registry(self) -> SchemaRegistry:
        """Return the current schemas. The registry is reused while their files are unchanged."""
        if self._registry is None or not self._registry.is_current():
            self._registry = SchemaRegistry(self.directory)
        return self._registry

    def build_redaction_policy(
        self, redact: bool | Iterable[str] = True, *, keep_removed: bool = False
    ) -> RedactionPolicy:
        """Return the policy of the `redact` setting. `redact` turns it off, or adds patterns."""
        extra = [] if isinstance(redact, bool) else [redact] if isinstance(redact, str) else redact
        return RedactionPolicy(redact is not False, (*self.settings.redact, *extra), keep_removed)

    def get_configured_schema(self, key: Literal["schema", "conversation_schema"]) -> Schema:
        """Return the schema named by the setting `key`.

        The setting is validated here and not on loading, since only some projects may have the
        schema.
        """
        try:
            return self.get_schema_registry().resolve_for_writing(getattr(self.settings, key))
        except NotFoundError as cause:
            reason = f"{cause.message} {cause.hint}".rstrip(". ")
            raise build_setting_error(self.user_directories.settings_file, key, reason) from None
