"""Moves a private note into the checkout, which for a log also publishes its transcript."""

from collections.abc import Callable

from textual import events

from jp_review.tui.notes.items import NoteItem
from jp_review.tui.notes.session import NoteSession
from jp_review.tui.widgets.bars import Hint
from jp_review.tui.widgets.host import Host, KeyQuestion


async def confirm_and_share(
    host: Host, session: NoteSession, item: NoteItem, on_done: Callable[[str], None]
) -> None:
    """Share `item`, or restore it if it is set aside. `on_done` gets a status message.

    Asks for confirmation if sharing would also publish transcript content.
    """
    if item.status == "set_aside":
        await session.restore_item(item)
        on_done("Restored")
        return
    preview = await session.share_item(item, dry_run=True)

    async def run_share() -> None:
        host.show_warnings(*(await session.share_item(item)).messages)
        on_done("Shared")

    async def handle_answer(event: events.Key) -> None:
        host.dismiss_warnings()
        if event.key == "y":
            await run_share()
        else:
            on_done("Nothing was shared")

    if not preview.changes_transcript:
        await run_share()
        return
    host.show_warnings(" ".join(preview.messages))
    host.prompt_for_key(KeyQuestion("Share?", [Hint("y", "yes")], handle_answer))
