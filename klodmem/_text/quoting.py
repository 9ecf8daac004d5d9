"""Quoting a word for this system's shell."""

import os
import shlex
import sys

# PowerShell ends a quoted string at any of these, unless it is doubled.
_SINGLE_QUOTES = "'‘’‚‛"


def quote(text: str) -> str:
    """Return text as one word. Control characters neither reach the terminal nor are lost."""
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
