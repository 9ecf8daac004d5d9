"""Commits and pull requests, each once, in a list and as Markdown."""

import random
import re
import shutil

import pytest

from klodmem._front.render.standup import render_markdown
from klodmem._model import Caller
from klodmem._search.request import parse_request


@pytest.fixture
def s(home):
    session = home.session()
    session.user("Round the total")
    return session


def commit(s, hash, subject, flags=""):
    """Record a commit as git prints it, and return the ref of the output."""
    return s.run(f"git commit {flags} -m '{subject}'", f"[main {hash}] {subject}\n 1 file changed")


def commits(home):
    """Return the hash and subject of each listed commit."""
    return [
        (each["hash"], each["subject"])
        for session in home.ask()["sessions"]
        for each in session["commits"]
    ]


def markdown(home, **arguments):
    """Return the stand-up of the whole invented year."""
    request = parse_request({"since": "2026", **arguments}, "history")
    return render_markdown(home.engine().search(["history"], request, Caller()))


@pytest.mark.parametrize(
    ("command", "output", "failed", "made"),
    [
        ("git --no-pager commit -m Round", "[main 9fceb02] Round", False, [("9fceb02", "Round")]),
        (
            "git commit -m Round && git push",
            "[main 9fceb02] Round\nfailed to push",
            True,
            [("9fceb02", "Round")],
        ),
        (
            "git commit -qm Round && git push",
            "error: failed to push some refs",
            True,
            [(None, "Round")],
        ),
        (
            "git commit -qm Round && git log --oneline -1",
            "9fceb02 Round",
            False,
            [("9fceb02", "Round")],
        ),
        (
            'git commit --message "Round \\"up\\"" | tail -1',
            " 1 file changed",
            False,
            [(None, 'Round "up"')],
        ),
        (
            "git commit -q -F - <<'EOF'\nRound\n\nA commit from before.\nEOF",
            "",
            False,
            [(None, "Round")],
        ),
        (
            "git commit -m Round",
            "checking\n" * 900 + "[main 9fceb02] Round",
            False,
            [("9fceb02", "Round")],
        ),
        ("git commit -m Round || true", "nothing to commit, working tree clean", False, []),
        ("git commit -qm Round", "Exit code 1\nhook failed", True, []),
        ("git commit --dry-run -m Round", "Changes to be committed:", False, []),
        ("cd /tmp/try && git init && git commit -m Round", "[main 9fceb02] Round", False, []),
        ("echo 'git commit -m Round'", "git commit -m Round", False, []),
    ],
    ids=lambda value: str(value)[:40],
)
def test_a_commit_counts_however_it_was_made(home, s, command, output, failed, made):
    ref = s.run(command, output, error=failed)
    assert commits(home) == made
    if made and made[0][0]:
        (hit, *_) = home.hits("9fceb02")
        assert (hit["ref"], hit["made"]) == (ref, "made commit 9fceb02 Round")


def test_a_commit_in_the_background_counts_once(home, s):
    s.run("git commit -m Round", "Command running in background with ID: b1")
    assert commits(home) == [(None, "Round")]
    s.call("BashOutput", bash_id="b1")
    s.result("[main 9fceb02] Round")
    assert commits(home) == [("9fceb02", "Round")]


def test_an_amended_commit_counts_as_it_last_was(home, s):
    commit(s, "1111111", "Lint")
    commit(s, "2222222", "Lint")
    commit(s, "3333333", "Rond")
    commit(s, "4444444", "Round", "--amend")
    s.run("git commit -q --amend --no-edit", "")
    assert commits(home) == [("1111111", "Lint"), ("2222222", "Lint"), (None, "Round")]
    home.session(days=1).run("git commit --amend --no-edit", "[main 5555555] Round")
    assert sorted(commits(home)) == [("1111111", "Lint"), ("2222222", "Lint"), ("5555555", "Round")]


def test_amending_a_commit_made_by_hand_replaces_no_other(home, s):
    commit(s, "1111111", "Round")
    s.run("git commit --amend --no-edit", "[main 2222222] By hand")
    assert commits(home) == [("1111111", "Round"), ("2222222", "By hand")]


@pytest.mark.parametrize(
    ("reset", "has_failed", "left"),
    [
        ("git reset --soft HEAD~1", False, ["Lint", "Tax"]),
        ("git reset HEAD^", False, ["Lint", "Tax"]),
        ("git -C . reset --hard @~2", False, ["Lint"]),
        ("git reset --soft 1111111", False, ["Lint"]),
        ("git reset --soft $(git merge-base HEAD main)", False, []),
        ("git reset --soft HEAD~ && make lint", True, ["Lint", "Tax"]),
        ("git reset --soft HEAD~1", True, ["Lint", "Tax", "Rond"]),
        ("make lint && git reset --soft HEAD~1", True, ["Lint", "Tax", "Rond"]),
        ("git reset HEAD~1 -- cart.py", False, ["Lint", "Tax", "Rond"]),
        ("git reset HEAD cart.py", False, ["Lint", "Tax", "Rond"]),
        ("git reset --hard origin/main", False, ["Lint", "Tax", "Rond"]),
    ],
)
def test_a_commit_that_was_reset_does_not_stand(home, s, reset, has_failed, left):
    commit(s, "1111111", "Lint")
    commit(s, "2222222", "Tax")
    commit(s, "3333333", "Rond")
    s.run(reset, f"Exit code {int(has_failed)}", error=has_failed)
    commit(s, "4444444", "Round")
    assert [subject for _, subject in commits(home)] == [*left, "Round"]


