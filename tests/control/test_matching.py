import random
import re
from collections import Counter

import pytest

from klodmem._keep.phrases import folded, phrase_fingerprint, phrase_places
from klodmem._text import cut
from tests.support import mostly_slow

WORD = "zyxomorph"
TRACE = WORD[2:]  # FTS5 stores a word without the start that it shares with the one before


def test_it_reaches_everything(home, cli, s, clean_up):
    old, hidden = home.session(), home.session("hidden")
    old.user(f"archived {WORD}")
    hidden.user(f"set aside {WORD}")
    clean_up(old, hidden)
    cli("ignore", "hidden", "--keep", "--yes")
    long = s.run("make", "a long line\n" * 2000 + WORD + "\na long line" * 2000)
    s.call(f"mcp__{WORD}__list")
    s.result("its result")
    s.user("on a branch", gitBranch=f"fix/{WORD}")
    s.title(f"On {WORD}")
    home.memory("n", f"text\n\n{WORD}")
    cli("save", f"saved {WORD}")
    said = cli("forget", "--matching", WORD, "--yes")
    assert {line.split()[0] for line in said.splitlines() if "only copy" in line} > {
        old.handle,
        hidden.handle,
    }
    assert WORD not in said
    for _ in home.rebuilt_too():
        assert cli.found(WORD) == cli.found("a long line") == [] and home.holds(TRACE) == []
        assert cli.found("quokka") and cli.found("on a branch")
        cli("show", long, status=1)


@pytest.mark.parametrize(
    "spelling", ["Projekt Größe", "PROJEKT GRÖSSE", "projekt\n  gro\u0308ße", "xprojekt größer"]
)
def test_it_holds_in_any_case_and_for_later_text(home, cli, s, spelling):
    s.claude(f"wombat: {spelling}")
    cli("forget", "--matching", "projekt größe", "--yes")
    s.user(f"Summary of the wombat: {spelling}", isCompactSummary=True)
    home.memory("later", f"wombat: {spelling}")
    kept = s.claude("wombat: projekt grün")
    for _ in home.rebuilt_too():
        assert cli.found("wombat") == [kept] and not home.holds("projekt größe")
    assert "forgotten" in cli("save", spelling, status=2)


def test_it_is_found_where_a_long_message_is_cut_in_two(home, cli, s):
    text = " ".join(f"w{number}" for number in range(2000))
    s.claude(text)
    first, second, *_ = cut.passages(text)
    assert "1 message" in cli("forget", "--matching", first[-20:] + second[:20], "--yes")
    assert cli.found("w1999") == [] and not home.holds("w1999")


