"""What a command line does."""

import random

import pytest

from klodmem._text import shell


@pytest.mark.parametrize(
    ("command", "files"),
    [
        ("sed -i '' 's/a/b/' a.py b.py", ["a.py", "b.py"]),
        ("sed -i -e s/a/b/ -e s/c/d/ a.py", ["a.py"]),
        ("sed -n 1,5p a.py", []),
        ("cd src && echo x >>'my notes.txt'", ["src/my notes.txt"]),
        ("cat > a.py <<'EOF'\nrm b.py > c\nEOF", ["a.py"]),
        ("git mv a b; cp c d; rm -f e *.o $TMP/f", ["a", "b", "d", "e"]),
        ("mv a.py lib/ && cp b.py c.py old", ["a.py", "lib/a.py", "old/b.py", "old/c.py"]),
        ("bash -c 'cd src; rm my\\ notes.txt'", ["src/my notes.txt"]),
        ("make 2>&1 >/dev/null | grep '>' x", []),
    ],
)
def test_changed_files(command, files):
    assert shell.changed_files(command) == files


@pytest.mark.parametrize(
    ("command", "ships"),
    [
        ("git --no-pager commit -m x", True),
        ('git add . && git -C "a b" -c user.name=x commit', True),
        ("gh pr create --fill", True),
        ("sh -c 'git commit -m x'", True),
        ('grep "git commit" a.sh', False),
        ("git log --grep commit", False),
        ('gh pr edit --body "$(cat <<\'EOF\'\nSay "hi"\ngit commit\nEOF\n)"', False),
    ],
)
def test_ships(command, ships):
    assert shell.ships(command) is ships


@pytest.mark.parametrize(
    ("command", "looks", "changes"),
    [
        ("git count-objects -v", True, False),
        ("cd x && git stash list | head", True, False),
        ("git config user.name", True, False),
        ("docker logs web 2>&1 | tail", True, False),
        ("uv run pytest -q 2>&1 | tail -5", False, False),
        ("cargo fmt --check", False, False),
        ("ruff check --fix .", False, True),
        ("pip install pytest", False, True),
        ("git config user.name Ada", False, True),
        ("sh renew.sh", False, True),
        ("echo 1 > .version", True, True),
        ("docker images; pip freeze; git tag; kubectl -n shop get pods", True, False),
        ("node -v && curl -s localhost/health && psql -c 'select 1'", False, False),
        ("python -c 'import shop; print(shop.__file__)'", False, False),
        ("curl -X POST localhost/reset", False, True),
        ("docker restart api", False, True),
        ("rails db:test:prepare", False, True),
        ("npm i -D eslint", False, True),
        ("lsof -ti:3000 | xargs kill", False, True),
        ("find . -name '*.pyc' -delete", False, True),
        ("git remote set-url origin ../shop", False, True),
        ("git remote get-url origin", True, False),
        ("git remote -v; git worktree list; git submodule status; git lfs ls-files", True, False),
        ("git config --get-all remote.origin.fetch; git tag -l 'v*'; git branch -a", True, False),
        ("git branch --set-upstream-to=origin/main", False, True),
        ("git tag v1", False, True),
        ("aws sts get-caller-identity; systemctl list-units", True, False),
        ("python list-users.py", False, True),
        ("go get example.com/quokka", False, True),
        ("export PORT=1", True, True),
        ("export PORT=1 && pytest", False, False),
    ],
)
def test_looking_checking_and_changing(command, looks, changes):
    assert (shell.only_looks(command), shell.may_change(command)) == (looks, changes)


def test_a_line_that_does_other_work_is_not_klodmems_own():
    assert shell.only_runs_klodmem("cd shop && klodmem search tax --json | jq .hits | head")
    for rest in ("| python fix.py", "| xargs rm", '"$(make tax)"', "&& make"):
        assert not shell.only_runs_klodmem(f"klodmem search {rest}")


def test_any_line_can_be_read():
    rng = random.Random(1)
    pieces = list("'\"\\|&;<>()`#\n   ") + "<< $( EOF git -C sed -i cd sudo A=1 x".split()
    for _ in range(2000):
        command = "".join(rng.choices(pieces, k=rng.randrange(14)))
        assert all(step.words for step in shell.invocations(command))
        assert shell.may_change(command) or not shell.changed_files(command), command
