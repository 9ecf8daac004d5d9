"""The context of one reply: a snapshot of the index, who is asking, and names for what is shown."""

from functools import cached_property

from klodmem._answers.results import Session, ShownMessage
from klodmem._answers.titles import title_of
from klodmem._index.snapshot import Snapshot
from klodmem._model import Form, Message, Passage, Transcript
from klodmem._search.projects import Projects
from klodmem._search.refs import handle_of
from klodmem._search.scope import AskingTurn
from klodmem._search.snippets import unbold
from klodmem._text.clean import one_line

# A message is cut to this many times the width of its line before it is tidied, so that a
# huge one costs no more than a short one. The margin is for white space that tidying removes.
_WIDTHS_READ = 20


class View:
    """A snapshot of the index as one caller sees it. Handles and titles are cached."""

    def __init__(self, snapshot: Snapshot, folder: str, asking: AskingTurn) -> None:
        self.snapshot = snapshot
        self.asking = asking
        self._folder = folder
        self._sessions: dict[int, Session] = {}
        self._handles: dict[str, str] = {}

    @cached_property
    def projects(self) -> Projects:
        """Return all projects. Gathering them takes a while, and the hook seldom needs them."""
        return Projects(self.snapshot.transcripts.workspaces(), self._folder)

    def handle(self, name: str) -> str:
        """Return the short id of the transcript with this name."""
        if name not in self._handles:
            self._handles[name] = handle_of(self.snapshot, name)
        return self._handles[name]

    def ref(self, id: int, line: int) -> str:
        """Return the ref of the message with this id and line, such as `7c1e42b9:14`."""
        transcript = self.snapshot.transcripts.holding(id)
        return f"{self.handle(transcript.name)}:{line}"

    def session(self, transcript: Transcript) -> Session:
        """Return a transcript with its handle, project and title."""
        if transcript.id not in self._sessions:
            self._sessions[transcript.id] = self._describe(transcript)
        return self._sessions[transcript.id]

    def _describe(self, transcript: Transcript) -> Session:
        """Build a `Session`. A subagent takes the title of its parent, if that is still there."""
        titled = transcript
        parent_handle = ""
        if transcript.parent:
            parent_handle = self.handle(transcript.parent)
            main = self.snapshot.transcripts.family_of(transcript)[0]
            if not main.parent:
                titled = main
        return Session(
            handle=self.handle(transcript.name),
            transcript=transcript,
            project=self.projects.of(transcript.workspace),
            title=title_of(self.snapshot, titled, self.asking.end_of(titled.id)),
            parent=parent_handle,
        )

    def message(self, message: Message | Passage, width: int, relation: str = "") -> ShownMessage:
        """Return a message as one line of at most `width` characters, with its ref."""
        transcript = self.snapshot.transcripts[message.owner]
        start = gist_of(message, transcript)[: _WIDTHS_READ * width]
        return ShownMessage(
            ref=self.ref(message.id, message.line),
            form=message.form,
            time=message.time,
            text=one_line(unbold(start), width),
            relation=relation,
            is_rewound=transcript.was_rewound(message.line),
        )


def gist_of(message: Message | Passage, transcript: Transcript) -> str:
    """Return a message's text without an edit's unchanged lines, and with a relative path.

    Both would fill a line of a reply before anything of interest is reached.
    """
    text = message.text
    is_diff = message.form is Form.EDIT and ("\n+ " in text or "\n- " in text)
    if is_diff:
        changed = [line for line in text.split("\n") if not line.startswith("  ")]
        text = "\n".join(changed)
    if message.file and transcript.cwd:
        text = text.replace(transcript.cwd + "/", "", 1)
        text = text.replace(transcript.cwd + "\\", "", 1)
    return text
