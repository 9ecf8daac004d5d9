"""Model-written forms in which people paste a secret with its name, or in its usual place."""

import base64
import json
import re
import string
from collections.abc import Callable
from typing import NamedTuple
from urllib.parse import quote
from xml.sax.saxutils import escape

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
    "miscellaneous": [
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
