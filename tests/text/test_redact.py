import random

import pytest

from klodmem._text.clean import clean
from klodmem._text.redact import REDACTED, context_of_call, is_random, redact
from tests.benchmarks import redaction_hard_forms, redaction_sessions
from tests.benchmarks.redaction import as_sessions, is_kept, stays_out, trials

COMMIT = "9fceb02d0ae598e95dc970b74767f19372d61af8"
HEXADECIMAL = "5d41c0be7a9f2e86b3d7104c9e58fa62"
RANDOM = "Zq7Kd2Lm9Xw4Tb6Rn8Vc3Hs5Jf1Gp0Ya2Ue4"
ENV_FILE = context_of_call("Read", "", ".env", "")


def redacted_text(text):
    redacted, _ = redact(text)
    return redacted


@pytest.mark.parametrize(
    "template",
    [
        *(
            f"use {prefix}{{}} here"
            for prefix in ("sk-ant-api03-", "sk-", "sk-proj-", "ghp_", "github_pat_", "hf_")
        ),
        *(f"'{prefix}{{}}'" for prefix in ("xoxb-", "glpat-", "AIza", "sk_live_", "npm_", "ya29.")),
        *(
            f"id={prefix}{{}}"
            for prefix in ("xapp-1-", "pypi-Ag", "xai-", "SG.", "ATATT", "dop_v1_", "whsec_")
        ),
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
        ("Authorization: Bearer ab1.cd2.ef3", "Authorization: Bearer [REDACTED]"),
        ("password: swordfish", "password: [REDACTED]"),
        ("PGPASSWORD=swordfish psql", "PGPASSWORD=[REDACTED] psql"),
        ("password = 'two words'", "password = '[REDACTED]'"),
        ("id AKIA" + "ABCD1234EFGH5678 ok", "id [REDACTED] ok"),
        ("DB_PASSWORD=Tr0ub4dor(3xyz\nA=1", "DB_PASSWORD=[REDACTED]\nA=1"),
        ("DB_PASSWORD=p4ss;w0rd9", "DB_PASSWORD=[REDACTED]"),
        ("password = Summer2024.Rocks", "password = [REDACTED]"),
        ("password = 'my long pass phrase'", "password = '[REDACTED]'"),
        ("token: ulxnmofbcbmvaaww", "token: [REDACTED]"),
        ('f("user=ada\\npassword=s3cret\\n")', 'f("user=ada\\npassword=[REDACTED]\\n")'),
        ("spring.datasource.password=topsecret", "spring.datasource.password=[REDACTED]"),
        ("use dapi" + "0123456789abcdef" * 2, "use [REDACTED]"),
        ("password: monkey", "password: [REDACTED]"),
        ("POSTGRES_PASSWORD: mysecretpassword", "POSTGRES_PASSWORD: [REDACTED]"),
        ("DB_PASSWORD=summer.rocks", "DB_PASSWORD=[REDACTED]"),
        ("DB_PASSWORD=" + "a1" * 5000 + " ok", "DB_PASSWORD=[REDACTED] ok"),
        ("postgres://app:Xk9m/Q2vL@db", "postgres://app:[REDACTED]@db"),
        (
            "https://ada:hunter2@git.example/a.git@main",
            "https://ada:[REDACTED]@git.example/a.git@main",
        ),
        (
            '["redis://:hunter2@db","ada@example.org"]',
            '["redis://:[REDACTED]@db","ada@example.org"]',
        ),
        ("- name: DB_PASSWORD\n  value: swordfish", "- name: DB_PASSWORD\n  value: [REDACTED]"),
        ("<password>swordfish</password>", "<password>[REDACTED]</password>"),
        ("CREATE ROLE a WITH PASSWORD 'swordfish';", "CREATE ROLE a WITH PASSWORD '[REDACTED]';"),
        ("mysql -uroot -pswordfish shop", "mysql -uroot -p[REDACTED] shop"),
        ("{ dbPass: 'swordfish' }", "{ dbPass: '[REDACTED]' }"),
        ("{ user: 'ada', pass: 'swordfish' }", "{ user: 'ada', pass: '[REDACTED]' }"),
        ("API_KEY_PRIMARY=swordfish", "API_KEY_PRIMARY=[REDACTED]"),
        ("Uid=sa;Password=hunter2;User Id=a", "Uid=sa;Password=[REDACTED];User Id=a"),
        ("connect(password=hunter2, port=1)", "connect(password=[REDACTED], port=1)"),
        ('["DB_PASSWORD=hunter2","A=1"]', '["DB_PASSWORD=[REDACTED]","A=1"]'),
        ("password：hunter2，然后重启", "password：[REDACTED]，然后重启"),
        ("passphrase: swordfish", "passphrase: [REDACTED]"),
        ("**Password**: `swordfish`", "**Password**: `[REDACTED]`"),
        ('storePassword "sword fish"', 'storePassword "[REDACTED]"'),
        ('{\\"password\\":\\"sword fish\\"}', '{\\"password\\":\\"[REDACTED]\\"}'),
        ("<password>sword fish</password>", "<password>[REDACTED]</password>"),
        (f"-----BEGIN PRIVATE KEY-----\n{'A' * 64}\n(cut)", "[REDACTED]\n(cut)"),
        ("mysql://root:pw@localhost/db", "mysql://root:[REDACTED]@localhost/db"),
    ],
)
def test_only_the_secret_goes(text, expected):
    assert redacted_text(text) == expected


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
        "fetch(url, { credentials: 'same-origin' })",
        "SyntaxError: Unexpected token: 'export'",
        "Unexpected token 'export'",
        "render_pass = encoder",
        'shadow_pass: "depth-only"',
        "let first_pass = encoder.begin_render_pass(&descriptor);",
        "token = base64.urlsafe_b64encode(digest)",
        "next_token = groups[-1].name",
        "API_KEY=os.getenv('API_KEY')",
        "SECRET_KEY=settings.SECRET_KEY",
        "self.password = value",
        "password: z.string().min(8),",
        'password = input("Password: ") or default("x")',
        'log("token=" + token + "!")',
        'print(f"password={password!r}")',
        'errors = {"password": "Password is too short"}',
        'fields = ["username", "password", "email2"]',
        'PASSWORD_ENV = "DB_PASSWORD"',
        'password = "DB_PASSWORD"',
        "DB_PASSWORD_FILE=/run/secrets/db1",
        "API_KEY=your-api-key",
        "API_KEY=<your key>",
        "DB_PASSWORD=\nDB_PORT=5432",
        "password: ********",
        "postgres://app:${DB_PASSWORD}@db/shop",
        "- name: DB_PASSWORD\n  valueFrom:\n    secretKeyRef:\n      key: password",
        "arn:aws:secretsmanager:eu-west-1:1:secret:shop-db-1",
        "the password is stored in the keychain",
        "  --password string   the password to use",
        "| Password | Description |",
        'secret "db-creds" not found',
        "mysql -u root -p shop",
        "mysql -P3306 shop && mkdir -pv out2",
        "docker run -p 3306:3306 mysql",
        "docker run --name mysql -p3306:3306 mysql",
        "sshpass -f file ssh -p 2222 host",
        "Password for 'https://ada@example.org': ",
        'Entry(sessionId="7c1e42b9-0000")',
        "a library identified by 'name'",
        "private int count; List<PrivateKey> keys;",
        "privateKey: Uint8Array",
        "  privateKey: CryptoKey\n  secret: Buffer\n",
        "idToken: userJwt",
        "GORELEASER_FORCE_TOKEN=github",
        "grep -oP 'PASSWORD=\\K.*'",
        "#define LINE_TOKEN 0x0702",
        "class TestOAuth2RefreshTokenHandler(Base64UrlEncoder):",
        "xmlSecNameAes128Cbc and HandleError404 on WindowsServer2019",
        "fixed the token refresh in commit 9fceb02d0ae598e95dc970b74767f19372d61af8",
        "[fix-credential-helper 15b80ac5] Ask later",
        "cache key: 9fceb02d0ae598e95dc970b74767f193",
        f'"integrity": "sha512-{RANDOM}=="',
        f"ssh-ed25519 {RANDOM} ada@laptop",
        f"dist/assets/index-{RANDOM}.js",
        "pod/web-7d9f8b6c5d-x2x9z restarted",
        "the password for WindowsServer2019",
        '"eos_token": "<|endoftext|>"',
        '"bos_token": "</s>"',
        'bail!("bad token: {err:#}")',
        'eprintln!("password: {value:?}")',
        "token: {err:#}",
        "set DB_PASSWORD=%SAVED%",
        'log.Printf("password=%(pw)s")',
        "password: [hidden]",
        "token: https://auth1.example.org/oauth2",
        'password = ["a1","b2"]',
        "password: string\npassword: undefined",
        "postgres://ada:<password>@db/shop",
        'askForPassword("again")',
        "PASS: TestRun_Sync2",
        "self.password = default",
        'log("password="+typed+"!")',
        "password: &defaultLogin",
        "connect(password=$dbLogin)",
        "the password column user_hash2",
        "password changed 2026-01-02T10",
        'letters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"',
        f"index-{RANDOM}.js",
        "ckq7zd2lm9xw4tb6rn8vc3hs5",
        "https://api.example.org/v1/summer2024",
        "chown root:docker1x data",
    ],
)
def test_ordinary_code_is_left_alone(text):
    assert redacted_text(text) == text


