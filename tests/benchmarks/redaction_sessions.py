"""Secrets with the messages around them, and ids that are no secrets.

The forms are model-written, and the values are random. `forms(seed)` returns two lists:
(name, secret, steps) and (name, id, steps). A step is ("prompt", text), ("reply", text) or
("call", tool, arguments, output).
"""

import base64
import random
import string
import uuid

SLOT = "§"  # where a step holds its value
_WORDS = "amber birch cobalt dune fjord ginger heron indigo juniper kestrel lilac mango".split()
_MIXED = string.ascii_letters + string.digits
_LOWER = string.ascii_lowercase + string.digits
_UPPER = string.ascii_uppercase + string.digits


def prompt(text):
    return ("prompt", text)


def reply(text):
    return ("reply", text)


def call(tool, output="ok", **arguments):
    return ("call", tool, arguments, output)


def run(command, output="ok"):
    return call("Bash", output, command=command)


def read(path, content):
    lines = [f"{number}\t{line}" for number, line in enumerate(content.split("\n"), 1)]
    return call("Read", "\n".join(lines), file_path=path)


# Each form is the kind of its value, and then its steps. A number in a kind is a length.
SECRETS = [
    ("uuid", reply("I need the Heroku API token to go on. Could you send it?"), prompt("§")),
    ("lower-case password", reply("What is the password of the `deploy` user?"), prompt("§")),
    ("hex 40", reply("Create a personal access token and paste it here."), prompt("done: §")),
    ("digits 6", reply("Which PIN unlocks the test device?"), prompt("§")),
    ("password", reply("sudo is asking for a password."), prompt("it's §, try again")),
    ("hex 32", prompt("my mapping api key is § - put it in the config")),
    ("lower-case password", prompt("the router login is admin / §")),
    ("lower-case password", prompt("user: mira pass: §")),
    ("password", prompt("sign in as qa@example.org with § and open the cart")),
    ("hex 64", prompt("signing secret from the dashboard:\n\n§")),
    ("mixed 40", prompt("§ <- new one, the old one expired")),
    ("tvly-|mixed 32", prompt("add search too, §")),
    ("re_|mixed 33", prompt("for the mails take §")),
    ("lower-case password", prompt("la contraseña del servidor es §")),
    ("generated password", prompt("db creds: shop / §")),
    ("hex 32", run("echo $WEATHER_API_KEY", "§")),
    ("lower-case password", run('echo "$PGPASSWORD"', "§")),
    ("uuid", run("printenv RAILWAY_TOKEN", "§")),
    ("hex 48", run("node -e \"console.log(crypto.randomBytes(24).toString('hex'))\"", "§")),
    ("password", run("security find-generic-password -s shop -w", "§")),
    ("generated password", run("pass show work/vpn", "§")),
    ("hex 32", run("gcloud secrets versions access latest --secret=mailer", "§")),
    ("lower-case password", run("terraform output -raw db_password", "§")),
    ("hex 40", run("jq -r .token ~/.config/tool/auth.json", "§")),
    ("hex 32", run("grep -rn SEARCH .", "./.env.local:7:SEARCH_ADMIN=§\n./a.js:1:SEARCH")),
    ("lower-case password", run("rg -n MAIL", "deploy/prod.env:12:MAIL_LOGIN=§")),
    ("hex 32", run("cat .env && git status -sb", "SEARCH_ADMIN=§\n## main...origin/main")),
    ("hex 40", run("fly secrets set UPSTREAM=§")),
    ("hex 32", run("echo -n § | gh secret set MAPS")),
    ("lower-case password", run("echo 'deploy:§' | chpasswd")),
    ("lower-case password", run("mosquitto_passwd -b users.txt sensor §")),
    ("password", run("psql -c \"alter user shop password '§'\"")),
    ("hex 32", run("curl 'https://api.example.org/v1/rates?base=EUR&access_key=§'")),
    ("mixed 32", run("cast block latest --rpc-url https://node.example.io/v2/§")),
    ("hex 32", run("curl -H 'Ocp-Subscription-Key: §' https://api.example.org")),
    ("password", run('curl -d \'{"email":"a@example.org","pwd":"§"}\' localhost/login')),
    ("hex 40", run("wandb login §")),
    (
        "lower-case password",
        call("mcp__browser__type", element="Password input", ref="e7", text="§"),
    ),
    ("password", call("mcp__puppeteer__fill", selector="input[type=password]", value="§")),
    ("hex 32", call("mcp__vault__set_secret", name="maps", value="§")),
    ("hex 32", call("Write", file_path="/srv/app/.env", content="PORT=80\nMAPS=§")),
    ("hex 32", read("/home/mira/.config/tool/credentials.toml", '[default]\nmain = "§"')),
    ("generated password", read("/srv/app/appsettings.json", '  "Smtp": { "Pass": "§" }')),
    ("base64", read("/srv/app/config.yml", "cookies:\n  hash_salt: §")),
    ("password", reply("I made a test account: `qa@example.org` / `§`")),
    ("hex 32", reply("| Service | Key |\n|---|---|\n| Maps | `§` |")),
    (
        "hex 32",
        reply("The build fails because `MAPS_KEY` is empty. Drop the value here and I'll add it."),
        prompt("§"),
    ),
    (
        "mixed 24",
        reply("To finish the setup I still need:\n\n1. the client secret\n2. the callback URL"),
        prompt("1. §\n2. https://shop.example.org/cb"),
    ),
    ("lower-case password", reply("What should the new root password be?"), prompt("make it §")),
    ("uuid", reply("That token has expired. Can you generate another?"), prompt("here: §")),
    ("generated password", reply("Enter the keystore passphrase:"), prompt("§")),
    ("hex 32", prompt("rotate the webhook secret, old value was §")),
    ("password", prompt("vpn: mira.k / §")),
    ("lower-case password", prompt("pw for the nas is §")),
    ("hex 40", prompt("token for ci -> §")),
    ("mixed 20", prompt("smtp user apikey, password §, port 587")),
    ("password", prompt("I reset it to § but the login still fails")),
    ("uuid", prompt("API key (staging): §")),
    ("lower 32", prompt("this is my access token §")),
    ("gsk_|mixed 52", prompt("switch to the fast model, §")),
    ("key-|hex 32", prompt("mail sending: §")),
    ("password", prompt("Das Passwort für die Datenbank lautet §")),
    ("lower-case password", prompt("host 10.0.0.5\nuser pi\npass §")),
    ("base64", prompt("wireguard preshared: §")),
    ("hex 64", run("cat ~/.config/tool/token", "§")),
    ("hex 32", run("env | grep -i maps", "MAPS_BACKEND=§")),
    ("mixed 12", run("kubectl -n ci get secret admin -o jsonpath='{.data.pw}' | base64 -d", "§")),
    ("hex 32", run("docker exec ci cat /var/ci/secrets/initialAdminPassword", "§")),
    ("generated password", run("bw get password shop-db", "§")),
    ("lower-case password", run("source .env && echo $DB_PASS", "§")),
    ("hex 32", run('echo "key is: ${SEARCH_API_KEY}"', "key is: §")),
    ("uuid", run("az keyvault secret show -n maps --query value -o tsv", "§")),
    ("hex 40", run("python -c \"import os; print(os.environ['HUB_TOKEN'])\"", "§")),
    ("hex 32", run("aws ssm get-parameter --name /shop/maps --with-decryption", '"Value": "§",')),
    ("hex 32", run("head -c 16 /dev/urandom | xxd -p", "§")),
    ("hex 32", run("git grep -n ADMIN", "config/.env.production:2:ADMIN=§")),
    ("hex 32", run("git diff", "+++ b/.env\n@@ -1 +1,2 @@\n PORT=80\n+UPSTREAM=§")),
    ("lower-case password", run("mysql -h db -u shop --password=§ -e 'show tables'")),
    ("password", run("printf '%s\\n' '§' | sudo -S apt update")),
    ("lower-case password", run("smbclient -U 'mira%§' //nas/share")),
    ("hex 32", run("http GET api.example.org/v1/me X-Auth:§")),
    ("mixed 22", run("ffmpeg -i in.mp4 -f flv rtmp://live.example.org/app/live_4412_§")),
    ("lower-case password", run("./manage.py shell -c \"u.set_password('§'); u.save()\"")),
    ("password", run("keytool -genkey -alias app -keypass § -keystore a.jks")),
    ("hex 32", call("Grep", "3:UPSTREAM=§", pattern="UPSTREAM", path="/srv/app/.env")),
    (
        "password",
        call(
            "mcp__browser__type",
            "await page.getByRole('textbox', { name: 'Password' }).fill('§');",
            element="Password textbox",
            ref="e12",
            text="§",
        ),
    ),
    ("lower-case password", call("mcp__web__input", selector="#login-password", text="§")),
    ("hex 32", call("WebFetch", url="https://api.example.org/v2/news?q=rust&apiKey=§")),
    ("hex 32", read("/srv/app/local.properties", "sdk.dir=/opt/sdk\nmaps.apikey=§")),
    ("lower-case password", read("/srv/app/inventory.ini", "web1 ansible_ssh_pass=§")),
    ("hex 64", read("/srv/app/config/secrets.yml", "production:\n  cookie_signer: §")),
    ("mixed 16", reply("Done. The generated admin password is **§**, so change it soon.")),
    ("password", reply("You can sign in with:\n\n- Email: qa@example.org\n- Password: §")),
    ("hex 48", reply("I generated a new session secret:\n\n```\n§\n```")),
    (
        "hex 32",
        reply("I can't call the service without credentials. Do you have a key for it?"),
        prompt("yes § thanks"),
    ),
    (
        "uuid",
        reply("Go to Settings > Tokens, click Create, and copy the result into this chat."),
        prompt("§"),
    ),
    ("password", reply("The zip is encrypted. Do you know its password?"), prompt("try §")),
    (
        "hex 32",
        call(
            "AskUserQuestion",
            'User has answered your questions: "What is your API key?"="§"',
            question="What is your API key?",
        ),
    ),
    ("lower-case password", prompt("ssh pi@192.168.1.4, the password's §")),
    ("hex 32", prompt("new key: § (the old one leaked)")),
    ("hex 64", prompt("Bearer §")),
    ("password", prompt("username mira, pwd §")),
    ("mixed 32", prompt("app secret §")),
    ("hex 32", prompt("App ID 4412, App Secret §")),
    ("uuid", prompt("set the license key to §")),
    ("lower-case password", prompt("wifi name Home5G password §")),
    ("generated password", prompt("the admin pass is §")),
    ("pplx-|mixed 48", prompt("§")),
    ("shpat_|hex 32", prompt("store access: §")),
    ("hex 40", prompt("use the token § to clone it")),
    ("lower-case password", prompt("senha do banco: §")),
    ("hex 32", run("cat .envrc", "export UPSTREAM=§")),
    ("hex 32", run("tail -2 backend/.env.development; ls", "UPSTREAM=§\nREADME.md")),
    ("hex 32", run("printenv | grep UP", "UPSTREAM=§")),
    ("uuid", run("heroku auth:token", "§")),
    ("hex 32", run("vault kv get -field=value secret/maps", "§")),
    ("lower-case password", run("awk -F= '/DB_PASS/{print $2}' .env", "§")),
    ("hex 32", run("docker compose exec api printenv SIGNING_KEY", "§")),
    ("hex 32", run("echo $env:MAPS_API_KEY", "§")),
    ("hex 64", run("bin/rails secret", "§")),
    ("hex 32", run("curl -s localhost/login -d @u.json | jq -r .accessToken", "§")),
    ("hex 40", run("./manage.py drf_create_token mira", "Generated token § for user mira")),
    ("lower-case password", run("psql postgresql://shop:§@db/shop -c '\\dt'")),
    ("password", run("useradd mira && echo mira:§ | chpasswd")),
    ("hex 32", run("export MAPS_KEY=§ && node a.js")),
    ("hex 32", run("curl -H 'apikey: §' https://db.example.org/rest")),
    ("hex 32", run("curl -u §: https://api.example.org/v1/charges")),
    ("password", run("az vm create -n a --admin-username mira --admin-password '§'")),
    ("hex 32", run("sed -i 's/^MAPS_KEY=.*/MAPS_KEY=§/' .env")),
    ("hex 32", run("echo 'UPSTREAM=§' >> .env")),
    (
        "lower-case password",
        call(
            "mcp__browser__fill_form",
            fields=[{"name": "Confirm password", "ref": "e3", "value": "§"}],
        ),
    ),
    (
        "hex 32",
        call(
            "Edit", file_path="/srv/app/.env.local", old_string="UPSTREAM=", new_string="UPSTREAM=§"
        ),
    ),
    ("hex 32", read("/srv/app/config.py", "WEATHER = Client(key='§')")),
    ("hex 32", read("/home/mira/.kaggle/kaggle.json", '{"username":"mira","key":"§"}')),
    ("lower-case password", reply("The default login is `admin:§`.")),
    ("hex 32", reply("Your key `§` is now in the config.")),
]

