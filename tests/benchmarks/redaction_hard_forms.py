"""Model-written forms in which a secret has no name, or a name far from it."""

import base64
import random
import string
import uuid

LATER = "\n\n(another message)\n\n"
_WORDS = (
    "granite willow falcon ember tundra orchid canyon biscuit marble sparrow nutmeg velvet".split()
)
_LOWER = string.ascii_lowercase + string.digits

# The kind of value, and the text around it.
_FORMS = [
    ("base64", "users:\n- name: ops\n  user:\n    client-key-data: §"),
    ("punctuation", "define( 'NONCE_SALT',       '§' );"),
    ("chosen", "$ sudo cat /etc/ppp/chap-secrets\nmira\t*\t§\t*"),
    ("random", '203.0.113.4 %any : PSK "§"'),
    ("chosen", "snmp-server community § RO"),
    ("chosen", "smtp.example.org:587 mira@example.org:§"),
    ("hex", 'Sentry.init({ dsn: "https://§@o41.ingest.example.io/7" });'),
    ("hex", "[agent]\nlicense_key = §"),
    ("random", "security:\n  erlang_cookie: §"),
    ("chosen", "auth_type PASS\n    auth_pass §"),
    ("uuid", "role_id     41\nsecret_id   §"),
    ("chosen", '<Resource name="jdbc/shop" connectionName="shop" connectionPassword="§"/>'),
    ("chosen", "smbclient //files/team -U mira%§"),
    ("chosen", "net user mira § /add"),
    ("chosen", "echo 'mira:§' | sudo chpasswd"),
    ("chosen", "7z a -p§ backup.7z photos/"),
    ("chosen", "lftp -u mira,§ ftp.example.org"),
    ("hex", "datadog-ci upload --api-key § dist/"),
    ("random", "redis-cli\n127.0.0.1:6379> AUTH §\nOK"),
    ("hex", "cloudflared tunnel run --token §"),
    ("hex", "$ openssl rand -hex 16\n§"),
    ("uuid", "$ fly auth token\n§"),
    ("chosen", "cqlsh db.example.org -u cassandra -p §"),
    ("chosen", "mysqladmin -u root password '§'"),
    ("random", "ngrok config add-authtoken §"),
    ("chosen", "security unlock-keychain -p § build.keychain"),
    ("hex", "wss://eth.example.io/ws/v3/§"),
    ("random", "https://hooks.example.com/catch/81234/§/"),
    ("hex", "https://api.example.org/data/2.5/weather?q=Oslo&appid=§"),
    ("hex", "https://files.example.org/a.zip?X-Amz-Expires=600&X-Amz-Signature=§"),
    ("chosen", "rtsp://admin:§@192.168.1.64/stream1"),
    ("lower", "Set-Cookie: PHPSESSID=§; path=/; HttpOnly"),
    ("hex", "X-Vault-Token: §"),
    ("tagged hex", "this is the one from the dashboard: §"),
    ("tagged random", "§ doesn't work either"),
    ("tagged lower", "ok try §"),
    ("upper", "enter § in the authenticator"),
    ("base64", "and the other one is §"),
    ("chosen", "I changed it to § for the admin account"),
    ("chosen", "creds are mira / §"),
    ("chosen", "the guest wifi is §, same as last year"),
    ("chosen", "mon mot de passe est § pour le serveur"),
    ("chosen", "пароль от базы §"),
    ("chosen", "パスワードは§です"),
    ("hex", "here is my key for the weather service, §"),
    ("uuid", "§ is the API key for staging"),
    ("chosen", "try § instead"),
    ("hex", "name,email,api_token\nmira,mira@example.org,§\n"),
    ("chosen", " id | login | passwd\n----+-------+--------\n  1 | mira  | §\n(1 row)"),
    ("hex", "NAME      TOKEN                              AGE\ndeploy    §   4d"),
    ("hex", "Please use the following to proceed to installation:\n\n§\n"),
    ("hex", "    http://127.0.0.1:8888/lab?token=§"),
    ("uuid", "Using generated security password: §"),
    ("random", 'Outputs:\n\ndb_admin = "§"'),
    ("chosen", "await page.getByLabel('Password').fill('§');"),
    ("hex", 'mac = hmac.new(b"§", body, hashlib.sha256)'),
    ("chosen", f"I typed § and it was refused{LATER}export DB_PASSWORD=§"),
    ("uuid", f'{{"client_secret": "§"}}{LATER}invalid_client: § has expired'),
    ("hex", f"curl -H 'Authorization: Bearer §' example.org{LATER}grep -r § ."),
    ("chosen", f"password: §{LATER}./seed.sh §"),
]


def forms(seed: int) -> list[tuple[str, str, str]]:
    """The name, text and secret of each form."""
    rng = random.Random(seed)

    def drawn(characters: str, length: int) -> str:
        return "".join(rng.choices(characters, k=length))

    def values() -> dict[str, str]:
        words = "".join(word.title() for word in rng.sample(_WORDS, rng.choice([1, 2])))
        mixed = drawn(string.ascii_letters + string.digits, rng.choice([16, 24, 40]))
        return {
            "base64": base64.b64encode(rng.randbytes(32)).decode(),
            "chosen": f"{words}{rng.randrange(100, 9999)}{rng.choice(['', '', '!'])}",
            "hex": rng.randbytes(16).hex(),
            "lower": drawn(_LOWER, 26),
            "punctuation": drawn(
                string.ascii_letters + string.digits + "!#$%&()*+,-./:;<=>?@[]^_{|}~", 64
            ),
            "random": mixed,
            "tagged hex": f"{drawn(string.ascii_lowercase, 4)}_{rng.randbytes(20).hex()}",
            "tagged lower": f"{drawn(string.ascii_lowercase, 3)}-{drawn(_LOWER, 32)}",
            "tagged random": f"{drawn(string.ascii_lowercase, 3)}_live_{mixed}",
            "upper": drawn(string.ascii_uppercase + "234567", 32),
            "uuid": str(uuid.UUID(int=rng.getrandbits(128), version=4)),
        }

    secrets = [values()[kind] for kind, _ in _FORMS]
    return [
        (repr(form), form.replace("§", secret), secret)
        for (_, form), secret in zip(_FORMS, secrets, strict=True)
    ]
