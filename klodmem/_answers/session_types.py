"""What is known of a session's work, as data. `sessions.py` works it out."""

from enum import StrEnum, auto
from typing import NamedTuple

SHORT_HASH = 7  # characters


class Outcome(NamedTuple):
    """A commit that a session made, or a pull request that it opened or linked."""

    id: str  # a commit's hash, if git printed it, or a pull request's number
    subject: str  # empty if neither the command nor its output tells it
    row: int  # the id of the message that tells of it
    line: int
    time: int
    url: str = ""  # empty for a commit
    is_only_linked: bool = False
    replaces: str = ""  # the subject of another session's commit that it amends or copies

    @property
    def short_hash(self) -> str:
        """Return a commit's hash as git abbreviates it."""
        return self.id[:SHORT_HASH]

    @property
    def deed(self) -> str:
        """Return a phrase such as "opened PR #37 Round the total"."""
        if self.is_only_linked:
            action = f"linked PR #{self.id}"
        elif self.url:
            action = f"opened PR #{self.id}"
        else:
            action = f"made commit {self.id}"
        return f"{action} {self.subject}".strip()

    @property
    def repository(self) -> str:
        """Return a pull request's repository, as `owner/name`."""
        # The URL is https://HOST/owner/name/pull/37, or on GitLab …/name/-/merge_requests/37.
        segments = self.url.replace("/-/", "/").split("/")
        return "/".join(segments[3:-2])


class RequestState(StrEnum):
    """How a session's last request stands. There is no "done": no record shows that."""

    ANSWERED = auto()
    WAITING = auto()  # the answer ends with a question to the user
    OPEN = auto()
    INTERRUPTED = auto()
    UNKNOWN = auto()  # only the prompts are left

    @property
    def is_unfinished(self) -> bool:
        """Return whether the agent stopped before it had answered."""
        return self in (RequestState.OPEN, RequestState.INTERRUPTED)


class HandOver(NamedTuple):
    """What someone who takes a session over must know first.

    Scripts get these fields as JSON, under the key `standing`. A text is empty where there is no
    such thing.
    """

    state: RequestState
    request: str
    request_ref: str
    follow_up: str  # the last thing typed after the request, such as "yes"
    follow_up_ref: str
    last_call: str  # of a request that was not answered
    last_call_ref: str
    failed_run: str  # the last command of that request, if it failed
    failed_run_ref: str
    uncommitted: tuple[str, ...]  # the files changed since the session's last commit
    branch: str
    open_pull_requests: tuple[str, ...]  # the URLs of those that it did not merge or close


class OpenWork(NamedTuple):
    """What a session has left open: the part of its hand-over that fits one line of a list."""

    request: str  # its last request, on one line, if that was not answered; else empty
    request_ref: str
    branch: str
    pull_requests: tuple[Outcome, ...]  # those that it did not merge or close, the oldest first
