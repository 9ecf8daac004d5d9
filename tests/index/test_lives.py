"""Random lives of a home. Nothing is lost but as the archive's rules say, and what is forgotten leaves no byte."""

import os
import random
import re
import shutil

import pytest

from tests.support import mostly_slow, slug

KILLS = [
    "_disk.files:_patiently",
    "_keep.archive_files:remove",
    "_index.write.writer:Writer.commit",
    "_index.write.writer:Writer.drop",
    "_index.write.purge:change_state",
]


def words_in(text):
    return set(re.findall(r"zq\d+x", text))


class Life:
    """Every message has a word of its own. Events change the files, and `check` lets klodmem look at them."""

    def __init__(self, home, rng, *, keeps_all):
        self.home, self.rng, self.keeps_all = home, rng, keeps_all
        self.sessions, self.backups, self.count = [], [], 0
        self.seen = {}  # session id -> the words that klodmem has seen in it, and must keep
        self.forgotten, self.ignored = set(), set()
        home.session("other").user("hello")

    def word(self):
        self.count += 1
        return f"zq{self.count}x"

    def live(self):
        return [s for s in self.sessions if s.path.exists()]

    def some(self):
        return self.rng.sample(self.live(), min(len(self.live()), 1))

    def start(self):
        self.sessions.append(s := self.home.session(self.rng.choice(["app", "app", "nda", "web"])))
        s.user(f"about {self.word()}")

    def append(self):
        for s in self.some():
            text = f"about {self.word()}"
            self.rng.choice([s.user, s.claude, lambda text, s=s: s.run("make", text)])(text)
            self.backups.append((s, s.path.read_bytes()))

    def queue(self):
        for s in self.some():
            text = f"queued {self.word()}"
            s.record(type="queue-operation", operation="enqueue", content=text)
            self.rng.choice([self.check, self.forget, list])()
            s.record(type="queue-operation", operation="dequeue")
            s.user(text)
            self.home.log_prompt(s, text)

    def repeat(self):
        """A later summary brings a forgotten word back, in another case."""
        for s in self.some() if self.forgotten else ():
            s.claude(f"as said, {self.rng.choice(sorted(self.forgotten)).upper()}")

    def fork(self):
        self.sessions += [s.fork() for s in self.some()]

    def move(self):
        for s in self.some():
            target = (
                self.home.projects / slug(f"{s.cwd}/worktree{self.rng.randrange(2)}") / s.path.name
            )
            target.parent.mkdir(exist_ok=True)
            s.path = s.path.replace(target)

    def clean_up(self):
        for s in self.some():
            s.age(40)
            self.check()
            s.path.unlink()

    def delete(self):
        for s in self.some():
            s.age(0)
            self.check()
            s.path.unlink()
            self.home.ask()
            if not self.keeps_all:
                self.seen.pop(s.id, None)
                assert not (self.home.data / "archive/local" / s.id).exists()

    def restore(self):
        for s, data in self.rng.sample(self.backups, min(len(self.backups), 1)):
            self.home.write(s.path, data)

    def back_up_the_archive(self):
        if (self.home.data / "archive").exists():
            shutil.rmtree(self.home.path / "backup", ignore_errors=True)
            shutil.copytree(self.home.data / "archive", self.home.path / "backup")

    def restore_the_archive(self):
        if (self.home.path / "backup").exists():
            shutil.copytree(
                self.home.path / "backup", self.home.data / "archive", dirs_exist_ok=True
            )

    def forget(self):
        word = f"zq{self.rng.randint(max(self.count - 5, 1), self.count + 1)}x"
        self.home.run("forget", "--matching", word, "--yes")
        self.forgotten.add(word)

    def ignore(self):
        self.check()
        if not self.ignored and any(s.cwd == "/code/nda" for s in self.live()):
            self.home.run("ignore", "/code/nda", "--yes")
            self.ignored.add("/code/nda")

    def rebuild(self):
        self.home.index.unlink(missing_ok=True)

    def kill(self):
        self.append()
        self.home.kill(
            self.rng.choice(["before", "after"]),
            self.rng.choice(KILLS),
            self.rng.randint(1, 3),
            "index",
        )

    def check(self):
        for s in self.live():
            self.seen.setdefault(s.id, set()).update(words_in(s.path.read_text()))
        kept, banned = set(), set(self.forgotten)
        for s in self.sessions:
            (banned if s.cwd in self.ignored else kept).update(self.seen.get(s.id, ()))
        found = words_in(str(self.home.hits("zq*", limit=100, group="none")).lower())
        assert kept - banned <= found and found.isdisjoint(banned)
        assert [name for name, text in self.home.stored() if words_in(text) & banned] == []


@pytest.mark.parametrize("keeps_all", [False, True])
@pytest.mark.parametrize("seed", mostly_slow(range(int(os.environ.get("LIFE_SEEDS", 8))), 2))
def test_any_life(home, seed, keeps_all):
    if keeps_all:
        home.configure(archive=True)
    rng = random.Random(seed)
    life = Life(home, rng, keeps_all=keeps_all)
    common = [
        life.start,
        life.append,
        life.append,
        life.queue,
        life.repeat,
        life.fork,
        life.move,
        life.clean_up,
    ]
    common += [
        life.delete,
        life.restore,
        life.back_up_the_archive,
        life.restore_the_archive,
        life.rebuild,
    ]
    life.start()
    for _ in range(24):
        for event in rng.choices(
            [*common, life.forget, life.ignore, life.kill], k=rng.randint(1, 2)
        ):
            event()
        life.check()
    for s in life.live():
        s.age(40)
    life.check()
    shutil.rmtree(home.projects)
    life.rebuild()
    life.check()
