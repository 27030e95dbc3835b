"""Which values are secrets, and the files that they are read from."""

import json
import os

import pytest

from ralphterm.git.checkout import Checkout
from ralphterm.git.command import Git
from ralphterm.secrets import Secrets, StreamRedactor, unredacted
from ralphterm.workspace.env_files import env_files, read_env_file
from ralphterm.workspace.known_secrets import find_secrets

VALUE = "twelve-chars"
HEX = "3f2b8c1a9d4e4f6ab7c81a2b3c4d5e6f"
KEY_LINES = ["-----BEGIN PRIVATE KEY-----", "MIIEvQIBADANBgkqhkiG9w0", "BAQEFAASCBKcwggSjAgEAAo"]


def values(variables):
    return {value for _, value in Secrets(variables).variables}


def test_which_names_hold_a_secret():
    secret = [
        "OPENAI_API_KEY",
        "GH_TOKEN",
        "PGPASSWORD",
        "aws_secret_access_key",
        "SECRET_KEY_BASE",
        "APIKEY",
        "DB_PASS",
        "MYSQL_PWD",
        "GH_PAT",
        "PASS",
        "PAT",
        "GH_PAT_2",
        "DB_PASS_PROD",
        "SSHPASS",
        "dbPass",
        "ADMIN_PW",
    ]
    harmless = [
        "KEYBOARD_LAYOUT",
        "TOKENIZERS_CACHE",
        "SSH_KEY_PATH",
        "GIT_CONFIG_KEY_0",
        "HOME",
        "PWD",
        "OLDPWD",
        "PATH",
        "BYPASS",
        "PROXY_BYPASS",
        "COMPAT",
        "GIT_ASKPASS",
        "PASS_THROUGH",
        "PATTERN",
        "PASSENGER_ENV",
        "KEY_VAULT_NAME",
        "TOKEN_HOST",
    ]
    secrets = Secrets(dict.fromkeys(secret + harmless, VALUE) | {"SHORT_KEY": "eleven-char"})
    assert list(secrets.counts(b"twelve-chars eleven-char")) == secret


@pytest.mark.parametrize(
    ("value", "passwords"),
    [
        (f"postgres://app:{VALUE}@db:5432/app?mail=a@b", {VALUE}),
        (f"redis://:{VALUE}@cache", {VALUE}),
        (f"smtp://me@example.com:{VALUE}@mail", {VALUE}),
        ("amqp://app:at%40and%2Fslash@mq", {"at%40and%2Fslash", "at@and/slash"}),
        ("mysql://app:has@an-at-sign@db/app", {"has@an-at-sign"}),
        ("mysql://app:has/a#slash-in@db/app", {"has/a#slash-in"}),
        (f"http://a:{VALUE}@one/,http://b:{VALUE}2@two/", {VALUE, f"{VALUE}2"}),
        (f"jdbc:postgresql://db/app?user=app&password={VALUE}&ssl=true", {VALUE}),
        (f"Server=db;User Id=app;Password={VALUE};", {VALUE}),
        (f"app:{VALUE}@tcp(db:3306)/app", {VALUE}),
        ("https://ghp_0123456789abcdef@example.com/repo", {"ghp_0123456789abcdef"}),
        ("postgres://app:short@a-long-host-name/app", set()),
        ("postgres://app:${DATABASE_PASSWORD}@db/app", set()),
        ("https://example.com:8443/packages/all/@scope/name", set()),
        ("ssh://git@example.com:2222/a-long-repository", set()),
    ],
)
def test_the_password_in_a_url_is_secret_under_any_name(value, passwords):
    assert values({"SERVICE": value}) == passwords


def test_a_path_or_a_plain_url_is_no_secret_under_any_name(tmp_path):
    hook = "https://example.com/services/T0/a1b2c3d4e5f6g7h8i9"
    variables = {
        "GOOGLE_APPLICATION_CREDENTIALS": "./keys/account.json",
        "INIT_PWD": str(tmp_path),
        "PROXY_PASS": "http://backend:8080/api",
        "SECRET_HOOK_URL": hook,
    }
    assert values(variables) == {hook}


