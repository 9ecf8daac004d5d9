"""`klodmem show` and `klodmem export`: by words, and as text to paste."""


def test_raw_gives_only_the_text_the_command_or_the_file(home, cli):
    session = home.session()
    long_text = "A quokka.\n\n" + "More. " * 5000 + "End."
    said = session.claude(long_text)
    ran = session.call("Bash", command="make \\\n  all", description="Build it")
    wrote = session.call("Write", file_path="/code/app/a.py", content="x = 1\n\n\ty = 2\n")
    home.memory("diet", "# Diet\n\nLeaves.")

    assert cli.run("show", "--raw", said).out == long_text + "\n"
    assert cli.run("show", "--raw", ran, size=(30, 10)).out == "make \\\n  all\n"
    assert cli.run("show", "--raw", wrote).out == "x = 1\n\n\ty = 2\n"
    assert cli.run("show", "--raw", f"{ran}-3").out.startswith("make \\\n  all\n\nx = 1")
    assert cli.run("show", "--raw", "diet").out == "# Diet\n\nLeaves.\n"
    assert "klodmem export" in cli.error("show", "--raw", session.handle)
    assert "no message" in cli.error("show", "--raw", f"{session.handle}:9", status=1)


def test_brief_has_the_prompts_and_each_turns_last_reply(home, cli):
    session = home.session("/Users/ada/shop")
    session.title("Tidy /Users/ada/notes and /Users/ad…")
    session.user(f"Tidy {home.path}/notes")
    session.claude("Let me look.")
    session.run("ls", "a.txt")
    session.claude("Moved to /Users/ada/shop/a.txt, not /Users/adam or /old/Users/ada.")
    session.user("Thanks")
    session.claude("You are welcome.")

    paragraphs = cli.run("export", session.handle, "--brief").out.strip().split("\n\n")
    assert paragraphs[0] == "# Tidy \\~/notes and …"
    assert paragraphs[3::2] == [
        "Tidy ~/notes",
        "Moved to ~/shop/a.txt, not /Users/adam or /old/Users/ada.",
        "Thanks",
        "You are welcome.",
    ]
    assert "Let me look." in cli.run("export", session.handle).out
    assert "not both" in cli.error("export", session.handle, "--brief", "--full")


def test_words_name_a_session(home, cli):
    wanted, other = home.session(), home.session(days=1)
    wanted.user("Parse the zoo transcript")
    other.user("Wash the wombat")
    note = home.memory("zoo transcript", "A note of that name.")

    for words in (["zoo transcript"], ["zoo", "transcript"], ["parse"]):
        exported = cli.run("export", *words)
        assert exported.out.startswith("# Parse the zoo transcript")
        assert wanted.handle in exported.err
    assert cli.json("show", "wash", "wombat")["session"] == other.id
    assert cli.json("show", "zoo transcript")["source"] == "memory"
    assert cli.run("show", "--raw", "wombat").out == "Wash the wombat\n"
    assert "No session has" in cli.error("show", "numbat", status=1)
    assert "That is a note" in cli.error("export", note)


def test_a_ref_that_is_gone_is_not_searched_for(home, cli):
    home.session().user("See 0badc0de and gone.md for that")
    for ref in ("0badc0de", "0badc0de:4", "gone.md"):
        assert "deleted or forgotten" in cli.error("show", ref, status=1)
