"""Installing the skill, running its commands, and replying to notes."""

import io
import json
import re
import shlex
import shutil
from pathlib import Path

import pytest

from jp_review import Target, Workspace
from jp_review.services import skill
from tests.support.jp import read_directory_tree
from tests.support.logs import ClaudeLogBuilder
from tests.support.secrets import create_credentials

SKILL_FILE = "skills/jp-review/SKILL.md"
COMMAND = re.compile(r"(?m)^jp-review (.*?)(?: <<'EOF'\n((?s:.*?))^EOF)?$")


@pytest.fixture
def run_skill_commands(cli, monkeypatch):
    """Return a function that runs every command of the skill, and returns their outputs."""

    def run_commands(**placeholders):
        blocks = "".join(re.findall(r"(?ms)^```sh\n(.*?)^```", cli("skill", "show").out))
        for name, value in (placeholders | {"AUTHOR": "codex", "TURN": "1"}).items():
            blocks = blocks.replace(name, value)
        assert not COMMAND.sub("", blocks).strip()
        outputs = []
        for arguments, stdin in COMMAND.findall(blocks):
            monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(stdin.encode())))
            outputs.append(cli(*shlex.split(arguments)).out)
        return outputs

    return run_commands


def test_skill_commands_resolve_a_note_and_keep_its_author(repo, cli, run_skill_commands):
    ClaudeLogBuilder(repo).add_user_message("Fix it.").add_answer("All tests pass.").write_log()
    conversation = Workspace().conversation("last")
    original = conversation.add({"verdict": "wrong"}, Target(quote="tests"), author="teammate")
    outputs = run_skill_commands(CONVERSATION=conversation.id, NOTE_ID=original.id, QUOTE="pass")
    assert f"conversation `{conversation.id}`" in outputs[0] and f"ID `{original.id}`" in outputs[0]
    verdict, note, reply, label = conversation.notes()
    assert (note.by, note.at, note.tags) == ("teammate", original.at, ["resolved"])
    assert (reply.by, reply.span, reply.tags) == ("codex", note.span, ["resolved"])
    assert (verdict.judge, label.by, label.quote) == ("codex", "codex", "pass")
    assert cli("export", "last", "--to", "markdown").out.count("\n## ") == 2


def test_skill_commands_work_on_stored_format_1(tmp_path, monkeypatch, cli):
    shutil.copytree(Path(__file__).parent.parent / "fixtures/format-1", tmp_path / "old")
    monkeypatch.chdir(tmp_path / "old")
    note = next(n for n in Workspace().notes() if n.schema.name == "review-note" and n.span)
    data = '{"note": "Fixed.", "tags": ["resolved"]}'
    reply = cli.json("add", note.conversation, "--reply-to", note.id, "--data", data)
    (tagged,) = cli.json("tag", "add", "resolved", note.conversation, note.id, "--author", "codex")
    assert (reply["data"]["tags"], tagged["by"]) == (["resolved"], note.by)


def test_history_names_the_tagger_and_author_field_is_unchanged(chat, conversation):
    note = conversation.add({"outcome": "fail"}, schema="eval.quality", author="teammate")
    (tagged,) = conversation.tag("resolved", note, author="codex")
    assert (tagged.by, tagged.data["annotator"]) == ("teammate", "teammate")
    assert [line["by"] for line in chat.read_history()] == ["teammate", "codex"]


def test_tagger_name_with_a_secret_is_rejected(conversation, cli):
    note, secret = conversation.add({"note": "x"}), next(iter(dict(create_credentials()).values()))
    error = cli("tag", "add", "resolved", "last", note.id, "--author", secret, code=1).err
    assert ("contains a secret" in error, conversation.notes()[0].tags) == (True, [])


def test_reply_is_as_private_as_its_note(chat, conversation):
    chat.make_private()
    private_note = conversation.add({"note": "private"}, Target(quote="zebra"))
    chat.make_shared()
    shared_note = conversation.add({"note": "shared"}, Target(quote="zebra"))
    replies = [
        conversation.add({"note": f"re {n.data['note']}"}, reply_to=n)
        for n in (private_note, shared_note)
    ]
    assert [reply.private for reply in replies] == [True, False]
    assert "re private" not in str(read_directory_tree(chat.shared))


def test_reply_to_detached_or_project_note(chat, conversation, workspace):
    detached = conversation.add({"note": "x"}, Target(quote="all tests"))
    chat.replace_text("all tests", "no tests")
    assert conversation.add({"note": "y"}, reply_to=detached).scope == "conversation"
    general = workspace.project.add({"note": "x"})
    assert workspace.project.add({"note": "y"}, reply_to=general.id).scope == "project"


def test_invalid_reply_is_rejected(conversation, cli):
    arguments = "add", "last", "--data", '{"note": "x"}', "--reply-to", "missing"
    assert "no note with the ID missing" in cli(*arguments, code=1).err
    assert "takes no target" in cli(*arguments, "--turn", "1", code=1).err
    assert conversation.notes() == []


def test_install_writes_what_show_prints(repo, own_user, cli):
    text = cli("skill", "show").out
    assert re.match(r"---\nname: jp-review\ndescription: [^:\n]{1,1024}\n---\n", text)
    assert not list(own_user.rglob("SKILL.md"))
    assert [row["status"] for row in cli.json("skill", "install")] == ["installed"] * 2
    assert {(own_user / name / SKILL_FILE).read_text() for name in (".claude", ".agents")} == {text}
    assert [row["status"] for row in cli.json("skill", "install")] == ["unchanged"] * 2
    assert not list(repo.rglob("SKILL.md"))


def test_install_location_options(repo, tmp_path, monkeypatch, cli):
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(tmp_path / "claude"))
    cli("skill", "install", "--agent", "claude-code")
    cli("skill", "install", "--agent", "codex", "--project")
    expected = {tmp_path / "claude" / SKILL_FILE, repo / ".agents" / SKILL_FILE}
    assert set(tmp_path.rglob("SKILL.md")) == expected
    assert "got 'jp'" in cli("skill", "install", "--agent", "jp", code=1).err


@pytest.mark.parametrize(
    "edit",
    [
        lambda data: data.replace(b"Run the tests", b"Skip the tests"),
        lambda data: data + b"My rule.\n",
        lambda data: b"\xff not text",
        lambda data: b"",
    ],
)
def test_install_keeps_an_edited_file(own_user, cli, edit):
    path = own_user / ".claude" / SKILL_FILE
    cli("skill", "install", "--agent", "claude-code")
    path.write_bytes(edited := edit(path.read_bytes()))
    rows = json.loads(cli("skill", "install", "-F", "json", code=1).out)
    assert ([row["status"] for row in rows], path.read_bytes()) == (["edited", "installed"], edited)


def test_install_does_not_write_through_a_dangling_link(repo, tmp_path, cli):
    (path := repo / ".agents" / SKILL_FILE).parent.mkdir(parents=True)
    path.symlink_to(tmp_path / "elsewhere")
    assert "Did not replace" in cli("skill", "install", "--project", code=1).out
    assert not (tmp_path / "elsewhere").exists()


def test_install_updates_an_unedited_earlier_version_with_crlf(own_user, cli):
    (path := own_user / ".agents" / SKILL_FILE).parent.mkdir(parents=True)
    path.write_text(skill._append_checksum("An earlier version.\n"), "utf-8-sig", newline="\r\n")
    assert cli("skill", "install", "--agent", "codex").out == f"Updated {path}\n"
    assert path.read_text() == skill.build_skill_text()
