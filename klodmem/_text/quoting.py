"""Quoting a word for this system's shell."""

import os
import re
import shlex
import sys

# PowerShell ends a quoted string at any of these, unless it is doubled.
_SINGLE_QUOTES = "'‘’‚‛"
# What every shell takes as it is: a word, an option, a count or a ref such as 7c1e42b9:1.
_PLAIN_WORD = r"-{0,2}[a-z][a-z-]*|0|[1-9][0-9]*|[0-9a-z]+:[0-9]+"


def quote(text: str) -> str:
    """Return text as one argument. Control characters are neither printed nor lost."""
    if re.fullmatch(_PLAIN_WORD, text):
        return text
    if sys.platform == "win32":
        return quote_for_powershell(text)
    return _quote_for_posix(text)


def quote_for_powershell(text: str) -> str:
    """Return text as a PowerShell string, with any control character given by its number."""
    if text.isprintable():
        for mark in _SINGLE_QUOTES:
            text = text.replace(mark, mark * 2)
        return f"'{text}'"
    escaped = []
    for char in text:
        if char.isalnum():
            escaped.append(char)
        else:
            escaped.append(f"$([char]::ConvertFromUtf32({ord(char)}))")
    return '"' + "".join(escaped) + '"'


def _quote_for_posix(text: str) -> str:
    """Return text as a word of a POSIX shell, with any control character written by `printf`."""
    if text.isprintable():
        return shlex.quote(text)
    escaped = []
    for byte in os.fsencode(text):
        char = chr(byte)
        if char.isascii() and char.isalnum():
            escaped.append(char)
        else:
            escaped.append(f"\\{byte:03o}")
    octal = "".join(escaped)
    return f"\"$(printf '{octal}')\""
