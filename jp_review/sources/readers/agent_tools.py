"""The tool tables of Gemini CLI, Qwen Code, OpenCode, Copilot CLI and pi."""

from jp_review.transcript.tools import (
    EDIT_TOOL,
    READ_TOOL,
    SEARCH_TOOL,
    SHELL_TOOL,
    TEST_FAILURE_PATTERNS,
    Tool,
    Toolset,
    compile_failure_pattern,
)

_NEVER_MATCHES = r"(?!)"
_PROSE_TOOL = Tool(file=(), command=(), failures=())
"""A tool whose result is arbitrary text, so that only the log's flag indicates failure."""
_QUESTION_TOOL = _PROSE_TOOL._replace(waits_for_user=True)


def _build_shell_tool(
    exit_pattern: str, *, preamble: str | None = None, trailer: str | None = None
) -> Tool:
    """Return a shell tool whose `exit_pattern` captures a non-zero exit code."""
    failures = (*TEST_FAILURE_PATTERNS, compile_failure_pattern(exit_pattern, r"exit \1"))
    return SHELL_TOOL._replace(failures=failures, preamble=preamble, trailer=trailer)


def build_gemini_toolset() -> Toolset:
    """Return the tools of Gemini CLI and of Qwen Code, which derives from it."""
    shell = _build_shell_tool(
        r"\A(?s:.*)^Exit Code: (-?[1-9]\d*)$(?!(?s:.*)^Exit Code: )"
        r"(?=\s*(?:\Z|Signal:|Background PIDs:|Process Group PGID:|</untrusted_context>))",
        preamble=r"(?:<untrusted_context>\n)?(?:(?:Command: (?s:.*?)\n)?Directory: .*\n)?"
        r"(?:(?:Output[^:\n]*|Stdout): (?:\(empty\))?)?",
        trailer=r"(?:\n(?:(?:Error|Stderr): \((?:none|empty)\)|</untrusted_context>"
        r"|(?:Exit Code|Signal|Background PIDs|Process Group PGID): .*))+",
    )
    read = READ_TOOL._replace(file=("file_path", "absolute_path", "path"), failures=())
    edit = EDIT_TOOL._replace(created=r"\ASuccessfully created", failures=())
    search_names = (
        "grep_search", "search_file_content", "glob", "list_directory", "google_web_search",
        "web_search",
    )  # fmt: skip
    return {
        **dict.fromkeys(("read_file", "read_many_files"), read),
        **dict.fromkeys(search_names, SEARCH_TOOL),
        **dict.fromkeys(("replace", "edit", "write_file"), edit),
        **dict.fromkeys(("invoke_agent", "agent", "task", "web_fetch"), _PROSE_TOOL),
        **dict.fromkeys(("ask_user", "ask_user_question", "exit_plan_mode"), _QUESTION_TOOL),
        "run_shell_command": shell,
    }


def build_opencode_toolset() -> Toolset:
    edit = EDIT_TOOL._replace(
        file=("filePath",),
        replacements=(("oldString", "newString"),),
        created=_NEVER_MATCHES,
        failures=(),
    )
    search_names = "grep", "glob", "list", "codesearch", "websearch"
    return {
        "read": READ_TOOL._replace(file=("filePath",), failures=()),
        **dict.fromkeys(search_names, SEARCH_TOOL),
        **dict.fromkeys(("edit", "multiedit", "write"), edit),
        **dict.fromkeys(("apply_patch", "patch"), Tool(patch="patchText", failures=())),
        **dict.fromkeys(("task", "webfetch"), _PROSE_TOOL),
        **dict.fromkeys(("question", "plan_exit"), _QUESTION_TOOL),
        "bash": _build_shell_tool(
            r"\AExit code (-?[1-9]\d*)$", preamble=r"(?:Exit code -?\d+\n?)?"
        ),
    }


def build_copilot_toolset() -> Toolset:
    shell = _build_shell_tool(
        r"\A(?s:.*)<[^<>\n]*with exit code (-?[1-9]\d*)>\s*\Z",
        trailer=r"<[^<>\n]*with exit code -?\d+>",
    )
    edit = EDIT_TOOL._replace(content_argument="file_text", created=r"\ACreated file", failures=())
    poll_names = (
        f"{verb}_{name}" for verb in ("read", "write", "stop") for name in ("bash", "powershell")
    )
    return {
        "view": READ_TOOL._replace(failures=()),
        **dict.fromkeys(("rg", "grep", "glob", "web_search"), SEARCH_TOOL),
        **dict.fromkeys(("edit", "create"), edit),
        **dict.fromkeys(("bash", "powershell", "local_shell", *poll_names), shell),
        **dict.fromkeys(("task", "read_agent", "web_fetch"), _PROSE_TOOL),
        **dict.fromkeys(("ask_user", "exit_plan_mode"), _QUESTION_TOOL),
    }


def build_pi_toolset() -> Toolset:
    edit = EDIT_TOOL._replace(
        replacements=(("oldText", "newText"),), created=_NEVER_MATCHES, failures=()
    )
    return {
        "read": READ_TOOL._replace(failures=()),
        **dict.fromkeys(("grep", "find", "ls"), SEARCH_TOOL),
        **dict.fromkeys(("edit", "write"), edit),
        "bash": _build_shell_tool(
            r"\A(?s:.*)^Command exited with code (-?[1-9]\d*)\s*\Z",
            trailer=r"Command exited with code -?\d+",
        ),
    }
