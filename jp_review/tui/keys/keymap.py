"""The user's key overrides, and the display labels of keys."""

import re
from collections.abc import Iterator, Mapping
from difflib import get_close_matches
from pathlib import Path

from textual.binding import Binding
from textual.keys import Keys, key_to_character

from jp_review.tui.keys import bindings
from jp_review.user.settings import build_setting_error

_UNBOUND_PREFIX = "unbound_"
_KEY_PATTERN = re.compile(r"((?:(?:alt|ctrl|meta|shift|super)\+)*)(.+)")
_KEY_LABELS = {
    "escape": "Esc", "enter": "Enter", "tab": "Tab", "space": "Space", "up": "↑", "down": "↓",
    "left": "←", "right": "→",
    "pageup": "PgUp", "pagedown": "PgDn", "home": "Home", "end": "End",
}  # fmt: skip


class Keymap:
    """The default bindings with `overrides` applied. Invalid or conflicting keys raise an error."""

    def __init__(self, overrides: Mapping[str, str], settings_file: Path = Path()) -> None:
        self._keys = {b.id or "": b.key for context in bindings.CONTEXTS for b in context}
        for name, value in overrides.items():
            if reason := self._validate_override(name, value):
                raise build_setting_error(settings_file, f"keys.{name}", reason)
        self.overrides = {
            name: ",".join(_split_keys(value)) or _UNBOUND_PREFIX + name
            for name, value in overrides.items()
        }
        self._keys |= self.overrides
        for context in bindings.CONTEXTS if overrides else ():
            owners: dict[str, str] = {}
            names = (binding.id or "" for binding in context)
            for name in sorted(names, key=overrides.__contains__):
                for key in self.get_labels(name):
                    if (owner := owners.setdefault(key, name)) != name:
                        reason = f'{key} is also the key of {owner}; give that another, or ""'
                        raise build_setting_error(settings_file, f"keys.{name}", reason)

    def _validate_override(self, name: str, value: str) -> str | None:
        """Return the reason why `value` is invalid for the binding `name`, or None."""
        if name not in self._keys:
            suggestions = get_close_matches(name, self._keys, 1)
            hint = f"; did you mean {suggestions[0]}?" if suggestions else ""
            return f"no key has this name{hint}"
        for key in _split_keys(value):
            match = _KEY_PATTERN.fullmatch(key)
            base = match[2] if match else key
            if len(base) > 1 and base not in set(Keys) and len(key_to_character(base) or "") != 1:
                return f"“{key}” is not a key"
        return None

    def get_keys(self, name: str) -> list[str]:
        return _split_keys(self._keys[name])

    def get_labels(self, name: str) -> list[str]:
        """Return the display names of the keys of the binding ID `name`; none if unbound."""
        return [
            _format_key(key) for key in self.get_keys(name) if not key.startswith(_UNBOUND_PREFIX)
        ]

    def get_label(self, name: str) -> str:
        """Return the display label of the first key of the binding `name`."""
        return next(iter(self.get_labels(name)), "(no key)")

    def get_hint_label(self, name: str) -> str:
        """Return the label of `name`, or the range of all ten digit keys if it ends in "_1"."""
        if name.endswith("_1"):
            return f"{self.get_label(name[:-1] + '0')}–{self.get_label(name[:-1] + '9')}"
        return self.get_label(name)

    def describe_bindings(self, bindings: list[Binding]) -> Iterator[tuple[str, str, str]]:
        """Yield the name, keys and description of each binding, merging the digit bindings."""
        for binding in bindings:
            name = binding.id or ""
            if name.endswith("_1"):
                yield name, self.get_hint_label(name), binding.tooltip[:-1] + "N"
            elif not name[-1].isdigit():
                yield name, " ".join(self.get_labels(name)), binding.tooltip


def _split_keys(value: str) -> list[str]:
    return ["comma"] if value == "," else [key.strip() for key in value.split(",") if key.strip()]


def _format_key(key: str) -> str:
    *modifiers, base = key.split("+") if len(key) > 1 else [key]
    return "+".join([*modifiers, _KEY_LABELS.get(base) or key_to_character(base) or base])
