"""The arguments of a search.

One table, `ARGUMENTS`, gives the tools' schemas, the command line's flags and the checks that turn
given values into a `Request`. docs/internals/architecture.md says how to add a filter.
"""

import re
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from klodmem._agents import AGENTS
from klodmem._errors import UsageError
from klodmem._model import ALWAYS, COMMANDS, KINDS, ROLES, Corpus, Form, Period
from klodmem._search import dates
from klodmem._text.clean import normalize

QUERY_LIMIT = 32 * 1024  # bytes, for any text argument
BOTH: tuple[Corpus, ...] = ("memory", "history")

_MEMORY: tuple[Corpus, ...] = ("memory",)
_HISTORY: tuple[Corpus, ...] = ("history",)
_MAX_WORDINGS = 8
_DEFAULT_LIMIT = 10
_LARGEST_NUMBER = 10**9
_TEXT = {"type": "string"}
_SWITCH = {"type": "boolean"}


class Argument(NamedTuple):
    """One argument of the tools, which is also a flag of `klodmem search`."""

    name: str
    meaning: str  # for a person, in --help and the reference
    hint: str = ""  # for the model, whose room is scarce; many names need none
    corpora: tuple[Corpus, ...] = BOTH  # the tools that take it
    schema: Mapping[str, Any] = _TEXT  # JSON Schema, by which a value is also checked
    convert: Callable[[str], object] | None = None  # from its text to the field of `Request`
    is_filter: bool = False
    picks_messages: bool = False  # with no query, it lists messages in place of sessions
    is_for_sessions: bool = False  # `klodmem sessions` takes it too


def _one_of(*choices: str) -> Mapping[str, Any]:
    """Return the schema of a text that must be one of these choices."""
    return {"type": "string", "enum": list(choices)}


ARGUMENTS = (
    Argument(
        "query",
        'a question, keywords or a pasted error; also "a phrase" and prefix*',
        hint='Question, keywords or pasted error. "a phrase", prefix*',
    ),
    Argument(
        "also",
        "another wording of the question; it may be given several times",
        hint="Rewordings of the query",
        schema={"type": "array", "items": _TEXT},
        is_for_sessions=True,
    ),
    Argument(
        "without",
        "leave out hits that have any of these words",
        hint="Words a hit must not hold",
        is_filter=True,
        is_for_sessions=True,
    ),
    Argument(
        "exact",
        "find the query only as it is typed",
        hint="Only the query as typed",
        schema=_SWITCH,
        is_for_sessions=True,
    ),
    Argument(
        "project",
        "only this project, by its folder's name or path; . is the current one",
        hint="Folder name or path; . is this one",
        is_filter=True,
        is_for_sessions=True,
    ),
    Argument(
        "agent", "only this agent", schema=_one_of(*AGENTS), is_filter=True, is_for_sessions=True
    ),
    Argument(
        "type",
        "only notes of this type: user, feedback, project, reference, note, plan, "
        "instructions, or any other that a note's frontmatter gives",
        hint="user, feedback, project, reference, note, plan, instructions",
        corpora=_MEMORY,
        is_filter=True,
    ),
    Argument(
        "role",
        "only what this speaker said",
        corpora=_HISTORY,
        schema=_one_of(*ROLES),
        is_filter=True,
        picks_messages=True,
    ),
    Argument(
        "kind",
        "only messages of this kind",
        corpora=_HISTORY,
        schema=_one_of(*KINDS),
        is_filter=True,
        picks_messages=True,
    ),
    Argument(
        "file",
        "only calls that read or changed this file; the end of its path is enough",
        hint="Path or its ending",
        corpora=_HISTORY,
        is_filter=True,
        picks_messages=True,
        is_for_sessions=True,
    ),
    Argument(
        "changed",
        "with a file, only the changes to it",
        hint="With file: only its changes",
        corpora=_HISTORY,
        schema=_SWITCH,
        is_filter=True,
        is_for_sessions=True,
    ),
    Argument(
        "session",
        "only this session, by its id or the start of that",
        hint="Session id or its start",
        corpora=_HISTORY,
        is_filter=True,
    ),
    Argument(
        "branch",
        "only what was written on this git branch",
        hint="Git branch",
        corpora=_HISTORY,
        is_filter=True,
        is_for_sessions=True,
    ),
    Argument(
        "since",
        "from this time on: 2026-03-01, 7d, tuesday, last week",
        hint="2026-03-01, 7d, tuesday, last week",
        convert=dates.since,
        is_filter=True,
        is_for_sessions=True,
    ),
    Argument(
        "until",
        "up to and including this time",
        hint="Inclusive",
        convert=dates.until,
        is_filter=True,
        is_for_sessions=True,
    ),
    Argument(
        "order",
        "the order of the hits",
        schema=_one_of("relevance", "newest", "oldest"),
        is_for_sessions=True,
    ),
    Argument(
        "group",
        "fold hits that are alike, list sessions, or show each hit",
        corpora=_HISTORY,
        schema=_one_of("message", "session", "none"),
    ),
    Argument(
        "limit",
        "at most this many",
        schema={"type": "integer", "minimum": 1, "maximum": 100},
        is_for_sessions=True,
    ),
    Argument(
        "offset",
        "go on from where an earlier list stopped",
        hint="As a reply gives it",
        schema={"type": "integer", "minimum": 0},
        is_for_sessions=True,
    ),
    Argument(
        "ref", "read this ref, as `klodmem show` does", hint="Read a hit's ref, or a note by name"
    ),
    Argument(
        "check",
        "give the findings of `klodmem memory check`, perhaps of one project",
        hint="List the notes' faults, for you to mend",
        corpora=_MEMORY,
        schema=_SWITCH,
    ),
)


