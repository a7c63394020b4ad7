"""The figures, the privacy and the Markdown of the HTML report."""

import re
from html import unescape

import pytest

from jp_review import Target, Workspace
from jp_review.reports.exports.html_markdown import (
    render_highlighted_markdown,
    render_markdown_html,
)
from tests.support.runs import build_row, write_rows, write_two_runs
from tests.support.secrets import create_credentials


@pytest.fixture
def reviewed_runs(repo):
    workspace = Workspace(from_paths=write_two_runs(repo / "runs"))
    workspace.project.add({"note": "Our **findings**."})
    for index, conversation in enumerate(workspace.conversations("run=new")[:5]):
        tags = ["gave-up"] if index else []
        conversation.add({"note": f"Remark {index}", "tags": tags}, Target(quote="Answer"))


def export_page(cli, *options):
    return cli("export", "--from", "runs", "--to", "html", *options)


def test_report_has_sections_in_order_and_every_example(reviewed_runs, cli):
    page = export_page(cli, "--private", "--title", "A <b> title", "--compare", "old", "new").out
    expected = [
        "<h1 dir=auto>A &lt;b&gt; title", "<strong>findings</strong>", "reward by run",
        "old (A) and new (B)", "cannot tell A and B apart", "Regressed", "Only in A",
        "among 5 conversations reviewed", "4 of 5<td>80%", "<article", "run: new", "<dt>Request",
    ]  # fmt: skip
    offsets = [page.index(text) for text in expected]
    assert offsets == sorted(offsets)
    assert page.count("<li dir=auto><a") == 4
    assert all(f'id="{name}"' in page for name in re.findall(r'href="#([^"]+)"', page))


def test_tag_option_keeps_the_denominator_and_filter_keeps_the_project_note(reviewed_runs, cli):
    assert "4 of 5<td>80%" in export_page(cli, "--private", "--tag", "gave-up").out
    page = export_page(cli, "--private", "--filter", "run=old").out
    assert "A selection of 10 of 20 conversations" in page and "findings" in page
    assert "<article" not in page


def test_order_of_paths_selects_a_and_b(reviewed_runs, cli):
    paths = ("--from", "runs/old.jsonl", "--from", "runs/new.jsonl")
    assert "old (A) and new (B)" in cli("export", *paths, "--to", "html", "--private").out


def test_private_trials_are_omitted_with_an_instruction(reviewed_runs, cli):
    result = export_page(cli)
    body = result.out.partition("<body>")[2]
    assert "export again with --private" in result.err and "--private" in body
    assert not re.search("Solve|Remark|gave-up|reward|%", body)


def test_labels_tasks_and_titles_are_redacted(repo, cli):
    token = create_credentials()["github-pat"]
    for name, reward in (("a", 1), ("b", 0)):
        rows = [
            build_row(None, reward, prompt=f"Push the branch for me, and use this: {token}"),
            build_row(f"for {token[:30]}", reward, prompt="Go.", answer=f"I used {token}"),
        ]
        write_rows(repo / "runs" / f"acme-{name}.jsonl", rows)
    for conversation in Workspace(from_paths="runs").conversations():
        conversation.add({"note": "Leak."})
    page = export_page(cli, "--private", "--redact", "acme", "--title", f"On {token}").out
    assert "Regressed</b> · 2 tasks" in page
    assert token[4:16] not in page and "acme" not in page


def test_markdown_has_no_raw_html_image_or_unsafe_link():
    text = "<img src=x> ![i](https://a.test/i) [j](javascript:x) [f](/etc) [d](data:image/png;x)"
    html = render_markdown_html(f"{text}\n\n[name]: https://a.test/hidden")
    assert re.findall(r"<(\w+)([^>]*)>", html) == [
        ("p", ""), ("a", ' rel="noreferrer" href="https://a.test/i"'), ("p", ""),
    ]  # fmt: skip
    assert "a.test/hidden" in html


@pytest.mark.parametrize(
    ("text", "quote", "expected"),
    [
        ("one one & **two** three", "e & **tw", "e & tw"),
        ("1. **Total:** 5\n2. Next", "1. **Total:**", "Total:"),
        ("- a\n- b\n\n```py\nx < 1\n```", "b\n\n```py\nx <", "bx <"),
        ("| a | b |\n|---|---|\n| 1 | 22 |", "22", "22"),
        ("See [it](https://a.test/page).", "page", None),
        ("A **bold** word", "**", None),
    ],
)
def test_highlight_covers_exactly_the_rendered_quote(text, quote, expected):
    start = text.index(quote)
    html = render_highlighted_markdown(text, [(start, start + len(quote), "bad")])
    assert (html and unescape("".join(re.findall('"bad">([^<]*)</mark>', html)))) == expected
    assert html is None or re.sub("</?mark[^>]*>", "", html) == render_markdown_html(text)


def test_highlight_in_a_url_is_shown_in_the_source_text(repo, cli):
    path = write_rows(repo / "a.jsonl", [build_row(1, 1, answer="[it](https://a.test/page)")])
    Workspace().conversation(path).add({"note": "n"}, Target(quote="a.test"))
    assert re.search("<mark[^>]*>(<span[^>]*>)?a.test<", cli("export", path, "--to", "html").out)
