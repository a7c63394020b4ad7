"""The commands for the schema registry."""

import re
from collections.abc import Sequence

import click

from jp_review.cli.formatting import format_table
from jp_review.cli.invocation import Invocation, add_shared_options, create_command
from jp_review.core.text import escape_json_control_characters
lazy from jp_review.core.exact_json import format_for_display
lazy from jp_review.schemas.schema import Schema


@create_command(
    "register",
    "schema register rubric --json-schema @rubric.json",
    "schema register rubric --json-schema @rubric.json --identity annotator --promote cost.usd:f64",
)
@click.argument("name")
@click.option("--json-schema", required=True, metavar="JSON", help="Inline, @FILE, or -.")
@click.option(
    "--identity",
    multiple=True,
    metavar="FIELD",
    help="Latest wins per value of these; '' for one per place.",
)
@click.option(
    "--promote",
    multiple=True,
    metavar="FIELD:TYPE",
    help="A SQL column: str, f64, i64 or bool; perhaps with :identity.",
)
def register(
    run: Invocation,
    name: str,
    json_schema: str,
    identity: tuple[str, ...],
    promote: tuple[str, ...],
) -> None:
    """Store a schema, or its next backward-compatible version."""
    if bad := [item for item in promote if ":" not in item]:
        raise click.UsageError(f"--promote takes FIELD:TYPE, not “{bad[0]}”.")
    document = run.read_json(json_schema, "--json-schema")
    schema = run.workspace.schemas.register(
        name,
        document,
        identity=list(filter(None, identity)) if identity else None,
        promote=dict(map(_split_path_and_type, promote)),
    )
    run.print_result(schema.to_json, lambda: [f"{name} v{schema.version} is at {schema.id}."])


def _split_path_and_type(item: str) -> tuple[str, str]:
    """Split `FIELD:TYPE` at the last known type, since a field's name may hold colons."""
    match = re.fullmatch(r"(.+):((?:str|f64|i64|bool)(?::.*)?)", item)
    path, _, kind = item.partition(":")
    return (match[1], match[2]) if match else (path, kind)


@create_command("list", "schema list --include-archived")
@click.option("--include-archived", is_flag=True, help="Also versions that take no new notes.")
def list_schemas(run: Invocation, include_archived: bool) -> None:
    """List the schemas and their versions."""
    _print_schemas(run, run.workspace.schemas.list(include_archived=include_archived))


@create_command("get", "schema get review-note > mine.json")
@click.argument("name")
@click.option("--version", type=int, metavar="N", help="By default, the latest live one.")
def get(run: Invocation, name: str, version: int | None) -> None:
    """Print a schema's JSON."""

    document = run.workspace.schemas.get(name, version).document
    run.print_result(
        lambda: document, lambda: [escape_json_control_characters(format_for_display(document))]
    )


@create_command("archive", "schema archive rubric --version 1")
@click.argument("name")
@click.option("--version", type=int, metavar="N", help="By default, every version.")
def archive(run: Invocation, name: str, version: int | None) -> None:
    """Hide a schema from new notes. Its notes stay valid."""
    _print_schemas(run, run.workspace.schemas.archive(name, version))


@create_command("extend", "schema extend rubric tags")
@click.argument("name")
@click.argument("field", type=click.Choice(["tags", "evidence"]))
def extend(run: Invocation, name: str, field: str) -> None:
    """Register a schema's next version, with room for tags or evidence."""
    _print_schemas(run, [run.workspace.schemas.extend(name, field)])


def _print_schemas(run: Invocation, schemas: Sequence[Schema]) -> None:
    rows = [
        (
            schema.name,
            schema.version,
            "archived" if schema.archived else "unreadable" if schema.document is None else "live",
            None if schema.identity is None else ", ".join(schema.identity) or "place",
            ", ".join(field.key for field in schema.fields),
        )
        for schema in schemas
    ]
    header = ("Name", "Version", "Status", "Identity", "Fields")
    run.print_result(
        lambda: [schema.to_json() for schema in schemas], lambda: format_table(run, header, rows)
    )


@click.group(commands=[register, extend, list_schemas, get, archive])
@add_shared_options
def schema() -> None:
    """Register, extend, list, get and archive schemas."""
