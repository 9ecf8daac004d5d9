"""A session as a Markdown document."""

import re
from collections.abc import Iterable, Iterator

from klodmem._answers.results import Message, Session
from klodmem._front.render.style import label, minute, period, provenance
from klodmem._model import Form
from klodmem._text.clean import one_line

_SPEAKERS = {"user": "User", "assistant": "Claude"}
_FENCE = re.compile(r" {0,3}(`{3,}|~{3,})(.*)")
_INLINE_CODE = re.compile(r"(?<![`\\])`[^`\n]+`(?!`)")
# What a viewer would act on, or a reader take for the start of another message.
_ACTIVE = re.compile(r"<[A-Za-z/!?]|!\[|\]\(\s*javascript:|\A {0,3}#{1,2} +(?:User|Claude|Call|Output|Error|Summary)\b")
_MARKUP = re.compile(r"([\\`*<>\[\]!])")


def export(session: Session, messages: Iterable[Message], *, full: bool) -> Iterator[str]:
    transcript = session.transcript
    facts = [session.project.name, period(transcript.first, transcript.last)]
    facts += [
        transcript.branch and f"branch {transcript.branch}",
        f"session {transcript.session}",
        *provenance(session),
    ]
    yield f"# {_plain(session.title)}\n\n{_plain(' · '.join(filter(None, facts)))}"
    for message in messages:
        is_talk = message.form.kind == "message" or message.form is Form.SCRIPTED
        if is_talk or (full and message.form is not Form.THINKING):
            name = label(message.form)
            parts = [_SPEAKERS.get(name, name.title()), minute(message.time), message.ref]
            heading = " · ".join([*parts, "rewound"] if message.is_rewound else parts)
            body = message.text if is_talk and _is_harmless(message.text) else _fenced(message.text)
            yield f"\n## {_plain(heading)}\n\n{body}"


def _plain(text: str) -> str:
    return _MARKUP.sub(r"\\\1", one_line(text, 1000))


def _is_harmless(text: str) -> bool:
    """Whether it can stand as the Markdown that it is, without reaching beyond its own message."""
    fence = ""
    for line in text.split("\n"):
        marks = _FENCE.match(line)
        if fence:
            fence = "" if marks and marks[1].startswith(fence) and not marks[2].strip() else fence
        elif marks and "`" not in marks[2]:
            fence = marks[1]
        elif _ACTIVE.search(_INLINE_CODE.sub("", line)):
            return False
    return not fence


def _fenced(text: str) -> str:
    fence = "`" * max(3, max(map(len, re.findall("`+", text)), default=0) + 1)
    return f"{fence}text\n{text}\n{fence}"
