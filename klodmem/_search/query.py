"""The first step of a search: parsing any text into terms. This needs no index.

A query has one or more *wordings*: the question, and those in `also`. A wording is split at white
space into *chunks*, and each chunk gives one or more *terms*, which the index is asked for.
"""

import re
from collections.abc import Iterator
from enum import Enum, auto
from itertools import groupby
from typing import NamedTuple

from klodmem._errors import UsageError
from klodmem._index.words import Phrase
from klodmem._model import Period
from klodmem._search.dates import named_period
from klodmem._search.language import FILLER, PARTICLES, Words, is_listed_english
from klodmem._text import tokens
from klodmem._text.clean import squeeze
from klodmem._text.stems import cache_stems, stem

# "PR #37", "pull request 37" or a lone "#37"; or else the URL of a pull request.
_PULL_REQUEST = (
    r"(?i)(?:\bPR|\bpull request|\A(?=#\d+\Z)) ?#?(?P<number>\d{1,7})\b"
    r"|\bhttps?://\S+/pull/(?P<number_in_url>\d{1,7})\b\S*"
)
# A hexadecimal word with both digits and letters.
_HASH = re.compile(r"(?=.*\d)(?=.*[a-f])[0-9a-f]{6,64}")
# Text in straight or curly quotes that stand apart from the words around them.
_QUOTED = re.compile(r'(?<!\S)["“]([^"“”\n]+)["”](?![\w"])')
# The start of a question whose answer is a shell command.
_ASKS_FOR_COMMAND = re.compile(
    r"(?:what|which) (?:was the |is the )?(?:\w+ )?(?:command|one-liner)s?\b(?! line)"
    r"|(?!why\b)(?:\w+ ){0,2}(?:command|one-liner) (?:to|that|for|which|i|we)\b"
    r"|what (?:did|do) (?:i|we|you) run\b"
    r"|how (?:to|(?:did|do|can) (?:i|we|you))\b"
)
# In such a question, these say what kind of thing is wanted. The command does not hold them.
_COMMAND_WORDS = frozenset({"command", "commands", "run", "ran", "used", "use"})
_ERROR_WORDS = ("error", "exception", "fail", "fatal", "panic", "denied", "cannot")

_MAX_TYPED_CHUNKS = 14  # past this, or on several lines, a query is taken to be pasted
_MAX_SHORT_CHUNKS = 5
_MAX_TERMS = 100  # of one wording
_MAX_CHUNKS = 4 * _MAX_TERMS
_MAX_EXCLUDED = 200
_MAX_PHRASE_WORDS = 40  # a longer wording earns nothing for standing in a text as typed
_MAX_LOOKUP_WORDS = 24  # of a phrase, in the index; the text decides about the rest
_MAX_COMPOUND_WORDS = 12
_LONGEST_IDENTIFIER = 80

# Boosts, as shares of a plain word's weight.
_COMPOUND_BOOST = 0.7  # for `a.b_c` as a whole, beside its words
_MINOR_BOOST = 0.35  # for a part of `camelCase`, or a detail that was probably different last time
_CHARACTER_BOOST = 0.25  # for a single character of a script without spaces
_GRAMMAR_BOOSTS = (1.0, 0.4, 0.2)  # for a pair of such characters, by how many are grammar


class TermKind(Enum):
    """Why a term is searched for."""

    WORD = auto()  # it is one of the query's own words
    EXTRA = auto()  # it only adds to the score: a part of a word, or several words together
    # The rest stand in for a word. `terms.py` adds them.
    VARIANT = auto()  # the word in another form, or inside a longer one
    CORRECTION = auto()
    SYNONYM = auto()


