import os
import shutil
import sys
import unicodedata

import pytest

from tests.support import Home, eventually, refs

WORD = "zyxomorph"
TRACE = WORD[2:]  # FTS5 stores a word without the start that it shares with the one before


@pytest.fixture
def s(home):
    home.configure(archive=True)
    s = home.session()
    s.user("the quokka stays")
    s.fill(0.2)
    return s


def test_a_message_goes_from_every_copy_every_server_and_every_byte(home, s, serve):
    ref = s.user(f"the {WORD} must go")
    home.log_prompt(s, f"the {WORD} must go")
    s.title(f"the {WORD} must go")
    fork = s.fork()
    servers = serve(), serve()
    eventually(lambda: refs(servers[1].history(WORD)))
    assert home.holds(TRACE)
    said = home.run("forget", ref, "--yes")
    assert "still has it" in said and "cannot bring back" in said
    assert home.holds(TRACE) == []
    for server in servers:
        assert not refs(server.history(WORD)) and "forgotten" in server.error("search_history", ref=ref)
        assert WORD not in server.history(ref=f"{fork.handle}:1-999") + server.history()
        server.close()
    s.fork()
    for _ in home.rebuilt_too():
        assert home.found(WORD) == [] and home.found("quokka") and home.holds(TRACE) == []
    shutil.rmtree(s.path.parent)
    assert home.found(WORD) == [] and home.found("quokka")


def test_a_pasted_prompt_goes_from_the_log_too(home, s):
    ref = s.user(f'see {WORD} <pasted_content id="1">a log</pasted_content>')
    home.log_prompt(s, f"see {WORD} [Pasted text #1 +9 lines]")
    home.run("forget", ref, "--yes")
    assert home.holds(TRACE) == []


def test_a_rule_follows_its_record_not_its_line(home, s):
    first, second = s.user(f"{WORD} one"), s.claude(f"{WORD} two")
    s.claude("a wombat stays")
    home.run("forget", f"{first}-{second.split(':')[1]}", "--yes")
    s.path.write_bytes(s.path.read_bytes().split(b"\n", 1)[1])
    assert home.found(WORD) == [] and home.found("wombat")


def test_a_session_stays_forgotten_with_its_subagents_and_later_lines(home, s):
    gone = home.session()
    gone.user(WORD)
    gone.title(f"About {WORD}")
    gone.subagent().claude(WORD)
    home.log_prompt(gone, WORD)
    own = gone.fork().user("only the fork has a wombat")
    home.run("forget", gone.handle, "--yes")
    gone.user(f"{WORD} again")
    for _ in home.rebuilt_too():
        assert home.found(WORD) == [] and home.found("wombat") == [own] and home.holds(TRACE) == []
        home.run("show", gone.handle, status=1)


def test_matching_reaches_everything_and_is_resolved_once(home, s):
    old = home.session()
    old.user(f"archived {WORD}")
    home.run("index")
    old.path.unlink()
    hidden = s.run("cat", "line\n" * 2000 + WORD + "\nline" * 2000)
    s.title(f"On {WORD}")
    home.memory("n", f"text\n\n{WORD}")
    home.run("save", f"saved {WORD}")
    assert "only copy" in home.run("forget", "--matching", WORD, "--yes")
    for _ in home.rebuilt_too():
        assert home.found(WORD) == [] and home.holds(TRACE) == []
        home.run("show", hidden, status=1)
    assert [s.user(f"a new {WORD}")] == home.found(WORD)


def test_a_note_stays_forgotten_when_edited_or_copied(home, s):
    path = home.memory("n", WORD)
    home.run("forget", f"{path}:1", "--yes")
    shutil.copy(path, path.with_name("copy.md"))
    home.memory("n", f"{WORD} edited")
    for _ in home.rebuilt_too():
        assert home.found(WORD) == [] and home.holds(TRACE) == []


@pytest.mark.parametrize("named_by", ["id", "ref", "nothing"])
def test_it_asks_first_and_can_be_undone(home, s, named_by):
    ref = s.user(WORD)
    assert WORD in home.run("forget", ref, stdin="n\n", status=1)
    assert "--yes" in home.run("forget", ref, status=2)
    assert home.found(WORD) == [ref]
    home.run("forget", ref, stdin="y\n")
    (rule,) = home.json("forget", "--list")["rules"]
    home.run("forget", "--undo", *{"id": [rule["id"]], "ref": [ref], "nothing": []}[named_by])
    assert home.found(WORD) == [ref]
    s.path.unlink()
    assert home.found(WORD) == [ref]


@pytest.mark.slow
def test_a_purge_that_cannot_finish_exits_2_and_is_finished_later(home, s):
    ref = s.user(WORD)
    home.run("index")
    with home.engine().index.database.connect() as reader:
        reader.execute("BEGIN")
        reader.execute("SELECT count(*) FROM history").fetchall()
        assert "not finished" in home.run("forget", ref, "--yes", status=2)
    assert home.found(WORD) == [] and home.holds(TRACE) == []


