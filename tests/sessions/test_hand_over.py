"""Where a session stands, and what it is called."""

import shutil

import pytest

from klodmem._answers.sessions import open_work
from klodmem._front.render.sessions import session_blocks
from klodmem._front.render.style import Style
from klodmem._model import Caller
from klodmem._search.request import parse_request

URL = "https://github.com/ada/app/pull/37"
REPORT = "The total is now rounded to whole cents, and all tests pass."


@pytest.fixture
def s(home):
    return home.session()


def listed(home, **arguments):
    """Return the first session of a list, as JSON."""
    return home.ask(**arguments)["sessions"][0]


def hand_over(home, **arguments):
    """Return the hand-over of the first session of a list, as JSON."""
    return listed(home, **arguments)["standing"]


def test_a_request_after_done_is_open(home, s):
    s.user("Round the total")
    s.claude("Done.")
    request = s.user("lint is failing")
    edit = s.edit("cart.py", "x", "y")
    assert listed(home)["ending"] is None
    for reply in (home.reply(project="app"), home.reply(ref=s.handle)):
        assert f"Last request, still open: {request} lint is failing" in reply
        assert f"Last call at {edit}" in reply
        assert "nded" not in reply


def test_every_open_session_of_a_list_is_marked(home, s):
    s.user("Round the total")
    s.claude("Done.")
    request = s.user("lint is failing")
    home.session(days=1).user("Add the tax")
    assert f"open {request} lint is failing" in home.reply()
    assert "Done." not in home.reply()


@pytest.mark.parametrize(
    ("reply", "state"),
    [
        (REPORT, "answered"),
        ("Done. Let me know if you need more.", "answered"),
        ("Shall I round **half up?**", "waiting"),
        ("Now the tests:", "open"),
        ("Let me look at the cart.", "open"),
        ("I'll look at the cart.", "open"),
        ("The total is rounded. Next I'll update the tests.", "open"),
        ("Running the tests now.", "open"),
    ],
)
def test_the_last_reply_tells_the_state(home, s, reply, state):
    s.user("Round the total")
    s.claude(reply)
    assert hand_over(home)["state"] == state


def test_a_command_that_failed_changed_nothing_unless_it_had_several_steps(home, s):
    s.run("rm cart.py", "rm: cart.py: Permission denied", error=True)
    s.run("rm tax.py && make", "make: *** Error 2", error=True)
    assert hand_over(home)["uncommitted"] == ("/code/app/tax.py",)


def test_an_interrupted_answer_is_no_answer(home, s):
    s.user("Round the total")
    s.claude(REPORT)
    s.user("[Request interrupted by user]")
    assert hand_over(home)["state"] == "interrupted"


def test_thanks_and_commands_do_not_hide_the_request_or_its_answer(home, s):
    request, answer = s.user("Round the total"), s.claude(REPORT)
    s.user("thanks!")
    s.claude("You're welcome.")
    s.user("<command-name>/model</command-name><command-args>haiku</command-args>")
    s.user("<bash-input>git status</bash-input>")
    assert (hand_over(home)["request_ref"], hand_over(home)["state"]) == (request, "answered")
    assert listed(home)["ending"]["ref"] == answer


def test_the_ending_is_what_was_said_after_the_work(home, s):
    s.user("Round the total")
    s.claude("The total is a float, which is why the cents are off. I could use decimals.")
    s.user("yes")
    s.edit("cart.py", "float", "Decimal")
    s.claude("Done.")
    assert (hand_over(home)["request"], listed(home)["ending"]["text"]) == (
        "Round the total",
        "Done.",
    )
    assert hand_over(home)["follow_up"] == "yes"


@pytest.mark.parametrize("words", ["All green.", "All green, so I will commit:"])
def test_the_last_words_of_an_open_turn_are_the_last_however_short(home, s, words):
    s.user("Round the total")
    s.claude("The test fails, because the total is still a float when the tax is added to it.")
    s.edit("cart.py", "float", "Decimal")
    last = s.claude(words)
    s.call("Bash", command="git commit -am Round")
    reply = home.reply(ref=s.handle)
    assert f"Last said at {last}: {words}" in reply


def test_a_short_last_reply_ends_an_answered_turn(home, s):
    s.user("Round the total")
    s.claude("The test fails, because the total is still a float when the tax is added to it.")
    s.claude("All green.")
    assert listed(home)["ending"]["text"] == "All green."


