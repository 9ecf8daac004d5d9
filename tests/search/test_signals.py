"""Each ranking signal decides between two messages. With its weight off, the other one wins.

The loser is always the newer one, which would win a tie.
"""

import os

import pytest

from klodmem._model import Caller
from klodmem._search.request import parse_request
from klodmem._search.weights import Weights

PAD = (
    "and then some rather long padding that keeps the two of them "
    "well apart from one another in this text here"
)
CASES = {}


def signal(**switched_off):
    def register(build):
        CASES[build.__name__] = build, switched_off
        return build

    return register


def said(good, bad, better, worse):
    bad.claude(worse)
    return good.claude(better)


def chat(session, messages=3):
    for number in range(messages):
        session.claude(f"idle remark {number}")


@signal()
def filler(home, good, bad):
    return "what did we do with the quokka", said(good, bad, "quokka", "what did we do with it")


@signal()
def compound(home, good, bad):
    return "fix max_retry now", said(good, bad, "max retry", "retry max")


@signal()
def part(home, good, bad):
    return "quokka feedingTime", said(good, bad, "quokka feeding", "quokka resting")


@signal()
def volatile(home, good, bad):
    return "it could not open /home/ada/wombat/numbat/cart", said(
        good, bad, f"cart {PAD} open", f"numbat {PAD} wombat {PAD} ada {PAD} home"
    )


@signal(synonym=0)
def synonym(home, good, bad):
    return "delete nightly snapshots", said(
        good, bad, "remove nightly snapshots", "admire nightly snapshots"
    )


@signal(synonym=0)
def a_synonym_for_a_phrase(home, good, bad):
    return "nightly snapshots piling up", said(
        good, bad, "nightly snapshots accumulate", "nightly snapshots evaporate!"
    )


@signal()
def a_common_synonym_counts_for_less(home, good, bad):
    for number in range(20):
        home.session().claude(f"remove {number}")
    home.session().claude("delete")
    home.session().claude("faster")
    return "delete faster quokka", said(good, bad, "quokka is quicker", "remove a quokka!")


@signal(correction=0)
def correction(home, good, bad):
    return "kuberentes probe", said(good, bad, "kubernetes probe", "spacecraft probe")


@signal(rarity=0)
def rarity(home, good, bad):
    home.session().claude("an older wombat")
    return "quokka wombat", said(good, bad, "my old quokka", "my old wombat")


@signal(question=1)
def a_rewording_has_more_say_than_the_question(home, good, bad):
    return {"query": "wombat", "also": ["quokka"]}, said(good, bad, "quokka", "wombat")


@signal()
def phrase(home, good, bad):
    return "green turtle", said(good, bad, "green turtle", "turtle green")


@signal(closeness=0)
def closeness(home, good, bad):
    return "green turtle", said(good, bad, f"turtle green {PAD}", f"turtle {PAD} green")


@signal(coverage=0)
def all_of_one_wording(home, good, bad):
    for word in ("emu", "gnu"):
        home.session().claude(word)
    for word in ("ant", "bee") * 2:
        home.session().claude(word)
    query = {"query": "none", "also": ["ant bee", "cow emu", "doe gnu"]}
    return query, said(good, bad, f"bee {PAD} ant", f"cow {PAD} doe")


@signal(project=1)
def current_project(home, good, bad):
    return "quokka", said(home.session("here"), bad, "my quokka", "an quokka")


@signal(session=1)
def current_session(home, good, bad):
    ref = said(home.session(name="asking"), bad, "my quokka", "an quokka")
    return "quokka", ref


@signal(saturation=0)
def repetition(home, good, bad):
    return "quokka", said(good, bad, "quokka quokka", "quokka indeed")


@signal()
def length(home, good, bad):
    return "quokka", said(good, bad, f"quokka {PAD * 6}", f"quokka {PAD * 9}")


def lent(good, bad, gap, *, is_before=True):
    """Both hold the rare word. The other is near the better one, and far from the worse."""
    for _ in range(3):
        bad.user("wombat")
    chat(bad, 40)
    steps = [
        lambda: good.user("wombat"),
        lambda: chat(good, gap),
        lambda: said(good, bad, "my quokka", "an quokka"),
    ]
    results = [step() for step in (steps if is_before else steps[::-1])]
    return {"query": "quokka wombat", "role": "assistant"}, results[-1 if is_before else 0]


