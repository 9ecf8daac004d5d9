"""What came of a session: the files that it changed, its commits, and the pull requests that it opened or linked."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

from klodmem._answers.session_types import Outcome
from klodmem._index.snapshot import Snapshot
from klodmem._model import FAILURES, Form, Passage, Period, Transcript
from klodmem._search.changes import changed_by, whole_command
from klodmem._text import shell

_COMMITTED = re.compile(r"(?m)^(?: *\d+[→\t])?\[[^\]\n]{1,200} ([0-9a-f]{7,40})\] (.+)")
_LOGGED = re.compile(r"(?m)^\W{0,4}([0-9a-f]{7,40}) (?:\([^)\n]{1,200}\) )?(.+)")
_MESSAGE = re.compile(
    r"""(?x) \bgit\b [^\n|&;]{0,200}? [ ](?:commit|merge)\b [^\n|&;]{0,200}?
    (?: <<-?\s?['"]?\w+['"]? [^\n]*\n\s* (.+)  # the first line of a here-document
      | [ ](?:-[aqnsv]*m|--message)[ =]? (?: "(?!\$\()((?:[^"\\\n]|\\.)+) | '([^'\n]+) | (?<=[ =])(\w[^\s;&|]*) ) )"""
)
_IN_TEMPORARY_FOLDER = re.compile(r"[ =]/tmp\b|\bmktemp\b")
_NO_COMMIT = re.compile(
    r"nothing (?:added )?to commit|no changes added to commit|Fast-forward|Already up to date"
)
_PUSH_FAILED = re.compile(
    r"failed to push|Could not read from remote|has no upstream branch|unable to access"
)
_PULL_URL = re.compile(r"https?://[\w./:-]{1,200}/(?:pull|merge_requests)/(\d+)")
_TITLE = re.compile(
    r"""(?:--title|-t|title:)[ =](?:"((?:[^"\\\n]|\\.)+)"|'([^'\n]+)'|(\w[^\s;&|]*))"""
)
_ESCAPED = re.compile(r"""\\(["`$\\])""")
_SCRATCH = re.compile(r"\A(?:/private)?(?:/tmp|/var/folders|/var/tmp)/|[/\\](?:\.\w|AppData[/\\])")


class Work:
    """What a session and its subagents did to a repository."""

    def __init__(self, snapshot: Snapshot, team: list[Transcript], period: Period) -> None:
        self._snapshot, self._folder = snapshot, team[0].cwd
        self.outcomes = distinct(
            outcome for member in team for outcome in outcomes_in(snapshot, member.id, period)
        )
        self._commands = snapshot.rows(
            [id for each in team for id in snapshot.summaries.commands_run(each.id, period)]
        )
        self._changes = [
            edit for member in team for edit in snapshot.summaries.edited_files(member.id, period)
        ]
        for call in self._commands:
            paths = [path for path in changed_by(snapshot, call) if not self._is_scratch(path)]
            if paths and not self._failed_wholly(call):
                self._changes += [(path, call.time) for path in paths]

    def _failed_wholly(self, call: Passage) -> bool:
        """A failed line of several steps may yet have done a part of its work."""
        has_failed = (self._snapshot.partner(call) or call).form is Form.ERROR
        return has_failed and len(shell.working_invocations(shell.command_of(call))) == 1

    def _is_scratch(self, path: str) -> bool:
        """Such as a log in /tmp, or a plan in the agent's own folder."""
        is_inside = self._folder and path.startswith((self._folder + "/", self._folder + "\\"))
        return "/.git/" in path or (not is_inside and _SCRATCH.search(path) is not None)

    def changed(self) -> tuple[str, ...]:
        """The most often changed first."""
        counts = Counter(path for path, _ in self._changes)
        return tuple(sorted(counts, key=lambda path: (-counts[path], path)))

    def uncommitted(self) -> tuple[str, ...]:
        """Going on with a rebase or a merge commits the edits that resolved its conflicts."""
        times = [outcome.time for outcome in self.outcomes if not outcome.url]
        times += [
            call.time for call, step in self._succeeded("--continue") if step.program == "git"
        ]
        committed = max(times, default=-1)
        later = {
            path for path, time in self._changes if time > committed and not self._is_scratch(path)
        }
        return tuple(path for path in self.changed() if path in later)

    def open_pulls(self) -> tuple[Outcome, ...]:
        """As far as this session tells. A merge that names no number is of the one that was opened last."""
        pulls = [outcome for outcome in self.outcomes if outcome.url]
        for call, step in [*self._succeeded("merge"), *self._succeeded("close")]:
            if (
                step.program in ("gh", "glab")
                and step.operands[:1] != ["issue"]
                and "--auto" not in step.words
            ):
                earlier = [pull.id for pull in pulls if pull.time <= call.time]
                closed = step.operands[2:3] or earlier[-1:]
                pulls = [pull for pull in pulls if pull.id not in closed and pull.url not in closed]
        return tuple(pulls)

    def _succeeded(self, word: str) -> Iterator[tuple[Passage, shell.Invocation]]:
        """The steps that have this word, of commands that did not fail."""
        for call in self._commands:
            if (
                word in call.text
                and (result := self._snapshot.partner(call))
                and result.form is Form.OUTPUT
            ):
                steps = shell.working_invocations(whole_command(self._snapshot, call))
                yield from ((call, step) for step in steps if word in step.words)


