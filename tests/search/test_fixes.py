"""What a search for an error says of its fix."""

import pytest

from tests.sources.agents import DIALECTS, start
from tests.support import plain

TEST_FAILURE = (
    "--- FAIL: TestQuokka (0.01s)\n    cart_test.go:9: wanted 3\nFAIL\nFAIL\tshop/cart\t0.2s"
)
BUILD_FAILURE = "cart/total.go:12:3: undefined: quokka"


@pytest.fixture
def session(home):
    return home.session()


def verdict(home, query="quokka"):
    """Return whether the best error was fixed, its remark, and the texts by their relation."""
    hit = home.hits(query, kind="error", limit=1)[0]
    related = {}
    for message in hit["related"]:
        related[message["relation"]] = related.get(message["relation"], "") + message["text"]
    return hit["fixed"], hit["remark"], related


@pytest.mark.parametrize("dialect", DIALECTS)
def test_a_piped_failure_is_an_error_and_never_what_worked(home, dialect):
    session = start(home, dialect)
    session.run("go test ./... 2>&1 | tail", TEST_FAILURE)
    session.edit("cart/total.go", "old", "a vain try")
    session.run("go test ./... 2>&1 | tail", TEST_FAILURE)
    assert verdict(home, "TestQuokka")[:2] == (False, "still failed at the last try")
    session.edit("cart/total.go", "old", "the real remedy")
    session.run("go test ./... 2>&1 | tail", "ok  \tshop/cart\t0.2s")
    fixed, remark, related = verdict(home, "TestQuokka")
    assert fixed
    assert not remark
    assert "real remedy" in related["changed"]
    assert "vain" not in related["changed"]


def test_a_quoted_failure_and_an_echo_are_no_errors(home, session):
    session.run("tail ci.log", TEST_FAILURE)
    session.run(
        "make quokka", "<tool_use_error>Sibling tool call errored</tool_use_error>", error=True
    )
    assert home.hits("TestQuokka")
    assert not home.hits(kind="error")


def test_a_wider_check_shows_the_fix_and_a_look_is_no_change(home, session):
    session.run("go build ./...", BUILD_FAILURE, error=True)
    session.edit("cart/total.go", "quokka", "wombat")
    session.run("git count-objects -v", "count: 3")
    session.run("make lint && make test", "ok")
    fixed, remark, related = verdict(home)
    assert fixed
    assert "probably" in remark
    assert "make lint" in related["worked"]
    assert "wombat" in related["changed"]
    assert "count-objects" not in related["changed"]


@pytest.mark.parametrize(
    ("failed", "output", "passed"),
    [
        (
            "cargo build",
            "error[E0425]: cannot find value `quokka`\n --> src/cart.rs:4:9",
            "cargo test",
        ),
        ("go build ./...", "undefined: quokka", "make lint && make test"),
        (
            "npx eslint .",
            "/code/app/cart.js\n  12:7  error  'quokka' is never used\n\n✖ 1 problem",
            "npm run lint",
        ),
        ("bundle exec rspec", "  1) Cart adds a quokka\n\n5 examples, 1 failure", "make check"),
        (
            "mvn test",
            "[ERROR] CartTest.quokka:12 expected: <3>\n[ERROR] Tests run: 4, Failures: 1",
            "mvn verify",
        ),
    ],
)
def test_a_wider_check_of_any_toolchain_shows_the_fix(home, session, failed, output, passed):
    session.run(failed, output, error=True)
    session.edit("cart", "old", "the remedy")
    session.run(passed, "done")
    fixed, _, related = verdict(home)
    assert fixed
    assert "the remedy" in related["changed"]


