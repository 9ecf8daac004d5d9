"""The tables, and how passages, transcripts and the index's own state are stored in them."""

import json
import os
import sqlite3
import zlib
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

from klodmem._index import rowids
from klodmem._model import (
    NOTE_FORMS,
    TALK,
    Corpus,
    Form,
    Message,
    Note,
    Passage,
    Source,
    Transcript,
    Turn,
)
from klodmem._text import redact
from klodmem._text.stems import TOKENIZER

# Raise the first number whenever the tables, the readers or the indexed words change. The index is
# then rebuilt, as it is when redaction improves.
VERSION = 10 + redact.VERSION
APPLICATION_ID = 0x4B4C4D31  # "KLM1"

# The FTS5 tables. History has two: talk with the errors is far smaller than the other tool
# traffic, and far likelier to be an answer.
Table = Literal["memory", "history", "tools"]
WORD_TABLES: tuple[Table, ...] = ("memory", "history", "tools")

_PASSAGES = """(
    id INTEGER PRIMARY KEY, line INT, part INT, time INT, key INT, link INT, tool TEXT, file TEXT,
    branch TEXT, heading TEXT, is_excerpt INT, has_description INT, body)"""

# The FTS5 tables are contentless: the text is stored once, compressed, in `history` and `memory`.
_WORDS = """
CREATE VIRTUAL TABLE {table}_fts USING fts5(
    words, content='', columnsize=0, tokenize='{tokenizer}'
);
CREATE VIRTUAL TABLE {table}_terms USING fts5vocab({table}_fts, instance);
INSERT INTO {table}_fts({table}_fts, rank) VALUES ('hashsize', 16777216), ('automerge', 8);
INSERT INTO sizes VALUES ('{table}', 0);"""

TABLES = f"""
CREATE TABLE meta(key TEXT PRIMARY KEY, value) WITHOUT ROWID;

-- Each file that was read, and each folder of the archive that was looked at.
CREATE TABLE files(
    id INTEGER PRIMARY KEY, path BLOB UNIQUE NOT NULL, source TEXT, agent TEXT DEFAULT '',
    origin TEXT DEFAULT '', slug TEXT DEFAULT '', device TEXT DEFAULT '0', mtime INT DEFAULT 0,
    in_project INT DEFAULT 0,  -- it was found through the folder in which a session began
    signature TEXT DEFAULT '',  -- of the file as it was read
    context INT DEFAULT 0,  -- a hash of what other files said of it then, such as its title
    complete INT DEFAULT 0,  -- it need not be read again until one of those two changes
    withheld INT DEFAULT 0,  -- something in it is kept out, and may come back
    is_hidden_note INT DEFAULT 0,  -- it is the archive's copy of a note that was deleted
    problem TEXT DEFAULT '', skipped TEXT DEFAULT '{{}}',
    offset INT DEFAULT 0, checksum INT DEFAULT 0, head INT DEFAULT 0, tail INT DEFAULT 0,
    state TEXT DEFAULT '');
CREATE INDEX files_by_time ON files(mtime);
CREATE INDEX hidden_notes ON files(id) WHERE is_hidden_note;

CREATE TABLE transcripts(
    id INTEGER PRIMARY KEY, file INT, name TEXT, session TEXT, agent TEXT, source TEXT,
    modified INT, origin TEXT, machine TEXT, slug TEXT, cwd TEXT, repository TEXT, remote TEXT,
    branch TEXT, title TEXT, subagent TEXT, parent TEXT, successor TEXT, turn TEXT,
    is_scripted INT, lost_a_prompt INT, rewound TEXT, withdrawn TEXT, first INT, last INT,
    last_line INT, hidden INT, rows INT DEFAULT 0,
    positions INT DEFAULT 1,  -- the next position to be given to a passage
    hidden_with_parent INT DEFAULT 0);
CREATE INDEX transcripts_by_file ON transcripts(file, session);
CREATE INDEX transcripts_by_name ON transcripts(name, source, rows, hidden);
CREATE INDEX transcripts_by_session ON transcripts(session);
-- These two spare the search for continued sessions a look at every transcript.
CREATE INDEX other_agents_transcripts ON transcripts(name) WHERE agent != 'claude';
CREATE INDEX continued_transcripts ON transcripts(successor) WHERE successor != '';
CREATE INDEX transcripts_by_project ON transcripts(slug, cwd, repository, remote, machine, rows);
CREATE INDEX transcripts_by_time ON transcripts(last, first, rows);
CREATE INDEX transcripts_hidden ON transcripts(id) WHERE hidden;
CREATE TABLE days(day INTEGER PRIMARY KEY, owners INT);  -- how many ids each day has given out
CREATE TABLE branches(owner INT, name TEXT, PRIMARY KEY(owner, name)) WITHOUT ROWID;
CREATE TABLE seen(owner INT, digests BLOB);  -- to know a record when its agent writes it again
CREATE INDEX seen_by_owner ON seen(owner);

CREATE TABLE notes(
    id INTEGER PRIMARY KEY AUTOINCREMENT, file INT UNIQUE, path BLOB, source TEXT, agent TEXT,
    origin TEXT, slug TEXT, folder TEXT, name TEXT, description TEXT, type TEXT, key INT, time INT,
    size INT, machine TEXT, remote TEXT, is_archived INT, positions INT);
CREATE INDEX notes_by_path ON notes(path);
CREATE INDEX notes_by_project ON notes(slug, folder, remote, machine, positions);

CREATE TABLE history{_PASSAGES};
CREATE TABLE memory{_PASSAGES};
CREATE TABLE sizes(words TEXT PRIMARY KEY, rows INT) WITHOUT ROWID;
{"".join(_WORDS.format(table=table, tokenizer=TOKENIZER) for table in WORD_TABLES)}

-- What the commands of `history` did, and what their outputs report. See `summaries.Effect`.
CREATE TABLE effects(
    row INT, number INT, link INT, kind INT, name TEXT, subject TEXT, needs_success INT,
    PRIMARY KEY(row, number)) WITHOUT ROWID;

CREATE TABLE redactions(
    corpus TEXT, row INT, digest INT, kind TEXT, line INT, is_guessable INT,
    PRIMARY KEY(corpus, row, digest, line)) WITHOUT ROWID;
CREATE INDEX redactions_by_digest ON redactions(digest);

CREATE TABLE vectors(
    id INTEGER PRIMARY KEY AUTOINCREMENT, model INT, corpus TEXT, digest INT, vector BLOB,
    UNIQUE(model, corpus, digest));
CREATE INDEX vectors_in_order ON vectors(model, corpus);
CREATE TABLE embedded(
    corpus TEXT, row INT, model INT, vector INT, PRIMARY KEY(corpus, row, model)) WITHOUT ROWID;
CREATE INDEX embedded_by_vector ON embedded(vector);
CREATE TABLE backfill(
    corpus TEXT, owner INT, model INT, tier INT, done INT,
    PRIMARY KEY(corpus, owner, model, tier)) WITHOUT ROWID;
"""

