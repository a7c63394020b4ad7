"""Replacing secrets with markers. All shared and exported text passes through `Redactor`."""

import re
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from itertools import accumulate

from msgspec import Struct

from jp_review.core.exact_json import Json
from jp_review.core.matching import SearchPattern
from jp_review.core.text import format_count
from jp_review.redaction.scanner import Secret, has_secret_candidate, scan_bytes

MARKER = re.compile(r"\[REDACTED:([\w-]+)\]")

_CUSTOM_KIND = "custom"
_BATCH_BYTES = 8 << 20
# More newlines than the lookahead of any two-part rule, so no rule pairs two separate strings.
_TERMINATOR = b'"' + b"\n" * 8
_FRAGMENT_LENGTH = 14
_MIN_TRUNCATED_LENGTH = 4


class RedactionPolicy(Struct, frozen=True):
    """The options for redacting shared files and exports."""

    is_enabled: bool = True
    patterns: tuple[str, ...] = ()
    """The user's own regular expressions, which match in any case."""
    keeps_removed_text: bool = False
    """Whether to publish snapshot entries that their log no longer has."""

    def __post_init__(self) -> None:
        self.compile_patterns()

    def compile_patterns(self) -> list[SearchPattern]:
        """Return `patterns` compiled. Raises `InvalidInputError` if one is invalid."""
        return [SearchPattern(pattern, ignore_case=True) for pattern in self.patterns]


class Redactor:
    """Finds the secrets in complete texts, such as a transcript's entries, and replaces them.

    A secret that is recognized once is also replaced where no rule would match it.
    """

    def __init__(self, policy: RedactionPolicy, values: Json) -> None:
        """Scan each string and member name in the JSON value `values`."""
        self._policy = policy
        self._kind_by_secret: dict[str, str] = {}
        secrets = self._find_secrets(values, self._kind_by_secret)
        self._replacements = {
            text: _insert_markers(text, matches) for text, matches in secrets.items()
        }
        self.counts: Counter[str] = Counter()
        """How many secrets of each kind `redact` has replaced."""

    def redact_value(self, value: Json, *, is_excerpt: bool = False) -> Json:
        """Return `value` with `[REDACTED:kind]` for each secret; the same object if it has none.

        Args:
            value: A part of the scanned values, unless `is_excerpt`.
            is_excerpt: Whether `value` is other text that may repeat a part of a secret, such as a
                title or a note. It is then scanned too.
        """
        replacements = self._replacements
        if is_excerpt:
            kind_by_secret = dict(self._kind_by_secret)
            secrets = self._find_secrets(value, kind_by_secret)
            if kind_by_secret:
                fragments = _FragmentIndex(kind_by_secret)
                for text in {text for _, text in iter_strings(value)}:
                    secrets[text] += fragments.find_fragments(text)
            replacements = {
                text: _insert_markers(text, matches) for text, matches in secrets.items() if matches
            }
        redacted = _replace_strings(value, replacements) if replacements else value
        if redacted is not value:
            self.counts += count_markers(redacted) - count_markers(value)
        return redacted

    def _find_secrets(
        self, value: Json, kind_by_secret: dict[str, str]
    ) -> defaultdict[str, list[Secret]]:
        """Return the secrets in each string of `value`, and add new ones to `kind_by_secret`."""
        secrets: defaultdict[str, list[Secret]] = defaultdict(list)
        if not self._policy.is_enabled:
            return secrets
        strings = list(dict.fromkeys(iter_strings(value)))
        batches = list(_create_batches(strings))
        for batch in batches:
            batch.add_matches(scan_bytes(batch.data), secrets)
        for pattern in self._policy.compile_patterns():
            for text in dict.fromkeys(text for _, text in strings):
                for start, end in pattern.find_matches(text):
                    secrets[text].append(Secret(start, end, _CUSTOM_KIND))
        for text, matches in secrets.items():
            for start, end, kind in matches:
                kind_by_secret.setdefault(text[start:end], kind)
        for batch in batches:
            batch.add_matches(_find_repetitions(batch.data, kind_by_secret), secrets)
        return secrets


def has_possible_secret(policy: RedactionPolicy, value: Json) -> bool:
    """Return False if `value` cannot hold a secret. This does not load the scanner."""
    if not policy.is_enabled:
        return False
    patterns = policy.compile_patterns()
    return any(
        has_secret_candidate(f"{name}={text}")
        or any(pattern.find_matches(text) for pattern in patterns)
        for name, text in iter_strings(value)
    )


def count_markers(value: Json) -> Counter[str]:
    """Return the number of `[REDACTED:kind]` markers of each kind in `value`."""
    return Counter(*MARKER.findall(text) for _, text in iter_strings(value))


def format_counts(counts: Counter[str]) -> str:
    """Return text such as "3 secrets: 2 github-pat, 1 password"."""
    kinds = ", ".join(f"{count:,} {kind}" for kind, count in counts.most_common())
    return f"{format_count(counts.total(), 'secret')}: {kinds}"


def iter_strings(value: Json, name: str = "") -> Iterator[tuple[str, str]]:
    """Yield each string and member name in `value`, after the name of the member that holds it."""
    if isinstance(value, str):
        yield name, value
    elif isinstance(value, dict):
        for key, child in value.items():
            yield "", key
            yield from iter_strings(child, key)
    elif isinstance(value, list):
        for child in value:
            yield from iter_strings(child, name)


