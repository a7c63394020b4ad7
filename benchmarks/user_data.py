"""Benchmarks of every feature on a copy of user-supplied transcripts."""

import shutil
import statistics
from collections.abc import Callable
from functools import partial
from pathlib import Path

from benchmarks import app, baselines, data
from benchmarks.commands import GROUP_BY_QUERY, time_call, time_command
from benchmarks.report import (
    format_duration,
    measure_median,
    print_heading,
    print_row,
    print_timing,
)
from jp_review import Conversation, EntryFilter, Workspace

_WORD = "error"


def measure_all_features(original: Path, project: Path) -> None:
    """Copy `original` (a JP project or a transcript directory) to `project`, and measure it."""
    is_jp = (original / ".jp").is_dir()
    shutil.copytree(original, project if is_jp else project / "runs")
    if is_jp:
        (project / ".jp/.id").write_text(project.name.ljust(5, "0"))
    options = () if is_jp else ("--from", "runs")
    workspace = Workspace(project, from_paths=() if is_jp else project / "runs")
    notes = _add_verdicts(workspace)
    sizes = workspace.overview()
    longest = workspace.conversation(max(sizes, key=lambda size: size["entries"])["id"])
    print_heading(f"{original.name}: {len(sizes):,} conversations, {notes:,} notes")
    baseline = measure_median(baselines.time_empty_app_start)
    _measure_commands(workspace, longest, options, baseline)
    toolong = app.time_toolong_key(
        data.build_workspace(project.with_name(f"t{project.name}"), data.REAL)
    )
    _measure_conversation(project, [*options, longest.id], baseline, toolong)
    _measure_all_conversations(project, options, baseline)


def _add_verdicts(workspace: Workspace) -> int:
    """Add partly conflicting verdicts by two authors to each conversation; return the count."""
    rows = (
        {
            "link": entry.link,
            "author": f"model-{judge}",
            "data": {
                "verdict": ("wrong", "keep")[entry.position % (2 + judge) > 0],
                "tags": ["old"],
            },
        }
        for conversation in workspace.conversations()
        for entry in [e for e in conversation.entries() if e.type == "chat_response"][-3:]
        for judge in (0, 1)
    )
    return len(workspace.add_batch(rows))


def _measure_commands(
    workspace: Workspace, longest: Conversation, options: tuple[str, ...], baseline: float
) -> None:
    output, failed = str(workspace.path / "output"), EntryFilter(failed=True)
    cases: dict[tuple[str, ...], Callable[[], object]] = {
        ("conversations",): workspace.overview,
        ("show", longest.id): lambda: [entry.text for entry in longest.entries()],
        ("grep", _WORD): lambda: list(workspace.grep(_WORD)),
        ("grep", "", "--failed"): lambda: list(workspace.grep("", only=failed)),
        ("add", longest.id, "--data", '{"note": "x"}'): partial(longest.add, {"note": "x"}),
        ("list",): workspace.notes,
        ("stats", "--by", "agent"): partial(workspace.stats, by="agent"),
        ("query", GROUP_BY_QUERY): partial(workspace.query, GROUP_BY_QUERY),
        ("tag", "list"): workspace.tags,
    }
    for export_format in ("csv", "markdown", "html", "dataset"):
        cases["export", "--private", "--to", export_format] = partial(
            workspace.export, export_format, output, private=True
        )
    for arguments, call in cases.items():
        command = time_command(workspace.path, *options, *arguments)
        name = " ".join(word for word in arguments if word != longest.id)[:30]
        result = (
            f"{format_duration(command)}; in the library "
            f"{format_duration(measure_median(partial(time_call, call), 3))}"
        )
        print_row(f"`{name}`", result, f"{command / baseline:.1f}× empty app")
    rename_time = time_command(workspace.path, *options, "tag", "rename", "old", "new", runs=1)
    print_timing("`tag rename`, on every note", rename_time, empty_app=baseline)
    workspace.tags()


def _measure_conversation(
    project: Path, arguments: list[str], baseline: float, toolong: float
) -> None:
    def time_open() -> float:
        with app.start_app(project, *arguments) as terminal:
            return terminal.wait_for(" notes · ") - terminal.started

    print_timing(
        "App: the longest conversation, with its notes",
        measure_median(time_open),
        empty_app=baseline,
    )
    with app.start_app(project, *arguments) as terminal:
        terminal.wait_for(" notes · ")
        terminal.wait_until_idle(1)
        paging = statistics.median(app.time_repaints(terminal, ["\x1b[6~"] * 20))
        print_timing("App: PageDown", paging, toolong=toolong)
        print_timing("App: open the summary", app.time_until_text(terminal, "D", "the evidence"))


def _measure_all_conversations(project: Path, options: tuple[str, ...], baseline: float) -> None:
    with app.start_app(project, *options) as terminal:
        shown = terminal.wait_for("judged ") - terminal.started
        print_timing("App: first rows of the list", shown, empty_app=baseline)
        terminal.wait_for(lambda text: "reading" not in text, 300)
        print_timing("App: first rows of all notes", app.time_until_text(terminal, "@", "1 of "))
        terminal.wait_for(lambda text: "reading" not in text, 300)
        print_timing(
            "App: a key in them", statistics.median(app.time_repaints(terminal, ["j"] * 30))
        )
        print_timing("App: label one", app.time_until_text(terminal, "1", "Saved"))
        app.time_until_text(terminal, "q", "judged ")
        print_timing("App: counts", app.time_until_text(terminal, "C", "✗ wrong"))
        app.time_until_text(terminal, "q", "judged ")
        app.time_until_text(terminal, "\x06", "Type to search")
        print_timing(
            "App: first hit of a word that is pasted", app.time_until_text(terminal, _WORD, "1 of ")
        )
