"""Mouse and resize events, posted as the terminal driver posts them."""

from textual import events
from textual.geometry import Size


def post_mouse_event(app, event_type, x, y, button=1):
    app.post_message(event_type(None, x, y, 0, 0, button, False, False, False))


def post_click(app, x, y, button=1):
    for event_type in (events.MouseDown, events.MouseUp):
        post_mouse_event(app, event_type, x, y, button)


def post_drag(app, start, end):
    post_mouse_event(app, events.MouseDown, *start)
    post_mouse_event(app, events.MouseMove, *end)
    post_mouse_event(app, events.MouseUp, *end)


def post_resize(app, width, height):
    size = Size(width, height)
    app.post_message(events.Resize(size, size))
