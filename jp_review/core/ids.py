"""Seven-character IDs, random or hashed. The hash is part of the stored format."""

import hashlib
import os

_ALPHABET = "0123456789abcdefghijklmnopqrstuvwxyz"
_DIGIT_PAIRS = [first + second for first in _ALPHABET for second in _ALPHABET]


def generate_random_id() -> str:
    return _encode_base36(os.urandom(8))


def compute_hashed_id(content: bytes) -> str:
    return _encode_base36(hashlib.sha256(content).digest()[:8])


def _encode_base36(data: bytes) -> str:
    """Return the last seven base-36 digits of the big-endian number in `data`."""
    number = int.from_bytes(data)
    return (
        _ALPHABET[number // 36**6 % 36]
        + _DIGIT_PAIRS[number // 36**4 % 36**2]
        + _DIGIT_PAIRS[number // 36**2 % 36**2]
        + _DIGIT_PAIRS[number % 36**2]
    )
