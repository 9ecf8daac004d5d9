import json
import os
import shutil
from datetime import timedelta
from functools import partial
from pathlib import Path

import pytest

from klodmem._text.keys import key, to_hex
from tests.support import Home, eventually, refs

WORD = "zyxomorph"
TRACE = WORD[2:]  # FTS5 stores a word without the start that it shares with the one before


def enqueue(session, text, operation="enqueue"):
    record = {
        "type": "queue-operation",
        "operation": operation,
        "content": text,
        "sessionId": session.id,
    }
    return session.raw(
        json.dumps(record | {"timestamp": session.clock.isoformat()}).encode() + b"\n"
    )


def line_about(said, session):
    (line,) = [line for line in said.splitlines() if line.startswith(f"  {session.handle} ")]
    return line


@pytest.mark.slow
def test_running_servers_obey_at_once(home, s, serve):
    ref = s.user(f"the {WORD} must go")
    fork = s.fork()
    servers = serve(), serve()
    eventually(lambda: refs(servers[1].history(WORD)))
    home.run("forget", ref, "--yes")
    assert home.holds(TRACE) == []
    for server in servers:
        assert not refs(server.history(WORD)) and "forgotten" in server.error(
            "search_history", ref=ref
        )
        assert WORD not in server.history(ref=f"{fork.handle}:1-999") + server.history()


def test_a_message_goes_from_every_copy_and_every_byte(home, cli, s, clean_up):
    ref = s.user(f"the {WORD} must go")
    home.log_prompt(s, f"the {WORD} must go")
    s.title(f"the {WORD} must go")
    fork = s.fork()
    cli("index")
    assert home.holds(TRACE)
    said = cli("forget", ref, "--yes")
    assert all(str(path) in said for path in (s.path, fork.path, home.claude / "history.jsonl"))
    assert "only copy" not in said and WORD not in said and home.holds(TRACE) == []
    later = s.fork()
    for _ in home.rebuilt_too():
        assert cli.found(WORD) == [] and cli.found("quokka") and home.holds(TRACE) == []
    clean_up(s, fork, later)
    assert cli.found(WORD) == [] and cli.found("quokka")


@pytest.mark.parametrize("table", ["history", "tools", "memory"])
def test_no_word_lingers_in_any_table(home, cli, s, table):
    s.fill(0.05)
    s.run("ls", "many files")
    home.memory("other", "a wombat")
    write = {
        "history": s.claude,
        "tools": partial(s.run, "ls"),
        "memory": partial(home.memory, "n"),
    }
    ref = write[table](f"the {WORD}")
    cli("index")
    assert "index.db" in home.holds(TRACE)
    cli("forget", ref, "--yes")
    assert home.holds(TRACE) == []


def test_a_pasted_prompt_goes_from_the_log_too(home, cli, s):
    ref = s.user(f'see {WORD} <pasted_content id="1">a log</pasted_content>')
    home.log_prompt(s, f"see {WORD} [Pasted text #1 +9 lines]")
    s.user("a wombat [and more]")
    home.log_prompt(s, "a wombat [and more]")
    cli("forget", ref, "--yes")
    assert home.holds(TRACE) == []
    s.path.unlink()
    shutil.rmtree(home.archive)
    assert cli.found("wombat")


def test_a_rule_follows_its_record_not_its_line(cli, s):
    first, second = s.user(f"{WORD} one"), s.claude(f"{WORD} two")
    s.claude("a wombat stays")
    cli("forget", f"{first}-{second.split(':')[1]}", "--yes")
    s.path.write_bytes(s.path.read_bytes().split(b"\n", 1)[1])
    assert cli.found(WORD) == [] and cli.found("wombat")


def test_a_rule_follows_a_prompt_out_of_the_queue_and_into_forks(home, cli, s):
    ref = enqueue(s, f"first the {WORD}\nthen lunch")
    cli("forget", ref, "--yes")
    s.fork()
    assert cli.found(WORD) == []
    enqueue(s, "", "dequeue")
    s.clock += timedelta(hours=2)
    s.user(f"first the {WORD}\nthen lunch\nand one more thing")
    s.fork()
    for _ in home.rebuilt_too():
        assert cli.found(WORD) == [] and home.holds(TRACE) == []
    elsewhere = home.session("other").user(f"first the {WORD}")
    assert cli.found(WORD) == [elsewhere]


def test_a_logged_prompt_stays_forgotten_when_its_transcript_is_restored(home, cli):
    old = home.session()
    old.user(f"the {WORD} must go")
    home.log_prompt(old, f"the {WORD} must go")
    backup = old.path.rename(home.path / "backup")
    (ref,) = cli.found(WORD)
    cli("forget", ref, "--yes")
    backup.rename(old.path)
    assert cli.found(WORD) == [] and home.holds(TRACE) == []