class Request(NamedTuple):
    """The checked values of the arguments. docs/reference.md says what each one means."""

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
    limit: int = 0  # 0 leaves the number of hits to klodmem
    offset: int = 0
    ref: str = ""
    check: bool = False
    # These two are no arguments. The front ends for a person set them.
    skips_scripted: bool = False  # in a list of sessions, those that a program ran
    skips_overviews: bool = False  # `group=session` then gives each session's best hit

    @property
    def period(self) -> Period:
        """Return the time between `since` and `until`."""
        return Period(self.since, self.until)

    @property
    def filters_messages(self) -> bool:
        """Tell whether a filter picks single messages, as against whole sessions."""
        return any(getattr(self, each.name) for each in ARGUMENTS if each.picks_messages)

    @property
    def lists_sessions(self) -> bool:
        """Tell whether, in history, this asks for a list of sessions."""
        return not self.query and not self.filters_messages

    @property
    def end(self) -> int:
        """Return where the page ends in the whole list of hits."""
        return self.offset + (self.limit or _DEFAULT_LIMIT)

    @property
    def filters(self) -> list[str]:
        """Return the names of the filters that are given."""
        names = [argument.name for argument in ARGUMENTS if argument.is_filter]
        defaults = self._field_defaults
        return [name for name in names if getattr(self, name) != defaults[name]]

    @property
    def forms(self) -> frozenset[Form]:
        """Return the forms of message that `role`, `kind`, `file` and `changed` allow."""
        forms = _forms_of(self.role, self.kind)
        if self.changed:
            return forms & {Form.EDIT, *COMMANDS}
        if self.file:  # Output is left out, since a listing names every file there is.
            return frozenset(form for form in forms if form.role != "tool")
        return forms


def arguments_of(*corpora: Corpus) -> dict[str, Argument]:
    """Return, by name, the arguments that any of these corpora takes."""
    return {
        argument.name: argument
        for argument in ARGUMENTS
        if any(corpus in argument.corpora for corpus in corpora)
    }


def parse_request(given: Mapping[str, object], *corpora: Corpus) -> Request:
    """Check the given values and return them as a request. A wrong one raises `UsageError`."""
    accepted = arguments_of(*corpora)
    values: dict[str, Any] = {}
    for name, value in _with_log_reduced(given).items():
        if name not in accepted:
            names = ", ".join(accepted)
            raise UsageError(f"There is no argument `{name[:40]}`. The arguments are {names}.")
        if value is None or value == "":
            continue
        argument = accepted[name]
        parse = _PARSERS[argument.schema["type"]]
        values[name] = parse(argument, value)

    request = Request(**values)
    if request.also and not request.query:
        request = request._replace(query=request.also[0], also=request.also[1:])
    _check_combination(request)
    return request


