"""Validates user-supplied target options with pydantic."""

from typing import Annotated

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError

from jp_review.core.errors import InvalidInputError
from jp_review.core.exact_json import Json, compute_equality_key, is_number


def coerce_integer(value: object) -> object:
    """Return 2.0 as 2, and other values unchanged. Data frames write integers as floats."""
    return (
        int(key) if is_number(value) and (key := compute_equality_key(value)).isdigit() else value
    )


def _coerce_ordinal(value: object) -> object:
    """Convert a decimal string to an int, and pass other values to `coerce_integer`."""
    return int(value) if isinstance(value, str) and value.isdecimal() else coerce_integer(value)


class _TargetOptions(BaseModel):
    model_config = ConfigDict(strict=True)

    entry: str | None
    pointer: str | None
    quote: str | None
    occurrence: Annotated[int | None, BeforeValidator(_coerce_ordinal)]
    range: str | None
    turn: Annotated[int | str | None, BeforeValidator(coerce_integer)]
    message: Annotated[int | None, BeforeValidator(_coerce_ordinal)]


def validate_target_options(options: dict[str, Json]) -> dict[str, Json]:
    """Return `options` with coerced values, or raise `InvalidInputError`."""
    try:
        return dict(_TargetOptions.model_validate(options))
    except ValidationError as cause:
        raise InvalidInputError(
            f"The target is not valid. {describe_pydantic_error(cause)}."
        ) from None


def describe_pydantic_error(error: ValidationError) -> str:
    """Return the first validation error as `key: reason`."""
    first = error.errors()[0]
    reason = first["msg"].removeprefix("Value error, ")
    reason = reason[0].lower() + reason[1:]
    return f"{first['loc'][0]}: {reason}" if first["loc"] else reason
