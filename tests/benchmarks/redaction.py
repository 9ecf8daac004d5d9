"""How much redaction finds, and what it takes from real text.

python -m tests.benchmarks.redaction                         random secrets in the forms that people paste
python -m tests.benchmarks.redaction CLAUDE_FOLDER           also counts what is redacted there, and the time it takes
python -m tests.benchmarks.redaction CLAUDE_FOLDER --spans   also prints each redacted span, secrets included
"""

import argparse
import base64
import json
import random
import re
import string
import time
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote
from xml.sax.saxutils import escape

from klodmem._text.redact import MARK, redact

SLOT = "§"  # where a form holds its secret


class Syntax(NamedTuple):
    """What a place in a file or a command allows."""

    never: str = ""  # characters that it cannot hold
    never_first: str = ""
    write: Callable[[str], str] = str  # how a value is escaped there


def in_json(value: str) -> str:
    return json.dumps(value, ensure_ascii=False)[1:-1]


BARE = Syntax(never_first="\"'`")
SHELL = Syntax(never="\"'`\\$&;|<>()", never_first="-#~")
YAML = Syntax(never_first="\"'`-?:,[]{}#&*!|>%@")
SINGLE = Syntax(never="'")
DOUBLE = Syntax(write=in_json)
SHELL_DOUBLE = Syntax(write=lambda value: re.sub(r'["\\$`]', r"\\\g<0>", value))
BACKSLASHED = Syntax(write=lambda value: re.sub(r"['\\]", r"\\\g<0>", value))
DOUBLED = Syntax(write=lambda value: value.replace("'", "''"))
TWICE_JSON = Syntax(write=lambda value: in_json(in_json(value)))
XML = Syntax(write=lambda value: escape(value, {'"': "&quot;"}))
PERCENT = Syntax(write=lambda value: quote(value, safe=""))
UNTIL_SEMICOLON = Syntax(never=";\"'")
HEADER = Syntax(never="".join(set(string.punctuation) - set("-._~+/=")))  # token68 of RFC 9110
BASIC = Syntax(write=lambda value: base64.b64encode(f"ada:{value}".encode()).decode())
AS_TYPED = Syntax()

