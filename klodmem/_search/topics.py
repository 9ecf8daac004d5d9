"""Tell the words of a prompt that say what it is about from those that only steer the talk."""

import re

from klodmem._search.language import FILLER
from klodmem._text import tokens

# Words with which people agree, greet, hesitate or tell the agent to go on.
STEERING = frozenset(
    """actually agreed ah ahead alright always apologies approved awesome carry cheers claude
    continue cool correct done exactly excellent fine first go going good great ha hello hey hi hm
    hmm idea instead job keep lets lgtm like looks lol maybe mean meant mind nah never next nice
    nope oh ok okay oops option options perfect pls proceed resume retry right sorry sounds still
    stop sure thank thanks thx told try typo ugh um wait want well work works yea yeah yep yes
    yup""".split()
)
# Alone, these only point back at something, as in "can you fix it?".
VAGUE_VERBS = frozenset(
    "add apply change check finish fix implement look make run take update use".split()
)
# Punctuation before a space, a dash between spaces, or a line break.
_CLAUSE_END = r"[,;:.!?…]+(?:\s+|\Z)|\s[-–—]\s|\n"


def clauses(text: str) -> list[str]:
    """Split a text at its punctuation."""
    return re.split(_CLAUSE_END, text)


def is_topical(word: str) -> bool:
    """Return whether a word in lower case says something about the subject."""
    picks_from_a_list = word.isdigit() or (len(word) == 1 and word.isascii())  # "do 2", "do b"
    return not (picks_from_a_list or word in FILLER or word in STEERING or word in VAGUE_VERBS)


def topic_words(text: str) -> list[str]:
    """Return a text's topical words, in lower case."""
    return list(filter(is_topical, tokens.words(text.lower())))
