"""The story of a subject: what was said about it after the best hits, in any session.

The passage that matches a question best is often one that was changed later. So a reply also shows
the later talk on its subject in the same project. Whether that overturned anything is left to the
reader.

    anchors    the first few hits; the story is what came after them
    last word  the latest message on the subject, in the best hit's session or in all others
    settling   the reply that soon ends a message's turn, or the user's answer to it

This costs little, because it chooses among the candidates that the search has already found.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import islice, takewhile
from math import log1p
from typing import NamedTuple

from klodmem._answers.conversation import is_announcement
from klodmem._answers.results import LATER, HistoryHit, Hit, ShownMessage
from klodmem._answers.view import View
from klodmem._index import rowids
from klodmem._model import PROMPTS, TURN_OPENERS, Form, Passage
from klodmem._search.matcher import Span
from klodmem._search.matches import Match, message_record
from klodmem._search.ranking import Ranking
from klodmem._search.snippets import Marker, Quote, best_window
from klodmem._search.topics import topic_words

_TALK = (PROMPTS - {Form.BULK}) | {Form.REPLY, Form.PLAN, Form.RECAP}

_ANCHORS = 4  # the best hits, after which talk counts as later
_CONSIDERED = 60  # passages of talk, the best by their rough score
_READ = 10  # of those, beyond the ones that the search has read anyway
_ENDING_RANK = 6  # how the subject was left is as important as the message of this rank
_MOST = 9  # messages of a story, of which some are usually hits as well

# A passage is on the subject if it holds this share of what the best hit holds of the query. In
# the best hit's own session the subject is understood, and less of it is repeated.
_ON_SUBJECT = 0.45
_ON_SUBJECT_IN_SESSION = 0.25
_ON_SUBJECT_BY_COUNT = 0.6  # or else this share of the number of words
_LAST_WORD_FIT = 0.9  # as a share of the most that any candidate for it holds
_LEAST_IMPORTANCE = 0.4  # as a share of the highest

# A passage's importance is its score, times a factor for its session (see `_prior`) and these.
_AFTER_ALL_ANCHORS = 3.5  # and a root of this if it is after only some
_SAME_NAMES_GAIN = 0.5  # added to 1 if it has `_ENOUGH_NAMES` of the anchors' names
_TELLS_OF_CHANGE = 1.2
_ANNOUNCEMENT = 0.8  # for a remark such as "Now let me check the tests"

_ENOUGH_NAMES = 3
_MATCH_WIDTH = 250  # characters in which the query's words make a statement
_MATCH_MARGIN = 80  # characters on each side that belong to it
_MAX_REPLIES_TO_SETTLE = 3  # a turn that goes on for longer has moved to other matters
_SHORT_ANSWER = 40  # characters, as in "no, leave it"
_LONGEST_ANSWER = 300

# Words with which people say that something is not as it was.
_CHANGE = re.compile(
    r"\b(?:instead|no longer|anymore|now|previously|actually|wrong|changed|dropped|moved"
    r"|(?:renam|replac|remov|revert|switch)\w*)\b|→"
)
# A word with its inner dots and hyphens, such as a file's name, a flag or a version.
_TOKEN = re.compile(r"[\w.-]*\w")


class _Talk(NamedTuple):
    """A passage that may be part of the story."""

    passage: Passage
    spans: list[Span]
    importance: float


def later_talk(view: View, ranking: Ranking, matches: list[Match]) -> list[ShownMessage]:
    """Return what was said on the subject after the best matches, the most important first."""
    messages = [match for match in matches if match.corpus == "history"]
    # A message that the query names outright, such as a commit's, has no score and no subject.
    if not messages or not messages[0].score:
        return []
    return _Story(view, ranking, messages).tell()


def attach(later: list[ShownMessage], hits: list[Hit]) -> list[Hit]:
    """Add each later message to the related ones of the best hit that came before it."""
    waiting = sorted(later, key=lambda message: message.time)
    attached = []
    for hit in hits:
        if isinstance(hit, HistoryHit) and waiting:
            following = [each for each in waiting if each.time >= hit.time and each.ref != hit.ref]
            waiting = [each for each in waiting if each not in following]
            known = {message.ref for message in hit.related}
            new = [each for each in following if each.ref not in known]
            hit = hit._replace(related=(*hit.related, *new))
        attached.append(hit)
    return attached


class _Story:
    """Chooses the later talk for one search."""

    def __init__(self, view: View, ranking: Ranking, matches: list[Match]) -> None:
        self._view = view
        self._transcripts = view.snapshot.transcripts
        self._ranking = ranking
        self._marker = Marker.of(ranking.terms)
        self._best = matches[0]
        self._home = self._transcripts[self._best.passage.owner]
        self._anchors = [
            match for match in matches[:_ANCHORS] if self._is_in_project(match.passage.owner)
        ]
        # A session in which the subject was worked on has many of the hits.
        self._hit_shares: dict[int, float] = defaultdict(float)
        for match in matches:
            self._hit_shares[match.passage.owner] += match.score / self._best.score

    def tell(self) -> list[ShownMessage]:
        """Return the story's messages, the most important first."""
        later = self._later_candidates()
        last_words = self._last_words(list(later))
        matches = self._ranking.load(self._worth_reading(later, last_words))
        on_subject = [match for match in matches if self._is_on_subject(match)]
        names: set[str] = set()
        if on_subject:
            for anchor in self._anchors:
                names |= _names_in(self._statement(anchor))
        story = [self._weighed(match, names) for match in on_subject]
        story = self._most_important(story + self._ending(story, last_words))
        return [self._shown(talk) for talk in story]

    def _is_in_project(self, owner: int) -> bool:
        """Tell whether a transcript is of the best hit's project.

        As in the filter `project`, clones with one name count, unless their remotes differ.
        """
        transcript = self._transcripts[owner]
        home = self._view.projects.of(self._home.workspace)
        other = self._view.projects.of(transcript.workspace)
        if home is other:
            return True
        return home.name == other.name and not (self._home.remote and transcript.remote)

    def _later_candidates(self) -> dict[int, float]:
        """Return the project's best talk that came after an anchor, oldest first, with priors."""
        times = self._ranking.corpus.times(self._ranking.roughly_best(_TALK, _CONSIDERED))
        priors = {id: self._prior(id, times[id]) for id in sorted(times, key=times.__getitem__)}
        later = [id for id in priors if priors[id]]
        self._transcripts.load(rowids.owners_of(later))
        owners = set(filter(self._is_in_project, rowids.owners_of(later)))
        return {id: priors[id] for id in rowids.with_owner(later, owners)}

    def _last_words(self, later: list[int]) -> set[int]:
        """Return the last word of the best hit's session, and that of all other sessions.

        Each is the latest of its candidates that hold about as much of the query as any of them.
        """
        best = self._best.passage
        in_session = [id for id in later if rowids.owner_of(id) == best.owner and id > best.id]
        elsewhere = [id for id in later if rowids.owner_of(id) != best.owner]
        last_words = set()
        for oldest_first in (sorted(in_session), elsewhere):
            fits = {id: self._ranking.known_fit(id) for id in oldest_first}
            least = _LAST_WORD_FIT * max(fits.values(), default=0)
            fitting = [id for id in oldest_first if fits[id] >= least]
            last_words.update(fitting[-1:])
        return last_words

    def _worth_reading(self, priors: dict[int, float], last_words: set[int]) -> list[int]:
        """Choose the candidates to read: those that cost nothing more, and the most promising."""
        ranking = self._ranking
        chosen = [id for id in priors if id in last_words or ranking.has_read(id)]
        estimates = ranking.estimates([id for id in priors if id not in chosen])
        promising = sorted(estimates, key=lambda id: estimates[id] * priors[id])
        return chosen + promising[-_READ:]

    def _prior(self, id: int, time: int) -> float:
        """Return the factor for a passage's time and session, or 0 if it follows no anchor."""
        earlier = sum(_is_before(anchor.passage, id, time) for anchor in self._anchors)
        if not earlier:
            return 0
        for_time: float = _AFTER_ALL_ANCHORS ** (earlier / len(self._anchors))
        for_session = 1 + log1p(self._hit_shares[rowids.owner_of(id)])
        return for_time * for_session

    def _is_on_subject(self, match: Match) -> bool:
        """Tell whether a match holds enough of the query."""
        terms = self._ranking.terms
        is_in_session = match.passage.owner == self._best.passage.owner
        share = _ON_SUBJECT_IN_SESSION if is_in_session else _ON_SUBJECT
        by_weight = terms.fit(match.mask) >= share * terms.fit(self._best.mask)
        # A subject that was much talked about has common words, which weigh little.
        needed = max(_ON_SUBJECT_BY_COUNT * terms.count_words(self._best.mask), 2)
        return by_weight or terms.count_words(match.mask) >= needed

    def _statement(self, match: Match) -> str:
        """Return the sentence or two in which a match has most of the query's words."""
        start, end = best_window(match.spans, self._marker.emphasis, _MATCH_WIDTH)
        return match.passage.text[max(start - _MATCH_MARGIN, 0) : end + _MATCH_MARGIN]

    def _weighed(self, match: Match, names: set[str]) -> _Talk:
        """Return a match with its importance. `names` are those that the anchors speak of."""
        passage = match.passage
        importance = match.score * self._prior(match.id, passage.time)
        if names:
            text = passage.text.lower()
            shared = sum(name in text for name in names)
            enough = min(len(names), _ENOUGH_NAMES)
            importance *= 1 + _SAME_NAMES_GAIN * min(shared / enough, 1)
        if _CHANGE.search(self._statement(match).lower()):
            importance *= _TELLS_OF_CHANGE
        if passage.form is Form.REPLY and is_announcement(passage):
            importance *= _ANNOUNCEMENT
        return _Talk(passage, match.spans, importance)

    def _most_important(self, story: Iterable[_Talk]) -> list[_Talk]:
        """Sort by importance. Leave out what is unimportant, was undone, or says nothing new."""
        ranked = sorted(story, key=lambda talk: (talk.importance, talk.passage.time), reverse=True)
        best = self._best.passage
        seen: set[object] = {message_record(best), best.text}
        kept = []
        for talk in ranked:
            passage = talk.passage
            keys = {message_record(passage), passage.text}
            if keys & seen or self._transcripts[passage.owner].was_rewound(passage.line):
                continue
            seen |= keys
            kept.append(talk)
        least = _LEAST_IMPORTANCE * kept[0].importance if kept else 0
        return [talk for talk in kept[:_MOST] if talk.importance >= least]

    def _ending(self, story: list[_Talk], last_words: set[int]) -> list[_Talk]:
        """Return the messages that belong in the story whatever their scores."""
        importances = sorted((talk.importance for talk in story), reverse=True)
        importances = importances[:_ENDING_RANK] or [self._best.score]
        highest = importances[0]
        # A message that is given this importance is sure to be among those that are shown.
        enough = max(importances[-1], _LEAST_IMPORTANCE * highest)

        promoted = [
            talk._replace(importance=enough) for talk in story if talk.passage.id in last_words
        ]
        likely_shown = promoted + [talk for talk in story if talk.importance >= enough]
        added = []
        for passage in self._settling_messages(likely_shown):
            importance = highest if passage.form in PROMPTS else enough  # The user decides.
            added.append(_Talk(passage, self._marker.matcher.find(passage.text), importance))
        return promoted + added

    def _settling_messages(self, shown: list[_Talk]) -> Iterator[Passage]:
        """Yield what settled the best hit, and the last message that is shown of its session.

        Also yield the user's answer to any other anchor. Such a message, as in "yes, do that", may
        have none of the query's words, so the index could not find it.
        """
        best = self._best.passage
        in_session = [talk.passage for talk in shown if talk.passage.owner == best.owner]
        last = max([best, *in_session], key=lambda passage: passage.id)
        for passage in dict.fromkeys([best, last, *(anchor.passage for anchor in self._anchors)]):
            settling = _what_settled(self._view, passage)
            if settling is None:
                continue
            is_wanted = passage in (best, last) or settling.form in PROMPTS
            if is_wanted and self._passes_filters(settling):
                yield settling

    def _passes_filters(self, passage: Passage) -> bool:
        """Tell whether the search's filters allow a passage that it has not ranked."""
        corpus = self._ranking.corpus
        return bool(corpus.read_confirmed(corpus.admit([passage.id])))

    def _shown(self, talk: _Talk) -> ShownMessage:
        """Return a message as its best line, which is where it tells of a change if it does."""
        passage = talk.passage
        # To place the line, such words count as one more term, worth a third of the weightiest.
        emphasis = self._marker.emphasis
        marker = self._marker._replace(emphasis=[*emphasis, max(emphasis) / 3])
        spans = talk.spans + _changes_near(passage.text, talk.spans, term=len(emphasis))
        quote = Quote(passage.text, marker, sorted(spans), is_cut_before=passage.part > 0)
        return ShownMessage(
            ref=self._view.ref(passage.id, passage.line),
            form=passage.form,
            time=passage.time,
            text=quote.line().text,
            relation=LATER,
            quote=quote,
        )


