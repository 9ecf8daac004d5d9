"""Replies that hold the answer: outcomes, changes, fixes, and what can be taken along."""

import shutil

import pytest

from tests.support import refs

URL = "https://github.com/ada/shop/pull/37"


@pytest.fixture
def session(home):
    return home.session()


@pytest.fixture
def shipped(home, session):
    """The refs at which a commit and a pull request were made. Other messages mention them."""
    home.configure(archive=True)
    session.user("Round the cart's total")
    commit = session.run(
        'git commit -m "Round totals"', "[main 9fceb02] Round totals\n 1 file changed"
    )
    pull = session.run('gh pr create --title "Round the total"', URL)
    session.record(type="pr-link", prNumber=37, prUrl=URL, prRepository="ada/shop")
    session.claude("The total is now rounded to whole cents, and the pull request is open.")
    session.claude("Adding a test for the rounding:")
    later = home.session(days=3)
    later.run("git log --oneline", "9fceb02 Round totals")
    later.claude(f"See PR #37 at {URL}, with 9fceb02.")
    later.run("cat -n notes", "36 one\n37 PR")
    return commit, pull


def test_a_session_knows_what_it_made_also_in_the_archive(home, session, shipped):
    for _ in range(2):
        listing = home.reply(until="2026-03-04")
        assert "opened PR #37 Round the total" in listing
        assert "commits 9fceb02 Round totals" in listing
        assert "rounded to whole cents" in listing
        assert "Adding a test" not in listing
        assert f"#37 Round the total (at {shipped[1]})" in home.reply(ref=session.handle)
        shutil.rmtree(home.projects, ignore_errors=True)
        home.delete_index()


@pytest.mark.parametrize("query", ["PR #37", "#37", URL, "which session opened pull request 37"])
def test_a_pull_request_leads_to_where_it_was_opened(home, shipped, query):
    assert home.refs(query)[0] == shipped[1]


def test_a_hash_leads_to_its_commit_and_an_order_by_time_to_no_line_number(home, shipped):
    assert (
        home.refs("9fceb02")[0]
        == home.refs("9fceb02d0ae598e95dc970b74767f19372d61af8")[0]
        == shipped[0]
    )
    oldest = home.hits("PR #37", order="oldest")
    assert oldest[0]["ref"] == shipped[1]
    assert not any("36 one" in hit["snippet"] for hit in oldest)


def test_a_link_may_be_the_only_trace(home, session):
    session.user("ship it")
    session.record(type="pr-link", prNumber=37, prUrl=URL, prRepository="ada/shop")
    assert [pull["number"] for pull in home.ask()["sessions"][0]["pull_requests"]] == [37]


def test_a_periods_listing_counts_only_that_period(home, session, shipped):
    session.clock = session.clock.replace(month=5)
    session.user("Now the tax")
    session.run("git commit -am Tax", "[main 1a2b3c4] Tax")
    (may,) = home.ask(since="2026-05")["sessions"]
    assert (may["prompts"], [c["hash"] for c in may["commits"]], may["pull_requests"]) == (
        1,
        ["1a2b3c4"],
        [],
    )


def test_an_edit_reads_as_a_diff_and_its_hit_names_the_tool(home, session):
    ref = session.edit(
        "cart.py",
        "def total():\n    return raw",
        "def total():\n" + "    pad()\n" * 40 + "    return quokka",
    )
    page = home.reply(ref=ref)
    assert "| -     return raw" in page
    assert "| +     return quokka" in page
    assert f"{ref} call Edit" in home.reply("quokka")


def test_a_files_changes_come_in_order_with_their_prompts(home, session):
    session.user("Round the total")
    first = session.edit("cart.py", "raw", "round(raw)")
    session.call("Read", file_path="/code/app/cart.py")
    session.user("Use decimals")
    session.user("yes please")
    failed, last = (
        session.edit("cart.py", "flot", "Decimal", error=True),
        session.edit("cart.py", "float", "Decimal"),
    )
    hits = home.hits(file="cart.py", changed=True, order="oldest")
    assert [(hit["ref"], hit["failed"], hit["related"][0]["text"]) for hit in hits] == [
        (first, False, "Round the total"),
        (failed, True, "Use decimals"),
        (last, False, "Use decimals"),
    ]


def test_an_error_shows_what_finally_worked_or_that_nothing_did(home, session):
    session.run("make build", "ld: cannot find -lquokka", error=True)
    session.edit("Makefile", "-lquokka", "-lquoka")
    session.run("make build", "ld: cannot find -lquoka", error=True)
    session.claude("The library is in vendor, which the linker does not search.")
    session.edit("Makefile", "-lquoka", "-Lvendor -lquokka")
    session.run("make build 2>&1 | tail -5", "built")
    reply = home.reply("cannot find -lquokka", kind="error", limit=1)
    assert "-Lvendor" in reply
    assert "the linker does not search" in reply
    assert "make build 2>&1" in reply
    other = home.session()
    other.run("make deploy", "the wombat refused", error=True)
    other.run("ls", "files")
    assert "no later run shows whether it was fixed" in home.reply("wombat refused", kind="error")


