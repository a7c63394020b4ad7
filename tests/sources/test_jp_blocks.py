"""A large `events.json` is read in blocks, with the same result however it is laid out."""

import json

import pytest

from jp_review import InvalidInputError
from jp_review.sources.jp import blocks
from jp_review.sources.jp.blocks import read_blocks
from tests.support.jp import add_timestamps, make_assistant_message

LAYOUTS = {
    "as JP writes it": lambda entries: json.dumps(entries, indent=2) + "\n",
    "minified": lambda entries: json.dumps(entries, separators=(",", ":")),
    "on one line": json.dumps,
    "from Windows": lambda entries: "\ufeff" + json.dumps(entries, indent=4).replace("\n", "\r\n"),
}


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(blocks, "_BLOCK_BYTES", 500)


def create_entries(count):
    return add_timestamps(
        [
            make_assistant_message(f"é {number} " + "x" * (number * 97 % 1200))
            for number in range(count)
        ]
    )


def write_events(tmp_path, text):
    path = tmp_path / "events.json"
    path.write_bytes(text.encode())
    return path


def decode_blocks(parsed_blocks):
    return [json.loads(bytes(raw)) for block in parsed_blocks for raw in block.raw]


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("has_nested_entries", [False, True])
def test_every_entry_is_read_once(tmp_path, layout, has_nested_entries):
    stored = create_entries(40)
    if has_nested_entries:
        stored[20]["parts"] = create_entries(9)
    parsed_blocks, is_complete = read_blocks(write_events(tmp_path, LAYOUTS[layout](stored)), [])
    assert (decode_blocks(parsed_blocks), is_complete) == (stored, True)


def test_prefix_read_stops_early_and_reload_reuses_blocks(tmp_path):
    serialize = LAYOUTS["as JP writes it"]
    prefix, is_complete = read_blocks(
        write_events(tmp_path, serialize(create_entries(40))), [], min_entry_count=5
    )
    assert not is_complete
    assert 5 <= len(decode_blocks(prefix)) < 10
    extended = create_entries(50)
    extended[30]["message"] = extended[30]["message"].replace("x", "y")
    before, _ = read_blocks(tmp_path / "events.json", prefix)
    after, _ = read_blocks(write_events(tmp_path, serialize(extended)), before)
    assert decode_blocks(after) == extended
    assert after[0] is before[0] is prefix[0]


def test_error_reports_line_number_in_whole_file(tmp_path):
    lines = LAYOUTS["as JP writes it"](create_entries(40)).split("\n")
    lines[150] = "<<<<<<< HEAD"
    with pytest.raises(InvalidInputError, match="line 151, column 1: git conflict"):
        read_blocks(write_events(tmp_path, "\n".join(lines)), [])
