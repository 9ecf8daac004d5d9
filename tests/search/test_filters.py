import itertools
import shutil
import subprocess
from contextlib import suppress
from datetime import datetime, timedelta

import pytest

from klodmem._errors import UsageError
from klodmem._model import KINDS, ROLES


def test_a_project_by_any_of_its_names_with_its_worktrees(home):
    own = {
        home.session("api").user("quokka a"),
        home.session("api/.claude/worktrees/fix").user("quokka b"),
    }
    home.session("api-gateway").user("quokka c")
    home.memory("ours", "quokka", project="api")
    home.memory("theirs", "quokka", project="api-gateway")
    for name in ("api", "API", "/code/api", "/code/api/", "-code-api", "code/api", "."):
        assert set(home.refs("quokka", project=name, folder="/code/api")) == own
        assert home.notes("quokka", project=name, folder="/code/api") == ["ours"]
    with pytest.raises(UsageError, match="nearest are: api"):
        home.refs("quokka", project="apii")


@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
def test_a_git_worktree_anywhere_belongs_to_its_repository(home):
    main, linked = home.path / "main", home.path / "elsewhere"
    git = ["git", "-c", "user.name=a", "-c", "user.email=a@example.org", "-C", main]
    main.mkdir()
    for command in (["init"], ["commit", "--allow-empty", "-m", "a"], ["worktree", "add", linked]):
        subprocess.run([*git, *command], check=True, capture_output=True)
    ref = home.session(linked).user("quokka")
    assert (
        home.refs("quokka", project="main")
        == home.refs("quokka", project=".", folder=str(main))
        == [ref]
    )


def test_a_windows_project_by_name_and_path(home):
    session = home.session("x")
    session.cwd, session.path = (
        "C:\\Users\\ada\\shop",
        home.write(home.projects / "C--Users-ada-shop" / session.path.name, ""),
    )
    ref = session.user("quokka")
    assert [
        home.refs("quokka", project=name) for name in ("shop", session.cwd, "C--Users-ada-shop")
    ] == [[ref]] * 3


def test_filters_apply_before_the_limit(home):
    loud = home.session("loud")
    for number in range(500):
        loud.raw(loud.encode(type="assistant", message={"content": f"quokka quokka {number}"}))
    quiet = home.session("quiet", days=5)
    ref = quiet.user("a long aside that has the word quokka only once " * 2)
    for filters in (
        {"project": "quiet"},
        {"role": "user"},
        {"session": quiet.id},
        {"since": "2026-03-06"},
    ):
        assert home.refs("quokka", limit=1, **filters) == [ref]


def test_times_are_local_inclusive_and_the_messages_own(home):
    session = home.session()
    written = []
    for moment in (
        "2026-03-01T23:59:40",
        "2026-03-01T23:59:50",
        "2026-03-02T23:59:49",
        "2026-03-02T23:59:50",
    ):
        session.clock = datetime.fromisoformat(
            moment
        ).astimezone()  # the record is ten seconds later
        written.append(session.user(f"quokka {len(written)}"))
    session.clock = datetime.now().astimezone() - timedelta(days=3)
    recent = session.user("quokka lately")
    assert (
        home.refs("quokka", since="2026-03-02", until="2026-03-02", order="oldest") == written[1:3]
    )
    assert home.refs("quokka", until="2026-03-01T23:59") == written[:1]
    assert (home.refs("quokka", since="1w"), home.refs("quokka", since="yesterday")) == (
        [recent],
        [],
    )
    assert home.refs("quokka", order="newest") == [recent, *written[::-1]]


def test_pages_join_up_to_the_whole_list(home):
    session = home.session()
    for number in range(95):
        session.claude(f"quokka {number} " + "pad " * (number % 7))
    whole, pages, offset = home.refs("quokka", limit=100), [], 0
    while offset is not None:
        page = home.ask("quokka", limit=17, offset=offset)
        pages, offset = pages + [hit["ref"] for hit in page["hits"]], page["next_offset"]
    assert pages == whole
    assert len(set(whole)) == 95


def test_an_empty_reply_says_why(home):
    assert "No history is indexed" in home.ask("quokka")["notices"][0]
    home.session().user("quokka")
    home.memory("n", "quokka")
    assert "any of these words" in home.ask("zebra")["notices"][0]
    assert "filters (role)" in home.ask("quokka", role="tool")["notices"][0]
    assert "`since` is 2030-04-01 00:00." in home.ask("quokka", since="2030-04")["notices"][0]
    assert "types are: project" in home.ask("quokka", corpus="memory", type="nope")["notices"][0]


@pytest.mark.parametrize("query", [None, "quokka"])
def test_any_combination_of_filters_is_answered_or_refused(home, query):
    s = home.session()
    s.user("the quokka in a.py")
    s.edit("a.py", "quokka", "wombat")
    s.run("cat a.py", "no quokka", error=True)
    files = [{}, {"file": "a.py"}, {"file": "a.py", "changed": True}]
    answered = 0
    for role, kind, file in itertools.product(["", *ROLES], ["", *KINDS], files):
        with suppress(UsageError):
            answered += bool(home.reply(query, role=role, kind=kind, **file))
    assert answered > 30
