"""Any text into terms. Nothing a user types reaches FTS5 unquoted, so nothing is a syntax error."""

import re
from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

from klodmem._search.query import thesaurus
from klodmem._search.query.language import FILLER, INFLECTIONS, PARTICLES, bases
from klodmem._search.query.thesaurus import Words
from klodmem._search.weights import Weights
from klodmem._text import tokens
from klodmem._text.stems import stem

_QUOTED = re.compile(r'(?<!\S)["“]([^"“”\n]{1,300})["”](?![\w"])')
_HASH = re.compile(r"(?=.*\d)(?=.*[a-f])[0-9a-f]{6,64}")
_TROUBLE = re.compile(r"error|exception|fail|fatal|panic|denied|cannot", re.IGNORECASE)
_ASKS_FOR_COMMAND = re.compile(
    r"\b(?:(?:what|which|the|that|\A)\s?(?:\w+ )?(?:command|one-liner|invocation)s?\b(?! line| not found)"
    r"|(?:what|how) (?:did|do|to|can|should) (?:(?:i|we|you|claude) )?(?:run|execute|invoke|type)\b)",
    re.IGNORECASE,
)
_COMMAND_WORDS = frozenset({"command", "commands", "run", "ran", "used", "use"})
_TYPED_WORDS = 14  # past this, or on several lines, a query is taken to be pasted
_MOST_TERMS = 100


class Term(NamedTuple):
    label: str
    forms: tuple[Words, ...]  # alternatives, each a run of adjacent words
    share: float = 1.0
    counts: bool = True  # whether it is one of the query's own words, rather than a help in finding them
    prefix: bool = False  # whether the first form may be the start of a word
    required: bool = False
    stands_for: str = ""  # for a synonym, the query's word
    literal: str = ""  # symbols, which are indexed under a made-up word

    @property
    def nominates(self) -> bool:
        """Whether it can make a row a hit."""
        return not self.stands_for

    @property
    def expression(self) -> str:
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


class Query(NamedTuple):
    text: str
    terms: tuple[Term, ...]
    phrase: Words  # all its words in order, if there are several and not too many
    pasted: bool
    wants_command: bool
    cut: bool  # whether it had too many words to use them all
    synonyms: dict[str, list[Words]]  # by the label of the term that they may stand in for

    @property
    def is_strict(self) -> bool:
        return any(term.required for term in self.terms)


def parse_query(text: str, weights: Weights, *, strict: bool = True) -> Query:
    """`strict` honours quotes and stars."""
    pasted = "\n" in text or len(text.split()) > _TYPED_WORDS
    terms: list[Term] = []
    if strict and not pasted:
        for quoted in _QUOTED.findall(text):
            if words := _lower(tokens.words(quoted)):
                terms.append(Term(f'"{quoted}"', (words,), counts=False, required=True))
    # In a long trace, the lines that name the trouble must be among those that are used.
    lines = sorted(text.split("\n"), key=lambda line: not _TROUBLE.search(line))
    chunks = list(dict.fromkeys(chunk for line in lines for chunk in line.split()))
    plain: list[Term] = []
    for chunk in chunks[: 4 * _MOST_TERMS]:
        if strict and not pasted and (starred := re.fullmatch(r"(\w{2,})\*", chunk)):
            words = _lower(tokens.words(starred[1]))
            if len(words) == 1:
                plain.append(Term(chunk, (words,), prefix=True, required=True))
                continue
        plain += _chunk_terms(chunk, weights, pasted or len(chunks) > 4)
    telling = [term for term in plain if not (weights.filler and _is_filler(term))]
    wants_command = "\n" not in text and len(telling) > 2 and _ASKS_FOR_COMMAND.search(text) is not None
    if wants_command:  # these words then say what kind of thing is wanted, and a command does not hold them
        telling = [
            t._replace(share=weights.part, counts=False) if t.label.lower() in _COMMAND_WORDS else t for t in telling
        ]
    terms += telling if any(term.counts for term in telling) else plain
    unique: dict[tuple[Words, bool], Term] = {}
    for term in filter(lambda term: term.share, terms):
        name = tuple(map(stem, min(term.forms))), term.required
        if name not in unique or (term.counts, term.share) > (unique[name].counts, unique[name].share):
            unique[name] = term
    phrase = _lower(tokens.words(text))
    kept = tuple(unique.values())[:_MOST_TERMS]
    cut = len(unique) > _MOST_TERMS or len(chunks) > 4 * _MOST_TERMS
    is_sentence = "\n" not in text and 3 <= sum(term.counts for term in kept) <= _TYPED_WORDS
    synonyms = _synonyms(kept, weights) if is_sentence and weights.synonym else {}
    return Query(text, kept, phrase if 1 < len(phrase) <= 40 else (), pasted, wants_command, cut, synonyms)


