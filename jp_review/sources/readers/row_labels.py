"""Selects the labels of a dataset row from its columns."""

from jp_review.core.exact_json import Json
from jp_review.sources.readers.attributes import omit_keys
from jp_review.sources.readers.run_labels import RUN_LABEL, TASK_LABEL

OUTCOME_COLUMNS = (
    "reward", "score", "label", "rating", "grade", "success", "passed", "resolved", "correct",
)  # fmt: skip
UNHASHED_OUTCOME_COLUMNS = ("is_correct", "outcome", "outcome_name")
"""Labels that are no part of a row's fingerprint, which is in the stored format."""
RUN_COLUMNS = ("run", "run_name", "experiment", "experiment_name")
TASK_COLUMNS = (
    "task_id", "instance_id", "problem_id", "question_id", "question_ID", "sample_id",
    "example_id", "task", "custom_id",
)  # fmt: skip

_HASHED_COLUMNS = ("task_id", "trial", *OUTCOME_COLUMNS)
_GROUP_COLUMNS = ("rewards", "scores", "labels")
_MAX_NAME_LENGTH = 200
_SCALAR_TYPES = (str, int, float)


def extract_hashed_labels(row: dict[str, Json]) -> dict[str, Json]:
    """Return the labels that are part of the fingerprint of `row`."""
    columns = {key: row[key] for key in _HASHED_COLUMNS if key in row}
    if groups := [row[key] for key in _GROUP_COLUMNS if isinstance(row.get(key), dict)]:
        columns = dict.fromkeys(_HASHED_COLUMNS) | columns | {**group for group in groups}
    return {key: value for key, value in columns.items() if isinstance(value, _SCALAR_TYPES)}


def extract_unhashed_labels(row: dict[str, Json]) -> dict[str, Json]:
    return {k: row[k] for k in UNHASHED_OUTCOME_COLUMNS if isinstance(row.get(k), _SCALAR_TYPES)}


def omit_unhashed_labels(labels: dict[str, Json]) -> dict[str, Json]:
    """Return those of a conversation's `labels` that identify it."""
    return omit_keys(labels, (RUN_LABEL, TASK_LABEL, *UNHASHED_OUTCOME_COLUMNS))


def find_name(row: dict[str, Json], columns: tuple[str, ...]) -> str | int | float | None:
    """Return the first value of `columns` that is a number or a short string."""
    for column in columns:
        if (value := row.get(column)) is None:
            continue
        if isinstance(value, str) and 0 < len(value) <= _MAX_NAME_LENGTH:
            return value
        if isinstance(value, int | float):
            # Data frames write integers as floats.
            return int(value) if value.is_integer() else value
    return None
