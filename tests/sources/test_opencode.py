"""OpenCode's database, whose rows change in place."""

import json
import os
import random
import shutil
import sqlite3
from contextlib import closing

import pytest

from klodmem._agents.database import read_only
from klodmem._agents.opencode import parts, sessions
from tests.sources.agents import OTHERS, OpenCode, described, rewound, skipped, start
from tests.support import mostly_slow


@pytest.fixture
def s(home):
    return start(home, OpenCode)


def spy(monkeypatch, module, name):
    """Return a list that gets the last argument of each call of a function."""
    seen = []
    original = getattr(module, name)

    def record(*arguments):
        seen.append(arguments[-1])
        return original(*arguments)

    monkeypatch.setattr(module, name, record)
    return seen


@pytest.mark.parametrize("seed", mostly_slow(range(6), 1))
def test_refs_stay_valid_as_rows_are_added_changed_and_deleted(home, s, seed):
    rng = random.Random(seed)
    written = {}  # For each message, its word and its ref.
    for number in range(12):
        word = f"quokka{number}x"
        ref = rng.choice([s.user, s.say, lambda text: s.run("make", text)])(word)
        if s.last_data["type"] == "text" and rng.random() < 0.5:
            home.ask()
            word = f"wombat{number}x"
            s.update(text=word)
        written[s.last_message] = word, ref
        if rng.random() < 0.3:
            deleted = rng.choice(list(written))
            s.delete_message(deleted)
            del written[deleted]
        home.ask()
    s.execute("VACUUM")
    for _ in home.rebuilt_too():
        for word, ref in written.values():
            assert home.refs(f'"{word}"') == [ref]
            assert word in home.reply(ref=ref)


def test_a_change_in_the_middle_that_keeps_the_length_is_seen(home, s):
    s.user("padding " * 300)
    ref = s.say("a walrus")
    middle = s.last_part, s.last_data
    s.user("padding " * 300)
    home.ask()
    s.last_part, s.last_data = middle
    s.update(text="a quokka")
    assert home.refs("quokka") == [ref]
    assert home.refs("walrus") == []


def test_a_ref_works_in_a_session_that_went_on_a_year_later(home, s):
    s.clock = s.clock.replace(year=s.clock.year + 1)
    ref = s.user("a quokka")
    assert "a quokka" in home.reply(ref=ref)
    assert "a quokka" in home.reply(ref=s.id)


def test_only_a_session_that_changed_is_read_again(home, s, monkeypatch):
    other = start(home, OpenCode)
    s.user("a quokka")
    other.user("a wombat")
    home.ask()
    read = spy(monkeypatch, parts, "write_log")
    counted = spy(monkeypatch, sessions, "_count_rows")
    home.ask()
    assert read == counted == []
    other.update(text="a numbat")
    assert home.refs("numbat")
    assert {os.path.basename(path) for path in read} == {other.id}


def test_where_opencode_counts_changes_no_other_session_is_looked_at(home, s, monkeypatch):
    other = start(home, OpenCode)
    for session in (s, other):
        session.user("hello")
        session.insert("event_sequence", session.id, 1)
    home.ask()
    counted = spy(monkeypatch, sessions, "_count_rows")
    s.update(text="a quokka")
    s.execute("UPDATE event_sequence SET seq = 2 WHERE aggregate_id = ?", s.id)
    assert home.refs("quokka") and counted == [s.id]
    other.update(text="a wombat")
    assert home.refs("wombat")