def open_work_of(home, session):
    """Return what a session has left open."""

    def work(view):
        return open_work(view, view.snapshot.transcripts.in_session(session.id)[0])

    return home.engine().view(work, Caller())[0]


def test_open_work_is_the_open_request_the_branch_and_the_unmerged_pull_requests(home, s):
    request = s.user("Round the total")
    s.run("gh pr create --title Round", URL)
    work = open_work_of(home, s)
    assert (work.request, work.request_ref, work.branch) == ("Round the total", request, "main")
    assert [(pull.id, pull.subject) for pull in work.pull_requests] == [("37", "Round")]
    s.run("gh pr merge 37", "Merged")
    s.claude(REPORT)
    assert open_work_of(home, s) == ("", "", "main", ())


class PersonStyle(Style):
    """The layout for a screen, without its colours and wrapping."""

    for_person = True


def test_a_person_is_told_each_fact_of_a_listed_session_once(home, s):
    s.user("Round the total")
    for number in range(5):
        s.edit("cart.py", "a", "b")
        s.run("git commit -a", f"[main {number:07}] Step {number}")
    s.run("gh pr create --title Round", URL)
    s.edit("tax.py", "a", "b")
    s.claude(REPORT)
    results = home.engine().search(["history"], parse_request({}, "history"), Caller())
    (block,) = session_blocks(results.sessions, PersonStyle())
    facts = ("main", "cart.py", "tax.py", "#37", "not seen merged", "Step 4", "and 2 earlier")
    assert [block.count(fact) for fact in facts] == [1] * len(facts)
    assert URL not in block


def test_a_remark_that_was_never_taken_up_leaves_the_request_open(home, s):
    s.user("Round the total")
    s.claude(REPORT)
    s.record(type="queue-operation", operation="enqueue", content="and the tax too")
    found = hand_over(home)
    assert (found["state"], found["request"], found["follow_up"]) == (
        "open",
        "Round the total",
        "and the tax too",
    )


def test_a_failed_last_run_is_told_until_one_passes(home, s):
    s.user("Round the total")
    s.run("pytest", "Exit code 1\n1 failed", error=True)
    s.run("git diff", "")
    s.claude(REPORT)
    assert hand_over(home)["failed_run"] == "Bash pytest"
    s.run("pytest -x", "3 passed")
    assert not hand_over(home)["failed_run"]


def test_changes_since_the_last_commit(home, s):
    s.user("Round the total")
    s.edit("cart.py", "a", "b")
    s.run("git commit -am Round", "[main 9fceb02] Round")
    assert "No edits to the project seen since its last commit." in home.reply(ref=s.handle)
    s.edit("failed.py", "a", "b", error=True)
    s.run("sed -i s/a/b/ tax.py && make > /tmp/make.log", "")
    s.run("rm declined.py", "The user doesn't want to proceed with this tool use.", error=True)
    s.call("Write", file_path="/home/ada/.claude/plans/next.md", content="Next")
    s.subagent().edit("docs/tax.md", "a", "b")
    s.run("git commit -am Tax", "Exit code 1\nhook failed", error=True)
    assert "Changed since its last commit: docs/tax.md, tax.py\n" in home.reply(ref=s.handle)
    s.run("git add . && GIT_EDITOR=true git rebase --continue", "Successfully rebased")
    assert not hand_over(home)["uncommitted"]


@pytest.mark.parametrize(
    ("command", "failed", "is_open"),
    [
        ("gh pr merge --squash", False, False),
        ("gh pr close 37", False, False),
        ("gh pr merge 37", True, True),
        ("gh pr merge 12", False, True),
        ("gh pr merge --auto", False, True),
        ("gh pr merge --squash 2>&1", False, False),
    ],
)
def test_a_pull_request_is_open_until_it_is_merged(home, s, command, failed, is_open):
    s.run("gh pr create --fill", URL)
    s.run(command, f"Exit code {int(failed)}", error=failed)
    assert list(hand_over(home)["open_pull_requests"]) == [URL] * is_open