@pytest.mark.parametrize(
    "line",
    [
        "DB_PASSWORD={}",
        "export DB_PASSWORD='{}'",
        "  DB_PASSWORD: {}",
        'DB_PASSWORD = "{}"',
        '{{"DB_PASSWORD": "{}"}}',
        json.dumps('DB_PASSWORD="{}"'),
    ],
)
def test_a_short_value_is_secret_after_its_name(line):
    secrets = Secrets({"DB_PASSWORD": "Hunter2!x9"})
    text, redacted = line.format("Hunter2!x9"), line.format("[redacted:DB_PASSWORD]")
    stream = StreamRedactor(secrets)

    assert secrets.counts(text.encode()) == {"DB_PASSWORD": 1}
    assert secrets.redact(text) == redacted and unredacted(redacted, [text]) == text
    assert b"".join(stream.feed(bytes([byte])) for byte in f"{text}\n".encode()) == f"{redacted}\n".encode()
    assert secrets.redact("Hunter2!x9 alone") == "Hunter2!x9 alone"


@pytest.mark.parametrize(
    "line",
    [
        "DB_PASSWORD=sunshine",
        "DB_PASSWORD=xkqjfmzp",
        "SMTP_PASS=Admin2024!",
        "DB_PASS_PROD=Hunter2!x9",
        "API_KEY=a8f3k2m9",
        "DATABASE_URL=postgres://app:s3cr3tPw9@db.example.invalid/app",
        "DATABASE_URL=postgres://postgres:s3cr3tPw9@localhost/app",
        "CONNECTION=Server=db;User Id=app;Password=s3cr3tPw9;",
        "ALERTS=https://hooks.example.invalid/services/T0000AAAA/B0000BBBB/abcd1234efgh5678ijkl9012",
        "ALERTS=https://hooks.example.invalid/services/T0000AAAA/B0000BBBB/abcdEfghIjklmNopqrStuvwx",
        "DEPLOY_HOOK=https://example.invalid/0a1b2c3d-0a1b-4c3d-8a1b-0a1b2c3d4e5f",
        "SENTRY_DSN=https://0123456789abcdef0123456789abcdef@o1.example.invalid/42",
        f"RPC_URL=wss://example.invalid/v3/{HEX}",
        f"BOT_TOKEN_URL=https://example.invalid/bot12:{HEX}/send",
        f"FILES=https://example.invalid/a?v=1&sig={HEX}",
        f"ALERTS=https://example.invalid/api/webhooks/12/{HEX}",
        f"NOT_PUBLIC_DSN=https://{HEX}@example.invalid/42",
        f"VITE_API_KEY={HEX}",
        f"VITE_API=https://app:{HEX}@example.invalid",
        f"PUBLIC_API=https://example.invalid?token={HEX}",
        "PUBLIC_REPO=https://ghp_0123456789abcdef@example.invalid/repo",
        "SECRET_KEY=django-insecure-zq8#k2-v9x!m4w7r1t6y3u0p5&h(c)e@b+n=s_d^f*g$j%l1a2",
        "DB_PASSWORD=stranger_password",
        "DB_PASSWORD=test-the-purple-walrus",
        "DB_PASSWORD=not-a-real-walrus",
        "MAPS=https://example.invalid/tiles?key=a1B2c3D4e5F6g7H8i9",
        "DB_PASSWORD=correct-horse-battery",
        "JWT_SECRET=your-dog-ate-my-homework",
        "JWT_SECRET=your-secret-key-8f3a9c",
        "ADMIN_PASSWORD=super-secret-admin-password",
        "SECRET_CACHE_KEY=customer_region",
        "ENCRYPTION_KEY=correct_horse_battery",
        "STRIPE_KEY=customer_region",
        "CACHE_KEY=a8f3k2m9x7q1w5e4",
    ],
)
def test_a_line_that_must_not_be_copied(line):
    name, _, value = line.partition("=")
    secrets = Secrets({name: value})
    assert secrets.counts(line.encode()) and value not in secrets.redact(line)


