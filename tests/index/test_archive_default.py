"""With no setting, the archive keeps what the clean-up removes, and follows a deletion on purpose."""

import json
import shutil
from datetime import timedelta

import pytest

from tests.sources import agents


def set_clean_up(home, days, name="settings.json"):
    home.write(home.claude / name, json.dumps({"cleanupPeriodDays": days}))


def seen(home, *, days=0, root=None):
    """A session of some age that klodmem has read, beside one that stays."""
    home.session(root=root).user("hello")
    s = home.session(root=root)
    ref = s.user("the quokka")
    s.age(days)
    assert home.refs("quokka") == [ref]
    return s, ref


@pytest.mark.parametrize(("setting", "days"), [(None, 30), (None, 29.5), (90, 91)])
def test_what_the_clean_up_removes_is_kept(home, setting, days):
    set_clean_up(home, setting)
    s, ref = seen(home, days=days)
    s.path.unlink()
    for _ in home.rebuilt_too():
        assert [(hit["ref"], hit["archived"]) for hit in home.hits("quokka")] == [(ref, True)]


@pytest.mark.parametrize(("setting", "days"), [(None, 0), (None, 28), (90, 60)])
def test_what_is_deleted_earlier_leaves_no_byte(home, setting, days):
    set_clean_up(home, setting)
    s, _ = seen(home, days=days)
    s.path.unlink()
    assert home.refs("quokka") == [] and not home.holds("quokka")


def test_a_longer_period_chosen_after_the_loss_does_not_make_it_a_deletion(home):
    s, ref = seen(home, days=40)
    s.path.unlink()
    set_clean_up(home, 365)
    assert home.refs("quokka") == [ref]


@pytest.mark.parametrize(
    ("name", "days"), [("settings.json", 29), ("settings.json", 7), ("remote-settings.json", 90)]
)
def test_nothing_is_archived_where_someone_chose_the_period(home, name, days):
    set_clean_up(home, days, name)
    s, _ = seen(home, days=100)
    s.path.unlink()
    assert home.refs("quokka") == [] and not (home.data / "archive").exists()


def test_what_was_archived_under_true_is_never_dropped_by_the_default(home):
    s, ref = seen(home)
    home.configure(archive=True)
    home.ask()
    home.configure()
    s.user("more")
    home.ask()
    s.path.unlink()
    for _ in home.rebuilt_too():
        assert home.refs("quokka") == [ref]


def test_a_deletion_that_was_not_seen_drops_nothing(home):
    s, ref = seen(home)
    home.delete_index()
    s.path.unlink()
    assert home.refs("quokka") == [ref]


def test_what_was_set_aside_goes_with_its_session(home):
    s, _ = seen(home)
    s.path.write_bytes(b"")
    s.user("a wombat")
    assert home.refs("wombat") and home.refs("quokka")
    s.path.unlink()
    assert home.refs("quokka") == [] and not home.holds("quokka")


def test_deleting_one_of_two_copies_drops_nothing(home):
    s, _ = seen(home)
    s.path.write_bytes(b"")
    s.user("a wombat")
    copy = home.write(s.path.with_suffix(".sync-conflict-1.jsonl"), s.path.read_bytes())
    home.ask()
    copy.unlink()
    assert home.refs("quokka") and home.refs("wombat")


def test_a_move_is_no_deletion(home):
    s, _ = seen(home)
    s.path.write_bytes(b"")
    s.user("a wombat")
    home.ask()
    (home.projects / "-worktree").mkdir()
    s.path.rename(home.projects / "-worktree" / s.path.name)
    assert home.refs("quokka") and home.refs("wombat")


@pytest.mark.parametrize("leaves_the_settings", [False, True])
def test_a_root_that_goes_away_is_no_deletion(home, leaves_the_settings):
    home.configure(extra_roots=["~/other"])
    _, ref = seen(home, root=home.path / "other")
    shutil.rmtree(home.path / "other")
    if leaves_the_settings:
        home.configure()
        assert home.refs("quokka") == []
        home.configure(extra_roots=["~/other"])
    for _ in home.rebuilt_too():
        assert home.refs("quokka") == [ref]


