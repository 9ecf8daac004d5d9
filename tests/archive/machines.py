"""Several homes that share an archive, and a sync tool with all the faults of real ones."""

import os
from contextlib import contextmanager, suppress
from pathlib import Path
from unittest.mock import patch

from tests.commands import Commands
from tests.support import Home


class Machine(Home):
    """A home whose commands and searches run with it as the home folder."""

    def __init__(self, path, archive=None):
        super().__init__(path)
        path.mkdir(exist_ok=True)
        self.local_archive = self.archive
        self.archive = archive or path / "Sync" / "klodmem"

    @contextmanager
    def active(self):
        with patch.dict(os.environ, HOME=str(self.path), USERPROFILE=str(self.path)):
            yield

    def cli(self, *arguments, **options):
        with self.active():
            return Commands()(*arguments, **options)

    def ask(self, *arguments, **options):
        with self.active():
            return super().ask(*arguments, **options)

    def reply(self, *arguments, **options):
        with self.active():
            return super().reply(*arguments, **options)

    def join(self):
        """Start sharing the archive, and return what the command said."""
        said = self.cli("archive", "folder", self.archive)
        with self.active():
            self.name = Commands().json("archive", "folder")["machine"]
        return said

    def files(self):
        """Return the content of each file in its copy of the archive, by its relative path."""
        paths = filter(Path.is_file, self.archive.rglob("*"))
        return {path.relative_to(self.archive): path.read_bytes() for path in paths}


class Sync:
    """Carries files between machines: late, in any order, in halves, and back from the dead."""

    def __init__(self, machines, rng):
        self.machines = machines
        self.rng = rng
        self.latest = {}  # each file as it last changed anywhere; None if it was deleted
        self.ever = {}
        self.known = {machine: {} for machine in machines}  # what it last saw on each machine

    def notice_changes(self, machine):
        """Take over what has changed on a machine, and return those paths."""
        files = machine.files()
        known = self.known[machine]
        changed = [path for path in {*files, *known} if files.get(path) != known.get(path)]
        for path in changed:
            self.latest[path] = files.get(path)
            if path in files:
                assert self.ever.setdefault(path, files[path]) == files[path], "a conflict"
        self.known[machine] = files
        return changed

    def pending(self, machine):
        known = self.known[machine]
        return sorted(path for path, data in self.latest.items() if known.get(path) != data)

    def put(self, machine, path, data):
        target = machine.archive / path
        if data is None:
            target.unlink()
            del self.known[machine][path]
            with suppress(OSError):
                target.parent.rmdir()
        else:
            machine.write(target, data)
            self.known[machine][path] = data

    def deliver_some(self, machine):
        for path in self.pending(machine):
            data = self.latest[path]
            chance = self.rng.random()
            if chance < 0.15 and data and path not in self.known[machine]:
                self.put(machine, path, data[: self.rng.randrange(len(data))])
            elif chance < 0.6:
                self.put(machine, path, data)

    def revive(self):
        deleted = sorted(path for path, data in self.latest.items() if data is None)
        for path in self.rng.sample(deleted, min(len(deleted), 3)):
            self.latest[path] = self.ever[path]

    def make_conflict_copy(self):
        segments = sorted(path for path in self.ever if path.suffix == ".gz")
        for path in self.rng.sample(segments, min(len(segments), 1)):
            copy = path.with_suffix(".sync-conflict-20260303-120000-ABCDEFG.gz")
            self.latest[copy] = self.ever[copy] = self.ever[path]

    def settle(self):
        """Deliver everything and let each machine look, until none changes anything."""
        for _ in range(6):
            changed = []
            for machine in self.machines:
                changed += self.notice_changes(machine)
            for machine in self.machines:
                for path in self.pending(machine):
                    self.put(machine, path, self.latest[path])
                machine.cli("index")
                changed += self.notice_changes(machine)
            if not changed:
                return
        raise AssertionError(f"the machines keep changing {changed}")
