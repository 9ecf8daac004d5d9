import pytest

from klodmem._keep.known_secrets import KnownSecrets, secret_fingerprint

VALUE = "hT7qLm2Zx9Rv4Kp"
GENERATED = "q8ZrT2xVb7LmK4wNc9YdH3sPf6JgA1eU5iOt"


def places(entry):
    return {(place["ref"], place["file"], place["line"]) for place in entry["places"]}


def test_copies_of_one_value_are_one_entry(home, cli, s, clean_up):
    old = home.session("other", days=-9)
    archived = old.claude(f"It failed with {VALUE} as the login.")
    ref = s.user(f"DB_PASSWORD={VALUE}")
    clean_up(old)
    again = s.run("psql", f"wrong: {VALUE}")
    note = home.memory_file("n.md", f"# Logins\n\nuse {VALUE}\n")
    s.user("API_TOKEN=Zk3vB8nQw5Xc1LrT9y")
    for _ in home.rebuilt_too():
        entries = {entry["kind"]: entry for entry in cli.json("secrets")["secrets"]}
        assert entries.keys() == {"DB_PASSWORD", "API_TOKEN"}
        assert places(entries["DB_PASSWORD"]) == {
            (archived, None, 1),
            (ref, str(s.path), 3),
            (again, str(s.path), 5),
            (f"{note}:3", str(note), 3),
        }
    said = cli("secrets")
    assert f"{s.path.name}:3, 5" in said and VALUE not in said and not home.holds(VALUE)
    (entry,) = cli.json("secrets", "--project", "other")["secrets"]
    assert entry["kind"] == "DB_PASSWORD" and places(entry) == {(archived, None, 1)}
    assert archived not in cli("secrets", "--since", "2026-03-01")


def test_the_log_of_prompts_is_named_with_its_own_line(home, cli, s):
    home.log_prompt(home.session(), "an earlier prompt")
    home.log_prompt(s, f"try {VALUE} for it")
    cli("index")
    s.claude(f"DB_PASSWORD={VALUE}")
    for _ in home.rebuilt_too():
        (entry,) = cli.json("secrets")["secrets"]
        assert (None, str(home.claude / "history.jsonl"), 2) in places(entry)


def test_what_only_looks_generated_is_kept_apart(cli, s):
    s.user(f"DB_PASSWORD={VALUE}")
    for number in range(8):
        s.claude(f"it printed {GENERATED}{number}")
    assert [entry["labelled"] for entry in cli.json("secrets")["secrets"]] == [True] + [False] * 8
    said = cli("secrets")
    assert said.index("DB_PASSWORD") < said.index("8 values") and "3 more" in said
    assert cli("secrets", "--all").count("1 place") == 9


def test_no_secret_is_no_promise(cli, s):
    assert "does not recognise every secret" in cli("secrets", status=1)
    cli("ignore", "/code/nda", "--yes")
    assert "not looked at" in cli("secrets", status=1)


@pytest.mark.parametrize("text", [VALUE, f"DB_PASSWORD={VALUE}", GENERATED])
def test_forgetting_a_redacted_value_tells_where_it_still_stands(home, cli, s, text):
    first, second = home.session(), home.session()
    first.user(f"DB_PASSWORD={VALUE} and then {GENERATED}")
    second.claude(f"with {VALUE} and then {GENERATED}")
    note = home.memory("n", f"{VALUE} and then {GENERATED}")
    said = cli("forget", "--matching", text, "--yes")
    assert "was redacted" in said and VALUE not in said and GENERATED not in said
    assert (
        all(str(path) in said for path in (first.path, second.path, note))
        and str(s.path) not in said
    )
    assert not home.holds(VALUE) and not home.holds(GENERATED)


def test_a_secret_that_redaction_missed_is_not_echoed(home, cli, s):
    s.user("it is purple monkey dishwasher, as ever")
    s.title("Purple Monkey Dishwasher")
    said = cli("forget", "--matching", "purple monkey dishwasher", stdin="y\n")
    assert "as ever" in said and "monkey" not in said.lower() and "was redacted" not in said
    assert not home.holds("monkey")


