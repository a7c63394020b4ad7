"""The fixed assignment of tasks to a development split and a test split."""

import hashlib
from typing import Literal

Split = Literal["dev", "test"]


def get_split(task: str) -> Split:
    """Return "dev" if the first bit of the SHA-256 of `task` is 0, else "test".

    The result depends on `task` alone, so all trials of a task share a split in every run. It must
    never change: a task that was used for tuning would then count toward a test score.
    """
    digest = hashlib.sha256(task.encode("utf-8", "surrogatepass")).digest()
    return "dev" if digest[0] < 0x80 else "test"