@signal(neighbour=0, nearby=0)
def the_message_before(home, good, bad):
    return lent(good, bad, 0)


@signal(neighbour=0, nearby=0)
def the_message_after(home, good, bad):
    return lent(good, bad, 0, is_before=False)


@signal(nearby=0)
def the_stretch_before(home, good, bad):
    return lent(good, bad, 6)


@signal(command=0.75)
def a_command_is_asked_for(home, good, bad):
    bad.claude("I will rebase quokka.")
    return "which command rebased the quokka branch", good.call("Bash", command="git rebase quokka")


@signal(command=0.75)
def how_a_thing_was_done(home, good, bad):
    bad.claude("I will rebase quokka.")
    return "how did we rebase the quokka branch", good.call("Bash", command="git rebase quokka")


@signal(period=1)
def named_month(home, good, bad):
    return "quokka in March 2026", said(good, home.session(days=90), "my quokka", "an quokka")


@signal(later_part=1)
def the_start_of_a_long_message(home, good, bad):
    half = f"{PAD}. " * 11
    return "quokka", said(good, bad, f"quokka {half}\n\n{half}", f"{half}\n\nquokka {half}")


@signal(scripted=1)
def scripted(home, good, bad):
    bad.user("go", entrypoint="sdk-ts")
    return "quokka", said(good, bad, "my quokka", "an quokka")


@signal(rewound=1)
def rewound(home, good, bad):
    bad.user("one way", parentUuid="root")
    ref = said(good, bad, "my quokka", "an quokka")
    bad.user("another way", parentUuid="root")
    return "quokka", ref


@signal(form=0)
def a_to_do_list(home, good, bad):
    bad.call("TodoWrite", todos=[{"content": "feed the quokka"}])
    return "quokka", good.call("Bash", command="quokka")


def kind_case(name, write):
    def build(home, good, bad):
        write(bad, f"quokka {PAD}")
        return "quokka", good.claude(f"quokka {PAD}")

    CASES[f"a_reply_before_{name}"] = build, {"form": -0.1}


kind_case("thinking", lambda session, text: session.blocks({"type": "thinking", "thinking": text}))
kind_case("summary", lambda session, text: session.user(text, isCompactSummary=True))
kind_case("call", lambda session, text: session.call("Bash", command=text))
kind_case("edit", lambda session, text: session.edit("a.py", "", text))
kind_case("output", lambda session, text: session.run("ls", text))
kind_case("error", lambda session, text: session.run("ls", text, error=True))
kind_case("dump", lambda session, text: (session.call("Read"), session.result(text)))


def noted(home, better, worse, **fields):
    path = home.memory("n1", better, **fields)
    os.utime(path, (1e9, 1e9))
    home.memory("n0", worse)
    return path.name


@signal(card=0)
def a_notes_description(home, good, bad):
    return "quokka", noted(home, "Nothing.", "quokka", description="quokka")


@signal(saturation=0)
def repetition_in_a_note(home, good, bad):
    return "quokka", noted(home, "quokka quokka", "quokka indeed")


@pytest.mark.parametrize("name", CASES)
def test_a_signal_decides(home, name):
    build, switched_off = CASES[name]
    query, expected = build(home, home.session(), home.session(days=1))
    corpus = "memory" if expected.endswith(".md") else "history"
    request = parse_request(query if isinstance(query, dict) else {"query": query}, corpus)

    def is_first(weights):
        engine = home.engine()
        engine.weights = weights
        (best, *_) = engine.search([corpus], request, Caller("/code/here", "asking")).hits
        return expected in best.ref

    assert is_first(Weights())
    assert not switched_off or not is_first(Weights()._replace(**switched_off))


def test_a_note_goes_ahead_of_a_message_that_fits_as_well(home):
    home.session().claude("ant bee cow doe")
    home.memory("n", "ant bee cow doe")

    def first(weights):
        engine = home.engine()
        engine.weights = weights
        return engine.search(
            ["history", "memory"], parse_request({"query": "doe cow bee ant"}, "memory"), Caller()
        )

    assert ".md" in first(Weights()).hits[0].ref
    assert ".md" not in first(Weights(note_first=1)).hits[0].ref