def test_an_index_elsewhere_is_purged_too(home, s):
    env = {**os.environ, "KLODMEM_DB_PATH": str(home.path / "db/other.db")}
    home.run("forget", s.user(WORD), "--yes", env=env)
    assert not [path for path in (home.path / "db").iterdir() if TRACE.encode() in path.read_bytes()]


@pytest.mark.parametrize("keep", [False, True])
def test_ignoring_a_project_with_its_worktrees(home, s, serve, keep):
    secret = home.session("secret")
    ref = secret.user(WORD)
    home.log_prompt(secret, WORD)
    home.memory("n", WORD, project="secret")
    neighbour = home.session("secret-sauce").user("a wombat")
    server = serve()
    home.run("ignore", "secret", "--yes", *["--keep"] * keep)
    assert {name[-3:] for name in home.holds(TRACE)} == ({".gz"} if keep else set())
    secret.path.unlink()
    home.session("secret/.claude/worktrees/new").user(WORD)
    assert not refs(server.history(WORD)) and not refs(server.memory(WORD))
    server.close()
    for _ in home.rebuilt_too():
        assert home.found(WORD) == [] and home.found("wombat") == [neighbour]
    assert "/code/secret" in home.run("ignore", "--list")
    home.run("ignore", "--undo", "secret")
    assert [hit["archived"] for hit in home.json("search", WORD, "--history", "--session", ref)["hits"]] == [keep]


@pytest.mark.parametrize("content", ["{", "", '{"format": 3}', '{"format": 1, "forget": [{}], "ignore": []}'])
def test_unreadable_rules_stop_everything(home, s, content):
    home.run("index")
    home.write(home.data / "rules.json", content)
    for command in (["search", "quokka"], ["index"], ["show", s.handle], ["forget", s.handle, "--yes"]):
        assert "rules.json" in home.run(*command, status=2)


posix = pytest.mark.skipif(sys.platform == "win32", reason="needs symbolic links")


def test_a_later_fork_named_after_a_forgotten_prompt(home, s):
    ref = s.user(f"the {WORD} must go")
    home.run("forget", ref, "--yes")
    s.fork().record(type="custom-title", customTitle=f"the {WORD} must go (Branch)")
    for _ in home.rebuilt_too():
        assert WORD not in home.run("sessions") and home.holds(TRACE) == []


def test_what_cannot_be_read_is_not_called_purged(home, s):
    s.user(f"the {WORD} must go")
    home.run("index")
    s.path.unlink()
    home.delete_index()
    segment = max(home.data.rglob("*.gz"))
    segment.write_bytes(segment.read_bytes()[:-10])
    assert segment.name in home.run("forget", "--matching", WORD, "--yes", status=2)
    assert home.found(WORD) == []


def test_a_second_index_goes_too(home, s):
    ref = s.user(f"the {WORD} must go")
    home.run("index")
    shutil.copy(home.index, home.data / "backup.db")
    assert "backup.db" in home.run("forget", ref, "--yes")
    assert home.holds(TRACE) == []


def test_a_forgotten_note_stays_out_when_edited_and_moved_to_another_home(home, tmp_path, monkeypatch):
    home.run("forget", home.memory("n", f"the {WORD}"), "--yes")
    home.memory("n", f"the {WORD}, edited")
    moved = Home(tmp_path / "other")
    shutil.copytree(home.claude, moved.claude)
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(moved.path))
    kept = moved.memory("m", f"another {WORD}")
    assert [hit["path"] for hit in moved.json("search", WORD)["hits"]] == [str(kept)]


def test_two_folders_with_one_slug_are_two_projects(home):
    home.configure(archive=True)
    spring, autumn = home.session(home.path / "春天"), home.session(home.path / "秋天")
    spring.user("quokka in spring")
    ref = autumn.user("quokka in autumn")
    home.run("index")
    assert home.refs("quokka", project=autumn.cwd) == [ref]
    shutil.rmtree(home.projects)
    assert "1 transcript" in home.run("ignore", spring.cwd, "--yes")
    for _ in home.rebuilt_too():
        assert home.found("quokka") == [ref] and not home.holds("in spring")


@posix
def test_a_folder_is_ignored_however_it_is_spelt(home):
    (real := home.path / "café").mkdir()
    (home.path / "link").symlink_to(real)
    for folder in (real, unicodedata.normalize("NFD", str(real)), "/mnt/c/Work/Shop", "/mnt/c/work/shop"):
        home.session(folder).user("quokka")
    home.run("ignore", home.path / "link", "--yes")
    assert len(home.hits("quokka", group="none")) == 2
    home.run("ignore", "/mnt/c/Work/Shop", "--yes")
    assert home.found("quokka") == []


def test_sub_folders_go_and_the_preview_shows_them(home):
    inner = home.session(home.path / "client" / "api")
    inner.user("quokka inside")
    beside = home.session(home.path / "client-two").user("quokka beside")
    assert f"{inner.cwd}: 1 session" in home.run("ignore", "~/client", "--yes")
    assert home.found("quokka") == [beside]
    assert "matches nothing" in home.run("ignore", "~/nowhere", "--yes")
