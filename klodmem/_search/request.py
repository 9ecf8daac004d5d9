"""The arguments of a search. One table gives the request, the tools' schemas, the flags and the choice of corpus."""

import re
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from klodmem._errors import UsageError
from klodmem._records import KINDS, ROLES, Corpus, Form
from klodmem._search.query import dates
from klodmem._text.clean import normalize

QUERY_LIMIT = 32 * 1024
BOTH: tuple[Corpus, ...] = ("memory", "history")
_MEMORY: tuple[Corpus, ...] = ("memory",)
_HISTORY: tuple[Corpus, ...] = ("history",)
_TEXT = {"type": "string"}


class Argument(NamedTuple):
    name: str
    help: str  # for the model and for --help; a list of choices may need none
    corpora: tuple[Corpus, ...] = BOTH  # the tools that take it
    schema: Mapping[str, Any] = _TEXT  # JSON Schema, by which it is also checked
    convert: Callable[[str], object] | None = None
    is_filter: bool = False


def _one_of(*choices: str) -> Mapping[str, Any]:
    return {"type": "string", "enum": list(choices)}


ARGUMENTS = (
    Argument("query", 'Question, keywords or pasted error. "a phrase", prefix*'),
    Argument("project", "Folder name, path or slug; . is this project", is_filter=True),
    Argument("type", "user, feedback, project, reference, note, plan", _MEMORY, is_filter=True),
    Argument("role", "", _HISTORY, _one_of(*ROLES), is_filter=True),
    Argument("kind", "", _HISTORY, _one_of(*KINDS), is_filter=True),
    Argument("file", "Path or its ending: who read, changed or named it", _HISTORY, is_filter=True),
    Argument("session", "Session id or handle", _HISTORY, is_filter=True),
    Argument("since", "2026-03-01, ISO time, 7d, yesterday, tuesday", convert=dates.since, is_filter=True),
    Argument("until", "Like since; inclusive", convert=dates.until, is_filter=True),
    Argument("order", "", schema=_one_of("relevance", "newest", "oldest")),
    Argument("group", "", _HISTORY, _one_of("message", "session")),
    Argument("limit", "", schema={"type": "integer", "minimum": 1, "maximum": 100, "default": 10}),
    Argument("offset", "", schema={"type": "integer", "minimum": 0}),
    Argument("ref", "Read instead of searching: a ref from a hit"),
)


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
        """The names of those that are given."""
        return [a.name for a in ARGUMENTS if a.is_filter and getattr(self, a.name) != self._field_defaults[a.name]]

    @property
    def forms(self) -> frozenset[Form]:
        return _forms_of(self.role, self.kind)


class Caller(NamedTuple):
    """Who is asking, as far as can be told."""

    folder: str = ""
    session: str = ""  # may be out of date
    call_id: str = ""  # of the tool call being answered


def arguments_of(*corpora: Corpus) -> dict[str, Argument]:
    return {argument.name: argument for argument in ARGUMENTS if set(corpora) & set(argument.corpora)}


def parse_request(given: Mapping[str, object], *corpora: Corpus) -> Request:
    accepted = arguments_of(*corpora)
    values: dict[str, Any] = {}
    for name, value in given.items():
        if name not in accepted:
            raise UsageError(f"There is no argument `{name[:40]}`. The arguments are {', '.join(accepted)}.")
        if value is not None and value != "":
            values[name] = _READERS[accepted[name].schema["type"]](accepted[name], value)
    request = Request(**values)
    if request.since > request.until:
        raise UsageError("`since` must not be later than `until`.")
    if not request.forms:
        roles = " or ".join(role for role in ROLES if _forms_of(role, request.kind))
        raise UsageError(f"With `kind` {request.kind}, `role` can only be {roles}. Leave `role` out.")
    return request


def _number(argument: Argument, value: object) -> int:
    low, high = argument.schema["minimum"], argument.schema.get("maximum")
    digits = re.fullmatch(r"(\d{1,10})(?:\.0)?", str(value).strip())
    if digits and low <= int(digits[1]) <= (high or 10**9):
        return int(digits[1])
    accepted = f"from {low} to {high}" if high else f"of {low} or more"
    raise UsageError(f"`{argument.name}` must be a whole number {accepted}; not {str(value)[:40]}.")


def _text(argument: Argument, value: object) -> object:
    name, choices = argument.name, argument.schema.get("enum")
    if isinstance(value, bool) or not isinstance(value, str | int | float):
        raise UsageError(f"`{name}` must be text.")
    text = str(value)
    if len(text.encode("utf-8", "replace")) > QUERY_LIMIT:
        raise UsageError(f"`{name}` may be at most 32 KB. Keep the lines that matter most.")
    # A ref may be a path, which must stay as it is on disk.
    text = text.replace("\0", " ").strip() if name == "ref" else normalize(text).strip()
    if choices and (text := text.lower()) not in choices:
        raise UsageError(f"`{name}` must be one of {', '.join(choices)}; not {text[:40]!r}.")
    return argument.convert(text) if argument.convert else text


_READERS: dict[str, Callable[[Argument, object], object]] = {"integer": _number, "string": _text}


def _forms_of(role: str, kind: str) -> frozenset[Form]:
    """A call is both the assistant's act and tool traffic, so either role finds it when `kind` asks for calls."""
    role = "" if (role, kind) == ("tool", "call") else role
    return frozenset(form for form in Form if role in ("", form.role) and kind in ("", form.kind))