def folder_content(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_reading_leaves_the_folder_as_it_was(home, s):
    ref = s.user("a quokka")
    before = folder_content(s.root)
    assert home.refs("quokka") == [ref]
    assert folder_content(s.root) == before and list(before) == ["opencode.db"]


def test_a_running_writer_is_followed_and_never_blocked(home, s):
    with closing(sqlite3.connect(s.path, timeout=0, isolation_level=None)) as writer:
        writer.execute("SELECT * FROM session").fetchall()  # This keeps the log from being merged.
        ref = s.user("a quokka")
        writer.execute("BEGIN IMMEDIATE")
        assert home.refs("quokka") == [ref]
        with read_only(str(s.path), ["part"]) as db:
            db.execute("SELECT * FROM part").fetchone()
            writer.execute("UPDATE session SET title = 'Wombat rounds'")
            writer.execute("COMMIT")
        assert [hit["title"] for hit in home.hits("quokka")] == ["Wombat rounds"]


def test_a_copy_that_was_taken_in_use_is_read_with_its_log(home):
    s = start(home, OpenCode, root=home.path / "desktop")
    copy = home.path / "copy #1 100%"
    with closing(sqlite3.connect(s.path)) as writer:
        writer.execute("SELECT * FROM session").fetchall()
        ref = s.user("a quokka")
        shutil.copytree(s.root, copy, ignore=shutil.ignore_patterns("*-shm"))
    before = folder_content(copy)
    home.configure(agents=OTHERS, extra_roots=[copy])
    assert home.refs("quokka") == [ref]
    assert folder_content(copy) == before


def test_credentials_cannot_be_read_even_through_a_view(home, s):
    s.user("hello")
    s.insert("credential", json.dumps({"type": "text", "text": "walrus"}))
    s.execute("ALTER TABLE part RENAME TO old_part")
    columns = "id, message_id, session_id, time_created, time_updated, rowid"
    data = "(SELECT value FROM credential) AS data"
    s.execute(f"CREATE VIEW part AS SELECT {columns}, {data} FROM old_part")
    assert home.refs("walrus") == []
    with pytest.raises(OSError, match="prohibited"), read_only(str(s.path), ["part"]) as db:
        db.execute("SELECT value FROM credential")


def test_a_database_that_cannot_be_read_is_named_and_hides_nothing(home, cli, s):
    ref = s.user("a quokka")
    home.ask()
    s.path.write_bytes(b"no database" * 1000)
    assert home.refs("quokka") == [ref]
    assert str(s.path) in cli.json("status")["away"]


def test_a_subagent_belongs_to_the_session_at_the_top(home, s):
    s.user("look around")
    child = start(home, OpenCode, parent=s.id)
    grandchild = start(home, OpenCode, parent=child.id)
    grandchild.user("count the quokkas")
    ref = grandchild.say("three quokkas")
    assert home.refs("quokkas", session=s.handle) == [ref]
    assert len(home.ask()["sessions"]) == 1


def test_summaries_answers_and_refusals_have_their_true_speaker(home, s):
    s.message("user")
    s.part(type="compaction", auto=True)
    s.message("assistant", summary=True)
    s.part(type="text", text="aardvark")
    s.call("question")
    s.result('User has answered your questions: "Which?"="badger". You can now continue.')
    s.call("bash", command="rm -r zoo")
    refusal = "The user rejected permission to use it with the following feedback: dingo"
    s.result("", status="error", error=refusal)
    assert described(home, "aardvark") == [("assistant", "summary", "aardvark")]
    assert described(home, "badger") == [("user", "message", '"Which?"="badger"')]
    assert described(home, "dingo") == [("user", "message", "dingo")]
    assert skipped(home) == set()


def test_an_unknown_or_damaged_part_is_counted_and_stops_nothing(home, s):
    s.user("hello")
    s.part(type="hologram")
    s.part(type="text")
    s.execute("UPDATE part SET data = '{broken' WHERE id = ?", s.last_part)
    ref = s.user("a quokka")
    assert home.refs("quokka") == [ref]
    assert skipped(home) == {"unknown part hologram", "damaged lines"}


def test_an_undone_turn_is_marked_until_it_is_redone(home, s):
    stood = s.user("quokka by ferry")
    undone = s.user("quokka by plane")
    s.execute("UPDATE session SET revert = ?", json.dumps({"messageID": s.last_message}))
    assert rewound(home, "quokka") == {stood: False, undone: True}
    s.execute("UPDATE session SET revert = NULL")
    assert rewound(home, "quokka") == {stood: False, undone: False}


def test_what_is_forgotten_stays_out_of_a_later_fork(home, cli, s):
    ref = s.user("a quokka")
    s.say("a wombat")
    cli("forget", ref, "--yes")
    s.fork()
    assert home.refs("quokka") == [] and home.refs("wombat")


def test_a_variable_names_another_database(home, s):
    ref = s.user("a quokka")
    s.path.rename(s.path.with_name("work.sqlite"))
    assert home.found("quokka", env={**os.environ, "OPENCODE_DB": "work.sqlite"}) == [ref]
