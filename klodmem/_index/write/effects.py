"""Work out what a command does and what its output reports, as the two are indexed.

A call and its result may be indexed hours apart, and either may be forgotten alone. So each gets
only the effects that its own text shows, and `_answers/outcomes.py` puts the two together.
"""

import re
from collections.abc import Iterable

from klodmem._index.summaries import BRANCH_POINT, Effect, Kind
from klodmem._model import CALLS, COMMANDS, Form, Message
from klodmem._text import shell
from klodmem._text.shell import Invocation

FORMS_WITH_EFFECTS = COMMANDS | {Form.OUTPUT, Form.ERROR, Form.SHIPPED}

_MOST_LISTED = 20  # commits of a `git log` that are kept; a new one is at its top
_MOST_NAMED = 1000  # files, commits or pull requests of one message

# The first line of a commit's message, in one of four groups.
_COMMIT_SUBJECT = r"""(?x) \bgit\b [^\n|&;]{0,200}? [ ](?:commit|merge)\b [^\n|&;]{0,200}?
    (?: <<-?\s?['"]?\w+['"]? [^\n]*\n\s* (.+)  # in a here-document
      | [ ](?:-[aqnsv]*m|--message)[ =]?       # or after -m, in either kind of quotes or in none
        (?: "(?!\$\()((?:[^"\\\n]|\\.)+) | '([^'\n]+) | (?<=[ =])(\w[^\s;&|]*) )
    )"""
# A pull request's title, as an option of a command or as an argument of a tool.
_PULL_TITLE = r"""(?x) (?:--title|-t|title:) [ =]
    (?: "((?:[^"\\\n]|\\.)+)" | '([^'\n]+)' | (\w[^\s;&|]*) )"""
_ESCAPED_CHARACTER = r"""\\(["`$\\])"""  # between double quotes
_TEMPORARY_FOLDER = r"[ =]/tmp\b|\bmktemp\b"
_STEPS_BACK = r"(?:HEAD|@)((?:~\d{0,4}|\^)+)"  # as in HEAD~2 or HEAD^^
_HASH = r"[0-9a-f]{7,40}"
_MAIN_BRANCH = r"(?:\w+/)?(?:main|master)"
_OPTIONS_THAT_COMMIT_NOTHING = frozenset({"--dry-run", "--no-commit", "--abort", "--quit"})

# "[main 9fceb02] Round the total", maybe after the line number of a tool that read it from a file.
_NEW_COMMIT = rf"(?m)^(?: *\d+[→\t])?\[[^\]\n]{{1,200}} ({_HASH})\] (.+)"
# "9fceb02 (HEAD -> main) Round the total", maybe after the marks of `--graph`.
_LISTED_COMMIT = rf"(?m)^\W{{0,4}}({_HASH}) (?:\([^)\n]{{1,200}}\) )?(.+)"
_PULL_URL = r"https?://[\w./:-]{1,200}/(?:pull|merge_requests)/\d+"
_NOTHING_COMMITTED = (
    "nothing to commit",
    "nothing added to commit",
    "no changes added to commit",
    "Fast-forward",
    "Already up to date",
)
_PUSH_FAILED = (
    "failed to push",
    "Could not read from remote",
    "has no upstream branch",
    "unable to access",
)


def effects_of_batch(messages: Iterable[Message]) -> list[list[Effect]]:
    """Return the effects of each of some consecutive messages of a transcript.

    An output matters only if its call commits or opens a pull request. Nearly always the call is
    in the same batch, and so nearly all outputs are passed over unread.
    """
    other_calls = set()
    found = []
    for message in messages:
        if message.form in CALLS and message.form is not Form.SHIP:
            other_calls.add(message.link)
        if message.form in COMMANDS or message.link not in other_calls:
            found.append(effects_of(message))
        else:
            found.append([])
    return found


def effects_of(message: Message) -> list[Effect]:
    """Return the effects of a command or of an output. Other messages have none."""
    if message.form in COMMANDS:
        return _effects_of_call(message)[:_MOST_NAMED]
    is_result = bool(message.link) and message.form in (Form.OUTPUT, Form.ERROR)
    if is_result or message.form is Form.SHIPPED:
        return _effects_of_output(message.text)[:_MOST_NAMED]
    return []


# Commands


def _effects_of_call(call: Message) -> list[Effect]:
    """Return what a command sets out to do."""
    command = call.command
    if call.form is Form.SHIP and not shell.ships(command):
        # This is no shell command, but a tool that opens a pull request.
        return [Effect(Kind.RUNS), *_opened_pulls(command)]
    effects = [] if shell.only_looks(command) else [Effect(Kind.RUNS)]
    working = shell.working_invocations(command)
    for path in shell.changed_files(command):
        effects.append(Effect(Kind.CHANGES_FILE, path, needs_success=len(working) == 1))
    if not _is_experiment(command, working):
        effects += _repository_effects(command, working)
    return effects