@pytest.mark.parametrize("before", ["", "密码是", "a ", "line\\n", "-p", "x%3D", "\x1b[1m"])
@pytest.mark.parametrize("value", [VALUE, f"ab-{VALUE}!x", "a1b2-c3d4-e5f6"])
def test_a_known_value_is_found_whatever_stands_before_it(value, before):
    known = KnownSecrets(map(secret_fingerprint, [value, "another-Qw7eR9tY2uI4oP6aS8dF"]))
    assert known.values_in(f"{before}{value}, and more") == {value}
    assert known.values_in(f"{value[:-1]} {value[1:]}") == set()


def test_a_random_secret_leaves_an_archive_that_is_hidden(home, cli, s):
    home.session("nda").user(f"a wombat with {VALUE}")
    cli("ignore", "nda", "--keep", "--yes")
    s.user(f"DB_PASSWORD={VALUE}")
    cli("index")
    assert home.holds(VALUE) == [] and home.holds("wombat")


def test_a_long_outputs_own_file_is_named(home, cli, s):
    file = home.write(
        s.path.with_suffix("") / "tool-results/long.txt",
        "noise\n" * 3000 + "DB_PASSWORD=plum7Harbor\n",
    )
    s.run(
        "make",
        f"<persisted-output>\nOutput too large. Full output saved to: {file}\n</persisted-output>",
    )
    (secret,) = cli.json("secrets")["secrets"]
    assert (str(file), 3001) in [(place["file"], place["line"]) for place in secret["places"]]


@pytest.mark.parametrize("place", ["title", "saved note", "listing"])
def test_a_secret_that_no_message_names_takes_its_copies(home, cli, s, place):
    value = "Zq7vLp2x9Km4"
    s.user(f"the quokka has {value}")
    cli("index")
    assert home.holds(value)
    if place == "title":
        s.title(f"DB_PASSWORD={value}")
    elif place == "listing":
        s.run("cat .env", f"HOST=localhost\nUPSTREAM={value}\n")
    else:
        cli("save", f"DB_PASSWORD={value}")
    assert home.refs("quokka") and not home.holds(value)


def test_a_known_secret_stays_out_of_a_branch_name(home, cli, s):
    s.user(f"DB_PASSWORD={VALUE}")
    cli("index")
    s.user("quokka", gitBranch=f"try/{VALUE}")
    assert home.refs("quokka") and not home.holds(VALUE)


def test_the_likeliest_real_keys_come_first_and_the_rest_are_counted(cli, s):
    s.user(f"token: ghp_{GENERATED}")
    s.user(f"MAPS_KEY={VALUE}")
    s.user("DB_PASSWORD=swordfish")
    for number in range(30):
        s.claude(f't.Setenv("X_TOKEN", "from-env-{number}")')
    kinds = [entry["kind"] for entry in cli.json("secrets")["secrets"]]
    assert kinds == ["GitHub token", "MAPS_KEY", "DB_PASSWORD"] + 30 * ["X_TOKEN"]
    said = cli("secrets")
    assert said.index("GitHub token") < said.index("MAPS_KEY") < said.index("X_TOKEN")
    assert said.count("1 place") == 6
    assert "and 27 more: X_TOKEN (27); add --all" in said
    assert cli("secrets", "--all").count("1 place") == 33


@pytest.mark.parametrize(
    ("argument", "stdin"), [("inventory_service", ""), ("-", "inventory_service\n")]
)
def test_an_allowed_value_is_found_again_and_not_listed(home, cli, s, argument, stdin):
    s.user("POSTGRES_PASSWORD=inventory_service")
    s.user("the quokka restarts inventory_service")
    assert "restarts [REDACTED]" in cli("search", "quokka")
    home.run("secrets", "--allow", argument, stdin=stdin)
    assert "restarts inventory_service" in cli("search", "quokka")
    cli("secrets", status=1)


@pytest.mark.parametrize("arguments", [["--allow", " "], ["--allow", "a", "--project", "app"]])
def test_allow_refuses_an_empty_value_and_a_filter(cli, arguments):
    cli("secrets", *arguments, status=2)
