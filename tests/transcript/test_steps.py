"""Step failures, edits and net diffs."""

import difflib
import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jp_review import Workspace
from jp_review.transcript.changed_files import NetDiffUnavailableError, list_changed_files
from jp_review.transcript.diffs import diff_texts, format_unified_diff, measure_diff, split_lines
from jp_review.transcript.steps import ToolStep
from jp_review.transcript.summaries import format_entry_summary
from tests.support.jp import build_transcript, make_tool_call, make_tool_result
from tests.support.logs import (
    ClaudeLogBuilder,
    build_codex_event,
    build_rollout,
    encode_jsonl,
    write_file,
)

DIFF = "```diff\n--- a.rs\n+++ a.rs\n@@ -4,2 +4,3 @@\n keep\n-x\n+y\n+z\n```"


def build_edit(text, old="x", new="y\nz", **flag):
    return [
        make_tool_call("fs_modify_file", path="a.rs", old=old, new=new),
        make_tool_result(text, **flag),
    ]


def load_log(data):
    return (
        Workspace().conversation(write_file(Path("log").absolute(), data)).entries()[0]._transcript
    )


@pytest.mark.parametrize(
    ("step", "row"),
    [
        (build_edit(f"File modified successfully:\n\n{DIFF}"), "✎ a.rs · +2 −1"),
        (
            build_edit("0/1 patterns applied.\n\nPatterns not found"),
            "✗ a.rs · 0/1 patterns applied",
        ),
        (build_edit(f"3/4 patterns applied.\n\n{DIFF}"), "✗ a.rs · 3/4 patterns applied · +2 −1"),
        (build_edit(f"12/12 patterns applied.\n\n{DIFF}"), "✎ a.rs · +2 −1"),
        (build_edit(f"Turned down\n\n{DIFF}", error=True), "✗ a.rs · Turned down --- a.rs"),
        (build_edit("")[:1], "✎ a.rs · no result"),
        (
            [make_tool_call("git_list_patches"), make_tool_result(DIFF)],
            "▸ git_list_patches · --- a.rs",
        ),
        (
            [make_tool_call("cargo_test"), make_tool_result("Ran 30/30 tests, of which 1 failed.")],
            "✗ cargo_test · 1 of 30 failed",
        ),
        (
            [make_tool_call("cargo_test"), make_tool_result("Ran 30/30 tests, of which 0 failed.")],
            "▸ cargo_test · Ran",
        ),
        (
            [
                make_tool_call("bash", command="make"),
                make_tool_result("<returncode>2</returncode>\n<output>no"),
            ],
            "✗ make · exit 2: no",
        ),
        (
            [
                make_tool_call("bash", command="pytest | tail"),
                make_tool_result("..F\n1 failed, 2 passed in 0.1s"),
            ],
            "✗ pytest | tail · 1 failed, 2 passed",
        ),
        (
            [
                make_tool_call("bash", command="cat log"),
                make_tool_result("1 failed, 2 passed in 0.1s"),
            ],
            "$ cat log",
        ),
    ],
)
def test_step_summary_reports_outcome(step, row):
    transcript = build_transcript(*step)
    assert format_entry_summary(transcript, 0).startswith(row)
    assert ToolStep(transcript, 0).has_failed == row.startswith("✗")


def test_failed_edit_is_not_applied():
    (file,) = list_changed_files(
        build_transcript(*build_edit(DIFF, error=True), *build_edit("0/1 patterns applied."))
    )
    assert (str(file.size), file.failure_count) == ("+0 −0", 2)
    with pytest.raises(NetDiffUnavailableError, match="no edit was applied"):
        file.compute_net_diff()


@pytest.mark.parametrize(
    ("command", "action"),
    [
        ("sed -n '1,9p' a.py", "read"),
        ("rg 'a|b;' src | head", "search"),
        ("cat a > b", "shell"),
        ("cat a; rm a", "shell"),
        ("find . -delete", "shell"),
        ("ls && make", "shell"),
        ('cat "$(make)"', "shell"),
    ],
)
def test_only_read_only_commands_are_read_or_search(command, action):
    assert ToolStep(build_transcript(make_tool_call("bash", command=command)), 0).action == action


def test_events_table_has_file_and_failed_columns(jp, workspace):
    jp.create_conversation(build_edit("0/1 patterns applied."))
    rows = workspace.query("SELECT file, is_error, failed FROM events ORDER BY position").rows
    assert rows == [("a.rs", False, False), ("a.rs", False, True)]