def _with_log_reduced(given: Mapping[str, object]) -> Mapping[str, object]:
    """With `kind=error`, replace a pasted log of any size by its lines that name a cause."""
    query = given.get("query")
    is_for_error = str(given.get("kind")).strip().lower() == "error"
    is_exact = str(given.get("exact")).strip().lower() == "true"
    if not is_for_error or is_exact or not isinstance(query, str) or not query.strip():
        return given
    from klodmem._text.logs import error_wordings  # only this kind of search needs it

    first, *others = error_wordings(query)
    also = given.get("also") or []
    wordings = list(also) if isinstance(also, list) else [also]
    room = max(_MAX_WORDINGS - len(wordings), 0)
    return {**given, "query": first, "also": wordings + others[:room]}


def _check_combination(request: Request) -> None:
    """Refuse arguments that are valid one by one, but can find nothing together."""
    if request.since > request.until:
        raise UsageError("`since` must not be later than `until`.")
    if request.changed and not request.file:
        raise UsageError("`changed` needs `file`.")
    if request.changed and not request.forms:
        raise UsageError("`changed` finds only calls. Leave `role` and `kind` out.")
    if request.file and not request.forms:
        raise UsageError("`file` finds no output. Leave `role` and `kind` out.")
    if not request.forms:
        kind = request.kind
        roles = " or ".join(role for role in ROLES if _forms_of(role, kind))
        raise UsageError(f"With `kind` {kind}, `role` can only be {roles}. Leave `role` out.")


def _parse_switch(argument: Argument, value: object) -> bool:
    """Read true or false, which a model may also send as text."""
    word = str(value).strip().lower()
    if word not in ("true", "false"):
        raise UsageError(f"`{argument.name}` must be true or false; not {word[:40]}.")
    return word == "true"


def _parse_list(argument: Argument, value: object) -> tuple[object, ...]:
    """Read a list of texts, or a single one. Empty texts are dropped."""
    items = value if isinstance(value, list) else [value]
    are_texts = all(isinstance(item, str) for item in items)
    if len(items) > _MAX_WORDINGS or not are_texts:
        raise UsageError(f"`{argument.name}` must be a list of at most {_MAX_WORDINGS} strings.")
    texts = [_parse_text(argument, item) for item in items]
    return tuple(text for text in texts if text)


def _parse_number(argument: Argument, value: object) -> int:
    """Read a whole number within the schema's bounds."""
    low = argument.schema["minimum"]
    high = argument.schema.get("maximum")
    # JSON has one kind of number, so 5 may arrive as 5.0.
    digits = re.fullmatch(r"(\d{1,10})(?:\.0)?", str(value).strip())
    if digits and low <= int(digits[1]) <= (high or _LARGEST_NUMBER):
        return int(digits[1])
    bounds = f"from {low} to {high}" if high else f"of {low} or more"
    raise UsageError(f"`{argument.name}` must be a whole number {bounds}; not {str(value)[:40]}.")


def _parse_text(argument: Argument, value: object) -> object:
    """Read a text, check it against the argument's choices, and convert it."""
    text = _as_text(argument.name, value)
    choices = argument.schema.get("enum")
    if choices:
        text = text.lower()
        if text not in choices:
            accepted = ", ".join(choices)
            raise UsageError(f"`{argument.name}` must be one of {accepted}; not {text[:40]!r}.")
    if argument.convert:
        return argument.convert(text)
    return text


def _as_text(name: str, value: object) -> str:
    """Return an argument's value as tidy text of a bounded size."""
    if name == "without" and isinstance(value, list):
        # A model may well send it as a list, as it does `also`.
        value = " ".join(f'"{item}"' for item in value)
    if isinstance(value, bool) or not isinstance(value, str | int | float):
        raise UsageError(f"`{name}` must be text.")
    text = str(value)
    if len(text.encode("utf-8", "replace")) > QUERY_LIMIT:
        raise UsageError(f"`{name}` may be at most 32 KB. Keep the lines that matter most.")
    if name == "ref":
        # A ref may be a path, whose accents must stay as they are on disk.
        return text.replace("\0", " ").strip()
    return normalize(text).strip()


_PARSERS: dict[str, Callable[[Argument, object], object]] = {
    "integer": _parse_number,
    "boolean": _parse_switch,
    "array": _parse_list,
    "string": _parse_text,
}


def _forms_of(role: str, kind: str) -> frozenset[Form]:
    """Return the forms of this role and kind. An empty role or kind allows any."""
    if role == "tool" and kind == "call":
        # A call is the assistant's act, but people think of it as tool traffic too.
        role = ""
    forms = set(Form)
    if role:
        forms = {form for form in forms if form.role == role}
    if kind:
        forms = {form for form in forms if kind in form.kinds}
    return frozenset(forms)
