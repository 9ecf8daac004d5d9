"""What a query is made of."""

import re
from collections.abc import Iterator
from enum import Enum, auto
from itertools import groupby
from typing import NamedTuple

from klodmem._errors import UsageError
from klodmem._index.words import Phrase
from klodmem._model import Period
from klodmem._search.dates import named_period
from klodmem._search.language import FILLER, PARTICLES, is_english
from klodmem._text import tokens
from klodmem._text.clean import squeeze
from klodmem._text.stems import cache_stems, stem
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
        own = Phrase(first, is_prefix=self.prefix and self.required, is_stem_prefix=self.prefix)
        return list(
            dict.fromkeys([own, *map(Phrase, others), *(_when_cut(first) if self.required else ())])
        )


def _when_cut(words: Words) -> list[Phrase]:
    """Finds a phrase that is cut between two parts of a message. The second part then opens with the rest of it."""
    rests = [Phrase(words[cut : cut + _OPENING], at_start=True) for cut in range(1, len(words))]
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


PULL_REQUEST = re.compile(
    r"(?i)(?:\bPR|\bpull request|\A(?=#\d+\Z)) ?#?(\d{1,7})\b|\bhttps?://\S+/pull/(\d{1,7})\b\S*"
)
_HASH = re.compile(r"(?=.*\d)(?=.*[a-f])[0-9a-f]{6,64}")
_QUOTED = re.compile(r'(?<!\S)["“]([^"“”\n]+)["”](?![\w"])')
_TROUBLE = re.compile(r"error|exception|fail|fatal|panic|denied|cannot", re.IGNORECASE)
_ASKS_FOR_COMMAND = re.compile(
    r"""(?ix)
    (?:what|which)\ (?:was\ the\ |is\ the\ )?(?:\w+\ )?(?:command|one-liner)s?\b(?!\ line)
    | (?!why\b)(?:\w+\ ){0,2}(?:command|one-liner)\ (?:to|that|for|which|i|we)\b
    | what\ (?:did|do)\ (?:i|we|you)\ run\b
    | how\ (?:to|(?:did|do|can)\ (?:i|we|you))\b"""
)
_COMMAND_WORDS = frozenset({"command", "commands", "run", "ran", "used", "use"})

_TYPED_WORDS = 14  # past this, or on several lines, a query is taken to be pasted
_MOST_TERMS = 100
_MOST_EXCLUDED = 200
_SHORT = 5  # words; few passages hold all of more

# Shares of a plain word's weight
_COMPOUND = 0.7  # `a.b_c` whole, beside its words
_SLIGHT = 0.35  # a part of `camelCase`, or what was probably different last time


def parse_query(given: list[str], *, exact: bool = False, strict: bool = True) -> Query:
    """`strict` honours quotes and stars."""
    texts = list(dict.fromkeys(filter(None, given))) or [""]
    cache_stems(word for text in texts for word in _words(text[:2000]))
    if exact:
        return Query(tuple(map(_exact_wording, texts)), has_demands=True, is_exact=True)
    wants_command = "\n" not in texts[0] and bool(_ASKS_FOR_COMMAND.match(texts[0]))
    wordings = tuple(_wording(text, strict, wants_command) for text in texts)
    named = named_period(texts[0])
    has_demands = any(term.required for wording in wordings for term in wording.terms)
    return Query(
        wordings, has_demands, wants_command=wants_command, period=named.period if named else None
    )


def parse_excluded(text: str) -> list[Term]:
    """Each word, or quoted phrase."""
    chunks = [*_QUOTED.findall(text), *_QUOTED.sub("", text).replace(",", " ").split()]
    if len(chunks) > _MOST_EXCLUDED:
        raise UsageError(
            f"`without` may have at most {_MOST_EXCLUDED} words or phrases; not {len(chunks)}."
        )
    return [term for chunk in chunks for term in _symbol_words(chunk) or _phrase_term(chunk)]


def is_only_filler(text: str) -> bool:
    return FILLER.issuperset(_words(text))


def _words(text: str) -> Words:
    return Phrase.of(text).words


def _is_pasted(text: str) -> bool:
    return "\n" in text or len(text.split()) > _TYPED_WORDS


def _phrase_term(text: str) -> list[Term]:
    return [Term(text, (words,))] if (words := _words(text)) else []


