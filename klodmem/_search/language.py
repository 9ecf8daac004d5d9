"""The little grammar that a stemmer lacks: words that carry no topic, and irregular forms."""

import os
from functools import cache

from klodmem._text import tokens
from klodmem._text.stems import cache_stems, stem

FILLER = frozenset(
    """a about above after again against ago all also am an and another any anybody anyone anything are aren as at
    be because been before being below between both but by can cannot could couldn d did didn do does doesn
    doing don done down during each either else ever everything for from further get gets getting got had hadn
    has hasn have haven having he her here hers herself him himself his how i if in into is isn it its itself
    just let ll m many may me might more most much must my myself no nor not now of off on once one only onto or
    other our ours ourselves out over own please rather re really recall regarding remember remind s said same
    say says shall she should shouldn so some somebody somehow someone something such t than that the their
    theirs them themselves then there these they thing things this those through to too under until up upon us
    ve very via was wasn we were weren what when where whether which while who whom whose why will with within
    without would wouldn you your yours yourself""".split()
)

# Characters that are grammar more often than not, in Chinese and Korean. Hiragana is told by its range.
PARTICLES = frozenset(
    "的了吗呢吧啊是在和与及或我你他她它们这那哪什么怎为何有就都也还把被个은는이가을를의에도로와과요까"
)

_IRREGULAR = """become became; begin began begun; bend bent; bind bound; blow blew blown; break broke broken;
    bring brought; build built; buy bought; catch caught; choose chose chosen; come came; deal dealt; dig dug;
    draw drew drawn; drink drank drunk; drive drove driven; eat ate eaten; fall fell fallen; feed fed;
    feel felt; fight fought; find found; fly flew flown; forbid forbade forbidden; forget forgot forgotten;
    freeze froze frozen; give gave given; go went gone goes; grow grew grown; hang hung; hear heard;
    hide hid hidden; hold held; keep kept; know knew known; lead led; learn learnt; leave left; lend lent;
    lose lost; make made; mean meant; meet met; override overrode overridden; overwrite overwrote overwritten;
    pay paid; rebuild rebuilt; rerun reran; rewrite rewrote rewritten; ride rode ridden; rise rose risen;
    run ran; see saw seen; seek sought; sell sold; send sent; shoot shot; show shown; shrink shrank
    shrunk; sing sang sung; sit sat; sleep slept; speak spoke spoken; spend spent; spin spun; stand stood;
    steal stole stolen; stick stuck; swim swam swum; take took taken; teach taught; tear tore torn; tell told;
    think thought; throw threw thrown; understand understood; undo undid undone; wake woke woken;
    wear wore worn; win won; write wrote written; child children; foot feet; index indices; life lives;
    man men; matrix matrices; mouse mice; person people; tooth teeth; vertex vertices; woman women"""

INFLECTIONS = {
    word: tuple(group.split()) for group in _IRREGULAR.split(";") for word in group.split()
}


Words = tuple[str, ...]
_LONGEST = 4  # words of a phrase


@cache
def _thesaurus() -> dict[Words, list[str]]:
    """Its lines, by the stems of each word or phrase on them."""
    with open(os.path.join(os.path.dirname(__file__), "thesaurus.txt"), encoding="ascii") as file:
        text = file.read()
    cache_stems(text.replace("_", " ").split())
    lines: dict[Words, list[str]] = {}
    for line in text.splitlines():
        for member in line.split():
            lines.setdefault(tuple(map(stem, member.split("_"))), []).append(line)
    return lines


def is_english(word: str) -> bool:
    return word.isascii() and (
        word in FILLER or word in INFLECTIONS or (stem(word),) in _thesaurus()
    )


def synonyms(word: str, sentence: str) -> list[Words]:
    """Those of a word, and of any phrase that it is part of, as `give` is of "why did it give up"."""
    root, roots = stem(word), tuple(map(stem, tokens.words(sentence.lower())))
    runs = {
        roots[start : start + size]
        for size in range(1, _LONGEST + 1)
        for start in range(len(roots))
    }
    lines = (line for run in runs if root in run for line in _thesaurus().get(run, ()))
    return sorted({tuple(member.split("_")) for line in lines for member in line.split()})
