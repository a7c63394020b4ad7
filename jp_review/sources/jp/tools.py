"""Descriptions of the tools that JP projects commonly define."""

from jp_review.transcript.tools import (
    COMMAND_FAILURE_PATTERNS,
    EDIT_TOOL,
    READ_TOOL,
    SEARCH_TOOL,
    Tool,
    Toolset,
    compile_failure_pattern,
)

_CARGO = Tool(
    failures=(
        compile_failure_pattern(
            r"\ARan (\d+)/\d+ tests, of which ([1-9]\d*) failed", r"\2 of \1 failed"
        ),
        compile_failure_pattern(r"^error(?:\[\w+\])?: .*"),
        *COMMAND_FAILURE_PATTERNS,
    )
)

TOOLS: Toolset = {
    **dict.fromkeys(("fs_read_file", "github_read_file"), READ_TOOL),
    **dict.fromkeys(("fs_grep_files", "fs_grep_user_docs", "fs_list_files"), SEARCH_TOOL),
    **dict.fromkeys(("github_code_search", "github_list_files"), SEARCH_TOOL),
    **dict.fromkeys(("cargo_check", "cargo_test"), _CARGO),
    "fs_create_file": EDIT_TOOL._replace(created_may_overwrite=True),
    "fs_delete_file": Tool("edit", deletes=True, failures=()),
    "fs_move_file": Tool("edit", file=("source",), failures=()),
    "fs_modify_file": EDIT_TOOL._replace(
        replacements=(("old", "new"), ("string_to_replace", "new_string")),
        failures=(compile_failure_pattern(r"\A(\d+)/(?!\1 )\d+ patterns applied"),),
    ),
}
