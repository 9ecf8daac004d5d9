"""Times as people write them, in `since` and `until` and inside a question.

Every way to write a time names a period: "2026-03" is all of March. Days are in local time.
Patterns are compiled only when they are used, since most searches name no time.
"""

import re
from collections.abc import Callable
from contextlib import suppress
from datetime import date, datetime, timedelta
from typing import NamedTuple

from klodmem._errors import UsageError
from klodmem._model import DAY_MS, HOUR_MS, MINUTE_MS, Period

_MONTHS = (
    "january february march april may june july august september october november december"
).split()
_WEEKDAYS = "monday tuesday wednesday thursday friday saturday sunday".split()
_UNIT_MS = {
    "m": MINUTE_MS,
    "min": MINUTE_MS,
    "minute": MINUTE_MS,
    "h": HOUR_MS,
    "hour": HOUR_MS,
    "d": DAY_MS,
    "w": 7 * DAY_MS,
    "mo": 30 * DAY_MS,
    "y": 365 * DAY_MS,
}
_UNIT_DAYS = {"day": 1, "week": 7, "month": 30, "year": 365}

_ORDINAL = r"(?:st|nd|rd|th)?"
# A month's name with a year, and perhaps a day: "3rd of march 2026", "march 3, 2026".
_DATED = rf"(?:\d\d?{_ORDINAL} (?:of )?)?(?:{'|'.join(_MONTHS)})(?: \d\d?{_ORDINAL})?,? 20\d\d"
# A time counted back from today. A weekday needs "last" or "on" before it.
_RELATIVE = (
    r"today|yesterday|(?:this|last) (?:week|month|year)|\d+ days ago"
    rf"|(?:last |(?<=on ))(?:{'|'.join(_WEEKDAYS)})"
)
# In the middle of a question, or after "from", a relative time may be its subject instead.
_IN_A_QUESTION = (
    rf"(?<![\w.-]){_DATED}\b"
    rf"|\A(?:{_RELATIVE})(?=[ ,])"
    rf"|(?<!from )\b(?:{_RELATIVE})(?=\W*\Z)"
)
# Every match of that pattern holds one of these.
_SIGNS_OF_A_TIME = (" 20", "day", "week", "month", "year")
_LONGEST_QUESTION = 300  # characters


class NamedPeriod(NamedTuple):
    """A period, and the words of a question that name it."""

    words: str
    period: Period


class _AmbiguousDateError(Exception):
    """A date such as 03/04/2026 reads in two ways. The message gives both."""


def since(text: str) -> int:
    """Return the first millisecond of the time that a text names."""
    return _parse_period("since", text).first


def until(text: str) -> int:
    """Return the last millisecond of the month, day, minute or second that a text names."""
    return _parse_period("until", text).last


def named_period(query: str) -> NamedPeriod | None:
    """Return the time that a question names, if it names one."""
    question = query[:_LONGEST_QUESTION].lower()
    if "\n" in query or not any(sign in question for sign in _SIGNS_OF_A_TIME):
        return None
    found = re.search(_IN_A_QUESTION, question)
    if not found:
        return None
    try:
        return NamedPeriod(found[0], _parse_period("query", found[0]))
    except UsageError:  # such as "february 31 2026"
        return None


def _parse_period(argument: str, text: str) -> Period:
    """Read a time in the first format that fits it. An error names the argument."""
    words = " ".join(text.lower().replace(",", " ").split())
    for pattern, read in _FORMATS:
        match = re.fullmatch(pattern, words)
        if not match:
            continue
        try:
            return read(match)
        except _AmbiguousDateError as readings:
            problem = f"{text!r} is ambiguous; it reads as {readings}"
            raise UsageError(f"`{argument}`: {problem}. Give one of those.") from None
        except (ValueError, OverflowError, OSError):
            continue  # there is no such day, but a later format may fit
    raise UsageError(
        f"`{argument}` must be a date (2026-03-01, 2026-03, March 1 2026), "
        "an ISO time (2026-03-01T14:30), an age (12h, 7d, 3 days ago), a weekday, "
        f"today, yesterday, last week or this month; not {text[:40]!r}."
    )


def _midnight(day: date) -> int:
    """Return the first millisecond of a day."""
    return int(datetime(day.year, day.month, day.day).timestamp() * 1000)


def _between(first: date, end: date) -> Period:
    """Return the period from one day up to another, which is not part of it."""
    return Period(_midnight(first), _midnight(end) - 1)


def _whole_day(day: date) -> Period:
    """Return the period of one day."""
    return _between(day, day + timedelta(days=1))


def _whole_month(year: int, month: int) -> Period:
    """Return the period of one month."""
    if month == 12:
        return _between(date(year, 12, 1), date(year + 1, 1, 1))
    return _between(date(year, month, 1), date(year, month + 1, 1))


def _whole_year(year: int) -> Period:
    """Return the period of one year."""
    return _between(date(year, 1, 1), date(year + 1, 1, 1))


def _days_back(days: int) -> date:
    """Return the day so many days before today."""
    return date.today() - timedelta(days=days)


