"""What a session and its subagents did to a repository: changes, commits and pull requests."""

import re
from collections import Counter
from collections.abc import Iterator

from klodmem._answers.outcomes import distinct, outcomes_in
from klodmem._index.snapshot import Snapshot
from klodmem._model import Form, Passage, Period, Transcript
from klodmem._search.changes import changed_by, whole_command
from klodmem._text import shell

_SCRATCH = re.compile(r"\A(?:/private)?(?:/tmp|/var/folders|/var/tmp)/|[/\\](?:\.\w|AppData[/\\])")


class Work:
    def __init__(self, snapshot: Snapshot, team: list[Transcript], period: Period) -> None:
        self._snapshot, self._folder = snapshot, team[0].cwd
        self.outcomes = distinct(outcome for member in team for outcome in outcomes_in(snapshot, member.id, period))
        self._commands = snapshot.rows([id for each in team for id in snapshot.summaries.commands_run(each.id, period)])
        self._changes = [edit for member in team for edit in snapshot.summaries.edited_files(member.id, period)]
        for call in self._commands:
            self._changes += [(path, call.time) for path in changed_by(snapshot, call) if not self._is_scratch(path)]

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
        times += [call.time for call, step in self._succeeded("--continue") if step.program == "git"]
        committed = max(times, default=-1)
        later = {path for path, time in self._changes if time > committed and not self._is_scratch(path)}
        return tuple(path for path in self.changed() if path in later)

    def open_pulls(self) -> tuple[str, ...]:
        """As far as this session tells. A merge that names no number is of the one that was opened last."""
        pulls = [outcome for outcome in self.outcomes if outcome.url]
        for call, step in [*self._succeeded("merge"), *self._succeeded("close")]:
            if step.program in ("gh", "glab") and step.operands[:1] != ["issue"] and "--auto" not in step.words:
                earlier = [pull.id for pull in pulls if pull.time <= call.time]
                closed = step.operands[2:3] or earlier[-1:]
                pulls = [pull for pull in pulls if pull.id not in closed and pull.url not in closed]
        return tuple(pull.url for pull in pulls)

    def _succeeded(self, word: str) -> Iterator[tuple[Passage, shell.Step]]:
        """The steps that have this word, of commands that did not fail."""
        for call in self._commands:
            if word in call.text and (result := self._snapshot.partner(call)) and result.form is Form.OUTPUT:
                steps = shell.steps(whole_command(self._snapshot, call))
                yield from ((call, step) for step in steps if word in step.words)
