"""What leaves an agent's files stays searchable after a clean-up, and is otherwise hidden."""

import json
import shutil
import time
from datetime import timedelta

import pytest

from tests.sources import agents


def set_clean_up(home, days, name="settings.json"):
    home.write(home.claude / name, json.dumps({"cleanupPeriodDays": days}))


def seen(home, *, days=0, root=None):
    """Return a session of some age that klodmem has read, beside one that stays, and its ref."""
    home.session(root=root).user("hello")
    s = home.session(root=root)
    ref = s.user("the quokka")
    s.age(days)
    assert home.refs("quokka") == [ref]
    return s, ref


def assert_hidden_until_restored(home, cli, word, refs):
    for _ in home.rebuilt_too():
        assert home.refs(word, group="none") == []
    cli("archive", "restore")
    for _ in home.rebuilt_too():
        assert sorted(home.refs(word, group="none")) == sorted(refs)


@pytest.mark.parametrize(("setting", "days"), [(None, 30), (None, 29.5), (30, 31), (99999, 31)])
def test_what_is_old_enough_for_a_clean_up_stays_searchable(home, setting, days):
    set_clean_up(home, setting)
    s, ref = seen(home, days=days)
    s.path.unlink()
    for _ in home.rebuilt_too():
        assert [(hit["ref"], hit["archived"]) for hit in home.hits("quokka")] == [(ref, True)]


@pytest.mark.parametrize("days", [0, 28])
@pytest.mark.parametrize("is_index_lost_first", [False, True])
def test_what_goes_earlier_is_hidden_with_its_logged_prompts(home, cli, days, is_index_lost_first):
    s, ref = seen(home, days=days)
    home.log_prompt(s, "the quokka")
    if is_index_lost_first:
        home.delete_index()
    s.path.unlink()
    assert_hidden_until_restored(home, cli, "quokka", [ref])


def test_being_hidden_outlasts_the_clean_up_period(home, monkeypatch):
    s, _ = seen(home)
    s.path.unlink()
    home.ask()
    later = time.time() + 60 * 86400
    monkeypatch.setattr(time, "time", lambda: later)
    home.delete_index()
    assert home.refs("quokka") == []


def test_what_is_hidden_is_named_wherever_it_might_be_missed(home, cli):
    s, ref = seen(home)
    s.title("Marsupials")
    assert "hidden" not in home.reply("wombat") + cli("status")
    s.path.unlink()
    replies = [
        home.reply("quokka"),
        cli("search", "quokka", status=1),
        cli("show", ref, status=1),
        cli("status"),
        cli("doctor", status=(0, 1)),
    ]
    for reply in map(str.split, replies):
        assert "1 session is hidden" in " ".join(reply)
        assert "klodmem archive restore" in " ".join(reply)
    assert "hidden" not in home.reply("hello")
    listed = cli("archive", "restore", "--list")
    assert s.handle in listed and "Marsupials" in listed and home.refs("quokka") == []


def test_one_session_is_restored_by_its_ref(home, cli):
    first, ref = seen(home)
    second = home.session()
    second.user("another quokka")
    home.ask()
    first.path.unlink()
    second.path.unlink()
    assert "is not hidden" in cli("archive", "restore", "ffffffff", status=1)
    cli("archive", "restore", ref)
    assert home.refs("quokka") == [ref]


def test_a_session_shows_again_when_it_returns_and_hides_when_it_goes_again(home, cli):
    s, ref = seen(home)
    for _ in range(2):
        aside = s.path.rename(home.path / "aside")
        assert_hidden_until_restored(home, cli, "quokka", [ref])
        aside.rename(s.path)
        assert [(hit["ref"], hit["archived"]) for hit in home.hits("quokka")] == [(ref, False)]


def test_forget_vanished_destroys_what_is_hidden_and_nothing_else(home, cli, clean_up):
    s, _ = seen(home)
    home.log_prompt(s, "the quokka")
    old, edited = home.session(), home.session()
    kept = [old.user("an old wombat"), edited.user("a live wombat")]
    before = edited.path.read_bytes()
    edited.claude("a removed quokka")
    clean_up(old)
    backup = shutil.copytree(home.archive, home.path / "backup")
    s.path.unlink()
    edited.path.write_bytes(before)
    preview = cli("forget", "--vanished", stdin="n\n", status=1)
    assert s.handle in preview and edited.handle in preview and old.handle not in preview
    cli("forget", "--vanished", "--yes")
    assert home.holds("quokka") == []
    shutil.copytree(backup, home.archive, dirs_exist_ok=True)
    for _ in home.rebuilt_too():
        assert sorted(home.refs("wombat")) == sorted(kept) and home.holds("quokka") == []
        assert "hidden" not in cli("status")


