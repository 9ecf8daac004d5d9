"""Times as people write them, in `since` and `until` and inside a question. Each names a period."""

import re
from collections.abc import Callable
from contextlib import suppress
from datetime import date, datetime, timedelta
from typing import NamedTuple

from klodmem._errors import UsageError
from klodmem._model import Period

_SECONDS = {"m": 60, "min": 60, "minute": 60, "h": 3600, "hour": 3600, "d": 86400, "w": 7 * 86400}
_SECONDS |= {"mo": 30 * 86400, "y": 365 * 86400}
_MONTHS = (
    "january february march april may june july august september october november december".split()
)
_WEEKDAYS = "monday tuesday wednesday thursday friday saturday sunday".split()
_DAY = timedelta(days=1)
_ORDINAL = r"(?:st|nd|rd|th)?"
_DATED = rf"(?:\d\d?{_ORDINAL} (?:of )?)?(?:{'|'.join(_MONTHS)})(?: \d\d?{_ORDINAL})?,? 20\d\d"
_RECENT = rf"today|yesterday|(?:this|last) (?:week|month|year)|(?:last |(?<=on ))(?:{'|'.join(_WEEKDAYS)})|\d+ days ago"


class NamedPeriod(NamedTuple):
    words: str
    period: Period


def since(text: str) -> int:
    return _period("since", text).first


def until(text: str) -> int:
    """It takes in the whole of the month, day, minute or second that it names."""
    return _period("until", text).last


def _period(name: str, text: str) -> Period:
    words = " ".join(text.lower().replace(",", " ").split())
    for pattern, read in _FORMS:
        if match := re.fullmatch(pattern, words):
            try:
                return read(match)
            except _TwoReadingsError as error:
                raise UsageError(
                    f"`{name}`: {text!r} is ambiguous; it reads as {error}. Give one of those."
                ) from None
            except (ValueError, OverflowError, OSError):
                continue
    raise UsageError(
        f"`{name}` must be a date (2026-03-01, 2026-03, March 1 2026), an ISO time (2026-03-01T14:30), an age "
        f"(12h, 7d, 3 days ago), a weekday, today, yesterday, last week or this month; not {text[:40]!r}."
    )


def named_period(query: str) -> NamedPeriod | None:
    """A time that a question names. One such as "last week" counts only at either end, where it is no subject."""
    pattern = rf"(?<![\w.-]){_DATED}\b|\A(?:{_RECENT})(?=[ ,])|(?<!from )\b(?:{_RECENT})(?=\W*\Z)"
    if "\n" not in query and (named := re.search(pattern, query.lower()[:300])):
        with suppress(UsageError):
            return NamedPeriod(named[0], _period("query", named[0]))
    return None


class _TwoReadingsError(Exception):
    pass


def _days(first: date, end: date | None = None) -> Period:
    """From one day up to another, in local time."""
    start, stop = (
        datetime(day.year, day.month, day.day).timestamp() for day in (first, end or first + _DAY)
    )
    return Period(int(start * 1000), int(stop * 1000) - 1)


def _month(year: int, month: int) -> Period:
    return _days(date(year, month, 1), date(year + month // 12, month % 12 + 1, 1))


def _starting_with(word: str, names: list[str]) -> int:
    """The place of the name that a word is, or is short for."""
    return [name.startswith(word) for name in names].index(True)


def _age(match: re.Match[str]) -> Period:
    moment = int((datetime.now().timestamp() - int(match[1]) * _SECONDS[match[2]]) * 1000)
    return Period(moment, moment)


def _days_ago(match: re.Match[str]) -> Period:
    length = {"day": 1, "week": 7, "month": 30, "year": 365}[match[2]]
    return _days(date.today() - _DAY * length * (int(match[1]) if match[1].isdigit() else 1))


def _this_or_last(match: re.Match[str]) -> Period:
    today, back = date.today(), int(match[1] == "last")
    if match[2] == "week":
        monday = today - _DAY * (today.weekday() + 7 * back)
        return _days(monday, monday + 7 * _DAY)
    if match[2] == "month":
        year, month = divmod(today.year * 12 + today.month - 1 - back, 12)
        return _month(year, month + 1)
    return _days(date(today.year - back, 1, 1), date(today.year - back + 1, 1, 1))


def _weekday(match: re.Match[str]) -> Period:
    """The latest one. With `last`, today does not count."""
    latest = date.today() - _DAY if match[1] == "last" else date.today()
    return _days(latest - _DAY * ((latest.weekday() - _starting_with(match[2], _WEEKDAYS)) % 7))


def _named_month(match: re.Match[str]) -> Period:
    """Without a year, the latest that has begun."""
    today, month = date.today(), _starting_with(match["month"], _MONTHS) + 1
    day = int(match["before"] or match["after"] or 0)
    year = int(match["year"] or today.year - ((month, day) > (today.month, today.day)))
    return _days(date(year, month, day)) if day else _month(year, month)


def _year_last(match: re.Match[str]) -> Period:
    one, other, year = map(int, match.groups())
    readings = set()
    for month, day in ((one, other), (other, one)):
        with suppress(ValueError):
            readings.add(date(year, month, day))
    if len(readings) > 1:
        raise _TwoReadingsError(" or ".join(map(str, sorted(readings))))
    return _days(min(readings))


def _iso(match: re.Match[str]) -> Period:
    if len(match[0]) <= 10:
        return _days(date.fromisoformat(match[0].upper()))
    moment = round(datetime.fromisoformat(match[0].upper()).timestamp() * 1000)
    clock = re.match(r"[\d:.]*", match[0][11:])
    return Period(moment, moment + {5: 59_999, 8: 999}.get(len(clock[0]) if clock else 0, 0))


_FORMS: tuple[tuple[str, Callable[[re.Match[str]], Period]], ...] = (
    (r"(\d{1,6}) ?(mo|m|h|d|w|y|min|minute|hour)(?:(?<=[nre])s)?(?: ago)?", _age),
    (r"(\d{1,6}|an?|one) ?(day|week|month|year)s?(?: ago)?", _days_ago),
    ("today", lambda _: _days(date.today())),
    ("yesterday", lambda _: _days(date.today() - _DAY)),
    ("(this|last) (week|month|year)", _this_or_last),
    ("(?:(this|last) )?([a-z]{3,9})", _weekday),
    (
        rf"(?:(?P<before>\d\d?){_ORDINAL} (?:of )?)?(?P<month>[a-z]{{3,9}})\.?"
        rf"(?: (?P<after>\d\d?){_ORDINAL})?(?: (?P<year>\d{{4}}))?",
        _named_month,
    ),
    (r"(20\d\d)", lambda m: _days(date(int(m[1]), 1, 1), date(int(m[1]) + 1, 1, 1))),
    (r"(\d{4})[-/](\d\d?)", lambda m: _month(int(m[1]), int(m[2]))),
    (r"(\d{4})[-/.](\d\d?)[-/.](\d\d?)", lambda m: _days(date(*map(int, m.groups())))),
    (r"(\d\d?)[-/.](\d\d?)[-/.](\d{4})", _year_last),
    (r"\d.*", _iso),
)
