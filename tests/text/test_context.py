"""Redaction that depends on the command, the question, the argument or the file before a value."""

import pytest

from klodmem._text.redact import REDACTED, context_of_call, context_of_question, redact
from tests.benchmarks.redaction import archived
from tests.benchmarks.redaction_sessions import call, prompt, read, reply, run

KEY = "5d41c0be7a9f2e86b3d7104c9e58fa62"
COMMIT = "9fceb02d0ae598e95dc970b74767f19372d61af8"
ENV_FILE = context_of_call("Read", "", ".env", "")


def output_of(command, output):
    """Return what is left of a command's output."""
    context = context_of_call("Bash", command, "", f"Bash {command}")
    redacted, _ = redact(output, by_person=False, context=context)
    return redacted


def answer_to(question, answer):
    """Return what is left of the user's answer."""
    redacted, _ = redact(answer, context=context_of_question(question))
    return redacted


@pytest.mark.parametrize(
    "path",
    [
        ".env",
        "/app/.env.local",
        "C:\\app\\prod.env",
        "~/.aws/credentials",
        "master.key",
        "~/.npmrc",
        "~/.ssh/id_rsa",
        "~/.vault-token",
    ],
)
def test_a_file_of_secrets_is_known_by_its_name(path):
    assert "north" not in archived([read(path, "REGION=north")])
    assert output_of(f"cat {path}", "REGION=north") == f"REGION={REDACTED}"


@pytest.mark.parametrize(
    "path", [".env.example", "src/secrets.py", "docs/credentials.md", ".env/bin/pip", "env.ts"]
)
def test_other_files_are_not(path):
    assert "north" in archived([read(path, "REGION=north")])
    assert output_of(f"cat {path}", "REGION=north") == "REGION=north"


@pytest.mark.parametrize(
    "command",
    [
        "env",
        "printenv | sort",
        "export -p",
        "Get-ChildItem Env:",
        "cd app && grep -i url .env",
        "docker exec web env",
        "sudo tail -n 3 '/srv/.env' 2>/dev/null",
        "cat > .env <<'EOF'\nA=1\nEOF",
        "cat .env; make",
    ],
)
def test_a_listing_of_variables_loses_its_values(command):
    assert output_of(command, "A=north\nB=south") == f"A={REDACTED}\nB={REDACTED}"


@pytest.mark.parametrize(
    "command",
    [
        "echo $X_API_KEY",
        'echo "${DB_PASSWORD}"',
        "printenv GH_TOKEN",
        "gh auth token",
        "kubectl get secret db -o jsonpath='{.data.a}' | base64 -d",
        "grep MAPS .env | cut -d= -f2",
        "cat master.key; ls",
        "cut -d= -f2 .env; ls",
        "openssl rand -hex 16",
        "node -p 'console.log(process.env.MAPS_KEY)'",
    ],
)
def test_a_printed_secret_goes(command):
    assert output_of(command, f"{KEY}\n") == f"{REDACTED}\n"


def test_only_a_printed_variable_is_a_secret_even_as_a_plain_word():
    assert output_of("echo $DB_PASSWORD", "swordfish") == REDACTED
    assert output_of("echo $DB_PASSWORD; make", "finished") == "finished"
    assert output_of("gh auth token", "unauthorized") == "unauthorized"


@pytest.mark.parametrize(
    "command",
    [
        "env A=1 make",
        "ls -la .env",
        "source .env && make",
        "grep -rn .env src",
        "grep -rn x process.env.HOME",
        "rg token",
        "printenv PATH",
        "echo $PWD",
        "echo ${API_KEY:+set}",
        "echo $API_KEY | docker login --password-stdin",
        "gh auth token > /dev/null",
        "T=$(gh auth token) && make",
        "pytest -k token",
        "cargo add rand",
        "cargo test token",
        "node token.js",
        "gh pr checkout fix/token-leak",
        "docker run -d -e DB_PASSWORD=$PW postgres",
        'git commit -m "Say why; cat .env is not safe"',
        "git commit -F - <<'EOF'\nKeep\ncat .env here\nEOF",
    ],
)
@pytest.mark.parametrize("output", [KEY, f"MODE=fast\nseed: {KEY}\nrelease-2025x"])
def test_other_output_is_kept(command, output):
    assert output_of(command, output) == output


@pytest.mark.parametrize("rest", ["fix-2041-login", COMMIT, "Branch: main"])
def test_what_another_command_prints_beside_a_listing_is_kept(rest):
    command = "cat .env; git branch --show-current"
    assert output_of(command, f"A=north\n{rest}") == f"A={REDACTED}\n{rest}"


def test_a_commit_beside_a_printed_secret_is_kept():
    output = output_of("echo $API_KEY; git rev-parse HEAD", f"{KEY}\n{COMMIT}")
    assert output == f"{REDACTED}\n{COMMIT}"


