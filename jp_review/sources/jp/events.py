"""The entries of `events.json`, decoded one by one on demand."""

from functools import partial

import msgspec
import pybase64

from jp_review.core import exact_json
from jp_review.core.exact_json import Json
from jp_review.sources.jp.blocks import EventBlock
from jp_review.sources.jp.tools import TOOLS
from jp_review.transcript.entries import KINDS_BY_TYPE, TURN_KINDS, EntryHead
from jp_review.transcript.transcript import Transcript

_ENCODED_FIELDS: dict[str, tuple[str, ...]] = dict.fromkeys(TURN_KINDS, ("metadata",)) | {
    "call": ("metadata", "arguments"),
    "result": ("metadata", "content"),
}


class JpTranscript(Transcript):
    toolset = TOOLS

    def __init__(self, blocks: list[EventBlock]) -> None:
        self.blocks = blocks
        self.raw = [raw for block in blocks for raw in block.raw]
        heads = [head for block in blocks for head in block.heads]
        super().__init__(heads, partial(_decode_entry, self.raw, heads))

    def is_annotatable(self, index: int) -> bool:
        """Return False for a leading configuration entry, which JP moves to `base_config.json`."""
        return index > 0 or self.kinds[0] != "config"


def _decode_entry(raw: list[msgspec.Raw], heads: list[EntryHead], index: int) -> dict[str, Json]:
    """Return the entry at `index`, with its base64 fields decoded."""
    try:
        entry: dict[str, Json] = exact_json.loads(raw[index])
    except (msgspec.DecodeError, RecursionError) as cause:
        # Show valid JSON that Python cannot decode as text, so the other entries stay readable.
        stored = bytes(raw[index]).decode()
        return {"type": heads[index].type, "undecodable": str(cause), "stored": stored}
    kind = KINDS_BY_TYPE.get(entry["type"])
    for key in _ENCODED_FIELDS.get(kind or "", ()):
        if key in entry:
            entry[key] = _decode_base64(entry[key])
    return entry


def _decode_base64(value: Json) -> Json:
    """Return `value` with each string decoded that is canonical base64 of UTF-8 text."""
    if isinstance(value, dict):
        return {key: _decode_base64(child) for key, child in value.items()}
    if isinstance(value, list):
        return [_decode_base64(child) for child in value]
    if not isinstance(value, str):
        return value
    try:
        data = pybase64.b64decode(value, validate=True)
        # Only the last group can be spelled in more than one way, as `QR==` is.
        last_group = data[-(len(data) % 3 or 3) :]
        is_canonical = value[-4:] == pybase64.b64encode_as_string(last_group)
        return data.decode() if is_canonical else value
    except ValueError:
        return value
