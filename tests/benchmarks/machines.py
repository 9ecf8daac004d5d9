"""Machines that share an archive. Each is a scratch home, and CLAUDE_FOLDER is only read.

python -m tests.benchmarks.machines syncthing CLAUDE_FOLDER   two, through the real Syncthing
python -m tests.benchmarks.machines idle CLAUDE_FOLDER        an idle server among ten, and alone
"""

import gzip
import random
import shutil
import socket
import statistics
import subprocess
import sys
import tempfile
import time
import uuid
from contextlib import ExitStack
from pathlib import Path
from xml.etree import ElementTree

from tests.benchmarks.measuring import (
    append_prompt,
    cpu_seconds,
    environment,
    heading,
    report,
    resident_megabytes,
    run,
    wait_until,
)
from tests.client import KLODMEM, Client

# With these, Syncthing talks to nothing but its peer on loopback.
OFFLINE = {
    "globalAnnounceEnabled": "false",
    "localAnnounceEnabled": "false",
    "relaysEnabled": "false",
    "natEnabled": "false",
    "stunKeepaliveStartS": "0",
    "urAccepted": "-1",
    "crashReportingEnabled": "false",
    "autoUpgradeIntervalH": "0",
    "startBrowser": "false",
    "reconnectionIntervalS": "5",
}
IDLE_SECONDS = 300  # long enough for several of the server's looks at all files


class Peer:
    """A home with its own Syncthing."""

    def __init__(self, home, transcripts):
        self.home = home
        self.env = environment(home)
        self.folder = home / "Sync"
        self.folder.mkdir()
        for path, relative in transcripts:
            (home / ".claude" / relative).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(path, home / ".claude" / relative)
        self.transcript = home / ".claude/projects/-code-app" / f"{uuid.uuid4()}.jsonl"
        self.transcript.parent.mkdir(parents=True)

        self._home_flag = f"--home={home / 'syncthing'}"
        run(["syncthing", "generate", "--no-default-folder", self._home_flag], self.env)
        self._config = ElementTree.parse(home / "syncthing/config.xml")
        self.id = self._config.find("device").get("id")
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.address = f"tcp://127.0.0.1:{free.getsockname()[1]}"

    def pair_with(self, other):
        root = self._config.getroot()
        root.find("gui").set("enabled", "false")
        for name, value in (OFFLINE | {"listenAddress": self.address}).items():
            root.find(f"options/{name}").text = value
        device = ElementTree.SubElement(root, "device", id=other.id)
        ElementTree.SubElement(device, "address").text = other.address
        watching = {"fsWatcherEnabled": "true", "fsWatcherDelayS": "1"}
        folder = ElementTree.SubElement(root, "folder", watching, id="k", path=str(self.folder))
        for peer in (self, other):
            ElementTree.SubElement(folder, "device", id=peer.id)
        self._config.write(self.home / "syncthing/config.xml")

    def start(self):
        flags = ["--no-browser", "--no-restart", "--no-upgrade", self._home_flag]
        with open(self.home / "syncthing.log", "a") as log:
            self._process = subprocess.Popen(["syncthing", *flags], env=self.env, stdout=log)

    def stop(self):
        self._process.terminate()
        self._process.wait()

    def klodmem(self, *arguments):
        run([*KLODMEM, *arguments], self.env)

    def names(self):
        files = filter(Path.is_file, self.folder.rglob("*"))
        return {str(path.relative_to(self.folder)) for path in files}

    def holds(self, word):
        for path in self.folder.rglob("*.gz"):
            if word.encode() in gzip.decompress(path.read_bytes()):
                return True
        return False


def finds(server, word):
    return not server.history(word, exact=True).startswith("Nothing")


def new_word():
    return f"fresh{random.randrange(10**9)}"


