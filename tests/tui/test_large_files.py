"""The first paint shows only the start of a large JP file."""

import pytest

from tests.support.driving import run_app
from tests.support.jp import add_timestamps, make_assistant_message

FILLER = "x " * 5000


@pytest.fixture
def large(jp):
    return jp.create_conversation(
        [make_assistant_message(f"number {n} {FILLER}") for n in range(500)]
        + [make_assistant_message("The end")]
    )


async def test_keys_typed_during_loading_apply_to_full_transcript(large):
    async with run_app("last") as driver:
        driver.view.open_conversation(driver.state.source.copy_without_cache())
        assert not driver.state.is_complete
        await driver.press_keys("G")
        assert "The end" in driver.text


async def test_unreadable_notes_do_not_truncate_transcript(large, tmp_path):
    (large.shared / "annotations.json").symlink_to(tmp_path / "elsewhere")
    async with run_app("last") as driver:
        await driver.press_keys("G")
        assert "The end" in driver.text and "symbolic link" in driver.text


async def test_corruption_after_prefix_is_reported(large):
    for directory in large.directories:
        (directory / "events.json").write_bytes((directory / "events.json").read_bytes()[:-50])
    async with run_app("last") as driver:
        assert driver.state.load_error.endswith("cut off · Showing only how it starts.")


async def test_bookmark_follows_entry_beyond_prefix(large):
    async with run_app("last") as driver:
        await driver.press_keys(":", *"50", "enter", "q")
    large.write_events(
        add_timestamps([make_assistant_message(FILLER)] * 400, 500_000) + large.events
    )
    async with run_app("last") as driver:
        assert driver.navigator.cursor.entry == 449
