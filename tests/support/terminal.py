"""Runs the program in a pseudo-terminal."""

import sys

from benchmarks.terminal import Terminal

JP_REVIEW = [sys.executable, "-m", "jp_review"]


def start_program(*arguments, until="Does it handle", **options) -> Terminal:
    """Start jp-review with `arguments`, and wait until the screen shows `until`."""
    terminal = Terminal([*JP_REVIEW, *map(str, arguments)], **options)
    terminal.wait_for(until)
    return terminal
