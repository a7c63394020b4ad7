"""The actions that label, tag and edit the highlighted result."""

from contextlib import suppress
from typing import ClassVar, Protocol

from textual.containers import Vertical

from jp_review.core.errors import ReviewError
from jp_review.notes.changes import Restore
from jp_review.notes.note import Note
from jp_review.schemas.schema import Schema
from jp_review.services.types import Source
from jp_review.transcript.spans import Span
from jp_review.tui.conversation_view.view import ConversationView
from jp_review.tui.dialogs.tagging import TagTarget, prompt_for_tag
from jp_review.tui.dialogs.versions import prompt_for_version
from jp_review.tui.keys import bindings
from jp_review.tui.screens.results.item import (
    ACTIONS_REQUIRING_NOTE,
    ResultItem,
    get_result_disabled_reason,
)
from jp_review.tui.screens.results.label_schemas import LabelSchemas
from jp_review.tui.screens.results.state import ResultListState
from jp_review.tui.widgets.bars import Hint
from jp_review.tui.widgets.host import Host
from jp_review.tui.widgets.messages import StatusMessage
from jp_review.tui.widgets.row_list import RowList

_ACTIONS_BY_BINDING_ID = {"annotate": "write", "tag": "tag", "mark": "mark"} | {
    name: name for name in ACTIONS_REQUIRING_NOTE
}


class ResultsHost(Host, Protocol):
    view: ConversationView
    list_state: ResultListState

    async def load_current_result(self) -> ResultItem | None:
        """Return the highlighted result once the preview shows it, or None if it cannot."""

    def locate_span(self, result: ResultItem) -> Span | None: ...

    def list_visible_tags(self) -> list[str]: ...

    def show_results(self, cursor_result: ResultItem | None = None) -> None: ...

    def reload_sources(self, *sources: Source) -> None: ...


class ResultKeys(Vertical):
    """Wraps only the list, so that its bindings are inactive in the tags and the transcript."""

    BINDINGS: ClassVar = list(bindings.RESULT_ITEM)

    def __init__(self, host: ResultsHost, results: RowList[ResultItem]) -> None:
        super().__init__(results)
        self._host, self._list, self._annotator = host, results, host.view.annotator

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return self.get_disabled_reason(action, parameters) is None

    def get_disabled_reason(self, action: str, parameters: tuple[object, ...]) -> str | None:
        return get_result_disabled_reason(action, self._list.highlighted_item)

    def list_verdict_hints(self) -> list[Hint]:
        with suppress(ReviewError):
            if (result := self._list.highlighted_item) and self.check_action("label", ()):
                return self._annotator.build_verdict_hints(self._get_label_schema(result))
        return []

    def list_enabled_bindings(self) -> list[str]:
        """Return the IDs of the enabled bindings, most useful first."""
        return [
            name for name, action in _ACTIONS_BY_BINDING_ID.items() if self.check_action(action, ())
        ]

    def _get_label_schema(self, result: ResultItem) -> Schema:
        return LabelSchemas(self._host.context).get_schema(result)

    async def action_label(self, digit: int) -> None:
        """Save the verdict for `digit` on the highlighted result, and move to the next result."""
        host = self._host
        if (result := await host.load_current_result()) is None:
            return
        span = host.locate_span(result)
        next_result = next(iter(self._list.items[self._list.index + 1 :]), None)
        if saved := await self._annotator.set_verdict(self._get_label_schema(result), span, digit):
            result.own_notes = result.own_notes | {saved.schema.name: saved}
            host.show_results(next_result or result)
            if next_result is None:
                # Posted through the annotator, so that it replaces the annotator's queued message.
                self._annotator.post_message(
                    StatusMessage(f"Saved: {saved.display_text.verdict} · the last one")
                )

    async def action_write(self) -> None:
        """Open the form on the highlighted result's target, in its label schema."""
        if result := await self._host.load_current_result():
            await self._annotator.annotate_span(
                self._host.locate_span(result), self._get_label_schema(result)
            )

    async def action_choose_schema(self) -> None:
        await self._annotator.action_choose_schema()

    def action_mark(self) -> None:
        """Toggle the mark of the highlighted result, and move down one row."""
        if result := self._list.highlighted_item:
            self._host.list_state.marked ^= {result.identity}
            self._list.action_rows(1)

    async def action_tag(self) -> None:
        """Prompt for a tag for the marked results, or for the highlighted one if none is marked."""
        host, current = self._host, await self._host.load_current_result()
        targets = [
            TagTarget(result.source, result.item.note if result.item else None, result.anchor)
            for result in host.list_state.list_marked_results() or filter(None, [current])
            if (not result.item.get_disabled_reason("tag") if result.item else not result.problem)
        ]

        def handle_tagged(message: str) -> None:
            host.list_state.marked.clear()
            host.reload_sources(*(target.source for target in targets))
            host.show_status(message)

        await prompt_for_tag(host, targets, handle_tagged, host.list_visible_tags())

    async def action_edit(self) -> None:
        result = await self._host.load_current_result()
        if result and result.item and not result.item.is_hidden:
            session = await self._host.load_session(result.source)
            await self._host.open_form(session, session.get_edit_draft(result.item), lambda _: None)

    async def action_delete(self) -> None:
        if (result := await self._host.load_current_result()) and result.item:
            await self._annotator.delete_item(result.item)
            # Clear the highlight, so that a vim-style `dd` does not also delete the next note.
            self._list.has_highlight = False

    async def action_share(self) -> None:
        if (result := await self._host.load_current_result()) and result.item:
            await self._annotator.share_item(result.item)

    async def action_reanchor(self) -> None:
        if await self._host.load_current_result():
            self._host.view.visible = True
            self._annotator.start_reanchor()

    async def action_versions(self) -> None:
        """Prompt for an earlier version of the highlighted note, and restore it."""
        host = self._host
        if (result := await host.load_current_result()) is None or result.item is None:
            return
        note, session = result.item.note, await host.load_session(result.source)

        async def restore_version(version: Note) -> None:
            is_absent = note.status in ("removed", "set_aside")
            change = Restore(note.id, version.record, None if is_absent else note.record)
            await session.save_changes([change], "the restore")
            host.show_status("Restored")

        await prompt_for_version(host, result.earlier_versions, restore_version)
