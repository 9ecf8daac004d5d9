"""The words of one corpus: how common each is, and which are typos or forms of another.

There is no word list to keep up to date or to purge. All of this is read from the index's own
sorted stems.
"""

import unicodedata
from bisect import bisect_right
from collections.abc import Callable, Iterable

from klodmem._index.schema import Table
from klodmem._index.snapshot import Snapshot
from klodmem._index.words import Lookup, Phrase, forms_by_table
from klodmem._model import Form
from klodmem._search.language import Words, is_listed_english
from klodmem._search.matcher import Matcher
from klodmem._search.query import Term
from klodmem._text.stems import stem, stems
from klodmem._text.tokens import LETTERS, shared_prefix

Counts = dict[Table, int]  # a number of passages for each table

_ALWAYS_COUNTED = 1000  # passages
_FEW = 6  # passages
_LONG_WORD = 7  # letters; a shorter word lies near many another
_SHORTEST_ROOT = 3  # letters that a word must share with its other forms
_SHORTEST_ASCII_ROOT = 6  # a shorter one is the start of some English word too
_SHORTEST_HALF = 5  # letters of each half of a compound
_MAX_SCANS = 8  # of the whole vocabulary, in one search
_MAX_COMPOUNDS = 12  # for one word
_MAX_STEMS_WALKED = 60  # for each start, in looking for a word with two typos


