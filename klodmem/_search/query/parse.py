"""The first step of a search: any text into terms. It needs no index."""

import re
from collections.abc import Iterator
from itertools import groupby

from klodmem._search.query.dates import named_period
from klodmem._search.query.language import FILLER, PARTICLES
from klodmem._search.query.terms import Query, Term, Use, Wording, Words, squeeze
from klodmem._search.request import Request
from klodmem._search.weights import Weights
from klodmem._text import tokens
from klodmem._text.stems import learn_stems

PULL_REQUEST = re.compile(r"(?i)(?:\bPR|\bpull request|\A(?=#\d+\Z)) ?#?(\d{1,7})\b|\bhttps?://\S+/pull/(\d{1,7})\b\S*")
HASH = re.compile(r"(?=.*\d)(?=.*[a-f])[0-9a-f]{6,64}")
_QUOTED = re.compile(r'(?<!\S)["“]([^"“”\n]{1,300})["”](?![\w"])')
_TROUBLE = re.compile(r"error|exception|fail|fatal|panic|denied|cannot", re.IGNORECASE)
_ASKS_FOR_COMMAND = re.compile(
    r"\b(?:(?:what|which|the|that|\A)\s?(?:\w+ )?(?:command|cmd|one-liner|invocation)s?\b(?! line| not found)"
    r"|(?:command|cmd|one-liner|invocation) (?:to|that|for|which|i|we)\b"
    r"|(?:what|how) (?:did|do|to|can|should) (?:(?:i|we|you|claude) )?(?:run|execute|invoke|type)\b)",
    re.IGNORECASE,
)
_ASKS_HOW = re.compile(r"how (?:to|(?:did|do|can) (?:i|we|you|claude))\b", re.IGNORECASE)
_COMMAND_WORDS = frozenset({"command", "commands", "cmd", "run", "ran", "used", "use"})
_VERSION = re.compile(r"v?\d+\.\d")
_TYPED_WORDS = 14  # past this, or on several lines, a query is taken to be pasted
_MOST_TERMS = 100


def parse_query(request: Request, weights: Weights, *, strict: bool = True) -> Query:
    """`strict` honours quotes and stars."""
    texts = list(dict.fromkeys(filter(None, (request.query, *request.also))))
    learn_stems(word.lower() for text in texts for word in tokens.words(text[:2000]))
    excluded = parse_excluded(request.without)
    if request.exact:
        return Query(tuple(map(_exact_wording, texts)), excluded, is_exact=True)
    wants_command = "\n" not in texts[0] and len(texts[0].split()) > 3 and bool(_ASKS_FOR_COMMAND.search(texts[0]))
    wordings = tuple(parse_wording(text, weights, strict=strict, wants_command=wants_command) for text in texts)
    period = None if wordings[0].is_pasted else named_period(texts[0])
    command_weight = weights.command if wants_command else weights.how if _ASKS_HOW.match(texts[0]) else 0
    return Query(wordings, excluded, command_weight=command_weight, period=period)


def parse_excluded(text: str) -> tuple[Term, ...]:
    """Each word, or quoted phrase."""
    terms = []
    for chunk in [*_QUOTED.findall(text), *_QUOTED.sub("", text).replace(",", " ").split()][:_MOST_TERMS]:
        if symbols := [term for term in _symbol_terms(chunk, 0) if term.use is Use.WORD]:
            terms += symbols
        elif words := _lower(tokens.words(chunk)):
            terms.append(Term(chunk, (words,)))
    return tuple(terms)


def parse_wording(text: str, weights: Weights, *, strict: bool = False, wants_command: bool = False) -> Wording:
    is_pasted = "\n" in text or len(text.split()) > _TYPED_WORDS
    strict = strict and not is_pasted
    # In a long trace, the lines that name the trouble must be among those that are used.
    lines = sorted(text.split("\n"), key=lambda line: not _TROUBLE.search(line))
    chunks = list(dict.fromkeys(chunk for line in lines for chunk in line.split()))
    plain: list[Term] = []
    for chunk in chunks[: 4 * _MOST_TERMS]:
        starred = _starred_term(chunk) if strict else None
        plain += [starred] if starred else _chunk_terms(chunk, weights, is_pasted or len(chunks) > 4)
    terms = _distinct([*_phrase_terms(text, strict), *_telling(plain, weights, wants_command)])
    is_cut = len(terms) > _MOST_TERMS or len(chunks) > 4 * _MOST_TERMS
    phrase = squeeze(text.strip('"“”?.!')) if 1 < len(tokens.words(text)) <= 40 else ""
    return Wording(text, tuple(terms[:_MOST_TERMS]), phrase, is_pasted, is_cut)


def _exact_wording(text: str) -> Wording:
    """FTS5 finds the words in order, and the text of each row decides."""
    terms = [term._replace(required=True) for term in _symbol_terms(text, 0) if term.use is Use.WORD]
    if words := _lower(tokens.words(text)[:_MOST_TERMS]):
        terms = [Term(text, (words,), required=True)]
    return Wording(text, tuple(terms), squeeze(text))


def _phrase_terms(text: str, strict: bool) -> Iterator[Term]:
    for quoted in _QUOTED.findall(text) if strict else ():
        if words := _lower(tokens.words(quoted)):
            yield Term(f'"{quoted}"', (words,), use=Use.HELP, required=True)
    # By itself the number of a pull request is that of a line in every file.
    if pull := PULL_REQUEST.search(text):
        number = pull[1] or pull[2]
        forms = (("pr", number), ("pull", number), ("pull", "request", number))
        yield Term(pull[0], forms, use=Use.HELP, required=strict and pull[0] == text and not text.startswith("#"))


