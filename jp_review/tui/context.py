"""App-wide state, which the app passes to screens and screens pass to widgets."""

import threading
from collections.abc import Callable, Collection
from functools import cached_property
from typing import Protocol

from jp_review.project import Project
from jp_review.schemas.schema import Schema
from jp_review.services.types import Source
from jp_review.tui.keys.keymap import Keymap
from jp_review.tui.notes.undo import UndoLog
lazy from jp_review.anchors.cross_references import CrossReference
lazy from jp_review.reports.summary.builder import SummaryBuilder
lazy from jp_review.services.live_index import LiveIndex


class ScreenRouter(Protocol):
    """Navigation between screens. Each method returns once the new screen can receive keys."""

    async def show_conversation(self, source: Source, link: str | None = None) -> None:
        """Push a screen that shows the conversation `source`, at `link` if that is given."""

    async def show_citation(
        self, source: Source, note_key: str, cited: Source, reference: CrossReference
    ) -> None:
        """Show the note `note_key` of `source` beside its evidence `reference` in `cited`."""

    def toggle_all_projects(self) -> None:
        """Switch `AppContext.project` between the user's project and all of them."""

    async def show_notes(
        self,
        source: Source | None = None,
        cases: Collection[tuple[str | None, str]] | None = None,
        title: str = "All conversations",
    ) -> None:
        """Push a list of the notes of `source`, or of all conversations if it is None.

        `cases` restricts the list to these (conversation ID, note ID) pairs.
        """

    async def judge_conversations(self, conversation_ids: Collection[str]) -> None:
        """Prompt for a model, and run it as a judge in the background."""

    async def show_summary(
        self, builder: SummaryBuilder, go_to_entry: Callable[[int], None]
    ) -> None:
        """Push the summary of `builder`. `go_to_entry` receives an entry index."""


class AppContext:
    def __init__(self, project: Project, screens: ScreenRouter, *, is_demo: bool = False) -> None:
        self.project, self.screens = project, screens
        self.settings = project.settings
        self.keymap = Keymap(self.settings.keys, project.user_directories.settings_file)
        self.undo_log = UndoLog()
        self.chosen_schema: str | None = None
        self.is_blind = False
        self.tag_counts: dict[str, int] = {}
        self.tag_count_thread: threading.Thread | None = None
        self._is_demo = is_demo

    @cached_property
    def index(self) -> LiveIndex:
        """It is created on first use, so that the first paint does not wait for it."""
        return LiveIndex(self.project)

    def set_project(self, project: Project) -> None:
        """Replace `project`, and discard the index and tag counts of the previous one."""
        self.project, self.tag_counts = project, {}
        vars(self).pop("index", None)

    def invalidate_index(
        self, conversation_ids: Collection[str | None] | None, *, needs_listing: bool
    ) -> None:
        """Mark `conversation_ids` (None: all) as stale, if the index has been created."""
        if "index" in vars(self):
            self.index.invalidate_conversations(conversation_ids, needs_listing=needs_listing)

    @property
    def shows_tips(self) -> bool:
        """Whether to show tips: true in the demo, until the first change to a note."""
        return self._is_demo and self.undo_log.is_empty

    @property
    def conversation_schema_name(self) -> str:
        """The schema of verdicts on whole conversations: the chosen one, else the setting."""
        return self.chosen_schema or self.settings.conversation_schema

    def resolve_conversation_schema(self, project: Project) -> Schema:
        """Like `resolve_default_schema`, but for a verdict on a whole conversation."""
        if self.chosen_schema is None:
            return project.get_configured_schema("conversation_schema")
        return self.resolve_default_schema(project)

    def resolve_default_schema(self, project: Project) -> Schema:
        """Return the schema that the user chose in this run, or else the configured one.

        `project` is that of the note's conversation, which can differ from `self.project`.
        """
        if self.chosen_schema is None:
            return project.get_configured_schema("schema")
        return project.get_schema_registry().resolve_for_writing(self.chosen_schema)
