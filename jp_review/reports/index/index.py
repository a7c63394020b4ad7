"""Lists a project's conversations from the index, which it checks against the files."""

import os
import pickle
import time
import zlib
from collections.abc import Callable, Collection, Generator, Iterable, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from sqlite3 import Connection
from typing import Any, NamedTuple

from jp_review.core import files
from jp_review.core.errors import ReviewError
from jp_review.core.ids import compute_hashed_id
from jp_review.project import Project
from jp_review.reports.index import parts as part_table
from jp_review.reports.index.builder import PartName, describe_settings
from jp_review.reports.index.conversation import IndexedConversation, ListedSource
from jp_review.sources import catalog
from jp_review.sources.base import Source
from jp_review.user.index_database import IndexDatabase
lazy from jp_review.store.loader import has_note_files
lazy from jp_review.store.replaced_runs import list_replaced_runs

type Progress = Callable[[int, int], None]
"""Called with the number of conversations that are done, and their total."""


class _Listing(NamedTuple):
    """The result of an update. It holds while the scope, `paths` and the parts are unchanged."""

    scope: str
    paths: list[str]
    file_signatures: bytes
    part_inputs: list[tuple[str | None, bytes]]
    sources: list[ListedSource]
    problems: list[str]
    replaced_runs: list[str]