def measure_delays(writer, reader, server):
    """Return the seconds from each prompt to its hit, and from its file's arrival to that hit."""
    whole = []
    after_arrival = []
    for _ in range(12):
        word = new_word()
        append_prompt(writer.transcript, word)
        whole.append(wait_until(lambda word=word: finds(server, word)))
        found_at = time.time()
        arrived = reader.folder.glob(f"*/sessions/{writer.transcript.stem}*/*.gz")
        after_arrival.append(found_at - max(path.stat().st_ctime for path in arrived))
        time.sleep(random.uniform(1, 3))
    return whole, after_arrival


def through_syncthing(claude, scratch):
    files = [(path, path.relative_to(claude)) for path in sorted(claude.rglob("*.*"))]
    files = [(path, relative) for path, relative in files if path.is_file()]
    desktop, laptop = Peer(scratch / "desktop", files), Peer(scratch / "laptop", [])

    def settle():
        wait_until(lambda: time.sleep(3) or desktop.names() == laptop.names())

    heading("Through Syncthing")
    with ExitStack() as stack:
        for peer, other in ((desktop, laptop), (laptop, desktop)):
            peer.klodmem("archive", "folder", peer.folder)
            peer.pair_with(other)
            peer.start()
            stack.callback(peer.stop)
        here, there = (stack.enter_context(Client(env=peer.env)) for peer in (desktop, laptop))
        settle()
        wait_until(lambda: "Still indexing" not in there.history("ready"))
        whole, after_arrival = measure_delays(desktop, laptop, there)
        report("From a prompt to its hit on the other machine, median", statistics.median(whole))
        report("The same, slowest", max(whole))
        report("From the file's arrival to the hit, median", statistics.median(after_arrival))
        report("The same, slowest", max(after_arrival))

        # While they are apart, both write, and the laptop forgets what the desktop still has.
        forgotten, ours, theirs = new_word(), new_word(), new_word()
        append_prompt(desktop.transcript, forgotten)
        wait_until(lambda: finds(there, forgotten))
        laptop.stop()
        laptop.klodmem("forget", "--matching", forgotten, "--yes")
        append_prompt(desktop.transcript, ours)
        append_prompt(laptop.transcript, theirs)
        time.sleep(5)
        laptop.start()
        wait_until(lambda: finds(here, theirs) and finds(there, ours))
        wait_until(lambda: not (finds(here, forgotten) or finds(there, forgotten)))
        time.sleep(15)
        settle()
    for peer in (desktop, laptop):
        assert not peer.holds(forgotten)
        conflicts = [name for name in peer.names() if "sync-conflict" in name]
        report(f"Conflict files on the {peer.home.name}", len(conflicts), unit="")
        report("Files in all", len(peer.names()), unit="")


def while_idle(claude, scratch):
    """The other nine machines have a copy each of the same history."""
    alone, among = (environment(scratch / name, claude) for name in ("alone", "among"))
    for env in (alone, among):
        run([*KLODMEM, "archive", "folder", f"{env['HOME']}/Sync"], env)
    (own,) = (scratch / "among/Sync").iterdir()
    for number in range(9):
        shutil.copytree(own, own.with_name(f"other-{number:04}"))
    run([*KLODMEM, "index"], among)

    with Client(env=among) as first, Client(env=alone) as second:
        servers = first.process.pid, second.process.pid
        for server in (first, second):
            server.history("ready")
        time.sleep(20)
        before = [cpu_seconds(pid) for pid in servers]
        time.sleep(IDLE_SECONDS)
        used = [cpu_seconds(pid) - start for pid, start in zip(servers, before, strict=True)]
        heading("An idle server among ten machines; alone")
        report("Share of a core", *(100 * seconds / IDLE_SECONDS for seconds in used), "%")
        report("Memory", *map(resident_megabytes, servers), "MB")


if __name__ == "__main__":
    measure = {"syncthing": through_syncthing, "idle": while_idle}[sys.argv[1]]
    with tempfile.TemporaryDirectory() as folder:
        measure(Path(sys.argv[2]).resolve(), Path(folder))
