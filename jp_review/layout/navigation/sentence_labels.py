"""Short labels for the sentences on screen."""

from itertools import product

from jp_review.layout.page.page import Page
from jp_review.layout.text.runs import Row
from jp_review.layout.text.segmentation import find_sentences
from jp_review.transcript.spans import Point, Span

_LETTERS = "asdfjklghqwertyuiopzxcvbnm"


def assign_sentence_labels(page: Page, rows: list[Row]) -> dict[str, tuple[Point, Span]]:
    """Map each label to its display point and its span. A folded entry gets a single label."""
    label_points: dict[Span, Point] = {}
    for row in rows:
        if row.point is None or row.is_clamp:
            continue
        entry, pointer, start = row.point
        field = page.get_layout(entry).get_field(pointer)
        if field is None or pointer is None or start is None:
            if page.transcript.is_annotatable(entry):
                label_points[Span.from_entries(entry, entry)] = row.point
            continue
        for low, high in find_sentences(field.document, field.document.find_block(start)):
            if low < row.end and high > start:
                label_point = Point(entry, pointer, max(low, start))
                label_points.setdefault(Span.from_offsets(entry, pointer, low, high), label_point)
    labelled = zip(_generate_labels(len(label_points)), label_points.items(), strict=False)
    return {label: (point, span) for label, (span, point) in labelled}


def _generate_labels(count: int) -> list[str]:
    """Return `count` prefix-free labels, with as many single letters as possible."""
    letter_count = len(_LETTERS)
    prefix_count = min(letter_count, max(0, -(-(count - letter_count) // (letter_count - 1))))
    single_count = letter_count - prefix_count
    two_letter_labels = map("".join, product(_LETTERS[single_count:], _LETTERS))
    return [*_LETTERS[:single_count], *two_letter_labels][:count]
