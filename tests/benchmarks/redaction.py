"""How much redaction finds, what it takes from real text, and what it costs.

python -m tests.benchmarks.redaction      random secrets and ids in the forms of this folder
    --forms FILE                          also the forms of a file like redaction_hard_forms.py
    --sessions FILE                       also the forms of a file like redaction_sessions.py
    --hostile                             also how the time grows on hostile text
    CLAUDE_FOLDER                         also what is redacted there, and the time it takes
    CLAUDE_FOLDER --spans                 also each redacted value, secrets included
"""

import argparse
import base64
import json
import random
import runpy
import string
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from klodmem._agents.calls import tool_call
from klodmem._model import Form
from klodmem._text.redact import REDACTED, Secret, context_of_call, context_of_question, redact
from tests.benchmarks.redaction_forms import FORMS, SLOT, Syntax

HERE = Path(__file__).parent
WORDS = "summer winter dragon coffee purple monkey rocks tiger admin welcome ocean falcon".split()
PIECE = 8  # this many characters of a secret in a row count as a leak


def human(rng: random.Random) -> str:
    """Return a password such as a person chooses."""
    first, second, third = rng.sample(WORDS, 3)
    year, digit, sign = rng.randrange(1970, 2030), rng.randrange(10), rng.choice("!@#$%&*._-;(")
    disguised = first.title().translate(str.maketrans("aeio", "4310"))
    return rng.choice(
        [
            f"{first.title()}{year}{sign}{second.title()}",
            f"{first.title()}{second.title()}{year}!",
            f"{first}{second}{year % 100}",
            f"{disguised}{sign}{digit}{second}",
            f"{first}-{second}-{third}{digit}",
        ]
    )


def drawn_from(characters: str) -> Callable[[random.Random], str]:
    return lambda rng: "".join(rng.choices(characters, k=rng.choice([12, 16, 20, 32, 40])))


def numbered(text: str, first: int, layout: str) -> str:
    lines = enumerate(text.split("\n"), first)
    return "\n".join(layout.format(number=number, line=line) for number, line in lines)


ALPHABETS: dict[str, Callable[[random.Random], str]] = {
    "hex": drawn_from("0123456789abcdef"),
    "alphanumeric": drawn_from(string.ascii_letters + string.digits),
    "base64": lambda rng: base64.b64encode(rng.randbytes(rng.choice([12, 16, 20, 32]))).decode(),
    "base64url": drawn_from(string.ascii_letters + string.digits + "-_"),
    "letters": drawn_from(string.ascii_letters),
    "punctuation": drawn_from(string.ascii_letters + string.digits + string.punctuation),
    "human": human,
}

# How text reaches redaction: as typed, from a Read, in a diff, or as an argument of a tool.
SETTINGS: list[Callable[[str], str]] = [
    lambda text: text,
    lambda text: f"This fails:\n\n{text}\n\nWhat's wrong?",
    lambda text: numbered(text, 98, "{number:6}→{line}"),
    lambda text: numbered(text, 12, "{number}\t{line}"),
    lambda text: numbered(text, 1, "+ {line}"),
    lambda text: numbered(text, 1, "- {line}"),
    lambda text: f'mcp__files__put text: "{text}"\nmode: "append"',
]


class Trial(NamedTuple):
    """One random secret in one named form."""

    group: str
    form: str
    alphabet: str
    text: str
    is_gone: bool  # nothing of the secret is left


def draw_secret(syntax: Syntax, alphabet: str, rng: random.Random) -> str:
    """Return a secret that the syntax allows, written as it must be there."""
    while True:
        drawn = ALPHABETS[alphabet](rng)
        value = "".join(character for character in drawn if character not in syntax.never)
        if len(value) >= 8 and value[0] not in syntax.never_first:
            return syntax.write(value)


def is_gone(before: str, after: str, redacted: str) -> bool:
    """Tell whether all that is left comes from the text before the secret and after it."""
    if REDACTED not in redacted:
        return False
    first, *middle, last = redacted.split(REDACTED)
    if not before.startswith(first) or not after.endswith(last):
        return False
    return all(piece in before or piece in after for piece in middle)


def trials(repeats: int, seed: int = 1) -> Iterator[Trial]:
    """Try each named form with `repeats` secrets of each alphabet."""
    rng = random.Random(seed)
    for group, forms in FORMS.items():
        for syntax, form in forms:
            for alphabet in list(ALPHABETS) * repeats:
                before, after = rng.choice(SETTINGS)(form).split(SLOT)
                text = before + draw_secret(syntax, alphabet, rng) + after
                redacted, _ = redact(text)
                yield Trial(group, form, alphabet, text, is_gone(before, after, redacted))


