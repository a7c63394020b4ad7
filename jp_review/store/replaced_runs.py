"""Reports notes whose run is no longer in its file, because its row was changed or deleted."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from jp_review.core import files
from jp_review.core.errors import ReviewError
from jp_review.core.text import format_count
from jp_review.sources.base import Source
from jp_review.store.loader import LoadedFiles


class ReplacedRun(NamedTuple):
    """An annotated run that is no longer in its file, and the run that replaced it, if any."""

    source: Source
    note_count: int
    replacement: Source | None

    def format_summary(self) -> str:
        """Return which notes are affected, as a sentence."""
        notes = f"{format_count(self.note_count, 'note')} {'is' if self.note_count == 1 else 'are'}"
        if self.replacement is None:
            path = self.source.read_info().path
            file = files.format_path(Path(path)) if path else "a file that is gone"
            return f"{notes} on a run that is no longer in {file}."
        info = self.replacement.read_info()
        file = files.format_path(Path(info.path or ""))
        return f"{notes} on an earlier version of row {info.position + 1} of {file}."

    def format_summary_with_commands(self) -> str:
        """Return the summary, followed by the commands that list and move the notes."""
        message = f"{self.format_summary()} `jp-review list {self.source.id}` shows them"
        if self.replacement is None:
            return f"{message}."
        return f"{message}; `jp-review carry {self.source.id}` moves those that still resolve."


def list_replaced_runs(sources: Iterable[Source]) -> list[ReplacedRun]:
    """Return those of `sources`, which are replaced runs, that still have notes."""
    runs = []
    for source in sources:
        with suppress(ReviewError):
            if note_count := len(LoadedFiles(source, source.get_note_directories()).known.records):
                runs.append(ReplacedRun(source, note_count, source.find_replacement()))
    return runs


def list_related_replaced_runs(source: Source) -> list[ReplacedRun]:
    """Return `source` if it is replaced itself, else the annotated runs that it has replaced."""
    return list_replaced_runs([source] if source.is_replaced() else source.list_earlier_versions())
