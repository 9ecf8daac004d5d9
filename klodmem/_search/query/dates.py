"""Times as people write them: in `since` and `until`, and inside a question."""

import re
from contextlib import suppress
from datetime import date, datetime, timedelta

from klodmem._errors import UsageError

FOREVER = 1 << 60
_UNITS = {"m": 60, "h": 3600, "d": 86400, "w": 7 * 86400, "mo": 30 * 86400, "y": 365 * 86400}
_MONTHS = "january february march april may june july august september october november december".split()
_WEEKDAYS = "monday tuesday wednesday thursday friday saturday sunday".split()
_DAY = timedelta(days=1)
_NAMED = re.compile(
    r"\b(?:(?P<iso>\d{4}-\d\d-\d\d)|(?P<recent>yesterday|last week|last month)"
    rf"|(?:(?P<before>\d\d?)(?:st|nd|rd|th)? (?:of )?)?(?P<month>{'|'.join(_MONTHS)})"
    r"(?: (?P<after>\d\d?)(?:st|nd|rd|th)?\b)?(?:,? ?(?P<year>\d{4}))?)\b"
)


def _start(day: date) -> int:
    return int(datetime(day.year, day.month, day.day).timestamp() * 1000)


def bound(name: str, text: str) -> int:
    """Milliseconds since the epoch. `until` takes in the whole of the day, minute or second it names."""
    word, today = text.strip().lower(), date.today()
    with suppress(ValueError, OverflowError, OSError):
        if ago := re.fullmatch(r"(\d{1,6}) ?(mo|m|h|d|w|y)", word):
            return int((datetime.now().timestamp() - int(ago[1]) * _UNITS[ago[2]]) * 1000)
        if word in _WEEKDAYS:
            day = today - _DAY * ((today.weekday() - _WEEKDAYS.index(word)) % 7)
        elif word in ("today", "yesterday"):
            day = today - _DAY * (word == "yesterday")
        elif len(word) <= 10:
            day = date.fromisoformat(word)
        else:
            moment = round(datetime.fromisoformat(word.upper()).timestamp() * 1000)
            clock = re.match(r"[\d:.]*", word[11:])
            slack = {5: 59_999, 8: 999}.get(len(clock[0]) if clock else 0, 0)
            return moment + slack * (name == "until")
        return _start(day + _DAY) - 1 if name == "until" else _start(day)
    raise UsageError(
        f"`{name}` must be a date (2026-03-01), an ISO time (2026-03-01T14:30), an age (12h, 7d, 2w), "
        f"a weekday, today or yesterday; not {text[:40]!r}."
    )


def named_periods(query: str) -> list[tuple[int, int]]:
    """The periods that a question names, each drawn out by the days in which people still talk of it."""
    periods = []
    today = date.today()
    for match in _NAMED.finditer(query.lower()):
        spans = []
        with suppress(ValueError, OverflowError, OSError):
            if match["iso"]:
                spans = [(date.fromisoformat(match["iso"]), 1)]
            elif match["recent"]:
                days = {"yesterday": 1, "last week": 14, "last month": 62}[match["recent"]]
                spans = [(today - _DAY * days, days)]
            elif match[0] not in ("may", "march"):  # alone, these are more often verbs
                day = int(match["before"] or match["after"] or 0)
                years = [int(match["year"])] if match["year"] else range(today.year - 5, today.year + 1)
                spans = [(date(y, _MONTHS.index(match["month"]) + 1, day or 1), 1 if day else 31) for y in years]
            periods += [(_start(first - _DAY), _start(first + _DAY * (days + 4))) for first, days in spans]
    return periods


def since(text: str) -> int:
    return bound("since", text)


def until(text: str) -> int:
    return bound("until", text)
