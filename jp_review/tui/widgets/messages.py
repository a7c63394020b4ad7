"""Messages from widgets to their screen. None has to be handled before the next key."""

from textual.message import Message


class StatusMessage(Message):
    """Text to show in the footer until the next key."""

    def __init__(self, text: str) -> None:
        super().__init__()
        self.text = text


class WarningMessage(Message):
    """Text to show in the banner for a few seconds."""

    def __init__(self, text: str) -> None:
        super().__init__()
        self.text = text


class ScreenSettled(Message):
    """The screen has finished loading, or the user has left it."""


class StateChanged(Message):
    """The bars need an update that no key press will trigger."""
