"""The nearest indexed words to one that is absent or very rare.

There is no word list to keep up to date or to purge. Candidates are made by editing the word, and looked
up in FTS5's own sorted terms, where one miss rules out every candidate up to the next real term.
"""

import string
from bisect import bisect_left
from typing import NamedTuple

from klodmem._index.schema import Table
from klodmem._index.words import WordReader
from klodmem._search.query.matcher import Matcher
from klodmem._search.query.terms import Term
from klodmem._text.stems import stem, stems

_FAR_FROM = 7  # letters from which two slips are allowed
_SCANNED = 60


class Vocabulary(NamedTuple):
    """The words of one corpus."""

    words: WordReader
    tables: tuple[Table, ...]

    def rows_with(self, expression: str, most: int) -> int:
        return sum(self.words.count(table, expression, most) for table in self.tables)

    def next_term(self, start: str) -> str | None:
        return min(filter(None, (self.words.next_term(table, start) for table in self.tables)), default=None)


def is_surely_a_slip(typed: str, other: str) -> bool:
    """A short word lies one letter from many another: stripe from strip, unity from unit."""
    return set(typed) == set(other) - {" "} or len(typed) >= _FAR_FROM


def nearest(vocabulary: Vocabulary, word: str, least: int, *, bold: bool) -> list[str]:
    """Up to two words as they are written in the index, each in at least `least` rows. `bold` allows two slips."""
    found = _one_edit(vocabulary, word, any_initial=bold and len(word) > 4)
    if bold and not found and len(word) >= _FAR_FROM:
        found = _two_edits(vocabulary, word)
    counts = {other: vocabulary.rows_with(f'"{other}"', 2000) for other in found}
    # A swap of two letters, or a doubled one, is a likelier slip than any other.
    odds = {other: count * (8 if set(other) == set(word) else 1) for other, count in counts.items() if count >= least}
    best = sorted(odds, key=lambda other: (-odds[other], other))[:2]
    written = (_as_written(vocabulary, other, word) for other in best if odds[other] * 3 >= odds[best[0]])
    return [other for other in written if _is_plausible(word, other, bold)] or _split(vocabulary, word, least)


def _is_plausible(typed: str, other: str, bold: bool) -> bool:
    """Many a real word is absent from one person's history, and lies near some other word."""
    if len(typed) <= 4:
        return set(typed) == set(other) or (len(other) == 5 and distance(typed, other) == 1 and typed[0] == other[0])
    if (edits := distance(typed, other)) <= 1:
        return True
    same_word = len(stem(typed)) > 5 and distance(stem(typed), stem(other)) <= 1  # with another ending
    return typed[0] == other[0] and (same_word or (bold and edits == 2 and len(typed) >= _FAR_FROM))


def _split(vocabulary: Vocabulary, word: str, least: int) -> list[str]:
    """Two words typed as one."""
    pairs = [f"{word[:at]} {word[at:]}" for at in range(3, len(word) - 2)]
    return [pair for pair in pairs if vocabulary.rows_with(f'"{pair}"', least) >= least][:1]


def _one_edit(vocabulary: Vocabulary, word: str, *, any_initial: bool) -> list[str]:
    """With its first letter changed, a word is mostly another word. Trying that is also half of the cost."""
    letters = string.ascii_lowercase if word.isascii() else _alphabet(word)
    edits: set[str] = set()
    for at in range(len(word) + 1):
        left, right = word[:at], word[at:]
        edits.update((left + right[1:], left + right[1:2] + right[:1] + right[2:]))
        if at or any_initial:
            edits.update(left + letter + rest for letter in letters for rest in (right, right[1:]))
    ordered = sorted(edits, reverse=True)
    by_stem = dict(zip(stems(ordered), ordered, strict=True))
    by_stem.pop(stem(word), None)
    wanted = sorted(by_stem)
    found, at = [], 0
    while at < len(wanted) and (term := vocabulary.next_term(wanted[at])) is not None:
        if term in by_stem:
            found.append(by_stem[term])
        at = max(bisect_left(wanted, term + "\0"), at + 1)
    return found


def _alphabet(word: str) -> str:
    """The lower-case letters around a word's own, which serves for Greek, Cyrillic and their like."""
    middle = ord(max(word))
    return "".join(c for c in map(chr, range(middle - 32, middle + 33)) if c.isalpha() and c == c.casefold())


def _two_edits(vocabulary: Vocabulary, word: str) -> list[str]:
    root = stem(word)
    found = []
    for start in (word[:4], word[:3], word[:2]):
        term: str | None = start
        for _ in range(_SCANNED):
            term = vocabulary.next_term(f"{term}\x01")
            if term is None or not term.startswith(start):
                break
            if term != root and len(term) >= 5 and min(distance(term, root), distance(term, word)) <= 2:
                found.append(term)
        else:
            break  # too many words start so
        if found:
            break
    return found


def _as_written(vocabulary: Vocabulary, candidate: str, word: str) -> str:
    """A candidate has the right stem, but may be no real word."""
    matcher = Matcher([Term(candidate, ((candidate,),))])
    texts = vocabulary.words.sample_text(vocabulary.tables, f'"{candidate}"')
    seen = {text[start:end].lower() for text in texts for start, end, _ in matcher.find(text)}
    return min((s for s in seen if s.isascii()), key=lambda other: (distance(other, word), other), default=candidate)


def distance(a: str, b: str) -> int:
    """Edits between two words, a swap of neighbours counting as one. Past 2 it is not exact."""
    if abs(len(a) - len(b)) > 2:
        return 3
    rows = [list(range(len(b) + 1))]
    for i, x in enumerate(a, 1):
        row = [i]
        for j, y in enumerate(b, 1):
            cost = min(rows[-1][j] + 1, row[-1] + 1, rows[-1][j - 1] + (x != y))
            swapped = i > 1 and j > 1 and x == b[j - 2] and a[i - 2] == y
            row.append(min(cost, rows[-2][j - 2] + 1) if swapped else cost)
        if min(row) > 2:
            return 3
        rows.append(row)
    return rows[-1][-1]
