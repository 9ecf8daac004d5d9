"""Exports, as a CommonMark parser reads them."""

import random

import pytest

pytest.importorskip("markdown_it")

from markdown_it import MarkdownIt

from klodmem._answers.results import ShownMessage
from klodmem._front.render.export import Detail, contained, export
from klodmem._model import Caller, Form
from tests.support import mostly_slow

PARSERS = [MarkdownIt("commonmark"), MarkdownIt("commonmark").enable("table")]
for each in PARSERS:
    each.validateLink = lambda _: True  # as the specification has it

INDENTS = [" ", "  ", "   "]
MARGINS = (
    [""] * 8
    + INDENTS
    + ["    ", "      ", "\t", "- ", "  - ", "1. ", "10) ", "> ", ">", "> - ", "* "]
)

FENCES = ["```", "````", "~~~", "```py", "~~~ a`b", '```"', "``` ", "`", "``", "\\", "\\`"]
BREAKS = ["|", "|-|-|", "\r", "\x0c", "", "", "", "word", "more words"]
HTML = ["<b>", "<script>", "<!--", "<?", "<pre>", "<http://a.example>", "<"]
CODE_SPANS = ["`<b>`", "`a|<b>`", "``<b>``", "`x`"]
HEADINGS = ["# a", "## User · 1", "#", "##\ta", "### a", "---", "===", "-", "=", "***"]
LINKS = ["![a](http://a.example)", "[a]", "[a]: /b", "[a](b.md)", "[a](javascript:b)"]
HALF_LINKS = ["[a", "]: /b", "[a](", ")", '"', "!"]
PIECES = FENCES + BREAKS + HTML + CODE_SPANS + HEADINGS + LINKS + HALF_LINKS


def top_headings(tokens):
    """Return the depth of nesting and the text of each heading of the document's own rank."""
    opened = [
        at
        for at, token in enumerate(tokens)
        if token.type == "heading_open" and token.tag in ("h1", "h2")
    ]
    return [(tokens[at].level, tokens[at + 1].content) for at in opened]


def assert_inert(tokens):
    """Check that nothing is HTML, a picture or a script."""
    for token in tokens:
        assert_inert(token.children or ())
        assert token.type not in ("html_block", "html_inline", "image")
        assert not token.attrs.get("href", "").startswith("javascript")


def assert_contained(text, form):
    """Check that a message changes nothing around it, and return it as it is exported."""
    body = contained(ShownMessage("a:1", form, 0, text))
    for parser in PARSERS:
        references = {}
        tokens = parser.parse(f"## one\n\n{body}\n\n## two\n\nlast", references)
        assert top_headings(tokens) == [(0, "one"), (0, "two")], text
        assert tokens[-2].content == "last" and not references.get("references"), text
        assert_inert(tokens)
    return body


def random_line(chance):
    pieces = chance.choices(PIECES, k=chance.choice([1, 1, 2, 3]))
    return chance.choice(MARGINS) + chance.choice(["", " "]).join(pieces)


def random_block(chance):
    """Return the lines of a fenced block that is nearly or wholly in order."""
    margins = [chance.choice(MARGINS)] * 5 + INDENTS
    fence = chance.choice(["```", "~~~", "````"])
    return [chance.choice(margins) + line for line in (fence, random_line(chance), fence)]


@pytest.mark.parametrize("seed", mostly_slow(range(8), 1))
def test_no_message_leaves_its_place(seed):
    chance = random.Random(seed)
    left_as_markdown = 0
    for _ in range(1000):
        lines = []
        for _ in range(chance.randint(1, 3)):
            lines.append(random_line(chance))
            if chance.random() < 0.4:
                lines += random_block(chance)
        body = assert_contained("\n".join(lines), chance.choice([Form.PROMPT, Form.REPLY]))
        if not body.partition("\n")[0].endswith("```text"):
            left_as_markdown += 1
    assert left_as_markdown > 50  # Fencing everything would pass too.


@pytest.mark.parametrize(
    "text",
    [
        "- step\n  ```\n<img src=x onerror=y>\n  ```",
        "1. step\n   ```sh\n   make\n```\nafter",
        "User · 2026-03-03 12:00 · 12345678:9\n---",
        "### **User** · 2026-03-03",
        "a ` b\n`<b>` c",
        "```\nnever closed",
    ],
)
def test_what_would_break_out_is_fenced_whole(text):
    body = assert_contained(text, Form.REPLY)
    assert [token.content for token in PARSERS[0].parse(body)] == [text + "\n"]


def test_ordinary_markdown_stays_markdown():
    text = "Use `List<int>`, see [it](docs/a.md).\n\n---\n\n"
    text += "1. Run:\n   ```sh\n   a <b\n   ```\n\n```\n# c\n<b>\n```\n"
    assert assert_contained(text, Form.REPLY) == text
    assert assert_contained("## Plan\n\n" + text, Form.REPLY) == "#### Plan\n\n" + text


def test_a_whole_export_has_one_heading_for_each_message(home):
    s = home.session("# <i>app")
    s.user("open\n```")
    s.run("cat page.html", "<script>\n## User")
    s.claude("Title\n===")
    s.title("<b>A</b> ![x](y) #")
    for detail, speakers in (
        (Detail.TALK, ["User", "Claude"]),
        (Detail.FULL, ["User", "Call", "Output", "Claude"]),
    ):
        document, _ = home.engine().view(
            lambda view, detail=detail: export(view, s.handle, detail), Caller()
        )
        tokens = PARSERS[0].parse(document)
        assert [text.split()[0] for _, text in top_headings(tokens)[1:]] == speakers
        assert "<h1>&lt;b&gt;A&lt;/b&gt; ![x](y) #</h1>" in PARSERS[0].render(document)
        assert_inert(tokens)
