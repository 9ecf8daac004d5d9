"""Picking the error lines out of a log."""

import random
import tracemalloc

import pytest

from klodmem._text.logs import error_wordings, read_log

GO_PASSES = "=== RUN   TestCart\n--- PASS: TestCart (0.00s)\n"
PROGRESS = "compiled a module\n"


@pytest.mark.parametrize("filler", [GO_PASSES, PROGRESS])
@pytest.mark.parametrize(
    ("printed", "found"),
    [
        ("cart/total.go:12:3: undefined: tax", None),
        ("error: could not reach the staging cluster", None),
        ("    store_test.go:21: dial tcp :5432: connection refused", None),
        ("FAILED tests/test_db.py::test_cart - KeyError: 'SHOP_URL'", "KeyError: 'SHOP_URL'"),
        ("error: no value `tax`\n --> src/cart.rs:4:9", "src/cart.rs:4:9: error: no value `tax`"),
        ("--- FAIL: TestQuokka (0.01s)", None),
    ],
)
def test_an_error_is_found_anywhere_however_the_log_is_cut(filler, printed, found):
    chance = random.Random(1)
    for _ in range(5):
        before = filler * chance.randrange(400)
        after = filler * chance.randrange(400)
        log = f"{before}{printed}\n{after}make: *** [test] Error 1\n1 failed, 60 passed in 2s\n"
        size = chance.choice([50, 777, 8192])
        pieces = [log[start : start + size] for start in range(0, len(log), size)]
        assert read_log(pieces).errors == [found or printed.strip()]


def test_a_log_that_went_well_names_no_error():
    log = read_log([GO_PASSES * 50, "0 errors, 2 warnings\nok  \tshop/cart\t0.2s\n"])
    assert log.errors == []


def test_memory_does_not_grow_with_the_log():
    def pieces():
        yield "cart.go:1:1: undefined: tax\n"
        for _ in range(1000):
            yield "x" * 8000  # one line of 8 MB
        for number in range(1000):
            yield f"\nERROR request {number:x}z{number:x} was lost"

    read_log(["error: compile the patterns first\n"])
    tracemalloc.start()
    found = read_log(pieces()).errors
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert found[0] == "cart.go:1:1: undefined: tax"
    assert len(found) < 300
    assert peak < 2_000_000


def test_a_typed_error_is_searched_as_it_is_and_a_log_by_its_causes():
    assert error_wordings("why does the build fail") == ["why does the build fail"]
    assert error_wordings(PROGRESS * 9000 + "fatal: bad object\n") == ["fatal: bad object"]
    (ending,) = error_wordings(PROGRESS * 9000)
    assert len(ending) < 1000
