import random

from klodmem._text import cut


def test_passages_are_bounded_and_lose_nothing():
    rng = random.Random(2)
    for _ in range(200):
        text = "".join(
            rng.choices(["word ", "\n", "\n\n", "。", "x" * 700, ". "], k=rng.randrange(1, 400))
        )
        pieces = cut.passages(text)
        assert "".join(pieces) == text
        assert all(0 < len(piece) <= cut.PASSAGE for piece in pieces)


def test_an_excerpt_keeps_the_start_the_end_and_the_trouble():
    lines = [f"step {number} went well" for number in range(5000)]
    lines[2500] = "ERROR: the widget broke"
    excerpt = cut.excerpt("\n".join(lines))
    assert {"step 0 went well", "ERROR: the widget broke", "step 4999 went well"} <= set(
        excerpt.split("\n")
    )
    assert len(excerpt) < 1.2 * cut.TOOL_PASSAGE


def test_an_excerpt_of_nothing_but_trouble_is_still_short():
    assert len(cut.excerpt("".join(f"error {n} " for n in range(10**5)))) < 1.2 * cut.TOOL_PASSAGE
