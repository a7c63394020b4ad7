"""The registry of log formats. It imports a reader only on demand, so any layer can use it."""

from functools import cache
from importlib import import_module
from typing import Any, NamedTuple


class ReaderSpec(NamedTuple):
    agent: str
    """The format's name in `--agent`, settings and snapshots. Several readers can share one."""
    class_path: str
    """`module:Class` of a `Reader`. A relative module is in `jp_review.sources.readers`."""
    description: str = ""
    """Follows `agent` in the list of known formats."""


READERS = (
    ReaderSpec("claude-code", ".claude_code:ClaudeCodeReader"),
    ReaderSpec("codex", ".codex:CodexReader"),
    ReaderSpec("codex", ".codex_exec:CodexExecReader"),
    ReaderSpec("gemini-cli", ".gemini_cli:GeminiCliReader"),
    ReaderSpec("qwen-code", ".qwen_code:QwenCodeReader"),
    ReaderSpec("opencode", ".opencode:OpenCodeReader"),
    ReaderSpec("copilot-cli", ".copilot_cli:CopilotCliReader"),
    ReaderSpec("pi", ".pi:PiReader"),
    ReaderSpec("messages", ".messages:MessagesReader", "message lists in JSON, Parquet or CSV"),
    ReaderSpec("otel", ".otel:OtelReader", "OpenTelemetry spans"),
    ReaderSpec("langfuse", ".langfuse:LangfuseReader"),
    ReaderSpec("atif", ".atif:AtifReader"),
    ReaderSpec("swe-agent", ".swe_agent:SweAgentReader"),
    ReaderSpec("inspect", ".inspect_ai:InspectReader"),
)


def list_agent_names() -> tuple[str, ...]:
    return ("jp", *dict.fromkeys(spec.agent for spec in READERS))


def describe_known_formats() -> str:
    """Return a sentence that lists every format, for the hint of an error."""
    descriptions = {"jp": "a folder with events.json"}
    descriptions |= {spec.agent: spec.description for spec in READERS if spec.description}
    *names, last_name = (
        f"{name} ({descriptions[name]})" if name in descriptions else name
        for name in list_agent_names()
    )
    return f"The formats are {', '.join(names)} and {last_name}."


def import_readers(agent: str | None = None) -> list[Any]:
    """Return the registered readers, or only those of `agent`. `load_readers` is the typed form."""
    return [_create_reader(spec.class_path) for spec in READERS if agent in (None, spec.agent)]


@cache
def _create_reader(class_path: str) -> object:
    """Import and instantiate `module:Class`; a relative module is in `sources.readers`."""
    module_name, _, class_name = class_path.partition(":")
    return getattr(import_module(module_name, "jp_review.sources.readers"), class_name)()
