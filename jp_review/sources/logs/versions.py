"""Finding the other versions of a dataset row."""

from typing import Self

from jp_review.sources.logs.reading import LogTranscriptSource
from jp_review.sources.logs.row_file import RowLog


class LogVersionedSource(LogTranscriptSource):
    """Links an annotated row to the edited or rerun row that replaced it in its file."""

    def is_replaced(self) -> bool:
        with self._mutex:
            self._read_log()
            return self._is_replaced or (
                not self._is_in_file and self._snapshots.read_origin().is_replaced
            )

    def find_replacement(self) -> Self | None:
        log = self._finder.find_replacement(self.id, path) if (path := self._path) else None
        return type(self)(self._finder, log.id, log) if log else None

    def list_earlier_versions(self) -> list[Self]:
        log = self._log
        if not isinstance(log, RowLog):
            return []
        return [type(self)(self._finder, name, path=log.path) for name in log.earlier_versions]