class Term(NamedTuple):
    """One thing to look for."""

    label: str  # as it was typed
    spellings: tuple[Words, ...]  # any of these counts as the term
    boost: float = 1.0  # a factor on its weight
    kind: TermKind = TermKind.WORD
    is_prefix: bool = False  # whether the first spelling may be only the start of a word
    is_required: bool = False
    symbols: str = ""  # such as `??=`, for a term that is indexed under a made-up word

    @property
    def identity(self) -> tuple[Words, bool]:
        """Return a key that is the same for terms that find the same passages."""
        return stems_of(min(self.spellings)), self.is_required

    @property
    def plain_word(self) -> str:
        """Return the word, if this is one ordinary word of the query. Only those get stand-ins."""
        is_special = self.is_prefix or self.is_required or self.symbols
        words = self.spellings[0]
        if self.kind is not TermKind.WORD or is_special or len(words) > 1:
            return ""
        return words[0]

    @property
    def phrases(self) -> list[Phrase]:
        """Return what the index must be asked for to find this term."""
        first, *others = [words[:_MAX_LOOKUP_WORDS] for words in self.spellings]
        was_starred = self.is_prefix and self.is_required
        phrases = [Phrase(first, is_prefix=was_starred, is_stem_prefix=self.is_prefix)]
        phrases += [Phrase(words) for words in others]
        if self.is_required:
            phrases += _pieces_of_split_phrase(first)
        return list(dict.fromkeys(phrases))


def _pieces_of_split_phrase(words: Words) -> list[Phrase]:
    """Return what finds a phrase that runs from one passage of a long message into the next.

    The second passage then starts with the rest of the phrase, of which five words are enough.
    """
    pieces = [Phrase(words[cut : cut + 5], at_start=True) for cut in range(1, len(words))]
    if len(words) > 2:
        # Too many passages start with any one word. If only the last word is cut off, the first
        # passage is found instead, by all the words before it.
        pieces[-1] = Phrase(words[:-1])
    return pieces


class Wording(NamedTuple):
    """The question, or one of the other ways in which it was put."""

    text: str
    terms: tuple[Term, ...]
    phrase: str = ""  # the text after `squeeze`; empty for a lone word or a very long text
    is_pasted: bool = False
    is_cut: bool = False  # whether it had too many words to use them all
    is_foreign: bool = False  # whether few of its words are known to be English

    @property
    def is_short(self) -> bool:
        """Tell whether this is a few keywords."""
        return len(self.text.split()) <= _MAX_SHORT_CHUNKS

    @property
    def is_sentence(self) -> bool:
        """Tell whether this was typed, and has at least three words that are not filler."""
        words = [term for term in self.terms if term.kind is TermKind.WORD]
        return not self.is_pasted and len(words) >= 3

    def is_in(self, squeezed: str) -> bool:
        """Tell whether a text, after `squeeze`, holds this as typed and not inside longer words."""
        if not self.phrase:
            return False
        start = squeezed.find(self.phrase)
        while start >= 0:
            end = start + len(self.phrase)
            if not _is_inside_word(squeezed, start) and not _is_inside_word(squeezed, end):
                return True
            start = squeezed.find(self.phrase, start + 1)
        return False


def _is_inside_word(text: str, at: int) -> bool:
    """Tell whether the characters on both sides of a position belong to one word."""
    if not 0 < at < len(text):
        return False
    pair = text[at - 1 : at + 1]
    return pair.isalnum() and not any(map(tokens.is_unspaced, pair))


class Query(NamedTuple):
    """A parsed question. The first wording is the question itself."""

    wordings: tuple[Wording, ...]
    is_exact: bool = False
    wants_command: bool = False  # whether it asks for a shell command
    period: Period | None = None  # the time that it names

    @property
    def text(self) -> str:
        """Return the question as it was typed."""
        return self.wordings[0].text

    @property
    def has_required_terms(self) -> bool:
        """Tell whether a hit must hold some phrase or prefix."""
        terms = (term for wording in self.wordings for term in wording.terms)
        return self.is_exact or any(term.is_required for term in terms)


def parse_query(given: list[str], *, exact: bool = False, strict: bool = True) -> Query:
    """Parse a question and its other wordings. Unless `strict`, quotes and stars mean nothing."""
    texts = [text for text in dict.fromkeys(given) if text] or [""]
    # This only saves time, so the start of a long text is enough.
    cache_stems(word for text in texts for word in _words(text[:2000]))
    if exact:
        return Query(tuple(_exact_wording(text) for text in texts), is_exact=True)

    question = texts[0]
    wants_command = "\n" not in question and bool(_ASKS_FOR_COMMAND.match(question.lower()))
    wordings = tuple(_parse_wording(text, strict, wants_command) for text in texts)
    named = named_period(question)
    period = named.period if named else None
    return Query(wordings, wants_command=wants_command, period=period)