FORMS: dict[str, list[tuple[Syntax, str]]] = {
    "env files": [
        (BARE, "DB_HOST=localhost\nDB_PASSWORD=§\nDB_PORT=5432"),
        (BARE, "API_KEY_PRIMARY=§"),
        (BARE, "JWT_SECRET=§ # rotate monthly"),
        (BARE, "SMTP_PASS=§"),
        (BARE, "GITHUB_TOKEN_CI=§"),
        (BARE, "SECRET_KEY_BASE=§"),
        (BARE, "# OLD_REDIS_PASSWORD=§"),
        (BARE, "STRIPE_KEY=§"),
        (BARE, "ADMIN_PW=§"),
        (BARE, ".env.production:4:MYSQL_ROOT_PASSWORD=§"),
        (DOUBLE, 'NEXTAUTH_SECRET="§"'),
        (SINGLE, "MAIL_PASSWORD='§'"),
        (DOUBLE, '{"stdout": "DB_USER=app\\nDB_PASSWORD=§\\nDB_NAME=shop\\n"}'),
    ],
    "shells": [
        (SHELL, "export AWS_SECRET_ACCESS_KEY=§"),
        (SINGLE, "export DB_PASSWORD='§' && npm start"),
        (SHELL, "PGPASSWORD=§ psql -h db -U app"),
        (SHELL_DOUBLE, 'declare -x VAULT_TOKEN="§"'),
        (SINGLE, "echo 'API_TOKEN=§' >> .env"),
        (DOUBLED, "$env:AZURE_CLIENT_SECRET = '§'"),
        (DOUBLED, "$secure = ConvertTo-SecureString '§' -AsPlainText -Force"),
        (SHELL, "set DB_PASSWORD=§"),
        (SHELL, "set -gx OPENAI_API_KEY §"),
    ],
    "YAML": [
        (YAML, "database:\n  user: app\n  password: §\n  pool: 5"),
        (YAML, "    environment:\n      POSTGRES_PASSWORD: §"),
        (BARE, "    environment:\n      - MYSQL_PASSWORD=§\n      - MYSQL_USER=app"),
        (DOUBLE, '      - "RABBITMQ_DEFAULT_PASS=§"'),
        (DOUBLE, 'client-secret: "§"'),
        (DOUBLED, "ansible_become_pass: '§'"),
        (YAML, "auth:\n  adminPassword: §  # change me"),
        (YAML, "users:\n- name: admin\n  user:\n    token: §"),
        (YAML, "password: >-\n  §\nuser: app"),
        (YAML, "env:\n  - name: DB_PASSWORD\n    value: §\n  - name: DB_USER"),
        (DOUBLE, '- name: API_TOKEN\n  value: "§"'),
        (BASIC, "kind: Secret\ndata:\n  db-password: §"),
    ],
    "JSON": [
        (DOUBLE, '{\n  "user": "app",\n  "password": "§"\n}'),
        (DOUBLE, '{"access_token":"§","expires_in":3600}'),
        (DOUBLE, '"env": { "BRAVE_API_KEY": "§" }'),
        (DOUBLE, '"SecretAccessKey": "§",'),
        (DOUBLE, '{"name": "DB_PASSWORD", "value": "§"}'),
        (DOUBLE, '{\n  "ParameterKey": "DBPassword",\n  "ParameterValue": "§"\n}'),
        (DOUBLE, '"Env": ["PATH=/usr/bin","REDIS_PASSWORD=§","LANG=C"]'),
        (BASIC, '{"auths": {"registry.example": {"auth": "§"}}}'),
        (TWICE_JSON, '{"body": "{\\"username\\":\\"ada\\",\\"password\\":\\"§\\"}"}'),
        (TWICE_JSON, '"SecretString": "{\\n  \\"apiKey\\": \\"§\\"\\n}"'),
    ],
    "XML": [
        (XML, "<server>\n  <username>ci</username>\n  <password>§</password>\n</server>"),
        (XML, '<add key="ApiKey" value="§" />'),
        (XML, '<property name="hibernate.connection.password">§</property>'),
        (XML, '<user username="admin" password="§" roles="manager-gui"/>'),
        (XML, '<wsse:Password Type="PasswordText">§</wsse:Password>'),
        (XML, "<key>ClientSecret</key>\n<string>§</string>"),
        (XML, "<name>javax.jdo.option.ConnectionPassword</name>\n<value>§</value>"),
        (AS_TYPED, "<Password><![CDATA[§]]></Password>"),
    ],
    "SQL": [
        (DOUBLED, "CREATE USER app WITH PASSWORD '§';"),
        (DOUBLED, "alter role app with login encrypted password '§';"),
        (DOUBLED, "CREATE USER 'app'@'%' IDENTIFIED BY '§';"),
        (DOUBLED, "ALTER USER 'root'@'localhost' IDENTIFIED WITH mysql_native_password BY '§';"),
        (DOUBLED, "CREATE LOGIN app WITH PASSWORD = N'§';"),
        (DOUBLED, "UPDATE users SET password = '§' WHERE id = 1;"),
    ],
    "source code": [
        (BACKSLASHED, "SECRET_KEY = '§'"),
        (DOUBLE, 'conn = psycopg2.connect(host="db", password="§", port=5432)'),
        (DOUBLE, '    api_key: str = "§"'),
        (BACKSLASHED, "app.config['SECRET_KEY'] = '§'"),
        (DOUBLE, 'password = os.getenv("DB_PASSWORD", "§")'),
        (DOUBLE, 'requests.get(url, auth=("ada", "§"))'),
        (BACKSLASHED, "const config = { dbUser: 'app', dbPass: '§' };"),
        (BACKSLASHED, "auth: { user: 'ada@example.org', pass: '§' },"),
        (BACKSLASHED, "const secret = process.env.JWT_SECRET || '§';"),
        (Syntax(never="`\\"), "const apiToken = `§`;"),
        (DOUBLE, 'private static final String DB_PASSWORD = "§";'),
        (DOUBLE, 'dataSource.setPassword("§");'),
        (DOUBLE, 'props.put("ssl.keystore.password", "§");'),
        (DOUBLE, 'DriverManager.getConnection(url, "root", "§");'),
        (DOUBLE, 'client.Credentials = new NetworkCredential("ada", "§");'),
        (DOUBLE, 'token := "§"'),
        (DOUBLE, 'redis.Options{Addr: "cache:6379", Password: "§", DB: 0}'),
        (DOUBLE, 'const API_KEY: &str = "§";'),
        (DOUBLE, '#define WIFI_PASSWORD "§"'),
        (BACKSLASHED, "define( 'DB_PASSWORD', '§' );"),
        (BACKSLASHED, "    'password' => '§',"),
        (DOUBLE, '        storePassword "§"'),
        (DOUBLE, '  master_password     = "§"'),
        (DOUBLE, 'variable "db_password" {\n  default = "§"\n}'),
    ],
    "command lines": [
        (SHELL, "mysql -u root -p§ shop"),
        (SINGLE, "mysqldump -h db -uapp -p'§' shop > shop.sql"),
        (SHELL, "mysql --user=app --password=§ shop"),
        (SINGLE, "sshpass -p '§' ssh ada@host"),
        (SHELL, "docker login -u ada -p § registry.example"),
        (SHELL, "docker run -e POSTGRES_PASSWORD=§ -d postgres"),
        (SHELL, "redis-cli -h cache -a § ping"),
        (SINGLE, "sqlcmd -S db -U sa -P '§'"),
        (SHELL, "mongosh --username app --password § shop"),
        (SHELL, "curl -u ada:§ https://example.org"),
        (SINGLE, "curl https://example.org \\\n  --user 'ada:§'"),
        (SINGLE, "kubectl create secret generic db --from-literal=password='§'"),
        (SHELL, "helm install db bitnami/postgresql --set auth.password=§ --wait"),
        (SHELL, "java -Dspring.datasource.password=§ -jar app.jar"),
        (SHELL, "keytool -list -keystore app.jks -storepass §"),
        (SHELL, "openssl pkcs12 -export -in a.pem -passout pass:§"),
        (SHELL, "aws configure set aws_secret_access_key §"),
        (SHELL_DOUBLE, 'vercel deploy --token "§" --prod'),
        (SHELL_DOUBLE, 'echo "§" | docker login -u ada --password-stdin'),
    ],
    "URLs and connection strings": [
        (PERCENT, "DATABASE_URL=postgres://app:§@db:5432/shop"),
        (AS_TYPED, "could not connect to postgres://app:§@db/shop"),
        (PERCENT, '"uri": "mongodb+srv://app:§@cluster0.example.net/shop?retryWrites=true"'),
        (AS_TYPED, "redis://:§@cache:6379/0"),
        (PERCENT, "git clone https://oauth2:§@git.example/ada/app.git"),
        (PERCENT, "GET /v1/items?api_key=§&page=2 HTTP/1.1"),
        (PERCENT, "jdbc:mysql://db:3306/shop?user=app&password=§&useSSL=false"),
        (PERCENT, "curl -d 'grant_type=client_credentials&client_secret=§' https://example.org"),
        (PERCENT, "https://shop.blob.example/a.zip?sv=2022-11-02&sp=r&sig=§"),
        (UNTIL_SEMICOLON, "Server=db;Database=shop;User Id=sa;Password=§;Encrypt=true"),
        (UNTIL_SEMICOLON, "Driver={ODBC Driver 18};UID=sa;PWD=§;"),
        (UNTIL_SEMICOLON, "AccountName=shop;AccountKey=§;EndpointSuffix=core.example"),
        (SHELL, "host=db user=app password=§ dbname=shop"),
        (DOUBLE, 'sql.Open("mysql", "app:§@tcp(db:3306)/shop")'),
    ],
    "headers": [
        (HEADER, "Authorization: Bearer §"),
        (HEADER, 'curl -H "Authorization: Token §" https://example.org'),
        (BASIC, "> Proxy-Authorization: Basic §"),
        (HEADER, "headers: { Authorization: '§' }"),
        (SINGLE, "curl -H 'X-API-Key: §' https://example.org"),
        (BARE, "PRIVATE-TOKEN: §"),
        (PERCENT, "Cookie: theme=dark; sessionid=§; lang=en"),
    ],
    "configuration files": [
        (BARE, "[client]\nuser = app\npassword = §"),
        (BARE, "[default]\naws_secret_access_key = §"),
        (BARE, "spring.datasource.password=§"),
        (DOUBLE, '[registry]\ntoken = "§"'),
        (HEADER, "//registry.example/:_authToken=§"),
        (BARE, "machine example.org login ada password §"),
        (BARE, "machine example.org\n  login ada\n  password §"),
        (BARE, "requirepass §"),
        (BASIC, "[Interface]\nPrivateKey = §"),
        (SINGLE, "Environment='DB_PASSWORD=§'"),
        (SHELL, "ENV DB_PASSWORD=§ \\\n    DB_USER=app"),
        (SHELL, "ENV API_TOKEN §"),
        (SHELL, "ARG NPM_TOKEN=§"),
    ],
    "notes and tool arguments": [
        (BARE, "Username: ada\nPassword: §"),
        (Syntax(never="`"), "- **Password:** `§`"),
        (BARE, "API key: §"),
        (BARE, "the password is § if you need it"),
        (AS_TYPED, 'mcp__db__connect host: "db"\npassword: "§"\nuser: "app"'),
        (AS_TYPED, 'mcp__env__set name: "STRIPE_SECRET"\nvalue: "§"'),
    ],
    # Written once the patterns had been tuned on the groups above, to see how they do on forms they have not met.
    "second round": [
        (BARE, "DB_PASSWORD=§\r\nDB_PORT=5432\r"),
        (BARE, "ConnectionStrings__RedisPassword=§"),
        (BARE, "TF_VAR_db_password=§"),
        (BARE, "PASSWORD_SALT=§"),
        (SHELL, "      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:-§}"),
        (SHELL, "DB_PASSWORD ?= §"),
        (SHELL, "heroku config:set SECRET_KEY=§ --app shop"),
        (SHELL_DOUBLE, 'gh secret set DEPLOY_TOKEN --body "§"'),
        (SINGLE, "aws ssm put-parameter --name /prod/db/password --value '§' --type SecureString"),
        (SHELL, "az login --service-principal -u app -p § --tenant example"),
        (SINGLE, "ldapsearch -x -D cn=admin -w '§' -b dc=example"),
        (SHELL, "wget --http-user=ada --http-password=§ https://example.org"),
        (SHELL, "npm config set //registry.example/:_authToken §"),
        (SHELL_DOUBLE, 'dotnet user-secrets set "Smtp:Password" "§"'),
        (SHELL, "htpasswd -b .htpasswd ada §"),
        (SHELL, "redis-server --requirepass § --port 6380"),
        (DOUBLE, '[Environment]::SetEnvironmentVariable("API_KEY", "§", "User")'),
        (DOUBLE, 'command: ["--password", "§"]'),
        (BACKSLASHED, "DATABASES = {'default': {'USER': 'app', 'PASSWORD': '§', 'HOST': 'db'}}"),
        (DOUBLE, 'client = OpenAI(\n    api_key="§",\n)'),
        (DOUBLE, 'server.login("ada@example.org", "§")'),
        (DOUBLE, 'const clientSecret =\n  "§";'),
        (DOUBLE, 'val apiKey: String = "§"'),
        (DOUBLE, 'const char* password = "§";'),
        (DOUBLE, 'var dbPassword string = "§"'),
        (DOUBLE, 'config :shop, Shop.Repo, username: "app", password: "§"'),
        (DOUBLE, 'req.Header.Set("X-Api-Key", "§")'),
        (DOUBLE, '    .password("§")'),
        (BACKSLASHED, "$db = new mysqli('localhost', 'root', '§', 'shop');"),
        (BACKSLASHED, "$db_pass = '§';"),
        (BACKSLASHED, "await page.fill('#password', '§');"),
        (XML, '<string name="maps_api_key">§</string>'),
        (XML, '<property name="password" value="§"/>'),
        (DOUBLED, "SET PASSWORD FOR 'app'@'%' = '§';"),
        (AS_TYPED, "amqps://ada:§@mq.example.org:5671/shop"),
        (SHELL, "db.example.org:5432:shop:app:§"),
        (SHELL, 'time=12:00:01 level=debug msg="signing in" user=ada password=§ ok=true'),
        (BARE, "Client secret:   §"),
        (Syntax(never="`|"), "| Password | `§` |"),
        (SHELL_DOUBLE, '    psk="§"'),
    ],
}