def test_a_session_stays_forgotten_with_its_subagents_and_later_lines(home, cli, s):
    gone = home.session()
    gone.user(WORD)
    gone.title(f"About {WORD}")
    gone.subagent().claude(WORD)
    home.log_prompt(gone, WORD)
    own = gone.fork().user("only the fork has a wombat")
    cli("forget", gone.handle, "--yes")
    gone.user(f"{WORD} again")
    gone.subagent().claude(f"{WORD} again")
    for _ in home.rebuilt_too():
        assert cli.found(WORD) == [] and cli.found("wombat") == [own] and home.holds(TRACE) == []
        cli("show", gone.handle, status=1)


def test_a_session_takes_nothing_that_another_only_happens_to_share(home, cli):
    gone, other = home.session(), home.session(days=0.01)
    for session in (gone, other):
        session.user(f"this is {session.handle}")
        session.title("Fix the flaky test")
        home.log_prompt(session, "carry on with the flaky test")
    enqueue(gone, "go on")
    kept = other.user("go on")
    assert other.handle not in cli("forget", gone.handle, "--yes")
    for _ in home.rebuilt_too():
        assert [each["title"] for each in cli.json("sessions")["sessions"]] == [
            "Fix the flaky test"
        ]
        assert cli.found("go on") == [kept]


def test_a_sessions_queued_prompt_stays_out_of_a_later_fork(home, cli):
    gone = home.session()
    gone.user("a first prompt")
    enqueue(gone, WORD)
    cli("forget", gone.handle, "--yes")
    gone.fork()
    assert cli.found(WORD) == [] and home.holds(TRACE) == []


def test_an_earlier_release_named_a_subagent_by_its_own_id(home, cli, s):
    (agent := s.subagent()).claude(WORD)
    rule = {
        "id": "1",
        "made": "",
        "what": "",
        "keys": [],
        "sessions": [agent.path.stem.removeprefix("agent-")],
    }
    home.write(home.data / "rules.json", json.dumps({"format": 2, "forget": [rule], "ignore": []}))
    assert cli.found(WORD) == [] and cli.found("quokka")


def test_an_earlier_release_knew_a_queued_prompt_by_its_tidied_text(home, cli, s):
    enqueue(s, f" \x1b[1m{WORD} cafe\u0301")
    queued = key("queued", str(int(s.clock.timestamp() * 1000)), f"{WORD} café")
    rule = {"id": "1", "made": "", "what": "", "keys": [to_hex(queued)], "sessions": []}
    home.write(home.data / "rules.json", json.dumps({"format": 2, "forget": [rule], "ignore": []}))
    assert cli.found("quokka") and home.holds(TRACE) == []


def test_a_subagent_goes_alone(home, cli, s):
    agent = s.subagent()
    agent.claude(WORD)
    twin = home.session("other").subagent()
    twin.path = twin.path.rename(twin.path.with_name(agent.path.name))
    twin.claude("a wombat")
    cli("forget", cli.found(WORD)[0].partition(":")[0], "--yes")
    assert home.holds(TRACE) == [] and cli.found("quokka") and cli.found("wombat")


def test_the_preview_names_a_parent_of_which_only_the_archive_is_left(home, cli, s, clean_up):
    parent = home.session()
    parent.user(f"the {WORD} plan")
    fork = parent.fork()
    parent.claude("a wombat of its own")
    clean_up(parent)
    said = cli("forget", fork.handle, stdin="n\n", status=1)
    assert "only copy" in line_about(said, parent) and "only copy" not in line_about(said, fork)
    assert s.handle not in said
    sessions = cli.json("forget", fork.handle, "--yes")["sessions"]
    assert {each["session"]: each["only_copy"] for each in sessions} == {
        parent.id: True,
        fork.id: False,
    }
    assert home.holds(TRACE) == [] and cli.found("wombat")


def test_a_later_fork_named_after_a_forgotten_prompt(home, cli, s):
    cli("forget", s.user(f"the {WORD} must go"), "--yes")
    s.fork().record(type="custom-title", customTitle=f"the {WORD} must (Branch)")
    for _ in home.rebuilt_too():
        assert WORD not in cli("sessions") and home.holds(TRACE) == []


