"""Determining the active model at each entry of a JP conversation."""

from bisect import bisect_right

from jp_review.core.exact_json import Json
from jp_review.core.pointers import get_nested
from jp_review.transcript.transcript import Transcript

_MODEL = ("assistant", "model", "id")
_ALIASES = ("providers", "llm", "aliases")


class ModelTimeline:
    """The model at each entry, computed by applying each delta to the base configuration."""

    def __init__(self, transcript: Transcript, base_config: Json) -> None:
        self._model: dict[str, Json] = {}
        self._aliases: dict[str, Json] = {}
        self._apply_settings(base_config)
        self._starts, self._names = [-1], [self._format_name()]
        for index, kind in enumerate(transcript.kinds):
            if kind == "config":
                self._apply_entry(transcript.decode_entry(index).value)
                self._starts.append(index)
                self._names.append(self._format_name())

    def get_model_at(self, index: int) -> str | None:
        """Return `provider/name` for the entry at `index`, or None if no model is configured."""
        return self._names[bisect_right(self._starts, index) - 1]

    def _apply_entry(self, entry: dict[str, Json]) -> None:
        """Apply the reset, the unsets and the settings of the configuration entry `entry`."""
        if entry.get("op") == "reset":
            self._model, self._aliases = {}, {}
        unsets = entry.get("unsets")
        for path in unsets if isinstance(unsets, list) else ():
            for part in ("provider", "name"):
                if f"{'.'.join(_MODEL)}.{part}.".startswith(f"{path}."):
                    self._model.pop(part, None)
        self._apply_settings(entry.get("delta", entry))

    def _apply_settings(self, settings: Json) -> None:
        """Merge the aliases and the model of `settings` into the current state."""
        if isinstance(aliases := get_nested(settings, *_ALIASES), dict):
            self._aliases |= aliases
        model = get_nested(settings, *_MODEL)
        seen = set()
        while isinstance(model, str) and model in self._aliases and model not in seen:
            seen.add(model)
            model = self._aliases[model]
        if isinstance(model, str):
            self._model = {"name": model}
        elif isinstance(model, dict):
            self._model |= {part: value for part, value in model.items() if value}

    def _format_name(self) -> str | None:
        """Return the current model as `provider/name`, or None if neither part is set."""
        parts = (self._model.get("provider"), self._model.get("name"))
        return "/".join(str(part) for part in parts if part) or None