WORDS = "summer winter dragon coffee purple monkey rocks tiger admin welcome ocean falcon".split()


def human(rng: random.Random) -> str:
    first, second, third = rng.sample(WORDS, 3)
    year, digit, sign = rng.randrange(1970, 2030), rng.randrange(10), rng.choice("!@#$%&*._-;(")
    disguised = first.title().translate(str.maketrans("aeio", "4310"))
    return rng.choice(
        [
            f"{first.title()}{year}{sign}{second.title()}",
            f"{first.title()}{second.title()}{year}!",
            f"{first}{second}{year % 100}",
            f"{disguised}{sign}{digit}{second}",
            f"{first}-{second}-{third}{digit}",
        ]
    )


def drawn_from(characters: str) -> Callable[[random.Random], str]:
    return lambda rng: "".join(rng.choices(characters, k=rng.choice([12, 16, 20, 32, 40])))


ALPHABETS: dict[str, Callable[[random.Random], str]] = {
    "hex": drawn_from("0123456789abcdef"),
    "alphanumeric": drawn_from(string.ascii_letters + string.digits),
    "base64": lambda rng: base64.b64encode(rng.randbytes(rng.choice([12, 16, 20, 32]))).decode(),
    "base64url": drawn_from(string.ascii_letters + string.digits + "-_"),
    "letters": drawn_from(string.ascii_letters),
    "punctuation": drawn_from(string.ascii_letters + string.digits + string.punctuation),
    "human": human,
}