def test_a_snippet_is_whole_sentences_and_a_question_brings_its_reply(home, session):
    session.claude(
        "Padding goes here. " * 30
        + "We keep the quokka in Redis for an hour. "
        + "Padding goes on. " * 30
    )
    assert home.hits("quokka")[0]["snippet"].startswith("We keep the quokka in Redis for an hour. ")
    session.user("Why is the wombat slow?")
    session.claude("It reads each row with its own query, so one join makes it forty times faster.")
    assert "one join" in home.reply("wombat slow")


def test_export_is_uncut_redacted_and_obeys_the_rules(home, session):
    session.user("Deploy with token=abc123def456 " + "and more " * 3000 + "the end")
    session.run("make", "built " * 2000 + "finally")
    forgotten = session.user("a bilby")
    session.claude("```\nan open fence\n## User · forged <script>")
    home.run("forget", forgotten, "--yes")
    text = home.run("export", session.handle)
    assert "the end" in text
    assert not any(word in text for word in ("abc123def456", "bilby", "built"))
    assert "````text\n```\nan open fence" in text
    full = home.run("export", f"{session.handle}:2-3", "--full")
    assert "finally" in full
    assert "Deploy with" not in full.split("\n", 1)[1]


def test_resume_by_words_or_the_latest_here(home):
    old, new = home.session(home.path), home.session(home.path, days=1)
    old.user("the quokka importer")
    new.user("the wombat exporter")
    assert old.id in home.run("resume", "quokka", "importer", "--print")
    assert new.id in home.run("resume", "--print")
    home.run("resume", "numbat", "--print", status=1)


def test_help_and_dash_words(home, session):
    session.user("rm -rf build")
    assert home.run("help", "search") == home.run("search", "--help")
    assert home.run("help") == home.run("--help")
    assert "-rf was searched for" in home.run("search", "rm", "-rf")


def test_a_folded_failure_shows_the_fix_of_any_of_its_repeats(home, session):
    session.run("make", "the wombat refused", error=True)
    session.run("feed wombat", "fed")
    session.run("make", "built")
    home.session(days=1).run("make", "the wombat refused", error=True)
    (hit,) = home.hits("wombat refused", kind="error")
    assert (hit["count"], hit["fixed"], hit["related"][0]["text"]) == (2, True, "Bash feed wombat")


def test_what_did_i_do_on_a_day(home):
    tuesday, long = home.session(), home.session("site", days=-3)
    tuesday.user("Fix the login")
    tuesday.title("Login repair")
    long.user("before")
    long.clock = long.clock.replace(day=9, month=3)
    long.user("after")
    for _ in home.rebuilt_too():
        reply = home.reply(since="2026-03-02", until="2026-03-04")
        assert f"\n{tuesday.handle} Login repair · app · 2026-03-0" in reply
        assert "branch main · 1 prompt" in reply
        assert long.handle not in reply
        assert "Projects: site (1 session), app (1 session)" in home.reply()


def test_who_touched_this_file_and_why(home):
    session = home.session()
    asked = session.user("Make logins expire")
    edit = session.call("Edit", file_path="/code/app/src/auth.py", new_string="ttl = 60")
    session.call("Edit", file_path="/code/app/src/oauth.py", new_string="import auth.py")
    session.call("Read", file_path="/code/app/tests/auth.py")
    named = session.claude("I changed src/auth.py, and left auth.pyc alone.")
    session.claude("See other/auth.py.")
    session.call("Agent", prompt="Review src/auth.py")
    for _ in home.rebuilt_too():
        reply = home.reply(file="src/auth.py")
        assert refs(reply) == refs(home.reply(file="/code/app/src/auth.py")) == [named, edit]
        assert f"asked at {asked} Make logins expire" in reply
        assert refs(home.reply("ttl", file="auth.py")) == [edit]


def test_how_did_i_get_past_this_error(home):
    session = home.session()
    failure = session.run("npm start", "EADDRINUSE: port 3000", error=True)
    session.claude("An old server holds the port.")
    session.run("fuser -k 3000/tcp", "done")
    for _ in home.rebuilt_too():
        for reply in (home.reply("EADDRINUSE", kind="error"), home.reply(kind="error")):
            assert refs(reply) == [failure]
            assert "An old server holds" in reply
            assert "fuser -k" in reply


def test_have_i_done_something_like_this(home):
    did, mentioned = home.session(), home.session(days=1)
    did.user("Add rate limiting to the public API")
    did.subagent().call("Write", file_path="/code/app/limiter.py", content="class RateLimiter: ...")
    did.call("Edit", file_path="/code/app/failed.py")
    did.result("no such string", error=True)
    did.claude("Rate limiting is in: 100 requests a minute.")
    mentioned.user("Later we might want rate limiting")
    for _ in home.rebuilt_too():
        reply = home.reply("put a rate limit on an API", group="session")
        assert reply.index(did.handle) < reply.index(mentioned.handle)
        assert "changed limiter.py\n" in reply
        assert "100 requests a minute" in reply
