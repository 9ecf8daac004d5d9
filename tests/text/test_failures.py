"""Judging output by what it says."""

import random

import pytest

from klodmem._text.causes import causes, symptom_of
from klodmem._text.failures import quotes_failure, shows_failure

FAILED = [
    "--- FAIL: TestCart (0.01s)",
    "FAIL\texample.com/shop\t0.2s",
    "cart/total.go:12:3: undefined: tax",
    "[lint:go] 2 issues:",
    "\x1b[33m[lint]\x1b[0m \x1b[31mERROR\x1b[0m task failed",
    "========== 1 failed, 3 passed in 0.21s ==========",
    "FAILED (failures=2)",
    "cart.py:3: error: Incompatible return value type",
    "Found 3 errors.",
    "Traceback (most recent call last):\n  File \"a.py\", line 1\nKeyError: 'tax'",
    "Tests:       1 failed, 4 passed, 5 total",
    " Test Files  1 failed | 2 passed (3)",
    "  2 failing",
    "src/cart.ts(4,9): error TS2304: Cannot find name 'tax'.",
    "web:build: src/cart.ts:4:9 - error TS2304: Cannot find name 'tax'.",
    "✖ 3 problems (2 errors, 1 warning)",
    "npm ERR! code ERESOLVE",
    "not ok 3 - adds tax",
    "error[E0425]: cannot find value `tax` in this scope",
    "test result: FAILED. 3 passed; 1 failed; 0 ignored",
    "cart.c:4:9: error: 'tax' undeclared",
    "make[1]: *** [Makefile:4: all] Error 2",
    "collect2: error: ld returned 1 exit status",
    "[INFO] BUILD FAILURE",
    "BUILD FAILED in 3s",
    'Exception in thread "main" java.lang.NullPointerException',
    "Failed!  - Failed:     1, Passed:     4",
    "5 examples, 1 failure",
    "FAILURES!\nTests: 3, Assertions: 3, Failures: 1.",
    "** BUILD FAILED **",
    "CONFLICT (content): Merge conflict in cart.py",
    "fatal: not a git repository",
    "bash: line 1: quokka: command not found",
    "│ Error: Unsupported argument",
    "# pass 2\n# fail 1",
    "Tests run: 4, Failures: 1, Errors: 0",
    "4 tests completed, 1 failed",
    "0 examples, 0 failures, 1 error occurred outside of examples",
    "    1 Error(s)",
    "tests/test_cart.py::test_tax FAILED   [100%]",
    "ruff.....................Failed",
    "1 file would be reformatted",
    "[ERROR] /code/Cart.java:[12,9] cannot find symbol",
    "thread 'main' panicked at src/main.rs:2:5:\nno tax",
    "cart.rb:3:in `total': undefined method `tax' for nil (NoMethodError)",
    "error Command failed with exit code 1.",
    "husky - pre-commit script failed (code 1)",
    "sh: 1: tsc: not found",
    "Error response from daemon: port is already allocated",
    "Cannot connect to the Docker daemon at unix:///var/run/docker.sock.",
    "dial tcp 127.0.0.1:5432: connect: connection refused",
    "3 passed\nerror: coverage is below 90%",
]
PASSED = [
    "",
    "--- PASS: TestFailureIsReported (0.00s)\nok  \texample.com/shop\t0.2s",
    "0 issues.",
    "0 errors, 2 warnings, 0 informations",
    "Passed: 25, Failed: 0",
    "test result: ok. 3 passed; 0 failed; 0 ignored",
    "5 examples, 0 failures",
    "===== 3 passed, 1 xfailed in 0.1s =====",
    "✖ 2 problems (0 errors, 2 warnings)",
    "cart.c:4:9: warning: unused variable 'tax'",
    "[main 1a2b3c4] Fix error: totals failed",
    '\t\treturn fmt.Errorf("failed to add: %w", err)',
    "+FAIL is printed here",
    "# FAIL:  0\n# ERROR: 0",
    "ERROR    cart.py:3 payment declined\n=== 1 passed in 0.1s ===",
    "Error: provoked\n--- PASS: TestCart (0s)\nPASS",
    "Traceback (most recent call last):\nValueError: provoked\nRan 3 tests in 0.1s\n\nOK",
    "w: file:///code/Cart.kt:1:1 Variable is never used",
    "cart.py:3:1: DeprecationWarning: use total()",
    "Found 3 errors (3 fixed, 0 remaining).",
    "1a2b3c4 fix: retry when the connection refused us",
    "Error: upload failed, retrying\n" + "compiled a module\n" * 30,
]


@pytest.mark.parametrize("output", FAILED)
def test_a_failure_of_any_toolchain(output):
    assert shows_failure(output)
    assert shows_failure("working\n" * 5000 + output.replace("\n", "\r\n") + "\r\n")
    assert quotes_failure(f"what now?\n\n```\n{output}\n```")


@pytest.mark.parametrize("output", PASSED)
def test_a_success_that_mentions_trouble(output):
    assert not shows_failure(output)


@pytest.mark.parametrize(
    ("prompt", "is_pasted"),
    [
        ("I get TypeError: tax is not a function", True),
        ("look at this: cart.go:3:1: undefined: tax", True),
        ("I get connect ECONNREFUSED 127.0.0.1:5432", True),
        ("it says permission denied (publickey)", True),
        ("got error[E0382]: borrow of moved value", True),
        ("java.lang.NullPointerException\n\tat shop.Cart.total(Cart.java:3)", True),
        ("add error handling, and make the failed tests pass", False),
        ('use fmt.Errorf("failed to add: %w", err)', False),
    ],
)
def test_a_prompt_may_quote_an_error_in_mid_line(prompt, is_pasted):
    assert quotes_failure(prompt) is is_pasted


def test_output_that_was_read_from_a_file_has_line_numbers():
    assert shows_failure("     1→running\n     2→--- FAIL: TestCart")
    assert not shows_failure("1\tok\n2\t0 failed")


def test_a_cause_is_the_same_wherever_it_turns_up():
    rng = random.Random(1)
    found = set()
    for _ in range(50):
        prefix = rng.choice(["", "[lint] ", "\x1b[32m[lint:go]\x1b[0m "])
        position = f"pkg{rng.randrange(9)}/a.go:{rng.randrange(999)}:{rng.randrange(99)}"
        progress = "checked a file\n" * rng.randrange(60)
        output = f"{progress}{prefix}{position}: undefined: tax rate\nERROR task failed"
        found.add(tuple(causes(output)))
    assert found == {("undefined: tax rate",)}


def test_a_bare_verdict_or_a_wrapper_is_no_symptom():
    assert (
        symptom_of("--- FAIL: TestCart\nFAIL\n[test] ERROR task failed").line
        == "--- FAIL: TestCart"
    )
    assert symptom_of('{\n"message": "Bad credentials"\n}').line == '"message": "Bad credentials"'


def test_the_symptom_is_the_line_that_was_asked_for():
    output = "checking\na.go:1:1: undefined: tax\nb.go:2:2: unused variable price\n2 issues:"
    assert [symptom_of(output, query).file for query in ("", "unused price")] == ["a.go", "b.go"]
