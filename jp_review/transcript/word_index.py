"""An inverted word index that narrows the entries to search for a quote."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

_RARE_WORD_THRESHOLD = 8


class WordIndex:
    """Maps each word to the indexes of the `texts` (one per entry) that contain it."""

    def __init__(self, texts: Iterable[str]) -> None:
        self._entries: defaultdict[str, list[int]] = defaultdict(list)
        for entry, text in enumerate(texts):
            for word in set(text.split()):
                self._entries[word].append(entry)
        self._words = "\n".join(["", *self._entries, ""])

    def find_candidates(self, quote: str) -> set[int]:
        """Return a superset of the entries that contain `quote`, which must not be blank."""
        words = quote.split()
        options = [[word] for word in words[1:-1]]
        if (
            min(map(self._count_entries, options), default=_RARE_WORD_THRESHOLD)
            >= _RARE_WORD_THRESHOLD
        ):
            # The first and the last may be parts of longer words.
            fragments = words if len(words) == 1 else (f"{words[0]}\n", f"\n{words[-1]}")
            options += (list(self._iter_words_containing(fragment)) for fragment in fragments)
        rarest = min(options, key=self._count_entries)
        return {*self._entries.get(word, ()) for word in rarest}

    def _count_entries(self, words: list[str]) -> int:
        """Sum the entry counts of `words`; an entry is counted once for each of its words."""
        return sum(len(self._entries.get(word, ())) for word in words)

    def _iter_words_containing(self, fragment: str) -> Iterator[str]:
        end = 0
        while (hit := self._words.find(fragment, end)) >= 0:
            start, end = self._words.rindex("\n", 0, hit + 1) + 1, self._words.index("\n", hit + 1)
            yield self._words[start:end]
