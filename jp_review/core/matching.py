"""Text normalization and matching for search, `grep`, quotes and failure patterns."""

import math
import re
import time
import unicodedata
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from operator import itemgetter

from jp_review.core.errors import InvalidInputError
from jp_review.core.escapes import find_json_ranges, iter_escapes
from jp_review.core.text import (
    COLOUR_CODE,
    compile_unicode_pattern,
    expand_to_clusters,
    format_single_line,
    iter_clusters,
    strip_printable_ascii,
)

_BASE_TIMEOUT = 1.5
_TIMEOUT_PER_CHARACTER = 2e-6
_MAX_REPEATS = 100_000
_UNICODE_SPACE = re.compile("[\xa0\u2000-\u200a\u202f\u205f\u3000]")
_NORMALIZATION_CANDIDATE = re.compile(rf"(?P<code>{COLOUR_CODE})|[^\x1b]?[^\x00-\x7f]+")
_ESCAPE_CHARACTER_NOTATION = re.compile(r"(?i)\x1b|␛|\\x1b|\\033|\\u001b")
_CONTROL_PLACEHOLDER = r"[\u2400-\u241f␡]|‹[0-9A-F]{4,6}›"
_METACHARACTER = re.compile(r"[.^$*+?{}\[\]\\|()]")
_REPEAT = re.compile(r"(\)?)\{([0-9]{1,30})[,}]")


class PatternTimeoutError(InvalidInputError):
    """A regular expression exceeded its time or memory limit."""


class NormalizedText:
    """Text normalized for matching, with a mapping back to offsets in the stored text.

    Applies NFC and replaces Unicode spaces. Unless `keep_escapes` is set, it also removes ANSI
    colour codes and decodes the escape sequences of embedded JSON.
    """

    def __init__(self, stored: str, *, keep_escapes: bool = False) -> None:
        self.text = self._stored = stored
        self._utf8 = stored.encode(errors="surrogatepass")
        self._special_characters = "" if stored.isascii() else strip_printable_ascii(self._utf8)
        for space in set(_UNICODE_SPACE.findall(self._special_characters)):
            self.text = self.text.replace(space, " ")
        self._replacements: list[tuple[int, int, int, int]] = []
        """For each replacement: its start and end in `text`, then in the stored text."""
        has_codes = not keep_escapes and "\x1b" in stored
        changes: list[tuple[int, int, str]] = []
        if has_codes or not self._is_nfc:
            changes += self._iter_replacements(has_codes)
        if not keep_escapes and "\\" in stored:
            changes += (
                *iter_escapes(stored, start, end) for start, end in find_json_ranges(stored)
            )
        if changes:
            self._apply_replacements(sorted(changes))

    @property
    def _is_nfc(self) -> bool:
        if not (special := self._special_characters):
            return True
        has_accents = any(map(unicodedata.combining, set(special)))
        return unicodedata.is_normalized("NFC", self._stored if has_accents else special)

    def to_folded_utf8(self) -> bytes:
        """Return the case-folded text as UTF-8, for a substring test with `Pattern.needle`."""
        # Put an `i` before each character, because `i` + U+0307 folds as a pair.
        probe = f"i{'i'.join(set(self._special_characters))}"
        if self.text is self._stored and _fold_case(probe) == probe:
            return self._utf8.lower()
        return _fold_case(self.text).encode(errors="surrogatepass")

    def _apply_replacements(self, changes: list[tuple[int, int, str]]) -> None:
        """Apply sorted (start, end, replacement) `changes` to `text`, skipping overlaps."""
        parts, position, length = [], 0, 0
        for start, end, replacement in changes:
            if start >= position:
                parts += [self.text[position:start], replacement]
                length += start - position + len(replacement)
                position = end
                self._replacements.append((length - len(replacement), length, start, end))
        self.text = "".join([*parts, self.text[position:]])

    def _iter_replacements(self, strip_codes: bool) -> Iterator[tuple[int, int, str]]:
        """Yield (start, end, replacement) for non-NFC clusters and, if asked, colour codes."""
        for match in _NORMALIZATION_CANDIDATE.finditer(self.text):
            if match["code"] and strip_codes:
                yield *match.span(), ""
            elif not unicodedata.is_normalized("NFC", match[0]):
                for start, end in iter_clusters(self.text, *match.span()):
                    yield start, end, unicodedata.normalize("NFC", self.text[start:end])

    def map_to_stored(self, start: int, end: int) -> tuple[int, int]:
        """Return the whole clusters of stored text that `text[start:end]` came from."""
        start, end = self.get_stored_range(start)[0], self.get_stored_range(end - 1)[1]
        return expand_to_clusters(self._stored, start, end)

    def get_stored_range(self, offset: int) -> tuple[int, int]:
        """Return the range of stored text that the character at `offset` in `text` came from."""
        index = bisect_right(self._replacements, offset, key=itemgetter(0)) - 1
        if index >= 0:
            _, normalized_end, start, end = self._replacements[index]
            if offset < normalized_end:
                return start, end
            offset += end - normalized_end
        return offset, offset + 1


