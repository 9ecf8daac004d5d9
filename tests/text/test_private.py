import pytest

from klodmem._text.redact import has_unclosed_private, redact

EITHER = pytest.mark.parametrize("by_person", [True, False])


def redacted_text(text, **options):
    redacted, _ = redact(text, **options)
    return redacted


@EITHER
@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a <private>x</private> b", "a [REDACTED] b"),
        ("a<PRIVATE>x\ny</Private>b", "a[REDACTED]b"),
        ("a <private>x <private>y</private> z</private> b", "a [REDACTED] b"),
        ('a <private reason="pay">x</private> b', "a [REDACTED] b"),
        ("a <private note>x</private> b", "a [REDACTED] b"),
        ("run `login <private>x</private>` now", "run `login [REDACTED]` now"),
        ("`<private>x</private>`", "`[REDACTED]`"),
        ("`a`<private>`x`</private>`b`", "`a`[REDACTED]`b`"),
        ("```\nhost <private>x</private>\n```", "```\nhost [REDACTED]\n```"),
        ("12:00:01 INFO user=<private>x</private> ok", "12:00:01 INFO user=[REDACTED] ok"),
        (
            "ssh -i <private key> host <private>x</private> b",
            "ssh -i <private key> host [REDACTED] b",
        ),
        ("PKey<Private> and <private>x</private> b", "PKey<Private> and [REDACTED] b"),
        ("use `<private>` so: <private>x</private> b", "use `<private>` so: [REDACTED] b"),
        ("a <private>x PKey<Private> y</private> b", "a [REDACTED] b"),
        ("a <private>x user=<private> y</private> b", "a [REDACTED] b"),
        ("a <private>x `</private>` y</private> b", "a [REDACTED] b"),
        ("<private>x `<private>y</private>` z</private> b", "[REDACTED] b"),
    ],
)
def test_a_pair_hides_its_content(text, expected, by_person):
    assert redacted_text(text, by_person=by_person) == expected
    assert not has_unclosed_private(text)


@EITHER
@pytest.mark.parametrize(
    "text",
    [
        "ssh -i <private key> host",
        "<private key> goes here",
        "ssh -i <private> host",
        "fn load() -> PKey<Private> {",
        "let key: Rsa::<Private> = load();",
        "Result<PKey<Private>, Error>",
        "the `<private>` tag",
        "wrap it in `<private>` and `</private>` tags",
        "run ``grep <private> log`` first",
        'search for "<private>" in it',
        "see:\n```xml\n<private>\n```\nand more",
        "see:\n  ~~~\n  a <private> b\n  ~~~\nand more",
        "     1→```\n     2→<private>\n     3→```\n     4→and more",
        "2025-03-01 12:00:01.123456+0100 0x1a2b Default 0x0 88 trustd: id <private> is not valid",
        "default\t12:00:01.123456+0100\tShop\tOpened <private> for reading",
        "Mar  1 12:00:01 laptop shop[88]: opened <private> twice",
        "it logs 2025-03-01T12:00:01Z opened <private> twice",
        "12:00:01 opened <private> twice",
        "[error] cannot open <private> for reading",
        "WARN cannot open <private> for reading",
        "Error: cannot open <private> for reading",
        "connecting with user=<private> host=<private>",
        "Task finished, path: <private>, code: 2",
        "opened /Users/<private>/notes.txt",
        "a stray </private> tag",
    ],
)
def test_the_same_letters_elsewhere_lose_nothing(text, by_person):
    text += "\nthe rest"
    assert redacted_text(text, by_person=by_person) == text
    assert not has_unclosed_private(text)


@pytest.mark.parametrize(
    "kept",
    [
        "a ",
        "my salary is",
        "工资是",
        "note: ",
        "pin=",
        "at 10:30 I saw ",
        "2025-03-01 met Bob, ",
        "after `ls` and PKey<Private> ",
        "a stray ` and ",
        "```\ncode\n```\nthen ",
        "```\nnever closed, and ",
        "12:00:01 INFO started\nand my own words: ",
    ],
)
def test_an_unclosed_tag_in_a_sentence_hides_the_rest_of_a_persons_text(kept):
    text = f"{kept}<private>never closed\nmore"
    assert redacted_text(text) == f"{kept}[REDACTED]"
    assert has_unclosed_private(text)
    assert redacted_text(text, by_person=False) == text


@EITHER
@pytest.mark.parametrize(
    "kept", ["", "a\n  ", "     1→a\n     2→", "1\ta\n2\t", "+ ", "- ", 'Save text: "']
)
def test_an_unclosed_tag_that_opens_a_line_hides_the_rest_of_any_text(kept, by_person):
    assert redacted_text(f"{kept}<private>\nmore", by_person=by_person) == f"{kept}[REDACTED]"


def test_a_later_pair_does_not_close_an_earlier_tag():
    assert redacted_text("a <private>x <private>y</private> z") == "a [REDACTED]"


def test_line_numbers_can_be_kept():
    assert (
        redacted_text("a\n<private>b\nc\n</private>\nd", keep_lines=True) == "a\n[REDACTED]\n\n\nd"
    )