def add_edit(session, old, new, before):
    name = f"c{len(session.records)}"
    session.add_call(name, "Edit", file_path="/project/a.py", old_string=old, new_string=new)
    return session.add_result(
        name, "ok", toolUseResult={"structuredPatch": [], "originalFile": before}
    )


def test_net_diff_omits_reverted_claude_edit():
    session = add_edit(ClaudeLogBuilder(), "b", "B", "a\nb\nc\n")
    add_edit(add_edit(session, "c", "C", "a\nB\nc\n"), "B", "b", None)
    (file,) = list_changed_files(load_log(encode_jsonl(session.records)))
    assert (file.path, str(file.size)) == ("a.py", "+3 −3")
    assert format_unified_diff(file.compute_net_diff()) == "@@ line 1\n a\n b\n-c\n+C"


@pytest.mark.parametrize(
    ("first", "command", "second", "reason"),
    [
        ("a\nb\n", "true", "changed\nB\n", "something else changed the file before the edit at @5"),
        ("a\nb\n", "sed -i s/a/z/ a.py", None, "the command at @3 may have changed"),
        (None, "true", None, "neither the whole file nor exact text"),
        ("a\nb\nB\n", "true", None, "does not fit the file"),
        ("a\nb\n", "cargo fmt", None, "the command at @3 may have changed"),
        ("a\nb\n", "git stash", None, "the command at @3 may have changed"),
        ("a\nb\n", "sed -i s,a,z, *.py", None, "the command at @3 may have changed"),
    ],
)
def test_net_diff_raises_if_not_exact(first, command, second, reason):
    session = (
        add_edit(ClaudeLogBuilder(), "b", "B", first)
        .add_call("sh", command=command)
        .add_result("sh", "")
    )
    (file,) = list_changed_files(
        load_log(encode_jsonl(add_edit(session, "B", "C", second).records))
    )
    with pytest.raises(NetDiffUnavailableError, match=reason):
        file.compute_net_diff()


@pytest.mark.parametrize("is_in_script", [False, True])
def test_net_diff_parses_codex_patches(is_in_script):
    def build_patch(name, body, *events):
        text = f"*** Begin Patch\n{body}\n*** End Patch"
        tool, text = (
            ("exec", f"await tools.apply_patch({json.dumps(text)})")
            if is_in_script
            else ("apply_patch", text)
        )
        return [
            (
                "response_item",
                {"type": "custom_tool_call", "call_id": name, "name": tool, "input": text},
            ),
            *events,
            ("response_item", {"type": "custom_tool_call_output", "call_id": name, "output": "ok"}),
        ]

    changes = {"/project/old.py": {"type": "update", "unified_diff": "@@ -9 +9 @@\n-p\n+q\n"}}
    ended = build_codex_event("patch_apply_end", call_id="inner", success=True, changes=changes)
    records = build_patch(
        "a", "*** Add File: new.py\n+one\n+two\n*** Update File: old.py\n@@\n-p\n+q", ended
    )
    records += build_patch("b", "*** Update File: new.py\n@@\n one\n-two\n+2")
    by_path = {
        file.path: format_unified_diff(file.compute_net_diff())
        for file in list_changed_files(load_log(build_rollout(records)))
    }
    assert by_path == {"new.py": "@@ line 1\n+one\n+2", "old.py": "@@ line 9\n-p\n+q"}


@given(
    st.lists(
        st.tuples(
            st.integers(0, 40), st.integers(0, 3), st.lists(st.sampled_from("abc"), max_size=3)
        ),
        min_size=2,
        max_size=5,
    )
)
def test_net_diff_is_rebuilt_from_hunks(splices):
    original = [f"line {n}" for n in range(40)]
    text, entries = original, []
    for start, removed, added in splices:
        after = [*text[:start], *added, *text[start + removed :]]
        if diff := "\n".join(difflib.unified_diff(text, after, lineterm="")):
            entries += build_edit(f"```diff\n{diff}\n```")
        text = after
    rebuilt = list(original)
    for file in list_changed_files(build_transcript(*entries)):
        for hunk in reversed(file.compute_net_diff()):
            old = slice(hunk.start - 1, hunk.start - 1 + len(hunk.get_side("-")))
            assert rebuilt[old] == hunk.get_side("-")
            rebuilt[old] = hunk.get_side("+")
    assert rebuilt == split_lines("\n".join(text))


