"""The arguments of a search, checked once for both the tools and the command line."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from klodmem._errors import UsageError
from klodmem._records import KINDS, ROLES, Form
from klodmem._search import dates
from klodmem._text.clean import normalize

ORDERS = ("relevance", "newest", "oldest")
GROUPS = ("message", "session")
ARGUMENTS = {
    "memory": ("query", "project", "type", "since", "until", "order", "limit", "offset", "ref"),
    "history": (
        *("query", "project", "role", "kind", "file", "session", "since", "until"),
        *("order", "group", "limit", "offset", "ref"),
    ),
}
QUERY_LIMIT = 32 * 1024
MOST_HITS = 100
_CHOICES = {"role": ROLES, "kind": KINDS, "order": ORDERS, "group": GROUPS}
_RANGES = {"limit": (1, MOST_HITS), "offset": (0, 10**9)}


class Request(NamedTuple):
    query: str = ""
    project: str = ""
    type: str = ""
    role: str = ""
    kind: str = ""
    file: str = ""
    session: str = ""
    since: int = 0
    until: int = dates.FOREVER
    order: str = "relevance"
    group: str = "message"
    limit: int = 10
    offset: int = 0
    ref: str = ""

    @property
    def is_timed(self) -> bool:
        return (self.since, self.until) != (0, dates.FOREVER)

    @property
    def filters(self) -> list[str]:
        names = [name for name in ("project", "type", "role", "kind", "file", "session") if getattr(self, name)]
        return names + ["since"] * bool(self.since) + ["until"] * (self.until != dates.FOREVER)


class Caller(NamedTuple):
    """Who is asking, as far as can be told."""

    folder: str = ""
    session: str = ""  # may be out of date
    call_id: str = ""  # of the tool call being answered


def parse_request(arguments: Mapping[str, object], accepted: tuple[str, ...]) -> Request:
    values: dict[str, Any] = {}
    for name, value in arguments.items():
        if name not in accepted:
            raise UsageError(f"There is no argument `{name[:40]}`. The arguments are {', '.join(accepted)}.")
        if value is not None and value != "":
            values[name] = _number(name, value) if name in _RANGES else _text(name, value)
    for name in ("since", "until"):
        if name in values:
            values[name] = dates.bound(name, values[name])
    request = Request(**values)
    if request.since > request.until:
        raise UsageError("`since` must not be later than `until`.")
    if not forms_of(request.role, request.kind):
        roles = " or ".join(role for role in ROLES if forms_of(role, request.kind))
        raise UsageError(f"With `kind` {request.kind}, `role` can only be {roles}. Leave `role` out.")
    return request


def _number(name: str, value: object) -> int:
    low, high = _RANGES[name]
    digits = re.fullmatch(r"(\d{1,10})(?:\.0)?", str(value).strip())
    if digits and low <= int(digits[1]) <= high:
        return int(digits[1])
    accepted = f"from {low} to {high}" if name == "limit" else "of 0 or more"
    raise UsageError(f"`{name}` must be a whole number {accepted}; not {str(value)[:40]}.")


def _text(name: str, value: object) -> str:
    if isinstance(value, bool) or not isinstance(value, str | int | float):
        raise UsageError(f"`{name}` must be text.")
    text = str(value)
    if len(text.encode("utf-8", "replace")) > QUERY_LIMIT:
        raise UsageError(f"`{name}` may be at most 32 KB. Keep the lines that matter most.")
    text = text.replace("\0", " ").strip() if name == "ref" else normalize(text).strip()
    if name in _CHOICES and (text := text.lower()) not in _CHOICES[name]:
        raise UsageError(f"`{name}` must be one of {', '.join(_CHOICES[name])}; not {text[:40]!r}.")
    return text


def forms_of(role: str, kind: str) -> frozenset[Form]:
    """A call is both the assistant's act and tool traffic, so either role finds it when `kind` asks for calls."""
    role = "" if (role, kind) == ("tool", "call") else role
    return frozenset(form for form in Form if role in ("", form.role) and kind in ("", form.kind))