def _is_before(passage: Passage, id: int, time: int) -> bool:
    """Tell whether a passage came before the one with this id and time."""
    if passage.owner == rowids.owner_of(id):
        return passage.id < id  # a transcript's times may step backwards
    return passage.time < time


def _names_in(text: str) -> set[str]:
    """Return a text's identifiers, paths, flags and versions, in lower case."""
    names = set()
    for token in _TOKEN.findall(text):
        is_plain_word = token.isalpha() and token[1:] == token[1:].lower()
        if len(token) > 3 and not is_plain_word:
            names.add(token.lower())
    return names


def _changes_near(text: str, spans: list[Span], term: int) -> list[Span]:
    """Return, as spans of a given term, the words of change that stand near some other spans."""
    found = []
    for change in _CHANGE.finditer(text.lower()):
        if any(abs(span.start - change.start()) < 2 * _MATCH_MARGIN for span in spans):
            found.append(Span(change.start(), change.end(), term))
    return found


def _what_settled(view: View, passage: Passage) -> Passage | None:
    """Return the reply that soon ends a message's turn, or else the user's answer to it."""
    if passage.form not in _TALK:
        return None
    following = view.snapshot.after(passage.id + 1, TURN_OPENERS | {Form.REPLY})
    starts = list(islice((each for each in following if not each.part), _MAX_REPLIES_TO_SETTLE + 1))
    replies = list(takewhile(lambda each: each.form is Form.REPLY, starts))
    if replies:
        return replies[-1] if len(replies) <= _MAX_REPLIES_TO_SETTLE else None
    if starts and passage.form is Form.REPLY:
        prompt = starts[0]
        if _answers(prompt.text, view.snapshot.message(passage).text):
            return prompt
    return None


def _answers(prompt: str, reply: str) -> bool:
    """Tell whether a prompt takes up the reply before it, as against opening a new matter."""
    if len(prompt) > _LONGEST_ANSWER:
        return False
    ending = reply.rstrip()[-_LONGEST_ANSWER:].lower()
    if any(name in ending for name in _names_in(prompt)):
        return True
    words = set(topic_words(prompt))
    if len(prompt) <= _SHORT_ANSWER:
        return ending.endswith(("?", "？")) or not words.isdisjoint(topic_words(ending))
    asks_for_change = _CHANGE.search(prompt.lower())
    return bool(asks_for_change) and len(words.intersection(topic_words(reply))) >= 2
