"""Follow a failure through the later runs of its session, up to the first that was free of it."""

import re
from collections.abc import Iterator
from enum import Enum, auto
from itertools import islice, product

from klodmem._answers.view import View
from klodmem._disk.projects import base_name
from klodmem._index.snapshot import Snapshot
from klodmem._model import CALLS, COMMANDS, FAILURES, PROMPTS, Form, Message
from klodmem._search.topics import topic_words
from klodmem._text import shell
from klodmem._text.causes import Symptom, has_signature, specific_words, symptom_of
from klodmem._text.shell import Invocation

MOST_READ = 400  # calls and messages after a failure
_READ_FORMS = CALLS | PROMPTS | {Form.REPLY}
_CORRECTION_REACH = 3  # calls within which a similar command counts as the same one, corrected
_WIDER_CHECK_REACH = 8  # calls within which another check tells of an error outside the code
_SIMILAR_SHARE = 0.6  # of its words, that a corrected command has in common with the failed one
_OPT_IN_SUITE = r"integration|e2e|acceptance|bench"  # tests that a plain run leaves out
_OPTIONS_THAT_SKIP_THE_WORK = frozenset({"--abort", "--collect-only", "-DskipTests"})


class Rerun(Enum):
    """How a later call puts a failure to the test again."""

    SAME = auto()  # the same command, or its continuation as in `git rebase --continue`
    CORRECTED = auto()  # much the same command
    # A check that seems to include what failed, as `make test` includes a build. Also the same
    # command behind a new filter, which may have dropped the failure from the output.
    OTHER_CHECK = auto()


class FailureHistory:
    """What became of one line of a failure."""

    def __init__(self, failure: Message, call: Message | None, symptom: Symptom) -> None:
        self.failure = failure
        self.call = call  # that failed; None for an error that the user pasted
        self.symptom = symptom
        self.last_seen = failure  # the last result that showed the line
        self.failed_attempts = 0  # how often the line was still there after a change
        # The calls and messages since it was last seen, up to the first run without it.
        self.between: list[Message] = []
        self.run: Message | None = None  # the later call that shows that the line is gone
        self.rerun: Rerun | None = None  # how that call relates to the failed one
        self.has_passed = False  # whether it went well, rather than fail on something else

    @property
    def advice(self) -> Message | None:
        """Return the last thing that the user said meanwhile, beyond "go on"."""
        for message in reversed(self.between):
            if message.form in PROMPTS and topic_words(message.text):
                return message
        return None


def follow(view: View, failure: Message, symptom: Symptom) -> FailureHistory:
    """Read on from a failed call's result, and return what became of its symptom."""
    call = view.snapshot.partner(failure)
    if call is None or failure.form is not Form.ERROR:
        return FailureHistory(failure, None, symptom)
    follower = _Follower(view.snapshot, failure, view.snapshot.message(call), symptom)
    for message in later_messages(view, failure):
        follower.read(message)
        if follower.is_settled:
            break
    return follower.finish()


def later_messages(view: View, start: Message) -> Iterator[Message]:
    """Yield the next calls, prompts and replies, up to the turn that is asking."""
    for message in islice(_all_later_messages(view.snapshot, start), MOST_READ):
        if message.id >= view.asking.end_of(message.owner):
            return
        yield message


def _all_later_messages(snapshot: Snapshot, start: Message) -> Iterator[Message]:
    """Yield the rest of a session, and then what was added in the session that continued it."""
    transcript = snapshot.transcripts[start.owner]
    yield from snapshot.messages_after(start.id + 1, _READ_FORMS)
    continuation = snapshot.transcripts.continuation(transcript)
    if transcript.parent or continuation.name == transcript.name:
        return
    for message in snapshot.messages(continuation, forms=_READ_FORMS):
        if message.time > transcript.last:  # the earlier ones are copies
            yield message


def is_change(snapshot: Snapshot, message: Message) -> bool:
    """Return whether a message is an edit or a changing command that did not fail."""
    if message.form in COMMANDS:
        if not shell.may_change(message.command):
            return False
    elif message.form is not Form.EDIT:
        return False
    result = snapshot.partner(message)
    return result is None or result.form not in FAILURES