@pytest.mark.parametrize("seed", mostly_slow(range(20), quick=3))
def test_the_preview_tells_exactly_what_goes(home, cli, clean_up, seed):
    rng, words = random.Random(seed), ["quokka", "wombat", "numbat", "bilby"]
    sessions, said = [home.session()], []
    for number in range(30):
        session = rng.choice(sessions)
        if rng.random() < 0.2:
            sessions.append(
                session.fork()
                if said and rng.random() < 0.6
                else home.session(rng.choice(["app", "b"]))
            )
        else:
            said.append(
                rng.choice([session.user, session.claude])(f"{rng.choice(words)} number {number}")
            )
    archived = rng.sample(sessions, len(sessions) // 2)
    clean_up(*archived)

    def counts():
        shown = {each.id: cli("show", f"{each.handle}:1-99", status=(0, 1)) for each in sessions}
        return Counter(
            {id: len(set(re.findall(r"number \d+", text))) for id, text in shown.items()}
        )

    before, ref = counts(), rng.choice(said)
    target = rng.choice([[ref], [ref.partition(":")[0]], ["--matching", rng.choice(words).upper()]])
    told = cli.json("forget", *target, "--yes")["sessions"]
    assert {each["session"]: each["messages"] for each in told} == before - counts()
    assert all(
        each["only_copy"] == (each["session"] in [old.id for old in archived]) for each in told
    )


def test_text_that_left_its_file_leaves_the_index(home, cli, s):
    s.fill(0.05)
    home.memory("other", "a wombat")
    home.memory("n", f"the {WORD} was here")
    cli("index")
    home.memory("n", "nothing was here")
    cli("index")
    assert home.holds(TRACE)
    assert "No message or note" in cli("forget", "--matching", WORD, "--yes")
    assert home.holds(TRACE) == []


def test_a_note_loses_only_the_lines(home, cli):
    lines = f"- the quokka stays\n- the {WORD} goes\n"
    path = home.memory_file("MEMORY.md", lines)
    saved = cli.json("save", f"A list\n{lines}")["path"]
    said = cli("forget", "--matching", WORD, "--yes")
    assert f"{path}: 1 line\n" in said and f"{saved}: 1 line; klodmem holds the only copy" in said
    home.memory_file("MEMORY.md", lines + "- a later wombat\n")
    for _ in home.rebuilt_too():
        assert len(cli.found("quokka")) == 2 and cli.found("wombat") and home.holds(TRACE) == []


@pytest.mark.parametrize(
    "name, description", [(WORD, "A note"), ("n", f"On {WORD}"), (f"{WORD}/n", "A note")]
)
def test_a_note_that_is_named_so_goes_whole(home, cli, name, description):
    path = home.memory(name, "a wombat", description=description)
    assert f"{path}: the whole note" in cli("forget", "--matching", WORD, "--yes")
    assert cli.found("wombat") == [] and home.holds(TRACE) == []


def test_every_file_to_clean_is_named_and_is_named_again(home, cli, s):
    sessions = [home.session() for _ in range(5)]
    for session in sessions:
        session.user(f'the "{WORD.upper()}" plan')
    (private := home.session()).user(f'<private>the "{WORD}" plan</private>')
    output = home.write(s.path.with_suffix("") / "tool-results" / "b1.txt", f'the "{WORD}" plan')
    files = sorted(
        str(path) for path in (output, private.path, *(session.path for session in sessions))
    )
    said = cli("forget", "--matching", f'the "{WORD}" plan', "--yes")
    assert [
        line.strip() for line in said.splitlines() if line.startswith(f"  {home.claude}")
    ] == files
    output.unlink()
    files.remove(str(output))
    assert cli.json("forget", "--matching", f'the "{WORD}" plan', "--yes")["files"] == files
    assert len(cli.json("forget", "--list")["rules"]) == 1


@pytest.mark.parametrize("written", ["FRAU MÜLLER", "frau\n  müller", r"Frau\nM\u00dcLLER"])
def test_a_file_is_named_in_whatever_case_and_spacing_it_has_the_text(home, cli, s, written):
    output = home.write(s.path.with_suffix("") / "tool-results" / "b1.txt", written)
    home.write(output.with_name("b2.txt"), "frau möller")
    assert cli.json("forget", "--matching", "Frau Müller", "--yes")["files"] == [str(output)]


def test_a_path_that_holds_it_is_named(home, cli):
    home.session(f"{WORD}/api").user(f"the {WORD}")
    said = cli("forget", "--matching", WORD, "--yes", status=2)
    assert f"/code/{WORD}," in said and "ties.jsonl" in said and "It is gone" not in said


def test_it_is_undone_by_its_text(cli, s):
    ref = s.user(f"the {WORD}")
    cli("forget", "--matching", WORD, "--yes")
    cli("forget", "--matching", "wombat", "--yes")
    cli("forget", "--undo", "--matching", "quokka", status=1)
    cli("forget", "--undo", "--matching", WORD.upper())
    assert cli.found(WORD) == [ref]


@pytest.mark.parametrize("text", ["", "x", " \n ", "long " * 1000])
def test_a_text_of_no_use_is_refused(home, cli, text):
    assert "from 2 to 4,000" in cli("forget", "--matching", text, "--yes", status=2)
    assert not (home.data / "rules.json").exists()


@pytest.mark.parametrize("seed", range(3))
def test_a_fingerprint_finds_what_the_text_would(seed):
    rng = random.Random(seed)
    for _ in range(300):
        text, phrase = (
            "".join(rng.choices("eEzß я\n", k=rng.randint(2, most))) for most in (60, 4)
        )
        data, needle = folded(text), folded(phrase)
        if len(needle) >= 2:
            starts = [at for at in range(len(data)) if data.startswith(needle, at)]
            assert [
                start for start, _ in phrase_places(data, [phrase_fingerprint(phrase)])
            ] == starts


def test_ascii_text_is_folded_as_any_other_is():
    rng = random.Random(0)
    for _ in range(300):
        text = "".join(rng.choices("aB_ \t\n\r\x0b\x0c\x1c\x1f\x7f", k=rng.randint(1, 12)))
        assert folded(f"é {text}").decode() == f"é {folded(text).decode()}".strip()


@pytest.mark.parametrize("typed, written", [("izmir", "\u0130zmir"), ("ISPARTA", "\u0131sparta")])
def test_turkish_letters_have_cases_too(cli, s, typed, written):
    s.user(f"a wombat in {written}")
    cli("forget", "--matching", typed, "--yes")
    assert cli.found("wombat") == []


@pytest.mark.parametrize("change", ["edited", "cut short"])
def test_text_that_only_the_archive_of_a_live_session_has_goes(home, cli, s, change):
    before = s.path.read_bytes()
    s.claude("a wombat")
    cli("index")
    cli("archive", "off")
    s.path.write_bytes(
        before if change == "cut short" else s.path.read_bytes().replace(b"wombat", b"kiwi")
    )
    assert (
        "1 message" in cli("forget", "--matching", "wombat", "--yes") and home.holds("wombat") == []
    )
