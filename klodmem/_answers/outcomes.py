"""Work out what came of a session: the files that it changed, its commits and its pull requests.

This replays the effects that the index has stored for its commands and their outputs.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from klodmem._answers.session_types import SHORT_HASH, Outcome
from klodmem._disk.projects import path_from
from klodmem._index.snapshot import Snapshot
from klodmem._index.summaries import (
    BRANCH_POINT,
    COMMITTING,
    Effect,
    Header,
    Kind,
    MessageEffects,
)
from klodmem._model import ALWAYS, CALLS, FAILURES, Form, Message, Passage, Period, Transcript

# A temporary folder, or a hidden or private one such as the agent's own.
_SCRATCH_PATH = r"\A(?:/private)?(?:/tmp|/var/folders|/var/tmp)/|[/\\](?:\.\w|AppData[/\\])"
_PULL_KINDS = (Kind.NEW_PULL, Kind.LINKED_PULL)


class Work(NamedTuple):
    """What a session and its subagents did to a repository."""

    outcomes: list[Outcome]  # in order of time
    changed: tuple[str, ...]  # files, the most often changed first
    uncommitted: tuple[str, ...]  # those of them that were changed after the last commit
    open_pull_requests: tuple[Outcome, ...]  # as far as this session tells


class _Run(NamedTuple):
    """A call that has effects, with its results. A command in the background has several."""

    call: Header
    effects: list[Effect]
    results: list[Header]
    reports: list[tuple[Header, Effect]]  # the effects of the results

    @property
    def has_failed(self) -> bool:
        """Return whether it failed or was declined."""
        return any(result.form in FAILURES for result in self.results)

    def did(self, effect: Effect) -> bool:
        """Return whether one of its effects took place, as far as its results tell."""
        forms = {result.form for result in self.results}
        if forms & (FAILURES - {Form.ERROR}):  # it was declined, and never ran
            return False
        if not forms:  # it was cut off, and only a change to a file is worth a warning
            return effect.kind is Kind.CHANGES_FILE
        return not (effect.needs_success and Form.ERROR in forms)

    def reported(self, *kinds: Kind) -> list[tuple[Header, Effect]]:
        """Return those effects of its results that are of some kinds."""
        return [(result, effect) for result, effect in self.reports if effect.kind in kinds]


def work_of(snapshot: Snapshot, transcript: Transcript, period: Period) -> Work:
    """Return what a session did in a period."""
    replay = _Replay(transcript.cwd)
    for member in snapshot.transcripts.with_subagents(transcript):
        effects = snapshot.summaries.effects(member.id)
        links = {message.link for message in effects if message.link}
        headers = snapshot.summaries.headers(member.id, links, with_edits=True)
        replay.add_edits(headers)
        replay.add_runs(member, _runs(effects, headers, period))
    return replay.work(period)


def open_pull_requests(snapshot: Snapshot, transcript: Transcript) -> tuple[Outcome, ...]:
    """Return the pull requests of a session that it did not merge or close."""
    replay = _Replay(transcript.cwd)
    for member in snapshot.transcripts.with_subagents(transcript):
        effects = snapshot.summaries.effects(member.id)
        kinds = {effect.kind for message in effects for effect in message.effects}
        if not kinds.isdisjoint([*_PULL_KINDS, Kind.CLOSES_PULL]):
            links = {message.link for message in effects if message.link}
            headers = snapshot.summaries.headers(member.id, links, with_edits=False)
            replay.add_runs(member, _runs(effects, headers, ALWAYS))
    return replay.work(ALWAYS).open_pull_requests


def outcomes_told_by(snapshot: Snapshot, result: Message | Passage) -> list[Outcome]:
    """Return the commits and pull requests that one result tells of, even if undone later."""
    call = snapshot.partner(result)
    if result.form is not Form.SHIPPED and (call is None or call.form is not Form.SHIP):
        return []
    effects = snapshot.summaries.effects(result.owner)
    headers = snapshot.summaries.headers(result.owner, [result.link], with_edits=False)
    outcomes = []
    for run in _runs(effects, headers, ALWAYS):
        outcomes += _commits_of(run) + _pulls_of(run)
    return [outcome for outcome in outcomes if outcome.line == result.line]


def distinct(outcomes: Iterable[Outcome]) -> list[Outcome]:
    """Return each commit and pull request once, as it last was, in order of time.

    A fork repeats its parent's commits, one session may amend another's, and a pull request may be
    both opened and linked.
    """
    kept: dict[object, Outcome] = {}
    commits_by_subject: dict[str, object] = {}  # their keys in `kept`
    for outcome in sorted(outcomes, key=lambda outcome: (outcome.is_only_linked, outcome.time)):
        identity = outcome.url or outcome.short_hash or (outcome.subject, outcome.time)
        if identity in kept:
            continue
        if outcome.replaces in commits_by_subject:
            del kept[commits_by_subject.pop(outcome.replaces)]
        kept[identity] = outcome
        if outcome.subject and not outcome.url:
            commits_by_subject[outcome.subject] = identity
    return sorted(kept.values(), key=lambda outcome: outcome.time)


# One command with its results


def _runs(effects: list[MessageEffects], headers: list[Header], period: Period) -> list[_Run]:
    """Pair a transcript's calls with their results, up to the end of a period."""
    effects_by_id = {message.id: message.effects for message in effects}
    runs = []
    by_link: dict[int, _Run] = {}
    for header in headers:
        if header.time > period.last:
            continue
        its_effects = effects_by_id.get(header.id, [])
        if header.form is Form.SHIPPED:
            # It has no call on record, and so stands for its own.
            assumed = [Effect(Kind.OPENS_PULL)]
            if any(effect.kind is Kind.NEW_COMMIT for effect in its_effects):
                assumed = [Effect(Kind.COMMITS), *assumed]
            runs.append(_Run(header, assumed, [header], [(header, each) for each in its_effects]))
        elif header.form in CALLS and its_effects:
            by_link[header.link] = _Run(header, its_effects, [], [])
            runs.append(by_link[header.link])
        elif header.form not in CALLS and header.link in by_link:
            by_link[header.link].results.append(header)
            by_link[header.link].reports.extend((header, effect) for effect in its_effects)
    return runs


