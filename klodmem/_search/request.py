"""The arguments of a search. One table gives the request, the tools' schemas, the flags and the choice of corpus."""

import re
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from klodmem._agents import AGENTS
from klodmem._errors import UsageError
from klodmem._model import ALWAYS, COMMANDS, KINDS, ROLES, Corpus, Form, Period
from klodmem._search import dates
from klodmem._text.clean import normalize

QUERY_LIMIT = 32 * 1024
BOTH: tuple[Corpus, ...] = ("memory", "history")
_MEMORY: tuple[Corpus, ...] = ("memory",)
_HISTORY: tuple[Corpus, ...] = ("history",)
_MOST_WORDINGS = 8
_TEXT = {"type": "string"}
_SWITCH = {"type": "boolean"}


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
    Argument("also", "Other wordings, up to 8", schema={"type": "array", "items": _TEXT}),
    Argument("without", "Words a hit must not hold", is_filter=True),
    Argument("exact", "Only the query as typed", schema=_SWITCH),
    Argument("project", "Folder name or path; . is this one", is_filter=True),
    Argument("agent", "", schema=_one_of(*AGENTS), is_filter=True),
    Argument(
        "type",
        "user, feedback, project, reference, note, plan, instructions",
        _MEMORY,
        is_filter=True,
    ),
    Argument("role", "", _HISTORY, _one_of(*ROLES), is_filter=True),
    Argument("kind", "", _HISTORY, _one_of(*KINDS), is_filter=True),
    Argument("file", "Path or its ending", _HISTORY, is_filter=True),
    Argument("changed", "With file: only its changes", _HISTORY, _SWITCH, is_filter=True),
    Argument("session", "Session id or its start", _HISTORY, is_filter=True),
    Argument("branch", "Git branch", _HISTORY, is_filter=True),
    Argument("since", "2026-03-01, 7d, tuesday, last week", convert=dates.since, is_filter=True),
    Argument("until", "Inclusive", convert=dates.until, is_filter=True),
    Argument("order", "", schema=_one_of("relevance", "newest", "oldest")),
    Argument("group", "", _HISTORY, _one_of("message", "session", "none")),
    Argument("limit", "", schema={"type": "integer", "minimum": 1, "maximum": 100}),
    Argument("offset", "", schema={"type": "integer", "minimum": 0}),
    Argument("ref", "Read a hit's ref, or a note by name"),
)


class Request(NamedTuple):
    query: str = ""
    also: tuple[str, ...] = ()
    without: str = ""
    exact: bool = False
    project: str = ""
    agent: str = ""
    type: str = ""
    role: str = ""
    kind: str = ""
    file: str = ""
    changed: bool = False
    session: str = ""
    branch: str = ""
    since: int = ALWAYS.first
    until: int = ALWAYS.last
    order: str = "relevance"
    group: str = "message"
    limit: int = 0  # 0 leaves it to klodmem
    offset: int = 0
    ref: str = ""

    @property
    def period(self) -> Period:
        return Period(self.since, self.until)

    @property
    def lists_sessions(self) -> bool:
        """In history. A filter on single messages lists those instead."""
        return not (self.query or self.role or self.kind or self.file)

    @property
    def end(self) -> int:
        """Where the page ends in the whole list."""
        return self.offset + (self.limit or 10)

    @property
    def filters(self) -> list[str]:
        """The names of those that are given."""
        return [
            a.name
            for a in ARGUMENTS
            if a.is_filter and getattr(self, a.name) != self._field_defaults[a.name]
        ]

    @property
    def forms(self) -> frozenset[Form]:
        forms = _forms_of(self.role, self.kind)
        return forms & {Form.EDIT, *COMMANDS} if self.changed else forms


def arguments_of(*corpora: Corpus) -> dict[str, Argument]:
    return {
        argument.name: argument for argument in ARGUMENTS if set(corpora) & set(argument.corpora)
    }


def parse_request(given: Mapping[str, object], *corpora: Corpus) -> Request:
    accepted = arguments_of(*corpora)
    values: dict[str, Any] = {}
    for name, value in given.items():
        if name not in accepted:
            raise UsageError(
                f"There is no argument `{name[:40]}`. The arguments are {', '.join(accepted)}."
            )
        if value is not None and value != "":
            values[name] = _READERS[accepted[name].schema["type"]](accepted[name], value)
    request = Request(**values)
    if request.also and not request.query:
        request = request._replace(query=request.also[0], also=request.also[1:])
    _check(request)
    return request


def _check(request: Request) -> None:
    if request.since > request.until:
        raise UsageError("`since` must not be later than `until`.")
    if request.changed and not request.file:
        raise UsageError("`changed` needs `file`.")
    if request.changed and not request.forms:
        raise UsageError("`changed` finds only calls. Leave `role` and `kind` out.")
    if not request.forms:
        roles = " or ".join(role for role in ROLES if _forms_of(role, request.kind))
        raise UsageError(
            f"With `kind` {request.kind}, `role` can only be {roles}. Leave `role` out."
        )


def _switch(argument: Argument, value: object) -> bool:
    if (word := str(value).strip().lower()) not in ("true", "false"):
        raise UsageError(f"`{argument.name}` must be true or false; not {word[:40]}.")
    return word == "true"


def _texts(argument: Argument, value: object) -> tuple[object, ...]:
    items = value if isinstance(value, list) else [value]
    if len(items) > _MOST_WORDINGS or not all(isinstance(item, str) for item in items):
        raise UsageError(f"`{argument.name}` must be a list of at most {_MOST_WORDINGS} strings.")
    return tuple(filter(None, (_text(argument, item) for item in items)))


def _number(argument: Argument, value: object) -> int:
    low, high = argument.schema["minimum"], argument.schema.get("maximum")
    digits = re.fullmatch(r"(\d{1,10})(?:\.0)?", str(value).strip())
    if digits and low <= int(digits[1]) <= (high or 10**9):
        return int(digits[1])
    accepted = f"from {low} to {high}" if high else f"of {low} or more"
    raise UsageError(f"`{argument.name}` must be a whole number {accepted}; not {str(value)[:40]}.")


def _text(argument: Argument, value: object) -> object:
    name, choices = argument.name, argument.schema.get("enum")
    if name == "without" and isinstance(value, list):  # a model may well send it as it sends `also`
        value = " ".join(f'"{item}"' for item in value)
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


_READERS: dict[str, Callable[[Argument, object], object]] = {
    "integer": _number,
    "boolean": _switch,
    "array": _texts,
    "string": _text,
}


def _forms_of(role: str, kind: str) -> frozenset[Form]:
    """A call is both the assistant's act and tool traffic, so either role finds it when `kind` asks for calls."""
    role = "" if (role, kind) == ("tool", "call") else role
    return frozenset(form for form in Form if role in ("", form.role) and kind in ("", *form.kinds))