def report_named(repeats: int, seed: int) -> None:
    results = list(trials(repeats, seed))
    share = sum(trial.is_gone for trial in results) / len(results)
    forms = sum(map(len, FORMS.values()))
    print(f"\n{share:7.2%}  of {len(results)} secrets in {forms} named forms are gone whole")
    for field in ("alphabet", "form"):
        tried = Counter(getattr(trial, field) for trial in results)
        missed = Counter(getattr(trial, field) for trial in results if not trial.is_gone)
        for name, count in missed.most_common(7):
            print(f"{1 - count / tried[name]:7.2%}  {name!r}")


class Text(NamedTuple):
    """A message as redaction gets it."""

    text: str
    by_person: bool = False
    context: int = 0


def call_texts(tool: str, arguments: object, output: str) -> list[Text]:
    """Return the texts of a tool call and of its result."""
    call = tool_call("id", tool, arguments, Form.RUN if tool == "Bash" else Form.CALL)
    context = context_of_call(tool, call.command, call.file, call.text)
    return [Text(call.text, context=context), Text(output, context=context)]


def session_texts(steps: Iterable[tuple]) -> list[Text]:
    """Return the texts of a session's steps, each with the context that intake gives it."""
    texts = []
    question = ""
    for role, *parts in steps:
        if role == "call":
            texts += call_texts(*parts)
        elif role == "reply":
            question = parts[0]
            texts.append(Text(question))
        else:
            texts.append(Text(parts[0], by_person=True, context=context_of_question(question)))
            question = ""
    return texts


def redact_text(text: Text) -> tuple[str, list[Secret]]:
    return redact(text.text, by_person=text.by_person, context=text.context)


def archived(steps: Iterable[tuple]) -> str:
    """Return what the archive keeps of a session. It loses only the copies of random secrets."""
    kept, secrets = [], []
    for text in session_texts(steps):
        redacted, found = redact_text(text)
        kept.append(redacted)
        secrets += found
    session = "\n".join(kept)
    for secret in secrets:
        if secret.spreads and secret.is_random:
            session = session.replace(secret.value, REDACTED)
    return session


def stays_out(value: str, steps: list[tuple]) -> bool:
    """Tell whether no piece of the value is archived, unless the rest of the text has it too."""
    left = archived(steps)
    rest = "\n".join(text.text for text in session_texts(steps)).replace(value, " ")
    starts = range(max(len(value) - PIECE + 1, 1))
    pieces = [value[start : start + PIECE] for start in starts]
    return not any(piece in left and piece not in rest for piece in pieces)


def is_kept(value: str, steps: list[tuple] | str) -> bool:
    """Tell whether an id is archived whole. Its steps may be just the text of a prompt."""
    if isinstance(steps, str):
        steps = [("prompt", steps)]
    return value in archived(steps)


def as_sessions(forms: Iterable[tuple[str, str, str]], later: str) -> list[tuple]:
    """Turn (name, text, secret) into (name, secret, steps), with a prompt for each message."""
    return [
        (name, value, [("prompt", message) for message in text.split(later)])
        for name, text, value in forms
    ]


def report_cases(cases: list[tuple], is_right: Callable[..., bool], claim: str) -> None:
    """Print the share of (name, value, steps) that come out right, and the forms that do not."""
    tried = Counter(name for name, _, _ in cases)
    wrong = Counter(name for name, value, steps in cases if not is_right(value, steps))
    print(f"\n{1 - wrong.total() / len(cases):7.2%}  {claim} ({len(tried)} forms)")
    for name, count in wrong.most_common():
        print(f"{1 - count / tried[name]:7.0%}  {name}")


def report_forms(path: Path, seeds: int) -> None:
    module = runpy.run_path(str(path))
    cases = []
    for seed in range(seeds):
        cases += as_sessions(module["forms"](seed), module["LATER"])
    report_cases(cases, stays_out, f"of the secrets in {path.name} stay out")


def report_sessions(path: Path, seeds: int) -> None:
    module = runpy.run_path(str(path))
    secrets, ids = [], []
    for seed in range(seeds):
        more_secrets, more_ids = module["forms"](seed)
        secrets += more_secrets
        ids += more_ids
    report_cases(secrets, stays_out, f"of the secrets in {path.name} stay out")
    report_cases(ids, is_kept, f"of the ids in {path.name} are kept")


def seconds(work: Callable[..., object], items: Iterable[object]) -> float:
    started = time.process_time()
    for item in items:
        work(item)
    return time.process_time() - started


# Each is repeated to make a long text. "{}" becomes a number that differs each time.
HOSTILE = [
    *"""password= password=a.b( pw=\\" <password> a://b: ://a:@ =a:@tcp( auth( :5432: sk- ; q a a1
    eyJaaaaaaaaaaaa- <private> `<private> <private></private> a1/ a1. a1@ a1- Zq7K a: a1% a&1
    a,password, .env:1:A=b $A_KEY | "a", key={}x Zq7Kd2Lm9Xw4Tb6R{}/ a_1 \\n""".split(),
    *"token: '¦key ¦password for ¦mysql -p¦curl -u ¦ -p¦by '¦x=<private> ¦ ¦cat ¦sudo ".split("¦"),
    *"\n¦```\n<private>¦A=\"\n¦a,password\n¦A{}=b\n¦$ env\n¦password  a\n¦$ a¦'a b".split("¦"),
    "echo a|--password-stdin ",
    "-----BEGIN PRIVATE KEY-----",
    "pw=hunter{}x ",
    "password Summer{} ",
    "cat .env <<A{}\n",
    "a,password\nb,hunter22\n",
    ".env:1:A='\n",
    "echo $A_KEY | ",
]


