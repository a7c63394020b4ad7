"""Keys that identify a dataset file, on this machine and in every clone of its repository."""

import os
import sys
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
lazy import fcntl
lazy import subprocess

from jp_review.core.ids import compute_hashed_id
from jp_review.project import find_git_root
from jp_review.sources.readers.log_files import COMPRESSION_SUFFIXES
from jp_review.sources.readers.log_files import strip_compression_suffix as strip_compression_suffix

_FS_IOC_GETVERSION = 0x80087601


def list_compression_variants(path: Path) -> list[Path]:
    """Return `path`, then the paths that the file would have once compressed or decompressed."""
    uncompressed = strip_compression_suffix(path)
    compressed = (
        uncompressed.with_name(uncompressed.name + suffix) for suffix in COMPRESSION_SUFFIXES
    )
    return list(dict.fromkeys([path, uncompressed, *compressed]))


@lru_cache(maxsize=1024)
def compute_file_key(path: Path) -> str:
    """Return a digest of `path` that is equal in every clone, compressed or not."""
    path, root = strip_compression_suffix(path), find_git_root(path.parent)
    portable_path = path.relative_to(root) if root and path.is_relative_to(root) else path
    return compute_hashed_id(os.fsencode(portable_path.as_posix()))


def compute_name_key(path: Path) -> str:
    """Return a digest of the file name of `path`, without a compression suffix."""
    return compute_hashed_id(os.fsencode(strip_compression_suffix(path).name))


def read_file_id(path: Path) -> str | None:
    """Return an ID that a file keeps when it is renamed, and that no later file gets.

    An inode number alone is reused at once, so it is paired with the inode's generation or birth
    time. Without either, the ID lasts only until the file changes.
    """
    with suppress(OSError), path.open("rb") as file:
        status = os.fstat(file.fileno())
        generation: object = getattr(status, "st_birthtime", status.st_ctime_ns)
        if sys.platform == "linux":
            with suppress(OSError):
                version = fcntl.ioctl(file, _FS_IOC_GETVERSION, bytes(8))
                generation = version.hex() if any(version) else generation
        return f"{status.st_ino}-{generation}"
    return None


def are_in_one_repository(first: Path, second: Path) -> bool:
    """Return whether two directories are in clones or worktrees of one git repository."""
    first_root, second_root = find_git_root(first), find_git_root(second)
    if first_root is None or second_root is None or first_root == second_root:
        return first_root == second_root
    return not _list_repository_addresses(first_root).isdisjoint(
        _list_repository_addresses(second_root)
    )


@lru_cache(maxsize=64)
def _list_repository_addresses(root: Path) -> set[str]:
    """Return the normalized locations of the repository at `root` and of its remotes."""
    addresses = set()
    for arguments in (
        ["rev-parse", "--path-format=absolute", "--git-common-dir"],
        ["config", "--get-regexp", r"^remote\..*\.url$"],
    ):
        with suppress(OSError):
            result = subprocess.run(["git", *arguments], cwd=root, capture_output=True, check=False)
            for line in os.fsdecode(result.stdout).splitlines():
                address = line.partition(" ")[2] if arguments[0] == "config" else line
                address = address.rpartition("://")[2].rpartition("@")[2].replace(":", "/")
                addresses.add(os.path.normpath(address.rstrip("/").removesuffix(".git")))
    return addresses