def parse_word_list(text: str) -> list[Term]:
    """Return a term for each word or quoted phrase of a list such as `without`."""
    items = _QUOTED.findall(text)
    items += _QUOTED.sub("", text).replace(",", " ").split()
    if len(items) > _MAX_EXCLUDED:
        limit = f"at most {_MAX_EXCLUDED} words or phrases"
        raise UsageError(f"`without` may have {limit}; not {len(items)}.")
    terms = []
    for item in items:
        terms += _symbol_words(item) or _as_phrase(item)
    return terms


def has_digit(text: str) -> bool:
    """Tell whether a text has a digit, as every hash, id and pull request's number does."""
    return any(digit in text for digit in "0123456789")


def pull_request_in(text: str) -> re.Match[str] | None:
    """Find where a text names a pull request. The match has `number` or `number_in_url`."""
    # Most queries have no number, and need not wait for the pattern to be compiled.
    return re.search(_PULL_REQUEST, text) if has_digit(text) else None


def is_only_filler(text: str) -> bool:
    """Tell whether a text has no word that carries a topic."""
    return FILLER.issuperset(_words(text))


def stems_of(words: Words) -> Words:
    """Return the stem of each word."""
    return tuple(map(stem, words))


def _words(text: str) -> Words:
    """Return a text's words in lower case."""
    return Phrase.of(text).words


def _as_phrase(text: str) -> list[Term]:
    """Return one term for all the words of a text in their order, or none if it has no word."""
    words = _words(text)
    return [Term(text, (words,))] if words else []


def _exact_wording(text: str) -> Wording:
    """Parse text for `exact`. The index finds its words in order, and then the text decides."""
    words = _words(text)[:_MAX_LOOKUP_WORDS]
    terms = [Term(text, (words,))] if words else _symbol_words(text)
    required = tuple(term._replace(is_required=True) for term in terms)
    return Wording(text, required, phrase=squeeze(text))


def _parse_wording(text: str, strict: bool, wants_command: bool) -> Wording:
    """Parse one wording."""
    is_pasted = "\n" in text or len(text.split()) > _MAX_TYPED_CHUNKS
    strict = strict and not is_pasted
    chunks = _distinct_chunks(text)
    is_long = is_pasted or len(chunks) >= _MAX_SHORT_CHUNKS

    terms: list[Term] = []
    for chunk in chunks[:_MAX_CHUNKS]:
        if strict and _is_starred(chunk):
            terms.append(Term(chunk, (_words(chunk),), is_prefix=True, is_required=True))
        else:
            terms += _chunk_terms(chunk, is_long)
    terms = _without_filler(terms, wants_command)
    terms = _phrase_terms(text, strict) + terms

    words = _words(text)
    if 1 < len(chunks) <= len(words) <= _MAX_SHORT_CHUNKS:
        # Many passages may hold each of a few keywords. Unless the index is asked for the
        # phrase too, those that have it would be read only by luck.
        terms.append(Term(text, (words,), _COMPOUND_BOOST, TermKind.EXTRA))
    terms = _distinct(terms)

    phrase = ""
    if 1 < len(words) <= _MAX_PHRASE_WORDS:
        phrase = squeeze(text.strip('"“”?.!'))
    return Wording(
        text=text,
        terms=tuple(terms[:_MAX_TERMS]),
        phrase=phrase,
        is_pasted=is_pasted,
        is_cut=len(terms) > _MAX_TERMS or len(chunks) > _MAX_CHUNKS,
        is_foreign=not is_pasted and _is_foreign(chunks),
    )


def _distinct_chunks(text: str) -> list[str]:
    """Split a text at white space. Lines that name an error come first, to survive the limits."""
    error_lines = []
    other_lines = []
    for line in text.split("\n"):
        lower = line.lower()
        if any(word in lower for word in _ERROR_WORDS):
            error_lines.append(line)
        else:
            other_lines.append(line)
    chunks = " ".join(error_lines + other_lines).split()
    return list(dict.fromkeys(chunks))