@pytest.mark.parametrize(
    "lines",
    [
        "DB_PASSWORD=postgres MYSQL_ROOT_PASSWORD=rootpassword S3_SECRET_KEY=minioadmin",
        "DB_PASSWORD=password123 ADMIN_PASS=123456 SECRET_KEY=development KEYCLOAK_PASSWORD=keycloak",
        "DB_USER=bookshop DB_PASSWORD=bookshop TEST_DB_PASSWORD=bookshop_pw",
        "DATABASE_URL=postgres://postgres:postgres@localhost BROKER=amqp://guest:guest@mq",
        "DATABASE_URL=postgres://bookshop:bookshop@db/shop POSTGRES_PASSWORD=bookshop",
        "MAX_TOKENS=128000 TOKEN_TTL=604800 PASSWORD_HASHER=argon2id REQUIRE_TOKEN=disabled",
        "DB_PASSWORD=${OTHER} TLS_KEY=tls.pem",
        "PARTITION_KEY=customer_region SORT_KEY=createdAt ROUTING_KEY=orders.created",
        "JWT_SECRET=your-secret-key STRIPE_KEY=YOUR_STRIPE_KEY_HERE OPENAI_API_KEY=sk-xxxxxxxxxxxxxxxx",
        "JWT_SECRET=change-me-in-production GH_TOKEN=<personal-access-token> SECRET_KEY=dev-secret-key",
        "DATABASE_URL=postgres://app:your_password_here@db/app",
        "DB_PASSWORD=django MYSQL_PASSWORD=laravel WP_DB_PASSWORD=wordpress",
        "DB_PASSWORD=s3cret REDIS_PASSWORD=p@ssw0rd ADMIN_PASSWORD=Passw0rd123",
        "SECRET_KEY=django-insecure-change-me",
        "SECRET_KEY=test-secret-key",
        "NEXTAUTH_SECRET=not-a-real-secret",
        "POSTGRES_USER=myapp POSTGRES_PASSWORD=myapp_password",
        "DATABASE_URL=postgres://bookshop:bookshop_password@localhost/shop",
        "ASSETS=https://example.invalid/my-project-2024-assets/QuarterlyReport2024.pdf",
        "WEBHOOK_URL=http://localhost:3000/api/webhooks/payment-events-handler",
        "ISSUER=https://example.invalid/0a1b2c3d-0a1b-4c3d-8a1b-0a1b2c3d4e5f/v2.0",
        "BUILD=https://example.invalid/me/app/commit/0123456789abcdef0123456789abcdef01234567",
    ],
)
def test_placeholders_settings_and_usual_development_values_are_no_secrets(lines):
    assert values([tuple(line.split("=", 1)) for line in lines.split()]) == set()


@pytest.mark.parametrize(
    "line",
    [
        *(
            f"{prefix}_SENTRY_DSN=https://{HEX}@o1.example.invalid/42"
            for prefix in ("NEXT_PUBLIC", "VITE", "PUBLIC", "REACT_APP", "EXPO_PUBLIC")
        ),
        f"IMAGES=https://cdn.example.invalid/assets/{HEX}/",
        f"SCRIPT=https://cdn.example.invalid/react-hook-form/index.js?v={HEX}",
        f"LIST=https://example.invalid/items?key=name&id={HEX}",
        "GRAPHQL=https://example.invalid/v2/clx9k2m4p0001ab12cd34ef56/master",
        "FORM_URL=https://example.invalid/forms/d/e/1FAIpQLSd3kfj39dkKDJ3kdj/viewform",
        f"TOKEN_ISSUER=https://example.invalid/{HEX}",
        f"NPM_CONFIG_REGISTRY=https://example.invalid/org/{HEX}/npm/",
    ],
)
def test_a_public_url_with_an_id_is_no_secret(line):
    assert values([tuple(line.split("=", 1))]) == set()


@pytest.mark.parametrize("size", [1, 2, 100])
@pytest.mark.parametrize(
    ("after", "is_secret"),
    [
        *((after, False) for after in ('_env("A")', "2", "()", '["A"]', ".password", "-old")),
        *((after, True) for after in ("", "\n", ".", ". Next", ";", " # mine", "\\n")),
    ],
)
def test_a_short_value_is_secret_only_where_it_ends(after, is_secret, size):
    secrets = Secrets({"DB_PASSWORD": "vault42x"})
    data = f"DB_PASSWORD = vault42x{after}".encode()
    expected = data.replace(b"vault42x", b"[redacted:DB_PASSWORD]") if is_secret else data
    stream = StreamRedactor(secrets)
    pieces = [stream.feed(data[start : start + size]) for start in range(0, len(data), size)]

    assert bool(secrets.counts(data)) == is_secret
    assert secrets.redact_bytes(data) == secrets.redact(data.decode()).encode() == expected
    assert b"".join(pieces) + stream.feed(b"", last=True) == expected


def test_a_short_value_that_is_committed_under_another_name_is_no_secret(project):
    project.commit({"compose.yml": "POSTGRES_PASSWORD: s3cr3tPw9\n"})
    env = {"DB_PASSWORD": "s3cr3tPw9", "DB_URL": "db://app:s3cr3tPw9@db", "SMTP_PASS": "Hunter2!x9"}
    secrets = find_secrets(Checkout.around(project.root, project.env), project.env | env)
    assert [name for name, _ in secrets.variables] == ["SMTP_PASS"]


