"""The model of the conversation list: its rows, filter, sort order and navigation history."""

from collections.abc import Generator
from contextlib import closing
from pathlib import PurePath

from jp_review.core.errors import ReviewError
from jp_review.core.matching import filter_fuzzy
from jp_review.core.text import truncate_messages
from jp_review.services.conversation_details import (
    LabelColumn,
    RowDetails,
    build_row_details,
    list_label_columns,
)
from jp_review.services.conversations import list_conversations
from jp_review.services.types import ConversationInfo, FileChanges, Source
from jp_review.tui.context import AppContext
from jp_review.tui.screens.conversation_list.sorting import DEFAULT_SORT_ORDER, build_sort_keys
lazy from jp_review.services.note_transfer import describe_replaced_runs
lazy from jp_review.services.types import IndexedConversation

_FIRST_PAINT_ROW_COUNT = 60
_EMPTY_DETAILS = RowDetails()


class ConversationListState:
    """The list's data. Slow methods run in a worker thread while the screen shows partial data."""

    def __init__(self, context: AppContext) -> None:
        self._context = context
        self.infos: list[ConversationInfo] = []
        self.details: dict[str, RowDetails] = {}
        self.label_columns: tuple[LabelColumn, ...] = ()
        self.filter_text = ""
        self.filter_hint = ""
        """An error or a hint about `filter_text`, as of the last `list_matching`."""
        self.sort_order = DEFAULT_SORT_ORDER
        self.only_unjudged = False
        self.last_opened_id: str | None = None
        self.problems: list[str] = []
        self._sources: dict[str, Source] = {}
        self._conversations: dict[str, IndexedConversation] = {}
        self._history: list[str] = []

    def handle_file_changes(self, changes: FileChanges) -> None:
        """Mark the list, and the conversations in `changes` with their parents, as stale."""
        changed = (self._conversations.get(name) for name in changes.conversation_ids)
        ids = {*changes.conversation_ids, *(c.info.parent for c in changed if c and c.info.parent)}
        self._context.invalidate_index(None if changes.affects_all else ids, needs_listing=True)

    def mark_visited(self, conversation_id: str | None) -> None:
        """Remember `conversation_id` as the last opened, and mark its details as stale."""
        self._context.invalidate_index([conversation_id], needs_listing=False)
        self.last_opened_id = conversation_id

    def open_source(self, conversation_id: str) -> Source:
        """Return an uncached source for `conversation_id`, and clear the navigation history."""
        self._history = []
        return self._sources[conversation_id].copy_without_cache()

    def list_newest(self) -> None:
        """List only the most recent conversations, enough for the first paint."""
        conversations, problems = list_conversations(self._context.project, _FIRST_PAINT_ROW_COUNT)
        self._sources |= {info.id: source for info, source in conversations}
        self.infos, self.problems = (
            [info for info, _ in conversations],
            truncate_messages(problems, 2),
        )

    def refresh_list(self) -> None:
        """List all conversations."""
        project, index = self._context.project, self._context.index
        conversations = {
            c.info.id: c for c in index.list_conversations() if c.listed.is_conversation
        }
        if project is self._context.project and conversations != self._conversations:
            replaced = (
                describe_replaced_runs(project, with_commands=False) if project.from_paths else []
            )
            self.problems = truncate_messages(index.problems, 2) + truncate_messages(replaced, 2)
            self.label_columns = list_label_columns(conversations.values())
        if project is self._context.project and project.directory:
            self._sources |= {
                name: conversation.source for name, conversation in conversations.items()
            }
            self._conversations, self.infos = (
                conversations,
                [c.info for c in conversations.values()],
            )

    def get_project_name(self, info: ConversationInfo) -> str:
        return PurePath(self._sources[info.id].project.directory or "").name

    def get_details(self, info: ConversationInfo) -> RowDetails:
        """Return the cached details of `info`, or empty details if they are not loaded."""
        return self.details.get(info.id, _EMPTY_DETAILS)

    def list_stale_ids(self) -> list[str]:
        """Return the IDs of the conversations whose details are missing or stale."""
        return [
            name
            for name, conversation in self._conversations.items()
            if self.details.get(name, _EMPTY_DETAILS).conversation is not conversation
            or self.details[name].schema != self._context.conversation_schema_name
        ]

    def iter_loaded_details(self, conversation_ids: list[str]) -> Generator[RowDetails]:
        """Load the details of `conversation_ids` in order, and yield each."""
        conversations = list(filter(None, map(self._conversations.get, conversation_ids)))
        with closing(
            self._context.index.iter_updated(conversations, ("summary", "entries", "notes"))
        ) as updated:
            for conversation in updated:
                try:
                    details = build_row_details(
                        conversation, self._context.project, self._context.conversation_schema_name
                    )
                except ReviewError as error:
                    details = RowDetails(error=error.message)
                self.details[conversation.info.id] = details
                yield details

    def is_judged(self, conversation_id: str) -> bool:
        """Return whether the user has a verdict on it. False until its details are loaded."""
        return conversation_id in self.details and self.details[conversation_id].verdict is not None

    def list_matching(self) -> list[ConversationInfo]:
        """Return the conversations that match `filter_text`, sorted; none if it is invalid."""
        key = (
            build_sort_keys(list(self.details.values())).get(self.sort_order)
            or build_sort_keys([])[DEFAULT_SORT_ORDER]
        )
        ordered = sorted(self.infos, key=lambda info: key(info, self.get_details(info)))
        self.filter_hint = ""
        try:
            return self._filter_rows(ordered) if self.filter_text else ordered
        except ReviewError as error:
            self.filter_hint = error.message
            return []

    def _filter_rows(self, infos: list[ConversationInfo]) -> list[ConversationInfo]:
        """Return the `infos` that match, without those that the terms need indexed first."""
        loaded = {info.id: c for info in infos if (c := self.get_details(info).conversation)}
        terms = self._context.index.parse_filter(
            self.filter_text, is_blind=self._context.is_blind, conversations=list(loaded.values())
        )
        self.filter_hint = " ".join(terms.hints)
        known = loaded if terms.parts else self._conversations | loaded
        matching = [
            info
            for info in infos
            if info.id in known and terms.matches_conversation(known[info.id])
        ]
        if matching or not terms.has_only_words:
            return matching
        return filter_fuzzy(self.filter_text, infos, lambda info: f"{info.title} {info.id}")

    def list_visible(self) -> list[ConversationInfo]:
        """Return the matching conversations, without the judged ones if `only_unjudged` is set."""
        return [
            i for i in self.list_matching() if not (self.only_unjudged and self.is_judged(i.id))
        ]

    def find_adjacent_source(self, conversation_id: str | None, step: int) -> Source | None:
        """Return the readable conversation after (`step` = 1) or before (-1) `conversation_id`.

        With `only_unjudged`, the search wraps around, and stepping back follows the navigation
        history, which includes conversations that have since been judged.
        """
        if step < 0 and self.only_unjudged and self._history:
            return self._sources[self._history.pop()].copy_without_cache()
        self.refresh_list()
        ids = [info.id for info in self.list_matching()][::step]
        current_index = ids.index(conversation_id) if conversation_id in ids else -1
        candidates = ids[current_index + 1 :] + (
            ids[: max(0, current_index)] if self.only_unjudged else []
        )
        next_id = next(filter(self._should_visit, candidates), None)
        if next_id is None:
            return None
        if step > 0 and conversation_id in self._sources:
            self._history.append(conversation_id)
        return self._sources[next_id].copy_without_cache()

    def _should_visit(self, conversation_id: str) -> bool:
        """Return whether `conversation_id` is readable and, with `only_unjudged`, unjudged."""
        if self.only_unjudged:
            return not any(
                row.error or row.verdict
                for row in list(self.iter_loaded_details([conversation_id]))
            )
        return not self.details.get(conversation_id, _EMPTY_DETAILS).error
