"""The filterable list of a conversation's notes, beside the transcript."""

from collections import Counter
from collections.abc import Awaitable, Callable, Iterator
from typing import ClassVar

from textual.containers import Vertical
from textual.widget import Widget

from jp_review.core.errors import ReviewError
from jp_review.layout.text.runs import Run
from jp_review.notes.conversation_state import describe_subject
from jp_review.services.types import Source
from jp_review.transcript.transcript import Transcript
from jp_review.tui.keys import bindings
from jp_review.tui.notes.items import (
    FILTER_PLACEHOLDER,
    LISTED_STATUSES,
    NoteItem,
    iter_verdict_counts,
)
from jp_review.tui.widgets.canvas import Caption
from jp_review.tui.widgets.host import Host, build_filter_question
from jp_review.tui.widgets.row_list import RowList
lazy from jp_review.services.types import IndexedConversation


class NotesPanel(Vertical):
    BINDINGS: ClassVar = list(bindings.PANEL)

    def __init__(
        self,
        host: Host,
        get_source: Callable[[], Source],
        on_select: Callable[[NoteItem], Awaitable[None]],
        on_move: Callable[[NoteItem], None],
    ) -> None:
        super().__init__()
        self._host, self._get_source = host, get_source
        self._conversation: IndexedConversation | None = None
        self.list = RowList[NoteItem](self._render_item, on_select, on_move=on_move, gap=1)
        self.list.has_highlight = False
        self.filter_text = ""
        self._heading = Caption(("Notes", "title"), limit=4)
        self._items: list[NoteItem] = []
        self._transcript: Transcript | None = None
        self._focused_key: str | None = None

    def compose(self) -> Iterator[Widget]:
        yield from (self._heading, self.list)

    def _render_item(self, item: NoteItem, width: int) -> list[list[Run]]:
        return item.render_rows(
            width, describe_subject(item.note, self._transcript) if self._transcript else ""
        )

    def set_items(
        self, items: list[NoteItem], transcript: Transcript, focused_key: str | None = None
    ) -> None:
        """Replace the notes, and apply the current filter to them."""
        self._conversation = None
        self._items, self._transcript, self._focused_key = items, transcript, focused_key
        self.set_filter(self.filter_text)

    def set_filter(self, text: str) -> None:
        """List the items that match the filter `text`, and update the counts in the heading."""
        self.filter_text = text
        matches, hint = self._select_items(text)
        label = self._host.context.keymap.get_label
        empty_text = (
            f"No notes yet.\n\nPress `{label('sentence')}` and a label to pick a sentence, "
            f"then a digit for a verdict or `{label('annotate')}` to write."
        )
        self.list.set_items(matches, empty_text=f"No note matches. {hint}" if text else empty_text)
        self.highlight_item(self._focused_key)
        title = ("Notes", "title"), (f"  / {text}" if text else "", "key")
        self._heading.set_pieces(
            *title,
            ("\n" if matches else "", ""),
            *iter_verdict_counts(matches),
            *self._iter_status_counts(),
        )

    def _select_items(self, text: str) -> tuple[list[NoteItem], str]:
        """Return the items that match the filter `text`, and any hint or error about it."""
        listed = [item for item in self._items if item.status in LISTED_STATUSES]
        if not text:
            return listed, ""
        context = self._host.context
        conversation = self._conversation = self._conversation or context.index.get_conversation(
            self._get_source()
        )
        try:
            terms = context.index.parse_filter(
                text, is_blind=context.is_blind, conversations=[conversation]
            )
            return terms.select_notes(
                conversation, self._items if terms.has_status else listed
            ), " ".join(terms.hints)
        except ReviewError as error:
            return [], error.message.replace("`", "'")

    def _iter_status_counts(self) -> Iterator[tuple[str, str]]:
        """Yield (text, role) pieces for the statuses that the verdict counts exclude."""
        statuses = Counter(item.status for item in self._items)
        roles = {"detached": "warning", "set_aside": "warning", "superseded": "faint"}
        for status, role in roles.items():
            if statuses[status]:
                # Non-breaking spaces keep a count on the same row as its status.
                yield f"{statuses[status]:,}_{status}  ".replace("_", "\xa0"), role

    def highlight_item(self, key: str | None) -> None:
        """Highlight the item `key`, or nothing if it is not listed."""
        self._focused_key, rows = key, self.list
        if rows.highlighted_item is None or rows.highlighted_item.key != key:
            indexes = (index for index, item in enumerate(rows.items) if item.key == key)
            index = next(indexes, None) if key else None
            rows.has_highlight = index is not None
            rows.set_items(rows.items, index, rows.empty_text)

    async def action_filter(self) -> None:
        question = build_filter_question(
            self._host.context,
            self.filter_text,
            self.set_filter,
            self.list.action_rows,
            FILTER_PLACEHOLDER,
        )
        await self._host.prompt_for_text(question)