def outcomes_in(snapshot: Snapshot, owner: int, period: Period) -> list[Outcome]:
    """An amended commit is listed once, as it last was."""
    told: dict[int, list[Passage]] = defaultdict(list)
    for row in snapshot.rows(snapshot.summaries.shipping(owner, period)):
        told[row.id if row.form is Form.SHIPPED and not row.part else row.link].append(row)
    found: list[Outcome] = []
    for rows in told.values():
        command = whole_command(snapshot, rows[0]) if rows[0].form is Form.SHIP else ""
        for outcome in _outcomes(command, [row for row in rows if row.form is not Form.SHIP]):
            found.append(
                outcome if outcome.redoes is None else _in_place_of_original(outcome, found)
            )
    return distinct(outcome for outcome in found if outcome.subject or outcome.redoes is None)


def outcomes_told_by(snapshot: Snapshot, result: Passage) -> list[Outcome]:
    if result.form is Form.SHIPPED:
        return _outcomes("", [result])
    call = snapshot.partner(result)
    return (
        _outcomes(whole_command(snapshot, call), [result])
        if call and call.form is Form.SHIP
        else []
    )


def _in_place_of_original(commit: Outcome, found: list[Outcome]) -> Outcome:
    """Takes the commit that it redoes out of `found`. If none is there, another session may have made it."""
    for at in reversed(range(len(found))):
        if not found[at].url and commit.redoes in ("", found[at].subject):
            original = found.pop(at)
            return commit._replace(
                subject=commit.subject or original.subject, redoes=original.redoes
            )
    return commit._replace(redoes=commit.subject)


def distinct(outcomes: Iterable[Outcome]) -> list[Outcome]:
    """In order of time. A fork repeats its parent's commits, and a pull request may be both opened and linked."""
    kept: dict[object, Outcome] = {}
    by_subject: dict[str, object] = {}
    for outcome in sorted(outcomes, key=lambda outcome: (outcome.is_only_linked, outcome.time)):
        name = outcome.url or outcome.id[:7] or (outcome.subject, outcome.time)
        if name in kept:
            continue
        if outcome.redoes in by_subject:
            del kept[by_subject.pop(outcome.redoes)]
        kept[name] = outcome
        if outcome.subject and not outcome.url:
            by_subject[outcome.subject] = name
    return sorted(kept.values(), key=lambda outcome: outcome.time)


def _outcomes(command: str, results: list[Passage]) -> list[Outcome]:
    """There are several results where the output is long, or the command ran in the background."""
    if not results:
        return []
    steps = shell.working_invocations(command)
    git_words = {word for step in steps if step.program == "git" for word in step.words}
    if "init" in git_words and _IN_TEMPORARY_FOLDER.search(
        command
    ):  # an experiment, and no work on the project
        return []
    commits = _printed_commits(results)
    if not commits and git_words & {"commit", "-m"} and "--dry-run" not in git_words:
        commits = _silent_commits(_quoted(_MESSAGE, command) or [""], results)
    if "--amend" in git_words and (_MESSAGE.search(command) or git_words & {"-F", "--file"}):
        commits = [commit._replace(redoes="") for commit in commits]
    elif git_words & {"--amend", "cherry-pick"}:
        commits = [commit._replace(redoes=commit.subject) for commit in commits]
    # A commit's output may hold a link to some pull request, which it did not open.
    opens_none = git_words and not any(step.operands[1:2] == ["create"] for step in steps)
    return commits if opens_none else commits + _pulls(command, results)


def _at(result: Passage, id: str, subject: str) -> Outcome:
    return Outcome(id, subject.strip(), result.id, result.line, result.time)


def _printed_commits(results: list[Passage]) -> list[Outcome]:
    return [
        _at(result, hash, subject)
        for result in results
        for hash, subject in _COMMITTED.findall(result.text)
    ]


def _silent_commits(subjects: list[str], results: list[Passage]) -> list[Outcome]:
    """Git's line is missing after `-q`, behind a pipe and in the background, though a `git log` may follow."""
    output = "\n".join(result.text for result in results)
    logged = {subject.strip(): hash for hash, subject in reversed(_LOGGED.findall(output))}
    has_failed = any(result.form in FAILURES for result in results) and not _PUSH_FAILED.search(
        output
    )
    went_well = not (has_failed or _NO_COMMIT.search(output))
    return [
        _at(results[0], logged.get(each, ""), each)
        for each in subjects
        if went_well or each in logged
    ]


def _pulls(command: str, results: list[Passage]) -> list[Outcome]:
    titles = iter(_quoted(_TITLE, command))
    found: dict[str, Outcome] = {}
    for result in results:
        is_only_linked = result.text.startswith("Linked") or "already exists" in result.text
        for url in _PULL_URL.finditer(result.text):
            if url[0] not in found:
                found[url[0]] = _at(result, url[1], next(titles, ""))._replace(
                    url=url[0], is_only_linked=is_only_linked
                )
    return list(found.values())


def _quoted(argument: re.Pattern[str], command: str) -> list[str]:
    return [_ESCAPED.sub(r"\1", "".join(groups)).strip() for groups in argument.findall(command)]
