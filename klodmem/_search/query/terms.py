"""What a query is made of."""

from enum import Enum, auto
from typing import NamedTuple

from klodmem._index.words import Phrase
from klodmem._model import Period
from klodmem._text.stems import stem
from klodmem._text.tokens import is_unspaced

Words = tuple[str, ...]
LOOKED_UP = 24  # words of a phrase; the text decides about the rest
_OPENING = 5


class Use(Enum):
    WORD = auto()  # one of the query's own
    HELP = auto()  # a part of one, several together, or one that is likely to differ
    RELATIVE = auto()  # these three stand in for a word
    CORRECTION = auto()
    SYNONYM = auto()  # it never makes a hit alone


class Term(NamedTuple):
    label: str
    forms: tuple[Words, ...]  # alternatives, each a run of adjacent words
    share: float = 1.0  # of a plain word's weight
    use: Use = Use.WORD
    prefix: bool = False  # whether the first form may be the start of a word
    required: bool = False
    literal: str = ""  # symbols, which are indexed under a made-up word

    @property
    def identity(self) -> tuple[Words, bool]:
        return tuple(map(stem, min(self.forms))), self.required

    @property
    def word(self) -> str:
        """The one plain word that it is, if it is one."""
        is_plain = self.use is Use.WORD and not (self.prefix or self.required or self.literal)
        return self.forms[0][0] if is_plain and len(self.forms[0]) == 1 else ""

    @property
    def phrases(self) -> list[Phrase]:
        first, *others = (form[:LOOKED_UP] for form in self.forms)
        own = Phrase(first, is_prefix=self.prefix and self.required, is_root=self.prefix)
        return list(
            dict.fromkeys([own, *map(Phrase, others), *(_when_cut(first) if self.required else ())])
        )


def _when_cut(words: Words) -> list[Phrase]:
    """Finds a phrase that is cut between two parts of a message. The second part then opens with the rest of it."""
    rests = [Phrase(words[cut : cut + _OPENING], opens=True) for cut in range(1, len(words))]
    # Many a passage opens with any one word, so before its last word, the rest is the better clue.
    return [*rests[:-1], Phrase(words[:-1])] if len(words) > 2 else rests


class Wording(NamedTuple):
    """The query, or one of the other ways in which it was put."""

    text: str
    terms: tuple[Term, ...]
    phrase: str = ""  # after `squeeze`; empty for a lone word or an endless text
    is_pasted: bool = False
    is_cut: bool = False  # whether it had too many words to use them all
    is_foreign: bool = False  # whether few of its words are known to be English

    def is_in(self, squeezed: str) -> bool:
        """Whether a text holds it as typed, and not as part of longer words."""
        phrase, at = self.phrase, -1
        while phrase and (at := squeezed.find(phrase, at + 1)) >= 0:
            before, after = squeezed[at - 1 : at], squeezed[at + len(phrase) : at + len(phrase) + 1]
            if not (_is_one_word(before + phrase[0]) or _is_one_word(phrase[-1] + after)):
                return True
        return False

    @property
    def is_short(self) -> bool:
        return len(self.text.split()) <= 5

    @property
    def is_sentence(self) -> bool:
        return not self.is_pasted and sum(term.use is Use.WORD for term in self.terms) >= 3


def _is_one_word(pair: str) -> bool:
    return len(pair) == 2 and pair.isalnum() and not any(map(is_unspaced, pair))


class Query(NamedTuple):
    wordings: tuple[Wording, ...]
    has_demands: bool  # whether any term is required
    is_exact: bool = False
    wants_command: bool = False
    period: Period | None = None  # that it names

    @property
    def text(self) -> str:
        return self.wordings[0].text