def _is_foreign(chunks: list[str]) -> bool:
    """Tell whether under a third of the plain words are known to be English.

    Identifiers and paths are of no language, and are not counted.
    """
    plain = []
    for chunk in chunks:
        words = _words(chunk)
        if len(words) == 1 and not tokens.is_unspaced(words[0][0]):
            plain.append(words[0])
    # Filler decides most English questions, and the thesaurus need not be read for that.
    if 3 * len([word for word in plain if word in FILLER]) >= len(plain):
        return False
    return 3 * len([word for word in plain if is_listed_english(word)]) < len(plain)


def _is_starred(chunk: str) -> bool:
    """Tell whether a chunk is one word and a star, as `deploy*` is."""
    if not chunk.endswith("*"):
        return False
    return bool(re.fullmatch(r"\w{2,}\*", chunk)) and len(_words(chunk)) == 1


def _phrase_terms(text: str, strict: bool) -> list[Term]:
    """Return the terms for a wording's quoted phrases, and for a pull request that it names."""
    terms = []
    if strict:
        for quoted in _QUOTED.findall(text):
            for term in _as_phrase(quoted):
                terms.append(term._replace(kind=TermKind.EXTRA, is_required=True))

    # By itself, the number of a pull request would match that line of every file that was read.
    pull = pull_request_in(text)
    if pull:
        number = pull["number"] or pull["number_in_url"]
        spellings = (("pr", number), ("pull", number), ("pull", "request", number))
        # A lone "#37" may also mean an issue.
        is_required = strict and pull[0] == text and not text.startswith("#")
        terms.append(Term(pull[0], spellings, kind=TermKind.EXTRA, is_required=is_required))
    return terms


def _without_filler(terms: list[Term], wants_command: bool) -> list[Term]:
    """Remove the filler words, unless they are all there is."""
    kept = []
    for term in terms:
        word = term.label.lower()
        is_acronym = len(word) > 1 and term.label.isupper()  # IT, US, WHO
        if wants_command and word in _COMMAND_WORDS:
            kept.append(_as_minor(term))
        elif is_acronym or word not in FILLER:
            kept.append(term)
    has_words = any(term.kind is TermKind.WORD for term in kept)
    return kept if has_words else terms


def _as_minor(term: Term) -> Term:
    """Return a term that counts for little, and that a hit is not faulted for lacking."""
    return term._replace(boost=term.boost * _MINOR_BOOST, kind=TermKind.EXTRA)


def _distinct(terms: list[Term]) -> list[Term]:
    """Of terms that find the same passages, keep the one that counts most, in the first's place."""

    def importance(term: Term) -> tuple[bool, float]:
        return term.kind is TermKind.WORD, term.boost

    best: dict[object, Term] = {}
    for term in terms:
        identity = term.identity
        best[identity] = max(best.get(identity, term), term, key=importance)
    return list(best.values())


def _chunk_terms(chunk: str, is_long: bool) -> Iterator[Term]:
    """Yield the terms of one chunk. `is_long` says that its wording is more than a few keywords."""
    words = tokens.words(chunk)
    if not chunk.isalnum():
        symbols = list(_symbol_terms(chunk))
        yield from symbols
        if len(words) == 1 and any(term.kind is TermKind.WORD for term in symbols):
            return  # C++ is not C
    for is_unspaced, run in groupby(words, key=lambda word: tokens.is_unspaced(word[0])):
        if is_unspaced:
            yield from _unspaced_terms(tuple(run))
        else:
            yield from _spaced_terms(chunk, list(run), is_long)


def _symbol_terms(chunk: str) -> Iterator[Term]:
    """Yield the names such as C++, and the operators. Beside a word, an operator is minor."""
    names = tokens.symbol_names(chunk.encode())
    has_words = bool(tokens.words(chunk))
    for symbols in names + tokens.operators(chunk):
        made_up = tokens.symbol_word(symbols).decode().strip()
        if not made_up:
            continue
        term = Term(symbols.decode(), ((made_up,),), symbols=symbols.decode())
        if has_words and symbols not in names:
            term = _as_minor(term)
        yield term


def _symbol_words(chunk: str) -> list[Term]:
    """Return those of a chunk's symbols that count as words."""
    return [term for term in _symbol_terms(chunk) if term.kind is TermKind.WORD]


