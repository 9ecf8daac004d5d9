"""What a query is made of."""

from enum import Enum, auto
from typing import NamedTuple

from klodmem._model import Period
from klodmem._text.stems import stem
from klodmem._text.tokens import is_unspaced

Words = tuple[str, ...]


class Use(Enum):
    WORD = auto()  # one of the query's own
    HELP = auto()  # a part of one, several together, or one that is likely to differ
    INFLECTION = auto()  # these three stand in for a word
    CORRECTION = auto()
    SYNONYM = auto()  # it never makes a hit alone


class Term(NamedTuple):
    label: str
    forms: tuple[Words, ...]  # alternatives, each a run of adjacent words
    share: float = 1.0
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
    def expression(self) -> str:
        """For FTS5. Nothing that a user types reaches it unquoted, so nothing is a syntax error."""
        phrases = ['"' + " ".join(form) + '"' for form in self.forms]
        if self.prefix:
            phrases += _prefix_phrases(self.forms[0][0])
        return "(" + " OR ".join(phrases) + ")"


def _prefix_phrases(start: str) -> list[str]:
    """FTS5 stems a prefix, and compares it with stems: `deploy*` would miss deployment, `runni*` running."""
    shortest = max(len(start) - 5, 3)
    phrases = [f'"{start}"*', *(f'"{start[:end]}"' for end in range(shortest, len(start)) if start.isalpha())]
    if not start.startswith(stem(start)):
        phrases.append(f'"{start[:-1]}"*')
    return phrases


class Wording(NamedTuple):
    """The query, or one of the other ways in which it was put."""

    text: str
    terms: tuple[Term, ...]
    phrase: str = ""  # in lower case and with single spaces; empty for a lone word or an endless text
    is_pasted: bool = False
    is_cut: bool = False  # whether it had too many words to use them all

    def is_in(self, squeezed: str) -> bool:
        """Whether a text holds it as typed. The text must have been through `squeeze`."""
        phrase, at = self.phrase, -1
        while phrase and (at := squeezed.find(phrase, at + 1)) >= 0:
            end = at + len(phrase)
            if not (
                _is_one_word(squeezed[at - 1 : at] + phrase[0]) or _is_one_word(phrase[-1] + squeezed[end : end + 1])
            ):
                return True
        return False

    @property
    def is_sentence(self) -> bool:
        return not self.is_pasted and sum(term.use is Use.WORD for term in self.terms) >= 3


def squeeze(text: str) -> str:
    return " ".join(text.lower().split())


def _is_one_word(pair: str) -> bool:
    return len(pair) == 2 and pair.isalnum() and not any(map(is_unspaced, pair))


class Query(NamedTuple):
    wordings: tuple[Wording, ...]
    excluded: tuple[Term, ...] = ()
    is_exact: bool = False
    command_weight: float = 0  # for a shell call, if the question asks for one or how a thing was done
    period: Period | None = None  # that it names

    @property
    def text(self) -> str:
        return self.wordings[0].text

    @property
    def has_demands(self) -> bool:
        return any(term.required for wording in self.wordings for term in wording.terms)