@pytest.mark.parametrize(("own_days", "subagents_days", "is_kept"), [(0, 40, False), (40, 0, True)])
def test_a_subagent_goes_or_stays_with_its_session(home, own_days, subagents_days, is_kept):
    s, _ = seen(home, days=own_days)
    subagent = s.subagent()
    subagent.claude("a wombat")
    subagent.age(subagents_days)
    home.ask()
    s.path.unlink()
    subagent.path.unlink()
    assert bool(home.refs("wombat")) == is_kept


def test_a_subagent_that_was_cleaned_up_goes_when_its_session_is_deleted(home):
    s, _ = seen(home)
    subagent = s.subagent()
    subagent.claude("a wombat")
    subagent.age(40)
    home.ask()
    subagent.path.unlink()
    assert home.refs("wombat")
    s.path.unlink()
    assert home.refs("wombat") == [] and not home.holds("wombat")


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


@pytest.mark.parametrize("is_cleaned_up", [False, True])
def test_a_value_that_turns_out_to_be_secret_leaves_the_archive_and_the_index(home, is_cleaned_up):
    old = home.session()
    old.user("try plum7Harbor for the quokka")
    old.title("About plum7Harbor")
    old.age(40)
    home.memory(
        "n", "# plum7Harbor\n\n## Deeper\n\nit is plum7Harbor", description="plum7Harbor again"
    )
    assert home.refs("plum7Harbor") and home.holds("plum7Harbor")
    if is_cleaned_up:
        old.path.unlink()
        home.ask()
    s = home.session()
    s.run("export DB_PASSWORD=plum7Harbor", "")
    home.ask()
    s.claude("plum7Harbor worked")
    for _ in home.rebuilt_too():
        assert home.refs("quokka") and home.refs("worked") and home.notes("again")
        assert not home.holds("plum7Harbor")


@pytest.mark.parametrize("dialect", [agents.Codex, agents.Copilot, agents.Pi])
def test_another_agents_session_leaves_when_it_is_deleted(home, dialect):
    agents.start(home, dialect).user("hello")
    s = agents.start(home, dialect)
    s.user("the quokka")
    s.age(90)
    assert home.refs("quokka") and len(list(home.data.rglob("*.gz"))) == 2
    s.path.unlink()
    assert home.refs("quokka") == [] and not home.holds("quokka")


@pytest.mark.parametrize(("period", "project", "days"), [(365, "chooser", 31), (7, "other", 8)])
def test_a_clean_up_that_ran_under_another_projects_period_is_no_deletion(
    home, period, project, days
):
    home.write("chooser/.claude/settings.json", json.dumps({"cleanupPeriodDays": period}))
    home.session(home.path / "chooser").user("hello")
    s = home.session(home.path / project)
    ref = s.user("the quokka")
    s.age(days)
    home.ask()
    s.path.unlink()
    assert home.refs("quokka") == [ref]


@pytest.mark.parametrize(
    ("root", "projects", "is_kept"),
    [("other", 1, True), (".claude", 2, True), (".claude", 1, False)],
)
def test_a_root_that_was_swapped_for_a_new_one_is_no_deletion(home, root, projects, is_kept):
    home.configure(extra_roots=["~/other"])
    for number in range(projects):
        home.session(f"p{number}", root=home.path / root).user(f"quokka {number}")
    assert home.refs("quokka")
    shutil.rmtree(home.path / root / "projects")
    home.session("new", root=home.path / root).user("hello")
    assert bool(home.refs("quokka")) == is_kept


def test_one_project_among_several_is_purged(home):
    seen(home)
    home.session("other").user("hello")
    home.ask()
    shutil.rmtree(home.projects / "-code-app")
    assert home.refs("quokka") == []


@pytest.mark.parametrize("before", ["7z x -p", "password%3D", "one\\n"])
@pytest.mark.parametrize("value", ["plum7Harbor", "pl-um7!Harbor"])
def test_an_earlier_copy_of_a_secret_goes_where_it_ends_a_word(home, before, value):
    home.session().claude(f"{before}{value}")
    home.ask()
    home.session().user(f'DB_PASSWORD="{value}"')
    home.ask()
    assert not home.holds(value)