def _synonyms(terms: tuple[Term, ...], weights: Weights) -> dict[str, list[Words]]:
    """No word of a text may count twice, so each stands in for one term at most."""
    taken = {tuple(map(stem, form)) for term in terms for form in term.forms}
    found: dict[str, list[Words]] = {}
    for term in terms:
        if term.counts and not term.prefix and len(term.forms[0]) == 1:
            word = term.forms[0][0]
            others = thesaurus.alternatives(word)
            for base in bases(word) if weights.affixes and not others else ():
                others |= {(stem(base),): (base,)} | thesaurus.alternatives(base)
            for root, words in others.items():
                if root not in taken:
                    taken.add(root)
                    found.setdefault(term.label, []).append(words)
    return found


def _lower(words: list[str]) -> Words:
    return tuple(word.lower() for word in words)


def _is_filler(term: Term) -> bool:
    # An acronym is no filler: IT, US, WHO.
    return term.label.lower() in FILLER and not (len(term.label) > 1 and term.label.isupper())


def _chunk_terms(chunk: str, weights: Weights, long: bool) -> Iterator[Term]:
    names = tokens.symbol_names(chunk.encode())
    words = tokens.words(chunk)
    for symbols in names + tokens.operators(chunk):
        if made_up := tokens.symbol_word(symbols).decode().strip():
            own = symbols in names or not words
            yield Term(symbols.decode(), ((made_up,),), 1.0 if own else weights.part, own, literal=symbols.decode())
    if names and len(words) == 1:
        return  # C++ is not C
    for unspaced, group in groupby(words, key=lambda word: tokens.is_unspaced(word[0])):
        run = list(group)
        yield from _unspaced_terms(run) if unspaced else _spaced_terms(chunk, run, weights, long)


def _spaced_terms(chunk: str, words: list[str], weights: Weights, long: bool) -> Iterator[Term]:
    folders = (
        len(tokens.words(re.split(r"[/\\](?=[^/\\]*$)", chunk)[0])) if chunk.count("/") + chunk.count("\\") > 1 else 0
    )
    for place, word in enumerate(words):
        lower = word.lower()
        is_hash = bool(_HASH.fullmatch(lower))
        volatile = long and (place < folders or is_hash or (lower.isdigit() and len(words) > 1))
        term = Term(word, ((lower,),), weights.volatile if volatile else 1.0, counts=not volatile)
        pieces = tokens.parts(word)
        if is_hash:
            shorter = tuple((lower[:end],) for end in range(7, min(len(lower), 13)))
            yield term._replace(forms=term.forms + shorter, prefix=True)
        elif len(pieces) > 1 and len(word) <= 80 and weights.part:
            yield term._replace(forms=(*term.forms, _lower(pieces)))
            share = term.share * weights.part
            yield from (Term(p, ((p.lower(),),), share, counts=False) for p in pieces if len(p) > 2 and p.isalpha())
        elif weights.inflections and lower in INFLECTIONS:
            yield term._replace(forms=tuple((form,) for form in INFLECTIONS[lower]))
        else:
            yield term
    whole = _lower(words[folders:] if long else words)
    if 1 < len(whole) <= 12 and weights.compound and not re.search(r"\w['’]\w", chunk):
        forms = [whole]
        if whole[0].isdigit():
            forms.append(("v" + whole[0], *whole[1:]))
        elif re.fullmatch(r"v\d+", whole[0]):
            forms.append((whole[0][1:], *whole[1:]))
        else:
            forms.append(("".join(whole),))
        yield Term(chunk, tuple(forms), weights.compound, counts=False)


def _unspaced_terms(characters: list[str]) -> Iterator[Term]:
    """Without a dictionary, overlapping pairs stand in for words; triples, where characters are letters."""
    size = 3 if characters[0] < "\u3000" else 2
    if len(characters) <= size:
        yield Term("".join(characters), (tuple(characters),))
        # A Korean word of one syllable carries its particle as a second.
        if len(characters) == 2 and "\uac00" <= characters[0] <= "\ud7af" and characters[1] in PARTICLES:
            yield Term(characters[0], ((characters[0],),), 0.3, counts=False)
        return
    for start in range(len(characters) - size + 1):
        gram = tuple(characters[start : start + size])
        grammar = sum(map(_is_grammar, gram))
        yield Term("".join(gram), (gram,), (1.0, 0.4, 0.2)[grammar] / (size - 1), counts=not grammar)
    if len(characters) > 3:
        for character in characters:
            if "\u3400" <= character <= "\u9fff" and not _is_grammar(character):
                yield Term(character, ((character,),), 0.2, counts=False)


def _is_grammar(character: str) -> bool:
    return character in PARTICLES or "\u3041" <= character <= "\u309f"
