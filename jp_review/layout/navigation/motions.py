"""Cursor motions. Each returns the target point, or None if there is no target."""

from collections.abc import Callable
from functools import partial

from jp_review.core.matching import SearchPattern
from jp_review.core.text import find_cluster_range, find_line_range
from jp_review.layout.page.folds import MESSAGE_KINDS
from jp_review.layout.page.page import Page
from jp_review.layout.text.documents import Document, find_code_fences
from jp_review.layout.text.runs import DisplayReplacement
from jp_review.layout.text.segmentation import TextRange, find_sentences, find_words
from jp_review.transcript.spans import Point
from jp_review.transcript.steps import ToolStep, has_failed
from jp_review.transcript.transcript import Transcript

Motion = Callable[[Page, Point], Point | None]
_MAX_LEADING_NEWLINES = 20
_FAILURE_SCAN_LENGTH = 400
_OUTPUT_LANGUAGES = ("", "text", "console", "sh", "shell", "log")

StopFinder = Callable[[Document, int], list[int]]


def get_entry_start(page: Page, entry: int) -> Point:
    """Return the point on the header of `entry`, or on the first word if it is a message."""
    point = page.resolve_cursor_point(Point(entry))
    if point.pointer is not None:
        text = page.transcript.get_text(entry, point.pointer)[:_MAX_LEADING_NEWLINES]
        newline_count = len(text) - len(text.lstrip("\r\n"))
        if 0 < newline_count < len(text):
            point = page.resolve_cursor_point(point._replace(offset=newline_count))
    return point


def _find_next_stop(find_stops: StopFinder, step: int, page: Page, point: Point) -> Point | None:
    """Return the nearest stop in direction `step`. Headers and folded entries are stops too."""
    address = page.locate_point(point)
    cursor_offset = point.offset if page.get_row(address).pointer is not None else None
    for entry, part, block in page.iter_blocks(address, step):
        layout = page.get_layout(entry)
        is_start = (entry, part, block) == address[:3]
        pointer = layout.get_pointer(part)
        field = layout.get_field(pointer)
        if field is None or block == field.clamp_block:
            rows = [] if is_start else layout[part].get_rows(block)
            candidates = [row.point for row in rows if row.point]
        else:
            units = map(field.document.get_unit_at, find_stops(field.document, block))
            offsets = [unit.start for unit in units if unit.text][::step]
            if (entry, part) == address[:2] and cursor_offset is not None:
                offsets = [offset for offset in offsets if (offset - cursor_offset) * step > 0]
            candidates = [Point(entry, pointer, offset) for offset in offsets[:1]]
        if candidates:
            return candidates[0]
    return None


def _make_start_finder(find_units: Callable[[Document, int], list[TextRange]]) -> StopFinder:
    """Return a function that lists the start offsets of the units that `find_units` returns."""
    return lambda document, block: [bounds.start for bounds in find_units(document, block)]


def _list_word_ends(document: Document, block: int) -> list[int]:
    """Return the offset of the last grapheme cluster of each word in `block`."""
    return [
        find_cluster_range(document.text, word.end - 1)[0] for word in find_words(document, block)
    ]


def _list_paragraph_starts(document: Document, block: int) -> list[int]:
    """Return the start offset of `block` if it begins a paragraph, else an empty list."""
    start = document.block_starts[block]
    previous_line = document.text[slice(*document.get_bounds(block - 1)[:2])] if block else ""
    is_blank = not document.text[start : document.get_bounds(block)[1]].strip()
    return [] if previous_line.strip() or is_blank else [start]


def _move_by_character(step: int, page: Page, point: Point) -> Point | None:
    """Return the next visible character in direction `step`, across lines, or None."""

    def list_edges(document: Document, block: int) -> list[int]:
        start, _, stop = document.get_bounds(block)
        first = _find_visible_offset(document.get_unit_at, start, 1)
        last = _find_visible_offset(document.get_unit_at, stop - 1, -1)
        return [offset for offset in (first, last) if offset is not None]

    if point.pointer is not None and point.offset is not None and page.is_visible(point):
        unit = page.get_unit_at(point)
        offset = unit.end if step > 0 else unit.start - 1
        if target := _find_visible_point(page, point, offset, step):
            return target
    return _find_next_stop(list_edges, step, page, point)


def _find_visible_offset(
    unit_at: Callable[[int], DisplayReplacement], offset: int, step: int
) -> int | None:
    """Return the start of the first visible unit from `offset` in direction `step`, if any."""
    while offset >= 0 and (unit := unit_at(offset)).start < unit.end:
        if unit.text:
            return unit.start
        offset = unit.end if step > 0 else unit.start - 1
    return None


def _find_visible_point(page: Page, point: Point, offset: int, step: int) -> Point | None:
    """Return `point` at the first visible offset from `offset` in direction `step`, or None."""
    start = _find_visible_offset(
        lambda index: page.get_unit_at(point._replace(offset=index)), offset, step
    )
    return None if start is None else point._replace(offset=start)


def _move_to_line_edge(to_end: bool, page: Page, point: Point) -> Point | None:
    """Return the first or last visible point of the line; None outside visible text."""
    if point.pointer is None or point.offset is None or not page.is_visible(point):
        return None
    text = page.transcript.get_text(point.entry, point.pointer)
    start, end = find_line_range(text, point.offset)
    last = _find_visible_point(page, point, end - 1, -1) if to_end and end > start else None
    return (
        last if last and (last.offset or 0) >= start else _find_visible_point(page, point, start, 1)
    )