def test_nearly_all_pasted_secrets_go_whole():
    results = [trial.is_gone for trial in trials(repeats=5)]
    assert sum(results) >= 0.99 * len(results)


@pytest.mark.parametrize(
    ("archived", "expected"),
    [
        ("DB_PASSWORD=[REDACTED];w0rd9\nDB_PORT=1", "DB_PASSWORD=[REDACTED]\nDB_PORT=1"),
        ("password: [REDACTED](3xyz", "password: [REDACTED]"),
        ("API_KEY=[REDACTED],a]b ./run", "API_KEY=[REDACTED] ./run"),
        ('{"password": "[REDACTED]\\"tail", "a": 1}', '{"password": "[REDACTED]", "a": 1}'),
        ("Password=[REDACTED];Encrypt=true", None),
        ("?access_token=[REDACTED]&x=1", None),
        ("connect(password=[REDACTED], port=1)", None),
        ("set `TOKEN=[REDACTED]`.", None),
        ('"password=[REDACTED]\\nhost=db"', None),
    ],
)
def test_a_tail_after_an_earlier_mark_goes_and_the_next_setting_stays(archived, expected):
    assert redacted_text(archived) == (expected or archived)


@pytest.mark.parametrize(
    "options", [{}, {"keep_lines": True}, {"by_person": False}, {"context": ENV_FILE}]
)
def test_redacting_again_changes_nothing(options):
    rng = random.Random(1)
    pieces = """password= TOKEN= token: "secret": --password <private> </private> <password>
        </password> ://a: @db/ hunter2 [REDACTED] " ' ` ``` \\ \\n ; , ( ) & = -p mysql curl -u
        Bearer ghp_ Summer2024! 0123456789abcdef a,password é""".split()
    pieces += [" ", " ", " ", "\n", " | ", "$ env\n", RANDOM]
    jumbles = ["".join(rng.choices(pieces, k=rng.randrange(20))) for _ in range(1000)]
    for text in (*jumbles, *(trial.text for trial in trials(repeats=1))):
        once, _ = redact(text, **options)
        assert redact(once, **options)[0] == once


