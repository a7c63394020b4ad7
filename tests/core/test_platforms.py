"""Windows and macOS code paths, tested by patching the platform."""

import fcntl
import os
import sys
from pathlib import Path

import pytest

from jp_review import InvalidInputError
from jp_review.core import atomic_writes, files, locks
from jp_review.tui.form.external_editor import build_editor_command
from jp_review.user.directories import UserDirectories


def test_windows_closes_lock_file_before_unlink(tmp_path, monkeypatch):
    calls, close, unlink = [], os.close, os.unlink
    monkeypatch.setattr(locks, "_IS_WINDOWS", True)
    with locks.acquire_lock(tmp_path / "lock"):
        monkeypatch.setattr(os, "close", lambda fd: (calls.append("close"), close(fd)))
        monkeypatch.setattr(os, "unlink", lambda path: (calls.append("unlink"), unlink(path)))
    assert calls == ["close", "unlink"]


def test_windows_retries_replace_on_permission_error(tmp_path, monkeypatch):
    errors, replace = [PermissionError()] * 2, os.replace

    def replace_or_fail(source, destination):
        if errors:
            raise errors.pop()
        replace(source, destination)

    monkeypatch.setattr(os, "replace", replace_or_fail)
    monkeypatch.setattr(sys, "platform", "win32")
    atomic_writes.write_private_file(tmp_path / "file", b"saved")
    assert (tmp_path / "file").read_bytes() == b"saved"


def test_windows_signature_uses_mtime(tmp_path, monkeypatch):
    os.utime(tmp_path, (5, 5))
    monkeypatch.setattr(sys, "platform", "win32")
    assert files.get_file_signature(tmp_path).ctime_ns == 5 * 10**9


def test_windows_editor_command_keeps_backslashes(monkeypatch):
    monkeypatch.setattr(sys, "platform", "win32")
    assert build_editor_command(r"C:\bin\code.exe -w", Path("a b")) == r'C:\bin\code.exe -w "a b"'


@pytest.mark.parametrize("name", ["aux", "CON", "com1.v2", "dot."])
def test_register_rejects_windows_reserved_name(workspace, name):
    with pytest.raises(InvalidInputError, match="Windows"):
        workspace.schemas.register(name, {"type": "object"})


def test_macos_uses_fullfsync(tmp_path, monkeypatch):
    commands = []
    monkeypatch.setattr(sys, "platform", "darwin")
    monkeypatch.setattr(fcntl, "F_FULLFSYNC", 51, raising=False)
    monkeypatch.setattr(fcntl, "fcntl", lambda _, command: commands.append(command))
    atomic_writes.write_private_file(tmp_path / "file", b"saved")
    assert commands == [51]


def test_macos_keeps_legacy_data_directory(own_user, monkeypatch):
    native = own_user / "Library/Application Support/jp-review"
    (native / "journal").mkdir(parents=True)
    monkeypatch.setattr(sys, "platform", "darwin")
    assert UserDirectories.from_environment().data == native
