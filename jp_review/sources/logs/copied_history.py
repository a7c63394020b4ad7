"""Finds the listed logs whose history a resumed or forked session may have copied."""

from collections import defaultdict
from collections.abc import Iterable

from jp_review.sources.readers.log import HistoryStart, Log


class HistoryIndex:
    """The logs that have a `history_start`, by the time of their first record."""

    def __init__(self) -> None:
        self._logs: defaultdict[int, dict[str, Log]] = defaultdict(dict)

    def add_logs(self, logs: Iterable[Log]) -> None:
        """Index `logs` by the time of their `history_start`, skipping those without one."""
        for log in logs:
            if log.history_start is not None:
                self._logs[log.history_start.time][log.id] = log

    def list_possible_originals(self, log: Log) -> list[Log]:
        """Return the logs whose records `log` may have copied.

        Of logs that share a record, exactly one has none of the others in its result.
        """
        if (start := log.history_start) is None:
            return []
        same_start_logs = self._logs.get(start.time, {})
        # A copy that was made after a compaction starts in the middle of its original.
        groups = list(self._logs.values()) if start.is_copy else [same_start_logs]
        rank = _get_sort_key(same_start_logs.get(log.id, log))
        return [
            other
            for group in groups
            for other in list(group.values())
            if other.last_active >= start.time
            and _get_sort_key(other) < rank
            and other.path.exists()
        ]


def _get_sort_key(log: Log) -> tuple[HistoryStart | None, int, str]:
    """Return the sort key of `log`: its history start, last activity and ID."""
    return log.history_start, log.last_active, log.id