def test_a_note_stays_forgotten_when_edited_or_copied(home, cli, s):
    path = home.memory("n", WORD)
    index = home.memory_file("MEMORY.md", "- [Other](other.md)\n- [N](n.md) — what it is about\n")
    said = cli("forget", f"{path}:1", "--yes")
    assert f"{index}:2" in said and f"{index}:1" not in said
    shutil.copy(path, path.with_name("copy.md"))
    home.memory("n", f"{WORD} edited")
    for _ in home.rebuilt_too():
        assert cli.found(WORD) == [] and home.holds(TRACE) == []


def test_a_note_takes_the_calls_that_carried_it(home, cli, s):
    path = home.memory("n", f"the {WORD}")
    below_home = path.relative_to(home.path).as_posix()

    def carry():
        s.call("Write", file_path=str(path), content=f"the {WORD}")
        s.result("File created")
        for file in (str(path), f"/home/elsewhere/{below_home}"):
            s.call("Read", file_path=file)
            s.result(f"1 the {WORD}")
        for command in (f"cat ~/{below_home}", f'head "$HOME/{below_home}"'):
            s.run(command, f"the {WORD}")

    carry()
    s.call(
        "Write",
        file_path=str(home.memory("n", f"the {WORD}", project="twin")),
        content=f"the {WORD}",
    )
    s.call("Read", file_path="/code/app/docs/n.md")
    kept = s.result("a wombat")
    said = cli("forget", path, "--yes")
    assert "11 messages" in line_about(said, s) and str(s.path) in said
    carry()
    for _ in home.rebuilt_too():
        assert cli.found(WORD) == [] and home.holds(TRACE) == [] and cli.found("wombat") == [kept]


def test_a_note_takes_the_calls_that_do_not_name_its_path(home, cli, s):
    line = f"the {WORD} is worth a line of its own"
    common = "run the wombat suite before each commit"
    path = home.memory("n", f"{line}\n{common}\nand a third line that is long")
    s.run(f"cat {path.parent}/*", f"another note\n{path.read_text()}")
    s.run(f"grep -r {WORD} {path.parent}", f"n.md:{line}")
    kept = s.run("cat README.md", common)
    cli("forget", path, "--yes")
    s.call("Grep", pattern="worth", path=str(path))
    s.result(line)
    for _ in home.rebuilt_too():
        assert cli.found(WORD) == [] and home.holds(TRACE) == [] and cli.found("wombat") == [kept]


def test_a_rule_of_an_earlier_release_takes_no_calls(home, cli, s):
    path = home.memory("n", WORD)
    ref = s.call("Write", file_path=str(path), content=WORD)
    rule = {"id": "1", "keys": [to_hex(key("path", str(path)))], "sessions": []}
    home.write(home.data / "rules.json", json.dumps({"format": 2, "forget": [rule], "ignore": []}))
    assert cli.found(WORD) == [ref]


@pytest.mark.parametrize("release", ["1", "2"])
def test_stored_rules_are_the_same_after_a_new_one_is_added(home, cli, s, release):
    home.write(
        home.data / "rules.json",
        (Path(__file__).parents[1] / "stored" / release / "rules.json").read_bytes(),
    )
    before = home.engine().policy.rules
    home.session("ignored").user(WORD)
    inner = home.session("ignored/web").user(WORD)
    cli("forget", "--matching", "wombat", "--yes")
    assert before.digests < home.engine().policy.rules.digests
    assert (
        cli.found(WORD) == {"1": [inner], "2": []}[release]
    )  # the first release's rules took no sub-folders


def test_a_forgotten_note_stays_out_when_edited_and_moved_to_another_home(
    home, cli, tmp_path, monkeypatch
):
    cli("forget", home.memory("n", f"the {WORD}"), "--yes")
    home.memory("n", f"the {WORD}, edited")
    moved = Home(tmp_path / "other")
    shutil.copytree(home.claude, moved.claude)
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(moved.path))
    kept = moved.memory("m", f"another {WORD}")
    assert [hit["path"] for hit in cli.json("search", WORD)["hits"]] == [str(kept)]


def test_a_forgotten_saved_note_is_deleted_and_saving_it_again_is_no_false_success(home, cli):
    path = cli.json("save", f"the {WORD}")["path"]
    assert "only copy" in cli("forget", path, "--yes")
    assert home.holds(TRACE) == []
    said = cli("save", f"the {WORD}", status=(0, 2))
    assert bool(cli.found(WORD)) == said.startswith("Saved")


