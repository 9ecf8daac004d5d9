"""How much redaction finds, what it takes from real text, and what it costs.

python -m tests.benchmarks.redaction                         random secrets in the forms that people paste
python -m tests.benchmarks.redaction --forms FILE            also the forms of a file like redaction_hard_forms.py
python -m tests.benchmarks.redaction --hostile               also how the time grows on hostile text
python -m tests.benchmarks.redaction CLAUDE_FOLDER           also counts what is redacted there, and the time it takes
python -m tests.benchmarks.redaction CLAUDE_FOLDER --spans   also prints each redacted span, secrets included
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

from klodmem._text.clean import normalize
from klodmem._text.redact import MARK, redact
from klodmem._text.secret_files import shows_secrets
from tests.benchmarks.redaction_forms import FORMS, SLOT, Syntax

WORDS = "summer winter dragon coffee purple monkey rocks tiger admin welcome ocean falcon".split()


def redacted_text(text, **options):
    return redact(text, **options)[0]


def human(rng: random.Random) -> str:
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
    lambda text: "\n".join(
        f"{number:6}→{line}" for number, line in enumerate(text.split("\n"), 98)
    ),
    lambda text: "\n".join(f"{number}\t{line}" for number, line in enumerate(text.split("\n"), 12)),
    lambda text: "\n".join(f"+ {line}" for line in text.split("\n")),
    lambda text: "\n".join(f"- {line}" for line in text.split("\n")),
    lambda text: f'mcp__files__put text: "{text}"\nmode: "append"',
]


class Trial(NamedTuple):
    group: str
    form: str
    alphabet: str
    text: str
    whole: bool  # nothing of the secret is left


def secret(syntax: Syntax, alphabet: str, rng: random.Random) -> str:
    while True:
        value = "".join(
            character for character in ALPHABETS[alphabet](rng) if character not in syntax.never
        )
        if len(value) >= 8 and value[0] not in syntax.never_first:
            return syntax.write(value)


def is_gone(before: str, after: str, redacted: str) -> bool:
    """Whether all that is left comes from the text before the secret and after it."""
    if MARK not in redacted:
        return False
    first, *middle, last = redacted.split(MARK)
    return (
        before.startswith(first)
        and after.endswith(last)
        and all(p in before or p in after for p in middle)
    )


def trials(repeats: int, seed: int = 1) -> Iterator[Trial]:
    rng = random.Random(seed)
    for group, forms in FORMS.items():
        for syntax, form in forms:
            for alphabet in [*ALPHABETS] * repeats:
                before, after = rng.choice(SETTINGS)(form).split(SLOT)
                text = before + secret(syntax, alphabet, rng) + after
                yield Trial(
                    group, form, alphabet, text, is_gone(before, after, redacted_text(text))
                )


def report_recall(repeats: int, seed: int) -> None:
    results = list(trials(repeats, seed))
    forms = sum(map(len, FORMS.values()))
    print(
        f"\n{sum(trial.whole for trial in results) / len(results):7.2%}  of {len(results)} secrets in {forms} forms"
    )
    for field, shown in (("group", None), ("alphabet", None), ("form", 10)):
        tried = Counter(getattr(trial, field) for trial in results)
        missed = Counter(getattr(trial, field) for trial in results if not trial.whole)
        shares = sorted((1 - missed[name] / count, name) for name, count in tried.items())
        print(f"\nBy {field}, worst first")
        for share, name in shares[:shown]:
            print(f"{share:7.2%}  {name!r}")


def stored(messages: list[str]) -> str:
    """What is left of a session: each message redacted, then every copy of the values that spread."""
    kept, spreading = [], set()
    for message in messages:
        text, secrets = redact(message)
        kept.append(text)
        spreading |= {found.value for found in secrets if found.spreads}
    session = "\n".join(kept)
    for value in sorted(spreading, key=len, reverse=True):
        session = session.replace(value, MARK)
    return session


def stays_out(text: str, value: str, later: str) -> bool:
    """Whether no eight characters in a row of the value are left, unless the rest of the text has them too."""
    left, rest = stored(text.split(later)), text.replace(value, " ")
    pieces = (value[at : at + 8] for at in range(max(len(value) - 7, 1)))
    return not any(piece in left and piece not in rest for piece in pieces)


def report_forms(path: Path, seeds: int = 20) -> None:
    """The file's `forms(seed)` gives (name, text, secret) triples. Its `LATER` stands between two messages."""
    module = runpy.run_path(str(path))
    missed: Counter[str] = Counter()
    shares = []
    for forms in map(module["forms"], range(seeds)):
        names = [name for name, text, value in forms if not stays_out(text, value, module["LATER"])]
        missed.update(names)
        shares.append(1 - len(names) / len(forms))
    print(
        f"\n{sum(shares) / seeds:7.2%}  of the secrets in {path.name} stay out; {min(shares):.0%} on the worst seed"
    )
    for name, count in missed.most_common():
        print(f"{1 - count / seeds:7.0%}  {name}")


def seconds(work: Callable[..., object], items: Iterable[object]) -> float:
    started = time.process_time()
    for item in items:
        work(item)
    return time.process_time() - started