def hostile_seconds(unit: str, size: int) -> float:
    """Return the time for a text that is treated as a command, a question and a listing."""
    numbers = range(10_000, 10_000 + size // len(unit))
    text = "".join(unit.replace("{}", str(number)) for number in numbers)
    listing = context_of_call("Bash", "cat .env | cut -d= -f2", "", "")
    started = time.process_time()
    context_of_call("Bash", text, "", text)
    context_of_question(text)
    redact(text)
    redact(text, context=listing)
    return time.process_time() - started


def report_hostile() -> None:
    rows = []
    for unit in HOSTILE:
        small = hostile_seconds(unit, 25_000)
        large = hostile_seconds(unit, 200_000)
        rows.append((large / max(small, 1e-3), large, unit))
    print("\nTime for eight times the hostile text, worst first (8 is linear, 64 quadratic)")
    for ratio, large, unit in sorted(rows, reverse=True)[:5]:
        print(f"{ratio:7.1f}  {unit!r}, {large:.2f} s")
    _, slowest, unit = max(rows, key=lambda row: row[1])
    print(f"The slowest 200 KB take {slowest:.2f} s: {unit!r}")


def parse(line: bytes) -> object:
    try:
        return json.loads(line)
    except ValueError:
        return None


def content_blocks(record: object) -> list[dict]:
    """Return the blocks of a transcript's record, or of a tool's result."""
    if not isinstance(record, dict):
        return []
    content = record.get("message", record).get("content") or []
    if isinstance(content, str):
        return [{"type": "text", "text": content}]
    return content


def transcript_steps(lines: list[bytes]) -> Iterator[tuple]:
    """Yield the prompts, replies and answered calls of a Claude Code transcript."""
    calls = {}
    for record in map(parse, lines):
        for block in content_blocks(record):
            if block["type"] == "text":
                yield ("reply" if record["type"] == "assistant" else "prompt", block["text"])
            elif block["type"] == "tool_use":
                calls[block["id"]] = block
            elif block.get("tool_use_id") in calls:
                call = calls[block["tool_use_id"]]
                output = "\n".join(part.get("text", "") for part in content_blocks(block))
                yield ("call", call["name"], call["input"], output)


def report_real(folder: Path, show_spans: bool) -> None:
    texts = []
    redacting = parsing = 0.0
    for path in sorted(folder.glob("projects/**/*.jsonl")):
        lines = path.read_bytes().splitlines()
        more = session_texts(transcript_steps(lines))
        # By turns, so that a busy machine slows both alike.
        redacting += seconds(redact_text, more)
        parsing += seconds(parse, lines)
        texts += more
    millions = sum(len(text.text) for text in texts) / 1e6
    print(f"\n{len(texts)} texts of {millions:.1f} million characters")
    print(f"{redacting / millions * 1000:.1f} ms of CPU time for a million characters")
    print(f"{redacting / parsing:.2f} times the CPU time of json.loads on the transcripts' lines")
    lead_ins = {}
    for text in texts:
        for secret in redact_text(text)[1]:
            lead_ins[secret] = text.text.partition(secret.value)[0][-40:]
    print(f"{len({secret.value for secret in lead_ins})} different values are removed")
    if show_spans:
        for secret in sorted(lead_ins, key=lambda secret: secret.kind):
            star = "*" if secret.spreads else " "
            print(f"{secret.kind:>24} {star} {lead_ins[secret]!r:>46}  {secret.value[:60]!r}")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("folder", nargs="?", type=Path, metavar="CLAUDE_FOLDER")
    parser.add_argument("--forms", type=Path, action="append", default=[], metavar="FILE")
    parser.add_argument("--sessions", type=Path, action="append", default=[], metavar="FILE")
    parser.add_argument("--hostile", action="store_true")
    parser.add_argument("--spans", action="store_true", help="a star marks a value that spreads")
    parser.add_argument("--seeds", type=int, default=20, help="values for each form")
    arguments = parser.parse_args()
    if arguments.folder:  # first, while redaction's caches are empty
        report_real(arguments.folder, arguments.spans)
    report_named(repeats=arguments.seeds, seed=1)
    for path in [HERE / "redaction_hard_forms.py", *arguments.forms]:
        report_forms(path, arguments.seeds)
    for path in [HERE / "redaction_sessions.py", *arguments.sessions]:
        report_sessions(path, arguments.seeds)
    if arguments.hostile:
        report_hostile()


if __name__ == "__main__":
    main()
