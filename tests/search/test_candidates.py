"""The choice of candidates, in a history so large that a search cannot rank all that matches.

Each test hides its answer among thousands of generated messages that have some of its words.
"""

import random

import pytest

from tests.support import Home

MESSAGES_PER_WORD = 12_500
COMMON = ["amber", "birch", "cedar"]


def write_many(session, texts):
    """Append replies in one go, which is far quicker than one by one."""
    lines = [session.encode(type="assistant", message={"content": text}) for text in texts]
    session.raw(b"".join(lines))


def noise(chance, count):
    return " ".join(f"w{chance.randrange(3000)}" for _ in range(count))


@pytest.fixture(scope="module")
def history(tmp_path_factory):
    """Return the home, and the refs of the answers by name. The answers are its oldest messages."""
    home = Home(tmp_path_factory.mktemp("large"))
    chance = random.Random(0)
    answers = {}

    old = home.session()
    answers["together"] = old.claude("The cedar grows by the birch, and both drip amber.")
    write_many(old, [noise(chance, 5) for _ in range(40)])
    old.user("Where does the quokka sleep?")
    answers["neighbour"] = old.claude(f"In the burrow. {noise(chance, 90)}")
    write_many(old, [noise(chance, 5) for _ in range(40)])
    answers["read"] = old.claude(f"The dingo howls. {noise(chance, 90)}")
    write_many(old, [noise(chance, 5) for _ in range(40)])
    answers["phrase"] = old.claude(f"The emu runs. {noise(chance, 90)}")
    write_many(old, [noise(chance, 5) for _ in range(40)])
    answers["rare"] = old.claude("The numbat sits in the amber.")

    # Short messages, which the index alone would put ahead of the long answers above.
    for number in range(25):
        rival = home.session(days=1)
        rival.claude(f"A burrow {noise(chance, 3)}")
        rival.claude(f"runs {noise(chance, 35)} emu")
        if number < 10:
            rival.claude(f"howls {noise(chance, 35)} dingo")

    for day, word in enumerate(COMMON, 2):
        texts = [f"{word} {noise(chance, 3)}" for _ in range(MESSAGES_PER_WORD)]
        write_many(home.session(days=day), texts)
    home.configure(archive=False)
    return home, answers


def test_the_history_is_large_enough_for_its_words_to_be_common(history):
    home, _ = history
    last_page = home.ask("amber", offset=2_495)
    assert "commonest words are left out" in last_page["notices"][0]


def test_common_words_find_the_old_message_that_has_them_all(history):
    home, answers = history
    assert home.refs("amber birch cedar")[0] == answers["together"]


def test_a_rare_word_finds_an_old_message_beside_a_common_one(history):
    home, answers = history
    assert home.refs("amber numbat")[0] == answers["rare"]


def test_a_candidate_rises_by_the_words_of_its_neighbours(history):
    home, answers = history
    assert home.refs("quokka sleep burrow", role="assistant")[0] == answers["neighbour"]


def test_a_candidate_rises_by_what_reading_it_shows(history):
    home, answers = history
    assert home.refs("howls dingo")[0] == answers["read"]


def test_a_phrase_is_found_among_many_messages_that_have_its_words(history):
    home, answers = history
    assert home.refs("emu runs")[0] == answers["phrase"]