@pytest.mark.parametrize("line", [0, 1, 2])
def test_a_line_that_is_removed_by_hand_is_hidden(home, cli, line):
    s = home.session()
    words = ["quokka", "wombat", "numbat"]
    for word in words:
        s.user(f"the {word}")
    home.ask()
    lines = s.path.read_bytes().splitlines(keepends=True)
    del lines[line]
    s.path.write_bytes(b"".join(lines))
    assert [word for word in words if not home.refs(word)] == [words[line]]
    s.user("a later bilby")
    home.delete_index()
    assert home.refs(words[line]) == []
    cli("archive", "restore")
    for word in [*words, "bilby"]:
        (ref,) = home.refs(word)
        assert word in home.reply(ref=ref)


@pytest.mark.parametrize("removed", ["projects", "."])
def test_a_reset_of_the_agents_folder_loses_nothing(home, cli, removed):
    _, ref = seen(home)
    cli("forget", home.session().user("a forgotten quokka"), "--yes")
    shutil.rmtree(home.claude / removed)
    assert_hidden_until_restored(home, cli, "quokka", [ref])


def test_saved_notes_and_rules_come_back_after_a_reset(home, cli):
    cli("save", "a saved dunnart")
    s = home.session()
    cli("forget", s.user("a forgotten quokka"), "--yes")
    transcript = s.path.read_bytes()
    shutil.rmtree(home.claude)
    home.write(s.path, transcript)
    assert cli.found("quokka") == []
    cli("archive", "restore", "--notes")
    assert cli.found("dunnart")


def test_a_session_that_its_agent_marks_as_deleted_is_hidden(home, cli):
    s, ref = seen(home, days=40)
    home.log_prompt(s, "the quokka")
    home.write(s.path.with_name(f"{s.id}.desktop-released.json"), json.dumps({"reason": "delete"}))
    assert home.refs("quokka") == []
    s.path.unlink()
    assert_hidden_until_restored(home, cli, "quokka", [ref])


@pytest.mark.parametrize(
    ("name", "days"), [("settings.json", 29), ("settings.json", 7), ("remote-settings.json", 90)]
)
def test_nothing_is_archived_where_someone_wants_it_deleted(home, name, days):
    set_clean_up(home, days, name)
    s, _ = seen(home, days=100)
    s.path.unlink()
    assert home.refs("quokka") == [] and not home.archive.exists()


def test_what_was_archived_under_true_is_never_hidden_by_the_default(home):
    s, ref = seen(home)
    home.configure(archive=True)
    home.ask()
    home.configure()
    s.user("more")
    home.ask()
    s.path.unlink()
    for _ in home.rebuilt_too():
        assert home.refs("quokka") == [ref]


def test_deleting_one_of_two_copies_hides_nothing(home):
    s, ref = seen(home)
    copy = home.write(s.path.with_suffix(".sync-conflict-1.jsonl"), s.path.read_bytes())
    home.ask()
    copy.unlink()
    assert home.refs("quokka") == [ref] and "hidden" not in home.reply("wombat")


def test_a_move_hides_nothing_and_leaves_one_copy(home):
    s, ref = seen(home)
    (home.projects / "-worktree").mkdir()
    s.path.rename(home.projects / "-worktree" / s.path.name)
    assert home.refs("quokka") == [ref] and "hidden" not in home.reply("wombat")
    assert len(home.archived(s)) == 1


def test_what_a_move_loses_is_hidden_even_if_nothing_arrives(home, cli):
    s, ref = seen(home)
    home.write(home.projects / "-worktree" / s.path.name, "")
    s.path.unlink()
    assert_hidden_until_restored(home, cli, "quokka", [ref])


def test_a_move_leaves_only_the_displaced_messages_behind(home, cli):
    s, _ = seen(home)
    backup = s.path.read_bytes()
    s.user("a wombat")
    assert home.refs("wombat")
    s.path.write_bytes(backup)
    s.user("a numbat in its place")
    assert home.refs("numbat")
    (home.projects / "-worktree").mkdir()
    moved = s.path.rename(home.projects / "-worktree" / s.path.name)
    cli("archive", "restore")
    moved.unlink()
    for _ in home.rebuilt_too():
        assert home.refs("wombat") and not home.refs("quokka")


