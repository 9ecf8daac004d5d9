"""Tell when the user has made the same correction before, maybe in other words."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

from klodmem._index.snapshot import Snapshot
from klodmem._model import TURN_OPENERS, Form
from klodmem._search.matches import Match
from klodmem._search.topics import VAGUE_VERBS, clauses, is_topical, topic_words
from klodmem._text import tokens
from klodmem._text.clean import squeeze
from klodmem._text.stems import stem

T = TypeVar("T")

MOST_COMPARED = 2000  # corrections
_CHARACTERS_READ = 400  # of each; its point is at its start
_FEWEST_SHARED = 2  # words of two points that are not equal
_SHARE_OF_SHORTER = 0.75  # of a point's words, that the other must have
_SHARE_OF_LONGER = 0.4
# The "t" is what is left of "don't" or "can't" once it is split into words.
_NEGATIONS = frozenset("avoid dont instead never no not rather stop t without".split())


def fold_corrections(
    snapshot: Snapshot, matches: Sequence[Match], *, by_count: bool
) -> list[Match]:
    """Return one match for each point that the user made, with its repeats as its `alike`.

    A repeat is the same point in another session. Within one session, people say a thing again
    because they pressed Esc or mistyped. `by_count` puts the most repeated points first.
    """
    sent_again = []
    corrections = []
    for match in matches:
        # Matches with equal texts come folded already, whatever their sessions.
        copies = [match, *match.alike.values()]
        match.alike = {}
        meant = [copy for copy in copies if not _is_sent_again(snapshot, copy)]
        corrections += meant
        if not meant:
            sent_again.append(match)
    groups = near_repeats(corrections, lambda match: match.passage.text)
    folded = [_one_for_each_session(snapshot, group) for group in groups]
    if by_count:
        folded.sort(key=_weight, reverse=True)
    return folded + sent_again


def _weight(match: Match) -> tuple[bool, int]:
    """Rank a correction by its repeats. A mere "continue" comes last, however often it is said."""
    return bool(topic_words(match.passage.text)), len(match.alike)


def _one_for_each_session(snapshot: Snapshot, group: list[Match]) -> Match:
    """Return the first of a group, with one other from each further session as its `alike`."""
    by_session: dict[str, Match] = {}
    for match in group:
        by_session.setdefault(_session_of(snapshot, match), match)
    first, *repeats = by_session.values()
    first.alike = {match.record: match for match in repeats}
    return first


def _session_of(snapshot: Snapshot, match: Match) -> str:
    """Return the id of a match's session, or of the one that continued it."""
    transcript = snapshot.transcripts[match.passage.owner]
    return snapshot.transcripts.continuation(transcript).session


def _is_sent_again(snapshot: Snapshot, match: Match) -> bool:
    """Return whether a prompt after an interruption only repeats the one that was interrupted."""
    if match.passage.form is not Form.CORRECTION:
        return False
    for earlier in snapshot.messages_before(match.passage.id, TURN_OPENERS):
        if squeeze(earlier.text[:_CHARACTERS_READ]) != squeeze(
            match.passage.text[:_CHARACTERS_READ]
        ):
            return False
        if earlier.form is not Form.CORRECTION:
            return True
    return False


class _Point(NamedTuple):
    """What a correction says, as stems. Those after a negation start with "not "."""

    topic: frozenset[str]
    with_verbs: frozenset[str]  # with the vague verbs too, such as "add" and "use"


def near_repeats(items: Sequence[T], text_of: Callable[[T], str]) -> list[list[T]]:
    """Group items by the point that their texts make. Each is compared with a group's first."""
    groups: list[list[T]] = []
    points: list[_Point] = []
    groups_by_stem: dict[str, list[int]] = defaultdict(list)
    for item in items:
        point = _point_of(text_of(item)[:_CHARACTERS_READ])
        shared = Counter(number for each in sorted(point.topic) for number in groups_by_stem[each])
        for number, _ in shared.most_common():
            if _is_same_point(point, points[number]):
                groups[number].append(item)
                break
        else:
            for each in point.topic:
                groups_by_stem[each].append(len(groups))
            groups.append([item])
            points.append(point)
    return groups


def _point_of(text: str) -> _Point:
    """Return a text's point. One with no topic, such as "wait", is its own single stem."""
    topic = set()
    verbs = set()
    for clause in clauses(text.lower()):
        mark = ""
        for word in tokens.words(clause):
            if word in _NEGATIONS:
                mark = "not "
            elif word in VAGUE_VERBS:
                verbs.add(mark + word)
            elif is_topical(word) or word.isdigit():
                topic.add(mark + stem(word))
    topic = topic or {squeeze(text)}
    return _Point(frozenset(topic), frozenset(topic | verbs))


def _is_same_point(one: _Point, other: _Point) -> bool:
    """Return whether two corrections say the same."""
    if min(len(one.topic), len(other.topic)) >= _FEWEST_SHARED:
        return _overlap_well(one.topic, other.topic)
    # One shared word is too little to go by: "fix the lint" is not "run lint".
    return one == other or _overlap_well(one.with_verbs, other.with_verbs)


def _overlap_well(one: frozenset[str], other: frozenset[str]) -> bool:
    """Return whether the smaller set is almost all in the larger, and makes up much of it."""
    shared = len(one & other)
    smaller = min(len(one), len(other))
    larger = max(len(one), len(other))
    return shared >= max(_FEWEST_SHARED, _SHARE_OF_SHORTER * smaller, _SHARE_OF_LONGER * larger)
