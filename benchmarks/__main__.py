"""Runs the benchmark suites named as arguments, or all. Linux only: it reads /proc."""

import compileall
import os
import sys
import tempfile
from pathlib import Path

import jp_review
from benchmarks import (
    app,
    commands,
    data,
    design_choices,
    judge,
    logs,
    scaling,
    search,
    tags,
    user_data,
)
from benchmarks.report import print_heading
from jp_review.user.directories import UserDirectories


def run_real_size(scratch: Path) -> None:
    directory = data.add_local_copy(data.build_workspace(scratch / "real", data.REAL))
    app.measure_conversation(directory, data.REAL)
    app.measure_reload_memory(directory, data.REAL)


def run_big(scratch: Path) -> None:
    directory = data.add_local_copy(data.build_workspace(scratch / "big", data.BIG))
    app.measure_conversation(directory, data.BIG)
    commands.compare_with_empty_app(
        directory, "`export --to html`", "export", "last", "--to", "html"
    )
    app.measure_long_messages(data.build_workspace(scratch / "small", data.SMALL))


def run_growth(scratch: Path) -> None:
    for size in (data.BIG, data.HUGE):
        directory = data.build_workspace(scratch / f"{size.entries}", size)
        print_heading(f"Growth: {size.name}")
        app.measure_growth(directory)


def run_command_line(scratch: Path) -> None:
    directory = data.build_workspace(scratch / "batch", data.REAL)
    commands.measure_basic_commands(directory, scratch)
    app.measure_note_list(directory)
    sizes = (data.SMALL, data.REAL, data.BIG)
    commands.measure_all_commands(
        {s.name: data.build_workspace(scratch / f"{s.entries}", s) for s in sizes}, scratch
    )


def run_workspace(scratch: Path) -> None:
    data.build_workspace(scratch / "many", data.TYPICAL, conversations=1000)
    data.add_unique_word(scratch / "many", data.TYPICAL)
    print_heading("1,000 conversations, 500 MB, 100,000 notes")
    commands.measure_workspace(scratch / "many")
    app.measure_conversation_list(scratch / "many")


def run_renaming(scratch: Path) -> None:
    data.build_workspace(scratch / "many", data.TYPICAL, conversations=1000)
    print_heading("Renaming a tag")
    tags.measure_renaming(scratch / "many")


def run_other_agents(scratch: Path) -> None:
    logs.measure_startup(scratch)
    logs.measure_lists(scratch)
    logs.measure_commands(scratch)


def run_design(scratch: Path) -> None:
    design_choices.measure_widgets()
    design_choices.measure_optimizations(data.build_workspace(scratch / "big", data.BIG))


def run_user_data(scratch: Path) -> None:
    for index, directory in enumerate(filter(None, os.environ.get("DATA", "").split(os.pathsep))):
        # Notes on a log follow its ID into every project, and two directories may share IDs.
        os.environ["XDG_DATA_HOME"] = f"{scratch}/data{index}"
        user_data.measure_all_features(Path(directory), scratch / f"own{index}")


SUITES = {
    "real_size": run_real_size,
    "big": run_big,
    "growth": run_growth,
    "ten_times": scaling.measure_scaling,
    "command_line": run_command_line,
    "workspace": run_workspace,
    "search": search.measure_against_peers,
    "datasets": search.measure_datasets,
    "huge_search": search.measure_huge_search,
    "renaming": run_renaming,
    "other_agents": run_other_agents,
    "judge": judge.measure_judging,
    "design": run_design,
    "your_data": run_user_data,
}

if unknown := set(sys.argv[1:]) - SUITES.keys():
    sys.exit(f"Unknown suite: {', '.join(unknown)}. Valid names: {', '.join(SUITES)}.")
# Precompile as an installer does, even if PYTHONDONTWRITEBYTECODE is set.
compileall.compile_dir(Path(jp_review.__file__).parent, quiet=1)
for name in sys.argv[1:] or SUITES:
    with tempfile.TemporaryDirectory(prefix="jp-review-bench-") as temporary:
        for kind in ("DATA", "STATE", "CACHE", "CONFIG"):
            os.environ[f"XDG_{kind}_HOME"] = f"{temporary}/{kind.lower()}"
        os.environ |= {
            "CLAUDE_CONFIG_DIR": f"{temporary}/claude",
            "CODEX_HOME": f"{temporary}/codex",
            "GEMINI_CLI_HOME": f"{temporary}/gemini",
            "QWEN_RUNTIME_DIR": f"{temporary}/qwen",
            "OPENCODE_DB": f"{temporary}/opencode/opencode.db",
            "COPILOT_HOME": f"{temporary}/copilot",
            "PI_CODING_AGENT_SESSION_DIR": f"{temporary}/pi",
        }
        settings = UserDirectories.from_environment().settings_file
        settings.parent.mkdir(parents=True)
        settings.write_text('theme = "dark"')
        SUITES[name](Path(temporary))
