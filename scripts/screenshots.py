"""Generates the images in `screenshots/` by running the app on the demo project."""

import asyncio
import itertools
import os
import re
import tempfile
import time
from pathlib import Path

from textual.pilot import Pilot

from jp_review.demo.builder import build_demo, load_scripts, write_conversation
from jp_review.project import Project
from jp_review.tui.app import ReviewApp

OUTPUT_DIRECTORY = Path(__file__).parent.parent / "screenshots"
SCENES = {
    "conversation": ["enter", "m", "m"],
    "queue": ["enter", *"=2>=2>=1>=1>>>=1>=2", "q", "g"],
    "sentences": ["enter", "]", "ctrl+d", "s"],
    "form": ["enter", "m", "m", ")", "+", "+", "a", *"Not checked either.", "shift+tab", "2"],
    "steps": ["G", "k", "enter", ":", *"12", "enter", "m"],
    "changes": ["enter", "D"],
    "results": ["ctrl+f", *"failed:", "enter", "1"],
    "tags": ["@", "j", "j", "j"],
    "counts": ["C"],
    "light": ["ctrl+t", "j", "enter", ":", "7", "enter"],
}

_EARLIER_TITLES = (
    "Stream large exports",
    "Cache the search index",
    "Dates are a day off in Auckland",
    "Add paging to the audit log",
    "Remove the old billing client",
    "Why does the nightly build hang?",
    "Validate e-mail addresses on sign-up",
    "Upgrade the HTTP library",
    "Deadlock when two imports overlap",
    "Explain the permissions model",
    "Sort invoices by due date",
    "Flaky test in the upload queue",
)


def _add_earlier_runs(project: Project) -> None:
    """Lengthen the conversation list with retitled copies of the demo's conversations."""
    bodies = itertools.cycle(
        [script for script in load_scripts().values() if "agent" not in script]
    )
    for number, (title, body) in enumerate(zip(_EARLIER_TITLES, bodies, strict=False)):
        name = f"{17_950_500_000 - number * 531_700}-earlier"
        write_conversation(
            project, name, body | {"title": title, "notes": body["notes"][number % 3 :]}
        )


async def press_keys(pilot: Pilot[None], keys: list[str]) -> None:
    """Press `keys`, waiting for background workers after each."""
    for key in [None, *keys]:
        await (pilot.pause() if key is None else pilot.press(key))
        while busy := [w for w in pilot.app.workers if w.group != "watch" and not w.is_finished]:
            await asyncio.gather(*(worker.wait() for worker in busy), return_exceptions=True)
            await pilot.pause()
    await pilot.pause()


async def _take_screenshot(name: str, keys: list[str]) -> None:
    with tempfile.TemporaryDirectory() as directory:
        os.environ["JP_REVIEW_CONFIG"] = f"{directory}/none.toml"
        project, size = build_demo(Path(directory)), (124, 34)
        if name == "queue":
            _add_earlier_runs(project)
            size = 140, 26
        app = ReviewApp(project)
        async with app.run_test(size=size) as pilot:
            await press_keys(pilot, keys)
            svg = app.export_screenshot(title="jp-review")
    # Remove web fonts and preserve spaces, so that all viewers render the same image.
    svg = re.sub(r"@font-face \{.*?\}", "", svg, flags=re.DOTALL)
    (OUTPUT_DIRECTORY / f"{name}.svg").write_text(
        svg.replace("<svg ", '<svg xml:space="preserve" ', 1), "utf-8"
    )


if __name__ == "__main__":
    os.environ["TZ"] = "UTC"
    os.environ.pop("NO_COLOR", None)
    time.tzset()
    for scene in SCENES.items():
        asyncio.run(_take_screenshot(*scene))