def test_a_script_that_lists_variables_keeps_its_own():
    left = archived([run("env | sort\nOUT=dist make", f"MAPS={KEY}")])
    assert "OUT=dist make" in left
    assert KEY not in left


@pytest.mark.parametrize(
    "line",
    [
        "A=§",
        "export A='§'",
        '     3→A="§"',
        "3\tA=§",
        ".env:3:A=§",
        "+ A=§",
        "# A=§",
        "  a: §",
        '  "a": "§",',
        "a = §",
    ],
)
def test_only_the_names_stay(line):
    template = f"# Mail\r\n{line}\r\nEMPTY=\r\nLATER=${{A}}\r\n"
    redacted, _ = redact(template.replace("§", "plain"), context=ENV_FILE)
    assert redacted == template.replace("§", REDACTED)


def test_a_value_of_several_lines_goes_whole():
    redacted, _ = redact('A="one\ntwo"\nB=x', context=ENV_FILE, keep_lines=True)
    assert redacted == 'A="[REDACTED]\n"\nB=[REDACTED]'


def test_settings_do_not_spread_and_secrets_do():
    settings = f"BUCKET=assets-2024\nHOST=db1.example.org\nBUILT={COMMIT}\n"
    _, secrets = redact(f"{settings}DB_PASSWORD=hunter2024x\n{KEY}", context=ENV_FILE)
    assert [secret.value for secret in secrets if secret.spreads] == ["hunter2024x", KEY]


def test_a_pasted_terminal_loses_only_the_values_of_the_listing():
    pasted = "ada@box:~$ cat .env\nREGION=north\nada@box:~$ cat build.cfg\nMODE=fast"
    redacted, _ = redact(pasted)
    assert redacted == pasted.replace("north", REDACTED)


MATCHES = ".env:4:A=§\napp/.env.local-5-B=§\n./secrets.yml:2:  c: §\n.env.example:1:D=x\na.sh:2:E=x"


@pytest.mark.parametrize(
    "step",
    [
        run("grep -rn -A1 . .", MATCHES.replace("§", "north")),
        call("Grep", MATCHES.replace("§", "north"), pattern="."),
        prompt(MATCHES.replace("§", "north")),
    ],
)
def test_a_line_of_grep_is_judged_by_its_file(step):
    assert MATCHES.replace("§", REDACTED) in archived([step])


def test_a_diff_is_judged_by_its_file():
    diff = "--- a/.env\n+++ b/.env\n@@ -1 +1 @@\n-A=§\n+A=§\n--- a/b.sh\n+++ b/b.sh\n+B=x"
    assert output_of("git diff", diff.replace("§", "north")) == diff.replace("§", REDACTED)


@pytest.mark.parametrize(
    "question",
    [
        "Please paste your API key.",
        "What is the database password?",
        "The token has expired. Can you make another?",
        "I still need:\n\n- the region\n- the client secret",
    ],
)
@pytest.mark.parametrize(
    ("template", "value"),
    [("§", KEY), ("sure, § and go on", KEY), ("§\n", "hunter2"), ("§", "482913")],
)
def test_the_answer_to_a_request_for_a_secret_goes(question, template, value):
    assert answer_to(question, template.replace("§", value)) == template.replace("§", REDACTED)


@pytest.mark.parametrize(
    "question",
    [
        "The key is in place.",
        "Which commit added the token?",
        "Shall I look at the token refresh?",
        "I have set the key. Where should I deploy?",
        "I have set the key. Can you give me the id of it?",
    ],
)
def test_the_answer_to_another_question_stays(question):
    assert answer_to(question, KEY) == KEY


@pytest.mark.parametrize(
    "answer",
    [
        "later",
        "src/config2.ts",
        "srv/app1/data",
        f"it is in commit {COMMIT}",
        f"{'log ' * 200}{KEY} ok",
    ],
)
def test_an_answer_that_is_no_secret_stays(answer):
    assert answer_to("Please paste your API key.", answer) == answer


def test_an_answer_takes_its_copies_along():
    steps = [reply("Please paste your API key."), prompt(KEY), run(f"./check {KEY}")]
    assert KEY not in archived(steps)


def test_only_the_password_field_of_a_form_is_emptied():
    fields = [
        {"name": "Email", "ref": "e1", "value": "ada@example.org"},
        {"name": "Password", "ref": "e2", "value": "swordfish"},
        {"name": "City", "ref": "e3", "value": "Bergen"},
    ]
    echo = "await page.getByRole('textbox', { name: 'Password' }).fill('swordfish');"
    left = archived([call("mcp__browser__fill_form", echo, fields=fields)])
    assert "swordfish" not in left
    assert "ada@example.org" in left
    assert "Bergen" in left
