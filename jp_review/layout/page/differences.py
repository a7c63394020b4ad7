"""The entries of a page that differ from their counterparts in another conversation."""

from collections.abc import Callable, Mapping
from functools import cache

from jp_review.transcript.transcript import Transcript
lazy from jp_review.transcript.alignment import FieldRanges


class DifferenceMarks:
    """`comparisons` has a function for each differing entry, which is called when it is shown."""

    def __init__(
        self, transcript: Transcript, comparisons: Mapping[int, Callable[[], FieldRanges]]
    ) -> None:
        self.transcript = transcript
        self._comparisons = {entry: cache(compare) for entry, compare in comparisons.items()}

    def get_fields(self, entry: int) -> FieldRanges | None:
        """Return the differing fields of `entry`, or None if it does not differ."""
        return self._comparisons[entry]() if entry in self._comparisons else None
