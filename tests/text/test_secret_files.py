import pytest

from klodmem._text.redact import redact
from klodmem._text.secret_files import is_secret_file, shows_secrets


@pytest.mark.parametrize(
    "path", [".env", "/app/.env.local", "C:\\app\\prod.env", "~/.aws/credentials", "master.key"]
)
def test_a_file_of_secrets_is_known_by_its_name(path):
    assert is_secret_file(path)
    assert shows_secrets(f"cat {path}")


@pytest.mark.parametrize(
    "path", [".env.example", "src/secrets.py", "docs/credentials.md", ".env/bin/pip", "env.ts"]
)
def test_other_files_are_not(path):
    assert not is_secret_file(path)
    assert not shows_secrets(f"cat {path}")


@pytest.mark.parametrize(
    "command",
    [
        "env",
        "printenv | sort",
        "cd app && grep -i url .env",
        "docker exec web env",
        "sudo tail -n 3 '/srv/.env'",
        "cat > .env <<'EOF'\nA=1\nEOF",
        "gh auth token",
        "kubectl get secret db -o yaml",
    ],
)
def test_commands_that_show_secrets(command):
    assert shows_secrets(command)


@pytest.mark.parametrize(
    "command",
    [
        "env A=1 make",
        "ls -la .env",
        "source .env && make",
        "grep -rn .env src",
        "grep -rn process.env.HOME src",
        "rg token",
        "printenv PATH",
        'git commit -m "Say why; cat .env is not safe"',
        "git commit -F - <<'EOF'\nKeep\nthe old token here\nEOF",
    ],
)
def test_commands_that_do_not(command):
    assert not shows_secrets(command)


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
    template = f"# Mail\r\n{line}\r\nEMPTY=\r\n"
    redacted, _ = redact(template.replace("§", "plain"), context=1)
    assert redacted == template.replace("§", "[REDACTED]")


def test_a_value_of_several_lines_goes_whole():
    redacted, _ = redact('A="one\ntwo"\nB=x', context=1, keep_lines=True)
    assert redacted == 'A="[REDACTED]\n"\nB=[REDACTED]'


def test_settings_do_not_spread_and_secrets_do():
    listing = "BUCKET=assets-2024\nHOST=db1.example.org\nDB_PASSWORD=hunter2024x\n0123456789abcdef0123456789abcdef"
    _, secrets = redact(listing, context=1)
    assert [secret.value for secret in secrets if secret.spreads] == [
        "hunter2024x",
        "0123456789abcdef" * 2,
    ]


def test_a_pasted_terminal_loses_only_the_values_of_the_listing():
    pasted = "ada@box:~$ cat .env\nREGION=north\nada@box:~$ cat build.cfg\nMODE=fast"
    assert redacted_text(pasted) == pasted.replace("north", "[REDACTED]")


def redacted_text(text, **options):
    return redact(text, **options)[0]
