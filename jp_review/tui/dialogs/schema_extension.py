"""Offers to register a schema version that adds a missing tags or evidence field."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial

from textual import events

from jp_review.core.text import format_single_line
from jp_review.project import Project
from jp_review.schemas.schema import MissingFieldError
from jp_review.tui.widgets.bars import Hint
from jp_review.tui.widgets.host import Host, KeyQuestion
lazy from jp_review.api.workspace import Workspace


async def run_with_schema_extension(
    host: Host, project: Project, change: Callable[[], Awaitable[None]]
) -> None:
    """Run `change`. On `MissingFieldError`, offer to extend the schema in `project` and retry."""
    try:
        await change()
    except MissingFieldError as error:
        retry = partial(run_with_schema_extension, host, project, change)
        offer_schema_extension(host, project, error.schema, error.key, retry)


def offer_schema_extension(
    host: Host, project: Project, name: str, key: str, on_extended: Callable[[], Awaitable[None]]
) -> None:
    """Ask whether to add the field `key` to the schema `name` of `project`. Return at once."""

    async def handle_answer(event: events.Key) -> None:
        if event.key == "y":
            await asyncio.to_thread(Workspace(project).schemas.extend, name, key)
            await on_extended()

    question = f"{format_single_line(name, 30)} has no {key}. Register a version that has?"
    host.prompt_for_key(KeyQuestion(question, [Hint("y", "yes")], handle_answer))