def measure_changed_files(*steps):
    """Return each changed file's total edit size, and its net diff size or None."""
    entries = [
        entry
        for number, (name, output, arguments) in enumerate(steps)
        for entry in (
            make_tool_call(name, id=f"c{number}", **arguments),
            make_tool_result(output, id=f"c{number}"),
        )
    ]
    by_path = {}
    for file in list_changed_files(build_transcript(*entries)):
        try:
            by_path[file.path] = str(file.size), str(measure_diff(file.compute_net_diff()))
        except NetDiffUnavailableError:
            by_path[file.path] = str(file.size), None
    return by_path


CREATE = ("create_file", "created", {"path": "a", "content": "x\ny\n"})
JP_CREATE = ("fs_create_file", "File 'a' created.", {"path": "a", "content": "x\n"})
MOVE = "*** Begin Patch\n*** Update File: a\n*** Move to: b\n@@\n-x\n+y\n*** End Patch"


@pytest.mark.parametrize(
    ("steps", "expected"),
    [
        (
            [CREATE, ("text_editor", "", {"command": "insert", "path": "a", "new_str": "z"})],
            {"a": ("+3 −0", None)},
        ),
        (
            [CREATE, ("text_editor", "", {"command": "undo_edit", "path": "a"})],
            {"a": ("+2 −0", None)},
        ),
        (
            [CREATE, ("edit_file", "", {"path": "./a", "old": "y", "new": "z"})],
            {"a": ("+3 −1", "+2 −0")},
        ),
        (
            [("edit_file", "", {"path": "a", "old": "x", "new": "y", "replace_all": True})],
            {"a": ("+1 −1", None)},
        ),
        ([("apply_patch", "", {"input": MOVE})], {"a": ("+1 −1", None), "b": ("+0 −0", None)}),
        ([("fs_read_file", "old", {"path": "a"}), JP_CREATE], {"a": ("+1 −?", None)}),
        ([JP_CREATE, JP_CREATE], {"a": ("+2 −?", "+1 −0")}),
    ],
)
def test_changed_files_cover_all_edit_types(steps, expected):
    assert measure_changed_files(*steps) == expected


def test_diff_size_is_exact_for_long_file_and_final_newline():
    long = "".join(f"line {number};\n" for number in range(9000))
    changed = long.replace("line 1;", "A").replace("line 8990;", "B")
    assert str(measure_diff(diff_texts(long, changed))) == "+2 −2"
    assert str(measure_diff(diff_texts("a\nb", "a\nb\n"))) == "+1 −1"


def test_failure_is_detected_in_script_json_output():
    printed = json.dumps({"output": "FAIL\tpkg [build failed]\n"})
    records = [
        ("response_item", {"type": "function_call", "call_id": "w", "name": "wait"}),
        ("response_item", {"type": "function_call_output", "call_id": "w", "output": printed}),
    ]
    transcript = load_log(build_rollout(records))
    assert ToolStep(transcript, transcript.kinds.index("call")).failure == "FAIL pkg"


@pytest.mark.parametrize(
    ("command", "failure"),
    [("go test ./... | head -80", "--- FAIL: TestA"), ("./show-log test.log", None)],
)
def test_test_failure_is_detected_in_middle_of_output(command, failure):
    output = "ok\n" * 900 + "--- FAIL: TestA (0.1s)\n" + "more\n" * 900
    assert (
        ToolStep(
            build_transcript(make_tool_call("bash", command=command), make_tool_result(output)), 0
        ).failure
        == failure
    )


def test_wait_step_reports_awaited_command():
    def build_step(name, tool, arguments, output):
        request = {"type": "function_call", "call_id": name, "name": tool}
        return [
            ("response_item", request | {"arguments": json.dumps(arguments)}),
            ("response_item", {"type": "function_call_output", "call_id": name, "output": output}),
        ]

    records = build_step(
        "a", "exec_command", {"cmd": "go test"}, "Process running with session ID 7\n"
    )
    records += build_step(
        "b", "exec_command", {"cmd": "sleep 9"}, "Process running with session ID 71\n"
    )
    records += build_step("c", "write_stdin", {"session_id": 7}, "Process exited with code 1\n")
    transcript = load_log(build_rollout(records))
    wait = ToolStep.from_entry(transcript, len(transcript) - 1)
    assert (wait.command_or_tool, wait.subject, wait.failure) == ("go test", "go test", "exit 1")
