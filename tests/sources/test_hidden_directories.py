"""A directory search enters an agent's hidden directory only for its logs."""

from pathlib import Path

from jp_review import Workspace
from tests.support.logs import ClaudeLogBuilder, build_chat, encode_jsonl, write_file


def test_logs_in_hidden_agent_directory_are_listed_without_its_other_files(repo, caplog):
    log = ClaudeLogBuilder().add_user_message("In a copied home")
    write_file(Path("copy/.claude/projects/-project/session.jsonl"), encode_jsonl(log.records))
    write_file(Path("copy/.claude/settings.json"), b'{"theme": "dark"}')
    for directory in (".claude/worktrees", ".codex", ".other"):
        write_file(Path("copy", directory, "rows.jsonl"), encode_jsonl([build_chat()]))
    assert [row["title"] for row in Workspace(from_paths="copy").overview()] == ["In a copied home"]
    assert caplog.text == ""