def _index_of(abbreviation: str, names: list[str]) -> int:
    """Return the index of the first name that starts so. Raises `ValueError` if none does."""
    for index, name in enumerate(names):
        if name.startswith(abbreviation):
            return index
    raise ValueError(abbreviation)


def _read_age(match: re.Match[str]) -> Period:
    """Read "12h" or "5 minutes ago" as that one moment."""
    now = int(datetime.now().timestamp() * 1000)
    moment = now - int(match["count"]) * _UNIT_MS[match["unit"]]
    return Period(moment, moment)


def _read_days_ago(match: re.Match[str]) -> Period:
    """Read "3 days ago" or "a week ago" as the whole of that day."""
    count = int(match["count"]) if match["count"].isdigit() else 1
    return _whole_day(_days_back(count * _UNIT_DAYS[match["unit"]]))


def _read_this_or_last(match: re.Match[str]) -> Period:
    """Read "this week", "last month" and their like. A week starts on Monday."""
    today = date.today()
    back = 1 if match["which"] == "last" else 0
    if match["unit"] == "week":
        monday = _days_back(today.weekday() + 7 * back)
        return _between(monday, monday + timedelta(days=7))
    if match["unit"] == "month":
        months = today.year * 12 + today.month - 1 - back
        return _whole_month(months // 12, months % 12 + 1)
    return _whole_year(today.year - back)


def _read_weekday(match: re.Match[str]) -> Period:
    """Read "tuesday" as the latest Tuesday. With "last", today does not count."""
    days = (date.today().weekday() - _index_of(match["name"], _WEEKDAYS)) % 7
    if days == 0 and match["which"] == "last":
        days = 7
    return _whole_day(_days_back(days))


def _read_named_month(match: re.Match[str]) -> Period:
    """Read "march", "3 mar" or "march 3 2026". Without a year, it is the latest that has begun."""
    today = date.today()
    month = _index_of(match["month"], _MONTHS) + 1
    day = int(match["before"] or match["after"] or 0)
    if match["year"]:
        year = int(match["year"])
    elif (month, day) > (today.month, today.day):
        year = today.year - 1
    else:
        year = today.year
    if day:
        return _whole_day(date(year, month, day))
    return _whole_month(year, month)


def _read_year_first(match: re.Match[str]) -> Period:
    """Read "2026-03" or "2026/3/1"."""
    year = int(match["year"])
    month = int(match["month"])
    if match["day"]:
        return _whole_day(date(year, month, int(match["day"])))
    return _whole_month(year, month)


def _read_year_last(match: re.Match[str]) -> Period:
    """Read "25/03/2026" or "03/25/2026", as long as only one order of day and month fits."""
    one, other, year = map(int, match.groups())
    readings = set()
    for month, day in ((one, other), (other, one)):
        with suppress(ValueError):
            readings.add(date(year, month, day))
    if not readings:
        raise ValueError(match[0])
    if len(readings) > 1:
        raise _AmbiguousDateError(" or ".join(map(str, sorted(readings))))
    return _whole_day(readings.pop())


def _read_iso(match: re.Match[str]) -> Period:
    """Read an ISO date or time. A time covers the whole of its last minute or second."""
    text = match[0].upper()
    if len(text) <= len("2026-03-01"):
        return _whole_day(date.fromisoformat(text))
    moment = round(datetime.fromisoformat(text).timestamp() * 1000)
    time_and_zone = text[len("2026-03-01T") :]
    clock = re.split(r"[^\d:.]", time_and_zone)[0]
    lengths_ms = {len("14:30"): MINUTE_MS, len("14:30:05"): 1000}
    return Period(moment, moment + lengths_ms.get(len(clock), 1) - 1)


# Each pattern, and the function that reads its match. Their docstrings give examples.
_FORMATS: tuple[tuple[str, Callable[[re.Match[str]], Period]], ...] = (
    # Only a unit that is spelt out takes a plural: "5ms" is no five minutes.
    (
        r"(?P<count>\d{1,6}) ?(?P<unit>mo|m|h|d|w|y|min|minute|hour)(?:(?<=[nre])s)?(?: ago)?",
        _read_age,
    ),
    (r"(?P<count>\d{1,6}|an?|one) ?(?P<unit>day|week|month|year)s?(?: ago)?", _read_days_ago),
    ("today", lambda _: _whole_day(date.today())),
    ("yesterday", lambda _: _whole_day(_days_back(1))),
    ("(?P<which>this|last) (?P<unit>week|month|year)", _read_this_or_last),
    ("(?:(?P<which>this|last) )?(?P<name>[a-z]{3,9})", _read_weekday),
    (
        rf"(?:(?P<before>\d\d?){_ORDINAL} (?:of )?)?(?P<month>[a-z]{{3,9}})\.?"
        rf"(?: (?P<after>\d\d?){_ORDINAL})?(?: (?P<year>\d{{4}}))?",
        _read_named_month,
    ),
    (r"20\d\d", lambda match: _whole_year(int(match[0]))),
    (r"(?P<year>\d{4})[-/.](?P<month>\d\d?)(?:[-/.](?P<day>\d\d?))?", _read_year_first),
    (r"(\d\d?)[-/.](\d\d?)[-/.](\d{4})", _read_year_last),
    (r"\d.*", _read_iso),
)
