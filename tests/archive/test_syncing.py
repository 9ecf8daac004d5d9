"""Three machines live at random, with an unreliable sync between them."""

import os
import random
import re
import shutil

import pytest

from tests.archive.machines import Machine, Sync
from tests.support import mostly_slow


def words_in(text):
    return set(re.findall(r"zq\d+x", text))


class World:
    """Each message and note has a word of its own."""

    def __init__(self, folder, rng):
        self.rng = rng
        self.machines = [Machine(folder / name) for name in ("desktop", "laptop", "server")]
        self.sync = Sync(self.machines, rng)
        self.sessions = {machine: [] for machine in self.machines}
        self.words = []
        self.forgotten = set()
        for machine in self.machines:
            self.start(machine)
            machine.join()

    def word(self):
        self.words.append(f"zq{len(self.words)}x")
        return self.words[-1]

    def look(self, machine):
        """Let klodmem run. Until something is forgotten, it changes only its own sub-folder."""
        machine.ask()
        changed = self.sync.notice_changes(machine)
        assert self.forgotten or {path.parts[0] for path in changed} <= {machine.name}

    def start(self, machine):
        session = machine.session(self.rng.choice(["app", "web"]))
        session.user(f"about {self.word()}")
        self.sessions[machine].append(session)

    def some(self, machine):
        live = self.sessions[machine]
        return self.rng.sample(live, min(len(live), 1))

    def append(self, machine):
        for session in self.some(machine):
            session.claude(f"about {self.word()}")
            if self.rng.random() < 0.2:
                session.fill(0.05)  # The next append then starts another segment.

    def write_note(self, machine):
        machine.memory(f"n{len(self.words)}", f"a line of {self.word()}\n\nand {self.word()}")

    def remove(self, machine):
        """A session is cleaned up, or vanishes early."""
        for session in self.some(machine):
            session.age(self.rng.choice([0, 40]))
            self.look(machine)
            session.path.unlink()
            self.sessions[machine].remove(session)

    def forget(self, machine):
        """The text may be another machine's, and may not have arrived."""
        word = self.rng.choice(self.words)
        self.forgotten.add(word)
        # It exits with 2 while a file has only half arrived.
        machine.cli("forget", "--matching", word, "--yes", status=(0, 2))

    def work_while_unmounted(self, machine):
        self.look(machine)
        away = machine.archive.rename(machine.path / "away")
        for _ in range(self.rng.randint(1, 3)):
            self.rng.choice([self.append, self.start, self.forget, self.write_note])(machine)
            machine.ask()
        assert not machine.archive.exists()
        away.rename(machine.archive)

    def lose_the_index(self, machine):
        machine.index.unlink(missing_ok=True)

    def answers(self, machine):
        hits = machine.hits("zq*", limit=100, group="none")
        notes = machine.hits("zq*", limit=100, corpus="memory")
        texts = [machine.reply(ref=note["ref"], corpus="memory") for note in notes]
        return {(hit["ref"], hit["snippet"]) for hit in hits}, words_in(" ".join(texts))

    def assert_all_agree(self):
        first, *others = map(self.answers, self.machines)
        assert all(other == first for other in others)
        return words_in(str(first))


@pytest.mark.parametrize("seed", mostly_slow(range(int(os.environ.get("SYNC_SEEDS", 10))), 1))
def test_three_machines_agree_once_the_sync_settles(tmp_path, seed):
    rng = random.Random(seed)
    world = World(tmp_path, rng)
    sync = world.sync
    work = [world.start, world.append, world.append, world.write_note, world.remove]
    events = [
        *work * 3,
        world.forget,
        world.forget,
        world.work_while_unmounted,
        world.lose_the_index,
    ]
    for _ in range(30):
        machine = rng.choice(world.machines)
        event = rng.choice(events)
        print(machine.path.name, event.__name__)  # A failure shows what led to it.
        event(machine)
        world.look(machine)
        rng.choice([sync.revive, sync.make_conflict_copy, list, list])()
        receiver = rng.choice(world.machines)
        sync.notice_changes(receiver)
        sync.deliver_some(receiver)
        world.look(receiver)

    sync.settle()
    world.assert_all_agree()
    rng.choice(world.machines).cli("archive", "restore")
    sync.settle()
    assert world.assert_all_agree() == set(world.words) - world.forgotten
    for machine in world.machines:
        assert not list(machine.local_archive.rglob("*.*"))
        for name, text in machine.stored():
            assert words_in(text).isdisjoint(world.forgotten), name

    # The folder alone gives a new machine everything.
    new = Machine(tmp_path / "new")
    shutil.copytree(world.machines[0].archive, new.archive)
    new.join()
    assert world.answers(new) == world.answers(world.machines[0])