class Vocabulary:
    """Answers questions about the words in the passages of some forms."""

    def __init__(
        self,
        snapshot: Snapshot,
        forms: frozenset[Form],
        visible: Callable[[list[int]], list[int]] | None = None,
    ) -> None:
        """`visible` picks, from some passages' ids, those that are not in the asking turn."""
        self._snapshot = snapshot
        self._words = snapshot.words
        self._forms = forms
        self._visible = visible
        self._scans_left = _MAX_SCANS
        # The first table is the main one: that of notes, or of what was said.
        self.sizes: Counts = {table: self._words.rows_in(table) for table in forms_by_table(forms)}

    def count(self, term: Term) -> Counts:
        """Count the passages that hold a term. For a common term this is an estimate."""
        phrases = term.phrases
        counts = {table: self._count_in(table, phrases) for table in self.sizes}
        if self._visible and 0 < sum(counts.values()) <= _FEW:
            # A typo is often indexed already, in the very prompt that is asking.
            ids = self._words.find(Lookup([phrases], self._forms))
            if not self._visible(ids):
                return {}
        return counts

    def _count_in(self, table: Table, phrases: list[Phrase]) -> int:
        """Count in one table. Counting takes time, so past a limit a word is simply "common"."""
        size = self.sizes[table]
        limit = _ALWAYS_COUNTED
        if table != "tools":
            limit = max(size // 16, limit)
        count = self._words.count(table, phrases, limit)
        if count < limit:
            return count
        estimate = max(2 * limit, size // 20)
        return min(estimate, size)

    def _count_word(self, word: str) -> int:
        """Count the passages that hold a word, but no more than a thousand in each table."""
        phrases = [Phrase((word,))]
        return sum(self._words.count(table, phrases, _ALWAYS_COUNTED) for table in self.sizes)

    # Other forms of a word, in languages other than English

    def variants(self, word: str, *, in_compounds: bool) -> tuple[Words, ...]:
        """Return the start that a word shares with its other forms, and then some whole words.

        With `in_compounds`, those are the longer words that hold it, and its own two halves.
        """
        is_right_to_left = unicodedata.bidirectional(word[0]) in ("R", "AL")
        if is_right_to_left:
            found = [word, *self._with_other_articles(word)]
        else:
            found = [_without_ending(word)]
            if in_compounds and len(word) >= _LONG_WORD:
                found += self._words_holding(found[0])
        if in_compounds:
            found += self._halves(word)
        return tuple((each,) for each in found)

    def _with_other_articles(self, word: str) -> list[str]:
        """Return forms of a Hebrew or Arabic word, to whose start short words are joined."""
        shorter = [word[cut:] for cut in (1, 2, 3) if len(word) - cut >= _SHORTEST_ROOT]
        indexed = [each for each in shorter if self._count_word(each)]
        core = min([word, *indexed], key=len)
        return shorter + self._words_holding(core)

    def _words_holding(self, part: str) -> list[str]:
        """Return the commonest stems with some letters inside. This reads the whole vocabulary."""
        if not self._scans_left:
            return []
        self._scans_left -= 1
        main_table = next(iter(self.sizes))
        return self._words.stems_holding(main_table, part, _alphabet(part), _MAX_COMPOUNDS)

    def _halves(self, word: str) -> list[str]:
        """Return the two indexed words of which a word is a compound, if it is one."""
        for at in range(_SHORTEST_HALF, len(word) - _SHORTEST_HALF + 1):
            halves = [word[:at], word[at:]]
            # In English such a word is a name, as elasticsearch is.
            if all(map(self._count_word, halves)) and not any(map(is_listed_english, halves)):
                return halves
        return []

    # Spelling

    def corrections(self, word: str, least: int, *, thorough: bool) -> list[str]:
        """Return up to two words that may have been meant, each in at least `least` passages.

        `thorough` also tries another first letter, and two typos in a long word.
        """
        edits = _edits(word, of_initial=thorough and len(word) > 4)
        found = [other for other in self._indexed(edits) if stem(other) != stem(word)]
        if not found and thorough and len(word) >= _LONG_WORD:
            found = self._two_edits_away(word)

        counts = {other: self._count_word(other) for other in sorted(found)}
        commonest = sorted(counts, key=counts.__getitem__, reverse=True)[:2]
        meant = []
        for other in commonest:
            is_close_second = 3 * counts[other] >= counts[commonest[0]]
            if counts[other] >= least and is_close_second:
                meant.append(self._as_written(other, word))
        return [other for other in meant if _is_plausible(word, other)]

    def _next_stem(self, start: str) -> str | None:
        """Return the first stem of any table that does not sort before `start`."""
        found = [self._words.next_stem(table, start) for table in self.sizes]
        return min(filter(None, found), default=None)

    def _indexed(self, words: Iterable[str]) -> list[str]:
        """Return those of some words whose stems are indexed, one word for each stem.

        The stems are walked in order, so one miss rules out all up to the next indexed one.
        """
        ordered = sorted(words, reverse=True)
        word_by_stem = dict(zip(stems(ordered), ordered, strict=True))
        wanted = sorted(word_by_stem)
        found = []
        at = 0
        while at < len(wanted):
            indexed = self._next_stem(wanted[at])
            if indexed is None:
                break
            if indexed in word_by_stem:
                found.append(word_by_stem[indexed])
            at = bisect_right(wanted, indexed, lo=at + 1)
        return found

    def _two_edits_away(self, word: str) -> list[str]:
        """Return the stems that start like a word, and are one or two edits from its stem."""
        similar = {*self._stems_starting(word[:4]), *self._stems_starting(word[:3])}
        return [other for other in similar if _distance(other, stem(word)) in (1, 2)]

    def _stems_starting(self, start: str) -> list[str]:
        """Return the first few dozen indexed stems that are longer than `start` and begin so."""
        found: list[str] = []
        previous = start
        while len(found) < _MAX_STEMS_WALKED:
            following = self._next_stem(previous + "\x01")
            if following is None or not following.startswith(start):
                break
            found.append(following)
            previous = following
        return found

    def _as_written(self, candidate: str, typed: str) -> str:
        """Return a real word with a candidate's stem: of those in a few texts, the nearest."""
        term = Term(candidate, ((candidate,),))
        matcher = Matcher([term])
        ids = self._words.find(Lookup([term.phrases], self._forms), 2)
        written: set[str] = set()
        for passage in self._snapshot.rows(ids):
            text = f"{passage.heading}\n{passage.text}"
            written.update(text[span.start : span.end].lower() for span in matcher.find(text))
        # With its accents, a word would not match the folded words of the index.
        plain = sorted(word for word in written if word.isascii())
        return min(plain, key=lambda word: _distance(word, typed), default=candidate)


def is_surely_a_typo(typed: str, meant: str) -> bool:
    """Tell whether a correction is safe. A short word may be real: stripe is no typo for strip."""
    return len(typed) >= _LONG_WORD or _has_same_letters(typed, meant)


def _has_same_letters(one: str, other: str) -> bool:
    """Tell whether two words differ only by swapped or doubled letters."""
    return set(one) == set(other)


def _is_plausible(typed: str, meant: str) -> bool:
    """Tell whether to search for a correction at all. The shorter the word, the more is asked."""
    starts_alike = typed[0] == meant[0]
    if len(typed) >= _LONG_WORD and starts_alike:
        return True  # its stem is near, though the written word may have another ending
    is_one_edit = _distance(typed, meant) <= 1
    if len(typed) > 4:
        return is_one_edit
    lacks_a_letter = is_one_edit and starts_alike and len(meant) > len(typed)
    return lacks_a_letter or _has_same_letters(typed, meant)


def _without_ending(word: str) -> str:
    """Cut the last two or three letters off a word, as far as enough is left."""
    ending = 3 if len(word) > _LONG_WORD else 2
    shortest = _SHORTEST_ASCII_ROOT if word.isascii() else _SHORTEST_ROOT
    return word[: max(len(word) - ending, shortest)]


def _edits(word: str, *, of_initial: bool) -> set[str]:
    """Return all words that are one edit away. A new first letter is tried only `of_initial`."""
    letters = _alphabet(word)
    edits = set()
    for at in range(len(word) + 1):
        left = word[:at]
        right = word[at:]
        edits.add(left + right[1:])  # a letter too many
        edits.add(left + right[1:2] + right[:1] + right[2:])  # two swapped
        if at or of_initial:
            edits.update(left + letter + right for letter in letters)  # one left out
            edits.update(left + letter + right[1:] for letter in letters)  # a wrong one
    return edits - {word}


def _alphabet(word: str) -> str:
    """Guess a word's alphabet: the lower-case letters whose code points are near its own."""
    if word.isascii():
        return LETTERS
    middle = ord(max(word))
    nearby = [chr(code) for code in range(middle - 48, middle + 49)]
    return "".join(each for each in nearby if each.isalpha() and each == each.casefold())


def _distance(one: str, other: str) -> int:
    """Count the edits between two words, up to 3. A swap of two neighbours is one edit."""
    for edits in range(3):
        if _is_within(one, other, edits):
            return edits
    return 3


def _is_within(one: str, other: str, edits: int) -> bool:
    """Tell whether so many edits can turn one word into the other."""
    shared = len(shared_prefix(one, other))
    one = one[shared:]
    other = other[shared:]
    if not (one and other and edits):
        return max(len(one), len(other)) <= edits
    rests = [(one[1:], other), (one, other[1:]), (one[1:], other[1:])]
    if one[:2] == other[:2][::-1]:
        rests.append((one[2:], other[2:]))
    return any(_is_within(left, right, edits - 1) for left, right in rests)