@pytest.mark.parametrize(
    ("failed", "passed"),
    [
        ("go test ./...", "go build ./..."),
        ("go test ./...", "go test -run TestOther ./..."),
        ("go test ./...", "go test ./billing/"),
        ("go test ./...", "git stash && go test ./... && git stash pop"),
        ("go test -tags=integration ./...", "make test"),
        ("npm test", "npm run lint"),
        ("pytest", "pytest -k other"),
        ("pytest", "pytest -q billing"),
        ("cargo test", "cargo test parser"),
        ("pytest", "pytest --collect-only"),
        ("cd web && npm test", "cd api && npm test"),
    ],
)
def test_a_check_that_leaves_the_failure_out_shows_nothing(home, session, failed, passed):
    session.run(failed, TEST_FAILURE, error=True)
    session.edit("cart/total.go", "old", "new")
    session.run(passed, "ok")
    fixed, remark, related = verdict(home, "TestQuokka")
    assert (fixed, remark) == (
        None,
        "no later run shows whether it was fixed",
    )
    assert "worked" not in related


def test_a_wider_check_is_withdrawn_if_the_failure_comes_back(home, session):
    session.run("go test ./cart", TEST_FAILURE, error=True)
    session.edit("cart/total.go", "old", "new")
    session.run("make test", "ok")
    session.run("go test ./cart", TEST_FAILURE, error=True)
    assert verdict(home, "TestQuokka")[0] is False


def test_a_continuation_shows_the_fix(home, session):
    session.run("git rebase main", "CONFLICT (content): Merge conflict in quokka.py", error=True)
    session.edit("quokka.py", "<<<<<<<", "both sides")
    session.run("git add . && git rebase --continue", "Successfully rebased")
    fixed, _, related = verdict(home)
    assert fixed
    assert "both sides" in related["changed"]


def test_going_on_with_something_else_is_no_continuation(home, session):
    session.run("git commit -m x", "error: the quokka hook refused", error=True)
    session.edit("cart.py", "<<<<<<<", "both sides")
    session.run("git rebase --continue", "Successfully rebased")
    assert verdict(home)[0] is None


def test_each_error_of_one_run_gets_its_own_fix(home, session):
    other = "cart/total.go:30:1: unused variable numbat"
    session.run("make lint", f"{BUILD_FAILURE}\n{other}", error=True)
    session.edit("cart/total.go", "a", "first remedy")
    session.run("make lint", other, error=True)
    session.edit("cart/total.go", "b", "second remedy")
    session.run("make lint", "0 issues.")
    first, second = (
        verdict(home, query)[2]["changed"] for query in ("undefined quokka", "unused numbat")
    )
    assert "first" in first
    assert "second" not in first
    assert "second" in second
    assert "first" not in second


@pytest.mark.parametrize("names", [("quokka", "numbat"), ("numbat", "quokka")])
def test_two_commands_that_fail_in_turn_each_get_their_own_fix(home, session, names):
    for name in ("quokka", "numbat"):
        session.run(f"./{name}.sh", f"error: the {name} is asleep", error=True)
    for file, name in zip("ab", names, strict=True):
        session.edit(file, "old", f"remedy {file}")
        session.run(f"./{name}.sh", "done")
    first, second = (verdict(home, name)[2]["changed"] for name in names)
    assert "remedy a" in first
    assert "remedy b" in second
    assert "remedy a" not in second


def test_neither_giving_up_nor_the_next_request_is_a_fix(home, session):
    session.run("git rebase main", "CONFLICT (content): Merge conflict in quokka.py", error=True)
    session.user("leave it, and update the manual")
    session.edit("README.md", "old", "new")
    session.run("git rebase --abort", "")
    assert verdict(home) == (None, "no later run shows whether it was fixed", {})


def test_the_next_missing_module_is_another_error(home, session):
    for name in ("quokka", "numbat"):
        session.run("python run.py", f"ModuleNotFoundError: No module named '{name}'", error=True)
        session.run(f"pip install {name}", "done")
    session.run("python run.py", "ok")
    assert verdict(home, "No module named quokka")[2]["changed"] == "Bash pip install quokka"


