"""The <private> tag, told apart from the same letters in code, logs and usage lines."""

import re

from klodmem._text.fences import MARGIN, fenced_blocks
from klodmem._text.secrets.scan import Found, any_of, line_before, verbose_pattern

_TAG = r"< (?P<closing>/)? (?i:private) (?P<words> \s[^<>]{0,200} )? >"
_INLINE_CODE = r"(?<!`) (?P<ticks>`{1,3}+) (?!`) .{1,500}? (?<!`) (?P=ticks) (?!`)"
# The start of a line, or of a tool's argument, as in `Save text: "`.
_LINE_START = rf"""{MARGIN} (?: (?:\w+[ ])? \w+:[ ]" )?"""
# Apple's systems write <private> into their logs in place of a value.
_LOG_LINE = any_of(
    rf"^{MARGIN} \[? (?: TRACE | DEBUG | INFO | NOTICE | WARN | WARNING | ERROR | FATAL ) \b",
    rf"^{MARGIN} (?i: debug | warn | warning | error | fatal ) :",
    rf"^{MARGIN} \[? \d\d:\d\d:\d\d",
    r"\d [ T] \d\d:\d\d:\d\d",  # a date and a time
    r":\d\d:\d\d [.,] \d",  # a time with a fraction
    r"\[ (?i: debug | info | warn | warning | error | com\.[\w.:-]+ ) \]",
)
_BEFORE_VALUE = r"""(?: =[ ]? | ["'/] | [ ]--?\w+[ ] ) \Z"""  # user=, a path or an option


def private_spans(text: str, by_person: bool) -> list[Found]:
    """Return the spans that <private> tags hide, with the tags.

    An unclosed tag hides the rest of the text. In what a person did not write, it does so only at
    the start of a line.
    """
    if "<" not in text or not verbose_pattern(_TAG).search(text):
        return []
    spans, unclosed = _pair_tags(text)
    for start in unclosed:
        if by_person or _opens_line(text, start):
            return [*spans, Found(start, len(text))]
    return spans


def has_unclosed_private(text: str) -> bool:
    """Tell whether a <private> in a person's text is never closed, and so hides the rest."""
    _, unclosed = _pair_tags(text)
    return bool(unclosed)


def _pair_tags(text: str) -> tuple[list[Found], list[int]]:
    """Return the spans of the closed pairs, and the starts of the deliberate tags left open."""
    is_code = _code_mask(text)
    pairs = []
    deliberate: list[int] = []  # the starts of open tags that look as if someone meant them
    doubtful: list[int] = []  # the starts of open tags that count only if they are closed
    for tag in verbose_pattern(_TAG).finditer(text):
        start, end = tag.span()
        if is_code[start] and text[start - 1] == "`" and text.startswith("`", end):
            continue  # a mention of the tag, in backticks of its own
        if not tag["closing"]:
            is_deliberate = not is_code[start] and _is_deliberate(tag)
            open_tags = deliberate if is_deliberate else doubtful
            open_tags.append(start)
            continue
        # A pair in a code sample must not end the private text around it.
        closes_sample = is_code[start] and doubtful and is_code[doubtful[-1]]
        open_tags = doubtful if closes_sample or not deliberate else deliberate
        if open_tags:
            opening = open_tags.pop()
            pairs.append(Found(opening, end))
    return pairs, deliberate


def _is_deliberate(tag: re.Match[str]) -> bool:
    """Tell whether an opening tag was written to hide something."""
    words = (tag["words"] or "").strip()
    if words and "=" not in words:
        return False  # ssh -i <private key>
    text = tag.string
    if _opens_line(text, tag.start()):
        return True
    before = line_before(text, tag.start())
    if verbose_pattern(_LOG_LINE).search(before):
        return False
    if tag[0].startswith("<Private") and verbose_pattern(r"(?: \w | :: ) \Z").search(before):
        return False  # PKey<Private>
    # Text that follows at once is what the tag hides. With none, the tag may stand for a value.
    following = text[tag.end() : tag.end() + 1]
    if following.isalnum():
        return True
    if following and following in ",;)]}>":
        return False
    return not verbose_pattern(_BEFORE_VALUE).search(before)


def _opens_line(text: str, position: int) -> bool:
    """Tell whether only a margin stands before this position on its line."""
    return bool(verbose_pattern(_LINE_START).fullmatch(line_before(text, position)))


def _code_mask(text: str) -> bytearray:
    """Return a byte for each character, which is 1 inside Markdown code and 0 elsewhere."""
    # A fence that is never closed does not count, since a slip must not switch the tag off.
    spans = [(block.start, block.end) for block in fenced_blocks(text) if block.is_closed]
    spans += [code.span() for code in verbose_pattern(_INLINE_CODE).finditer(text)]
    mask = bytearray(len(text))
    for start, end in spans:
        mask[start:end] = b"\1" * (end - start)
    return mask
