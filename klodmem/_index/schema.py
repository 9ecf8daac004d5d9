"""The tables, and how passages and transcripts are stored in them."""

import json
import os
import zlib
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

from klodmem._index import rowids
from klodmem._model import (
    NOTE_FORMS,
    TOOL_TRAFFIC,
    Corpus,
    Form,
    Message,
    Passage,
    Redaction,
    Source,
    Transcript,
    Turn,
)
from klodmem._text import redact
from klodmem._text.stems import TOKENIZER
from klodmem._text.tokens import searchable

VERSION = 3 + redact.VERSION  # better redaction rebuilds the index
APPLICATION_ID = 0x4B4C4D31  # "KLM1"

# The FTS5 tables. History has two, since what was said, with the errors, is far smaller than the other
# tool traffic, and far likelier to be an answer.
Table = Literal["memory", "history", "tools"]
WORD_TABLES: tuple[Table, ...] = ("memory", "history", "tools")
_TALK = frozenset(Form) - TOOL_TRAFFIC | {Form.REPORT, Form.SCRIPTED, Form.ERROR}

_PASSAGES = """(
    id INTEGER PRIMARY KEY, line INT, part INT, time INT, key INT, link INT, tool TEXT, file TEXT, branch TEXT,
    heading TEXT, is_excerpt INT, body)"""

# These are contentless: the text is stored once, compressed, in `history` and `memory`.
_WORDS = """
CREATE VIRTUAL TABLE {table}_fts USING fts5(words, content='', columnsize=0, tokenize='{tokenizer}');
CREATE VIRTUAL TABLE {table}_terms USING fts5vocab({table}_fts, instance);
INSERT INTO {table}_fts({table}_fts, rank) VALUES ('hashsize', 16777216), ('automerge', 8);
INSERT INTO sizes VALUES ('{table}', 0);"""

TABLES = f"""
CREATE TABLE meta(key TEXT PRIMARY KEY, value) WITHOUT ROWID;

CREATE TABLE files(
    id INTEGER PRIMARY KEY, path BLOB UNIQUE NOT NULL, source TEXT, agent TEXT, origin TEXT, slug TEXT,
    title INT,  -- a hash of the one that its agent keeps in another file
    derived INT, device TEXT, mtime INT, signature TEXT, complete INT, withheld INT DEFAULT 0, problem TEXT,
    skipped TEXT, offset INT, head INT, tail INT, state TEXT);
CREATE INDEX files_by_time ON files(mtime);

CREATE TABLE transcripts(
    id INTEGER PRIMARY KEY, file INT, name TEXT, session TEXT, agent TEXT, source TEXT, origin TEXT, slug TEXT,
    cwd TEXT, repository TEXT, branch TEXT, title TEXT, subagent TEXT, parent TEXT, successor TEXT, turn TEXT,
    is_scripted INT, is_kept INT, lost_a_prompt INT, rewound TEXT, withdrawn TEXT, first INT, last INT, lines INT,
    rows INT DEFAULT 0,
    positions INT DEFAULT 1,  -- the next one to be given out
    unarchived INT,  -- the first line that has changed since it was archived
    archived TEXT,  -- the signature of its folder in the archive, when the two were last compared
    covers INT DEFAULT 0,  -- whether it then held all that the folder did
    expires INT);  -- when the agent's clean-up was then due to remove it
CREATE INDEX transcripts_by_file ON transcripts(file, session);
CREATE INDEX transcripts_by_name ON transcripts(name, source, rows);
CREATE INDEX transcripts_by_session ON transcripts(session);
CREATE INDEX transcripts_by_project ON transcripts(slug, cwd, repository, rows);
CREATE INDEX transcripts_by_time ON transcripts(last, first, rows);
CREATE INDEX transcripts_to_archive ON transcripts(id) WHERE unarchived IS NOT NULL;
CREATE TABLE days(day INTEGER PRIMARY KEY, owners INT);
CREATE TABLE branches(owner INT, name TEXT, PRIMARY KEY(owner, name)) WITHOUT ROWID;
CREATE TABLE seen(owner INT, digests BLOB);  -- by which a record is known when the agent writes it again
CREATE INDEX seen_by_owner ON seen(owner);

CREATE TABLE notes(
    id INTEGER PRIMARY KEY AUTOINCREMENT, file INT UNIQUE, slug TEXT, folder TEXT, name TEXT, description TEXT,
    type TEXT, key INT, time INT, size INT, positions INT);
CREATE INDEX notes_by_project ON notes(slug, folder, positions);

CREATE TABLE history{_PASSAGES};
CREATE TABLE memory{_PASSAGES};
CREATE TABLE sizes(words TEXT PRIMARY KEY, rows INT) WITHOUT ROWID;
{"".join(_WORDS.format(table=table, tokenizer=TOKENIZER) for table in WORD_TABLES)}

CREATE TABLE redactions(
    corpus TEXT, row INT, digest INT, kind TEXT, line INT, PRIMARY KEY(corpus, row, digest, line)) WITHOUT ROWID;
CREATE INDEX redactions_by_digest ON redactions(digest);

CREATE TABLE vectors(
    id INTEGER PRIMARY KEY AUTOINCREMENT, model INT, corpus TEXT, digest INT, vector BLOB,
    UNIQUE(model, corpus, digest));
CREATE INDEX vectors_in_order ON vectors(model, corpus);
CREATE TABLE embedded(corpus TEXT, row INT, model INT, vector INT, PRIMARY KEY(corpus, row, model)) WITHOUT ROWID;
CREATE INDEX embedded_by_vector ON embedded(vector);
CREATE TABLE backfill(
    corpus TEXT, owner INT, model INT, tier INT, done INT, PRIMARY KEY(corpus, owner, model, tier)) WITHOUT ROWID;
"""

