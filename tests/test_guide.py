"""The guide's examples, run on the invented history that they show."""

import json
import os
import re
import shlex
import shutil
from pathlib import Path

import pytest

from tests.archive.machines import Machine
from tests.support import START

GUIDE = Path(__file__).parents[1] / "docs" / "guide.md"
FAILURE = "psycopg.OperationalError: connection refused, port 5432"
TEST_LOG = f"test_cart.py ........\ntest_orders.py F\nE   {FAILURE}\n1 failed, 8 passed\n"


def start(home, handle, project, days=0):
    return home.session(project, name=f"{handle}-0d5a-4f6e-9b3c-2a8d41f07e55", days=days)


def commit(session, hash, subject):
    session.run(f'git commit -am "{subject}"', f"[main {hash}] {subject}\n 1 file changed")


def write_sessions(home):
    s = start(home, "b82f6a40", "shop")
    s.user("Do we still need Redis? It only holds the mail queue.")
    s.claude("No. We can drop Redis: Postgres can be the queue, and then a restart loses no mail.")
    s.edit("queue.py", "redis.blpop('mail')", "db.claim_next('mail')")
    commit(s, "4e1d7a3", "Move the mail queue to Postgres")
    s.claude("The queue is now a table, and all 500 test mails arrived.")
    s.title("Replace the mail queue")

    s = start(home, "c7194fe2", "billing", days=0.05)
    s.user("The invoice tests fail one run in five.")
    s.run("pytest", f"Exit code 1\n{FAILURE}", error=True)
    s.claude("The tests start before Postgres is ready, so I will wait for its health check.")
    s.edit("compose.yaml", "condition: service_started", "condition: service_healthy")
    s.run("pytest", "12 passed")
    s.user("[Request interrupted by user]")
    s.user("No! Use pnpm instead of npm.")
    commit(s, "71c0b9e", "Wait for Postgres before the tests")
    s.claude("Done, with pnpm.")
    s.title("Fix the flaky invoice tests")

    s = start(home, "5e9d03c1", "shop", days=1)
    s.user("Round the cart's total to whole cents")
    s.edit("cart.py", "return raw", "return round(raw, 2)")
    commit(s, "9fceb02", "Round totals to cents")
    s.run('gh pr create --title "Round the total"', "https://github.com/ada/shop/pull/37")
    s.claude("The pull request is open.")
    s.user("lint is failing")
    s.run("sed -i 's/raw/subtotal/' cart.py", "")

    s = start(home, "5b7e20c4", "billing", days=-20)
    s.user("Mail is down. We have SMTP_PASSWORD=Zq7vLp2x9Km4")
    s.claude("The port was wrong.")


def write_memory(home):
    listed = home.memory(
        "deploy", "Run make deploy.", project="shop", description="How to deploy the shop"
    )
    unlisted = home.memory(
        "use-pnpm", "Never npm.", project="shop", type="feedback", description="Use pnpm"
    )
    index = home.memory_file("MEMORY.md", "- [Deploy](deploy.md)\n", "shop")
    for path in (listed, unlisted, index):
        os.utime(path, (START.timestamp(),) * 2)


def name_machine(home, name):
    home.write(".klodmem/machine.json", json.dumps({"format": 1, "machine": name}))


@pytest.fixture
def history(home, tmp_path):
    name_machine(home, "laptop-3f9a")
    write_sessions(home)
    write_memory(home)
    deleted = start(home, "e3b04d17", "shop", days=-3)
    deleted.user("Plan the checkout redesign")
    deleted.claude("Three steps: address, payment, review.")
    deleted.title("Checkout redesign")
    home.ask()
    deleted.path.unlink()

    desktop = Machine(tmp_path / "desktop")
    name_machine(desktop, "desktop-81c2")
    s = start(desktop, "a61f0c55", "blog", days=-1)
    s.claude("The feed was invalid because its dates had no time zone.")
    s.title("Repair the feed")
    desktop.join()
    shutil.copytree(desktop.archive, home.path / "Sync" / "klodmem")


def examples():
    """Yield each command of the guide, with the output that it shows."""
    for block in re.findall(r"(?s)```console\n(.*?)```", GUIDE.read_text(encoding="utf-8")):
        for example in re.split(r"(?m)^\$ ", block)[1:]:
            command, _, output = example.partition("\n")
            yield command, output


def comparable(text):
    """Leave out what depends on the system, the clock or chance."""
    text = re.sub(r"(?<=wrote on )\S+|\d\d:\d\d|(?<=--undo )\w+", "_", text.replace("\\", "/"))
    return " ".join(text.split())


def test_each_example_prints_what_the_guide_shows(home, cli, history):
    commands = list(examples())
    assert len(commands) > 12
    for command, shown in commands:
        piped, _, own = command.rpartition("| ")
        arguments = shlex.split(own)[1:]
        printed = cli(*arguments, stdin=TEST_LOG if piped else "", status=(0, 1))
        printed = printed.replace(str(home.path), "~")
        if os.name == "nt" and "resume" in arguments:
            continue  # The command is quoted for PowerShell there.
        # A line with only … stands for any lines.
        parts = [re.escape(comparable(part)) for part in re.split(r"(?m)^…$", shown)]
        assert re.fullmatch(".*".join(parts), comparable(printed)), f"$ {command}\n{printed}"
