"""Locates the per-user directories of jp-review and of the agents."""

import os
import sys
from pathlib import Path
from typing import NamedTuple

from platformdirs import PlatformDirs


class UserDirectories(NamedTuple):
    jp_data: Path
    data: Path
    state: Path
    cache: Path
    claude_code: Path
    codex: Path
    gemini_home: Path
    """The directory that contains `.gemini`."""
    qwen_code: Path
    opencode_database: Path
    copilot_cli: Path
    pi_sessions: Path
    settings_file: Path

    @classmethod
    def from_environment(cls) -> UserDirectories:
        defaults = PlatformDirs("jp-review", appauthor=False)
        config_directory = _resolve_legacy_directory(defaults.user_config_path, "config.toml")
        settings_file = os.environ.get("JP_REVIEW_CONFIG") or config_directory / "config.toml"
        home = Path.home()
        opencode = _resolve_override(home / ".local/share", "XDG_DATA_HOME") / "opencode"
        pi = _resolve_override(home / ".pi/agent", "PI_CODING_AGENT_DIR")
        return cls(
            _find_jp_data_directory(),
            _resolve_legacy_directory(defaults.user_data_path, "journal"),
            _resolve_legacy_directory(defaults.user_state_path, "*/*/bookmark.json"),
            defaults.user_cache_path,
            _resolve_override(home / ".claude", "CLAUDE_CONFIG_DIR"),
            _resolve_override(home / ".codex", "CODEX_HOME"),
            _resolve_override(home, "GEMINI_CLI_HOME"),
            _resolve_override(home / ".qwen", "QWEN_RUNTIME_DIR", "QWEN_HOME"),
            (opencode / (os.environ.get("OPENCODE_DB") or "opencode.db")).resolve(),
            _resolve_override(home / ".copilot", "COPILOT_HOME"),
            _resolve_override(pi / "sessions", "PI_CODING_AGENT_SESSION_DIR"),
            Path(settings_file),
        )

    def with_root(self, root: Path) -> UserDirectories:
        """Return a copy with the same settings file and every directory under `root`."""
        names = (
            "jp", "data", "state", "cache", "claude", "codex", "gemini", "qwen",
            "opencode/opencode.db", "copilot", "pi",
        )  # fmt: skip
        return UserDirectories._make([*(root / name for name in names), self.settings_file])


def _resolve_override(default: Path, *variable_names: str) -> Path:
    """Return the path in the first non-empty variable of `variable_names`, else `default`."""
    path = next(filter(None, map(os.environ.get, variable_names)), default)
    return Path(os.path.expanduser(path)).resolve()  # noqa: PTH111 - it accepts an unknown user


def _resolve_legacy_directory(directory: Path, pattern: str) -> Path:
    """Return `directory`, or the native macOS one if only that has files matching `pattern`.

    Only newer versions of platformdirs follow the XDG variables on macOS. This keeps data that was
    stored before an upgrade in use.
    """
    legacy = Path.home() / "Library/Application Support/jp-review"
    if sys.platform == "darwin" and not any(directory.glob(pattern)) and any(legacy.glob(pattern)):
        return legacy
    return directory


def _find_jp_data_directory() -> Path:
    """Return JP's user data path from the environment or the platform, existing or not."""
    if override := os.environ.get("JP_USER_DATA_DIR"):
        return Path(override).absolute()
    if (xdg := Path(os.environ.get("XDG_DATA_HOME", ""))).is_absolute():
        return xdg / "jp"
    if sys.platform == "win32":
        return Path(os.environ["LOCALAPPDATA"], "jp", "data")
    base = "Library/Application Support" if sys.platform == "darwin" else ".local/share"
    return Path.home() / base / "jp"
