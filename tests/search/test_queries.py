"""Rewordings, exclusions and exact text, and replies that tell the truth of themselves."""

from datetime import date, datetime, timedelta

import pytest

from klodmem._errors import UsageError
from klodmem._search.request import parse_request


@pytest.fixture
def session(home):
    return home.session()


def test_rewordings_give_one_ranking_and_mark_whichever_words_matched(home, session):
    ref = session.claude("The goroutine leaked because the channel was never closed.")
    home.session().claude("Memory is cheap.")
    reply = home.ask("why did memory keep growing", also=["goroutine leak channel", "heap profile"])
    hit = reply["hits"][0]
    assert hit["ref"] == ref
    assert [hit["snippet"][a:b] for a, b in hit["marks"]] == [
        "goroutine leaked",
        "channel",
    ]
    assert reply["match"] == 'all words of "goroutine leak channel"'
    assert (
        home.refs("nothing", also="goroutine")
        == home.found("nothing", "--also", "x", "--also", "goroutine")
        == [ref]
    )
    with pytest.raises(UsageError, match="at most 8"):
        home.ask("x", also=list("abcdefghi"))


def test_rewordings_work_with_filters_pages_sessions_and_notes(home):
    for number in range(6):
        session = home.session("app" if number else "other", days=number)
        session.user(f"quokka {number}")
        session.claude(f"wombat {number}")
    home.memory("n", "a wombat")
    given = {"query": "quokka", "also": ["wombat"], "project": "app"}
    whole = home.refs(**given, limit=50)
    assert len(whole) == 10
    assert [ref for at in (0, 4, 8) for ref in home.refs(**given, limit=4, offset=at)] == whole
    assert len(home.ask(**given, group="session")["sessions"]) == 5
    assert home.notes(**given) == ["n"]


def test_without_and_exact(home, session):
    plain, brew = (
        session.claude("The Release  runs: goreleaser --clean"),
        session.claude("releases run goreleaser clean for homebrew"),
    )
    home.memory("plain", "goreleaser --clean")
    home.memory("brew", "goreleaser clean\n# More\nhomebrew")
    assert (
        home.refs("goreleaser", without="homebrew")
        == home.refs("release runs: goreleaser --", exact=True)
        == [plain]
    )
    assert home.refs("releases run", exact=True) == [brew]
    assert home.refs("goreleasr", exact=True) == []
    assert (
        home.notes("goreleaser", without="homebrew")
        == home.notes("goreleaser --clean", exact=True)
        == ["plain"]
    )


@pytest.mark.parametrize(
    "query", ["goreleaser NOT homebrew", "goreleaser -convert", r"goreleaser 5\d\d"]
)
def test_an_operator_gets_a_pointer(home, session, query):
    session.claude("goreleaser")
    assert "`exact`" in home.ask(query)["notices"][0]


def test_a_guess_at_intent_never_buries_a_full_match(home, session):
    for number in range(20):
        home.session().call("Bash", command=f"git push origin --delete remote-{'x' * number}")
    ref = session.claude("No git command can delete remote refs by wildcard.")
    assert home.refs("git command delete remote refs wildcard")[0] == ref
    assert home.refs("which command can delete remote refs by wildcard")[0] == ref


def test_a_phrase_is_decided_once_for_both_corpora(home, session):
    ref = session.claude("the connection pool is full")
    home.memory("n", "a pool for each connection")
    reply = home.json("search", '"connection pool"')
    assert ([hit["ref"] for hit in reply["hits"]], reply["match"], reply["notices"]) == (
        [ref],
        "exact phrase",
        [],
    )


def test_pages_over_both_corpora_add_up(home, session):
    for number, text in enumerate(["quokka wombat", "a quokka"]):
        home.session().claude(text)
        home.memory(f"n{number}", text)
    whole = home.found("quokka wombat")
    assert len(whole) == 4
    assert [home.found("quokka wombat", "-n", 1, "--offset", n)[0] for n in range(4)] == whole


