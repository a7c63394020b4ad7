"""Syntax highlighting with Pygments."""

from functools import cache

lazy from pygments.lexer import Lexer
lazy from pygments.lexers import find_lexer_class, get_all_lexers

from jp_review.layout.text.runs import StyledRange

_TOKEN_ROLES = (
    ("Token.Comment", "code.comment"),
    ("Token.Literal.String.Doc", "code.comment"),
    ("Token.Literal.String", "code.string"),
    ("Token.Literal", "code.number"),
    ("Token.Keyword.Type", "code.type"),
    ("Token.Keyword.Constant", "code.number"),
    ("Token.Keyword", "code.keyword"),
    ("Token.Operator.Word", "code.keyword"),
    ("Token.Name.Function", "code.function"),
    ("Token.Name.Decorator", "code.function"),
    ("Token.Name.Tag", "code.function"),
    ("Token.Name.Class", "code.type"),
    ("Token.Name.Builtin", "code.type"),
    ("Token.Name.Attribute", "code.type"),
    ("Token.Generic.Heading", "heading"),
    ("Token.Generic.Subheading", "heading"),
)


class Highlighter:
    """Highlights code. Loading a lexer takes up to 50 ms, so the caller schedules that."""

    def __init__(self) -> None:
        self.pending_languages: set[str] = set()
        self._lexers: dict[str, Lexer | None] = {}

    def load_lexer(self, language: str) -> None:
        """Import and cache the lexer with the alias or extension `language`; None if unknown."""
        # Pygments' lookup functions scan every installed package for an unknown name.
        names = (
            name
            for name, aliases, patterns, _ in get_all_lexers(plugins=False)
            if language in aliases
            or (f"*.{language}" in patterns and language not in _get_lexer_aliases())
        )
        lexer = find_lexer_class(name) if (name := next(names, None)) else None
        self._lexers[language] = lexer() if lexer else None

    def highlight_range(
        self, language: str, text: str, start: int, end: int
    ) -> list[StyledRange] | None:
        """Return the styles of `text[start:end]`, or queue `language` and return None."""
        if language not in self._lexers:
            self.pending_languages.add(language)
            return None
        if (lexer := self._lexers[language]) is None:
            return []
        return [
            StyledRange(start + offset, start + offset + len(value), role)
            for offset, token, value in lexer.get_tokens_unprocessed(text[start:end])
            if (role := _get_token_role(token))
        ]


@cache
def _get_lexer_aliases() -> frozenset[str]:
    return frozenset(alias for _, names, _, _ in get_all_lexers(plugins=False) for alias in names)


@cache
def _get_token_role(token: object) -> str:
    return next((role for prefix, role in _TOKEN_ROLES if str(token).startswith(prefix)), "")