# How text reaches redaction: as typed, from a Read, in a diff, or as an argument of a tool.
SETTINGS: list[Callable[[str], str]] = [
    lambda text: text,
    lambda text: f"This fails:\n\n{text}\n\nWhat's wrong?",
    lambda text: "\n".join(f"{number:6}→{line}" for number, line in enumerate(text.split("\n"), 98)),
    lambda text: "\n".join(f"{number}\t{line}" for number, line in enumerate(text.split("\n"), 12)),
    lambda text: "\n".join(f"+ {line}" for line in text.split("\n")),
    lambda text: "\n".join(f"- {line}" for line in text.split("\n")),
    lambda text: f'mcp__files__put text: "{text}"\nmode: "append"',
]


class Trial(NamedTuple):
    group: str
    form: str
    alphabet: str
    text: str
    whole: bool  # nothing of the secret is left


def secret(syntax: Syntax, alphabet: str, rng: random.Random) -> str:
    while True:
        value = "".join(character for character in ALPHABETS[alphabet](rng) if character not in syntax.never)
        if len(value) >= 8 and value[0] not in syntax.never_first:
            return syntax.write(value)


def is_gone(before: str, after: str, redacted: str) -> bool:
    """Whether all that is left comes from the text before the secret and after it."""
    if MARK not in redacted:
        return False
    first, *middle, last = redacted.split(MARK)
    return before.startswith(first) and after.endswith(last) and all(p in before or p in after for p in middle)