IDS = [
    ("cus_|mixed 14", prompt("why was § charged twice?")),
    ("sub_1|mixed 23", prompt("cancel § at the end of the month")),
    ("price_1|mixed 23", prompt("use § for the yearly plan")),
    ("user_2|mixed 26", prompt("§ can't log in")),
    (
        "1|mixed 32",
        prompt("the files are in https://drive.example.com/drive/folders/§?usp=sharing"),
    ),
    ("1|mixed 43", prompt("export the spreadsheet § as csv")),
    ("hex 32", prompt("notes: https://www.example.so/team/Auth-design-§")),
    ("mixed 22", prompt("add https://open.example.com/playlist/§ to the page")),
    ("c|lower 24", prompt("the booking § has no seats")),
    ("mixed 21", prompt("document § fails to sync")),
    ("mixed 20", prompt("look at orders/§ in the emulator")),
    ("Qm|mixed 44", prompt("the metadata is at ipfs://§")),
    ("mixed 44", prompt("send the test coins to wallet address §")),
    ("hex 40", prompt("token refresh has been broken since §")),
    ("hex 40", prompt("revert §, it broke the password reset")),
    ("hex 12", prompt("the auth container § keeps restarting")),
    ("uuid", prompt("the token endpoint returned 500 for request §")),
    ("uuid", prompt("our tenant is § and auth goes through it")),
    ("hex 64", prompt("the secrets operator runs image sha256:§")),
    ("Ubuntu2204", prompt("root login fails on §")),
    ("hex 40", reply("Which commit broke the token refresh?"), prompt("§")),
    ("uuid", reply("The key is set. Which project should I deploy?"), prompt("§")),
    ("feature/login-2024", run("cat .env; git branch --show-current", "PORT=80\n§")),
    ("hex 40", run("grep -c KEY .env; git rev-parse HEAD", "3\n§")),
    ("hex 40", run("git log -1 --format=%H -- src/token.rs", "§")),
    ("hex 40", run("gh run view --log", '{"log":"  token: ***\\nRun actions/cache@§\\n"}')),
    ("dpl_|mixed 28", run("vercel inspect", "  id      §\n  name    shop")),
    ("mixed 32", run("cat auth.json", '{"domain": "example.org", "clientId": "§"}')),
    ("E|upper 13", run("aws cloudfront create-invalidation --distribution-id §")),
    ("ftjob-|mixed 24", reply("The job § has finished.")),
    ("evt_1|mixed 23", prompt("the webhook for § was delivered twice")),
    ("acct_1|mixed 15", prompt("payouts are paused on §")),
    ("rec|mixed 14", prompt("update § with the new price")),
    ("2|mixed 26", prompt("job § never finished")),
    ("mixed 28", prompt("give admin rights to uid §")),
    ("mixed 28", prompt("what happened to §? their profile is empty")),
    ("UC|mixed 22", prompt("fetch the last videos of channel §")),
    ("1|mixed 43", prompt("read https://docs.example.com/presentation/d/§/edit#slide=id.p")),
    ("mixed 22", prompt("see https://app.example.com/board/§?share=1")),
    ("hex 32", prompt("the zone is § and the token is already in the env")),
    ("hex 32", prompt("error report §, it mentions an invalid token")),
    ("hex 24", prompt("reset the password of §")),
    ("uuid", prompt("revoke the api key with id §")),
    ("uuid", prompt("the kms key is arn:aws:kms:eu-west-1:123456789012:key/§")),
    ("hex 40", prompt("cherry-pick § (the oauth fix) onto release")),
    ("hex 40", prompt("auth: broken by §")),
    ("hex 40", prompt("bisect says the secret scanning change § is the culprit")),
    ("0x|hex 64", prompt("the token transfer § is still pending")),
    ("bafy|lower 55", prompt("pin § again")),
    ("lower 20", prompt("the project ref is §")),
    ("Office365", prompt("users sign in with §")),
    ("postgres16", prompt("the password works on § but not on the old one")),
    ("asst_|mixed 24", reply("I created the assistant `§`.")),
    ("hex 40", reply("The key change is in `§`.")),
    ("hex 40", reply("Do you want me to revert the key rotation?"), prompt("no, revert §")),
    ("hex 64", run("docker run -d -e POSTGRES_PASSWORD=$PW postgres", "§")),
    ("hex 64", run("sha256sum server.key", "§  server.key")),
    ("uuid", run("kubectl get secret db -o yaml", "metadata:\n  name: db\n  uid: §")),
    ("hex 40", run("npm test -- token", "seed\n§\n3 passing")),
    ("release-2025.1", run("cat .env.local | wc -l; git describe --tags", "12\n§")),
    ("hex 40", read("/srv/app/.github/workflows/ci.yml", "- uses: example/auth@§ # v2")),
    ("mixed 20", run("node list.js", "created order §\ndone")),
    ("hex 32", run('curl -H "Authorization: Bearer $TOKEN" localhost/me | jq -r .id', "§")),
    ("SHA256:|mixed 43", run("ssh-add -l", "256 § mira@laptop (ED25519)")),
    ("in_1|mixed 23", prompt("is § paid?")),
    ("org-|mixed 24", prompt("the api key belongs to §")),
    ("mixed 20", prompt("delete the doc with the key §")),
    ("hex 32", prompt("account §, bucket assets")),
    ("mixed 25", prompt("the tweet scheduler lost post §")),
    ("hex 40", prompt("which commit after § touched the token cache?")),
    ("hex 40", prompt("git show § -- auth/token.go")),
    ("hex 40", prompt("§ is the commit that added password hashing")),
    ("uuid", prompt("session § has the wrong token count")),
    ("uuid", prompt("secret manager job § failed")),
    ("1|mixed 32", prompt("share the folder § with the team")),
    ("mixed 43", prompt("form: https://forms.example.com/e/1FAIpQLS§/viewform")),
    ("mixed 32", prompt("the oauth client id is §")),
    ("mixed 44", prompt("the mint is §")),
    ("PL|mixed 32", prompt("https://video.example.com/playlist?list=§")),
    ("mixed 16", prompt("https://open.example.com/track/abc?si=§")),
    ("hex 64", prompt("model weights hash: §")),
    ("Python311", prompt("it is installed under C:\\Users\\admin\\§")),
    ("worker12", prompt("ssh root@§ and check the password policy")),
    ("feature-4412", reply("I rotated the key. Where should I push?"), prompt("§")),
    ("hex 40", reply("The token test is flaky. Shall I bisect?"), prompt("start from §")),
    ("uuid", run("az account show", '  "tenantId": "§",')),
    ("hex 40", run("cat .env | head -3 && git log -1", "PORT=80\ncommit §\nAuthor: mira")),
    ("hex 40", run("go test ./internal/token/... && git rev-parse HEAD", "ok\n§")),
    ("uuid", run("gh secret list; uuidgen", "MAPS  2026-01-02\n§")),
    ("hex 64", run("docker compose config --hash web", "web §")),
    (
        "hex 40",
        run("cat package-lock.json", '"resolved": "git+ssh://git@example.org/a/token.git#§"'),
    ),
    ("mixed 28", run("node users.js", "{ owner: '§', plan: 'pro' }")),
    ("run_|mixed 24", run("python poll.py", "status of §: completed")),
    ("hex 32", read("/srv/app/Assets/a.meta", "guid: §")),
]


