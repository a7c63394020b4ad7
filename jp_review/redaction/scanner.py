"""Finds credentials in bytes with Kingfisher's offline scanner and the rules in `rules.yaml`."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple
lazy from concurrent.futures import ThreadPoolExecutor

lazy import kingfisher_sdk

# Every rule needs a random-looking word, or a keyword that introduces a value.
_RANDOM_WORD = r"(?<![A-Za-z0-9])(?:(?=[A-Za-z]*\d)(?=\d*[A-Za-z])[A-Za-z0-9]{8}|[A-Za-z0-9]{20})"
_KEYWORD = (
    r"(?i:(?:pass(?:word|wd|phrase)?|pwd|secret|token|credential|key|sig(?:nature)?)\W{0,3}[:=]"
    r"|bearer \S{16}|private key|://[^\s/]*:[^\s/]*@|curl .* (?:-u|--user) |kind: secret)"
)
_LONG_TOKEN = r"(?<![\w-])(?=[\w-]{24})[a-z_-]*[A-Z0-9][\w-]*[a-z][A-Z0-9]"
_CANDIDATE = re.compile(f"{_RANDOM_WORD}|{_KEYWORD}|{_LONG_TOKEN}")
_MAX_PREFILTERED_BYTES = 200_000

# Many rules require white space or a quotation mark on each side of a key.
_PUNCTUATION = b".,;:!?&#@()[]{}<>|*\\\x1b"
_PUNCTUATION_TO_SPACE = bytes.maketrans(_PUNCTUATION, b" " * len(_PUNCTUATION))
_ESCAPES = (b"\\n", b"\\r", b"\\t", b"%3D", b"%20", b"%22")
_COLOR_CODE = re.compile(rb"(?:\x1b|\\u001b)\[[0-9;]{0,40}[mK]")

_PLACEHOLDER = re.compile(
    r"(?i)^[$%<{\[(*/~=.&]|example|placeholder|redacted|^your|x{5}|\*{3}|\.\.\.|…"
    r"|^(?:password|passwd|pass|secret|token|true|false|null|none|string|required)$"
)
_CODE_EXPRESSION = re.compile(r"^(?:[A-Za-z_][\w]*(?:\.|::|->))+[A-Za-z_]+\W*$|^[\w.:]+[(\[<]")
_LITERAL_ASSIGNMENT = re.compile(rb"""(?:["']|[A-Z]=|--[a-z-]+=|[?&;]\w+=|://\S*:)\Z""")
_TRAILING_PUNCTUATION = re.compile(r"(?:&\w+=.*|[.,;)\]}>]+)\Z")
_KEY_LINE = rb"[^A-Za-z0-9+/\n]{0,12}(?:\d{1,6}[^A-Za-z0-9+/\n]{1,4})?[A-Za-z0-9+/=]{16,}"
_KEY_LINES_AFTER_HEADER = re.compile(rb"(?:(?:\s|\\[nr])+" + _KEY_LINE + rb")+")
_KEY_LINES_BEFORE_FOOTER = re.compile(rb"(?m)^(?:" + _KEY_LINE + rb"\r?\n)+.{0,80}\n?.{0,20}\Z")
_MAX_KEY_BYTES = 8000
_RULE_SUFFIX = re.compile(r"\.\d+$")
_GENERIC_KINDS = frozenset({"password", "credential", "bearer-token"})


class Secret(NamedTuple):
    """The offsets of a secret in a text, and the name of the rule that found it."""

    start: int
    end: int
    kind: str


def has_secret_candidate(text: str) -> bool:
    """Return False if no rule can match `text`. This does not load the scanner."""
    return _CANDIDATE.search(text) is not None


def scan_bytes(data: bytes) -> list[Secret]:
    """Return the secrets in UTF-8 `data`, with byte offsets. They may overlap.

    A provider's rule precedes a generic rule in the result.
    """
    secrets = _scan_plain_bytes(data)
    if b"\x1b[" in data or b"u001b[" in data:
        secrets += _scan_without_color_codes(data)
    return sorted(secrets, key=lambda secret: secret.kind in _GENERIC_KINDS)


def _scan_without_color_codes(data: bytes) -> Iterator[Secret]:
    """Yield the secrets that highlighting has split, as `grep --color` does."""
    # For each code, its offset in the stripped data, and the bytes removed up to its end.
    offsets, removed_counts = [0], [0]
    for match in _COLOR_CODE.finditer(data):
        offsets.append(match.start() - removed_counts[-1])
        removed_counts.append(removed_counts[-1] + len(match[0]))

    def restore_offset(offset: int) -> int:
        return offset + removed_counts[bisect_right(offsets, offset) - 1]

    for start, end, kind in _scan_plain_bytes(_COLOR_CODE.sub(b"", data)):
        yield Secret(restore_offset(start), restore_offset(end - 1) + 1, kind)


def _scan_plain_bytes(data: bytes) -> list[Secret]:
    """Return the secrets in `data`, scanned both as is and with its delimiters masked."""
    if len(data) < _MAX_PREFILTERED_BYTES and not has_secret_candidate(
        data.decode(errors="replace")
    ):
        return []
    scanner = _load_scanner()
    with ThreadPoolExecutor(1) as executor:
        original_scan = executor.submit(scanner.scan, data)
        blanked_findings = scanner.scan(_mask_delimiters(data))
        findings = original_scan.result()
    findings += (finding for finding in blanked_findings if not _is_context_rule(finding))
    return [*_convert_finding(finding, data) for finding in findings]


@cache
def _load_scanner() -> kingfisher_sdk.Scanner:
    """Compile the rules, or load them from Kingfisher's cache. The scanner uses no network."""
    return kingfisher_sdk.Scanner(kingfisher_sdk.Rules([Path(__file__).with_name("rules.yaml")]))


def _mask_delimiters(data: bytes) -> bytes:
    """Replace punctuation, escapes and color codes with spaces, which keeps every offset."""
    if b"\x1b" in data:
        data = _COLOR_CODE.sub(lambda match: b" " * len(match[0]), data)
    for escape in _ESCAPES:
        data = data.replace(escape, b" " * len(escape))
    return data.translate(_PUNCTUATION_TO_SPACE)


def _get_kind(finding: kingfisher_sdk.Finding) -> str:
    """Return the rule name of `finding`, without its namespace and numeric suffix."""
    return _RULE_SUFFIX.sub("", finding.rule_id).rpartition(".")[2].rpartition("/")[2]


def _is_context_rule(finding: kingfisher_sdk.Finding) -> bool:
    """Return whether the rule relies on punctuation to tell a literal from source code."""
    return _get_kind(finding) in _GENERIC_KINDS


def _convert_finding(finding: kingfisher_sdk.Finding, data: bytes) -> Iterator[Secret]:
    """Yield the extent of `finding` in `data`, unless it is a placeholder or an identifier."""
    kind = _get_kind(finding)
    start, end = finding.location["start_offset"], finding.location["end_offset"]
    if not finding.visible and not re.search("secret|token|passphrase", kind):
        return
    if kind == "private-key" and finding.rule_id.startswith("custom."):
        if lines_after := _KEY_LINES_AFTER_HEADER.match(data, end):
            yield Secret(start, lines_after.end(), kind)
        elif data.startswith(b"-----END", start) and (
            lines_before := _KEY_LINES_BEFORE_FOOTER.search(
                data, max(0, start - _MAX_KEY_BYTES), start
            )
        ):
            yield Secret(lines_before.start(), end, kind)
    elif kind in _GENERIC_KINDS:
        value = _TRAILING_PUNCTUATION.sub("", data[start:end].decode(errors="replace"))
        is_literal = _LITERAL_ASSIGNMENT.search(data, max(0, start - 80), start) is not None
        if _is_plausible_value(value, is_password_literal=kind == "password" and is_literal):
            yield Secret(start, start + len(value.encode()), kind)
    elif not finding.secret.endswith("EXAMPLE") and "[REDACTED:" not in finding.secret:
        yield Secret(start, end, kind)


def _is_plausible_value(value: str, *, is_password_literal: bool) -> bool:
    """Return whether an assigned `value` is a credential, and not code or a placeholder."""
    if len(value) < 4 or _PLACEHOLDER.search(value) or _CODE_EXPRESSION.search(value):
        return False
    if is_password_literal:
        return re.search(r"\w", value) is not None
    has_digit_and_letter = re.search(r"\d", value) and re.search(r"[A-Za-z]", value)
    case_change_count = len(re.findall(r"[a-z][A-Z]", value))
    return bool(has_digit_and_letter and len(value) >= 7) or case_change_count * 6 > len(value) > 15