def _exact_wording(text: str) -> Wording:
    """The index finds its first words in their order, and the text of each passage decides."""
    words = _words(text)[:LOOKED_UP]
    terms = [Term(text, (words,))] if words else _symbol_words(text)
    return Wording(text, tuple(term._replace(required=True) for term in terms), squeeze(text))


def _wording(text: str, strict: bool, wants_command: bool) -> Wording:
    is_pasted, words = _is_pasted(text), _words(text)
    # In a long trace, the lines that name the trouble must be among those that are used.
    lines = sorted(text.split("\n"), key=lambda line: not _TROUBLE.search(line))
    chunks = list(dict.fromkeys(chunk for line in lines for chunk in line.split()))
    strict = strict and not is_pasted
    terms: list[Term] = []
    for chunk in chunks[: 4 * _MOST_TERMS]:
        starred = _starred_term(chunk) if strict else []
        terms += starred or _chunk_terms(chunk, is_long=is_pasted or len(chunks) > 4)
    terms = _distinct([*_demanded_terms(text, strict), *_telling(terms, wants_command)])
    if 1 < len(chunks) <= len(words) <= _SHORT:
        # Among many passages that hold every word, those with the phrase would else be found only by luck.
        terms = _distinct([*terms, Term(text, (words,), _COMPOUND, Use.HELP)])
    return Wording(
        text,
        tuple(terms[:_MOST_TERMS]),
        phrase=squeeze(text.strip('"“”?.!')) if 1 < len(words) <= 40 else "",
        is_pasted=is_pasted,
        is_cut=len(terms) > _MOST_TERMS or len(chunks) > 4 * _MOST_TERMS,
        is_foreign=not is_pasted and _is_foreign(chunks),
    )


def _is_foreign(chunks: list[str]) -> bool:
    """Identifiers and paths are of no language."""
    plain = [
        words[0]
        for words in map(_words, chunks)
        if len(words) == 1 and not tokens.is_unspaced(words[0][0])
    ]
    return 3 * sum(map(is_english, plain)) < len(plain)


def _demanded_terms(text: str, strict: bool) -> Iterator[Term]:
    for quoted in _QUOTED.findall(text) if strict else ():
        yield from (term._replace(use=Use.HELP, required=True) for term in _phrase_term(quoted))
    # By itself the number of a pull request is that of a line in every file.
    if pull := PULL_REQUEST.search(text):
        number = pull[1] or pull[2]
        forms = (("pr", number), ("pull", number), ("pull", "request", number))
        yield Term(
            pull[0],
            forms,
            use=Use.HELP,
            required=strict and pull[0] == text and not text.startswith("#"),
        )


def _starred_term(chunk: str) -> list[Term]:
    words = _words(chunk) if re.fullmatch(r"\w{2,}\*", chunk) else ()
    return [Term(chunk, (words,), prefix=True, required=True)] if len(words) == 1 else []


def _telling(terms: list[Term], wants_command: bool) -> list[Term]:
    """Without filler, unless that is all there is."""
    telling = [term for term in terms if not _is_filler(term.label)]
    if (
        wants_command
    ):  # these words then say what kind of thing is wanted, and a command does not hold them
        telling = [
            _slight(term) if term.label.lower() in _COMMAND_WORDS else term for term in telling
        ]
    return telling if any(term.use is Use.WORD for term in telling) else terms


def _is_filler(word: str) -> bool:
    is_acronym = len(word) > 1 and word.isupper()  # IT, US, WHO
    return word.lower() in FILLER and not is_acronym


def _slight(term: Term) -> Term:
    return term._replace(share=term.share * _SLIGHT, use=Use.HELP)


def _distinct(terms: list[Term]) -> list[Term]:
    best: dict[object, Term] = {}
    for term in terms:
        rival = best.setdefault(identity := term.identity, term)
        best[identity] = max(rival, term, key=lambda each: (each.use is Use.WORD, each.share))
    return list(best.values())


def _symbol_terms(chunk: str) -> Iterator[Term]:
    """Names such as C++, and operators. Beside a word, an operator only helps."""
    names, has_words = tokens.symbol_names(chunk.encode()), bool(tokens.words(chunk))
    for symbols in names + tokens.operators(chunk):
        if made_up := tokens.symbol_word(symbols).decode().strip():
            term = Term(symbols.decode(), ((made_up,),), literal=symbols.decode())
            yield term if symbols in names or not has_words else _slight(term)


