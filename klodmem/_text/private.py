"""The <private> tag, told apart from the same letters in code, logs and usage lines."""

import re

from klodmem._text.fences import MARGIN, fenced_blocks
from klodmem._text.looks import compiled
from klodmem._text.values import Span, line_before

_TAG = r"(?i) < (?P<closing>/)? private (?P<words>\s[^<>]{0,200})? >"
_INLINE_CODE = r"(?<!`) (`{1,3}+) (?!`) .{1,500}? (?<!`) \1 (?!`)"
_OPENS_LINE = rf"""{MARGIN} (?: (?:\w+[ ])? \w+:[ ]" )?"""  # or opens a tool's argument
_LOG_LINE = rf"""
    ^{MARGIN} \[? (?: (?:[A-Z][a-z][a-z][ ]+\d\d?[ ] | [a-z]+\t | [\d/-]{{5,10}}[ ])? \d\d:\d\d:\d\d
                    | (?:TRACE|DEBUG|INFO|NOTICE|WARN|WARNING|ERROR|FATAL)\b | (?i:debug|warn|warning|error|fatal):
                    | (?:time|ts|level)= | [VDIWE]/\w+ )
    | \d[ T]\d\d:\d\d:\d\d | :\d\d:\d\d[.,]\d | \w\[\d+[]:] | \[(?i:debug|info|warn|warning|error|com\.[\w.:-]+)\]"""


def private_spans(text: str, by_person: bool) -> tuple[list[Span], int | None]:
    """The closed pairs, and where an unclosed tag that hides the rest begins."""
    tags = list(compiled(_TAG).finditer(text))
    in_code = _code_mask(text) if tags else bytearray()
    pairs = []
    meant: list[int] = []  # open tags that look as if someone meant them
    doubtful: list[int] = []  # open tags that count only if they are closed
    for tag in tags:
        start, end = tag.span()
        if in_code[start] and text[start - 1] == text[end : end + 1] == "`":
            continue  # a mention, in backticks of its own
        if not tag["closing"]:
            is_meant = not in_code[start] and _is_meant(text, tag)
            (meant if is_meant else doubtful).append(start)
        elif waiting := _closed_first(meant, doubtful, in_code, start):
            pairs.append((waiting.pop(), end))
    return pairs, next((start for start in meant if by_person or _opens_line(text, start)), None)


def _closed_first(
    meant: list[int], doubtful: list[int], in_code: bytearray, closing: int
) -> list[int]:
    """A pair in a code sample must not end the private text around it."""
    if in_code[closing] and doubtful and in_code[doubtful[-1]]:
        return doubtful
    return meant or doubtful


def _is_meant(text: str, tag: re.Match[str]) -> bool:
    if tag["words"] and tag["words"].strip() and "=" not in tag["words"]:
        return False  # ssh -i <private key>
    if _opens_line(text, tag.start()):
        return True
    before, after = line_before(text, tag.start()), text[tag.end() : tag.end() + 1]
    if compiled(_LOG_LINE).search(before):
        return False
    if compiled(r"(?:\w|::)\Z").search(before) and tag[0].startswith("<Private"):
        return False  # PKey<Private>
    # Text that follows at once is what the tag hides. With none, the tag may itself stand for a value.
    stands_alone = (
        compiled(r"""(?:=[ ]?|["'/]|[ ]--?\w+[ ])\Z""").search(before) and not after.isalnum()
    )
    return not stands_alone and after not in tuple(",;)]}>")


def _opens_line(text: str, at: int) -> bool:
    return compiled(_OPENS_LINE).fullmatch(line_before(text, at)) is not None


def _code_mask(text: str) -> bytearray:
    """A byte for each character, which is 1 inside Markdown code."""
    mask = bytearray(len(text))
    # A fence that is never closed makes no block, since a slip must not switch the tag off.
    blocks = [(block.start, block.end) for block in fenced_blocks(text) if block.is_closed]
    for start, end in blocks + [code.span() for code in compiled(_INLINE_CODE).finditer(text)]:
        mask[start:end] = b"\1" * (end - start)
    return mask
