"""Removes configuration from an original record, and compares its text with the shared text."""

import json
import re
from contextlib import suppress

from jp_review.core.exact_json import Json
from jp_review.core.pointers import iter_leaves
from jp_review.redaction.redactor import iter_strings
from jp_review.sources.readers.attributes import split_configuration

# The configuration that defines a task. Any other can hold a credential or a private endpoint.
_TASK_CONFIGURATION = re.compile(
    r"(?:.*_)?(?:tools|functions)|tool_definitions|tool_choice|parallel_tool_calls|response_format"
    r"|model|model_name|temperature|top_[pk]|max_(?:output_|completion_|new_)?tokens|seed|stop"
    r"|(?:frequency|presence)_penalty|reasoning_effort"
)
# In an array's items, these hold what a model wrote or was sent, whatever their keys are named.
_CONTENT_KEYS = frozenset(
    {"arguments", "args", "kwargs", "input", "content", "parameters", "input_schema", "inputSchema"}
)
# Readers interpret these members and do not store them verbatim.
_STRUCTURAL_KEYS = frozenset(
    {"role", "from", "source", "type", "timestamp", "schema_version", "trajectory_format"}
)
_STRUCTURAL_VALUE = re.compile(r"[\w.:+-]{1,35}")


def has_only_shared_strings(record: Json, shared: Json) -> bool:
    """Return whether each string value of `record` occurs in a string of `shared`.

    A record can have members that its reader ignores, so that no snapshot holds them.
    """
    shared_strings = {text for _, text in iter_strings(shared)}
    shared_text = "\0".join(shared_strings)

    def is_shared(key: str, text: str) -> bool:
        """Return whether `text`, the value of the member `key`, is shared or structural."""
        if text in shared_strings or text.strip() in shared_text:
            return True
        if key in _STRUCTURAL_KEYS and _STRUCTURAL_VALUE.fullmatch(text):
            return True
        # The arguments of a call can be JSON inside a string, which a snapshot stores decoded.
        with suppress(ValueError):
            return key == "arguments" and all(
                is_shared("", part) for _, part in iter_strings(json.loads(text))
            )
        return False

    return all(
        is_shared(pointer.rpartition("/")[2], leaf)
        for pointer, leaf in iter_leaves(record)
        if isinstance(leaf, str)
    )


def omit_configuration(value: Json, omitted_keys: set[str], *, is_in_array: bool = False) -> Json:
    """Return `value` without configuration, other than tools, the model and sampling parameters.

    The name of each member that is omitted, in whole or in part, is added to `omitted_keys`.
    """
    if isinstance(value, list):
        return [omit_configuration(item, omitted_keys, is_in_array=True) for item in value]
    if not isinstance(value, dict):
        return value
    result = {}
    for key, member in value.items():
        if not member or key == "response_format" or (is_in_array and key in _CONTENT_KEYS):
            result[key] = member
        elif _TASK_CONFIGURATION.fullmatch(key) or not _is_configuration(key, member):
            result[key] = omit_configuration(member, omitted_keys, is_in_array=is_in_array)
        else:
            if kept := _select_task_configuration(member, omitted_keys):
                result[key] = kept
            if kept != member:
                omitted_keys.add(key)
    return result


def _select_task_configuration(configuration: Json, omitted_keys: set[str]) -> dict[str, Json]:
    """Return the members of `configuration` that define the task, at any depth."""
    result: dict[str, Json] = {}
    for key, member in configuration.items() if isinstance(configuration, dict) else ():
        # An object named `model` or `tools` is a section of the configuration, and not a value.
        is_section = isinstance(member, dict) and key not in ("response_format", "tool_choice")
        if is_section and (kept := _select_task_configuration(member, omitted_keys)):
            result[key] = kept
        elif not is_section and _TASK_CONFIGURATION.fullmatch(key):
            result |= omit_configuration({key: member}, omitted_keys)
    return result


def _is_configuration(key: str, value: Json) -> bool:
    """Return whether the member `key` is configuration itself, and does not merely contain some."""
    return bool(split_configuration({key: {} if isinstance(value, dict) else value})[1])
