import random

import pytest

from klodmem._text.clean import clean
from klodmem._text.redact import redact

RANDOM = "Zq7Kd2Lm9Xw4Tb6Rn8Vc3Hs5Jf1Gp0Ya2Ue4"


@pytest.mark.parametrize(
    "template",
    [
        *(f"use {prefix}{{}} here" for prefix in ("sk-ant-api03-", "sk-", "sk-proj-", "ghp_", "github_pat_", "hf_")),
        *(f"'{prefix}{{}}'" for prefix in ("xoxb-", "glpat-", "AIza", "sk_live_", "npm_", "ya29.")),
        "eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiIxIn0.{}",
        "postgres://ada:{}@db.example/app",
        "redis://:p@{}@cache:6379",
        "https://hooks.slack.com/services/T0/B0/{}",
        "Authorization: Bearer {}",
        '"Authorization": "Basic {}"',
        "curl -s -u ada:{} https://example.org",
        "export DB_PASSWORD={}",
        "AWS_SECRET_ACCESS_KEY = {}",
        "STRIPE_KEY={}",
        'const apiKey = "{}";',
        '{{"client_secret": "{}"}}',
        '{{\\"password\\": \\"{}\\"}}',
        "  auth_token: {}",
        'api_key: str = "{}"',
        "https://example.org/?access_token={}&x=1",
        "deploy --token {} now",
        "the password is {}",
        "a <private>{}</private> b",
        "a <PRIVATE>x <private>y</private> {}</PRIVATE> b",
        "a <private>never closed\n{}",
        "-----BEGIN RSA PRIVATE KEY-----\n{}\n-----END RSA PRIVATE KEY-----",
        "-----BEGIN OPENSSH PRIVATE KEY-----\n  2→{0}\n  3→{0}",
        "İé→ PASSWORD={}",
        "TOKEN=\x1b[1m{}\x1b[0m",
    ],
)
def test_secret_is_replaced(template):
    cleaned = clean(template.format(RANDOM))
    assert "[REDACTED]" in cleaned
    assert RANDOM[8:] not in cleaned


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("password: swordfish", "password: [REDACTED]"),
        ("PGPASSWORD=swordfish psql", "PGPASSWORD=[REDACTED] psql"),
        ("password = 'two words'", "password = '[REDACTED]'"),
        ("id AKIA" + "ABCD1234EFGH5678 ok", "id [REDACTED] ok"),
        ("mysql://root:pw@localhost/db", "mysql://root:[REDACTED]@localhost/db"),
    ],
)
def test_only_the_secret_goes(text, expected):
    assert redact(text) == expected


@pytest.mark.parametrize(
    "text",
    [
        "commit 9fceb02d0ae598e95dc970b74767f19372d61af8",
        "session 3f2b8c1e-77aa-4b0e-9c55-0123456789ab",
        "token = get_token(request)",
        "password = form.password",
        "def login(password: str, token: Token | None = None):",
        "connect(password=password, token=self.token)",
        "max_tokens=4096, token_count = 123456",
        'api_key = os.environ["API_KEY"]',
        "GITHUB_TOKEN: ${{ secrets.GITHUB_TOKEN }}",
        "API_KEY=$API_KEY",
        'if token == "identifier":',
        "--- PASS: TestRun_Sync2 (0.01s)",
        "PWD=/srv/app2",
        'sort(key="created_at")',
        "http://localhost:8080/users/@ada",
        "git@example.org:ada/app.git",
        "task-runner-configuration-for-the-build",
        "a Bearer authentication scheme",
        "private int count; List<PrivateKey> keys;",
    ],
)
def test_ordinary_code_is_left_alone(text):
    assert redact(text) == text


def test_line_numbers_can_be_kept():
    assert redact("a\n<private>b\nc\n</private>\nd", keep_lines=True) == "a\n[REDACTED]\n\n\nd"


def test_a_token_goes_whatever_surrounds_it():
    rng = random.Random(1)
    pieces = ["é", "→", "\n", " ", "key", "token=", '"', "://", "<", "Bearer ", "a" * 30 + " ", "</private>", "😀"]
    for _ in range(500):
        before, after = ("".join(rng.choices(pieces, k=rng.randrange(8))) for _ in range(2))
        assert RANDOM not in redact(f"{before} ghp_{RANDOM} {after}")
