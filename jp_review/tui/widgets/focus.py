"""A screen that always has a focused widget."""

from textual.screen import Screen
from textual.widget import Widget


class FocusRetainingScreen(Screen[None]):
    """Key bindings and hints belong to widgets, so a screen without focus ignores every key.

    Textual clears the focus on a mouse event outside the window, when a small window hides the
    focused widget, and when the terminal loses focus.
    """

    def set_focus(
        self, widget: Widget | None, scroll_visible: bool = True, from_app_focus: bool = False
    ) -> None:
        """If `widget` is None, keep the focused widget, or else focus the first focusable one."""
        if widget is None and self.is_running:
            chain = self.focus_chain
            widget = self.focused if self.focused in chain else next(iter(chain), None)
        super().set_focus(widget, scroll_visible, from_app_focus)
