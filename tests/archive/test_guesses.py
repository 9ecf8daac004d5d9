"""What a guess that something is secret may do to the only copy."""

import os
import sys

import pytest

from klodmem._text.keys import secret_key, to_hex

RANDOM = "hT7qLm2Zx9Rv4Kp"


def in_index(home, text):
    return [name for name in home.holds(text) if name.startswith(("index.db", "a row"))]


@pytest.mark.parametrize("is_cleaned_up", [False, True])
def test_a_random_value_that_turns_out_to_be_secret_leaves_every_byte(home, is_cleaned_up):
    old = home.session()
    old.user(f"try {RANDOM} for the quokka")
    old.title(f"About {RANDOM}")
    old.age(40)
    home.memory("n", f"# {RANDOM}\n\n## Deeper\n\nit is {RANDOM}", description=f"{RANDOM} again")
    assert home.refs(RANDOM) and home.holds(RANDOM)
    if is_cleaned_up:
        old.path.unlink()
        home.ask()
    s = home.session()
    s.run(f"export DB_PASSWORD={RANDOM}", "")
    home.ask()
    s.claude(f"{RANDOM} worked")
    for _ in home.rebuilt_too():
        assert home.refs("quokka") and home.refs("worked") and home.notes("again")
        assert not home.holds(RANDOM)


@pytest.mark.parametrize("value", ["inventory_service", "hunter2024x"])
@pytest.mark.parametrize("is_known_first", [False, True])
def test_a_value_that_may_be_a_word_is_only_hidden(home, cli, clean_up, value, is_known_first):
    def teach():
        home.session().user(f"POSTGRES_PASSWORD={value}")
        cli("index")

    if is_known_first:
        teach()
    old = home.session()
    ref = old.user(f"restart {value} for the quokka")
    clean_up(old)
    saved = home.write(home.data / "notes/2026-03-01-120000-abcdef.md", f"we run {value}\n")
    if not is_known_first:
        teach()
    for _ in home.rebuilt_too():
        assert value not in home.reply(ref=ref) and not in_index(home, value)
    assert saved.read_text() == f"we run {value}\n"

    cli("secrets", "--allow", value)
    for _ in home.rebuilt_too():
        assert f"restart {value} for" in home.reply(ref=ref)
        assert f"{saved}:1" in cli.found(value)
    assert value not in (home.data / "rules.json").read_text()


def test_a_word_comes_back_in_a_session_that_only_the_archive_had(home, cli, clean_up):
    old = home.session()
    ref = old.user("restart inventory_service for the quokka")
    clean_up(old)
    assert "inventory_service" in home.reply(ref=ref)
    home.session().user("POSTGRES_PASSWORD=inventory_service")
    cli("secrets", "--allow", "inventory_service")
    assert "restart inventory_service for" in home.reply(ref=ref)


def test_a_saved_note_keeps_even_a_random_secret_that_is_learnt_later(home, cli):
    path = cli.json("save", f"the quokka is {RANDOM}")["path"]
    home.session().user(f"DB_PASSWORD={RANDOM}")
    assert cli.found("quokka") and home.holds(RANDOM) == [os.path.basename(path)]


def test_a_value_that_was_never_removed_cannot_be_allowed(home, cli):
    home.session().user("DB_PASSWORD=hunter2024x")
    assert "spelling" in cli("secrets", "--allow", "hunter2024y", status=1)
    cli("secrets", "--allow", "hunter2024x")
    assert cli.found("hunter2024x")


def test_a_secret_in_a_note_is_listed_at_the_line_that_lost_it(home, cli):
    home.memory_file("n.md", "we run postgres\n\nDB_PASSWORD=postgres\n")
    (secret,) = cli.json("secrets")["secrets"]
    assert [place["line"] for place in secret["places"]] == [3]


def test_save_says_what_it_leaves_out(cli):
    assert "left out" in cli("save", f"log in with DB_PASSWORD={RANDOM}")
    assert "left out" not in cli("save", "log in as usual")