def test_a_reset_and_its_commit_on_one_line_count_in_their_order(home, s):
    commit(s, "1111111", "Rond")
    s.run("git reset --soft HEAD~1 && git commit -m Round", "[main 2222222] Round")
    s.run("git commit -m Trial && git reset --hard HEAD~1", "[main 3333333] Trial")
    assert commits(home) == [("2222222", "Round")]
    assert "Rond" not in markdown(home)


def test_a_commit_that_another_session_makes_again_counts_once(home, s):
    commit(s, "1111111", "Round")
    later = home.session(days=1)
    later.run("git reset --soft HEAD~1", "")
    commit(later, "2222222", "Round")
    assert commits(home) == [("2222222", "Round")]


def test_a_reset_leaves_the_files_uncommitted_unless_it_is_hard(home, s):
    s.edit("cart.py", "a", "b")
    commit(s, "1111111", "Round")
    s.run("git reset --soft HEAD~1", "")
    assert "Changed, with no commit seen: cart.py" in home.reply()
    s.run("git reset --hard", "")
    assert "no commit seen" not in home.reply()


def test_a_result_that_arrives_after_its_call_was_indexed_counts_too(home, s):
    s.call("Bash", command="git commit -m Round")
    assert commits(home) == []
    s.result("[main 9fceb02] Round")
    s.call("Bash", command="cat old.log")
    assert commits(home) == [("9fceb02", "Round")]
    s.result("[main 1111111] Only quoted")
    assert commits(home) == [("9fceb02", "Round")]
    home.assert_like_fresh("Round", "1111111")


@pytest.mark.parametrize("filler", ["", "echo one more step\n" * 500], ids=["short", "long"])
def test_a_secret_that_is_learnt_later_leaves_the_stored_subjects_and_paths(home, s, filler):
    secret = "x8Kq2mVt9Lp4zR7w"
    s.run(f"{filler}touch {secret}.txt; git commit -qam 'Use {secret} here'", "done")
    assert secret in home.reply()
    home.session(days=1).user(f"DB_PASSWORD={secret}")
    assert commits(home) == [(None, "Use [REDACTED] here")]
    assert not home.holds(secret)


def test_a_forgotten_call_takes_its_subject_along(home, s):
    call = s.call("Bash", command="git commit -qm 'Feed the quokka'")
    s.result("done")
    assert commits(home) == [(None, "Feed the quokka")]
    home.run("forget", call, "--yes")
    assert commits(home) == []
    assert not home.holds("quokka")


def test_the_work_of_a_session_is_the_same_from_the_archive(home, s):
    home.configure(archive=True)
    s.run("cat > run.sh <<'EOF'\n# Run it\nEOF\nsed -i s/a/b/ cart.py", "done")
    commit(s, "1111111", "Rond")
    s.run("git reset --soft HEAD~1 && git commit -qm Round", "done")
    before = home.ask()["sessions"][0]
    assert list(before["changed"]) == ["/code/app/cart.py", "/code/app/run.sh"]
    shutil.rmtree(home.projects)
    home.delete_index()
    after = home.ask()["sessions"][0]
    assert after["archived"]
    for key in ("changed", "commits", "standing"):
        assert after[key] == before[key]


def test_a_fork_does_not_repeat_its_parents_commits(home, s):
    commit(s, "1111111", "Round")
    commit(s.fork(), "2222222", "Tax")
    assert commits(home) == [("2222222", "Tax"), ("1111111", "Round")]


@pytest.mark.parametrize("seed", range(3))
def test_any_run_of_commits_amendments_and_resets_ends_as_git_would_have_it(home, s, seed):
    chance = random.Random(seed)
    log = []
    for number in range(30):
        hash = f"{number:07}"
        subject = chance.choice(["Lint", "Tax", f"Step {number}"])
        action = chance.choice(["commit", "commit", "reword", "amend", "reset"])
        if action == "commit" or not log:
            commit(s, hash, subject)
            log.append((hash, subject))
        elif action == "reword":
            commit(s, hash, subject, "--amend")
            log[-1] = (hash, subject)
        elif action == "amend":
            _, subject = log[-1]
            s.run("git commit --amend --no-edit", f"[main {hash}] {subject}")
            log[-1] = (hash, subject)
        else:
            s.run("git reset --soft HEAD~1", "")
            log.pop()
    assert commits(home) == log