@pytest.mark.parametrize("named_by", ["id", "ref", "nothing"])
def test_it_asks_first_and_can_be_undone(cli, s, clean_up, named_by):
    ref = s.user(WORD)
    assert WORD in cli("forget", ref, stdin="n\n", status=1)
    assert "--yes" in cli("forget", ref, status=2)
    assert cli.found(WORD) == [ref]
    cli("forget", ref, stdin="y\n")
    (rule,) = cli.json("forget", "--list")["rules"]
    cli("forget", "--undo", *{"id": [rule["id"]], "ref": [ref], "nothing": []}[named_by])
    assert cli.found(WORD) == [ref]
    clean_up(s)
    assert cli.found(WORD) == [ref]


@pytest.mark.parametrize("command", [["index"], ["archive", "check"]])
@pytest.mark.parametrize("is_live", [False, True])
def test_a_restored_backup_is_purged_again(home, cli, s, clean_up, command, is_live):
    ref = s.user(f"the {WORD} must go")
    whole = home.session()
    whole.user(f"all of this {WORD}")
    clean_up(whole, *[s] * (not is_live))
    shutil.copytree(home.archive, home.path / "backup")
    cli("forget", ref, "--yes")
    cli("forget", whole.handle, "--yes")
    shutil.copytree(home.path / "backup", home.archive, dirs_exist_ok=True)
    assert home.holds(TRACE)
    cli(*command)
    assert home.holds(TRACE) == [] and cli.found("quokka")


def test_the_rules_of_an_extra_root_hold(home, cli, s, monkeypatch):
    root = home.path / "desktop"
    ref = home.session(root=root).user(WORD)
    home.configure(extra_roots=[root])
    assert cli.found(WORD) == [ref]
    with monkeypatch.context() as desktop:
        desktop.setenv("CLAUDE_CONFIG_DIR", str(root))
        cli("forget", ref, "--yes")
    for _ in home.rebuilt_too():
        assert cli.found(WORD) == [] and home.holds(TRACE) == []
    assert "where it was made" in cli("forget", "--undo", status=2)


def test_a_sync_conflict_loses_no_rule(home, cli, s):
    rules = home.data / "rules.json"
    cli("forget", s.user("a wombat"), "--yes")
    stale = rules.read_bytes()
    ref = s.user(WORD)
    cli("forget", ref, "--yes")
    rules.rename(home.data / "rules.sync-conflict-20260303-1.json")
    rules.write_bytes(stale)
    assert cli.found(WORD) == cli.found("wombat") == []
    cli("forget", "--undo", ref)
    assert cli.found(WORD) == [ref] and cli.found("wombat") == []


@pytest.mark.slow
def test_a_purge_that_cannot_finish_exits_2_and_is_finished_later(home, s):
    ref = s.user(WORD)
    home.run("index")
    with home.engine().index.database.connect() as reader:
        reader.execute("BEGIN")
        reader.execute("SELECT count(*) FROM history").fetchall()
        assert "not finished" in home.run("forget", ref, "--yes", status=2)
    assert home.found(WORD) == [] and home.holds(TRACE) == []


def test_an_index_elsewhere_is_purged_too(home, cli, s, monkeypatch):
    monkeypatch.setenv("KLODMEM_DB_PATH", str(home.path / "db" / "other.db"))
    cli("forget", s.user(WORD), "--yes")
    assert not [
        path for path in (home.path / "db").iterdir() if TRACE.encode() in path.read_bytes()
    ]


def test_a_second_index_goes_too(home, cli, s):
    ref = s.user(f"the {WORD} must go")
    cli("index")
    shutil.copy(home.index, home.data / "backup.db")
    assert "backup.db" in cli("forget", ref, "--yes")
    assert home.holds(TRACE) == []


@pytest.mark.parametrize(
    "content",
    ["{", "", '{"format": 4}', '{"format": 5}', '{"format": 1, "forget": [{}], "ignore": []}'],
)
def test_unreadable_rules_stop_everything(home, cli, s, content):
    cli("index")
    home.write(home.data / "rules.json", content)
    for command in (
        ["search", "quokka"],
        ["index"],
        ["show", s.handle],
        ["forget", s.handle, "--yes"],
    ):
        assert "rules.json" in cli(*command, status=2)


def test_what_cannot_be_read_is_not_called_purged(home, cli, s, clean_up):
    s.user(f"the {WORD} must go")
    clean_up(s)
    home.delete_index()
    segment = min(home.archive.rglob("*.gz"))
    segment.write_bytes(segment.read_bytes()[:-10])
    stray = home.write(segment.with_name("unpacked.jsonl"), WORD)
    said = cli("forget", "--matching", WORD, "--yes", status=2)
    assert str(segment) in said and str(stray) in said and "It is gone" not in said, said
    assert cli.found(WORD) == []
    os.remove(segment)
    os.remove(stray)
    cli("forget", "--matching", WORD, "--yes")