def _move_to_entry(
    predicate: Callable[[Transcript, int], bool], step: int, page: Page, point: Point
) -> Point | None:
    """Return the start of the nearest visible entry in direction `step` that meets `predicate`.

    Moving backwards from inside an entry stops at that entry's start first.
    """
    is_inside = page.locate_point(point) > page.locate_point(get_entry_start(page, point.entry))
    origin = point.entry + (step < 0 and is_inside)
    for entry in range(origin + step, len(page.transcript) if step > 0 else -1, step):
        if predicate(page.transcript, entry) and not page.grouping.is_hidden(entry):
            return get_entry_start(page, entry)
    return None


def _is_message(transcript: Transcript, entry: int) -> bool:
    return transcript.kinds[entry] in MESSAGE_KINDS


def _is_turn_start(transcript: Transcript, entry: int) -> bool:
    return (
        transcript.turn_count > 0
        and transcript.get_turn_range(transcript.get_turn_number(entry))[0] == entry
    )


def get_last_stop(page: Page) -> Point:
    """Return the last point of `page` that the cursor can occupy."""
    entry = page.grouping.get_representative(len(page.transcript) - 1)
    layout = page.get_layout(entry)
    for pointer in reversed(layout.part_indexes):
        text = page.transcript.get_text(entry, pointer)
        last = Point(entry, pointer, find_cluster_range(text, max(0, len(text.rstrip()) - 1))[0])
        return page.resolve_cursor_point(last)
    return Point(entry)


def _move_to_partner(page: Page, point: Point) -> Point | None:
    """Return the result of the call at `point`, or the call of the result."""
    partner = page.transcript.paired_entries.get(point.entry)
    return None if partner is None else Point(partner)


def is_suspected_failure(transcript: Transcript, entry: int, pattern: SearchPattern) -> bool:
    """Return whether `entry` is a tool result that matches `pattern` near its start or end.

    File reads, searches, code and diffs are excluded, because they can contain any text.
    """
    step = ToolStep.from_entry(transcript, entry) if transcript.kinds[entry] == "result" else None
    if transcript.kinds[entry] != "result" or (step and step.action in ("read", "search")):
        return False
    text = transcript.decode_entry(entry).text
    # Start the tail at a line start if possible, so that `^` in `pattern` matches correctly.
    tail = max(0, len(text) - _FAILURE_SCAN_LENGTH)
    tail = max(find_line_range(text, tail)[0], tail - _FAILURE_SCAN_LENGTH)
    starts = [start for start, _ in pattern.find_matches(text[:_FAILURE_SCAN_LENGTH])]
    starts += [tail + start for start, _ in pattern.find_matches(text[tail:])]
    return any(not _is_in_code_block(text, start) for start in starts)


def _is_in_code_block(text: str, offset: int) -> bool:
    """Return whether `offset` is inside a code fence whose language is not program output."""
    code_blocks = (
        fence for fence in find_code_fences(text) if fence.language not in _OUTPUT_LANGUAGES
    )
    return any(offset in fence.body for fence in code_blocks)


def find_next_failure(page: Page, point: Point, pattern: SearchPattern) -> Point | None:
    """Return the next entry after `point` that failed or matches `pattern`, wrapping around."""
    transcript = page.transcript
    for entry in (*range(point.entry + 1, len(transcript)), *range(point.entry + 1)):
        # A failed step is reported at its call entry.
        if (step := ToolStep.from_entry(transcript, entry)) is None:
            is_failure = has_failed(transcript, entry) or is_suspected_failure(
                transcript, entry, pattern
            )
        elif step.call != entry or step.result is None or step.is_interrupted:
            continue
        else:
            is_failure = step.has_failed or is_suspected_failure(transcript, step.result, pattern)
        if is_failure:
            return Point(entry)
    return None


MOTIONS: dict[str, Motion] = {
    "left": partial(_move_by_character, -1),
    "right": partial(_move_by_character, 1),
    "next_word": partial(_find_next_stop, _make_start_finder(find_words), 1),
    "previous_word": partial(_find_next_stop, _make_start_finder(find_words), -1),
    "word_end": partial(_find_next_stop, _list_word_ends, 1),
    "line_start": partial(_move_to_line_edge, False),
    "line_end": partial(_move_to_line_edge, True),
    "next_sentence": partial(_find_next_stop, _make_start_finder(find_sentences), 1),
    "previous_sentence": partial(_find_next_stop, _make_start_finder(find_sentences), -1),
    "next_paragraph": partial(_find_next_stop, _list_paragraph_starts, 1),
    "previous_paragraph": partial(_find_next_stop, _list_paragraph_starts, -1),
    "next_entry": partial(_move_to_entry, lambda transcript, entry: True, 1),
    "previous_entry": partial(_move_to_entry, lambda transcript, entry: True, -1),
    "next_message": partial(_move_to_entry, _is_message, 1),
    "previous_message": partial(_move_to_entry, _is_message, -1),
    "next_turn": partial(_move_to_entry, _is_turn_start, 1),
    "previous_turn": partial(_move_to_entry, _is_turn_start, -1),
    "partner": _move_to_partner,
}