def fold_text(stored: str) -> str:
    """Return `stored` normalized and case-folded."""
    return NormalizedText(stored).to_folded_utf8().decode(errors="surrogatepass")


fold_name = lru_cache(maxsize=1 << 14)(fold_text)
"""`fold_text` for short strings that recur."""


def _fold_case(text: str) -> str:
    """Case-fold `text`, treating the Turkish dotted and dotless I as `i`."""
    return text.casefold().replace("i\u0307", "i").replace("ı", "i")


class SearchPattern:
    """A regular expression or literal that is matched against normalized text, with a timeout."""

    def __init__(self, source: str, *, ignore_case: bool = False, literal: bool = False) -> None:
        self.source = source
        self._remaining_seconds = _BASE_TIMEOUT
        normalized = NormalizedText(source, keep_escapes=True).text
        literal = literal or not _METACHARACTER.search(source)
        expression = _build_literal_regex(normalized, ignore_case) if literal else normalized
        self._keeps_escapes = (
            bool(_ESCAPE_CHARACTER_NOTATION.search(source)) or "\\\\" in expression
        )
        words = re.split(rf"(?i)\s|{_CONTROL_PLACEHOLDER}", fold_text(source)) if literal else [""]
        self.needle = "" if self._keeps_escapes else max(words, key=len)
        """A substring that folded text must contain in order to match: a fast prefilter."""
        try:
            if not literal and _estimate_repeat_count(expression) > _MAX_REPEATS:
                raise ValueError(f"it repeats something more than {_MAX_REPEATS:,} times")
            self._compiled = compile_unicode_pattern(
                ("(?mif)" if ignore_case else "(?m)") + expression
            )
        except (ValueError, OverflowError, RecursionError) as cause:
            raise InvalidInputError(f"{self} is not a regular expression: {cause}.") from None

    def __str__(self) -> str:
        return f"“{format_single_line(self.source, 60)}”"

    def find_matches(self, stored: str) -> list[tuple[int, int]]:
        """Return the non-empty matches as ranges of `stored`, widened to grapheme clusters."""
        normalized = NormalizedText(stored, keep_escapes=self._keeps_escapes)
        timeout = self._remaining_seconds + len(stored) * _TIMEOUT_PER_CHARACTER
        started = time.process_time()
        try:
            spans = [m.span() for m in self._compiled.finditer(normalized.text, timeout=timeout)]
        except TimeoutError, MemoryError:
            raise PatternTimeoutError(
                f"The pattern {self} takes too long.",
                "Avoid a repeat inside a repeat, as in (a+)+.",
            ) from None
        self._remaining_seconds = min(
            _BASE_TIMEOUT, max(0.1, timeout - time.process_time() + started)
        )
        ranges = (normalized.map_to_stored(start, end) for start, end in spans if start < end)
        return list(dict.fromkeys(ranges))


def _build_literal_regex(text: str, ignore_case: bool) -> str:
    """Return a regular expression that matches `text` literally.

    Whitespace between words matches any whitespace, and a placeholder such as ␛ also matches its
    control character.
    """

    def translate_token(match: re.Match[str]) -> str:
        if match["gap"]:
            return r"\s+"
        if mark := match["mark"]:
            colour = f"{COLOUR_CODE}|" if mark == "␛" else ""
            return f"(?:{colour}{re.escape(_parse_placeholder(mark))}|{mark})"
        # Turkish and English case-fold dotted and dotless i differently.
        return "[iIıİ]" if ignore_case and match[0] in "ıİ" else re.escape(match[0])

    return re.sub(
        rf"(?s)(?P<gap>(?<=\S)\s+(?=\S))|(?P<mark>{_CONTROL_PLACEHOLDER})|.", translate_token, text
    )


def _parse_placeholder(placeholder: str) -> str:
    """Return the control character that is displayed as `placeholder`."""
    if len(placeholder) > 1:
        return chr(min(int(placeholder[1:-1], 16), 0x10FFFF))
    return "\x7f" if placeholder == "␡" else chr(ord(placeholder) - 0x2400)


def _estimate_repeat_count(expression: str) -> int:
    """Return an upper bound on the copies that compiling `expression` would unroll."""
    repeats = _REPEAT.findall(expression)
    group_product = math.prod(max(1, int(count)) for is_group, count in repeats if is_group)
    largest_count = max((int(count) for is_group, count in repeats if not is_group), default=1)
    return group_product * largest_count


def filter_fuzzy[Item](
    query: str, items: Iterable[Item], get_text: Callable[[Item], str]
) -> list[Item]:
    """Return the items that contain every word of `query`, or failing that, as subsequences."""
    words = fold_text(query).split()
    texts = [(item, fold_text(get_text(item))) for item in items]
    exact = [item for item, text in texts if all(word in text for word in words)]
    return exact or [item for item, text in texts if all(_is_subsequence(w, text) for w in words)]


def _is_subsequence(word: str, text: str) -> bool:
    letters = iter(text)
    return all(letter in letters for letter in word)
