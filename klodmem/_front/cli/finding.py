"""`klodmem search`, and the printing of results that other commands share with it."""

from collections.abc import Sequence

from klodmem._answers.engine import KEYWORD_ONLY, Engine
from klodmem._answers.results import Hit, MemoryHit, Results, ShownMessage
from klodmem._answers.view import View
from klodmem._disk.files import printable
from klodmem._errors import UsageError
from klodmem._front.cli.command import Options
from klodmem._front.cli.context import caller, open_engine, open_terminal, operand_text
from klodmem._front.cli.pipes import has_piped_input
from klodmem._front.cli.terminal import Terminal, warn
from klodmem._front.cli.tool_flags import request_from
from klodmem._front.render.data import results_data
from klodmem._front.render.lists import render_results
from klodmem._model import Caller, Corpus
from klodmem._search.request import ARGUMENTS, BOTH, Request

# To fit a screen, the hits get ever fewer lines. 0 leaves them as they are.
_LINES_PER_HIT = (0, 10, 6, 4, 3)

_PIPE_WAIT = 1.0  # seconds in which a command that is piped in may begin to print
_UNREAD_PIPE = (
    "Standard input was not read. To look up a piped log, run `… | klodmem fix`, "
    "or give `-` as the query."
)


def search(options: Options) -> int:
    """Run `klodmem search`."""
    request = request_from(options, query=operand_text(options.query))
    if request.ref:
        from klodmem._front.cli.reading import print_page

        return print_page(request, as_json=options.json)
    if request.kind == "error" and options.query != ["-"]:
        _mind_unread_pipe(has_query=bool(request.query))
    corpora = _corpora(options, request)
    engine = open_engine()
    terminal = open_terminal(engine)
    choice = KEYWORD_ONLY if options.keyword_only else None
    results = engine.search(corpora, request, caller(), choice)
    return print_results(terminal, engine, results, as_json=options.json, may_cut=not request.limit)


def _mind_unread_pipe(*, has_query: bool) -> None:
    """Say so if a log is piped in and not read, since the hits would be of another error."""
    if not has_piped_input(0 if has_query else _PIPE_WAIT):
        return
    if not has_query:
        raise UsageError(_UNREAD_PIPE)
    warn(_UNREAD_PIPE)  # This is no error: a `while read` loop hands its own input on.


def _corpora(options: Options, request: Request) -> Sequence[Corpus]:
    """Return where to search. A flag that only one corpus has, such as `--kind`, chooses it."""
    chosen_by: dict[Corpus, str] = {}
    for argument in ARGUMENTS:
        if len(argument.corpora) == 1 and getattr(options, argument.name, None):
            chosen_by[argument.corpora[0]] = argument.name
    if options.memory and not options.history:
        chosen_by.setdefault("memory", "memory")
    if options.history and not options.memory:
        chosen_by.setdefault("history", "history")

    if len(chosen_by) > 1:
        raise UsageError(
            f"--{chosen_by['memory']} is about memory and --{chosen_by['history']} about history. "
            "Use one of them."
        )
    if chosen_by:
        return list(chosen_by)
    return BOTH if request.query else ["history"]


def print_results(
    terminal: Terminal,
    engine: Engine,
    results: Results,
    *,
    as_json: bool,
    may_cut: bool,
) -> int:
    """Print results and return the exit status.

    With `may_cut`, a person who has no pager gets only as much as fits on the screen.
    """
    if as_json:
        terminal.json(results_data(results))
    elif not terminal.for_person:
        terminal.print(render_results(results, terminal))
    else:
        # The list of projects is left out, since a person has `klodmem projects` for that.
        shown = with_short_note_refs(engine, results)._replace(projects=())
        if may_cut and not terminal.pager:
            terminal.print(_render_to_fit(shown, terminal))
        else:
            terminal.page(_render(shown, terminal))
    return 0 if results.size else 1


def _render(results: Results, terminal: Terminal) -> str:
    """Return results for a person, with the command that reads the first."""
    text = render_results(results, terminal)
    if results.hits:
        first = results.hits[0].ref
    elif results.sessions:
        first = results.sessions[0].session.handle
    else:
        return text
    return f"{text}\n" + terminal.paint(f"Read the first: {terminal.read(first)}", "dim")


def _render_to_fit(results: Results, terminal: Terminal) -> str:
    """Return as much as fits on the screen: first shorter hits, and then fewer."""
    for lines in _LINES_PER_HIT:
        terminal.lines_per_hit = lines
        text = _render(results, terminal)
        if terminal.fits(text):
            return text
    for count in range(results.size - 1, 0, -1):
        fewer = results._replace(
            hits=results.hits[:count],
            later=_fewer_later(results.later, (count + 1) // 2),
            sessions=results.sessions[:count],
            more=True,
        )
        text = _render(fewer, terminal)
        if terminal.fits(text):
            break
    return text


def _fewer_later(later: Sequence[ShownMessage], count: int) -> tuple[ShownMessage, ...]:
    """Return so many messages of the later talk: its last word, and then the most important."""
    if not later:
        return ()
    last = max(later, key=lambda message: message.time)
    others = [message for message in later if message is not last]
    return (last, *others[: count - 1])


def with_short_note_refs(engine: Engine, results: Results) -> Results:
    """Give each note in the results the shortest ref that `show` takes for it alone."""
    if not any(isinstance(hit, MemoryHit) for hit in results.hits):
        return results
    paths, _ = engine.view(_note_paths, Caller())
    return results._replace(hits=tuple(_with_short_ref(hit, paths) for hit in results.hits))


def _note_paths(view: View) -> list[str]:
    """Return the paths of all notes, in the form in which a ref is compared with them."""
    return [note.path.casefold().replace("\\", "/") for note in view.snapshot.notes.all()]


def _with_short_ref(hit: Hit, paths: list[str]) -> Hit:
    """Cut the path in a note's ref down to an ending that no other note has."""
    if not isinstance(hit, MemoryHit):
        return hit
    *folders, ending = hit.note.path.replace("\\", "/").split("/")
    while folders:
        paths = [path for path in paths if path.endswith("/" + ending.casefold())]
        if len(paths) == 1:
            return hit._replace(ref=f"{printable(ending)}:{hit.line}")
        ending = f"{folders.pop()}/{ending}"
    return hit