def _symbol_words(chunk: str) -> list[Term]:
    return [term for term in _symbol_terms(chunk) if term.use is Use.WORD]


def _chunk_terms(chunk: str, *, is_long: bool) -> Iterator[Term]:
    """The terms of one run of characters between spaces."""
    words = tokens.words(chunk)
    symbols = [] if chunk.isalnum() else list(_symbol_terms(chunk))
    yield from symbols
    if len(words) == 1 and any(term.use is Use.WORD for term in symbols):
        return  # C++ is not C
    for unspaced, group in groupby(words, key=lambda word: tokens.is_unspaced(word[0])):
        run = list(group)
        yield from _unspaced_terms(run) if unspaced else _spaced_terms(chunk, run, is_long)


def _spaced_terms(chunk: str, words: list[str], is_long: bool) -> Iterator[Term]:
    """In a long query, folders, hashes and numbers are likely to have been others last time."""
    *folder_names, _ = re.split(r"[/\\]", chunk)
    folders = len(tokens.words(" ".join(folder_names))) if is_long and len(folder_names) > 1 else 0
    for place, word in enumerate(words):
        term = Term(word, ((word.lower(),),))
        if place == 0 and re.match(r"v?\d+\.\d", chunk):
            term = term._replace(forms=_compound_forms(term.forms[0]))
        is_volatile = (
            place < folders or _HASH.fullmatch(word.lower()) or (word.isdigit() and len(words) > 1)
        )
        yield from _word_terms(_slight(term) if is_long and is_volatile else term)
    if 1 < len(words) - folders <= 12 and not re.search(r"\w['’]\w", chunk):
        yield Term(chunk, _compound_forms(_words(" ".join(words[folders:]))), _COMPOUND, Use.HELP)


def _word_terms(term: Term) -> Iterator[Term]:
    word, pieces = term.label.lower(), tokens.parts(term.label)
    if _HASH.fullmatch(word):
        shorter = tuple((word[:end],) for end in range(7, min(len(word), 13)))
        yield term._replace(forms=term.forms + shorter, prefix=True)
    elif len(pieces) > 1 and len(word) <= 80:
        yield term._replace(forms=(*term.forms, _words(" ".join(pieces))))
        telling = (piece for piece in pieces if len(piece) > 2 and piece.isalpha())
        yield from (_slight(Term(piece, ((piece.lower(),),), term.share)) for piece in telling)
    else:
        yield term


def _compound_forms(words: Words) -> tuple[Words, Words]:
    """A version with and without its v, and anything else also as one word."""
    if words[0].isdigit():
        return words, ("v" + words[0], *words[1:])
    if re.fullmatch(r"v\d+", words[0]):
        return words, (words[0][1:], *words[1:])
    return words, ("".join(words),)


def _unspaced_terms(characters: list[str]) -> Iterator[Term]:
    """Without a dictionary, overlapping pairs stand in for words; triples, where characters are letters."""
    size = 3 if characters[0] < "\u3000" else 2
    if len(characters) <= size:
        yield Term("".join(characters), (tuple(characters),))
        # A Korean word of one syllable carries its particle as a second.
        if (
            len(characters) == 2
            and "\uac00" <= characters[0] <= "\ud7af"
            and characters[1] in PARTICLES
        ):
            yield Term(characters[0], ((characters[0],),), 0.3, Use.HELP)
        return
    for start in range(len(characters) - size + 1):
        gram = tuple(characters[start : start + size])
        grammar = sum(map(_is_grammar, gram))
        yield Term(
            "".join(gram),
            (gram,),
            (1.0, 0.4, 0.2)[grammar] / (size - 1),
            Use.HELP if grammar else Use.WORD,
        )
    if len(characters) > 3:
        for character in characters:
            if "\u3400" <= character <= "\u9fff" and not _is_grammar(character):
                yield Term(character, ((character,),), 0.2, Use.HELP)


def _is_grammar(character: str) -> bool:
    return character in PARTICLES or "\u3041" <= character <= "\u309f"