# The fields of a `Transcript`, in their order.
TRANSCRIPT_COLUMNS = (
    "name, session, t.agent, t.source, path, mtime, t.origin, t.slug, cwd, repository, branch, t.title, subagent,"
    " parent, successor, turn, is_scripted, is_kept, lost_a_prompt, rewound, withdrawn, first, last, lines, rows, t.id"
)

_COMPRESS_FROM = 400


class DamageError(Exception):
    """What SQLite returned cannot be what was written."""


class Packed(NamedTuple):
    """A passage with all the work done on it that needs no database, so that worker processes can do that."""

    line: int
    part: int
    time: int
    key: int
    link: int
    tool: str
    file: str
    branch: str
    heading: str
    is_excerpt: bool
    body: str | bytes
    place: int  # in its chunk
    traits: int
    words: bytes  # for FTS5
    redactions: tuple[Redaction, ...]

    @property
    def columns(self) -> tuple[object, ...]:
        return self[:11]


def corpus_of(form: Form) -> Corpus:
    return "memory" if form in NOTE_FORMS else "history"


def table_of(form: Form) -> Table:
    if form in NOTE_FORMS:
        return "memory"
    return "history" if form in _TALK else "tools"


def to_body(text: str) -> str | bytes:
    return text if len(text) < _COMPRESS_FROM else zlib.compress(text.encode(), 1, wbits=-13)


def from_body(body: str | bytes) -> str:
    try:
        return body if isinstance(body, str) else zlib.decompress(body, -13).decode()
    except (zlib.error, UnicodeDecodeError, TypeError) as error:
        raise DamageError("a stored text is unreadable") from error


def words_of(passage: Passage) -> bytes:
    if passage.form is Form.HEADING:
        return b""
    return searchable(f"{passage.heading}\n{passage.text}" if passage.heading else passage.text)


def pack(passage: Passage) -> Packed:
    line, form, text, *columns, redactions, place, _ = passage
    traits = rowids.traits(form, len(text))
    return Packed._make(
        (line, *columns, to_body(text), place, traits, words_of(passage), redactions)
    )


def unpack(values: Sequence[Any]) -> Passage:
    """From a whole row of `history` or `memory`."""
    id, line, *columns, body = values
    return Passage._make(
        (line, rowids.form_of(id), from_body(body), *columns, (), id, rowids.owner_of(id))
    )


def join_passages(parts: Sequence[Passage]) -> Message:
    """Return the message that was cut into these passages."""
    first = parts[0]
    return Message(
        line=first.line,
        form=first.form,
        text="".join(part.text for part in parts),
        time=first.time,
        key=first.key,
        link=first.link,
        tool=first.tool,
        file=first.file,
        branch=first.branch,
        is_excerpt=first.is_excerpt,
        id=first.id,
        owner=first.owner,
    )


def transcript_columns(transcript: Transcript) -> dict[str, object]:
    """What is stored of it beside its file's row."""
    columns = transcript._asdict()
    for name in ("path", "modified", "rows", "id", "remote", "machine", "is_deleted"):
        del columns[name]
    for name in ("rewound", "withdrawn"):
        columns[name] = json.dumps(columns[name]) if columns[name] else ""
    return columns


def to_transcript(values: Sequence[Any]) -> Transcript:
    """From `TRANSCRIPT_COLUMNS`."""
    stored = Transcript(*values)
    return stored._replace(
        source=Source(stored.source),
        path=os.fsdecode(stored.path),
        turn=Turn(stored.turn),
        is_scripted=bool(stored.is_scripted),
        is_kept=bool(stored.is_kept),
        lost_a_prompt=bool(stored.lost_a_prompt),
        rewound=tuple(map(tuple, _listed(stored.rewound))),
        withdrawn=tuple(_listed(stored.withdrawn)),
    )


def _listed(stored: Any) -> list[Any]:
    return json.loads(stored) if stored else []