def test_a_token_goes_whatever_surrounds_it():
    rng = random.Random(1)
    pieces = [
        "é",
        "→",
        "\n",
        " ",
        "key",
        "token=",
        '"',
        "://",
        "<",
        "Bearer ",
        "a" * 30 + " ",
        "</private>",
        "😀",
    ]
    for _ in range(500):
        before, after = ("".join(rng.choices(pieces, k=rng.randrange(8))) for _ in range(2))
        assert RANDOM not in redacted_text(f"{before} ghp_{RANDOM} {after}")


@pytest.mark.parametrize("seed", range(3))
def test_most_secrets_without_a_name_go(seed):
    forms = redaction_hard_forms.forms(seed)
    results = [
        stays_out(value, steps)
        for _, value, steps in as_sessions(forms, redaction_hard_forms.LATER)
    ]
    assert sum(results) >= 0.8 * len(results)


@pytest.mark.parametrize(
    ("template", "value"),
    [
        ("try § and rerun.", RANDOM),
        ("https://example.org/hooks/§/run", RANDOM),
        ("the new token, which I made today, is §", "0123456789abcdef" * 2),
        ("use § as the password", "FalconEmber4417"),
        ("Kennwort: §", "FalconEmber4417"),
        ("name,api_token,age\nada,§,4", "0123456789abcdef" * 2),
        ("connect to ada:§@proxy.example.org", "FalconEmber4417"),
    ],
)
def test_a_value_is_known_by_its_look_and_reported_as_it_stood(template, value):
    redacted, secrets = redact(template.replace("§", value))
    assert redacted == template.replace("§", REDACTED)
    assert [secret.value for secret in secrets] == [value]