def _is_experiment(command: str, working: list[Invocation]) -> bool:
    """Return whether a line makes a repository in a temporary folder, which is not the project."""
    makes_repository = any(invocation.is_git("init") for invocation in working)
    return makes_repository and re.search(_TEMPORARY_FOLDER, command) is not None


def _repository_effects(command: str, working: list[Invocation]) -> list[Effect]:
    """Return what a line does to commits and pull requests, in order."""
    effects: list[Effect] = []
    has_committed = has_opened = False
    for invocation in working:
        if invocation.program not in ("git", "gh", "glab"):
            continue
        if invocation.is_git("reset"):
            # The first of several invocations has run, whatever became of the others.
            may_not_have_run = len(working) == 1 or invocation is not working[0]
            effects += _reset_effects(invocation, command, needs_success=may_not_have_run)
        elif invocation.commits and not has_committed:
            has_committed = True
            effects += _commit_effects(invocation, command)
        elif invocation.acts_on_pull_request("create") and not has_opened:
            has_opened = True
            effects += _opened_pulls(command)
        elif invocation.acts_on_pull_request("merge", "close") and "--auto" not in invocation.words:
            number_or_url = "".join(invocation.operands[2:3])  # after `pr merge`
            effects.append(Effect(Kind.CLOSES_PULL, number_or_url, needs_success=True))
        if invocation.program == "git" and "--continue" in invocation.words:
            effects.append(Effect(Kind.CLEANS_WORK_TREE, needs_success=True))
    return effects


def _commit_effects(first_commit: Invocation, command: str) -> list[Effect]:
    """Return an effect for each commit message on a line, or one if it has none."""
    words = first_commit.words
    if not _OPTIONS_THAT_COMMIT_NOTHING.isdisjoint(words):
        return []
    subjects = _quoted_values(_COMMIT_SUBJECT, command)
    has_message = bool(subjects) or "-F" in words or "--file" in words
    kind = Kind.COMMITS
    if "--amend" in words and has_message:
        kind = Kind.REWORDS_COMMIT
    elif "--amend" in words or first_commit.is_git("cherry-pick"):
        kind = Kind.REDOES_COMMIT
    return [Effect(kind, subject=subject) for subject in subjects or [""]]


def _reset_effects(reset: Invocation, command: str, *, needs_success: bool) -> list[Effect]:
    """Return what a `git reset` does to the commits and to uncommitted changes."""
    effects = []
    target = _reset_target(reset, command)
    if target:
        effects.append(Effect(Kind.UNDOES_COMMITS, target, needs_success=needs_success))
    if "--hard" in reset.words:
        effects.append(Effect(Kind.CLEANS_WORK_TREE, needs_success=needs_success))
    return effects


def _reset_target(reset: Invocation, command: str) -> str:
    """Return where a `git reset` moves the branch to, or "" if it stays or that is not known."""
    operands = [shell.unquoted(word) for word in reset.operands[1:]]
    names_paths = len(operands) > 1 or "--" in reset.words
    if names_paths:
        return ""
    revision = operands[0] if operands else ""
    steps_back = re.fullmatch(_STEPS_BACK, revision)
    if steps_back:
        counts = re.findall(r"[~^](\d*)", steps_back[1])  # a bare ~ or ^ is one step
        return f"~{sum(int(count or 1) for count in counts)}"
    if re.fullmatch(_HASH, revision):
        return revision
    is_at_branch_point = re.fullmatch(_MAIN_BRANCH, revision) or "merge-base" in command
    return BRANCH_POINT if "--soft" in reset.words and is_at_branch_point else ""


def _opened_pulls(command: str) -> list[Effect]:
    """Return an effect for each title of a pull request in a call, or one if it has none."""
    titles = _quoted_values(_PULL_TITLE, command)
    return [Effect(Kind.OPENS_PULL, subject=title) for title in titles or [""]]


def _quoted_values(pattern: str, command: str) -> list[str]:
    """Return the values that a pattern finds, in whichever of its groups."""
    values = ["".join(groups) for groups in re.findall(pattern, command)]
    return [re.sub(_ESCAPED_CHARACTER, r"\1", value).strip() for value in values]


# Outputs


def _effects_of_output(output: str) -> list[Effect]:
    """Return what an output reports of commits and pull requests."""
    effects = []
    for hash, subject in re.findall(_NEW_COMMIT, output):
        effects.append(Effect(Kind.NEW_COMMIT, hash, subject.strip()))
    if not effects:
        for hash, subject in re.findall(_LISTED_COMMIT, output)[:_MOST_LISTED]:
            effects.append(Effect(Kind.LISTED_COMMIT, hash, subject.strip()))
    if any(words in output for words in _NOTHING_COMMITTED):
        effects.append(Effect(Kind.NOTHING_COMMITTED))
    if any(words in output for words in _PUSH_FAILED):
        effects.append(Effect(Kind.PUSH_FAILED))
    existed = output.startswith("Linked") or "already exists" in output
    for url in dict.fromkeys(re.findall(_PULL_URL, output)):
        effects.append(Effect(Kind.LINKED_PULL if existed else Kind.NEW_PULL, url))
    return effects