def test_a_run_that_did_not_compile_does_not_show_a_test_fixed(home, session):
    session.run("go test ./...", TEST_FAILURE, error=True)
    session.edit("cart/total.go", "a", "debug print")
    session.run("go test ./...", "cart/total.go:1:1: undefined: fmt", error=True)
    assert verdict(home, "TestQuokka")[:2] == (None, "no later run shows whether it was fixed")


def test_a_push_may_be_the_fix_but_not_of_code(home, session):
    session.run("gh pr create --fill", "error: no quokka commits on the remote", error=True)
    session.run("git push", "pushed")
    session.run("gh pr create --fill", "created")
    session.run("make test", TEST_FAILURE.replace("Quokka", "Numbat"), error=True)
    session.run("git push", "pushed")
    session.run("make test", "ok")
    assert verdict(home)[2]["changed"] == "Bash git push"
    assert "changed" not in verdict(home, "TestNumbat")[2]


def test_what_follows_the_next_error_is_not_told_of_this_one(home, session):
    session.run("make deploy", "error: the quokka refused", error=True)
    session.run("make lint", BUILD_FAILURE.replace("quokka", "tax"), error=True)
    session.edit("cart/total.go", "tax", "rate")
    assert verdict(home) == (None, "no later run shows whether it was fixed", {})


def test_dropping_a_bad_flag_counts_even_if_the_run_then_finds_faults(home, session):
    session.run("lint run --quokka --fast --all", "Error: unknown flag: --quokka", error=True)
    session.run("lint run", "cart/total.go:1:1: undefined: tax", error=True)
    assert verdict(home) == (
        None,
        "probably fixed: a later run failed on something else",
        {"then": "Bash lint run"},
    )


def test_doubts_are_told(home, session):
    session.run("make deploy", "error: the quokka refused", error=True)
    session.run("make deploy", "done")
    session.run("make ship", "error: the numbat refused", error=True)
    for name in "abcde":
        session.edit(f"{name}.py", "old", "new")
    session.run("make ship", "done")
    assert verdict(home)[1] == "passed later, with no change on record"
    assert verdict(home, "numbat")[1] == "2 of 5 changes; the fix may be another"


GIT_LOCK = "fatal: Unable to create '/code/app/.git/quokka.lock': File exists."
NO_CHANGE = "passed later, with no change on record"


@pytest.mark.parametrize(
    ("command", "error"),
    [
        ("git add . && git commit -m Round", GIT_LOCK),
        ("apt-get install jq", "E: Could not get lock /var/lib/quokka. It is held by process 7"),
        ("npm install", "npm error network request to quokka failed, reason: ETIMEDOUT"),
        ("./deploy.sh", "error: quokka answered 503 Service Unavailable"),
    ],
)
@pytest.mark.parametrize("file", ["TODO.md", "plans.py"])
def test_other_work_is_not_the_fix_of_what_went_by_itself(home, session, command, error, file):
    session.run(command, error, error=True)
    session.user("Write down what is left, and commit it")
    session.edit(file, "old", "ask Ben")
    session.run(f"echo 'ask Ada' >> {file} && git commit -qam Remember", "")
    session.run(command.replace("Round", "Remember"), "done")
    fixed, remark, related = verdict(home)
    assert (fixed, remark) == (True, NO_CHANGE)
    assert set(related) == {"worked"}


@pytest.mark.parametrize("remedy", ["rm -f .git/quokka.lock", "kill 4711"])
def test_what_was_done_about_a_lock_is_its_fix(home, session, remedy):
    session.run("git commit -m Round", GIT_LOCK, error=True)
    session.run(remedy, "")
    session.edit("TODO.md", "old", "ask Ben")
    session.run("git commit -m Round", "done")
    assert verdict(home)[2]["changed"] == f"Bash {remedy}"