def test_a_secret_is_known_when_it_is_encoded_or_indented():
    secrets = Secrets({"DB_PASS": 'a "quoted"/word', "TLS_KEY": "\n".join(KEY_LINES)})
    for form in (json.dumps('a "quoted"/word'), "a%20%22quoted%22%2Fword", "\r\n    ".join(KEY_LINES)):
        assert secrets.counts(form.encode()) and not secrets.counts(secrets.redact(form).encode())
    assert not secrets.counts(KEY_LINES[0].encode())


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (f"export A_KEY={VALUE} # a comment\n".encode(), {VALUE}),
        (f"A_KEY = '{VALUE} # in'\r\nB_KEY=\"{VALUE}\"\r\n".encode(), {VALUE, f"{VALUE} # in"}),
        (f"A_KEY={VALUE}".encode("utf-8-sig"), {VALUE}),
        (f"A_KEY={VALUE}\r\n".encode("utf-16"), {VALUE}),
        (f"# café\nA_KEY={VALUE}".encode("latin-1"), {VALUE}),
        ('A_KEY="{}"\r\n'.format("\r\n".join(KEY_LINES)).encode(), {"\n".join(KEY_LINES)}),
        ('A_KEY="{}"'.format("\\n".join(KEY_LINES)).encode(), {"\n".join(KEY_LINES)}),
        (f"A_KEY={VALUE}\nA_KEY={VALUE}2\n# A_KEY={VALUE}3".encode(), {VALUE, f"{VALUE}2", f"{VALUE}3"}),
        (f'A_KEY="{VALUE}\nB_KEY: {VALUE}2\n'.encode(), {VALUE, f"{VALUE}2"}),
        (f"WORD={VALUE}\nURL=db://app:${{WORD}}@db\nA_KEY=${{FROM_THE_SHELL}}".encode(), {VALUE}),
        (b"# The key: ask the team for one\nA_KEY=\nB_KEY\n", set()),
    ],
)
def test_env_files_are_read_as_people_write_them(tmp_path, content, expected):
    (tmp_path / ".env").write_bytes(content)
    assert values(read_env_file(tmp_path / ".env")) == expected


def test_which_files_are_read(project):
    read = [".env", ".env.local", ".envrc", "web/.env", "prod.env", "local/deep/.env.test", "listed/.env"]
    others = [".env.example", "node_modules/x/.env", "new/.env", "notes.txt"]
    rules = "/.env*\n/web/.env\nprod.env\nlocal/\nnode_modules/\nnotes.txt\n"
    project.commit({".gitignore": rules, "web/a": "", "tracked/.env": ""})
    project.write(dict.fromkeys(read + others, ""))
    os.mkfifo(project.root / ".env.pipe")
    found = env_files(Checkout.around(project.root, project.env), ["listed"])
    assert sorted(found) == sorted(project.root / name for name in read)


def test_the_files_of_submodules_and_workspaces_are_read(project):
    project.commit({".gitignore": ".env\n"})
    project.cli("workspace", "create", "side")
    project.git("-c", "protocol.file.allow=always", "submodule", "add", str(project.clone()), "lib")
    project.write({"lib/.env": f"A_KEY={VALUE}", ".ralphterm/workspaces/side/.env": f"B_KEY={VALUE}2"})
    secrets = find_secrets(Checkout.around(project.root, project.env), project.env)
    assert secrets.variables == [("A_KEY", VALUE), ("B_KEY", f"{VALUE}2")]


def test_committed_values_are_looked_up_in_one_call_that_does_not_show_them(project, monkeypatch):
    env = {
        "A_KEY": VALUE,
        "B_KEY": f"{VALUE}-longer",
        "C_KEY": "only-staged-here",
        "D_KEY": "\n".join(KEY_LINES),
    }
    project.commit({"binary": f"\0{VALUE}", "one": "\n".join(KEY_LINES[:2]), "two": KEY_LINES[2]})
    project.write({"staged": env["C_KEY"]})
    project.git("add", "staged")
    commands, start = [], Git.start
    monkeypatch.setattr(
        Git, "start", lambda git, *words, **options: commands.append(words) or start(git, *words, **options)
    )
    secrets = find_secrets(Checkout.around(project.root, project.env), project.env | env)

    assert [name for name, _ in secrets.variables] == ["B_KEY", "C_KEY", "D_KEY"]
    assert [words[0] for words in commands].count("grep") == 1 and VALUE not in str(commands)


def test_text_that_was_cut_inside_a_surrogate_pair_is_redacted():
    secrets = Secrets({"API_TOKEN": "a-dümmy-value-of-a-token"})
    assert secrets.redact("a-dümmy-value-of-a-token \ud83d") == "[redacted:API_TOKEN] \ud83d"