@pytest.mark.parametrize("leaves_the_settings", [False, True])
def test_a_root_that_is_not_mounted_has_not_vanished(home, leaves_the_settings):
    home.configure(extra_roots=["~/other"])
    _, ref = seen(home, root=home.path / "other")
    shutil.rmtree(home.path / "other")
    if leaves_the_settings:
        home.configure()
        assert home.refs("quokka") == []
        home.configure(extra_roots=["~/other"])
    for _ in home.rebuilt_too():
        assert home.refs("quokka") == [ref]


@pytest.mark.parametrize("is_subagent_gone_first", [False, True])
def test_a_subagent_is_hidden_with_its_session(home, cli, is_subagent_gone_first):
    s, _ = seen(home)
    subagent = s.subagent()
    subagent.claude("a wombat")
    subagent.age(40)
    refs = home.refs("wombat")
    subagent.path.unlink()
    if is_subagent_gone_first:
        assert home.refs("wombat") == refs
    s.path.unlink()
    assert_hidden_until_restored(home, cli, "wombat", refs)


def test_prompts_that_the_archive_missed_are_found_in_the_log(home):
    s, ref = seen(home, days=40)
    home.log_prompt(s, "the quokka")
    s.clock += timedelta(hours=1)
    home.log_prompt(s, "a later wombat")
    home.ask()
    s.path.unlink()
    for _ in home.rebuilt_too():
        (later,) = home.refs("wombat")
        assert "a later wombat" in home.reply(ref=later) and home.refs("quokka") == [ref]


@pytest.mark.parametrize("dialect", [agents.Codex, agents.Copilot, agents.Pi])
def test_a_session_of_an_agent_with_no_clean_up_is_hidden_at_any_age(home, cli, dialect):
    s = agents.start(home, dialect)
    ref = s.user("the quokka")
    s.age(90)
    assert home.refs("quokka") == [ref]
    s.path.unlink()
    assert_hidden_until_restored(home, cli, "quokka", [ref])


def test_a_thread_that_codex_archives_and_compresses_stays_searchable(home):
    s = agents.start(home, agents.Codex)
    ref = s.user("the quokka")
    home.ask()
    s.path.unlink()
    home.write(f".codex/archived_sessions/{s.path.name}.zst", b"\x28\xb5\x2f\xfd compressed")
    for _ in home.rebuilt_too():
        assert home.refs("quokka") == [ref]


def test_a_deleted_note_is_hidden_until_it_is_asked_for(home, cli):
    path = home.memory("n", "the quokka")
    assert home.notes("quokka") == ["n"]
    path.unlink()
    assert "1 deleted note" in cli("archive", "restore") and home.notes("quokka") == []
    cli("archive", "restore", path)
    (ref,) = cli.found("quokka")
    assert "the quokka" in cli("show", ref) and not path.exists()


def test_a_deleted_note_is_named_and_can_be_put_back_whole(home, cli):
    path = home.memory("n", "the quokka")
    written = path.read_text()
    home.ask()
    path.unlink()
    for said in (cli("memory", status=1), cli("search", "quokka", status=1), cli("status")):
        assert "archive restore --notes" in said
    assert "show --raw" in cli("archive", "restore", "--notes")
    assert cli("show", "--raw", "n") == written and "--notes" not in cli("status")


@pytest.mark.parametrize("next_command", [["index"], ["agents", "on", "codex"]])
def test_a_reset_does_not_turn_the_archive_back_on(home, cli, next_command):
    cli("archive", "off")
    shutil.rmtree(home.claude)
    home.session().user("a quokka")
    cli(*next_command)
    assert cli.found("quokka") and not home.archive.exists()
    cli("archive", "default")
    (home.data / "config.toml").unlink()
    assert cli.found("quokka") and "it keeps every session" in cli("status")


def test_lost_rules_are_listed_from_the_archives_copy(home, cli):
    cli("forget", home.session().user("a quokka"), "--yes")
    cli("ignore", "/code/nda", "--yes")
    (home.data / "rules.json").unlink()
    assert "1 message" in cli("forget", "--list") and "/code/nda" in cli("ignore", "--list")
