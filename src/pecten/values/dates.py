"""Dates and durations. A date is nanoseconds since 1970 in UTC; a duration is (months, nanoseconds)."""

import datetime as dt
import re
from contextlib import suppress
from fractions import Fraction
from functools import cache
from typing import Any, TypeAlias

import numpy as np

Duration: TypeAlias = tuple[int, int]

SECOND = 10**9
EPOCH = dt.datetime(1970, 1, 1, tzinfo=dt.UTC)
_HOURS_FROM_UTC = {"EST": -5, "EDT": -4, "CST": -6, "CDT": -5, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7}
_HOURS_FROM_UTC |= dict.fromkeys(("UTC", "GMT", "UT", "Z"), 0)
_NUMPY_UNITS = {"W": 604800 * SECOND, "D": 86400 * SECOND, "h": 3600 * SECOND, "m": 60 * SECOND, "s": SECOND}
_NUMPY_UNITS |= {"ms": 10**6, "us": 1000, "ns": 1}

# (full name, shortest prefix, months, nanoseconds); the first match wins.
_UNITS = [
    ("nanoseconds", 1, 0, 1),
    ("nsecs", 1, 0, 1),
    ("microseconds", 3, 0, 1000),
    ("usecs", 1, 0, 1000),
    ("μsecs", 1, 0, 1000),
    ("milliseconds", 3, 0, 10**6),
    ("msecs", 2, 0, 10**6),
    ("seconds", 1, 0, SECOND),
    ("secs", 1, 0, SECOND),
    ("minutes", 1, 0, 60 * SECOND),
    ("mins", 1, 0, 60 * SECOND),
    ("hours", 1, 0, 3600 * SECOND),
    ("hrs", 1, 0, 3600 * SECOND),
    ("days", 1, 0, 86400 * SECOND),
    ("weeks", 1, 0, 604800 * SECOND),
    ("months", 2, 1, 2_629_746 * SECOND),
    ("years", 1, 12, 31_556_952 * SECOND),
    ("yrs", 1, 12, 31_556_952 * SECOND),
]
_TERM = r"(-?\d{1,30}(?:\.\d{0,30})?(?:[eE][-+]?\d{1,2})?)\W*?([^\W\d_]+)"
NUMBERED_DATE = re.compile(r"\s*(\d\d?)[-/.] ?(\d\d?)[-/.] ?\d\d")
_MONTH = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
_TIME = re.compile(r"(?<!\d)\d\d?(?::\d\d?(?::\d\d?(?:[.,]\d+)?)?|(?= ?[ap]\.?m))|(?<=\dT)\d{4,6}", re.IGNORECASE)
_ZONE = re.compile(
    rf"(?:(?<![a-z])({'|'.join(_HOURS_FROM_UTC)}))?\s*(?:([+-])(\d\d?)(?::?([0-5]\d))?)?(?:\s*\(\w+\))?$", re.IGNORECASE
)
_PLAIN_ISO = re.compile(
    r"[12]\d{3}-\d\d-\d\d(?:[T ](?:[01]\d|2[0-3]):\d\d(?::\d\d(?:\.\d{1,6})?)?(?:Z| UTC|[+-]\d\d:[0-5]\d)?)?", re.ASCII
)
_FROM_CHINESE = str.maketrans("年月日时分秒", "-- :: ")
_ISO_DURATION = r"(?:R(-?\d+)MO )?(-?)P(?:(\d+)D)?(?:T(?:(\d+)H)?(?:(\d+)M)?(?:(\d+(?:\.\d+)?)S)?)?"


def from_python(moment: dt.datetime) -> int:
    """The instant of a `datetime` or a pandas `Timestamp`. One without a zone is in UTC."""
    aware = moment if moment.tzinfo else moment.replace(tzinfo=dt.UTC)
    return nanoseconds_in(aware - EPOCH)


def nanoseconds_in(span: dt.timedelta) -> int:
    """The length of a `timedelta` or a pandas `Timedelta`."""
    return span // dt.timedelta(microseconds=1) * 1000 + getattr(span, "nanoseconds", 0)