def _commits_of(run: _Run) -> list[Outcome]:
    """Return the commits that a command made."""
    subjects = [effect.subject for effect in run.effects if effect.kind in COMMITTING]
    if not subjects or not run.results:
        return []
    printed = run.reported(Kind.NEW_COMMIT)
    if printed:
        return [_outcome(result, effect.name, effect.subject) for result, effect in printed]
    # Git's line is missing after `-q`, behind a pipe and in the background. A `git log` on the
    # same line may still give the hash.
    hashes: dict[str, str] = {}
    for _, listed in run.reported(Kind.LISTED_COMMIT):
        hashes.setdefault(listed.subject, listed.name)
    failed_to_commit = run.has_failed and not run.reported(Kind.PUSH_FAILED)
    if failed_to_commit or run.reported(Kind.NOTHING_COMMITTED):
        subjects = [subject for subject in subjects if subject in hashes]
    return [_outcome(run.results[0], hashes.get(subject, ""), subject) for subject in subjects]


def _pulls_of(run: _Run) -> list[Outcome]:
    """Return the pull requests that a command opened, or found to exist."""
    titles = [effect.subject for effect in run.effects if effect.kind is Kind.OPENS_PULL]
    if not titles:  # any other output may link to a pull request without having opened it
        return []
    by_url: dict[str, Outcome] = {}
    for result, effect in run.reported(*_PULL_KINDS):
        url = effect.name
        if url not in by_url:
            number = url.rpartition("/")[2]
            title = titles.pop(0) if titles else ""
            pull = _outcome(result, number, title)
            by_url[url] = pull._replace(url=url, is_only_linked=effect.kind is Kind.LINKED_PULL)
    return list(by_url.values())


def _outcome(result: Header, id: str, subject: str) -> Outcome:
    """Return a commit or pull request, placed at the result that tells of it."""
    return Outcome(id=id, subject=subject, row=result.id, line=result.line, time=result.time)


# A whole session


class _Commits:
    """The commits of one transcript that still stand, as git would have them."""

    def __init__(self) -> None:
        self.standing: list[Outcome] = []
        self._branches: dict[int, str] = {}  # by the row of a commit
        self._undid_unknown = False  # whether a reset has just gone past this session's commits

    def add(self, commit: Outcome, kind: Kind, branch: str) -> None:
        """Add a commit. One that amends or copies another takes its place."""
        self._branches[commit.row] = branch
        original = self._original_of(commit, kind)
        if original:
            self.standing.remove(original)
            subject = commit.subject or original.subject
            commit = commit._replace(subject=subject, replaces=original.replaces)
        elif kind is not Kind.COMMITS or self._undid_unknown:
            # The original is not this session's. If another made it, it had this subject.
            commit = commit._replace(replaces=commit.subject)
        self._undid_unknown = False
        if commit.subject or kind is Kind.COMMITS:
            self.standing.append(commit)

    def _original_of(self, commit: Outcome, kind: Kind) -> Outcome | None:
        """Return the commit that a new one amends or copies, if it is one of these."""
        if kind is Kind.COMMITS:
            return None
        has_old_subject = kind is Kind.REDOES_COMMIT and commit.subject
        for earlier in reversed(self.standing):
            if not has_old_subject or earlier.subject == commit.subject:
                return earlier
        return None

    def reset(self, target: str, branch: str) -> None:
        """Remove the commits of a branch that come after the target of a `git reset`."""
        on_branch = [commit for commit in self.standing if self._branches[commit.row] == branch]
        if target == BRANCH_POINT:
            kept = 0
        elif target.startswith("~"):
            kept = len(on_branch) - int(target[1:])
        else:
            hashes = [commit.short_hash for commit in on_branch]
            is_known = target[:SHORT_HASH] in hashes
            kept = hashes.index(target[:SHORT_HASH]) + 1 if is_known else len(on_branch)
        self._undid_unknown = kept < 0
        for commit in on_branch[max(kept, 0) :]:
            self.standing.remove(commit)