def _starred_term(chunk: str) -> Term | None:
    starred = re.fullmatch(r"(\w{2,})\*", chunk)
    words = _lower(tokens.words(starred[1])) if starred else ()
    return Term(chunk, (words,), prefix=True, required=True) if len(words) == 1 else None


def _telling(terms: list[Term], weights: Weights, wants_command: bool) -> list[Term]:
    """Without filler, unless that is all there is."""
    telling = [term for term in terms if not (weights.filler and _is_filler(term))]
    if wants_command:  # these words then say what kind of thing is wanted, and a command does not hold them
        slight = [term.label.lower() in _COMMAND_WORDS for term in telling]
        telling = [
            t._replace(share=weights.part, use=Use.HELP) if s else t for t, s in zip(telling, slight, strict=True)
        ]
    return telling if any(term.use is Use.WORD for term in telling) else terms


def _distinct(terms: list[Term]) -> list[Term]:
    best: dict[object, Term] = {}
    for term in terms:
        rival = best.get(term.identity)
        if term.share and (not rival or (term.use is Use.WORD, term.share) > (rival.use is Use.WORD, rival.share)):
            best[term.identity] = term
    return list(best.values())


def _lower(words: list[str]) -> Words:
    return tuple(word.lower() for word in words)


def _is_filler(term: Term) -> bool:
    # An acronym is no filler: IT, US, WHO.
    return term.label.lower() in FILLER and not (len(term.label) > 1 and term.label.isupper())


def _symbol_terms(chunk: str, share_beside_words: float) -> Iterator[Term]:
    names, has_words = tokens.symbol_names(chunk.encode()), bool(tokens.words(chunk))
    for symbols in names + tokens.operators(chunk):
        if made_up := tokens.symbol_word(symbols).decode().strip():
            term = Term(symbols.decode(), ((made_up,),), literal=symbols.decode())
            yield term if symbols in names or not has_words else term._replace(share=share_beside_words, use=Use.HELP)


def _chunk_terms(chunk: str, weights: Weights, long: bool) -> Iterator[Term]:
    """The terms of one run of characters between spaces."""
    words = tokens.words(chunk)
    symbols = [] if chunk.isalnum() else list(_symbol_terms(chunk, weights.part))
    yield from symbols
    if len(words) == 1 and any(term.use is Use.WORD for term in symbols):
        return  # C++ is not C
    for unspaced, group in groupby(words, key=lambda word: tokens.is_unspaced(word[0])):
        run = list(group)
        yield from _unspaced_terms(run) if unspaced else _spaced_terms(chunk, run, weights, long)


def _spaced_terms(chunk: str, words: list[str], weights: Weights, long: bool) -> Iterator[Term]:
    """In a long query, folders, hashes and numbers are likely to have been others last time."""
    is_path = long and chunk.count("/") + chunk.count("\\") > 1
    folders = len(tokens.words(re.split(r"[/\\](?=[^/\\]*$)", chunk)[0])) if is_path else 0
    for place, word in enumerate(words):
        term = Term(word, ((word.lower(),),))
        if place == 0 and len(words) > 1 and _VERSION.match(chunk):
            term = term._replace(forms=_compound_forms((word.lower(),)))
        if long and (place < folders or HASH.fullmatch(word.lower()) or (word.isdigit() and len(words) > 1)):
            term = term._replace(share=weights.volatile, use=Use.HELP)
        yield from _word_terms(term, weights)
    if 1 < len(words) - folders <= 12 and not re.search(r"\w['’]\w", chunk):
        yield Term(chunk, _compound_forms(_lower(words[folders:])), weights.compound, Use.HELP)


def _word_terms(term: Term, weights: Weights) -> Iterator[Term]:
    word, pieces = term.label.lower(), tokens.parts(term.label)
    if HASH.fullmatch(word):
        shorter = tuple((word[:end],) for end in range(7, min(len(word), 13)))
        yield term._replace(forms=term.forms + shorter, prefix=True)
    elif len(pieces) > 1 and len(word) <= 80 and weights.part:
        yield term._replace(forms=(*term.forms, _lower(pieces)))
        for piece in pieces:
            if len(piece) > 2 and piece.isalpha():
                yield Term(piece, ((piece.lower(),),), term.share * weights.part, Use.HELP)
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
        if len(characters) == 2 and "\uac00" <= characters[0] <= "\ud7af" and characters[1] in PARTICLES:
            yield Term(characters[0], ((characters[0],),), 0.3, Use.HELP)
        return
    for start in range(len(characters) - size + 1):
        gram = tuple(characters[start : start + size])
        grammar = sum(map(_is_grammar, gram))
        yield Term("".join(gram), (gram,), (1.0, 0.4, 0.2)[grammar] / (size - 1), Use.HELP if grammar else Use.WORD)
    if len(characters) > 3:
        for character in characters:
            if "\u3400" <= character <= "\u9fff" and not _is_grammar(character):
                yield Term(character, ((character,),), 0.2, Use.HELP)


def _is_grammar(character: str) -> bool:
    return character in PARTICLES or "\u3041" <= character <= "\u309f"
