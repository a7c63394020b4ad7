"""Installs the Agent Skill that teaches a coding agent to work with review notes."""

import hashlib
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from msgspec import Struct

from jp_review.core import files
from jp_review.core.atomic_writes import write_output_file
from jp_review.core.errors import InvalidInputError
from jp_review.user.directories import UserDirectories

SkillStatus = Literal["installed", "updated", "unchanged", "edited"]

_SKILL_PATH = Path("skills/jp-review/SKILL.md")
_CHECKSUM_LINE = re.compile(r"(?m)^<!-- jp-review checksum: [0-9a-f]+ -->\s*\Z")


class SkillInstallation(Struct, frozen=True):
    agent: str
    path: str
    status: SkillStatus
    """`edited` means that the file differs from every installed version, and was not written."""


def build_skill_text() -> str:
    """Return the content of `SKILL.md`. Its last line is a checksum, which reveals later edits."""
    return _append_checksum(Path(__file__).with_name("skill.md").read_text("utf-8") + "\n")


def _append_checksum(body: str) -> str:
    return f"{body}<!-- jp-review checksum: {hashlib.sha256(body.encode()).hexdigest()[:16]} -->\n"


def install_skill(agents: Sequence[str], project_directory: Path | None) -> list[SkillInstallation]:
    """Write the skill for `agents`, or for all if that is empty. An edited file is never replaced.

    It goes into `project_directory`, or for None into the user's directories.
    """
    directories = {
        "claude-code": project_directory / ".claude"
        if project_directory
        else UserDirectories.from_environment().claude_code,
        "codex": (project_directory or Path.home()) / ".agents",
    }
    if unsupported := [agent for agent in agents if agent not in directories]:
        raise InvalidInputError(
            f"The skill can be installed for {' and '.join(directories)}, got {unsupported[0]!r}.",
            "`jp-review skill show` prints it for any other agent.",
        )
    return [
        SkillInstallation(agent, str(path := directory / _SKILL_PATH), _write_skill_file(path))
        for agent, directory in directories.items()
        if agent in agents or not agents
    ]


def _write_skill_file(path: Path) -> SkillStatus:
    text, is_new = build_skill_text(), not path.exists(follow_symlinks=False)
    with files.translate_os_errors(f"write {path}"):
        if not is_new:
            # An editor or git may add a byte-order mark or change the line endings.
            existing = path.read_text("utf-8-sig", "replace") if path.is_file() else ""
            if existing.rstrip() != _append_checksum(_CHECKSUM_LINE.sub("", existing)).rstrip():
                return "edited"
            if existing.rstrip() == text.rstrip():
                return "unchanged"
        path.parent.mkdir(parents=True, exist_ok=True)
        write_output_file(path.resolve(), [text.encode()])
    return "installed" if is_new else "updated"
