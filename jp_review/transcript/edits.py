"""Extracts file edits from tool calls: replacements, patches and whole-file writes."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

from msgspec import Struct

from jp_review.core import exact_json
from jp_review.core.pointers import get_nested
from jp_review.transcript.diffs import Hunk, diff_texts, parse_hunks
from jp_review.transcript.tools import EditFacts, Tool
from jp_review.transcript.transcript import DecodedEntry

PATCH_PATTERN = re.compile(r"\*\*\* Begin Patch(.*?)\*\*\* End Patch", re.DOTALL)
_PATCHED_FILE = re.compile(r"^\*\*\* (Add|Update|Delete) File: (.+)\n", re.MULTILINE)
_MOVE = re.compile(r"\*\*\* Move to: (.+)")


class Replacement(NamedTuple):
    old: str
    new: str


class ToolEdit(Struct, frozen=True, dict=True):
    """The change that a tool call requests in one file."""

    file: str
    replacements: tuple[Replacement, ...] = ()
    new_content: str | None = None
    """The file afterwards; empty if it is deleted."""
    old_content: str | None = None
    """The file beforehand, if the transcript says; empty if it did not exist."""
    hunks: tuple[Hunk, ...] = ()
    """What was really changed, with line numbers, if the transcript says."""
    replaces_all: bool = False
    deletes: bool = False

    @cached_property
    def diff(self) -> list[Hunk]:
        """The logged hunks, or else hunks computed from the content or the replacements."""
        if self.hunks:
            return list(self.hunks)
        if self.new_content is not None:
            return diff_texts(self.old_content or "", self.new_content)
        pairs = self.replacements
        if self.replaces_all and self.old_content and len(pairs) == 1 and pairs[0].old:
            return diff_texts(self.old_content, self.old_content.replace(*pairs[0]))
        return [hunk._replace(start=None) for old, new in pairs for hunk in diff_texts(old, new)]


def extract_edits(
    tool: Tool, file: str, call: DecodedEntry, output: str, facts: Mapping[str, EditFacts]
) -> list[ToolEdit]:
    """Return the edits that `call` requests, using its `output` and the log's `facts` by path."""
    arguments = call.content
    if tool.patch:
        patches = (
            match[1] for text in arguments.values() for match in PATCH_PATTERN.finditer(text)
        )
        return [*_parse_patch(unescape_string(patch), facts) for patch in patches]
    if file and arguments.get("/arguments/command") in tool.editing_commands:
        inserted = arguments.get("/arguments/new_str") or arguments.get("/arguments/insert_text")
        return [ToolEdit(file, (Replacement("", inserted),) if inserted else ())]
    file_facts = facts.get(file, EditFacts())
    replacements = tuple(
        Replacement(arguments[old], arguments[new])
        for old, new in iter_replacement_pointers(tool, arguments)
    )
    content = "" if tool.deletes else arguments.get(f"/arguments/{tool.content_argument}")
    if not file or not (replacements or content is not None or tool.action == "edit"):
        return []
    is_new = content is not None and not tool.deletes and re.search(tool.created, output[:300])
    # An error can quote a rejected diff. `Step.applied_edits` excludes it.
    hunks = tuple(parse_hunks(file_facts.diff or (output if "```diff" in output else "")))
    before = "" if is_new and file_facts.before is None else file_facts.before
    replaces_all = (
        file_facts.replaces_all or get_nested(call.value, "arguments", "replace_all") is True
    )
    return [ToolEdit(file, replacements, content, before, hunks, replaces_all, tool.deletes)]


def iter_replacement_pointers(tool: Tool, arguments: dict[str, str]) -> Iterator[tuple[str, str]]:
    """Yield the pointers of each pair of old and new text in `arguments`."""
    for pointer in arguments:
        parent, _, name = pointer.rpartition("/")
        for old, new in tool.replacements:
            if name == old and f"{parent}/{new}" in arguments:
                yield pointer, f"{parent}/{new}"


def unescape_string(text: str) -> str:
    """Decode `text` as the body of a JSON string. Return it unchanged if it is not one."""
    with suppress(ValueError):
        return text if "\n" in text else str(exact_json.loads(f'"{text}"'))
    return text


def _parse_patch(patch: str, facts: Mapping[str, EditFacts]) -> Iterator[ToolEdit]:
    """Yield an edit for each file of an `apply_patch` input, and two more for a rename."""
    _, *sections = _PATCHED_FILE.split(patch)
    for operation, file, body in zip(sections[::3], sections[1::3], sections[2::3], strict=True):
        # The log gives the full path, where the patch may not.
        file = next((path for path in facts if f"/{path}".endswith(f"/{file}")), file)
        file_facts = facts.get(file, EditFacts())
        if operation == "Add":
            yield ToolEdit(file, new_content=_extract_side(body, "+"), old_content="")
        elif operation == "Delete":
            yield ToolEdit(file, new_content="", old_content=file_facts.before, deletes=True)
        else:
            parts = filter(None, re.split(r"(?m)^@@.*\n", body))
            replacements = (
                Replacement(_extract_side(part, "-"), _extract_side(part, "+")) for part in parts
            )
            changes = tuple(pair for pair in replacements if pair.old != pair.new)
            yield ToolEdit(file, changes, hunks=tuple(parse_hunks(file_facts.diff or "")))
            if moved := _MOVE.match(body):
                # A move changes both paths, and the patch has the full text of neither.
                yield from (ToolEdit(file), ToolEdit(moved[1]))


def _extract_side(lines: str, sign: str) -> str:
    """Return the text of patch `lines` before (`sign` is "-") or after ("+") the change."""
    kept = (line for line in lines.removesuffix("\n").split("\n") if line[:1] in (sign, " ", ""))
    return "".join(f"{line[1:]}\n" for line in kept)
