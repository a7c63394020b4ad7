"""The schema picker, and editing a schema in the external editor."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial

from textual.app import App

from jp_review.core import atomic_writes, exact_json, files
from jp_review.core.errors import InvalidInputError, ReviewError
from jp_review.core.ids import compute_hashed_id
from jp_review.core.text import format_single_line
from jp_review.layout.text.runs import make_ui_run
from jp_review.project import Project
from jp_review.schemas.schema import Schema
from jp_review.tui.form.external_editor import run_external_editor
from jp_review.tui.widgets.host import Choice, Host
lazy from jp_review.api.workspace import Workspace

_TEMPLATE = {
    "type": "object",
    "properties": {
        "verdict": {"title": "Verdict", "enum": ["good", "partial", "bad"]},
        "note": {"title": "Note", "type": "string"},
        "tags": {"title": "Tags", "type": "array", "items": {"type": "string"}},
    },
    "additionalProperties": False,
}


async def pick_schema(
    app: App[object],
    host: Host,
    project: Project,
    current: str,
    on_select: Callable[[Schema], Awaitable[None]],
) -> None:
    """Open a picker of the schemas of `project` at `current`. `on_select` gets the choice."""

    async def edit_schema(name: str) -> None:
        if schema := await _edit_schema(app, project, name):
            await on_select(schema)

    def build_choice(schema: Schema) -> Choice:
        fields = format_single_line(", ".join(field.key for field in schema.fields))
        runs = [make_ui_run(format_single_line(schema.name)), make_ui_run(f"  {fields}", "faint")]
        version = [make_ui_run(f"v{schema.version}", "muted")]
        edit_action = partial(edit_schema, schema.name)
        return Choice(runs, partial(on_select, schema), version, schema.name, edit_action)

    def build_create_choice(name: str) -> Choice:
        runs = [make_ui_run("+ ", "live"), make_ui_run(format_single_line(name))]
        edit_action = partial(edit_schema, name)
        return Choice(runs, edit_action, [make_ui_run("new rubric", "muted")], on_edit=edit_action)

    schemas = project.get_schema_registry().list_writable()
    index = next((i for i, schema in enumerate(schemas) if current in (schema.name, schema.id)), 0)
    title = f"Schema · {host.context.keymap.get_label('picker_edit')} edits one in $EDITOR"
    await host.open_picker(
        title, list(map(build_choice, schemas)), index, create=build_create_choice
    )


async def _edit_schema(app: App[object], project: Project, name: str) -> Schema | None:
    """Edit and register the schema `name`; return None if the user cancels.

    Rejected text is saved, and the next edit of `name` starts from it.
    """
    draft_path = (
        project.user_directories.state
        / project.storage_key
        / "rubrics"
        / f"{compute_hashed_id(name.encode())}.json"
    )
    latest = project.get_schema_registry().find_latest(name)
    initial_text = exact_json.format_for_display(latest.document if latest else _TEMPLATE)
    text = run_external_editor(
        app, files.read_file(draft_path).data.decode() or initial_text, "rubric.json"
    )
    if text is None:
        return None
    with files.translate_os_errors("keep the rubric"):
        if not text.strip():
            draft_path.unlink(missing_ok=True)
            return None
        atomic_writes.write_private_file(draft_path, text.encode())
        try:
            document = exact_json.parse_document(text.encode(), name)
            schema = await asyncio.to_thread(Workspace(project).schemas.register, name, document)
        except ReviewError as cause:
            hint = f"Your text is kept: edit {name} again to fix it, or empty it to start over."
            raise InvalidInputError(f"{cause.message} {cause.hint}", hint) from None
        draft_path.unlink()
    return schema
