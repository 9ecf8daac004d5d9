"""Which words of a prompt tell what it is about, and which only steer the conversation."""

import re

from klodmem._search.language import FILLER
from klodmem._text import tokens

STEERING = frozenset(
    """actually agreed ah ahead alright always apologies approved awesome carry cheers claude continue cool correct done
    exactly excellent fine first go going good great ha hello hey hi hm hmm idea instead job keep lets lgtm like looks
    lol maybe mean meant mind nah never next nice nope oh ok okay oops option options perfect pls proceed resume retry
    right sorry sounds still stop sure thank thanks thx told try typo ugh um wait want well work
    works yea yeah yep yes yup""".split()
)
# Alone, these point back at something: "can you fix it?"
_VAGUE_VERBS = frozenset(
    "add apply change check finish fix implement look make run take update use".split()
)
_CLAUSE_END = re.compile(r"[,;:.!?…]+(?:\s+|\Z)|\s[-–—]\s|\n")


def clauses(text: str) -> list[str]:
    return _CLAUSE_END.split(text)


def is_topical(word: str) -> bool:
    """Takes a word in lower case. A number or a single letter picks from a list of choices."""
    is_choice = word.isdigit() or (len(word) == 1 and word.isascii())
    return not (is_choice or word in FILLER or word in STEERING or word in _VAGUE_VERBS)


def topic_words(text: str) -> list[str]:
    return list(filter(is_topical, tokens.words(text.lower())))
