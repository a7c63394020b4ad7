"""Decodes terminal input into key events, passing only complete sequences to Textual's parser."""

import re
from collections.abc import Iterator

from textual import events
from textual._ansi_sequences import ANSI_SEQUENCES_KEYS
from textual._keyboard_protocol import FUNCTIONAL_KEYS
from textual._xterm_parser import XTermParser
from textual.message import Message

ESC = "\x1b"

# A slow link can split one key's bytes by 100 ms.
_ESCAPE_TIMEOUT_SECONDS = 0.13
_SEQUENCE_TIMEOUT_SECONDS = 1.0
_PASTE_START, _PASTE_END = "\x1b[200~", "\x1b[201~"
_SEQUENCE = re.compile(
    r"\x1b(?:\[M...|\[\[[A-E]|\[\d+[$^@]|\[(?![M\[])[-0-?]*[ -/]*[@-~]|O[\d;]*[A-Za-z])", re.DOTALL
)
_INCOMPLETE_SEQUENCE = re.compile(r"\x1b(?:\[M.{0,2}|\[\[|\[[-0-?]*[ -/]*|O[\d;]*)?\Z", re.DOTALL)
# These sequence prefixes can also be Esc followed by typed characters.
_AMBIGUOUS_PREFIXES = (ESC, "\x1b[", "\x1b[[", "\x1bO")
# Without the kitty protocol, Alt and a key is the same bytes as Esc and that key. It counts as
# Alt only for the keys that edit words, and only if the bytes arrive together.
_WORD_KEYS = ("\x1bb", "\x1bf", "\x1b\x7f")

_KITTY_KEY = re.compile(
    r"\x1b\[(?P<codes>[\d:]*)(?:;(?P<modifiers>\d*)(?::(?P<event>\d+))?(?:;(?P<text>[\d:]*))?)?"
    r"(?P<final>[u~ABCDEFHPQRS])"
)
_XTERM_KEY = re.compile(r"\x1b\[27;(\d+);(\d+)~")
_REPORT = re.compile(r"\x1b\[(?:[IO]|<[-\d;]+[mM]|\?\d+;\d\$y|48(?:;[\d:]+){4}t)")
_MODIFIERS = ("shift", "alt", "ctrl", "super", "hyper", "meta")
_CAPS_LOCK = 64
_RELEASE = "3"
_MODIFIER_AND_LOCK_KEYS = (*range(57358, 57361), *range(57441, 57455))
_KEYPAD = dict(enumerate("0123456789./*-+", 57399)) | {57415: "="}


class KeyDecoder:
    """An incremental decoder. Call `flush_pending` after `timeout` seconds without input."""

    def __init__(self) -> None:
        self._parser = XTermParser()
        self._pending = ""

    @property
    def timeout(self) -> float | None:
        """The seconds to wait for the rest of a pending sequence, or None to wait indefinitely."""
        if not self._pending or self._pending.startswith(_PASTE_START):
            return None
        return (
            _ESCAPE_TIMEOUT_SECONDS
            if self._pending in _AMBIGUOUS_PREFIXES
            else _SEQUENCE_TIMEOUT_SECONDS
        )

    def flush_pending(self) -> Iterator[Message]:
        """Yield the pending input as keys if it can be typed text; otherwise discard it."""
        pending, self._pending = self._pending, ""
        if pending in _AMBIGUOUS_PREFIXES:
            yield from self._decode_characters(pending)

    def decode_input(self, chunk: str) -> Iterator[Message]:
        """Yield the events that `chunk` completes, and buffer an incomplete sequence."""
        had_pending, text = bool(self._pending), self._pending + chunk
        self._pending = ""
        while text:
            if text.startswith(_PASTE_START):
                body = text.removeprefix(_PASTE_START)
                pasted, terminator, remainder = body.partition(_PASTE_END)
                if not terminator:
                    break
                yield events.Paste(pasted.replace("\0", ""))
                text = remainder
            elif sequence := _SEQUENCE.match(text):
                yield from self._decode_sequence(sequence[0])
                text = text[sequence.end() :]
            elif _INCOMPLETE_SEQUENCE.match(text):
                break
            elif text.startswith(_WORD_KEYS) and not had_pending:
                yield from self._parser.feed(text[:2])
                text = text[2:]
            else:
                plain = text[0] + text[1:].partition(ESC)[0]
                yield from self._decode_characters(plain)
                text = text[len(plain) :]
            had_pending = False
        self._pending = text

    def _decode_characters(self, text: str) -> Iterator[Message]:
        for character in text:
            if character == ESC:
                yield events.Key("escape", ESC)
            else:
                yield from self._parser.feed(character)

    def _decode_sequence(self, sequence: str) -> Iterator[Message]:
        """Yield the events of a complete escape `sequence`. An unknown one is dropped."""
        sequence = _XTERM_KEY.sub("\x1b[\\2;\\1u", sequence)
        if match := _KITTY_KEY.fullmatch(sequence):
            yield from self._decode_kitty_key(match)
        elif _REPORT.fullmatch(sequence):
            yield from self._parser.feed(sequence)
        elif isinstance(keys := ANSI_SEQUENCES_KEYS.get(sequence), tuple):
            yield from (events.Key(key.value, None) for key in keys)
        elif isinstance(keys, str):
            yield from self._decode_characters(keys)
        elif len(sequence) == 3 and not sequence[-1].isupper():
            yield from self._decode_characters(sequence)

    def _decode_kitty_key(self, match: re.Match[str]) -> Iterator[Message]:
        """Yield the event for a key in the kitty protocol's encoding, which extends xterm's."""
        number, shifted, unlocalised = f"{match['codes']}::".split(":")[:3]
        code, bits = int(number or 1), int(match["modifiers"] or 1) - 1
        if match["event"] == _RELEASE or code in _MODIFIER_AND_LOCK_KEYS:
            return
        modifiers = {name for bit, name in enumerate(_MODIFIERS) if bits >> bit & 1}
        name = None if code in _KEYPAD else FUNCTIONAL_KEYS.get(f"{code}{match['final']}")
        plain = _KEYPAD.get(code) or (
            _decode_code_points(number) if match["final"] == "u" and not name else ""
        )
        text = _decode_code_points(match["text"] or "")
        if not text and modifiers <= {"shift"}:
            is_upper = bool(modifiers) != bool(bits & _CAPS_LOCK)
            if plain.isalpha() or plain == " " or not modifiers:
                text = plain.upper() if is_upper else plain
            else:
                text = _decode_code_points(shifted)
        # With Option or AltGr, the text is another character than the key's own.
        if text and (modifiers <= {"shift"} or text.lower() != plain.lower()):
            yield from self._decode_characters(text)
        elif name or plain:
            if name == "backspace":
                modifiers.discard("shift")
            name = name or _decode_code_points(unlocalised) or plain.replace(" ", "space")
            yield events.Key("+".join([*sorted(modifiers), name]), None)


def _decode_code_points(codes: str) -> str:
    """Return the text of the colon-separated `codes`, omitting controls and private codes."""
    numbers = [int(code) for code in codes.split(":") if code]
    valid = (code for code in numbers if 0x20 <= code <= 0x10FFFF and not 0xD800 <= code < 0xF900)
    return "".join(character for character in map(chr, valid) if character != "\x7f")