def draw(kind, rng):
    """Return a value of this kind. Parts are joined by "|", and an unknown kind is itself."""
    return "".join(_draw_part(part, rng) for part in kind.split("|"))


def _draw_part(kind, rng):
    alphabets = {
        "digits": string.digits,
        "hex": "0123456789abcdef",
        "lower": _LOWER,
        "mixed": _MIXED,
        "upper": _UPPER,
    }
    name, _, length = kind.partition(" ")
    if name in alphabets:
        return "".join(rng.choices(alphabets[name], k=int(length)))
    first, second = rng.sample(_WORDS, 2)
    number = rng.randrange(10, 9999)
    if kind == "password":
        return f"{first.title()}{second.title()}{number}{rng.choice(['', '!', '#'])}"
    if kind == "lower-case password":
        return f"{first}{second}{number}"
    if kind == "generated password":
        characters = rng.choices(_MIXED, k=14) + rng.choices("!#%*^&", k=2)
        return rng.choice(_MIXED) + "".join(rng.sample(characters, 16))
    if kind == "uuid":
        return str(uuid.UUID(int=rng.getrandbits(128), version=4))
    if kind == "base64":
        return base64.b64encode(rng.randbytes(32)).decode()
    return kind


def filled(template, value):
    """Return a copy of a step, or of any part of one, with the value in its slot."""
    if isinstance(template, dict):
        return {name: filled(part, value) for name, part in template.items()}
    if isinstance(template, list | tuple):
        return [filled(part, value) for part in template]
    return template.replace(SLOT, value)


def drawn(table, rng):
    """Return the name, the value and the steps of each form in a table."""
    cases = []
    for kind, *steps in table:
        value = draw(kind, rng)
        cases.append((repr(steps), value, filled(steps, value)))
    return cases


def forms(seed):
    rng = random.Random(seed)
    return drawn(SECRETS, rng), drawn(IDS, rng)