class _Replay:
    """Collects the work of a session and its subagents, one transcript at a time."""

    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._outcomes: list[Outcome] = []
        self._change_times: dict[str, list[int]] = defaultdict(list)  # by path
        self._clean_times: list[int] = []  # when nothing was left uncommitted
        self._closings: list[tuple[int, str]] = []  # of pull requests: the time, and the name

    def add_edits(self, headers: list[Header]) -> None:
        """Note the edits of a transcript that did not fail."""
        failed = {header.link for header in headers if header.form in FAILURES}
        for header in headers:
            is_edit = header.file and header.form is Form.EDIT
            if is_edit and not (header.link and header.link in failed):
                self._change_times[header.file].append(header.time)

    def add_runs(self, transcript: Transcript, runs: list[_Run]) -> None:
        """Replay the commands of a transcript."""
        commits = _Commits()
        for run in runs:
            new_commits = _commits_of(run)
            for effect in run.effects:
                if effect.kind in COMMITTING:
                    # The first such effect stands for all commits of the line.
                    for commit in new_commits:
                        commits.add(commit, effect.kind, run.call.branch)
                    new_commits = []
                elif run.did(effect):
                    self._apply(effect, run.call, transcript.cwd, commits)
            self._outcomes += _pulls_of(run)
        self._outcomes += commits.standing

    def _apply(self, effect: Effect, call: Header, folder: str, commits: _Commits) -> None:
        """Note an effect that took place, other than a commit or a new pull request."""
        if effect.kind is Kind.CHANGES_FILE:
            path = path_from(folder, effect.name)
            if not self._is_scratch(path):
                self._change_times[path].append(call.time)
        elif effect.kind is Kind.UNDOES_COMMITS:
            commits.reset(effect.name, call.branch)
        elif effect.kind is Kind.CLEANS_WORK_TREE:
            self._clean_times.append(call.time)
        elif effect.kind is Kind.CLOSES_PULL:
            self._closings.append((call.time, effect.name))

    def work(self, period: Period) -> Work:
        """Return the part of all this that lies in a period."""
        # What came after the period was never read, so only its start needs a test here.
        outcomes = distinct(each for each in self._outcomes if each.time >= period.first)
        commit_times = [outcome.time for outcome in outcomes if not outcome.url]
        last_clean = max(commit_times + self._clean_times, default=-1)
        counts: Counter[str] = Counter()
        uncommitted = set()
        for path, all_times in self._change_times.items():
            times = [time for time in all_times if period.first <= time <= period.last]
            if times:
                counts[path] = len(times)
                if max(times) > last_clean and not self._is_scratch(path):
                    uncommitted.add(path)
        changed = sorted(counts, key=lambda path: (-counts[path], path))
        return Work(
            outcomes=outcomes,
            changed=tuple(changed),
            uncommitted=tuple(path for path in changed if path in uncommitted),
            open_pull_requests=self._still_open([each for each in outcomes if each.url]),
        )

    def _still_open(self, pulls: list[Outcome]) -> tuple[Outcome, ...]:
        """Leave out the pull requests that were merged or closed."""
        for time, name in sorted(self._closings):
            earlier = [pull for pull in pulls if pull.time <= time]
            if not name and earlier:  # the command means that of the branch, so likely the last
                name = earlier[-1].url
            pulls = [pull for pull in pulls if name not in (pull.id, pull.url)]
        return tuple(pulls)

    def _is_scratch(self, path: str) -> bool:
        """Return whether a file is no part of the project, as a log in /tmp or a plan is not."""
        if "/.git/" in path:
            return True
        if self._folder and path.startswith((self._folder + "/", self._folder + "\\")):
            return False
        return re.search(_SCRATCH_PATH, path) is not None
