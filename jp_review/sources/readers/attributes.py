"""Separates the attributes of a row, sample or trial from its configuration.

Attributes are exported. Configuration can hold credentials, so it never is.
"""

import re
from collections.abc import Container

from jp_review.core.exact_json import Json

_CONFIGURATION_GROUP = re.compile(
    r"(?:.*_)?(?:config|configs|configuration|configurable|cfg|settings|headers|credentials|secrets"
    r"|auth|env|environ|env_vars|env_variables|environment_variables|tools|functions)"
    r"|(?:model|llm|agent|client|request|sampling|generation|inference)_"
    r"(?:args|kwargs|params|parameters|options)"
    r"|tool_definitions|extra_body|mcp_servers|response_format"
)
_CONFIGURATION_VALUE = re.compile(
    r"(?:.*_)?(?:api_?key|api_base|base_url|secret|secret_key|(?:access|auth|api)_token)"
    r"|authorization|temperature|top_[pk]|max_(?:output_|completion_|new_)?tokens|tool_choice"
    r"|parallel_tool_calls|(?:frequency|presence)_penalty"
)
# Such as `expected_tools`: part of the task or of its result.
_OUTCOME_KEY = re.compile(r"(?:expected|reference|target|gold|required|used|called)_.*")
_WORD_BOUNDARY = re.compile(r"(?<=[a-z])(?=[A-Z])|[-. ]")


def omit_keys(value: Json, keys: Container[str]) -> dict[str, Json]:
    """Return the members of `value` that are not in `keys`; {} if it is not an object."""
    members = value.items() if isinstance(value, dict) else ()
    return {key: member for key, member in members if key not in keys}


def omit_empty_values(values: dict[str, Json]) -> dict[str, Json]:
    """Return `values` without None and empty strings or containers; 0 and False remain."""
    return {key: value for key, value in values.items() if value or value == 0}


def split_configuration(values: dict[str, Json]) -> tuple[dict[str, Json], dict[str, Json]]:
    """Return the attributes and the configuration in `values`, each under its original path.

    Arrays are not searched: their items are data, such as the arguments of an expected call.
    """
    attributes: dict[str, Json] = {}
    configuration: dict[str, Json] = {}
    for key, value in values.items():
        if _is_configuration(key, value):
            configuration[key] = value
        elif isinstance(value, dict) and value:
            for result, members in zip(
                (attributes, configuration), split_configuration(value), strict=True
            ):
                if members:
                    result[key] = members
        else:
            attributes[key] = value
    return attributes, configuration


def _is_configuration(key: str, value: Json) -> bool:
    """Return whether `key` and `value` look like a setting of the run, not an outcome."""
    name = _WORD_BOUNDARY.sub("_", key).lower()
    if _OUTCOME_KEY.fullmatch(name):
        return False
    # A short string, as in `"env": "airline"`, only names a configuration.
    is_group = isinstance(value, dict | list) or (
        isinstance(value, str) and not {"{", "[", "=", "\n"}.isdisjoint(value)
    )
    return bool(
        _CONFIGURATION_VALUE.fullmatch(name) or (is_group and _CONFIGURATION_GROUP.fullmatch(name))
    )