class _Follower:
    """Builds a `FailureHistory` from the later messages, which it is given one by one.

    Only the same or a corrected command that passes settles the matter. Any other sign that the
    symptom is gone is withdrawn if the symptom comes back.
    """

    def __init__(
        self, snapshot: Snapshot, failure: Message, call: Message, symptom: Symptom
    ) -> None:
        self._snapshot = snapshot
        self._history = FailureHistory(failure, call, symptom)
        self._failed_call = _FailedCall(call, symptom)
        self._since_last_seen: list[Message] = []
        self._calls_since_last_seen = 0
        self.is_settled = False

    def read(self, message: Message) -> None:
        """Take the next message into account."""
        if message.form not in CALLS:
            self._since_last_seen.append(message)
            return
        rerun = self._failed_call.rerun_by(message, self._calls_since_last_seen)
        result = self._final_result(message) if rerun else None
        if rerun and result:
            if result.form is not Form.ERROR:
                self._passed(message, rerun)
            elif has_signature(result.text, self._history.symptom.signature):
                self._failed_again(result)
                return
            else:
                self._failed_otherwise(message, rerun, result)
        self._since_last_seen.append(message)
        self._calls_since_last_seen += 1

    def finish(self) -> FailureHistory:
        """Return the history, after the last message has been read."""
        if self._history.run is None:
            self._history.between = self._since_last_seen
        return self._history

    def _passed(self, run: Message, rerun: Rerun) -> None:
        """Note a run that went well."""
        history = self._history
        self.is_settled = rerun is not Rerun.OTHER_CHECK
        if history.has_passed:
            if self.is_settled:  # it confirms what another check had only suggested
                history.rerun = Rerun.SAME
        elif self.is_settled or self._was_anything_changed(run):
            self._symptom_is_gone(run, rerun)
            history.has_passed = True

    def _failed_again(self, result: Message) -> None:
        """Start afresh from a result that still shows the symptom."""
        history = self._history
        if any(is_change(self._snapshot, message) for message in self._since_last_seen):
            history.failed_attempts += 1
        history.last_seen = result
        history.run = None
        history.rerun = None
        history.has_passed = False
        self._since_last_seen = []
        self._calls_since_last_seen = 0

    def _failed_otherwise(self, run: Message, rerun: Rerun, result: Message) -> None:
        """Note a run that failed without the symptom."""
        if self._history.run:
            return
        if rerun is Rerun.CORRECTED:
            self._symptom_is_gone(run, rerun)
            return
        # Code that does not compile never gets as far as a failing test.
        may_be_masked = not self._history.symptom.file and symptom_of(result.text).file
        if not may_be_masked and self._was_anything_changed(run):
            self._symptom_is_gone(run, rerun)

    def _symptom_is_gone(self, run: Message, rerun: Rerun) -> None:
        """Note a run without the symptom. What changed after the first such is not its fix."""
        history = self._history
        if history.run is None or self._was_only_reworded(history.run):
            history.between = list(self._since_last_seen)
        history.run = run
        history.rerun = rerun

    def _was_only_reworded(self, run: Message) -> bool:
        """Return whether a run that seemed free of the symptom had it in other words.

        Renaming a missing library turns "cannot find -la" into "cannot find -lb". That was no fix
        if a later change put the old name back.
        """
        signature = self._history.symptom.signature
        result = self._final_result(run) or run
        words = specific_words(signature)
        lost_words = words - specific_words(symptom_of(result.text, signature).signature)
        if len(lost_words) > len(words) / 2:
            return False
        since_run = self._since_last_seen[len(self._history.between) + 1 :]
        changes = [message for message in since_run if is_change(self._snapshot, message)]
        return any(lost_words & specific_words(_added_text(change)) for change in changes)

    def _was_anything_changed(self, run: Message) -> bool:
        """Return whether a run, or anything since the symptom was last seen, is a change."""
        messages = [*self._since_last_seen, run]
        return any(is_change(self._snapshot, message) for message in messages)

    def _final_result(self, call: Message) -> Message | None:
        """Return a call's result, or None if it never ran or never ended."""
        result = self._snapshot.partner(call)
        if result is None or result.form in (Form.NOTICE, Form.REFUSAL):
            return None
        is_only_a_receipt = result.form is Form.DUMP and call.form in COMMANDS
        if not is_only_a_receipt:
            return self._snapshot.message(result)
        # The command runs in the background, and its output comes later.
        outputs = self._snapshot.messages_after(result.id, (Form.OUTPUT, Form.ERROR))
        for output in islice(outputs, MOST_READ):
            if output.link == call.link:
                return output
        return None


def _added_text(change: Message) -> str:
    """Return a change without the lines that its diff removes or keeps."""
    lines = change.text.split("\n")
    return "\n".join(line for line in lines if not line.startswith(("- ", "  ")))


class _FailedCall:
    """Tells which later calls run a failed one again."""

    def __init__(self, call: Message, symptom: Symptom) -> None:
        self._call = call
        self._symptom = symptom
        self._command = call.command
        self._suspects = _suspects(trials_of(self._command), symptom)

    def rerun_by(self, later: Message, calls_between: int) -> Rerun | None:
        """Return how a later call puts the failure to the test again, if it does."""
        failed = self._call
        if failed.form in COMMANDS and later.form in COMMANDS:
            return self._rerun_by_command(later.command, calls_between)
        is_same = later.file == failed.file if failed.file else later.text == failed.text
        return Rerun.SAME if is_same and later.form is failed.form else None

    def _rerun_by_command(self, command: str, calls_between: int) -> Rerun | None:
        """Compare a later command line with the failed one, from the closest likeness on."""
        symptom = self._symptom
        trials = trials_of(command)
        if symptom.is_in_code and _runs_on_other_code(trials, self._suspects):
            return None
        pairs = list(product(trials, self._suspects))
        is_repeated = any(later.words == failed.words for later, failed in pairs)
        if is_repeated and shell.settings(command) - shell.settings(self._command):
            return Rerun.CORRECTED
        if is_repeated or any(_continues(later, failed, symptom) for later, failed in pairs):
            has_new_filter = _output_filters(command) - _output_filters(self._command)
            return Rerun.OTHER_CHECK if has_new_filter else Rerun.SAME
        # An error in the code stays until the code changes, so no new wording of the command
        # mends it, and a check tells of it however late it runs.
        if not symptom.is_in_code:
            may_be_correction = calls_between < _CORRECTION_REACH
            if may_be_correction and any(_corrects(*pair, symptom) for pair in pairs):
                return Rerun.CORRECTED
            if calls_between >= _WIDER_CHECK_REACH:
                return None
        if any(_includes(later, failed, symptom) for later, failed in pairs):
            return Rerun.OTHER_CHECK
        return None


