"""Determines which entries have their own rows and which are collapsed into another's."""

from jp_review.layout.page.folds import MESSAGE_KINDS, Fold, FoldState
from jp_review.layout.page.note_cards import NoteMarkIndex
from jp_review.transcript.steps import ToolStep
from jp_review.transcript.transcript import Transcript


class EntryGrouping:
    """Collapses a step into its folded call, and consecutive reads and searches into one row.

    An entry that has a note, or that the user has opened, is never hidden.
    """

    def __init__(self, transcript: Transcript, folds: FoldState, marks: NoteMarkIndex) -> None:
        self.transcript, self.folds, self.marks = transcript, folds, marks
        self._call_groups: dict[int, tuple[int, ...]] = {}
        self._annotated_calls = {transcript.find_step_start(entry) for entry in marks.end_entries}

    def get_fold(self, entry: int) -> Fold:
        """Return the fold of `entry`. A result opens with its call, except for successful edits."""
        kind = self.transcript.kinds[entry]
        fold = self.folds.get_fold(entry, kind)
        if kind == "result" and fold == "folded" and entry not in self.folds.overrides:
            call = self.transcript.find_call(entry)
            if call is not None and self.folds.get_fold(call, "call") != "folded":
                step = ToolStep(self.transcript, call)
                return "folded" if step.action == "edit" and not step.has_failed else "open"
        return fold

    def is_hidden(self, entry: int) -> bool:
        """Return whether `entry` is inside a folded step or group, or hidden by `only_messages`."""
        kind, folds = self.transcript.kinds[entry], self.folds
        if kind in MESSAGE_KINDS or kind == "turn" or entry in self.marks.end_entries:
            return False
        if folds.only_messages and entry > 0:
            return (
                entry != folds.previewed_entry and folds.overrides.get(entry, "folded") == "folded"
            )
        call = self.transcript.find_step_start(entry)
        if call is None or folds.get_fold(entry, kind) != "folded":
            return False
        if call != entry:
            return folds.get_fold(call, "call") == "folded"
        return self.get_collapsed_calls(entry)[:1] not in ((), (entry,))

    def get_representative(self, entry: int) -> int:
        """Return the entry whose row represents `entry`: itself, unless it is hidden."""
        if not self.is_hidden(entry):
            return entry
        if self.folds.only_messages:
            return next(index for index in reversed(range(entry)) if not self.is_hidden(index))
        call = self.transcript.find_step_start(entry)
        assert call is not None
        return (self.get_collapsed_calls(call) or (call,))[0]

    def get_collapsed_calls(self, call: int) -> tuple[int, ...]:
        """Return the calls that share a row with `call`, or () if it has its own row."""
        folds = self.folds
        is_call = self.transcript.kinds[call] == "call"
        if not is_call or "call" in folds.open_kinds or folds.only_messages:
            return ()
        if call not in self._call_groups:
            group: tuple[int, ...] = (call,)
            if self._is_groupable(call):
                group = (
                    *self._list_adjacent_calls(call, -1)[::-1],
                    call,
                    *self._list_adjacent_calls(call, 1),
                )
            self._call_groups |= dict.fromkeys(group, group)
        group = self._call_groups[call]
        opened = (*folds.overrides, folds.previewed_entry)
        is_open = any(
            entry is not None and self._call_groups.get(entry) is group for entry in opened
        )
        return () if len(group) == 1 or is_open else group

    def _list_adjacent_calls(self, call: int, step: int) -> list[int]:
        """Return the consecutive groupable calls next to `call` in direction `step`."""
        transcript, calls = self.transcript, []
        for entry in range(call + step, len(transcript) if step > 0 else -1, step):
            if transcript.kinds[entry] == "call" and self._is_groupable(entry):
                calls.append(entry)
            elif transcript.find_step_start(entry) in (None, entry):
                break
        return calls

    def _is_groupable(self, call: int) -> bool:
        """Return whether `call` is an unannotated read or search with a result and no failure."""
        step = ToolStep(self.transcript, call)
        is_read_only = step.action in ("read", "search") and step.result is not None
        return is_read_only and call not in self._annotated_calls and not step.has_failed
