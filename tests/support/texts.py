"""Markup and control sequences that must be displayed literally."""

MARKUP_SAMPLES = ["[state=OPEN,id=7]", "[/x]", "a [b +", "[@click=app.quit]x[/]"]
CONTROL_SEQUENCES = ["\x1b[2J", "\x1b]52;c;ZXZpbA==\x07", "\x1b]0;title\x07", *"\x07\b\r\u202e\x9b"]
UNSAFE_TEXT = " ".join(MARKUP_SAMPLES) + " " + "x".join(CONTROL_SEQUENCES) + " end"
FORBIDDEN_CHARACTERS = "\x1b\x07\b\r\u202e\x9b"
