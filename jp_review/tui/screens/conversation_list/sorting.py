"""The sort orders of the conversation list."""

from collections.abc import Callable, Iterable

from jp_review.core.exact_json import is_number, to_text
from jp_review.core.matching import fold_text
from jp_review.services.conversation_details import RowDetails
from jp_review.services.types import ConversationInfo

SortKey = Callable[[ConversationInfo, RowDetails], tuple[float | str, ...]]

DEFAULT_SORT_ORDER = "last active"


def build_sort_keys(details: Iterable[RowDetails]) -> dict[str, SortKey]:
    """Return the sort keys by display name, including one for each label in `details`.

    Counts sort descending. Labels sort ascending, so that low-scoring runs come first.
    """
    keys: dict[str, SortKey] = {
        DEFAULT_SORT_ORDER: lambda info, _: (info.is_archived, not info.is_pinned),
        "failures": lambda _, row: (-(row.failures or 0),),
        "stale checks": lambda _, row: (-row.stale_checks,),
        "duration": lambda _, row: (-(row.duration or 0),),
        "cost": lambda _, row: (-(row.cost or 0),),
        "notes": lambda _, row: (-(row.notes or 0),),
        "turns": lambda _, row: (-(row.turns or 0),),
        "title": lambda info, _: (fold_text(info.title),),
        "agent": lambda info, _: (info.agent,),
        "model": lambda _, row: (row.model is None, row.model or ""),
        "my verdict": lambda _, row: (0, row.verdict.text) if row.verdict else (1,),
    }
    names = sorted({name for row in details for name in row.labels})
    return keys | {f"label {name}": _make_label_sort_key(name) for name in names}


def _make_label_sort_key(name: str) -> SortKey:
    """Return a sort key for the label `name`: numbers, then text, then missing values."""

    def compute_key(info: ConversationInfo, row: RowDetails) -> tuple[float | str, ...]:
        value = row.labels.get(name)
        return (2,) if value is None else (0, value) if is_number(value) else (1, to_text(value))

    return compute_key