@pytest.mark.parametrize(
    "text",
    [
        "POSTGRES_PASSWORD=postgres",
        'password = "development"',
        "DB_PASSWORD=12345678",
        "password: adminUser2",
        '"password": "must be 8 characters"',
        '"password": "パスワードを入力してください"',
        'secret: "database-creds-2"',
        'token = "word2vec"',
        "privateKey = rust.MLKEM768X25519Handle",
        "key: 3f2b8c1e-77aa-4b0e-9c55-0123456789ab",
    ],
)
def test_what_may_be_a_word_a_name_or_a_hash_does_not_spread(text):
    _, secrets = redact(text)
    assert [secret.spreads for secret in secrets] == [False]


def test_a_kind_holds_no_part_of_a_secret():
    _, secrets = redact("API_TOKEN=walrus-password=hunter2024x")
    assert [secret.kind for secret in secrets] == ["API_TOKEN", "secret"]


def test_private_text_is_not_reported():
    assert redact(f"<private>TOKEN={RANDOM}</private>") == (REDACTED, [])


@pytest.mark.parametrize(
    "value", ["hunter2", "correct-horse-battery", "OspreyLanternVelvet", "my tall green door"]
)
def test_a_chosen_password_in_a_variable_takes_its_copies_along(value):
    text, secrets = redact(f'export DB_PASSWORD="{value}"')
    assert value not in text and [secret.spreads for secret in secrets] == [True]


@pytest.mark.parametrize(
    "text", ["- **Password checked**: it is fine", "**Password reset**, as asked", "*Token: none*."]
)
def test_a_word_that_closes_markdown_emphasis_is_no_secret(text):
    assert redacted_text(text) == text


@pytest.mark.parametrize(
    "text",
    [
        f"the plan is in https://docs.example.com/document/d/1{RANDOM}/edit",
        f"https://files.example.com/s/plan.pdf?share={RANDOM}&dl=0",
        f"export the spreadsheet 1{RANDOM}",
        f"refund cus_{RANDOM[:24]} today",
        f"booking {RANDOM[:22]} is stuck",
        f'{{"id":"{RANDOM}"}}',
        f"users/{RANDOM[:28]}",
        "01JB7XK2QF9WZ4M8TDV6RN3HCE",
        f"the auth bug came with {COMMIT}",
        f"the token broke in {COMMIT}",
        f"auth: {COMMIT}",
        f"{COMMIT} is the token fix",
        f"password reset broke with {COMMIT}",
        f"Renew the token ({COMMIT})",
        f'{{"log":"  token: ***\\nUsing actions/checkout@{COMMIT}\\n"}}',
        f"token: *** and then actions/checkout@{COMMIT}",
        f"the token contract is 0x{COMMIT}",
        f"public key {HEXADECIMAL}",
        f"golang.org/x/text v0.3.0 h1:{RANDOM}=",
    ],
)
def test_an_id_is_kept(text):
    assert redact(text) == (text, [])