def test_an_ignored_project_teaches_no_secrets(home, cli):
    cli("ignore", "/code/nda", "--yes")
    home.session("nda").user("DB_PASSWORD=hunter2024x")
    home.memory("n", "DB_PASSWORD=hunter2024x", project="nda")
    ref = home.session().user("the host hunter2024x")
    assert cli.found("hunter2024x") == [ref]


@pytest.mark.parametrize(
    "written",
    ["7z x -p{}", "password%3D{}", "one\\n{}", "https://example.com/?next=%2F{}"],
)
@pytest.mark.parametrize("value", [RANDOM, "hT7-qLm2Z!x9Rv4Kp"])
def test_an_earlier_copy_goes_where_it_ends_a_word(home, written, value):
    home.session().claude(written.format(value))
    home.ask()
    home.session().user(f'DB_PASSWORD="{value}"')
    assert home.ask() and not home.holds(value)


@pytest.mark.parametrize("written", [r"hT7\$qLm2Zx9Rv\!4Kp", "hT7%24qLm2Zx9Rv%214Kp"])
@pytest.mark.parametrize("is_known_first", [False, True])
def test_a_copy_with_escapes_goes(home, written, is_known_first):
    texts = [f"./connect {written} now", "DB_PASSWORD='hT7$qLm2Zx9Rv!4Kp'"]
    for text in reversed(texts) if is_known_first else texts:
        home.session().claude(text)
        home.ask()
    assert home.refs("connect") and not home.holds("qLm2Zx9Rv")


def test_the_archive_has_no_hash_of_a_secret_that_can_be_guessed(home):
    home.session().user(f"ADMIN_PASSWORD=482913 and API_TOKEN={RANDOM}")
    home.ask()

    def archive_holds(text):
        return any(name.endswith(".gz") for name in home.holds(text))

    for value, is_expected in (("482913", False), (RANDOM, True)):
        digest = secret_key(value)
        assert not archive_holds(value)
        assert (archive_holds(to_hex(digest)) or archive_holds(str(digest))) == is_expected


@pytest.mark.skipif(sys.platform == "win32", reason="needs symbolic links")
def test_the_users_own_files_among_the_saved_notes_are_only_read(home, cli):
    text = f"a quokka with {RANDOM}\nand a wombat\n"
    files = [home.write("vault/a.md", text), home.write(home.data / "notes/mine.md", text)]
    (home.data / "notes/vault").symlink_to(home.path / "vault")
    (home.data / "notes/2026-03-01-120000-abcdef.md").symlink_to(files[0])
    home.session().user(f"DB_PASSWORD={RANDOM}")
    assert cli.found("wombat")
    cli("forget", "--matching", "wombat", "--yes", status=(0, 2))
    assert cli.found("wombat") == [] and [file.read_text() for file in files] == [text, text]


def test_a_word_of_the_saved_notes_header_can_be_forgotten(cli):
    cli("save", "an earlier quokka")
    cli("forget", "--matching", "Meta", "--yes")
    cli("save", "a later quokka")
    assert len(cli.found("quokka")) == 2


def test_an_editors_backup_of_a_saved_note_is_named(home, cli):
    path = cli.json("save", "the quokka")["path"]
    backup = home.write(f"{path}~", "the quokka")
    assert str(backup) in cli("forget", "--matching", "quokka", "--yes", status=2)
    assert backup.exists() and not os.path.exists(path)


@pytest.mark.slow
def test_a_secret_that_is_learnt_in_the_middle_of_a_build_leaves_what_was_read_beside_it(home, cli):
    for _ in range(6):
        s = home.session()
        s.claude(f"it said {RANDOM}")
        s.fill(1.5)
    home.session().user(f"DB_PASSWORD={RANDOM}")  # The newest is given out first, with the others.
    cli("index")
    assert home.holds(RANDOM) == []
