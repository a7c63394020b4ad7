"""The structured parts of `metadata.json`, which people also edit by hand."""

from typing import Annotated

from pydantic import (
    BaseModel,
    JsonValue,
    ValidationError,
    ValidatorFunctionWrapHandler,
    WrapValidator,
)


def _validate_or_none(value: object, validate: ValidatorFunctionWrapHandler) -> object:
    """Return the validated `value`, or None if it is invalid, so that other fields still load."""
    try:
        return validate(value)
    except ValidationError:
        return None


class Metadata(BaseModel):
    labels: Annotated[dict[str, JsonValue] | None, WrapValidator(_validate_or_none)] = None
    expires_at: Annotated[str | None, WrapValidator(_validate_or_none)] = None