def from_numpy(ticks: list[int], dtype: Any) -> list[Any]:
    """The dates or durations that these counts stand for in a NumPy type, which may be out of range."""
    unit, multiple = np.datetime_data(dtype)
    if unit in ("Y", "M"):
        months = [tick * multiple * (12 if unit == "Y" else 1) for tick in ticks]
        return [shift(0, each, 0) if dtype.kind == "M" else (each, 0) for each in months]
    if unit not in _NUMPY_UNITS:
        raise ValueError(f"`{dtype}` has no unit from years to nanoseconds")
    size = multiple * _NUMPY_UNITS[unit]
    return [tick * size for tick in ticks] if dtype.kind == "M" else [(0, tick * size) for tick in ticks]


def checked(value: Any) -> Any:
    """A date or a duration. Raises ValueError if it is out of range."""
    if isinstance(value, tuple):
        return checked_duration(*value)
    try:
        to_python(value)
    except OverflowError:
        raise ValueError("the date is out of range") from None
    return value


def to_python(instant: int) -> dt.datetime:
    """The instant, to the microsecond. Raises OverflowError outside the years 1 to 9999."""
    return EPOCH + dt.timedelta(microseconds=instant // 1000)


@cache
def _date_parser() -> Any:
    from dateutil import parser

    class FixedCentury(parser.parserinfo):
        def convertyear(self, year: int, century_specified: bool = False) -> int:
            return year if year > 99 or century_specified else year + (1900 if year >= 70 else 2000)

    return parser.parser(FixedCentury())


def _without_zone(text: str) -> tuple[str, int]:
    """The text before its zone, and the zone's seconds from UTC. dateutil reads no zone after a bare date."""
    zone = _ZONE.search(text)
    assert zone is not None
    name, sign, hours, minutes = zone.groups()
    before = text[: zone.start()]
    follows_time = re.search(r"(?::\d\d(?:[.,]\d+)?|[ap]m|T\d+)$", before, re.IGNORECASE)
    if sign == "-" and not (name or follows_time or zone[0][0].isspace()):
        return text, 0  # The end of a date, as in 2022-07-09.
    if sign and int(hours) > 23:
        raise ValueError(f"{text!r} has no valid zone")
    offset = int(f"{sign}1") * (int(hours) * 3600 + int(minutes or 0) * 60) if sign else 0
    return before, offset + 3600 * _HOURS_FROM_UTC[(name or "UTC").upper()]


def _refuse_zone(name: str | None, offset: int | None) -> int:
    if name or offset:
        raise ValueError(f"unknown time zone {name}")
    return 0


def date_parts(text: str) -> list[str]:
    """The numbers and the month's name in front of the time."""
    return re.findall(rf"\d+|{_MONTH}", _TIME.sub(" ", text), re.IGNORECASE)


def _is_whole(text: str) -> bool:
    """dateutil completes any fragment from today's date. Only a missing year or date may be completed."""
    match date_parts(text):
        case []:
            return bool(_TIME.search(text))
        case [packed]:
            return packed.isdigit() and (len(packed) == 8 or (len(packed) == 6 and bool(_TIME.search(text))))
        case [first, second]:
            return first.isdigit() != second.isdigit() and 0 < int(first if first.isdigit() else second) <= 31
        case parts:
            return len(parts) == 3


def parse_datetime(text: str, day_first: bool = False) -> int:
    """Raises ValueError if `text` is not a date."""
    text = text.strip()
    if _PLAIN_ISO.fullmatch(text):  # Most dates are written so, and dateutil takes fifty times as long.
        with suppress(ValueError):
            return from_python(dt.datetime.fromisoformat(text.removesuffix(" UTC")))
    if re.fullmatch(r"[0-9]{10}(?:[0-9]{3})?|[0-9]{19}", text):
        return int(text) * 10 ** (19 - len(text))
    if len(text) > 100:
        raise ValueError("this is too long for a date")
    text, offset = _without_zone(text.translate(_FROM_CHINESE).strip())
    numbered = NUMBERED_DATE.match(text)
    if not _is_whole(text) or (numbered and int(numbered[2 if day_first else 1]) > 12):
        raise ValueError(f"{text!r} is not a date")
    # dateutil stops at microseconds.
    beyond = re.search(r":\d\d\.\d{6}(\d{1,3})", text)
    today = dt.datetime.combine(dt.datetime.now(dt.UTC).date(), dt.time())
    year_first = bool(re.match(r"\d{4}", text))
    try:
        moment = _date_parser().parse(
            text, default=today, tzinfos=_refuse_zone, yearfirst=year_first, dayfirst=day_first and not year_first
        )
        instant = from_python(moment) - offset * SECOND + (int(beyond[1].ljust(3, "0")) if beyond else 0)
        to_python(instant)
    except ArithmeticError as error:
        raise ValueError(f"{text!r} is out of range") from error
    return instant


def parse_duration(text: str) -> Duration:
    """Raises ValueError if `text` is not a duration. It also reads what `duration_text` writes."""
    text = text.strip()
    if re.fullmatch(r"-?\d{1,30}", text):
        return checked_duration(0, int(text) * SECOND)
    if (iso := re.fullmatch(_ISO_DURATION, text)) and any(iso.groups()[2:]):
        seconds = sum(Fraction(part or 0) * unit for part, unit in zip(iso.groups()[2:], (86400, 3600, 60, 1)))
        return checked_duration(int(iso[1] or 0), int(seconds * SECOND) * (-1 if iso[2] else 1))
    terms = re.findall(_TERM, text)
    if not terms or re.search(r"\w", re.sub(_TERM, "", text)):
        raise ValueError(f"{text!r} is not a duration")
    months = nanoseconds = 0
    for number, unit in terms:
        prefix = "mo" if unit == "M" else unit.casefold()
        matches = [(m, n) for name, least, m, n in _UNITS if len(prefix) >= least and name.startswith(prefix)]
        if not matches:
            raise ValueError(f"unknown unit {unit!r}")
        unit_months, unit_nanoseconds = matches[0]
        if unit_months and number.lstrip("-").isdigit():
            months += int(number) * unit_months
        else:
            nanoseconds += int(Fraction(number) * unit_nanoseconds)
    return checked_duration(months, nanoseconds)


def checked_duration(months: int, nanoseconds: int) -> Duration:
    """The duration. Raises ValueError if it is out of range."""
    if abs(months) >= 2**31 or abs(nanoseconds) >= 2**63 * 10**6:
        raise ValueError("the duration is out of range")
    return months, nanoseconds


def shift(instant: int, months: int, nanoseconds: int) -> int:
    """Move by months first, keeping the day within the month. Out of range is a ValueError or OverflowError."""
    if months:
        from dateutil.relativedelta import relativedelta

        instant = from_python(to_python(instant) + relativedelta(months=months)) + instant % 1000
    to_python(instant + nanoseconds)
    return instant + nanoseconds


def datetime_text(instant: int) -> str:
    """A date in UTC, with as many decimals as it needs, in threes."""
    decimals = f"{instant % SECOND:09}"
    while decimals.endswith("000"):
        decimals = decimals[:-3]
    whole = to_python(instant).replace(tzinfo=None).isoformat(" ", "seconds")
    return f"{whole}.{decimals} UTC" if decimals else f"{whole} UTC"


def duration_text(duration: Duration) -> str:
    """A duration in ISO 8601's seconds, after its months if it has any."""
    months, nanoseconds = duration
    seconds, rest = divmod(abs(nanoseconds), SECOND)
    decimals = f".{rest:09}".rstrip("0") if rest else ""
    text = f"{'-' * (nanoseconds < 0)}PT{seconds}{decimals}S" if nanoseconds else "P0D"
    return f"R{months}MO {text}" if months else text
