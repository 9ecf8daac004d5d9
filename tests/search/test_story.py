"""What is true now: the later talk on a subject, and hits in the order of time."""

import random
import re
from datetime import timedelta

import pytest

from tests.support import refs

PADDING = "The weather stays mild all week. "
FROM_ONE = [
    "Session folders are numbered from 1.",
    "So the first of the session folders is numbered 1.",
    "I have numbered the session folders, starting with 1.",
    "The tests check that session folders are numbered from 1.",
    "Done: session folders are numbered from 1, as you asked.",
]
FROM_ZERO = "The folders of a session go back to starting at 0."
QUESTION = "how are session folders numbered"


def later(reply):
    """Return the refs of a reply's later talk."""
    return re.findall(r"(?m)^  later (\S+) ", reply)


def talk_of_other_things(session, turns=12):
    for number in range(turns):
        session.user(f"Step {number}")
        session.claude(f"Polished widget {number}.")


@pytest.fixture
def first(home):
    """A session that says five times that the folders start at 1."""
    session = home.session()
    for text in FROM_ONE:
        session.claude(text)
    return session


def two_hours_later(home, project="app"):
    session = home.session(project)
    session.clock += timedelta(hours=2)
    return session


@pytest.mark.parametrize("limit", [None, 1, 3])
def test_another_sessions_change_is_the_last_word(home, first, limit):
    change = two_hours_later(home).claude(FROM_ZERO)
    reply = home.reply(QUESTION, limit=limit)
    assert refs(reply)[0].startswith(first.handle)
    assert FROM_ZERO in reply
    assert later(reply)[-1] == change
    assert re.search(rf"later {change} \[2026-03-0\d \d\d:\d\d\]", reply)


def test_json_has_the_later_talk_among_the_related_messages(home, first):
    change = two_hours_later(home).claude(FROM_ZERO)
    (hit,) = home.hits(QUESTION, limit=1)
    last = hit["related"][-1]
    assert (last["ref"], last["relation"], last["text"]) == (change, "later", FROM_ZERO)
    assert last["timestamp"] > hit["timestamp"]


def test_the_story_keeps_to_the_project_and_the_subject(home, first):
    elsewhere = two_hours_later(home, "site").claude(FROM_ZERO)
    off_subject = two_hours_later(home).claude("The session ran out of time.")
    assert not {elsewhere, off_subject} & set(later(home.reply(QUESTION, limit=1)))


def test_a_clone_in_another_folder_is_the_same_project(home, first):
    change = two_hours_later(home, "/elsewhere/app").claude(FROM_ZERO)
    assert change in later(home.reply(QUESTION, limit=1))


def test_the_story_obeys_the_filters(home, first):
    two_hours_later(home).claude(FROM_ZERO)
    until = (first.clock + timedelta(hours=1)).isoformat()
    for filters in ({"until": until}, {"session": first.id}, {"without": "back"}):
        assert FROM_ZERO not in home.reply(QUESTION, limit=1, **filters)


def test_a_rewound_turn_is_no_part_of_the_story(home, first):
    session = two_hours_later(home)
    session.user("One way", parentUuid="root")
    undone = session.claude(FROM_ZERO)
    session.user("Another way", parentUuid="root")
    assert undone not in home.reply(QUESTION, limit=1)


def test_nothing_is_later_than_the_latest_hit(home):
    home.session().claude("Session folders start somewhere.")
    home.session(days=1).claude(FROM_ONE[0])
    assert "ater" not in home.reply(QUESTION)


def test_talk_from_before_the_best_hit_does_not_pass_for_the_last_word(home):
    session = home.session()
    session.claude("The quokka pen mesh is steel.")
    before = session.claude("Some day the pen of the quokka may need a new gate, or a new mesh.")
    best = session.claude("The quokka pen mesh is wood.")
    reply = home.reply("quokka pen mesh", limit=2)
    assert refs(reply)[0] == best
    assert before in later(reply)
    assert later(reply)[-1] == best


def test_a_story_that_would_add_nothing_is_left_out(home):
    session = home.session()
    session.user("Why did we drop Redis?")
    session.claude("We dropped Redis for its memory use.")
    assert "later" not in home.reply("why did we drop redis").lower()


def test_one_session_does_not_fill_the_page(home):
    other = home.session().claude("In short, we tend to keep the quokka quite warm at night.")
    busy = home.session(days=1)
    for number in range(30):
        busy.claude(f"In short, we tend to keep the quokka quite warm in pen {number}.")
    assert other in home.refs("quokka warm", limit=3)


def test_the_users_answer_to_an_offer_is_shown(home):
    session = home.session()
    session.claude("We stay on version 0.52 of the parser; say so if you want 0.54.")
    answer = session.user("do 0.54")
    talk_of_other_things(session, 2)
    assert re.search(rf"later {answer} \[.*, user\] do 0.54", home.reply("parser version"))


def test_the_users_objection_to_the_best_hit_is_shown(home):
    session = home.session()
    session.claude("On start the tool prints a banner: Engine warmed. Then it waits.")
    objection = session.user(
        'Instead of "Engine warmed" let us have "Ready to go", which is shorter'
    )
    talk_of_other_things(session, 2)
    assert objection in later(home.reply("what banner does the tool print"))


