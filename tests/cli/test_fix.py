"""`klodmem fix`, and how it reads standard input."""

import io
import json
import os
import sys

import pytest

from klodmem._front.cli.pipes import has_piped_input
from klodmem._front.cli.program import exit_status_of

ERROR = "ModuleNotFoundError: No module named 'quokka'"
PASSING = "".join(f"tests/test_cart.py::test_{number} PASSED\n" for number in range(60))


@pytest.fixture
def fix(home, monkeypatch, capsys):
    """Return a function that runs the command in this process, and gives its status and output."""

    def run(*arguments, log=b""):
        data = log.encode() if isinstance(log, str) else log
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(data)))
        status = exit_status_of(["fix", *arguments])
        captured = capsys.readouterr()
        return status, captured.out + captured.err

    return run


def fixed_before(home, error=ERROR, remedy="pip install quokka", days=0):
    """Record a failure with its fix, and return the failure's ref."""
    s = home.session("shop", days=days)
    ref = s.run("python run.py", error, error=True)
    s.run(remedy, "done")
    s.run("python run.py", "ok")
    return ref


def test_a_piped_log_gets_the_fix_first_in_a_few_lines(home):
    ref = fixed_before(home)
    lines = home.run("fix", stdin=f"{PASSING * 200}{ERROR}\n{PASSING * 200}").splitlines()
    assert lines[0] == "Fix: pip install quokka"
    assert ref in lines[-1]
    assert len(lines) <= 5


@pytest.mark.parametrize("words", [[ERROR], ["No", "module", "named", "quokka"], ["quokka"]])
def test_a_typed_error_may_be_a_part_of_its_line(home, fix, words):
    fixed_before(home)
    status, output = fix(*words)
    assert status == 0
    assert output.startswith("Fix: pip install quokka\n")


@pytest.mark.parametrize(
    "log",
    [
        f"{PASSING}{ERROR}\n".replace("\n", "\r\n").encode("utf-8-sig"),
        f"{PASSING}{ERROR}\n".encode("utf-16"),
        f"{PASSING}\x1b[31m{ERROR}\x1b[0m".encode(),
        b"\xff\x00binary\n" + ERROR.encode(),
        f"{PASSING}test\tRun it\t2026-03-01T12:00:00.1234567Z {ERROR}\n".encode(),
        f"{PASSING}web-1  | {ERROR}\n".encode(),
    ],
    ids=["CRLF", "UTF-16", "colour", "binary", "CI", "compose"],
)
def test_a_log_is_read_as_people_have_it(home, fix, log):
    fixed_before(home)
    assert fix(log=log)[1].startswith("Fix: pip install quokka\n")


def test_another_errors_fix_is_not_offered(home, fix):
    fixed_before(home, "ModuleNotFoundError: No module named 'quokka.yaml'\n1 failed, 3 passed")
    fixed_before(home, "ORA-00942: table or view does not exist")
    for status, output in (fix(log=f"{ERROR}\n1 failed, 60 passed\n"), fix("ORA-01017")):
        assert status == 1
        assert output.startswith("No earlier failure has this error")


def test_a_line_in_any_words_is_an_error_if_it_was_one_before(home, fix):
    fixed_before(home, "quokka: the manifest needs an update", "quokka tidy")
    fixed_before(home, f"warming the numbat cache\nstep 2\n{ERROR}")
    log = f"{PASSING}quokka: the manifest needs an update\n{PASSING}"
    assert fix(log=log)[1].startswith("Fix: quokka tidy\n")
    assert fix(log=f"{PASSING}warming the numbat cache\n{PASSING}")[0] == 1


def test_it_says_when_the_fix_is_not_for_the_first_error(home, fix):
    fixed_before(home)
    status, output = fix(log=f"cart.go:1:1: undefined: numbat\n{ERROR}\n")
    assert status == 0
    assert output.endswith("first error: cart.go:1:1: undefined: numbat\n")


def test_a_sure_fix_goes_before_a_later_failure_without_one(home, fix):
    fixed_before(home)
    home.session(days=1).run("python run.py", ERROR, error=True)
    assert fix(ERROR)[1].startswith("Fix: pip install quokka\n")


def test_a_doubt_is_in_the_first_words(home, fix):
    s = home.session()
    s.run("go build ./...", "cart/total.go:12:3: undefined: quokka", error=True)
    s.edit("cart/total.go", "quokka", "wombat")
    s.run("make test", "ok")
    lines = fix(log="tax/rate.go:40:9: undefined: quokka\n")[1].splitlines()
    assert lines[:4] == [
        "Likely fix: Edit cart/total.go",
        "    - quokka",
        "    + wombat",
        "  Doubt: probably fixed: a different check passed",
    ]


def test_an_error_with_no_fix_on_record_is_not_denied(home, fix):
    prompt = home.session().user("The build says the numbat cache is stale, whatever that means")
    failure = home.session().run("python run.py", ERROR, error=True)
    for error, ref in (("the numbat cache is stale", prompt), (ERROR, failure)):
        status, output = fix(error)
        assert status == 1
        assert ref in output


def test_a_note_that_quotes_the_error_is_an_answer(home, fix):
    home.memory("venv", "On `No module named 'quokka'`, activate it.", description="Use the venv")
    status, output = fix(log=ERROR)
    assert status == 0
    assert output.startswith("Note: Use the venv")


def test_json(home, fix):
    ref = fixed_before(home)
    (hit,) = json.loads(fix("--json", log=PASSING + ERROR)[1])["hits"]
    assert (hit["ref"], hit["error"], hit["fixed"], hit["project"]) == (ref, ERROR, True, "shop")
    assert [message["text"] for message in hit["fix"]] == ["Bash pip install quokka"]
    status, output = fix("--json", log=PASSING)
    assert status == 1
    assert json.loads(output)["hits"] == []


def test_a_secret_in_the_log_is_not_printed(home, fix):
    status, output = fix(log="error: the login with DB_PASSWORD=x8Kq2mVt9Lp4 was refused\n")
    assert status == 1
    assert "was refused" in output
    assert "x8Kq2mVt9Lp4" not in output


def test_no_input_is_an_error_that_says_what_to_give(home):
    assert "| klodmem fix" in home.run("fix", status=2)


@pytest.mark.parametrize(
    ("data", "is_closed", "expected"),
    [(b"log", True, True), (b"log", False, True), (b"", True, False), (b"", False, False)],
)
def test_only_a_pipe_with_data_counts_as_piped_input(monkeypatch, data, is_closed, expected):
    read_end, write_end = os.pipe()
    with open(read_end) as reader, open(write_end, "wb", buffering=0) as writer:
        if data:
            writer.write(data)
        if is_closed:
            writer.close()
        monkeypatch.setattr("sys.stdin", reader)
        assert has_piped_input(wait=0.01) is expected
        if data:
            assert os.read(sys.stdin.fileno(), 10) == data


def test_a_file_counts_as_piped_input_but_the_null_device_does_not(home, monkeypatch):
    for path, expected in ((home.write("build.log", "log"), True), (os.devnull, False)):
        with open(path) as file:
            monkeypatch.setattr("sys.stdin", file)
            assert has_piped_input(wait=0) is expected
