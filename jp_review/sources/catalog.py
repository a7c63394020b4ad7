"""Listing a project's conversations in every format, and resolving a name to one of them."""

import os
import re
import shutil
from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from jp_review.anchors.links import extract_conversation_name
from jp_review.core import files
from jp_review.core.errors import InvalidInputError, NotFoundError, ReviewError
from jp_review.core.text import format_single_line
from jp_review.project import Project
from jp_review.sources.base import (
    KNOWN_FORMATS,
    LOCAL_COPY_MARKER,
    ProjectSource,
    Source,
    SourceFormat,
)
from jp_review.sources.jp.directories import EVENTS_FILE
from jp_review.sources.jp.format import JpFormat
from jp_review.sources.log_directories import list_all_log_directories
from jp_review.sources.name_index import ConversationNameIndex, ListedSources, sort_by_last_activity
lazy from jp_review.sources.all_projects import AllProjectsFormat
lazy from jp_review.sources.logs.format import LogFormat

_MAX_LISTED_MATCHES = 10
_PATH_SCAN_LIMIT = 20
_FILE_NAME = re.compile(r"(?!jp://|~)(?:[^/\0]{0,100}/){0,30}[^/\0]{1,200}\.\w{2,6}")


def iterate_formats(project: Project) -> Iterator[SourceFormat]:
    """Yield the enabled formats. JP's is first, so opening its conversations loads no reader."""
    if project.all_projects:
        yield _get_all_projects_format(project)
        return
    if project.is_agent_enabled("jp"):
        yield _get_jp_format(project)
    if project.directory is not None:
        yield _get_log_format(project)


_get_jp_format = lru_cache(maxsize=8)(JpFormat)


@lru_cache(maxsize=8)
def _get_log_format(project: Project) -> SourceFormat:
    return LogFormat(project)


@lru_cache(maxsize=2)
def _get_all_projects_format(project: Project) -> SourceFormat:
    return AllProjectsFormat(project)


def describe_scope(project: Project) -> str:
    """Return what a listing and its messages depend on, besides `list_input_paths`."""
    directories = [] if project.from_paths else list_all_log_directories(project)
    return ascii(
        (
            project.roots,
            project.settings.agents,
            project.user_directories,
            directories,
            files.format_path(project.workspace),
        )
    )


def list_input_paths(project: Project, sources: Collection[Source]) -> list[str]:
    """Return the paths on which the last listing, its `sources` and their notes depend."""
    paths = {*source_format.list_input_paths() for source_format in iterate_formats(project)}
    for owner in {project, *(source.project for source in sources)}:
        trees = [owner.journal_directory, *_get_jp_format(owner).list_watched_paths()]
        paths |= {*files.iter_tree(tree) for tree in trees if str(tree) not in paths}
    paths.add(str(project.user_directories.jp_data / "workspace"))
    return list(paths.union(*(source.list_input_files() for source in sources)))


def list_conversations(project: Project, newest: int | None = None) -> list[Source]:
    """Return the project's conversations; with `newest`, at most that many for each format."""
    return [
        *_list_format_conversations(source_format, newest)
        for source_format in iterate_formats(project)
    ]


def _list_format_conversations(
    source_format: SourceFormat, newest: int | None = None
) -> list[Source]:
    """Return the conversations in the project's `from_paths` if it has any, else discover them."""
    paths = source_format.project.from_paths
    for path in paths:
        _require_supported_path(source_format.project, path)
    return (
        source_format.load_paths(paths, newest)
        if paths
        else source_format.discover_conversations(newest)
    )


def _require_supported_path(project: Project, path: Path) -> None:
    """Raise unless `path` is a directory, a supported file or a deleted log with a snapshot."""
    if path.is_dir() or (path.is_file() and _get_jp_format(project).supports_file(path)):
        return
    if not path.exists():
        if not _get_log_format(project).load_paths([path]):
            raise NotFoundError(f"{path} does not exist.")
    elif not path.is_file():
        raise InvalidInputError(f"{path} is not a regular file.", "Save it to a file first.")
    elif not _get_log_format(project).supports_file(path):
        raise InvalidInputError(f"{path} is not a transcript that we know.", KNOWN_FORMATS)


def list_problems(project: Project) -> list[str]:
    """Return a message for each file or row that the last listing skipped."""
    return [*source_format.list_problems() for source_format in iterate_formats(project)]


def list_replaced(project: Project) -> list[Source]:
    """Return the annotated runs that the files of the last listing no longer have."""
    return [*source_format.list_replaced() for source_format in iterate_formats(project)]


def list_note_sources(project: Project) -> list[Source]:
    """Return every source that can hold notes: the project, its conversations, the absent ones."""
    existing = list_conversations(project)
    return [*list_project_sources(project), *existing, *list_absent_sources(project, existing)]


def list_project_sources(project: Project) -> list[Source]:
    """Return the source of the project's own notes, unless only some conversations are listed."""
    return [] if project.is_filtered else [ProjectSource(project)]


def list_absent_sources(project: Project, existing: list[Source]) -> list[Source]:
    """Return the conversations that have a journal but are not in `existing`.

    Git may restore these. Conversations that JP has deleted are excluded.
    """
    orphans = _list_orphaned_journals(project, existing)
    return [Source(project, path.name) for path in orphans if not _is_deleted(project, path)]


def drop_deleted_journals(project: Project) -> None:
    """Delete the journals of the conversations that JP has deleted."""
    for path in _list_orphaned_journals(project, None):
        if _is_deleted(project, path):
            shutil.rmtree(path, ignore_errors=True)


