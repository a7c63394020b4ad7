import csv
import io
import json
from html.parser import HTMLParser

import duckdb
import pytest
from markdown_it import MarkdownIt

from jp_review import Target
from tests.support.jp import make_assistant_message, make_config_delta, make_turn_start

FORMATS = ["markdown", "html", "jsonl", "csv", "parquet"]
SPECIAL_TEXTS = [
    "=SUM(A1)",
    "</script><script>alert(1)</script>",
    "'; --",
    "![x](y) `z` *w*",
    "# 1. <b>",
]


class ParsedPage(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text, self.marked, self._in_mark = set(), "", "", False
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self._in_mark |= tag == "mark"

    def handle_endtag(self, tag):
        self._in_mark &= tag != "mark"

    def handle_data(self, data):
        self.text += data
        self.marked += data if self._in_mark else ""


@pytest.fixture
def special_notes(jp, workspace):
    entries = [
        make_assistant_message("<ctx>hello</ctx>\nnext ``` line"),
        make_config_delta({"api_key": "sk-secret"}),
    ]
    conversation = workspace.conversation(
        jp.create_conversation(entries, title=SPECIAL_TEXTS[1]).id
    )
    for text in SPECIAL_TEXTS:
        conversation.add({"note": text}, Target(quote="hello</ctx>\nnext ```"))


def test_markdown_includes_location_quote_and_remarks(conversation, cli):
    conversation.add({"verdict": "wrong", "note": "Wrong file."}, Target(quote="zebra"))
    text = cli("export", "last", "--to", "markdown").out
    assert (
        "## 1. wrong · turn 2 · `✗ src/table.rs · No such pattern: zebra`\n\n"
        "```text\nfs_modify_file\npath: src/table.rs\n```\n\n"
        "Edit of `src/table.rs` (not applied)\n\n"
        "On `zebra` in its output:\n\n```text\nNo such pattern: zebra\n```\n\nWrong file." in text
    )


def test_markdown_escapes_special_characters(special_notes, cli):
    page = ParsedPage(MarkdownIt().render(cli("export", "--to", "markdown").out))
    assert page.tags == {"h1", "h2", "pre", "code", "p", "a"}
    assert all(text in page.text for text in SPECIAL_TEXTS)


def test_html_is_self_contained_escaped_and_highlighted(special_notes, cli):
    page = ParsedPage(cli("export", "last", "--to", "html").out)
    assert not page.tags & {"script", "ctx", "link", "img", "a"}
    assert all(text in page.text for text in [*SPECIAL_TEXTS, "<ctx>hello</ctx>\nnext"])
    assert page.marked == "hello</ctx>\nnext ```"
    assert "sk-secret" not in page.text


def test_csv_escapes_formulas(special_notes, cli):
    rows = list(csv.DictReader(io.StringIO(cli("export", "--to", "csv").out)))
    assert [row["note"] for row in rows] == ["'=SUM(A1)", *SPECIAL_TEXTS[1:]]
    assert json.loads(rows[0]["data"]) == {"note": "=SUM(A1)"}


@pytest.mark.parametrize(
    ("text", "cell"), [("\r\n=1", "'\n=1"), (" -1", "' -1"), ("＝1", "'＝1"), ("a|=1", "a|=1")]
)
def test_csv_escapes_formula_after_whitespace_or_full_width_sign(conversation, cli, text, cell):
    conversation.add({"note": text})
    (row,) = csv.DictReader(io.StringIO(cli("export", "--to", "csv").out))
    assert row["note"] == cell


def test_parquet_and_sql_preserve_text(special_notes, cli, workspace, tmp_path):
    cli("export", "--to", "parquet", "-o", tmp_path / "notes.parquet")
    sql = "SELECT note, turn FROM {} ORDER BY created_at"
    rows = duckdb.sql(sql.format(f"'{tmp_path}/notes.parquet'")).fetchall()
    assert (
        rows
        == workspace.query(sql.format("ann_review_note")).rows
        == [(text, 1) for text in SPECIAL_TEXTS]
    )


def test_jsonl_includes_context(conversation, cli):
    conversation.add({"verdict": "wrong"}, Target(quote="2 ignored"))
    context = json.loads(cli("export", "--to", "jsonl").out)["context"]
    assert [context[key] for key in ("before", "text", "after", "tool")] == [
        "39 passed, ", "2 ignored", "\nfinished in 0.4s", "cargo_test",
    ]  # fmt: skip


@pytest.mark.parametrize("to", FORMATS)
def test_empty_export_succeeds_and_invalid_path_fails(chat, cli, tmp_path, to):
    cli("export", "--to", to, "-o", tmp_path / "out")
    assert (tmp_path / "out").exists()
    assert "No such file" in cli("export", "--to", to, "-o", tmp_path / "no/out", code=1).err


@pytest.mark.parametrize("to", ["markdown", "html"])
def test_markdown_and_html_include_detached_notes(chat, conversation, cli, to):
    conversation.add({"note": "still matters"}, Target(quote="all tests"))
    chat.replace_text("all tests", "no tests")
    text = cli("export", "--to", to).out
    assert ("still matters" in text, "detached" in text) == (True, True)


def export_to_file(cli, tmp_path, to, *options):
    """Export to a file, and return its text and the command's stderr."""
    stderr = cli("export", *options, "--to", to, "-o", tmp_path / "out").err
    if to == "parquet":
        return str(duckdb.read_parquet(str(tmp_path / "out")).fetchall()), stderr
    return (tmp_path / "out").read_text(), stderr


@pytest.mark.parametrize("to", FORMATS)
def test_export_omits_unquoted_configuration_and_metadata(jp, workspace, cli, tmp_path, to):
    hidden = {"metadata": {"signature": "sk-metadata"}}
    entries = [
        make_turn_start(),
        make_assistant_message("first words") | hidden,
        make_config_delta({"api_key": "sk-config", "prompt": "sk-before be brief sk-after"}),
        {"type": "event_overlay", "patches": [{"value": "sk-overlay"}]},
        {"type": "novel", "mood": "calm"} | hidden,
        make_assistant_message("last words"),
    ]
    conversation = workspace.conversation(jp.create_conversation(entries).id)
    first, last = (conversation.grep(word)[0].link for word in ("first", "last"))
    for target in (
        Target(turn=1),
        Target(entry="@3"),
        Target(entry="@3", pointer="/delta/api_key"),
        Target(entry="@3", quote="be brief"),
        f"{first}..{last.partition('#')[2]}",
    ):
        conversation.add({"verdict": "check"}, target)
    text, _ = export_to_file(cli, tmp_path, to, "last")
    assert ("sk-" in text, "be brief" in text) == (False, True)


@pytest.mark.parametrize("to", FORMATS)
def test_workspace_export_omits_private_data(jp, workspace, cli, tmp_path, to):
    private, shared = (
        jp.create_conversation([make_assistant_message(text)], text, ["local"])
        for text in ("diary", "public")
    )
    workspace.conversation(private.id).add({"note": "on the diary"}, Target(entry="@1"))
    workspace.conversation(shared.id).add({"note": "my own"}, id="own")
    workspace.conversation(shared.id).add({"note": "first draft"}, id="later")
    workspace.conversation(shared.id).edit("later", data={"note": "for all"})
    shared.make_shared()
    workspace.conversation(shared.id).share("later")
    text, stderr = export_to_file(cli, tmp_path, to, "--history")
    assert [w for w in ("diary", "my own", "first draft", "for all") if w in text] == ["for all"]
    assert "Left out 3 private notes and 1 private conversation" in stderr
    assert "on the diary" in export_to_file(cli, tmp_path, to, "--private")[0]
    assert "my own" in export_to_file(cli, tmp_path, to, shared.id)[0]


def test_export_preserves_mode_of_existing_file(chat, cli, tmp_path):
    (tmp_path / "out").touch(0o600)
    export_to_file(cli, tmp_path, "html")
    assert (tmp_path / "out").stat().st_mode & 0o777 == 0o600


def test_csv_file_has_bom_and_warns_of_long_cells(conversation, cli, tmp_path):
    conversation.add({"note": "Café 日本" + "x" * 32_767})
    text, stderr = export_to_file(cli, tmp_path, "csv")
    assert text.startswith("\ufeffid,")
    assert cli("export", "--to", "csv").out.startswith("id,")
    assert "2 cells over 32,767 characters" in stderr


def test_export_preserves_indentation_and_text_direction(conversation, cli):
    code = "Do this:\n\n    if x:\n        y()"
    for text in (code, "هذا خطأ."):
        conversation.add({"note": text})
    assert code in ParsedPage(MarkdownIt().render(cli("export", "--to", "markdown").out)).text
    assert "<p dir=auto>هذا" in cli("export", "--to", "html").out
