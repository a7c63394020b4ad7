"""Decoding of the escape sequences that terminals send for keys."""

import time

import pytest

from jp_review.tui.keys.decoding import KeyDecoder
from tests.support.terminal import start_program

SEQUENCES = {
    "\x1b[A": "up",
    "\x1bOA": "up",
    "\x1b[1;5C": "ctrl+right",
    "\x1b[1;129A": "up",
    "\x1b[6;65~": "pagedown",
    "\x1b[Z": "shift+tab",
    "\x1b[[A": "f1",
    "\x1b[27u": "escape",
    "\x1b[27;129u": "escape",
    "\x1b[13;2u": "shift+enter",
    "\x1b[27;2;13~": "shift+enter",
    "\x1b[57414;129u": "enter",
    "\x1b[127;2u": "backspace",
    "\x1b[38;2;49u": "1",
    "\x1b[38:49;2u": "1",
    "\x1b[49;2u": "shift+1",
    "\x1b[57400;129u": "1",
    "\x1b[57413;129;43u": "plus",
    "\x1b[100;2u": "D",
    "\x1b[100;65;68u": "D",
    "\x1b[100;65u": "D",
    "\x1b[100;3u": "alt+d",
    "\x1b[100;3;100u": "alt+d",
    "\x1b[100;9u": "super+d",
    "\x1b[100;197u": "ctrl+d",
    "\x1b[1074::100;5u": "ctrl+d",
    "\x1b[53;3;91u": "left_square_bracket",
    "\x1b[113;7;64u": "at",
    "\x1b[32;;36825:20010:22238:31572:19981:23545u": "这 个 回 答 不 对",
    "\x1b[57441;2u": "",
    "\x1b[57358;65u": "",
    "\x1b[57453u": "",
    "\x1b[100;1:3u": "",
    "\x1b[99~": "",
    "\x1b[?62;4c": "",
    "\x1b[M d1": "",
    "\x1b[0;;99999999999u": "",
}


def decode_keys(*chunks, flush=False):
    decoder = KeyDecoder()
    messages = [message for chunk in chunks for message in decoder.decode_input(chunk)]
    messages += decoder.flush_pending() if flush else []
    return " ".join(message.key for message in messages)


@pytest.mark.parametrize(("sequence", "key"), SEQUENCES.items(), ids=ascii)
def test_sequence_decodes_at_every_split_offset(sequence, key):
    for offset in range(len(sequence)):
        assert decode_keys(sequence[:offset], sequence[offset:] + "j") == f"{key} j".strip()


@pytest.mark.parametrize(
    ("chunks", "expected"),
    [
        (["\x1b"], "escape"),
        (["\x1b\r"], "escape enter"),
        (["\x1b", "b"], "escape b"),
        (["\x1bb"], "ctrl+left"),
        (["\x1b\x1b[A"], "escape up"),
        (["\x1b", "O"], "escape O"),
        (["\x1b", "["], "escape left_square_bracket"),
        (["\x1b", "[", "j"], "escape left_square_bracket j"),
        (["\x1b[1;"], ""),
    ],
)
def test_escape_before_another_key(chunks, expected):
    assert decode_keys(*chunks, flush=True) == expected


def test_paste_decodes_at_every_split_offset():
    paste = "\x1b[200~d\x1b[Ad\x1b[201~"
    for offset in range(len(paste)):
        decoder = KeyDecoder()
        (message,) = [*decoder.decode_input(paste[:offset]), *decoder.decode_input(paste[offset:])]
        assert message.text == "d\x1b[Ad"


def test_shifted_digit_selects_verdict_on_french_layout(conversation):
    with start_program("last") as terminal:
        terminal.send_keys("ss=\x1b[57441;2u\x1b[38;2;49u")
        terminal.wait_for("Saved")
    assert [(n.scope, n.data["outcome"]) for n in conversation.notes()] == [
        ("conversation", "pass")
    ]


def test_input_method_commits_characters(conversation):
    with start_program("last") as terminal:
        terminal.send_keys("A\x1b[32;;36825:20010:22238:31572:19981:23545u\r")
        terminal.wait_for("Saved")
    assert conversation.notes()[0].data == {"note": "这个回答不对"}


@pytest.mark.parametrize("chunks", [("\x1b", "[A"), ("\x1b[", "A"), ("\x1b", "O", "A")])
def test_split_arrow_sequence_moves_cursor(chat, chunks):
    with start_program("last") as terminal:
        terminal.send_keys("jj")
        terminal.wait_for("› ▸ Reasoning")
        for chunk in chunks:
            terminal.send_keys(chunk)
            time.sleep(0.04)
        terminal.wait_for("› Does it")
        assert "New note" not in terminal.text


@pytest.mark.parametrize("key", ["\r", "j", "/", "1"])
@pytest.mark.parametrize("delay", [0, 0.05])
def test_escape_followed_by_key_is_two_keys(conversation, key, delay):
    with start_program("last") as terminal:
        terminal.send_keys("Ahalf")
        terminal.wait_for("half")
        terminal.send_keys("\x1b")
        time.sleep(delay)
        terminal.send_keys(key)
        terminal.wait_for(lambda text: "New note" not in text)
        if key == "/":
            terminal.wait_for("Enter accept")
    assert conversation.notes() == []
