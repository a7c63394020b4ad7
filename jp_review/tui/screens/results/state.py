"""The state of the results list: which results are visible and which are marked."""

from jp_review.tui.context import AppContext
from jp_review.tui.screens.results.item import ResultItem
from jp_review.tui.screens.results.label_schemas import LabelSchemas
from jp_review.tui.screens.results.reader import ResultReader


class ResultListState:
    def __init__(self, reader: ResultReader, context: AppContext) -> None:
        self.reader, self._context = reader, context
        self.marked: set[object] = set()
        self.hides_labelled = False
        self.query_error = ""
        self.match_count = self.labelled_count = 0
        """Counts of the matching results, including hidden ones, at the last `compute_visible`."""
        self.set_aside_count = 0
        """The number of visible results that are set-aside notes."""

    def compute_visible(self) -> list[ResultItem]:
        """Return the results to list, and update the counts and each result's `own_note`."""
        matching = self.reader.provider.filter_results(self.reader.results)
        schemas = LabelSchemas(self._context)
        for result in matching:
            result.own_note = schemas.find_own_note(result)
        unlabelled = [result for result in matching if result.own_note is None]
        self.match_count, self.labelled_count = len(matching), len(matching) - len(unlabelled)
        visible = unlabelled if self.hides_labelled else matching
        self.set_aside_count = sum(
            result.item.status == "set_aside" for result in visible if result.item
        )
        return visible

    def list_marked_results(self) -> list[ResultItem]:
        return [result for result in self.reader.results if result.identity in self.marked]