def test_a_session_listed_alone_has_all_its_subjects(home, s):
    subjects = [
        f"Round the total of cart number {number} to whole cents before tax" for number in range(14)
    ]
    for number, subject in enumerate(subjects):
        commit(s, f"{number:07}", subject)
    reply = home.reply()
    assert all(subject in reply for subject in subjects)


def test_the_other_repository_is_named(home, s):
    s.run("gh pr create -t 'Round'", "https://github.com/ada/app/pull/64")
    s.run("gh pr create -t 'Export it'", "https://gitlab.com/lib/money/-/merge_requests/2142")
    assert "opened PR #64 Round; lib/money#2142 Export it" in home.reply()
    assert "lib/money#2142 Export it" in home.reply(ref=s.handle)
    assert "[lib/money#2142]" in markdown(home)


def test_a_busy_week_is_paged_and_keeps_every_subject_whole(home):
    subjects = []
    for number in range(70):
        s = home.session(days=number // 10)
        s.user(f"Round the total of cart {number} to whole cents")
        for step in range(number % 7):
            subject = f"Step {step} in rounding the total of cart {number}, half up and before tax"
            commit(s, f"a{number:03}{step:03}", subject)
            subjects.append(subject)
    pages = [home.reply(since="2026-03")]
    while "More: offset=" in pages[-1]:
        offset = re.search(r"More: offset=(\d+)", pages[-1])[1]
        pages.append(home.reply(since="2026-03", offset=offset))
    assert 1 < len(pages) < 6
    assert all(len(page) <= 8000 for page in pages)
    week = "\n".join(pages)
    assert all(subject in week for subject in subjects)
    assert len(re.findall(r"(?m)^\w{8} Round the total", week)) == 70
    assert markdown(home).endswith("Only 60 of the sessions are shown.")
    whole = markdown(home, limit=100)
    assert all(subject in whole for subject in subjects)
    assert not re.search(r"\ba\d{6}", whole)


def test_one_session_with_very_many_commits_counts_the_earlier_ones(home, s):
    for number in range(150):
        commit(s, f"{number:07}", f"Step {number} " + "of rounding the total " * 6)
    reply = home.reply()
    assert len(reply) < 9000
    assert "Step 149 " in reply
    assert re.search(r"; and \d+ earlier", reply)


@pytest.mark.parametrize(
    ("subject", "written"),
    [
        ("Keep `a<b>` in snake_case (#24)", "Keep `a<b>` in snake_case (#24)"),
        ("1. ``<img> ![x](y) _a_ &lt;", r"1\. \`\`\<img> !\[x](y) \_a\_ \&lt;"),
        ("# \x1b[31mRed", r"\# Red"),
    ],
)
def test_a_subject_stays_text_in_markdown(home, s, subject, written):
    commit(s, "1111111", subject)
    assert markdown(home).endswith(f"1111111 {written}")


def test_markdown_is_by_day_and_project(home, s):
    commit(s, "1111111", "Round <b>totals</b> in cart_total")
    s.clock = s.clock.replace(day=5)
    s.run("gh pr create -t 'Round it'", "https://github.com/ada/app/pull/64")
    other = home.session("site", days=2)
    other.user("Restyle the footer")
    other.record(type="pr-link", prNumber=64, prUrl="https://github.com/ada/app/pull/64")
    other.claude("Done.")
    assert markdown(home).split("\n\n") == [
        "## 2026-03-03",
        "### app",
        "- Round the total\n  - 1111111 Round \\<b>totals\\</b> in cart_total",
        "## 2026-03-05",
        "### app",
        "- Round the total (open)\n  - PR [#64](https://github.com/ada/app/pull/64) Round it",
        "### site",
        "- Restyle the footer",
    ]


def test_a_merge_counts_if_it_made_a_commit(home):
    s = home.session()
    s.run("git merge tax -m 'Merge the tax'", "Merge made by the 'ort' strategy.")
    s.run("git merge cents -m 'Merge the cents'", "Updating 1a2b3c4..5d6e7f8\nFast-forward")
    s.run("git merge --continue", "[main 9fceb02] Merge the coupons")
    subjects = [commit["subject"] for commit in home.ask()["sessions"][0]["commits"]]
    assert subjects == ["Merge the tax", "Merge the coupons"]


def test_other_words_choose_among_pull_requests_with_one_number(home):
    made = {}
    for project, subject in (("app", "quokka"), ("lib", "wombat")):
        s = home.session(project)
        s.user(f"Feed the {subject}")
        made[subject] = s.run("gh pr create --fill", f"https://github.com/ada/{project}/pull/89")
    assert {subject: home.refs(f"PR 89 {subject}")[0] for subject in made} == made
