"""Process-wide tuning of startup time, input latency and memory use.

`docs/architecture.md` gives the measured effect of each function.
"""

import gc
import os
import sys
from contextlib import suppress
from typing import NoReturn
lazy import ctypes
lazy import signal

_LAZY_PACKAGES = sys.stdlib_module_names | {"jp_review", "textual", "rich", "markdown_it"}
_M_MMAP_THRESHOLD, _M_ARENA_MAX = -3, -8


def configure_app_process() -> None:
    """Tune the process for the interactive app. Call this before Textual is imported."""
    raise_frame_rate()
    reduce_switch_interval()
    configure_malloc()


def configure_worker_process() -> None:
    """Tune a process that fills the index. The app's keys and ctrl+c are for its parent."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    resume_garbage_collection()
    if sys.platform != "win32":
        os.nice(5)


def enable_lazy_imports() -> None:
    """Defer each later import until its first use. The library must never call this."""
    sys.set_lazy_imports_filter(_is_lazy_import_safe)
    sys.set_lazy_imports("all")


def _is_lazy_import_safe(importer: str | None, imported: str, names: object) -> bool:
    """Return True in the packages that are known to import nothing for its side effects."""
    return (importer or "").partition(".")[0] in _LAZY_PACKAGES


def suppress_garbage_collection() -> None:
    """Raise the GC threshold: imports and commands allocate many objects but few cycles."""
    gc.set_threshold(5_000_000)


def resume_garbage_collection() -> None:
    """Lower the GC threshold for widgets, which do form cycles, and freeze existing objects."""
    gc.freeze()
    gc.set_threshold(100_000)


def raise_frame_rate() -> None:
    """Raise Textual's frame rate from 60, which delays the repaint after a repeated key."""
    os.environ.setdefault("TEXTUAL_FPS", "240")


def reduce_switch_interval() -> None:
    """Shorten the GIL switch interval, so that keys are handled while a worker thread runs."""
    sys.setswitchinterval(0.001)


def configure_malloc() -> None:
    """Make glibc release large freed buffers, which it otherwise keeps in per-thread arenas."""
    if sys.platform == "linux":
        with suppress(AttributeError):  # Not every C library has mallopt.
            ctypes.CDLL(None).mallopt(_M_MMAP_THRESHOLD, 1 << 18)
            ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)


def exit_without_cleanup(code: int) -> NoReturn:
    """Flush stdout and exit with `code`, skipping finalization. All files must be closed."""
    with suppress(OSError):
        sys.stdout.flush()
    os._exit(code)