def test_a_period_shows_how_things_stood_then(home, s):
    s.user("Round the total")
    s.claude(REPORT)
    s.clock = s.clock.replace(month=5)
    s.user("Now the tax", gitBranch="tax")
    then, now = hand_over(home, until="2026-04"), hand_over(home)
    assert (then["state"], then["branch"], now["state"], now["branch"]) == (
        "answered",
        "main",
        "open",
        "tax",
    )


def test_a_session_with_only_its_prompts_left_is_not_called_open(home, s):
    home.log_prompt(s, "Round the total")
    shutil.rmtree(home.projects)
    assert hand_over(home)["state"] == "unknown"


def test_the_session_that_asks_is_no_answer_and_its_question_no_request(home, s):
    s.user("Round the total")
    s.claude(REPORT)
    new = home.session(days=1)
    for asker in (new, s):
        asker.user("where did we leave off?")
        asker.call("mcp__klodmem__search_history", project=".")
        caller = Caller(asker.cwd, asker.id, asker.last_call, "claude")
        sessions = home.engine().search(["history"], parse_request({}, "history"), caller).sessions
        found = {each.session.handle: each.standing[:2] for each in sessions}
        assert found[s.handle] == ("answered", "Round the total")
        assert (new.handle in found) == (asker is s)


def test_the_hand_over_comes_first_and_is_short(home, s):
    s.user("Round the total " * 300)
    s.run("gh pr create --fill", URL)
    for number in range(30):
        s.edit(f"{'deep/' * 30}file{number}.py", "a", "b")
    s.claude(REPORT * 50)
    s.run("pytest " + "tests/a.py " * 100, "Exit code 1", error=True)
    for reply in (home.reply(project="app"), home.reply(ref=s.handle)):
        assert f"not seen merged: {URL}" in reply[:2000]


def test_a_continued_session_is_listed_once_with_all_its_work(home, s):
    s.user("Round the total")
    s.subagent().edit("cart.py", "a", "b")
    new = s.fork()
    s.record(type="continued-in", continuedInSessionId=new.id)
    new.claude(REPORT)
    assert [(each["ref"], list(each["changed"])) for each in home.ask()["sessions"]] == [
        (new.handle, ["/code/app/cart.py"])
    ]
    assert "app (1 session)" in home.reply()


def test_a_session_whose_successor_is_gone_stays_listed(home, s):
    s.user("Round the total")
    s.record(type="continued-in", continuedInSessionId="gone")
    assert listed(home)["ref"] == s.handle


@pytest.mark.parametrize(
    ("prompts", "title"),
    [
        (["ok, can you round the cart's total?"], "Round the cart's total"),
        (["why is the total off?"], "why is the total off?"),
        (["can you take a look at this? The invoice is empty. Thanks"], "The invoice is empty."),
        (["/todo:check", "1", "let's add a coupon field"], "Add a coupon field"),
        (["/plan:feature coupons for carts"], "Coupons for carts"),
        (["hi", "/code/app/cart.py is slow"], "/code/app/cart.py is slow"),
        (
            ["Implement the following plan:\n\n# Plan: Coupons for carts\n\n## Context"],
            "Coupons for carts",
        ),
        (["почему корзина пустая"], "почему корзина пустая"),
        (["fix the tests"], "fix the tests"),
        (["/review"], "/review"),
    ],
)
def test_a_title_says_what_a_session_was_about(home, s, prompts, title):
    for prompt in prompts:
        s.user(prompt)
    assert listed(home)["title"] == title


def test_a_routine_request_gives_way_to_what_was_made_and_all_to_a_real_title(home, s):
    s.user("please address the review comments")
    s.run("git commit -am x", "[main 9fceb02] Round half to even")
    assert listed(home)["title"] == "Round half to even"
    s.title("Rounding")
    assert listed(home)["title"] == "Rounding"


def test_a_routine_request_with_no_commit_is_told_by_its_answer_or_its_file(home, s):
    s.user("/review")
    s.edit("coupon.py", "a", "b")
    assert listed(home)["title"] == "Work on coupon.py"
    s.claude("## The coupon field accepts negative amounts\n\nSee line 3.")
    assert listed(home)["title"] == "The coupon field accepts negative amounts"


def test_a_long_answer_keeps_its_last_words(home, s):
    s.user("Round the total")
    s.claude(f"{REPORT} " * 90 + "Shall I push it?")
    assert listed(home)["ending"]["text"].endswith("Shall I push it?")
    assert hand_over(home)["state"] == "waiting"