def _list_orphaned_journals(project: Project, existing: list[Source] | None) -> list[Path]:
    """Return the journal directories of no source in `existing`, by default JP's conversations."""
    if project.from_paths or not project.directory or not project.is_agent_enabled("jp"):
        return []
    if existing is None:
        existing = _get_jp_format(project).discover_conversations()
    existing_ids = {"project", *(source.id for source in existing)}
    entries = files.list_directory(project.journal_directory)
    return [
        Path(entry.path) for entry in entries if entry.name not in existing_ids and entry.is_dir()
    ]


def _is_deleted(project: Project, journal_directory: Path) -> bool:
    """Return whether JP deleted the conversation of `journal_directory`.

    Git never deletes a user-local copy, so if one existed and is gone, no checkout removed it.
    """
    had_local_copy = (journal_directory / LOCAL_COPY_MARKER).exists()
    return had_local_copy and any(
        source_format.has_deleted(journal_directory.name)
        for source_format in iterate_formats(project)
    )


def open_conversation(
    project: Project,
    name: str | Path,
    name_indexes: dict[SourceFormat, ConversationNameIndex] | None = None,
) -> Source:
    """Return the conversation that `name` identifies.

    Args:
        project: The project to search.
        name: An ID or ID prefix, a link, a path, `last`, or a unique substring of a title.
        name_indexes: A cache that this call fills. Pass the same dict to list the project once.

    Raises:
        NotFoundError: No conversation matches.
        InvalidInputError: Several match, or `name` is the path of an unsupported file.
    """
    if isinstance(name, Path):
        return _open_path(project, name)
    conversation_id = extract_conversation_name(name)
    for source_format in () if project.from_paths else iterate_formats(project):
        if source := source_format.find_conversation(conversation_id):
            return source
    path_error: ReviewError | None = None
    if name != "last" and _is_possible_path(name):
        try:
            return _open_path(project, Path(name))
        except ReviewError as cause:
            # A title can look like a path, or be the name of some other file.
            path_error = cause if _is_existing_path(name) or name.startswith(("/", "./")) else None
    existing: list[Source] = []
    name_indexes = {} if name_indexes is None else name_indexes
    # The first format with a match wins, so other agents' logs never make a JP name ambiguous.
    for source_format in iterate_formats(project):
        if source_format not in name_indexes:
            name_indexes[source_format] = ConversationNameIndex(
                _list_format_conversations(source_format)
            )
        index = name_indexes[source_format]
        unlisted = (
            [] if index.has_id(conversation_id) else source_format.find_unlisted(conversation_id)
        )
        if matches := sort_by_last_activity(unlisted) or index.find_matches(name):
            return _require_single_match(matches, f"match “{format_single_line(name, 80)}”")
        existing += index.sources
    for source in list_absent_sources(project, existing):
        if source.matches_id(conversation_id):
            return source
    raise path_error or NotFoundError(
        f"No conversation matches “{format_single_line(name, 80)}”.",
        "`jp-review conversations` lists them.",
    )


def resolve_start_target(project: Project, name: str | None) -> tuple[Project, Source | None]:
    """Return the project and the conversation that the app starts with.

    The conversation is None if `name` is None or a path with several top-level conversations.
    """
    if name is not None and name != "last" and _is_existing_path(name):
        path_project = project.with_source_path(Path(name))
        with suppress(ReviewError):
            top_level = _filter_top_level(list_conversations(path_project, newest=_PATH_SCAN_LIMIT))
            if len(top_level) > 1:
                return path_project, None
            if top_level:
                return top_level[0].project, top_level[0].copy_without_cache()
    source = None if name is None else open_conversation(project, name)
    return source.project if source else project, source


def _is_existing_path(name: str) -> bool:
    """Return whether the path `name` exists. `name` may be a title that is no valid path."""
    return os.path.exists(name)  # noqa: PTH110 - unlike Path's, it never raises


def _is_possible_path(name: str) -> bool:
    """Return whether to try `name` as a path, possibly that of a deleted log with a snapshot."""
    if _is_existing_path(name):
        return os.sep in name or Path(name).is_file() or Path(name, EVENTS_FILE).is_file()
    return _FILE_NAME.fullmatch(name) is not None


def _require_single_match(matches: ListedSources, predicate: str, advice: str = "") -> Source:
    """Return the only match, or raise "N conversations `predicate`" with a list and `advice`."""
    if len(matches) > 1:
        rows = [f"  {info.id}  {format_single_line(info.title)}" for info, _ in matches]
        hint = "\n".join([*rows[:_MAX_LISTED_MATCHES], advice]).rstrip()
        raise InvalidInputError(f"{len(matches):,} conversations {predicate}:", hint)
    return matches[0][1].copy_without_cache()


def _filter_top_level(sources: list[Source]) -> list[Source]:
    """Return the `sources` whose parent is not among them."""
    ids = {source.id for source in sources}
    return [source for source in sources if source.read_info().parent not in ids]


def _open_path(project: Project, path: Path) -> Source:
    """Return the only top-level conversation in the file or directory `path`."""
    path = path.expanduser().resolve()
    _require_supported_path(project, path)
    for source_format in iterate_formats(project):
        if sources := _filter_top_level(source_format.load_paths([path])):
            advice = "Give the path to --from, and name one of them."
            return _require_single_match(sort_by_last_activity(sources), f"are in {path}", advice)
    raise NotFoundError(f"{path} holds no conversation.", KNOWN_FORMATS)