def _spaced_terms(chunk: str, words: list[str], is_long: bool) -> Iterator[Term]:
    """Yield a term for each word of a chunk such as `src/a.b_c`, and one for them together.

    In a long query, such as a pasted error, the folders, hashes and numbers were probably
    different last time. So they are minor.
    """
    folder_words = _count_folder_words(chunk) if is_long else 0
    is_version = bool(re.match(r"v?\d+\.\d", chunk))
    for index, word in enumerate(words):
        term = Term(word, ((word.lower(),),))
        if index == 0 and is_version:
            term = term._replace(spellings=_compound_spellings((word.lower(),)))
        is_number = word.isdigit() and len(words) > 1
        if is_long and (index < folder_words or is_number or _HASH.fullmatch(word.lower())):
            term = _as_minor(term)
        yield from _word_terms(term)

    compound = words[folder_words:]
    if 1 < len(compound) <= _MAX_COMPOUND_WORDS:
        is_contraction = re.search(r"\w['’]\w", chunk)
        if not is_contraction:
            spellings = _compound_spellings(_words(" ".join(compound)))
            yield Term(chunk, spellings, _COMPOUND_BOOST, TermKind.EXTRA)


def _count_folder_words(chunk: str) -> int:
    """Count the words before the last slash, if the chunk is a path with two slashes or more."""
    folders = chunk.replace("\\", "/").split("/")[:-1]
    if len(folders) < 2:
        return 0
    return len(tokens.words(" ".join(folders)))


def _word_terms(term: Term) -> Iterator[Term]:
    """Yield a word's term. A hash also matches its other lengths, and an identifier its parts."""
    word = term.label.lower()
    if _HASH.fullmatch(word):
        # git shortens a hash to between 7 and 12 digits.
        shorter = tuple((word[:end],) for end in range(7, min(len(word), 13)))
        yield term._replace(spellings=term.spellings + shorter, is_prefix=True)
        return
    parts = tokens.parts(term.label)
    if len(parts) < 2 or len(word) > _LONGEST_IDENTIFIER:
        yield term
        return
    yield term._replace(spellings=(*term.spellings, _words(" ".join(parts))))
    for part in parts:
        if len(part) > 2 and part.isalpha():
            yield _as_minor(Term(part, ((part.lower(),),), term.boost))


def _compound_spellings(words: Words) -> tuple[Words, Words]:
    """Spell a version with and without its v, and anything else as its words and as one word."""
    first = words[0]
    if first.isdigit():
        return words, ("v" + first, *words[1:])
    if first.startswith("v") and first[1:].isdigit():
        return words, (first[1:], *words[1:])
    return words, ("".join(words),)


def _unspaced_terms(characters: Words) -> Iterator[Term]:
    """Yield the terms of text without spaces. For lack of a dictionary, n-grams serve as words."""
    # In Thai and its like a character is only a letter, so a pair would say too little.
    size = 3 if characters[0] < "\u3000" else 2
    if len(characters) <= size:
        yield Term("".join(characters), (characters,))
    else:
        for start in range(len(characters) - size + 1):
            yield _ngram_term(characters[start : start + size])
    for character in _one_character_words(characters):
        yield Term(character, ((character,),), _CHARACTER_BOOST, TermKind.EXTRA)


def _ngram_term(characters: Words) -> Term:
    """Return the term for a pair or a triple of characters."""
    grammar = sum(map(_is_grammar, characters))
    # Triples overlap twice as much as pairs do, so each counts half.
    boost = _GRAMMAR_BOOSTS[grammar] / (len(characters) - 1)
    kind = TermKind.EXTRA if grammar else TermKind.WORD
    return Term("".join(characters), (characters,), boost, kind)


def _one_character_words(characters: Words) -> list[str]:
    """Return the characters that may be words by themselves."""
    is_korean = "\uac00" <= characters[0] <= "\ud7af"
    if is_korean and len(characters) == 2 and characters[1] in PARTICLES:
        return [characters[0]]
    if len(characters) <= 3:
        return []
    han = [character for character in characters if "\u3400" <= character <= "\u9fff"]
    return [character for character in han if not _is_grammar(character)]


def _is_grammar(character: str) -> bool:
    """Tell whether a character is a particle, or hiragana, which mostly spells endings."""
    return character in PARTICLES or "\u3041" <= character <= "\u309f"