HOSTILE = [
    *(
        "password=",
        "password=a.b(",
        "token: '",
        'pw=\\"',
        "key ",
        "<password>",
        "password for ",
        "a://b:",
        "://a:@",
    ),
    *(
        "mysql -p",
        "curl -u ",
        " -p",
        "=a:@tcp(",
        "echo a|--password-stdin ",
        "auth(",
        "by '",
        ":5432:",
        "sk-",
    ),
    *(
        "eyJaaaaaaaaaaaa-",
        "<private>",
        "x=<private> ",
        "`<private>",
        "```\n<private>",
        "<private></private>",
    ),
    *(
        "-----BEGIN PRIVATE KEY-----",
        "a",
        "a1",
        "a1/",
        "a1.",
        "a1@",
        "a1-",
        "Zq7K",
        " ",
        "\n",
        "a:",
        'A="\n',
        "cat ",
    ),
    *(
        "a,password\n",
        "a,password,",
        "pw=hunter{}x ",
        "password Summer{} ",
        "A{}=b\n",
        "cat .env <<A{}\n",
    ),
    *(
        ";",
        "sudo ",
        "$ env\n",
        "$ a",
        "q",
        "a1%",
        "a&1",
        "'a b",
        "a,password\nb,hunter22\n",
        "password  a\n",
    ),
]


def report_hostile() -> None:
    def cost(unit: str, size: int) -> float:
        text = "".join(
            unit.replace("{}", str(number)) for number in range(10_000, 10_000 + size // len(unit))
        )
        return seconds(lambda text: (redact(text, context=1), shows_secrets(text)), [text])

    costs = {unit: (cost(unit, 25_000), cost(unit, 200_000)) for unit in HOSTILE}
    print("\nTime for eight times the hostile text, worst first (8 is linear, 64 quadratic)")
    for ratio, unit in sorted(
        ((large / max(small, 1e-3), unit) for unit, (small, large) in costs.items())
    )[:-6:-1]:
        print(f"{ratio:7.1f}  {unit!r}, {costs[unit][1]:.2f} s")


def strings(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from strings(item)


def texts_in(content: object) -> Iterator[str]:
    """Speech, thinking, tool calls and their results, read without klodmem's parser."""
    if isinstance(content, str):
        yield normalize(content)
    elif isinstance(content, list):
        for block in content:
            yield from texts_in(block)
    elif isinstance(content, dict) and "input" in content:
        yield normalize("\n".join(strings([content.get("name"), content["input"]])))
    elif isinstance(content, dict):
        yield from texts_in(
            [content.get(key) for key in ("message", "content", "text", "thinking")]
        )


def parse(line: bytes) -> object:
    try:
        return json.loads(line)
    except ValueError:
        return None


def report_real(folder: Path, show_spans: bool) -> None:
    lines = [
        line
        for path in sorted(folder.glob("projects/**/*.jsonl"))
        for line in path.read_bytes().splitlines()
    ]
    texts = [
        path.read_text(encoding="utf-8", errors="replace")
        for path in sorted(folder.glob("projects/**/*.md"))
    ]
    texts += (text for line in lines for text in texts_in(parse(line)))
    redacting = parsing = 0.0
    for part in range(50):  # by turns, so that a busy machine slows both alike
        redacting += seconds(redact, texts[len(texts) * part // 50 : len(texts) * (part + 1) // 50])
        parsing += seconds(parse, lines[len(lines) * part // 50 : len(lines) * (part + 1) // 50])
    print(f"\n{len(texts)} texts of {sum(map(len, texts)) / 1e6:.1f} million characters")
    print(f"{redacting / parsing:.2f} times the CPU time of json.loads on the transcripts' lines")
    found = [(text, secret) for text in texts for secret in redact(text, by_person=False)[1]]
    masked = [text for text, secret in found if secret.kind == "looks generated"]
    print(f"{len(found) - len(masked)} labelled values, each counted once in a text")
    print(
        f"{len(masked)} masked values, in {len(set(map(id, masked))) / len(texts):.2%} of the texts"
    )
    if show_spans:
        leads = {secret: text[: text.find(secret.value)][-40:] for text, secret in found}
        for secret, count in sorted(
            Counter(secret for _, secret in found).items(), key=lambda item: item[0].kind
        ):
            print(
                f"{count:5} {secret.kind:>20} {' *'[secret.spreads]} {leads[secret]!r:>46}  {secret.value[:60]!r}"
            )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("folder", nargs="?", type=Path, metavar="CLAUDE_FOLDER")
    parser.add_argument("--forms", type=Path, action="append", default=[], metavar="FILE")
    parser.add_argument("--hostile", action="store_true")
    parser.add_argument("--spans", action="store_true", help="a star marks a value that spreads")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument(
        "--repeats", type=int, default=50, help="secrets for each form and alphabet"
    )
    arguments = parser.parse_args()
    if arguments.folder:  # first, while redaction's caches are empty
        report_real(arguments.folder, arguments.spans)
    report_recall(arguments.repeats, arguments.seed)
    for path in [Path(__file__).with_name("redaction_hard_forms.py"), *arguments.forms]:
        report_forms(path)
    if arguments.hostile:
        report_hostile()


if __name__ == "__main__":
    main()
