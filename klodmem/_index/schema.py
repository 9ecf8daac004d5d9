"""The tables, and how a passage is stored in them."""

import zlib
from typing import NamedTuple

from klodmem._index import rowids
from klodmem._records import Entry
from klodmem._text.stems import TOKENIZER
from klodmem._text.tokens import searchable

VERSION = 2
APPLICATION_ID = 0x4B4C4D31  # "KLM1"

# The FTS5 tables are contentless: the text is stored once, compressed, in `history` and `memory`.
TABLES = f"""
CREATE TABLE meta(key TEXT PRIMARY KEY, value) WITHOUT ROWID;

CREATE TABLE files(
    id INTEGER PRIMARY KEY, path BLOB UNIQUE NOT NULL, source TEXT, origin TEXT, slug TEXT, derived INT,
    device TEXT, mtime INT, signature TEXT, complete INT, withheld INT DEFAULT 0, problem TEXT, skipped TEXT,
    offset INT, head INT, tail INT, state TEXT);
CREATE INDEX files_by_time ON files(mtime);

CREATE TABLE transcripts(
    id INTEGER PRIMARY KEY AUTOINCREMENT, file INT, source TEXT, fallback INT, name TEXT, session TEXT, slug TEXT,
    origin TEXT, cwd TEXT DEFAULT '', branch TEXT DEFAULT '', title TEXT DEFAULT '', first INT DEFAULT 0,
    last INT DEFAULT 0, lines INT DEFAULT 0, positions INT DEFAULT 0, rows INT DEFAULT 0, unarchived INT);
CREATE INDEX transcripts_by_file ON transcripts(file);
CREATE INDEX transcripts_by_name ON transcripts(name, fallback, rows);
CREATE INDEX transcripts_by_session ON transcripts(session);
CREATE INDEX transcripts_by_project ON transcripts(slug, cwd, rows);
CREATE INDEX transcripts_to_archive ON transcripts(id) WHERE unarchived IS NOT NULL;
CREATE TABLE history(
    id INTEGER PRIMARY KEY, line INT, part INT, time INT, key INT, link INT, offset INT, tool TEXT, target TEXT, body);
CREATE VIRTUAL TABLE history_fts USING fts5(words, content='', columnsize=0, tokenize='{TOKENIZER}');
CREATE VIRTUAL TABLE history_terms USING fts5vocab(history_fts, instance);
INSERT INTO history_fts(history_fts, rank) VALUES ('hashsize', 16777216), ('automerge', 8);

CREATE TABLE notes(
    id INTEGER PRIMARY KEY AUTOINCREMENT, file INT UNIQUE, slug TEXT, name TEXT, description TEXT, type TEXT,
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

_COMPRESS_FROM = 400


class Packed(NamedTuple):
    """An entry with all the work done on it that needs no database, so that worker processes can do that."""

    traits: int
    entry: Entry  # without its text
    body: str | bytes
    words: bytes  # for FTS5


def to_body(text: str) -> str | bytes:
    return text if len(text) < _COMPRESS_FROM else zlib.compress(text.encode(), 1, wbits=-13)


def from_body(body: str | bytes) -> str:
    return body if isinstance(body, str) else zlib.decompress(body, -13).decode()


def pack(entry: Entry) -> Packed:
    text = entry.text
    return Packed(rowids.traits(entry.form, len(text)), entry._replace(text=""), to_body(text), searchable(text))
