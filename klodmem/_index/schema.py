"""The tables, and the row ids that ranking reads without a join.

A row id is `owner << 32 | position << 8 | form << 4 | size`: the transcript or note, the row's place in
it, its `Form`, and its length in half-octaves. A bare list of FTS5 matches therefore tells which rows are
neighbours, which share a session, and how to weigh them; and all rows of a file are one range of ids.
"""

import zlib
from math import log2

from klodmem._records import Entry, Form
from klodmem._text.stems import TOKENIZER
from klodmem._text.tokens import searchable

VERSION = 1
APPLICATION_ID = 0x4B4C4D31  # "KLM1"

# The FTS5 tables are contentless: the text is stored once, compressed, in `history` and `memory`.
TABLES = f"""
CREATE TABLE meta(key TEXT PRIMARY KEY, value) WITHOUT ROWID;

CREATE TABLE sources(
    id INTEGER PRIMARY KEY, path BLOB UNIQUE NOT NULL, format TEXT, origin TEXT, slug TEXT, derived INT,
    device TEXT, mtime INT, signature TEXT, complete INT, withheld INT DEFAULT 0, problem TEXT, skipped TEXT,
    offset INT, head INT, tail INT, state TEXT);
CREATE INDEX sources_by_time ON sources(mtime);

CREATE TABLE transcripts(
    id INTEGER PRIMARY KEY AUTOINCREMENT, source INT, format TEXT, name TEXT, session TEXT, slug TEXT,
    origin TEXT, cwd TEXT DEFAULT '', branch TEXT DEFAULT '', title TEXT DEFAULT '', first INT DEFAULT 0,
    last INT DEFAULT 0, lines INT DEFAULT 0, positions INT DEFAULT 0, rows INT DEFAULT 0, unarchived INT);
CREATE INDEX transcripts_by_source ON transcripts(source);
CREATE INDEX transcripts_by_name ON transcripts(name, format, rows);
CREATE INDEX transcripts_by_session ON transcripts(session);
CREATE INDEX transcripts_by_project ON transcripts(slug, cwd, rows);
CREATE INDEX transcripts_to_archive ON transcripts(id) WHERE unarchived IS NOT NULL;
CREATE TABLE history(
    id INTEGER PRIMARY KEY, line INT, part INT, time INT, key INT, link INT, offset INT, tool TEXT, file TEXT, body);
CREATE VIRTUAL TABLE history_fts USING fts5(words, content='', columnsize=0, tokenize='{TOKENIZER}');
CREATE VIRTUAL TABLE history_terms USING fts5vocab(history_fts, instance);
INSERT INTO history_fts(history_fts, rank) VALUES ('hashsize', 16777216), ('automerge', 8);

CREATE TABLE notes(
    id INTEGER PRIMARY KEY AUTOINCREMENT, source INT UNIQUE, slug TEXT, name TEXT, description TEXT, type TEXT,
    key INT, time INT, size INT, positions INT);
CREATE TABLE memory(id INTEGER PRIMARY KEY, line INT, heading TEXT, body);
CREATE VIRTUAL TABLE memory_fts USING fts5(words, content='', columnsize=0, tokenize='{TOKENIZER}');
CREATE VIRTUAL TABLE memory_terms USING fts5vocab(memory_fts, instance);

CREATE TABLE vectors(
    id INTEGER PRIMARY KEY AUTOINCREMENT, model INT, corpus TEXT, digest INT, vector BLOB,
    UNIQUE(model, corpus, digest));
CREATE INDEX vectors_in_order ON vectors(model, corpus);
CREATE TABLE embedded(corpus TEXT, row INT, model INT, vector INT, PRIMARY KEY(corpus, row, model)) WITHOUT ROWID;
CREATE INDEX embedded_by_vector ON embedded(vector);
CREATE TABLE backfill(
    corpus TEXT, owner INT, model INT, tier INT, done INT, PRIMARY KEY(corpus, owner, model, tier)) WITHOUT ROWID;
"""

MAX_POSITION = (1 << 24) - 1
_COMPRESS_FROM = 400

# low byte of the id, line, part, time, key, link, offset, tool, file, body, words for FTS5
Packed = tuple[int, int, int, int, int, int, int, str, str, str | bytes, bytes]


def first_id(owner: int, position: int = 0) -> int:
    return owner << 32 | position << 8


def id_range(owner: int) -> tuple[int, int]:
    return first_id(owner), first_id(owner + 1) - 1


def form_of(row: int) -> Form:
    return _FORMS[row >> 4 & 15]


_FORMS = {form.value: form for form in Form}


def size_class(length: int) -> int:
    return min(int(2 * log2(length / 24)), 15) if length > 24 else 0


def length_of(row: int) -> float:
    """A row's length in characters, to within a fifth."""
    return float(24 * 2 ** ((row & 15) / 2 + 0.25))


def to_body(text: str) -> str | bytes:
    return text if len(text) < _COMPRESS_FROM else zlib.compress(text.encode(), 1, wbits=-13)


def from_body(body: str | bytes) -> str:
    return body if isinstance(body, str) else zlib.decompress(body, -13).decode()


def pack(entry: Entry) -> Packed:
    """All the work on a row that needs no database, so that worker processes can do it."""
    line, part, form, time, key, link, offset, tool, file, text = entry
    low = form << 4 | size_class(len(text))
    return low, line, part, time, key, link, offset, tool, file, to_body(text), searchable(text)
