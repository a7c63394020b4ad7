"""Helpers that drive a `Navigator` without the app."""

from jp_review.layout.navigation.motions import MOTIONS
from jp_review.layout.navigation.navigator import Navigator
from jp_review.layout.page.overlays import GUTTER_WIDTH, Overlays, compose_row
from jp_review.layout.page.page import Page
from tests.support.jp import build_transcript


def make_navigator(*entries, width=60, height=200) -> Navigator:
    return Navigator(Page(build_transcript(*entries), width), height)


def make_unfolded(*entries, **size) -> Navigator:
    """Return a navigator in which calls, results and unknown entries are open."""
    navigator = make_navigator(*entries, **size)
    navigator.page.folds.open_kinds = {"call", "result", "other"}
    return navigator


def apply_motions(navigator: Navigator, *names):
    for name in names:
        if name in ("down", "up"):
            navigator.move_rows(1 if name == "down" else -1)
        elif (point := MOTIONS[name](navigator.page, navigator.cursor)) is not None:
            navigator.move_to(point)


def render_rows(navigator: Navigator):
    """Return each visible row with its decorated cells."""
    overlays = Overlays(navigator.page, navigator.cursor, None, navigator.span)
    return [
        (row, compose_row(row, overlays.decorate_row(row), 0))
        for row in navigator.list_visible_rows()
    ]


def get_screen_lines(navigator):
    return [
        "".join(text for text, _ in line)[GUTTER_WIDTH:].rstrip()
        for _, line in render_rows(navigator)
    ]


def get_text_with_role(navigator, role):
    return "".join(
        text for _, line in render_rows(navigator) for text, roles in line if role in roles
    )
