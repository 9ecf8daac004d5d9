"""The words of one corpus: how common each is, which are near a misspelt one, and which are forms of another.

There is no word list to keep up to date or to purge. All of it is read from the index's own sorted stems.
"""

import os
import string
import unicodedata
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from itertools import islice

from klodmem._index.schema import Table
from klodmem._index.snapshot import Snapshot
from klodmem._index.words import Lookup, Phrase, forms_by_table
from klodmem._model import Form
from klodmem._search.language import is_english
from klodmem._search.matcher import Matcher
from klodmem._search.query import Term, Words
from klodmem._text.stems import stem, stems

_COUNTED = 1000  # rows that are always counted
_LONG = 7  # letters; a shorter word lies near many another
_SHORTEST = 3  # letters of a word inside another
_SHORTEST_ROOT = 6  # in ASCII, where a shorter one is the start of some English word too
_SCANNED = 60  # stems, in looking for a word with two slips
_SCANS = 8  # of the whole vocabulary, in one search
_LONGER_WORDS = 12


class Vocabulary:
    def __init__(self, snapshot: Snapshot, forms: frozenset[Form]) -> None:
        self._snapshot, self._words, self._forms = snapshot, snapshot.words, forms
        self._scans_left = _SCANS
        # The main table comes first: that of notes, or of what was said.
        self.sizes = {table: self._words.rows_in(table) for table in forms_by_table(forms)}

    def rows_with(self, table: Table, phrases: list[Phrase]) -> int:
        """Counting takes time, so past a point a word is simply taken to be common."""
        size = self.sizes[table]
        most = _COUNTED if table == "tools" else max(size // 16, _COUNTED)
        count = self._words.count(table, phrases, most)
        return count if count < most else min(max(2 * most, size // 20), size)

    def _frequency(self, *words: str) -> int:
        return sum(self._words.count(table, [Phrase(words)], _COUNTED) for table in self.sizes)

    # Other forms of a word

    def relatives(self, word: str, *, is_rare: bool) -> tuple[Words, ...]:
        """The start that it shares with its other endings and its compounds, and then whole words."""
        ending = 3 if len(word) > _LONG else 2
        start = word[: max(len(word) - ending, _SHORTEST_ROOT if word.isascii() else _SHORTEST)]
        # Scripts that run from right to left join articles and prepositions to the start of a word.
        joins = unicodedata.bidirectional(word[0]) in ("R", "AL")
        shorter = [word[cut:] for cut in (1, 2, 3) if joins and len(word) - cut >= _SHORTEST]
        others = list(shorter)
        if self._scans_left and (joins or (is_rare and len(word) >= _LONG)):
            self._scans_left -= 1
            main = next(iter(self.sizes))
            core = min([word, *filter(self._frequency, shorter)], key=len) if joins else start
            others += self._words.stems_holding(main, core, _alphabet(word), _LONGER_WORDS)
        halves = self._halves(word) if is_rare else ()
        return tuple((form,) for form in (word if joins else start, *others, *halves))

    def _halves(self, word: str) -> list[str]:
        """The two words of which it is a compound."""
        splits = ([word[:at], word[at:]] for at in range(5, len(word) - 4))
        indexed = (halves for halves in splits if all(map(self._frequency, halves)))
        return next((halves for halves in indexed if not any(map(is_english, halves))), [])

    # Spelling

    def corrections(self, word: str, least: int, *, bold: bool) -> list[str]:
        """Up to two words as they are written in the index, each in at least `least` rows. `bold` allows two slips."""
        found = self._indexed(
            _edits(word, any_initial=bold and len(word) > 4) - {word}, but=stem(word)
        )
        if bold and not found and len(word) >= _LONG:
            found = [
                other
                for other in self._starting_like(word)
                if _distance(other, stem(word)) in (1, 2)
            ]
        counts = {other: count for other in found if (count := self._frequency(other)) >= least}
        # A swap of two letters, or a doubled one, is a likelier slip than any other.
        odds = {
            other: count * (8 if set(other) == set(word) else 1) for other, count in counts.items()
        }
        best = sorted(odds, key=lambda other: (-odds[other], other))[:2]
        written = [
            self._as_written(other, word) for other in best if 3 * odds[other] >= odds[best[0]]
        ]
        return [
            other for other in written if _is_plausible(word, other, bold)
        ] or self._run_together(word, least)

    def _next_stem(self, start: str) -> str | None:
        return min(
            filter(None, (self._words.next_stem(table, start) for table in self.sizes)),
            default=None,
        )

    def _indexed(self, words: Iterable[str], but: str) -> list[str]:
        """One miss rules out every word up to the next real stem."""
        ordered = sorted(words, reverse=True)
        by_stem = dict(zip(stems(ordered), ordered, strict=True))
        wanted, found, at = sorted(by_stem.keys() - {but}), [], 0
        while at < len(wanted) and (real := self._next_stem(wanted[at])) is not None:
            if real in by_stem and real != but:
                found.append(by_stem[real])
            at = max(bisect_left(wanted, real + "\0"), at + 1)
        return found

    def _starting_like(self, word: str) -> set[str]:
        return {
            real for size in (4, 3) for real in islice(self._starting_with(word[:size]), _SCANNED)
        }

    def _starting_with(self, start: str) -> Iterator[str]:
        real: str | None = start
        while (real := self._next_stem(f"{real}\x01")) and real.startswith(start):
            yield real

    def _as_written(self, candidate: str, typed: str) -> str:
        """A candidate has the right stem, but may be no real word."""
        term = Term(candidate, ((candidate,),))
        passages = self._snapshot.rows(self._words.find(Lookup([term.phrases], self._forms), 2))
        texts = [f"{passage.heading}\n{passage.text}" for passage in passages]
        seen = {
            text[start:end].lower()
            for text in texts
            for start, end, _ in Matcher([term]).find(text)
        }
        return min(
            sorted(filter(str.isascii, seen)),
            key=lambda other: _distance(other, typed),
            default=candidate,
        )

    def _run_together(self, word: str, least: int) -> list[str]:
        """Two words typed as one."""
        pairs = ((word[:at], word[at:]) for at in range(_SHORTEST, len(word) - _SHORTEST + 1))
        return [" ".join(pair) for pair in pairs if self._frequency(*pair) >= least][:1]


def is_surely_a_slip(typed: str, other: str) -> bool:
    """A short word lies one letter from many another: stripe from strip, unity from unit."""
    return set(typed) == set(other) - {" "} or len(typed) >= _LONG


def _is_plausible(typed: str, other: str, bold: bool) -> bool:
    """Many a real word is absent from one person's history, and lies near some other word."""
    edits, starts_alike = _distance(typed, other), typed[0] == other[0]
    if len(typed) <= 4:
        return set(typed) == set(other) or (len(other) == 5 and edits == 1 and starts_alike)
    has_other_ending = len(stem(typed)) > 5 and _distance(stem(typed), stem(other)) <= 1
    has_two_slips = bold and edits == 2 and len(typed) >= _LONG
    return edits <= 1 or (starts_alike and (has_other_ending or has_two_slips))


def _edits(word: str, *, any_initial: bool) -> set[str]:
    """With its first letter changed, a word is mostly another word. Trying that is also half of the cost."""
    edits: set[str] = set()
    letters = _alphabet(word)
    for at in range(len(word) + 1):
        left, right = word[:at], word[at:]
        edits.update((left + right[1:], left + right[1:2] + right[:1] + right[2:]))
        if at or any_initial:
            edits.update(left + letter + rest for letter in letters for rest in (right, right[1:]))
    return edits


def _alphabet(word: str) -> str:
    """The lower-case letters around a word's own, which serves for Greek, Cyrillic and their like."""
    if word.isascii():
        return string.ascii_lowercase
    around = map(chr, range(ord(max(word)) - 48, ord(max(word)) + 49))
    return "".join(letter for letter in around if letter.isalpha() and letter == letter.casefold())


def _distance(a: str, b: str) -> int:
    """Edits between two words, a swap of neighbours counting as one. Any number past 2 is given as 3."""

    def within(a: str, b: str, edits: int) -> bool:
        same = len(os.path.commonprefix([a, b]))
        a, b = a[same:], b[same:]
        if not (a and b and edits):
            return max(len(a), len(b)) <= edits
        rests = [(a[1:], b), (a, b[1:]), (a[1:], b[1:])]
        if a[:2] == b[1::-1]:
            rests.append((a[2:], b[2:]))
        return any(within(*rest, edits - 1) for rest in rests)

    return next((edits for edits in range(3) if within(a, b, edits)), 3)
