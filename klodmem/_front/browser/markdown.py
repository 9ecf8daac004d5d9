"""Markdown as styled lines. It stays text: nothing becomes a link, and no address is hidden."""

import re
from collections.abc import Iterator

from rich.text import Text

from klodmem._text.fences import fenced_lines

_CODE = "cyan"
_HEADING = re.compile(r" {0,3}#{1,6} +(.*)")
_BULLET = re.compile(r"^(\s*)[-*+] (?=\S)")
# A code span, or bold text. A `**` inside a word is a power or a pattern, as in `src/**/*.py`.
_INLINE = re.compile(
    r"(?<![\w`])`(?P<code>[^\s`][^`]{0,500})`(?!\w)"
    r"|(?<![\w/*])\*\*(?P<bold>[^\s*][^*]{0,500})(?<=\S)\*\*(?![\w/*])"
)


def markdown_lines(text: str) -> Iterator[Text]:
    """Yield a styled line for each line of Markdown."""
    fenced = fenced_lines(text)
    for number, line in enumerate(text.split("\n")):
        heading = _HEADING.match(line)
        if number in fenced:
            is_fence = line.lstrip().startswith(("```", "~~~"))
            yield Text(line, "dim" if is_fence else _CODE)
        elif heading:
            yield _styled(heading[1], "bold magenta")
        elif line.lstrip().startswith("> "):
            yield _styled(line, "italic")
        else:
            yield _styled(_BULLET.sub(r"\1• ", line))


def _styled(line: str, style: str = "") -> Text:
    """Return a line with its code spans and bold text styled, and their marks left out."""
    text = Text(style=style)
    done = 0
    for match in _INLINE.finditer(line):
        text.append(line[done : match.start()])
        if match["code"]:
            text.append(match["code"], _CODE)
        else:
            text.append(_styled(match["bold"], "bold"))
        done = match.end()
    text.append(line[done:])
    return text