class _Batch:
    """Many strings as one input for the scanner, each as `name="text"`."""

    def __init__(self, strings: list[tuple[str, bytes, bytes]]) -> None:
        """`strings` has each text, its encoded prefix and its encoded form."""
        self._texts = [text for text, _, _ in strings]
        pieces = [*(prefix, data, _TERMINATOR) for _, prefix, data in strings]
        offsets = list(accumulate(map(len, pieces)))
        self._starts, self._ends = offsets[0::3], offsets[1::3]
        self.data = b"".join(pieces)

    def add_matches(self, matches: Iterable[Secret], secrets: dict[str, list[Secret]]) -> None:
        """Add `matches`, which have byte offsets in `data`, to `secrets` by text and code point."""
        for start, end, kind in matches:
            index = bisect_right(self._ends, start)
            # The part of a match that runs on into the next string is an artifact of the batch.
            if index < len(self._texts) and self._starts[index] < end:
                text_start, text = self._starts[index], self._texts[index]
                low, high = max(start, text_start), min(end, self._ends[index])
                first = (
                    low - text_start if text.isascii() else self._count_characters(text_start, low)
                )
                secrets[text].append(Secret(first, first + self._count_characters(low, high), kind))

    def _count_characters(self, start: int, end: int) -> int:
        """Return the number of code points between the byte offsets `start` and `end`."""
        return len(self.data[start:end].decode(errors="replace"))


def _create_batches(strings: list[tuple[str, str]]) -> Iterator[_Batch]:
    """Group (member name, text) pairs into scanner inputs of about `_BATCH_BYTES` each."""
    pending: list[tuple[str, bytes, bytes]] = []
    byte_count = 0
    for name, text in strings:
        # A leading byte-order mark or NUL would make the scanner decode the batch as UTF-16.
        data = text.encode(errors="replace").replace(b"\0", b" ")
        pending.append((text, f' {name[-40:]}="'.encode(errors="replace"), data))
        byte_count += len(data)
        if byte_count > _BATCH_BYTES:
            yield _Batch(pending)
            pending, byte_count = [], 0
    if pending:
        yield _Batch(pending)


def _find_repetitions(data: bytes, kind_by_secret: dict[str, str]) -> Iterator[Secret]:
    """Yield each occurrence of a known secret, except one that could be an ordinary word."""
    for secret, kind in kind_by_secret.items():
        if len(secret) >= 16 or (len(secret) >= 7 and not secret.isalpha()):
            needle = secret.encode(errors="replace")
            start = data.find(needle)
            while start >= 0:
                yield Secret(start, start + len(needle), kind)
                start = data.find(needle, start + len(needle))


class _FragmentIndex:
    """Finds parts of known secrets in text that was cut from a longer one."""

    def __init__(self, kind_by_secret: dict[str, str]) -> None:
        self._kind_by_secret = kind_by_secret
        self._kind_by_fragment = {
            line[start : start + _FRAGMENT_LENGTH]: kind
            for secret, kind in kind_by_secret.items()
            for line in secret.split()
            for start in range(len(line) - _FRAGMENT_LENGTH + 1)
        }

    def find_fragments(self, text: str) -> Iterator[Secret]:
        """Yield each substring of a secret in `text`, and any prefix before a final ellipsis."""
        for start in range(len(text) - _FRAGMENT_LENGTH + 1):
            if kind := self._kind_by_fragment.get(text[start : start + _FRAGMENT_LENGTH]):
                yield Secret(start, start + _FRAGMENT_LENGTH, kind)
        if text.endswith("…"):
            end = len(text) - 1
            for length in range(_MIN_TRUNCATED_LENGTH, min(end, _FRAGMENT_LENGTH) + 1):
                for secret, kind in self._kind_by_secret.items():
                    if secret.startswith(text[end - length : end]):
                        yield Secret(end - length, end, kind)


def _insert_markers(text: str, secrets: list[Secret]) -> str:
    """Replace `secrets` in `text`. Overlapping ones become one marker, of the first kind."""
    markers = [match.span() for match in MARKER.finditer(text)]
    pieces: list[str] = []
    position = 0
    for start, end, kind in sorted(secrets, key=lambda secret: secret.start):
        if start == end or any(low <= start and end <= high for low, high in markers):
            continue
        if start >= position:
            pieces += [text[position:start], f"[REDACTED:{kind}]"]
        position = max(position, end)
    return "".join([*pieces, text[position:]])


def _replace_strings(value: Json, replacements: dict[str, str]) -> Json:
    """Return `value` with its strings replaced, or the same object if none changes."""
    replaced: Json
    if isinstance(value, str):
        replaced = replacements.get(value, value)
    elif isinstance(value, list):
        replaced = [_replace_strings(child, replacements) for child in value]
    elif isinstance(value, dict):
        replaced = {}
        for key, child in value.items():
            name: str = replacements.get(key) or key
            while name in replaced:
                name += "'"
            replaced[name] = _replace_strings(child, replacements)
    else:
        return value
    return value if replaced == value else replaced
