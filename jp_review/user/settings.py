"""The user's settings file."""

import getpass
import subprocess
from pathlib import Path
from typing import Annotated
lazy import tomllib

import msgspec

from jp_review.core import files
from jp_review.core.errors import InvalidInputError
from jp_review.core.matching import SearchPattern
from jp_review.core.reader_registry import list_agent_names
from jp_review.transcript.tools import CHECK_KINDS

AGENTS = list_agent_names()

_DEFAULT_FAILURE_PATTERN = (
    r"^(?:[Ee]rror(?:\[\w+\])?: |FAILED\b|Traceback \(most recent call last\))"
    r"|\b[1-9]\d* failed\b|\bpanicked at\b"
)


class Settings(msgspec.Struct, frozen=True):
    """The contents of `config.toml`. Validated by msgspec, as pydantic would delay startup."""

    name: str | None = None
    theme: str = "dark"
    schema: str = "review-note"
    conversation_schema: str = "eval.quality"
    line_length: Annotated[int, msgspec.Meta(ge=40)] = 100
    failure_pattern: str = _DEFAULT_FAILURE_PATTERN
    agents: list[str] = []
    redact: list[str] = []
    checks: dict[str, list[str]] = {}
    """Further commands that are checks, by their kind."""
    keys: dict[str, str] = {}


def build_setting_error(path: Path, key: str, reason: str) -> InvalidInputError:
    return InvalidInputError(f"{path}: {key}: {reason}.")


def load_settings(path: Path) -> Settings:
    """Read and validate the settings file at `path`. A missing file gives the defaults."""
    data = files.read_file(path).data
    if not data:
        return Settings()
    try:
        table = tomllib.loads(data.decode("utf-8-sig"))
    except ValueError as cause:
        raise InvalidInputError(f"{path} is not valid TOML: {cause}.") from None
    for key, value in table.items():
        if key not in Settings.__struct_fields__:
            valid_keys = ", ".join(Settings.__struct_fields__)
            raise build_setting_error(path, key, f"not a setting; there are {valid_keys}")
        # Validate each value separately, so that an error can name its key.
        if key == "keys" and isinstance(value, dict):
            for binding_id, keys in value.items():
                _validate_setting(path, f"keys.{binding_id}", {key: {binding_id: keys}})
        else:
            _validate_setting(path, key, {key: value})
    return msgspec.convert(table, Settings)


def _validate_setting(path: Path, name: str, setting: dict[str, object]) -> None:
    """Raise `InvalidInputError`, naming `path` and `name`, if `setting` is invalid."""
    try:
        settings = msgspec.convert(setting, Settings)
        if name == "failure_pattern":
            SearchPattern(settings.failure_pattern)
        for pattern in settings.redact:
            SearchPattern(pattern)
        if unknown := [kind for kind in settings.checks if kind not in CHECK_KINDS]:
            raise InvalidInputError(
                f"there is no kind {unknown[0]}; there are {', '.join(CHECK_KINDS)}"
            )
        if unknown := [agent for agent in settings.agents if agent not in AGENTS]:
            raise InvalidInputError(
                f"there is no agent {unknown[0]}; there are {', '.join(AGENTS)}"
            )
    except msgspec.ValidationError as cause:
        reason = str(cause).split(" - at ")[0].replace("`", "").lower()
        raise build_setting_error(path, name, reason) from None
    except InvalidInputError as cause:
        raise build_setting_error(path, name, cause.message.removesuffix(".")) from None


def get_default_author(settings: Settings, directory: Path | None) -> str:
    """Return the `name` setting, else git's `user.name` in `directory`, else the login name."""
    if settings.name:
        return settings.name
    try:
        command = ["git", "config", "user.name"]
        name = subprocess.run(command, cwd=directory, capture_output=True, check=False).stdout
    except OSError:
        name = b""
    return name.decode(errors="replace").strip() or getpass.getuser()