def test_a_busy_session_does_not_hide_another(home, session):
    session.call("Edit", file_path="/code/app/main.py")
    busy = home.session(days=1)
    edit = {"type": "tool_use", "name": "Edit", "input": {"file_path": "/code/app/main.py"}}
    busy.raw(
        b"".join(
            busy.encode(type="assistant", message={"content": [edit | {"id": str(n)}]})
            for n in range(2500)
        )
    )
    assert [each["session"] for each in home.ask(file="main.py", group="session")["sessions"]] == [
        busy.id,
        session.id,
    ]


def test_the_header_is_true(home, session):
    session.claude("git stash pop, and the modules went; strip the unit")
    assert home.ask('"git stashed popping"')["match"] == "all words"
    assert "1 of 2 words" in home.ask("Go modules")["match"]
    assert all(
        "weak match" in home.reply(query).split("\n")[0]
        for query in ("stripe webhook", "unity game")
    )


def test_a_weak_reply_says_what_to_try(home):
    for number in range(12):
        home.session().claude(f"the consumer number {number}")
    reply = home.reply("kafka consumer rebalance lag")
    assert "weak match" in reply
    assert "`also`" in reply


def test_a_pasted_error_is_an_error(home, session):
    session.run("make", "the socket is closed", error=True)
    pasted = session.user("I get this:\nError: socket hang up in quokka worker")
    assert home.refs("socket hang up in quokka worker", kind="error")[0] == pasted


def test_a_title_finds_its_session(home, session):
    first = session.user("hello")
    session.title("Quokka migration")
    assert home.refs("quokka migration") == [first]


def test_failures_with_other_codes_stay_apart_and_folds_open(home, session):
    for status in (401, 503, 503):
        session.run("curl", f"request failed: HTTP {status}", error=True)
    assert sorted(hit["count"] for hit in home.hits("request failed")) == [1, 2]
    assert "group=none" in home.reply("request failed")
    assert len(home.hits("request failed", group="none")) == 3


def test_a_programs_sessions_are_marked_and_come_after_the_original(home, session):
    original = session.user("please tidy the quokka importer")
    for number in range(30):
        text = f"Rate prompt {'x' * number}: please tidy the quokka importer"
        home.session(days=1).user(text, entrypoint="sdk-ts", promptSource="sdk")
    assert home.refs("tidy quokka importer")[0] == original
    assert "run by a program" in home.reply("quokka importer")


def test_a_branch_is_that_of_the_message(home, session):
    session.user("quokka on main")
    ref = session.user("quokka aside", gitBranch="fix/cart")
    assert home.refs("quokka", branch="fix/cart") == [ref]
    assert len(home.ask(branch="fix/cart")["sessions"]) == 1
    assert "fix/cart" in home.reply("quokka", branch="cart")


def days_of(text):
    request = parse_request({"since": text, "until": text}, "history")
    return tuple(datetime.fromtimestamp(moment / 1000).date() for moment in request.period)


def test_dates_as_people_write_them():
    today = date.today()
    monday = today - timedelta(days=today.weekday())
    assert days_of("2026-04") == days_of("April 2026") == (date(2026, 4, 1), date(2026, 4, 30))
    assert days_of("April 3, 2026") == days_of("3 Apr 2026") == (date(2026, 4, 3),) * 2
    assert days_of("3 days ago") == (today - timedelta(days=3),) * 2
    assert days_of("last week") == (monday - timedelta(days=7), monday - timedelta(days=1))
    assert days_of("this month")[0] == today.replace(day=1)
    tuesday, _ = days_of("last tuesday")
    assert tuesday.weekday() == 1
    assert 1 <= (today - tuesday).days <= 7
    with pytest.raises(UsageError, match=r"2026-03-04.*2026-04-03"):
        days_of("03/04/2026")


def test_refs_as_people_write_them(home, session):
    session.user("one")
    session.claude("two")
    session.user("three")
    page = home.reply(ref=f"{session.handle}:2-")
    assert "| two" in page
    assert "| three" in page
    assert "| one" not in page
    home.memory("deploy-steps", "first the quokka")
    for name in ("deploy-steps", "deploy-steps.md", "[[deploy-steps]]"):
        assert "first the quokka" in home.reply(ref=name, corpus="memory")
    home.memory("deploy-steps", "first the wombat", project="other")
    assert "2 notes have that name" in home.reply(ref="deploy-steps", corpus="memory")
