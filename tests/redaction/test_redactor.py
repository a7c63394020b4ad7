"""Tests of which strings `Redactor` treats as secrets."""

import json
import subprocess
import sys

import pytest

from jp_review import InvalidInputError
from jp_review.redaction.redactor import RedactionPolicy, Redactor
from tests.support.secrets import create_credentials, create_private_key

CREDENTIALS = create_credentials()
CONTEXTS = [
    "{}",
    "The key is {}.",
    "Use {}, or another (like {}).",
    '{{"value": "{}"}}',
    '{{"output": "first\\n{}\\nlast"}}',
    "https://example.org/v1?k={}&page=2",
    "https://example.org/v1?q=k%3D{}%20x",
    "<code>{}</code> and **{}**",
    "\x1b[31m{}\x1b[0m",
    "日本語 👍 {} é",
]


def redact_value(value, *patterns):
    return Redactor(RedactionPolicy(patterns=patterns), value).redact_value(value)


@pytest.mark.parametrize("kind", CREDENTIALS)
def test_credential_is_replaced_in_every_context(kind):
    for context in CONTEXTS:
        redacted = redact_value(context.format(*[CREDENTIALS[kind]] * 2))
        assert redacted == context.format(*[f"[REDACTED:{kind}]"] * 2)


@pytest.mark.parametrize(
    ("template", "kind"),
    [
        ("export DB_PASSWORD={}", "password"),
        ("password: {}", "password"),
        ('login(password="{}")', "password"),
        ("postgres://admin:{}@db.internal:5432/app", None),
        ("api_key = {}", "credential"),
        ("https://example.org/?access_token={}&x=1", "credential"),
        ("Authorization: Bearer {}", "bearer-token"),
    ],
)
def test_value_is_replaced_by_its_context(template, kind):
    value = CREDENTIALS["github-pat"][4:24]
    redacted = redact_value(template.format(value))
    assert value not in redacted
    assert kind is None or redacted == template.format(f"[REDACTED:{kind}]")


def test_member_name_is_context_and_secret_is_replaced_where_it_recurs():
    value = CREDENTIALS["npmjsaccesstoken"][4:16]
    assert redact_value([{"password": value}, f"I logged in with {value}", {value: 1}]) == [
        {"password": "[REDACTED:password]"},
        "I logged in with [REDACTED:password]",
        {"[REDACTED:password]": 1},
    ]


@pytest.mark.parametrize(
    "select_text",
    [
        lambda lines: "\n".join(lines),
        lambda lines: "\n".join(lines[:4]),
        lambda lines: "\n".join(lines[3:]),
        lambda lines: json.dumps({"key": "\n".join(lines[:4])}),
        lambda lines: "\n".join(f"{n:6}→{line}" for n, line in enumerate(lines[:4], 1)),
    ],
)
def test_private_key_is_replaced_even_if_truncated(select_text):
    lines = create_private_key()
    redacted = redact_value(f"Before\n{select_text(lines)}\n\nAfter that")
    assert not any(line[:20] in redacted for line in lines[1:-1])
    assert redacted.startswith("Before") and redacted.endswith("After that")


@pytest.mark.parametrize(
    "text",
    [
        "password = get_password()",
        "self.password = password",
        "password: str",
        'api_key = os.environ["API_KEY"]',
        "token = self.session.access_token",
        "PASSWORD=${DB_PASSWORD}",
        "API_KEY=your-api-key-here",
        "max_tokens=1000000000000",
        "commit 31c80af5d1e04c6bb1f3a9c2d7e8f90123456789",
        "01900000-5000-7000-8000-000000000001",
        "PASSWORD=[REDACTED:password]",
    ],
)
def test_code_and_placeholders_are_unchanged(text):
    assert redact_value(text) is text


def test_custom_pattern_ignores_case_and_invalid_one_is_rejected():
    assert (
        redact_value("Acme and ACME-42", r"acme(-\d+)?")
        == "[REDACTED:custom] and [REDACTED:custom]"
    )
    with pytest.raises(InvalidInputError, match="not a regular expression"):
        RedactionPolicy(patterns=("(",))


def test_ordinary_note_does_not_load_scanner(chat):
    program = (
        "import sys; from jp_review import Target, Workspace;"
        "target = Target(quote='tests pass', occurrence=1);"
        "Workspace().conversation('last').add({'note': 'Wrong.'}, target);"
        "print('kingfisher_sdk' in sys.modules)"
    )
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert result.stdout == "False\n", result.stderr


@pytest.mark.parametrize("escape", ["\x1b", "\\u001b"])
def test_credential_split_by_color_codes_is_replaced(escape):
    token = create_credentials()["github-pat"]
    start, end = f"{escape}[01;31m{escape}[K", f"{escape}[m{escape}[K"
    text = f"a {start}{token[:4]}{end}{token[4:]} b"
    assert (
        Redactor(RedactionPolicy(), text).redact_value(text) == f"a {start}[REDACTED:github-pat] b"
    )
