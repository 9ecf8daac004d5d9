"""The command `klodmem secrets`."""

from collections import Counter, defaultdict

from klodmem._answers.view import View
from klodmem._control.changes import allow_secret
from klodmem._control.secrets import RedactedSecret, SecretPlace, find_secrets
from klodmem._errors import UsageError
from klodmem._front.cli.command import Options
from klodmem._front.cli.context import caller, open_engine, operand_text
from klodmem._front.cli.terminal import Terminal
from klodmem._front.render.data import timestamp
from klodmem._front.render.style import counted, day, short_path
from klodmem._model import texts
from klodmem._search.request import parse_request

# How much is listed without --all.
_MOST_SECRETS = 10
_MOST_OF_A_KIND = 3
_MOST_UNLABELLED = 5
_MOST_FILES = 5  # of one secret
_MOST_COUNTED_KINDS = 5

_MOST_LINES = 10  # of one file
_PATH_WIDTH = 2000  # a path is never cut, since the user has to open the file


def secrets(options: Options) -> int:
    """List where secrets were redacted, or take one value off the list."""
    if options.allow is not None:
        return _allow(options)
    engine, terminal = open_engine(), Terminal()
    request = parse_request({"project": options.project, "since": options.since}, "history")

    def look_up(view: View) -> list[RedactedSecret]:
        workspaces = view.projects.named(request.project) if request.project else None
        return find_secrets(view, engine.policy, request.period, workspaces)

    found, limits = engine.view(look_up, caller())
    notices = texts(limits)
    if engine.policy.rules.digests:
        notices.append("What you have forgotten or ignored was not looked at.")
    if options.json:
        terminal.json({"secrets": [_as_json(secret) for secret in found], "notices": notices})
    else:
        for notice in notices:
            terminal.print(terminal.notice(notice))
        _print_list(terminal, found, lists_all=options.all)
    return 0 if found else 1


def _allow(options: Options) -> int:
    """Record that a value is no secret."""
    if options.project or options.since or options.all:
        raise UsageError("--allow holds everywhere, so it takes no --project, --since or --all")
    allow_secret(open_engine(), operand_text([options.allow]))
    terminal = Terminal()
    if options.json:
        terminal.json({"allowed": True})
    else:
        terminal.say(
            "That value is not taken for a secret any more. It is back wherever an agent's file "
            "or the archive still has it. If that was a mistake, `klodmem forget --matching` "
            "removes the messages that hold it."
        )
    return 0


def _as_json(secret: RedactedSecret) -> dict[str, object]:
    """Return a secret's entry in the JSON output."""
    places = [
        {
            "ref": place.ref or None,
            "file": place.file or None,
            "line": place.line,
            "time": timestamp(place.time),
        }
        for place in secret.places
    ]
    return {"kind": secret.kind, "labelled": secret.is_labelled, "places": places}


def _print_list(terminal: Terminal, found: list[RedactedSecret], *, lists_all: bool) -> None:
    """Print the likeliest secrets with their places, and count the rest."""
    labelled = [secret for secret in found if secret.is_labelled]
    unlabelled = [secret for secret in found if not secret.is_labelled]
    if labelled:
        total = counted(len(labelled), "secret")
        terminal.say(f"Redacted: {total}. The files below still hold the values.")
    else:
        terminal.say(
            "Nothing was redacted under a secret's name or prefix. "
            "klodmem does not recognise every secret."
        )
    listed, left_out = _choose(labelled, lists_all)
    for secret in listed:
        _print_secret(terminal, secret, lists_all)
    if left_out:
        terminal.print()
        terminal.say(f"and {left_out.total():,} more: {_by_kind(left_out)}; add --all")
    if unlabelled:
        room = min(_MOST_SECRETS - len(listed), _MOST_UNLABELLED)
        _print_unlabelled(terminal, unlabelled, room, lists_all)


def _choose(
    secrets: list[RedactedSecret], lists_all: bool
) -> tuple[list[RedactedSecret], Counter[str]]:
    """Return the secrets to list, and how many of each kind are left out."""
    listed: list[RedactedSecret] = []
    seen: Counter[str] = Counter()
    left_out: Counter[str] = Counter()
    for secret in secrets:
        seen[secret.kind] += 1
        has_room = len(listed) < _MOST_SECRETS and seen[secret.kind] <= _MOST_OF_A_KIND
        if has_room or lists_all:
            listed.append(secret)
        else:
            left_out[secret.kind] += 1
    return listed, left_out


def _by_kind(counts: Counter[str]) -> str:
    """Describe counts as in "npm token (2), DB_PASSWORD (1)", in the order of likelihood."""
    parts = [f"{kind} ({count:,})" for kind, count in counts.items()]
    other_kinds = len(parts) - _MOST_COUNTED_KINDS
    if other_kinds > 0:
        parts = [*parts[:_MOST_COUNTED_KINDS], counted(other_kinds, "other kind")]
    return ", ".join(parts)


def _print_unlabelled(
    terminal: Terminal, secrets: list[RedactedSecret], room: int, lists_all: bool
) -> None:
    """Count the values that only look generated, and list as many as there is room for."""
    total = counted(len(secrets), "value")
    terminal.print()
    terminal.say(f"Masked only for looking generated, and perhaps harmless: {total}.")
    listed = secrets if lists_all else secrets[:room]
    for secret in listed:
        _print_secret(terminal, secret, lists_all)
    if 0 < len(listed) < len(secrets):
        terminal.say(f"and {len(secrets) - len(listed):,} more; add --all")


def _print_secret(terminal: Terminal, secret: RedactedSecret, lists_all: bool) -> None:
    """Print a heading, and then a line for each file, so that the user can clean it."""
    heading = [secret.kind, counted(len(secret.places), "place")]
    if secret.last_seen:
        heading.append(f"last on {day(secret.last_seen)}")
    terminal.print()
    terminal.say(" · ".join(heading))
    by_file: dict[str, list[SecretPlace]] = defaultdict(list)
    for place in secret.places:
        session = place.ref.partition(":")[0]
        by_file[place.file or session].append(place)
    files = list(by_file.values())
    listed = files if lists_all else files[:_MOST_FILES]
    for places in listed:
        terminal.say(_describe_file(places), indent=2)
    if len(listed) < len(files):
        more = counted(len(files) - len(listed), "more file")
        terminal.say(f"and {more}; add --all", indent=2)


def _describe_file(places: list[SecretPlace]) -> str:
    """Return the ref, the path and the line numbers for the places in one file."""
    first = places[0]
    if not first.file:
        return f"{first.ref}  (archived; the agent's file is gone)".lstrip()
    lines = [str(line) for line in sorted({place.line for place in places})]
    if len(lines) > _MOST_LINES:
        lines = [*lines[:_MOST_LINES], "…"]
    location = f"{short_path(first.file, _PATH_WIDTH)}:{', '.join(lines)}"
    is_note = first.ref.startswith(f"{first.file}:")  # a note's ref is its path
    if is_note or not first.ref:
        return location
    return f"{first.ref}  {location}"