def trials(repeats: int, seed: int = 1) -> Iterator[Trial]:
    rng = random.Random(seed)
    for group, forms in FORMS.items():
        for syntax, form in forms:
            for alphabet in [*ALPHABETS] * repeats:
                before, after = rng.choice(SETTINGS)(form).split(SLOT)
                text = before + secret(syntax, alphabet, rng) + after
                yield Trial(group, form, alphabet, text, is_gone(before, after, redact(text)))


def report_recall(repeats: int, seed: int) -> None:
    results = list(trials(repeats, seed))
    forms = sum(map(len, FORMS.values()))
    print(f"{sum(trial.whole for trial in results) / len(results):7.2%}  of {len(results)} secrets in {forms} forms")
    for field, shown in (("group", None), ("alphabet", None), ("form", 10)):
        tried = Counter(getattr(trial, field) for trial in results)
        missed = Counter(getattr(trial, field) for trial in results if not trial.whole)
        shares = sorted((1 - missed[name] / count, name) for name, count in tried.items())
        print(f"\nBy {field}, worst first")
        for share, name in shares[:shown]:
            print(f"{share:7.2%}  {name!r}")


def strings(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from strings(item)


def real_texts(folder: Path) -> Iterator[str]:
    """Read with plain json, so that the figures do not depend on klodmem's parser."""
    for path in sorted(folder.glob("projects/**/*.md")):
        yield path.read_text(encoding="utf-8", errors="replace")
    for path in sorted(folder.glob("projects/**/*.jsonl")):
        for line in path.read_bytes().splitlines():
            try:
                record = json.loads(line)
            except ValueError:
                continue
            if isinstance(record, dict):
                yield from strings(record.get("message"))


def removed_spans(text: str, redacted: str) -> Iterator[tuple[str, str]]:
    """Each removed span and the text that leads up to it, found by lining up what was kept."""
    first, *kept = redacted.split(MARK)
    start = len(first)
    for number, piece in enumerate(kept, 1):
        end = len(text) - len(piece) if number == len(kept) else text.find(piece, start + 1)
        if text[start:end] != MARK:
            yield text[max(start - 30, 0) : start].rpartition("\n")[2], text[start:end]
        start = end + len(piece)


def report_real(folder: Path, show_spans: bool) -> None:
    texts = list(real_texts(folder))
    started = time.process_time()
    redacted = [redact(text) for text in texts]
    seconds = time.process_time() - started
    spans = Counter(span for pair in zip(texts, redacted, strict=True) for span in removed_spans(*pair))
    print(f"\n{spans.total()} spans redacted in {sum(map(len, texts)) / 1e6:.1f} million characters, {seconds:.2f} s")
    if show_spans:
        for (lead, span), count in spans.most_common():
            print(f"{count:5}  {lead!r:>36}  {span[:80]!r}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", nargs="?", type=Path, metavar="CLAUDE_FOLDER")
    parser.add_argument("--spans", action="store_true")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--repeats", type=int, default=50, help="secrets for each form and alphabet")
    arguments = parser.parse_args()
    report_recall(arguments.repeats, arguments.seed)
    if arguments.folder:
        report_real(arguments.folder, arguments.spans)


if __name__ == "__main__":
    main()