_COMPRESS_FROM = 1000  # characters. A shorter text costs much time for the bytes that it saves.
_RAW_DEFLATE = -13  # zlib's `wbits`: no header, and a window of 8 KB
_SOURCES = {source.value: source for source in Source}
_TURNS = {turn.value: turn for turn in Turn}


class DamageError(Exception):
    """What SQLite returned cannot be what was written. SQLite has no checksums of its own."""


def load_json(stored: object) -> Any:
    """Parse a column that was written as JSON."""
    if not isinstance(stored, str):
        raise DamageError("a stored value has the wrong type")
    try:
        return json.loads(stored)
    except ValueError as error:
        raise DamageError("a stored value is unreadable") from error


def to_source(stored: str) -> Source:
    """Read the column `source`."""
    if stored not in _SOURCES:
        raise DamageError("a file has no known source")
    return _SOURCES[stored]


# The index's own state


class State(NamedTuple):
    """What the index notes about itself."""

    identity: str = ""  # differs after every rebuild
    damaged: float = 0  # when its predecessor was found damaged
    policy: str = ""  # the mark of the settings and rules that it follows
    settings: str = ""  # the parts of that mark, to tell what a change calls for
    rules: str = ""
    relaxations: str = ""
    shared_rules: str = ""  # a hash of the archive's copies of the rules, as they were merged
    secrets: int = 0  # how many known secrets it has no copies of
    built: bool = False  # whether a pass over all files has been finished
    backlog: int = 0  # bytes to read, while a long build is under way
    backlog_read: int = 0
    scrub: Literal["", "due", "checkpoint"] = ""  # the next step in wiping deleted words
    sweep: bool = False  # whether some vectors may have lost their rows