def test_a_prompt_on_a_new_matter_is_not_shown(home):
    session = home.session()
    session.claude("We stay on version 0.52 of the parser; say so if you want 0.54.")
    session.user("Now paint the logo green")
    assert "logo" not in home.reply("parser version").split("\n", 2)[2]


@pytest.mark.parametrize(
    ("last_word", "is_question"),
    [
        ("Shall I rebuild the quokka pen in wood?", True),
        ("Perhaps the quokka pen has rusted. Let me look.", False),
    ],
)
def test_a_last_word_that_settles_nothing_comes_with_what_followed(home, last_word, is_question):
    session = home.session()
    session.claude("The quokka pen is made of steel mesh.")
    talk_of_other_things(session)
    session.claude(last_word)
    if is_question:
        settled = session.user("No, leave it")
    else:
        session.run("inspect", "fine")
        settled = session.claude("Nothing is wrong with it.")
    assert later(home.reply("quokka pen mesh"))[-1] == settled


def test_the_last_word_is_shown_however_much_was_said_before_it(home):
    session = home.session()
    theory = session.claude("The quokka timeout is caused by slow DNS lookups.")
    for number in range(12):
        session.user(f"Step {number}")
        session.claude(f"Still looking at the quokka timeout and DNS lookups, try {number}.")
    last = session.claude(
        "I was wrong about DNS lookups: the quokka timeout came from a full pool. " + PADDING * 20
    )
    session.user("Time for the next job on the list, which is about feeding")
    session.claude("Now for the quokka's lunch.")
    reply = home.reply("quokka timeout caused by slow DNS lookups", limit=1)
    assert refs(reply) == [theory]
    assert later(reply)[-1] == last
    assert "a full pool" in reply


@pytest.mark.parametrize(
    ("theory", "decision", "query"),
    [
        (
            "Let us keep the login cache in Redis.",
            "We dropped Redis after all; Postgres will do.",
            "login cache redis",
        ),
        (
            "The export hangs because of a deadlock.",
            "Wrong: the export hung on a full disk.",
            "why does export hang",
        ),
        ("结账超时的原因是域名解析太慢。", "我错了，结账超时是因为连接池太小。", "结账超时的原因"),
    ],
)
@pytest.mark.parametrize("filters", [{}, {"role": "assistant"}, {"limit": 1}])
def test_an_abandoned_theory_comes_with_the_decision(home, theory, decision, query, filters):
    session = home.session()
    session.blocks({"type": "thinking", "thinking": theory})
    session.claude(theory)
    talk_of_other_things(session)
    last = session.claude(decision)
    talk_of_other_things(session, 2)
    reply = home.reply(query, **filters)
    assert decision in reply
    assert last in refs(reply) + later(reply)


@pytest.mark.parametrize("seed", range(4))
def test_the_story_is_in_order_and_never_shows_a_message_twice(home, seed):
    chance = random.Random(seed)
    words = "quokka pen mesh steel wood gate water shade".split()
    sessions = [home.session(days=chance.randrange(4)) for _ in range(4)]
    for _ in range(40):
        text = " ".join(chance.choices(words, k=chance.randint(2, 40)))
        chance.choice(sessions).claude(text)
    reply = home.reply("quokka pen mesh")
    times = re.findall(r"(?m)^  later \S+ \[([^\]]+)\]", reply)
    assert times == sorted(times)
    shown = refs(reply) + re.findall(r"(?m)^  later (\S+) \[[^\]]+\] (?!\(see above)", reply)
    assert len(shown) == len(set(shown))
    assert len(reply) < 3500


def test_an_order_by_time_has_only_hits_about_the_question(home):
    old = home.session().claude("The quokka feeder holds two kilos of pellets.")
    new = home.session(days=1).claude("The quokka feeder holds three kilos of pellets now.")
    for number in range(20):
        home.session(days=2).claude(f"The size of container {number} is under the limit.")
    given = {
        "query": "how many pellets does the quokka feeder hold",
        "also": ["feeder capacity kilos", "pellet container size limit"],
    }
    assert home.refs(**given, order="newest")[:2] == [new, old]
    assert home.refs(**given, order="oldest")[:2] == [old, new]


def test_an_order_by_time_has_every_mention_of_a_keyword(home):
    session = home.session()
    written = [session.claude(f"quokka quokka {number}") for number in range(30)]
    written.append(session.run("cat log", PADDING * 40 + "quokka"))
    assert home.refs("quokka", order="newest", limit=100) == written[::-1]


def test_an_order_by_time_leaves_out_words_that_are_far_apart_and_says_so(home):
    about = home.session().claude("The quokka feeder is full.")
    home.session(days=1).run("cat log", f"quokka {PADDING * 40} feeder")
    answer = home.ask("quokka feeder", order="newest")
    assert [hit["ref"] for hit in answer["hits"]] == [about]
    assert "left out of an order by time" in answer["notices"][0]
