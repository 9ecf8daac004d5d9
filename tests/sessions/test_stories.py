"""A file's changes with their reasons, and what the user keeps saying."""

import random

import pytest

from klodmem._search.corrections import near_repeats

REFUSED = (
    "The user doesn't want to proceed with this tool use."
    " To tell you how to proceed, the user said:\n"
)


@pytest.fixture
def s(home):
    return home.session()


def reasons(home, file="cart.py"):
    """Return the request behind each change to a file, the oldest first."""
    return [hit["related"][0]["text"] for hit in home.hits(file=file, changed=True, order="oldest")]


def test_a_files_story_has_changes_through_the_shell(home, s):
    s.user("Tidy the cart")
    changing = [
        "echo x > src/cart.py",
        "cd src && sed -i s/x/y/ cart.py",
        "mv src/cart.py old.py",
        "rm src/cart.py",
    ]
    looking = [
        "sed -n 1p src/cart.py",
        "cat src/cart.py > copy.txt",
        "rm lib/cart.py",
        "echo 'rm src/cart.py'",
    ]
    refs = []
    for change, look in zip(changing, looking, strict=True):
        refs.append(s.call("Bash", command=change))
        s.result("")
        s.run(look, "")
    for file in ("src/cart.py", "/code/app/src/cart.py"):
        assert home.refs(file=file, changed=True, order="oldest") == refs
    assert reasons(home, "src/cart.py") == ["Tidy the cart"] * 4


@pytest.mark.parametrize(
    "steering",
    [
        "sorry, I misstyped, continue",
        "yes please",
        "ok, do 1 and 2",
        "can you fix it?",
        "the wifi dropped. Go on",
        "Continue from where you left off.",
        "please go on with the task",
        "a typo, ignore that and carry on",
    ],
)
def test_the_reason_is_the_request_that_is_continued(home, s, steering):
    s.user("Round the total")
    s.claude("Shall I?")
    s.user(steering)
    s.edit("cart.py", "a", "b")
    assert reasons(home) == ["Round the total"]


@pytest.mark.parametrize(
    "prompt",
    ["fix lint", "do 0.54.0", "yes, with decimals", "continue with the tax", "add tax, then go on"],
)
def test_a_short_request_is_a_reason(home, s, prompt):
    s.user("Round the total")
    s.user(prompt)
    s.edit("cart.py", "a", "b")
    assert reasons(home) == [prompt]


def test_a_refusal_is_the_reason_only_for_what_comes_next(home, s):
    s.user("Round the total")
    s.run("rm x", REFUSED + "use decimals", error=True)
    s.edit("cart.py", "a", "b")
    s.edit("notes.md", "a", "b")
    assert (reasons(home), reasons(home, "notes.md")) == (["use decimals"], ["Round the total"])


def test_a_subagent_serves_the_request_that_started_it(home, s):
    s.user("Round the total")
    helper = s.subagent()
    helper.claude("Reading.")
    s.claude("It runs in the background.")
    s.user("Meanwhile, explain the tax")
    helper.clock = s.clock
    helper.edit("cart.py", "a", "b")
    assert reasons(home) == ["Round the total"]


def test_corrections_are_folded_and_the_most_repeated_is_first(home):
    said = [
        "use pnpm, not npm",
        "No! Use pnpm instead of npm.",
        "I told you: pnpm, never npm",
        "leave the tests alone",
    ]
    for days, text in enumerate(said):
        s = home.session(days=days)
        s.user("Install it")
        if days % 2:
            s.user("[Request interrupted by user]")
            s.user(text)
        else:
            s.run("npm install", REFUSED + text, error=True)
    hits = home.hits(kind="correction")
    assert [(hit["snippet"], hit["count"]) for hit in hits] == [(said[2], 3), (said[3], 1)]
    assert [hit["count"] for hit in home.hits("pnpm", kind="correction")] == [3]
    assert len(home.hits(kind="correction", group="none")) == 4


def interrupt_with(session, text):
    """Press Esc, and type a prompt."""
    session.user("[Request interrupted by user]")
    return session.user(text)


def counts(home):
    """Return how often each listed correction was made."""
    return [hit["count"] for hit in home.hits(kind="correction")]


def test_a_point_counts_once_in_each_session(home, s):
    s.user("Install it")
    for text in ("use pnpm, not npm", "use pnpm, not npm", "use pnpm here, not npm"):
        interrupt_with(s, text)
    assert counts(home) == [1]
    s.fork().user("Now the tax")
    assert counts(home) == [1]
    other = home.session(days=2)
    other.user("Install it")
    interrupt_with(other, "use pnpm, not npm")
    assert counts(home) == [2]


def test_a_prompt_that_is_only_sent_again_is_no_repeat(home):
    for days in range(3):
        session = home.session(days=days)
        session.user("commit the changes")
        interrupt_with(session, "commit the changes")
    correction = interrupt_with(session, "leave the tests alone")
    assert counts(home) == [1, 1]
    assert home.refs(kind="correction")[0] == correction


@pytest.mark.parametrize(
    ("one", "other", "is_repeat"),
    [
        ("don't add comments to the code", "stop adding comments to the code!", True),
        (
            "run the linter before you commit",
            "please always run the linter before committing",
            True,
        ),
        ("no", "No", True),
        ("commit", "no, do not commit", False),
        ("tabs, not spaces", "spaces, not tabs", False),
        ("do not edit generated files", "do not edit test files", False),
        ("use port 8080", "use port 9090", False),
        ("no", "wait", False),
        ("commit", "retry committing the changes", False),
        ("fix the lint", "run lint", False),
        ("don't add comments", "do not add comments to the code", True),
    ],
)
def test_only_the_same_point_is_a_repeat(one, other, is_repeat):
    for texts in ([one, other], [other, one]):
        is_one_group = len(near_repeats(texts, str)) == 1
        assert is_one_group is is_repeat


def test_folding_loses_nothing_and_never_parts_equal_texts():
    chance, words = random.Random(1), "not pnpm npm tests commit the , tabs lint ok".split()
    texts = [" ".join(chance.choices(words, k=chance.randint(0, 4))) for _ in range(400)]
    groups = near_repeats(texts, str)
    assert sorted(text for group in groups for text in group) == sorted(texts)
    assert sum(len(set(group)) for group in groups) == len(set(texts))