class Index:
    """The conversations of `project` in the user's index, or in one that `is_temporary`."""

    def __init__(
        self, project: Project, progress: Progress | None = None, *, is_temporary: bool = False
    ) -> None:
        self.project, self._progress = project, progress
        self.database = IndexDatabase(None if is_temporary else project.user_directories.cache)
        self.problems: list[str] = []
        """A message for each file or row that the last listing skipped."""
        self.replaced_runs: list[str] = []
        """A message for each annotated run that its file no longer has, once notes are indexed."""
        self.get_project = cache(lambda path: project.with_directory(Path(path) if path else None))
        self._sources: dict[str, Source] = {}
        self.conversations_by_id: dict[str | None, IndexedConversation] = {}

    def iter_conversations(self, *parts: PartName) -> Generator[IndexedConversation]:
        """Yield every source that can hold notes, each once its `parts` are current."""
        started, name = time.time_ns(), f"{sorted(set(parts))}"
        scope = catalog.describe_scope(self.project) + describe_settings(self.project)
        self._delete_missing_files()
        if (conversations := self._restore_listing(name, scope, parts)) is not None:
            yield from conversations
            return
        conversations = self.list_conversations()
        yield from self.update_conversations(conversations, parts)
        runs = list_replaced_runs(catalog.list_replaced(self.project)) if "notes" in parts else ()
        self.replaced_runs = [run.format_summary_with_commands() for run in runs]
        paths = catalog.list_input_paths(self.project, self._sources.values())
        inputs = part_table.load_summaries(self.database, conversations, parts)
        paths += {*part_table.split_paths(other_files) for _, other_files in inputs}
        signatures = files.read_signatures(paths, started)
        if signatures and all(signature for signature, _ in inputs):
            sources = [conversation.listed for conversation in conversations]
            messages = self.problems, self.replaced_runs
            self._store_value(name, _Listing(scope, paths, signatures, inputs, sources, *messages))

    def _restore_listing(
        self, name: str, scope: str, parts: Collection[PartName]
    ) -> list[IndexedConversation] | None:
        """Adopt the stored listing `name`, and return its conversations; None if it is outdated."""
        listing: _Listing | None = self._load_value(name)
        if not listing or listing.scope != scope:
            return None
        if listing.file_signatures != files.read_signatures(listing.paths):
            return None
        conversations = [IndexedConversation(self, listed) for listed in listing.sources]
        if part_table.load_summaries(self.database, conversations, parts) != listing.part_inputs:
            return None
        self.conversations_by_id = {conversation.id: conversation for conversation in conversations}
        self.problems, self.replaced_runs = listing.problems, listing.replaced_runs
        return conversations

    def list_conversations(self) -> list[IndexedConversation]:
        """List the project's files again, and delete from the index what they no longer have."""
        project, scans = self.project, self.project.scanned_files
        stored_scans = None if self._sources else self._load_value("scans") or {}
        scans |= (stored_scans or {}) | scans
        self._delete_missing_files()
        existing = catalog.list_conversations(project)
        conversations = [
            *(
                self.get_conversation(source, is_conversation=False)
                for source in catalog.list_project_sources(project)
            ),
            *map(self.get_conversation, existing),
            *(
                self.get_conversation(source, is_conversation=False)
                for source in catalog.list_absent_sources(project, existing)
            ),
        ]
        self._sources = {
            conversation.listed.key: conversation.source for conversation in conversations
        }
        self.conversations_by_id = {conversation.id: conversation for conversation in conversations}
        self.problems = catalog.list_problems(project)
        current_scans = {path: scan for path, scan in scans.copy().items() if path.exists()}
        paths = {
            *map(str, current_scans),
            *(conversation.info.path or "" for conversation in conversations),
        }

        def update_tables(database: Connection) -> None:
            part_table.register_files(database, filter(os.path.exists, paths))
            scopes = {_get_scope_key(project), *(key.partition("/")[0] for key in self._sources)}
            for scope_key in () if project.agents else scopes:
                if project.all_projects or scope_key == _get_scope_key(project):
                    keys = [key for key in self._sources if key.startswith(scope_key)]
                    part_table.delete_other_parts(database, scope_key, keys)

        self.database.run_transaction(update_tables, writes=True)
        if stored_scans not in (None, current_scans):
            self._store_value("scans", current_scans)
        return conversations

    def get_conversation(
        self, source: Source, *, is_conversation: bool = True
    ) -> IndexedConversation:
        """Return `source` as a conversation whose parts are checked when they are first read."""
        directory = source.project.directory
        scope_key = _get_scope_key(self.project if self.project.from_paths else source.project)
        listed = ListedSource(
            f"{scope_key}/{source.key}", source.id, source.read_info(), source.read_labels(),
            has_note_files(source), is_conversation, str(directory) if directory else None,
        )  # fmt: skip
        conversation = self.conversations_by_id[source.id] = IndexedConversation(
            self, listed, source
        )
        return conversation

    def find_source(self, key: str) -> Source:
        """Return the listed source with `key`. One that has just been deleted has no entries."""
        if not self._sources:
            self.list_conversations()
        return self._sources.get(key) or Source(self.project, Path(key).name)

    def find_subagent(self, parent: IndexedConversation, name: str) -> IndexedConversation | None:
        """Return the subagent `name` of `parent`, listed or not; None if its log is missing."""
        with suppress(ReviewError):
            return self.conversations_by_id.get(name) or self.get_conversation(
                parent.source.open_subagent(name)
            )
        return None

    def update_part(self, conversation: IndexedConversation, part: PartName) -> None:
        """Check `part` against the files again, and build it if it is outdated or missing."""
        conversation.summaries.pop(part, None)
        list(part_table.iter_updated(self.database, self.project, [conversation], [part]))

    def update_conversations(
        self, conversations: Sequence[IndexedConversation], parts: Collection[PartName]
    ) -> Generator[IndexedConversation]:
        """Yield `conversations` in order, each once its `parts` are current."""
        updated = part_table.iter_updated(self.database, self.project, conversations, parts)
        for done_count, conversation in enumerate(updated, 1):
            yield conversation
            if self._progress:
                self._progress(done_count, len(conversations))

    def _delete_missing_files(self) -> None:
        """Delete whatever came from a file that no longer exists, in every project."""
        rows = self.database.run_transaction(
            lambda db: db.execute("SELECT path FROM files").fetchall()
        )

        def delete_rows(database: Connection) -> None:
            for table in ("parts", "files"):
                database.executemany(f"DELETE FROM {table} WHERE path = ?", missing)
            database.execute("DELETE FROM listings")

        if missing := [row for row in rows if not os.access(row[0], os.F_OK)]:
            self.database.run_transaction(delete_rows, writes=True)
            self.database.truncate_log()

    def _build_listing_key(self, name: str) -> str:
        """Return the key in the table `listings` of the value `name` for this scope."""
        return (
            f"{_get_scope_key(self.project)} {self.project.agents} {self.project.all_projects} "
            f"{name}"
        )

    def _load_value(self, name: str) -> Any:
        """Return what `_store_value` stored as `name` for this project and scope, or None."""

        def load_row(database: Connection) -> object:
            row = database.execute(
                "SELECT value FROM listings WHERE key = ?", [self._build_listing_key(name)]
            ).fetchone()
            return row and pickle.loads(zlib.decompress(row[0]))

        return self.database.run_transaction(load_row)

    def _store_value(self, name: str, value: object) -> None:
        """Pickle `value` into the table `listings`, as `name` for this scope."""
        row = self._build_listing_key(name), zlib.compress(pickle.dumps(value), 1)
        self.database.run_transaction(
            lambda db: db.execute("REPLACE INTO listings VALUES (?, ?)", row), writes=True
        )
        self.database.truncate_log()


@cache
def _hash_scope(*values: Iterable[object] | Path | None) -> str:
    return compute_hashed_id(ascii(values).encode())


def _get_scope_key(project: Project) -> str:
    """Return the prefix of the keys of `project`: notes and copied history depend on both paths."""
    return _hash_scope(project.directory, project.from_paths, project.columns)
