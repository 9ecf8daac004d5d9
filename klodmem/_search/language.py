"""What a search knows of language beyond stemming: filler words, irregular forms and synonyms.

The synonyms are in thesaurus.txt. It has one group to a line, with `_` joining the words of a
phrase. Keep it general: a group belongs there if any programmer would accept it, whatever they
work on.
"""

import os
from collections import defaultdict
from functools import cache, lru_cache

from klodmem._text import tokens
from klodmem._text.stems import cache_stems, stem

Words = tuple[str, ...]  # a word, or a run of adjacent words

# English words that carry no topic.
FILLER = frozenset(
    """
    a about above after again against ago all also am an and another any anybody anyone anything
    are aren as at be because been before being below between both but by can cannot could
    couldn d did didn do does doesn doing don done down during each either else ever everything
    for from further get gets getting got had hadn has hasn have haven having he her here hers
    herself him himself his how i if in into is isn it its itself just let ll m many may me
    might more most much must my myself no nor not now of off on once one only onto or other our
    ours ourselves out over own please rather re really recall regarding remember remind s said
    same say says shall she should shouldn so some somebody somehow someone something such t
    than that the their theirs them themselves then there these they thing things this those
    through to too under until up upon us ve very via was wasn we were weren what when where
    whether which while who whom whose why will with within without would wouldn you your yours
    yourself
    """.split()
)

# Characters that are grammar more often than not, in Chinese and Korean.
PARTICLES = frozenset(
    "的了吗呢吧啊是在和与及或我你他她它们这那哪什么怎为何有就都也还把被个"
    "은는이가을를의에도로와과요까"
)

_IRREGULAR = """
    become became; begin began begun; bend bent; bind bound; blow blew blown; break broke
    broken; bring brought; build built; buy bought; catch caught; choose chose chosen; come
    came; deal dealt; dig dug; draw drew drawn; drink drank drunk; drive drove driven; eat ate
    eaten; fall fell fallen; feed fed; feel felt; fight fought; find found; fly flew flown;
    forbid forbade forbidden; forget forgot forgotten; freeze froze frozen; give gave given; go
    went gone goes; grow grew grown; hang hung; hear heard; hide hid hidden; hold held; keep
    kept; know knew known; lead led; learn learnt; leave left; lend lent; lose lost; make made;
    mean meant; meet met; override overrode overridden; overwrite overwrote overwritten; pay
    paid; rebuild rebuilt; rerun reran; rewrite rewrote rewritten; ride rode ridden; rise rose
    risen; run ran; see saw seen; seek sought; sell sold; send sent; shoot shot; show shown;
    shrink shrank shrunk; sing sang sung; sit sat; sleep slept; speak spoke spoken; spend spent;
    spin spun; stand stood; steal stole stolen; stick stuck; swim swam swum; take took taken;
    teach taught; tear tore torn; tell told; think thought; throw threw thrown; understand
    understood; undo undid undone; wake woke woken; wear wore worn; win won; write wrote
    written; child children; foot feet; index indices; life lives; man men; matrix matrices;
    mouse mice; person people; tooth teeth; vertex vertices; woman women
    """

_LONGEST_PHRASE = 4  # words, in the thesaurus


@cache
def _irregular_groups() -> dict[str, list[str]]:
    """Return, for each irregular verb or noun, the group of all its forms."""
    groups = [group.split() for group in _IRREGULAR.split(";")]
    return {word: group for group in groups for word in group}


def irregular_forms(word: str) -> list[str]:
    """Return the forms of an English word that have different stems, such as break and broke."""
    return _irregular_groups().get(word, [])


def is_listed_english(word: str) -> bool:
    """Tell whether a word in lower case is in one of the lists here. Many English words are not."""
    if not word.isascii():
        return False
    return word in FILLER or bool(irregular_forms(word) or _groups_with((stem(word),)))


def synonyms(word: str, sentence: str) -> list[Words]:
    """Return the synonyms of a word, and of any phrase in the sentence that the word is part of.

    In "why did it give up", `give` thus gets the synonyms of `give up`.
    """
    word_stem = stem(word)
    stems = tuple(stem(other) for other in tokens.words(sentence.lower()))
    found = set()
    for start in range(len(stems)):
        for length in range(1, _LONGEST_PHRASE + 1):
            phrase = stems[start : start + length]
            if word_stem in phrase:
                found.update(" ".join(_groups_with(phrase)).split())
    return sorted(tuple(member.split("_")) for member in found)


def _groups_with(stems: Words) -> list[str]:
    """Return the lines of the thesaurus that have a word or phrase with these stems."""
    return _thesaurus_page(stems[0][:2]).get(stems, [])


@lru_cache(maxsize=1024)
def _thesaurus_page(start: str) -> dict[Words, list[str]]:
    """Index the words and phrases that start with two given letters by their stems.

    Stemming the whole thesaurus would take longer than a search, so it is done a page at a time.
    """
    entries = _thesaurus_entries().get(start, [])
    cache_stems(word for member, _ in entries for word in member.split("_"))
    lines = defaultdict(list)
    for member, line in entries:
        stems = tuple(stem(word) for word in member.split("_"))
        lines[stems].append(line)
    return lines


@cache
def _thesaurus_entries() -> dict[str, list[tuple[str, str]]]:
    """Return each word or phrase of the thesaurus with its line, by its first two letters."""
    path = os.path.join(os.path.dirname(__file__), "thesaurus.txt")
    entries = defaultdict(list)
    with open(path, encoding="ascii") as file:
        for line in file:
            for member in line.split():
                first_word = member.partition("_")[0]
                entries[first_word[:2]].append((member, line))
    return entries