def trials_of(command: str) -> list[Invocation]:
    """Return the invocations of a command line that do its real work."""
    working = [
        invocation
        for invocation in shell.working_invocations(command)
        if _OPTIONS_THAT_SKIP_THE_WORK.isdisjoint(invocation.words)
    ]
    active = [invocation for invocation in working if not invocation.only_looks]
    return active or [invocation for invocation in working if not invocation.is_piped]


def _suspects(trials: list[Invocation], symptom: Symptom) -> list[Invocation]:
    """Return the invocations of a failed line that may have printed the symptom."""
    checks = [invocation for invocation in trials if invocation.check]
    likeliest = []
    if symptom.is_test:
        likeliest = [each for each in checks if each.check in ("test", "all")]
    elif symptom.file:
        likeliest = [each for each in checks if each.check == "lint"] or checks
    return likeliest or trials[-1:]


def _runs_on_other_code(later: list[Invocation], failed: list[Invocation]) -> bool:
    """Return whether a later line runs in another folder, or with the changes stashed."""
    if any(invocation.is_git("stash") for invocation in later):
        return True
    if not (later and failed and later[-1].folder and failed[-1].folder):
        return False
    return base_name(later[-1].folder) != base_name(failed[-1].folder)


def _output_filters(command: str) -> set[str]:
    """Return the filters of a line that may drop the very line that tells of a failure."""
    return {
        " ".join(invocation.words)
        for invocation in shell.working_invocations(command)
        if invocation.is_piped and invocation.program not in ("head", "tail", "tee")
    }


def _continues(later: Invocation, failed: Invocation, symptom: Symptom) -> bool:
    """Return whether an invocation goes on with a rebase or merge that stopped."""
    if later.program != failed.program:
        return False
    if "--continue" in later.words:
        return failed.subcommand in (later.subcommand, "pull")
    is_conflict = "conflict" in symptom.context.lower()
    return is_conflict and failed.is_git("merge", "pull") and later.is_git("commit")


def _corrects(later: Invocation, failed: Invocation, symptom: Symptom) -> bool:
    """Return whether an invocation is much like the failed one, or drops the option at fault."""
    before = _bare_words(failed)
    after = _bare_words(later)
    dropped_options = [word.lstrip("-") for word in before - after if word.startswith("--")]
    drops_blamed_option = any(option in symptom.line for option in dropped_options)
    if drops_blamed_option and later.words[:2] == failed.words[:2]:
        return True
    return len(before & after) >= _SIMILAR_SHARE * max(len(before), len(after))


def _bare_words(invocation: Invocation) -> set[str]:
    """Return an invocation's words, split at spaces, quotes and equals signs."""
    return set(re.findall(r"""[^\s'"=]+""", " ".join(invocation.words)))


def _includes(later: Invocation, failed: Invocation, symptom: Symptom) -> bool:
    """Return whether a later check must have met the symptom, if it were still there."""
    if symptom.file:
        is_compile_error = failed.check != "lint"
    else:
        is_compile_error = failed.check == "build" and not symptom.is_test
    covering_checks = set()
    if failed.check:
        covering_checks |= {failed.check, "all"}
    if is_compile_error:  # tests and linters need code that compiles
        covering_checks |= {"test", "lint", "all"}
    if later.check not in covering_checks:
        return False
    if later.check != "all" and not _opt_in_suites(failed) <= _opt_in_suites(later):
        return False
    # A check that is narrowed to some folders or tests must name what failed.
    what_failed = " ".join([symptom.context, *failed.words])
    paths = [name for name in later.selection if "/" in name]
    tests = [name for name in later.selection if "/" not in name]
    if paths and not _any_occurs(paths, what_failed):
        return False
    return is_compile_error or not tests or _any_occurs(tests, what_failed)


def _opt_in_suites(invocation: Invocation) -> set[str]:
    """Return the names of the optional test suites that an invocation asks for."""
    return set(re.findall(_OPT_IN_SUITE, " ".join(invocation.words)))


def _any_occurs(names: list[str], text: str) -> bool:
    """Return whether a text has any of some paths or test names."""
    return any(name.strip("./") in text for name in names)