@pytest.mark.parametrize("seed", range(2))
def test_secrets_in_sessions_go_and_ids_stay(seed):
    secrets, ids = redaction_sessions.forms(seed)
    gone = [name for name, value, steps in secrets if stays_out(value, steps)]
    kept = [name for name, value, steps in ids if is_kept(value, steps)]
    assert len(gone) >= 0.94 * len(secrets)
    assert len(kept) >= 0.94 * len(ids)


@pytest.mark.parametrize(
    "coloured",
    [
        "password=\x1b[1mswordfish\x1b[0m",
        "\x1b[35mDB_PASSWORD\x1b[0m=swordfish",
        "DB_\x1b[01;31mPASS\x1b[0mWORD=swordfish",
        "\x1b[32mpassword\x1b[0m: sword\x1b[1mfish",
    ],
)
def test_colour_codes_do_not_shield_a_password(coloured):
    redacted, secrets = redact(coloured)
    assert "fish" not in redacted
    assert [secret.value for secret in secrets] == ["swordfish"]


def test_colour_codes_that_shield_nothing_are_kept():
    assert redacted_text("\x1b[32mok\x1b[0m") == "\x1b[32mok\x1b[0m"
    assert redacted_text("\x1b[32mok\x1b[0m PW=hunter2x") == f"\x1b[32mok\x1b[0m PW={REDACTED}"


def test_accents_stay_as_they_were_written():
    redacted, secrets = redact("cafe\u0301 DB_PASSWORD=cre\u0300me2024x")
    assert redacted == f"cafe\u0301 DB_PASSWORD={REDACTED}"
    assert [secret.value for secret in secrets] == ["cr\u00e8me2024x"]


@pytest.mark.parametrize("value", ["inventory_service", f"team.{RANDOM}!x(y"])
def test_an_allowed_value_stays_whole_and_is_not_listed(value):
    text = f"DB_PASSWORD={value}\nAPI_TOKEN=hunter2024x"
    redacted, secrets = redact(text, is_allowed=lambda found: found == value)
    assert redacted == f"DB_PASSWORD={value}\nAPI_TOKEN={REDACTED}"
    assert [secret.value for secret in secrets] == ["hunter2024x"]


@pytest.mark.parametrize(
    "value",
    [
        RANDOM,
        RANDOM[:12],
        HEXADECIMAL,
        "3f2b8c1e-77aa-4b0e-9c55-0123456789ab",
        f"-----BEGIN PRIVATE KEY-----\n{RANDOM}",
    ],
)
def test_a_random_value_is_known_as_such(value):
    assert is_random(value)


@pytest.mark.parametrize(
    "value",
    [
        "hunter2024x",
        "inventory_service",
        "MapleOtter42!",
        "482913",
        "4111111111111111",
        "correct-horse-battery-staple",
        "Tr0ub4dor&3",
        "chrzaszczbrzmiwtrzcinie",
        "k8s-prd-db01.example.org",
        HEXADECIMAL[:12],
        RANDOM[:8],
    ],
)
def test_a_word_a_name_or_a_short_value_is_not_random(value):
    assert not is_random(value)


@pytest.mark.parametrize("text", [f"ghp_{RANDOM}", f"token: ghp_{RANDOM}", f"A_KEY=ghp_{RANDOM}"])
def test_a_token_is_called_after_its_issuer(text):
    _, secrets = redact(text)
    assert [secret.kind for secret in secrets] == ["GitHub token"]
