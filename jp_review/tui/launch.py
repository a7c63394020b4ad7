"""The entry point that runs the app in a terminal."""

import sys
import threading
from collections.abc import Sequence
from contextlib import suppress

from jp_review import startup
from jp_review.anchors.links import Link
from jp_review.core.errors import ReviewError
from jp_review.project import Project
from jp_review.services.types import Source
lazy from jp_review.tui.app import ReviewApp
lazy from jp_review.tui.keys.driver import KeyboardDriver


def launch_app(
    project: Project,
    source: Source | None = None,
    link: str | None = None,
    *,
    links: Sequence[Link] = (),
    is_demo: bool = False,
) -> None:
    """Run `ReviewApp` with these arguments. Exit the process if its return code is not zero."""
    startup.configure_app_process()
    # The thread reads `source` from disk while the first use of `ReviewApp` imports Textual.
    prefetch_thread = threading.Thread(target=_read_source_prefix, args=[source])
    prefetch_thread.start()
    app_class = ReviewApp
    prefetch_thread.join()
    startup.resume_garbage_collection()
    app = app_class(project, source, link, links=links, is_demo=is_demo)
    if sys.platform != "win32":
        app.driver_class = KeyboardDriver
    app.run()
    if app.return_code:
        sys.exit(app.return_code)


def _read_source_prefix(source: Source | None) -> None:
    """Load the file of `source` into its cache."""
    # The app raises the same error when it opens `source`, and reports it.
    with suppress(ReviewError):
        if source is not None:
            source.read_prefix(1)
