"""The steps that precede any request to a model: naming it, and confirming what is sent."""

from collections.abc import Awaitable, Callable

from textual import events

from jp_review.judge.options import ClientOptions
from jp_review.tui.widgets.bars import Hint
from jp_review.tui.widgets.host import Host, KeyQuestion, TextQuestion

_COMMAND_PREFIX = "command:"
_PLACEHOLDER = f"PROVIDER:NAME, PROVIDER:NAME URL, or {_COMMAND_PREFIX}PROGRAM"


async def prompt_for_client(
    host: Host,
    previous: ClientOptions | None,
    on_done: Callable[[ClientOptions], Awaitable[None]],
) -> None:
    """Prompt for a model or a command. The `previous` one is the default, and keeps its limits."""

    async def handle_close(text: str | None) -> None:
        if text and text.strip():
            await on_done(_parse_client(text.strip(), previous))

    text = _format_client(previous) if previous else ""
    await host.prompt_for_text(TextQuestion("›", handle_close, text=text, placeholder=_PLACEHOLDER))


def _format_client(client: ClientOptions) -> str:
    if client.command:
        return _COMMAND_PREFIX + client.command
    return " ".join(filter(None, (client.model, client.base_url)))


def _parse_client(text: str, previous: ClientOptions | None) -> ClientOptions:
    """Parse "MODEL [URL]" or a prefixed command. Unedited text returns `previous`."""
    if previous and text == _format_client(previous):
        return previous
    if text.startswith(_COMMAND_PREFIX):
        return ClientOptions(command=text.removeprefix(_COMMAND_PREFIX).strip())
    model, _, base_url = text.partition(" ")
    return ClientOptions(model=model, base_url=base_url.strip() or None)


def confirm_sending(host: Host, summary: str, on_confirm: Callable[[], object]) -> None:
    """Show `summary`, and call `on_confirm` if the next key is `y`."""

    async def handle_answer(event: events.Key) -> None:
        host.dismiss_warnings()
        if event.key == "y":
            on_confirm()
        else:
            host.show_status("Nothing was sent")

    host.dismiss_warnings()
    host.show_warnings(summary)
    host.prompt_for_key(KeyQuestion("Send?", [Hint("y", "yes")], handle_answer))