def read_state(db: sqlite3.Connection) -> State:
    """Return what the index has noted about itself."""
    (stored,) = db.execute("SELECT json_group_object(key, json(value)) FROM meta").fetchone()
    fields = load_json(stored)
    if not fields.keys() <= set(State._fields):
        raise DamageError("its state is unreadable")
    return State(**fields)


def change_state(db: sqlite3.Connection, **fields: object) -> None:
    """Set some fields of the `State`."""
    changes = [(name, json.dumps(value)) for name, value in fields.items()]
    db.executemany("INSERT OR REPLACE INTO meta VALUES (?, ?)", changes)


# Passages


def corpus_of(form: Form) -> Corpus:
    """Return the table that holds the text of passages of a form."""
    return "memory" if form in NOTE_FORMS else "history"


def table_of(form: Form) -> Table:
    """Return the FTS5 table that holds their words."""
    if form in NOTE_FORMS:
        return "memory"
    if (form in TALK and form is not Form.PROPOSAL) or form is Form.ERROR:
        return "history"
    return "tools"


def to_body(text: str) -> str | bytes:
    """Return a text as it is stored: compressed, unless it is short."""
    if len(text) < _COMPRESS_FROM:
        return text
    return zlib.compress(text.encode(), 1, wbits=_RAW_DEFLATE)


def from_body(body: object) -> str:
    """Return the text of a stored passage."""
    if isinstance(body, str):
        return body
    if not isinstance(body, bytes):
        raise DamageError("a stored text has the wrong type")
    try:
        return zlib.decompress(body, _RAW_DEFLATE).decode()
    except (zlib.error, UnicodeDecodeError) as error:
        raise DamageError("a stored text is unreadable") from error


def unpack(row: Sequence[Any]) -> Passage:
    """Turn a whole row of `history` or `memory` into a passage."""
    id, line, part, time, key, link, tool, file, branch, heading = row[:10]
    is_excerpt, has_description, body = row[10:]
    form = rowids.form_of(id)
    owner = rowids.owner_of(id)
    text = from_body(body)
    # The arguments go by position, which is twice as fast, and a search unpacks many rows.
    return Passage(
        line,
        form,
        text,
        part,
        time,
        key,
        link,
        tool,
        file,
        branch,
        heading,
        is_excerpt,
        has_description,
        (),
        id,
        owner,
    )


def join_passages(parts: Sequence[Passage]) -> Message:
    """Return the message that was cut into these passages."""
    first = parts[0]
    text = "".join(part.text for part in parts)
    return Message(
        line=first.line,
        form=first.form,
        text=text,
        time=first.time,
        key=first.key,
        link=first.link,
        tool=first.tool,
        file=first.file,
        branch=first.branch,
        is_excerpt=first.is_excerpt,
        has_description=bool(first.has_description),
        id=first.id,
        owner=first.owner,
    )


# Transcripts and notes

# The fields of a `Transcript`, in their order, from `transcripts t` joined to its file.
TRANSCRIPT_COLUMNS = ", ".join(
    "path" if name == "path" else f"t.{name}" for name in Transcript._fields
)
NOTE_COLUMNS = ", ".join(Note._fields)


def transcript_columns(transcript: Transcript) -> dict[str, object]:
    """Return the columns to store for a transcript. The writer counts its rows itself."""
    columns = transcript._asdict()
    for name in ("path", "rows", "id"):
        del columns[name]
    for name in ("rewound", "withdrawn"):
        columns[name] = json.dumps(columns[name]) if columns[name] else ""
    return columns


def to_transcript(row: Sequence[Any]) -> Transcript:
    """Turn a row of `TRANSCRIPT_COLUMNS` into a transcript."""
    stored = Transcript._make(row)
    rewound = load_json(stored.rewound) if stored.rewound else ()
    withdrawn = load_json(stored.withdrawn) if stored.withdrawn else ()
    return stored._replace(
        source=to_source(stored.source),
        path=os.fsdecode(stored.path),
        turn=_TURNS.get(stored.turn, Turn.ANSWERED),
        is_scripted=bool(stored.is_scripted),
        lost_a_prompt=bool(stored.lost_a_prompt),
        rewound=tuple(map(tuple, rewound)),
        withdrawn=tuple(withdrawn),
    )


def to_note(row: Sequence[Any]) -> Note:
    """Turn a row of `NOTE_COLUMNS` into a note."""
    stored = Note._make(row)
    return stored._replace(
        path=os.fsdecode(stored.path),
        source=to_source(stored.source),
        is_archived=bool(stored.is_archived),
    )