def test_prose_is_a_fix_only_of_a_failure_that_names_it(home, session):
    session.run("make test", TEST_FAILURE, error=True)
    session.edit("NOTES.md", "old", "the test is flaky")
    session.run("make test", "ok")
    session.run("make docs", "error: broken numbat link in GUIDE.md", error=True)
    session.edit("GUIDE.md", "old", "the right link")
    session.run("make docs", "ok")
    assert verdict(home, "TestQuokka")[1] == NO_CHANGE
    assert "the right link" in verdict(home, "numbat")[2]["changed"]


def test_a_failed_edit_is_not_fixed_in_another_file(home, session):
    session.edit("cart.py", "a", "b", error=True)
    session.edit("tax.py", "a", "b")
    session.edit("cart.py", "c", "b")
    assert "changed" not in verdict(home, "String to replace not found")[2]


def test_a_look_at_a_remote_is_no_change_and_a_closing_summary_no_explanation(home, session):
    session.run("make build", BUILD_FAILURE, error=True)
    session.run("git remote get-url origin", "../shop")
    session.edit("cart/rate.go", "wombat", "quokka")
    session.run("make build", "ok")
    session.claude("All done: I renamed the quokka, updated the total and tidied the cart.")
    assert verdict(home)[2] == {
        "changed": "Edit cart/rate.go + quokka",
        "worked": "Bash make build",
    }


def test_the_explanation_is_what_was_said_on_the_way_to_the_change(home, session):
    reason = "The quokka was renamed last week, and the total still uses the old name."
    session.run("make build", BUILD_FAILURE, error=True)
    session.claude(reason)
    session.edit("cart/total.go", "quokka", "wombat")
    session.claude(
        "Done: the undefined quokka in the cart's total is gone, and the manual is updated."
    )
    session.user("build it")
    session.run("make build", "ok")
    assert verdict(home)[2]["said"] == reason


def test_a_comment_in_a_command_does_not_end_it(home, session):
    session.run("make build", BUILD_FAILURE, error=True)
    session.run("cat > cart/total.go <<'EOF'\n# generated\nEOF\nmake build", "ok")
    assert verdict(home)[:2] == (True, None)


def test_a_pasted_log_of_any_size_is_searched_by_its_cause(home, session):
    session.run("make build", BUILD_FAILURE, error=True)
    session.edit("cart/total.go", "quokka", "wombat")
    session.run("make build", "ok")
    passing = "ok  \tshop/cart\t0.2s\n" * 3000
    fixed, _, related = verdict(home, f"{passing}{BUILD_FAILURE}\n{passing}")
    assert fixed
    assert "wombat" in related["changed"]


def test_a_run_in_the_background_counts_only_once_it_ends(home, session):
    session.run("make", BUILD_FAILURE, error=True)
    session.edit("cart/total.go", "quokka", "wombat")
    session.run("make", "Command running in background with ID: b1")
    assert verdict(home, "undefined quokka")[0] is None


def test_an_error_pasted_after_interrupting_counts_too(home, session):
    for words in ("no, leave the quokka alone", "look: TypeError: quokka is not a function"):
        session.user("[Request interrupted by user]")
        session.user(words)
        session.claude("Import it in braces.")
    assert len(home.hits("quokka", kind="error")) == 1
    assert verdict(home)[2] == {"reply": "Import it in braces."}


def test_a_pasted_error_comes_with_its_answer(home, session):
    session.user("help\n\nfatal: bad quokka object 1a2b3c4d")
    session.claude(
        "The quokka object is missing from the index of another worktree; rebuild that index."
    )
    assert "rebuild that index" in plain(home.reply("bad quokka object", kind="error"))
    assert verdict(home)[:2] == (None, "no run on record confirms the reply")
    session.user("fatal: bad quokka object 5e6f7a8b")
    remarks = {hit["remark"] for hit in home.hits("quokka", kind="error", group="none")}
    assert remarks == {"the user met it again after this reply", "no reply on record"}
