"""Random lives of a home, with accidents. The oracle knows only what happened to the files.

Nothing that klodmem has seen is lost unless it is forgotten. Nothing forgotten is in any byte that
it stores, and nothing that it saw vanish early is served.
"""

import os
import random
import re
import shutil
import time

import pytest

from klodmem._text.redact import REDACTED
from tests.commands import Commands
from tests.support import ARCHIVE_STEPS, mostly_slow, slug

KILLS = [
    *ARCHIVE_STEPS,
    "_index.write.writer:Writer.commit",
    "_index.write.writer:Writer.drop",
    "_index.write.purge:change_state",
]
DAY = 86400
IGNORED = "/code/nda"


def words_in(text):
    return set(re.findall(r"zq\d+x", text))


class Life:
    """Each message has a word of its own. Events change files, and `look` lets klodmem see them."""

    def __init__(self, home, rng, *, keeps_all):
        self.home = home
        self.rng = rng
        self.cli = Commands()
        self.keeps_all = keeps_all
        self.sessions = []
        self.count = 0
        self.backups = []  # each a copy of `projects`, as paths with their contents and times
        self.is_ignoring = False
        self.forgotten = set()
        self.taken_for_secrets = {}  # by the word of the message that names each
        # The words that klodmem has seen in each session's file, and that file's age at the time.
        self.seen = {}
        self.last_look = {}
        self.hidden = set()  # (session, word), for what was seen to vanish early
        self.may_be_hidden = set()  # the same, where a wrong clock had a say
        self.released = set()  # what was once cleaned up or restored; that copy may go on showing

    # What users and agents do

    def word(self):
        self.count += 1
        return f"zq{self.count}x"

    def live(self):
        return [s for s in self.sessions if s.path.exists()]

    def some(self):
        """Return one live session in a list, or none."""
        return self.rng.sample(self.live(), min(len(self.live()), 1))

    def start(self):
        s = self.home.session(self.rng.choice(["app", "app", "nda", "web"]))
        s.user(f"about {self.word()}")
        self.sessions.append(s)

    def append(self):
        for s in self.some():
            text = f"about {self.word()}"
            if self.rng.random() < 0.3:
                s.run("make", text)
            else:
                self.rng.choice([s.user, s.claude])(text)

    def queue(self):
        for s in self.some():
            text = f"queued {self.word()}"
            s.record(type="queue-operation", operation="enqueue", content=text)
            self.rng.choice([self.look, self.forget, list])()
            s.record(type="queue-operation", operation="dequeue")
            s.user(text)
            self.home.log_prompt(s, text)
            self.look()

    def repeat_what_was_forgotten(self):
        for s in self.some() if self.forgotten else ():
            s.claude(f"as said, {self.rng.choice(sorted(self.forgotten)).upper()}")

    def fork(self):
        self.sessions += [s.fork() for s in self.some()]

    def move(self):
        for s in self.some():
            folder = self.home.projects / slug(f"{s.cwd}/worktree{self.rng.randrange(2)}")
            folder.mkdir(exist_ok=True)
            s.path = s.path.replace(folder / s.path.name)

    def clean_up(self):
        for s in self.some():
            s.age(40)
            self.look()
            s.path.unlink()
            self.look()

    def delete(self):
        for s in self.some():
            s.path.unlink()

    def forget(self):
        self.look()
        word = f"zq{self.rng.randint(max(self.count - 5, 1), self.count + 1)}x"
        self.cli("forget", "--matching", word, "--yes")
        self.forgotten.add(word)

    def ignore(self):
        self.look()
        self.cli("ignore", IGNORED, "--yes")
        self.is_ignoring = True

    def restore_hidden(self):
        self.look()
        self.cli("archive", "restore")
        self.released |= self.hidden
        self.hidden.clear()

    # Accidents

    def sweep(self):
        """The agent deletes all but the running session."""
        for s in self.live()[:-1]:
            s.path.unlink()

    def back_up(self):
        files = {s: (s.path, s.path.read_bytes(), s.path.stat().st_mtime) for s in self.live()}
        self.backups.append(files)

    def restore_backup(self):
        if self.backups:
            shutil.rmtree(self.home.projects, ignore_errors=True)
            for s, (path, data, modified) in self.rng.choice(self.backups).items():
                s.path = self.home.write(path, data)
                os.utime(path, (modified, modified))

    def move_projects_aside(self):
        if self.home.projects.exists():
            aside = self.home.projects.rename(self.home.path / "aside")
            self.look()
            aside.rename(self.home.projects)

    def reset(self):
        shutil.rmtree(self.home.claude, ignore_errors=True)
        self.home.claude.mkdir()
        if self.keeps_all:
            self.home.configure(archive=True)

    def wrong_clock(self):
        """Files vanish, or not, while the clock is years off."""
        self.look()
        self.rng.choice([self.sweep, self.append])()
        real = time.time
        error = self.rng.choice([-4000, 4000]) * DAY
        hidden_before = set(self.hidden)
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(time, "time", lambda: real() + error)
            self.cli("index")
        self.note_files()
        self.may_be_hidden |= self.vanished()
        self.hidden &= hidden_before

    def take_a_word_for_a_secret(self):
        for s in self.some():
            word = f"zq{self.rng.randint(1, self.count)}x"
            s.user(f"POSTGRES_PASSWORD={word}_service")
            if word not in self.forgotten:
                speaker = self.rng.choice(self.live())
                own_word = self.word()
                speaker.claude(f"restart {word}_service for {own_word}")
                self.taken_for_secrets[own_word] = word

    def back_up_the_archive(self):
        if self.home.archive.exists():
            shutil.rmtree(self.home.path / "backup", ignore_errors=True)
            shutil.copytree(self.home.archive, self.home.path / "backup")

    def restore_the_archive(self):
        if (self.home.path / "backup").exists():
            shutil.copytree(self.home.path / "backup", self.home.archive, dirs_exist_ok=True)

    def lose_the_index(self):
        self.home.index.unlink(missing_ok=True)

    def kill(self):
        self.look()
        self.append()
        moment = self.rng.choice(["before", "after"])
        self.home.kill(moment, self.rng.choice(KILLS), self.rng.randint(1, 3), "index")
        self.look()

    # The oracle

    def present(self):
        """Return each session's words that its file has. A word taken for a secret is not one."""
        texts = {s: re.sub(r"zq\d+x_service", "", s.path.read_text()) for s in self.live()}
        return {(s, word) for s, text in texts.items() for word in words_in(text)}

    def vanished(self):
        return {(s, word) for s, words in self.seen.items() for word in words} - self.present()

    def note_files(self):
        """Take note of what klodmem is about to see."""
        present = self.present()
        for s, (words, modified) in self.last_look.items():
            gone = {(s, word) for word in words} - present
            if self.keeps_all or time.time() - modified >= 29 * DAY:
                self.released |= gone
            else:
                self.hidden |= gone
        self.hidden -= present
        self.may_be_hidden -= present
        self.last_look = {}
        for s in self.live():
            words = {word for owner, word in present if owner is s}
            self.last_look[s] = words, s.path.stat().st_mtime
            self.seen.setdefault(s, set()).update(words)

    def served(self):
        hits = self.home.hits("zq*", limit=100, group="none")
        hits += self.home.hits("zq*", limit=100, offset=100, group="none")
        for hit in self.rng.sample(hits, min(len(hits), 2)):
            assert words_in(hit["snippet"]) <= words_in(self.home.reply(ref=hit["ref"]))
        return words_in(re.sub(r"zq\d+x_service", "", str(hits).lower()))

    def look(self):
        self.note_files()
        all_seen = {(s, word) for s, words in self.seen.items() for word in words}
        banned = set(self.forgotten)
        if self.is_ignoring:
            banned.update(word for s, word in all_seen if s.cwd == IGNORED)
        allowed = {word for _, word in all_seen - (self.hidden - self.released)} - banned
        required = {word for _, word in all_seen - self.hidden - self.may_be_hidden} - banned

        served = self.served()
        assert required - served == set()
        assert served - allowed == set()
        # A name that is made from an ignored word may be said in another project too.
        unstored = banned - (set(self.taken_for_secrets.values()) - self.forgotten)
        for name, text in self.home.stored():
            assert words_in(re.sub(r"zq\d+x_service", "", text)) & unstored == set(), name

    def end(self):
        """Lose every file and the index, and get back all that was not forgotten."""
        self.look()
        self.reset()
        self.restore_hidden()
        self.may_be_hidden.clear()
        self.look()
        for word in self.taken_for_secrets.values():
            # It may never have been seen.
            self.cli("secrets", "--allow", f"{word}_service", status=(0, 1))
        for hit in self.home.hits("restart", limit=100, group="none"):
            own_word = hit["snippet"].split()[-1]
            word = self.taken_for_secrets[own_word]
            # Allowing a value does not undo forgetting a part of it.
            name = REDACTED if word in self.forgotten else f"{word}_service"
            assert hit["snippet"] == f"restart {name} for {own_word}"


@pytest.mark.parametrize("keeps_all", [False, True])
@pytest.mark.parametrize("seed", mostly_slow(range(int(os.environ.get("LIFE_SEEDS", 12))), 1))
def test_any_life(home, seed, keeps_all):
    if keeps_all:
        home.configure(archive=True)
    rng = random.Random(seed)
    life = Life(home, rng, keeps_all=keeps_all)
    work = [life.start, life.append, life.append, life.queue, life.fork, life.move, life.back_up]
    choices = [life.delete, life.forget, life.restore_hidden, life.repeat_what_was_forgotten]
    accidents = [
        life.sweep,
        life.restore_backup,
        life.move_projects_aside,
        life.reset,
        life.wrong_clock,
        life.take_a_word_for_a_secret,
        life.back_up_the_archive,
        life.restore_the_archive,
        life.lose_the_index,
    ]
    events = [*work * 4, *choices * 2, *accidents * 2, *[life.clean_up] * 3, life.ignore, life.kill]
    life.start()
    for _ in range(24):
        for event in rng.choices(events, k=rng.randint(1, 2)):
            print(event.__name__)  # A failure shows the life that led to it.
            event()
        life.look()
    life.end()
