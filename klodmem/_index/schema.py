"""The tables, and how a passage is stored in them."""

import zlib
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

from klodmem._index import rowids
from klodmem._records import TOOL_TRAFFIC, Entry, Form
from klodmem._text.stems import TOKENIZER
from klodmem._text.tokens import searchable

VERSION = 2
APPLICATION_ID = 0x4B4C4D31  # "KLM1"

# The FTS5 tables are contentless: the text is stored once, compressed, in `history` and `memory`.
TABLES = f"""
CREATE TABLE meta(key TEXT PRIMARY KEY, value) WITHOUT ROWID;

CREATE TABLE files(
    id INTEGER PRIMARY KEY, path BLOB UNIQUE NOT NULL, source TEXT, origin TEXT, slug TEXT, folder TEXT, derived INT,
    device TEXT, mtime INT, signature TEXT, complete INT, withheld INT DEFAULT 0, problem TEXT, skipped TEXT,
    offset INT, head INT, tail INT, state TEXT);
CREATE INDEX files_by_time ON files(mtime);

CREATE TABLE transcripts(
    id INTEGER PRIMARY KEY, file INT, source TEXT, fallback INT, name TEXT, session TEXT, slug TEXT, origin TEXT,
    cwd TEXT DEFAULT '', branch TEXT DEFAULT '', title TEXT DEFAULT '', is_subagent INT, is_scripted INT,
    rewound TEXT DEFAULT '', withdrawn TEXT DEFAULT '', lost_a_prompt INT DEFAULT 0, first INT DEFAULT 0,
    last INT DEFAULT 0, lines INT DEFAULT 0, positions INT DEFAULT 1, rows INT DEFAULT 0,
    unarchived INT,  -- the first line that has changed since it was archived
    archived TEXT,  -- the signature of its folder in the archive, when the two were last compared
    covers INT DEFAULT 0);  -- whether it then held all that the folder did
CREATE INDEX transcripts_by_file ON transcripts(file);
CREATE INDEX transcripts_by_name ON transcripts(name, fallback, rows);
CREATE INDEX transcripts_by_session ON transcripts(session);
CREATE INDEX transcripts_by_project ON transcripts(slug, cwd, rows);
CREATE INDEX transcripts_by_time ON transcripts(last, first, rows);
CREATE INDEX transcripts_to_archive ON transcripts(id) WHERE unarchived IS NOT NULL;
CREATE TABLE days(day INTEGER PRIMARY KEY, owners INT);
CREATE TABLE launches(slug TEXT, cwd TEXT, origin TEXT, PRIMARY KEY(slug, cwd, origin)) WITHOUT ROWID;
CREATE TABLE branches(owner INT, name TEXT, PRIMARY KEY(owner, name)) WITHOUT ROWID;
CREATE TABLE sizes(words TEXT PRIMARY KEY, rows INT) WITHOUT ROWID;
INSERT INTO sizes VALUES ('history', 0), ('tools', 0);

CREATE TABLE history(
    id INTEGER PRIMARY KEY, line INT, part INT, time INT, key INT, link INT, offset INT, tool TEXT, target TEXT,
    branch TEXT, body);
CREATE VIRTUAL TABLE history_fts USING fts5(words, content='', columnsize=0, tokenize='{TOKENIZER}');
CREATE VIRTUAL TABLE history_terms USING fts5vocab(history_fts, instance);
CREATE VIRTUAL TABLE tools_fts USING fts5(words, content='', columnsize=0, tokenize='{TOKENIZER}');
CREATE VIRTUAL TABLE tools_terms USING fts5vocab(tools_fts, instance);
INSERT INTO history_fts(history_fts, rank) VALUES ('hashsize', 16777216), ('automerge', 8);
INSERT INTO tools_fts(tools_fts, rank) VALUES ('hashsize', 16777216), ('automerge', 8);

CREATE TABLE notes(
    id INTEGER PRIMARY KEY AUTOINCREMENT, file INT UNIQUE, slug TEXT, folder TEXT, name TEXT, description TEXT,
    type TEXT, key INT, time INT, size INT, positions INT);
CREATE INDEX notes_by_project ON notes(slug, folder, positions);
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


# The FTS5 tables. History has two, since what was said, with the errors, is far smaller than the other
# tool traffic, and far likelier to be an answer.
Table = Literal["memory", "history", "tools"]
_TALK = frozenset(Form) - TOOL_TRAFFIC | {Form.REPORT, Form.SCRIPTED, Form.ERROR}


class DamageError(Exception):
    """What SQLite returned cannot be what was written."""


class Packed(NamedTuple):
    """An entry with all the work done on it that needs no database, so that worker processes can do that."""

    line: int
    part: int
    time: int
    key: int
    link: int
    offset: int
    tool: str
    file: str
    branch: str
    body: str | bytes  # up to here, the columns of `history`
    traits: int
    words: bytes  # for FTS5


def table_of(form: Form) -> Table:
    return "history" if form in _TALK else "tools"


def to_body(text: str) -> str | bytes:
    return text if len(text) < _COMPRESS_FROM else zlib.compress(text.encode(), 1, wbits=-13)


def from_body(body: str | bytes) -> str:
    try:
        return body if isinstance(body, str) else zlib.decompress(body, -13).decode()
    except (zlib.error, UnicodeDecodeError, TypeError) as error:
        raise DamageError("a stored text is unreadable") from error


def pack(entry: Entry) -> Packed:
    line, part, form, time, key, link, offset, tool, file, text, branch = entry
    traits = rowids.traits(form, len(text))
    return Packed(line, part, time, key, link, offset, tool, file, branch, to_body(text), traits, searchable(text))


def unpack(id: int, columns: Sequence[Any]) -> Entry:
    line, part, time, key, link, offset, tool, file, branch, body = columns
    return Entry(line, part, rowids.form_of(id), time, key, link, offset, tool, file, from_body(body), branch)
