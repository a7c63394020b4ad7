"""The commands for the Agent Skill."""

import click

from jp_review.cli.invocation import Invocation, add_shared_options, create_command
from jp_review.core.text import escape_control_characters
lazy from jp_review.services.skill import build_skill_text, install_skill

_STATUS_MESSAGES = {
    "installed": "Installed {path}",
    "updated": "Updated {path}",
    "unchanged": "{path} is up to date",
    "edited": "Did not replace {path}, which was edited. Delete it to install this version",
}


@create_command("install", "skill install", "skill install --project --agent codex")
@click.option("--project", is_flag=True, help="In the checkout, instead of your home directory.")
def install(run: Invocation, project: bool) -> int:
    """Install the skill for Claude Code and Codex. Exit 1 if an edited file was left as it is."""
    results = install_skill(run.agents, run.workspace.path if project else None)
    run.print_result(
        lambda: results,
        lambda: (
            escape_control_characters(_STATUS_MESSAGES[result.status].format(path=result.path))
            for result in results
        ),
    )
    return 1 if any(result.status == "edited" for result in results) else 0


@create_command("show", "skill show")
def show(run: Invocation) -> None:
    """Print the skill's SKILL.md."""
    text = build_skill_text()
    run.print_result(lambda: {"text": text}, text.splitlines)


@click.group(commands=[install, show])
@add_shared_options
def skill() -> None:
    """Teach your agent to read, fix and resolve notes."""
