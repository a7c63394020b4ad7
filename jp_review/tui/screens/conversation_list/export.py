"""Asks what to include and where to write, and exports conversations as an HTML report."""

import asyncio
from collections.abc import Collection
from functools import partial
from pathlib import Path

from textual import events

from jp_review.core.errors import ReviewError
from jp_review.core.text import format_count, format_single_line
from jp_review.layout.text.runs import make_ui_run
from jp_review.services.exports import export_report
from jp_review.tui.screens.base import ReviewScreen
from jp_review.tui.widgets.bars import Hint
from jp_review.tui.widgets.host import Choice, KeyQuestion, TextQuestion

_DEFAULT_FILE_NAME = "review.html"


class ExportDialog:
    def __init__(self, host: ReviewScreen, conversation_ids: Collection[str]) -> None:
        self._host, self._conversation_ids = host, frozenset(conversation_ids)

    async def prompt_for_scope(self, *, has_shared: bool) -> None:
        """Start the dialog. If not `has_shared`, a report of what is shared would be empty."""
        scopes = {True: "With private conversations and notes, redacted"}
        if has_shared:
            scopes = {False: "Only what is shared"} | scopes
        choices = [
            Choice([make_ui_run(text)], partial(self._prompt_for_path, private=private))
            for private, text in scopes.items()
        ]
        count = format_count(len(self._conversation_ids), "conversation")
        await self._host.open_picker(f"Export a report on {count}", choices)

    async def _prompt_for_path(self, *, private: bool) -> None:
        async def handle_close(text: str | None) -> None:
            if text is not None:
                path = Path(text.strip() or _DEFAULT_FILE_NAME).expanduser()
                await self._export_with_overwrite_check(path, private=private)

        placeholder = f"The file to write; by default, {_DEFAULT_FILE_NAME}"
        await self._host.prompt_for_text(TextQuestion("›", handle_close, placeholder=placeholder))

    async def _export_with_overwrite_check(self, path: Path, *, private: bool) -> None:
        """Start the export to `path`, asking first only if that file exists."""

        async def handle_answer(event: events.Key) -> None:
            if event.key == "y":
                self._start_export(path, private=private)

        if await asyncio.to_thread(path.exists):
            question = f"Replace {format_single_line(path.name, 40)}?"
            self._host.prompt_for_key(KeyQuestion(question, [Hint("y", "yes")], handle_answer))
        else:
            self._start_export(path, private=private)

    def _start_export(self, path: Path, *, private: bool) -> None:
        """Export in a worker of the app, which outlives a change of screen and blocks no key."""
        self._host.show_status("Exporting…")
        self._host.app.run_worker(self._write_report(path, private=private), group="export")

    async def _write_report(self, path: Path, *, private: bool) -> None:
        project = self._host.context.project
        try:
            warnings = await asyncio.to_thread(
                export_report, project, self._conversation_ids, path, private=private
            )
        except ReviewError as error:
            self._host.show_status("Not exported")
            self._host.show_warnings(str(error))
        else:
            self._host.show_warnings(*warnings)
            self._host.show_status(f"Wrote {format_single_line(str(path))}")
