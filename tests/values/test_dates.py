import datetime as dt
import random
import re

import pytest

from pecten.values import dates

DAY, MORNING = "2022-07-09 00:00:00", "2022-07-09 06:30:15"


@pytest.mark.parametrize(
    ("text", "meaning"),
    [
        ("2022-07-09T06:30:15.25+02:00", "2022-07-09 04:30:15.250"),
        ("2022-07-09T06:30:15.123456789Z", "2022-07-09 06:30:15.123456789"),
        ("2022-07-09T06:30:15-0800", "2022-07-09 14:30:15"),
        ("Sat, 09 Jul 2022 06:30:15 GMT", MORNING),
        ("Sat, 09 Jul 2022 07:30:15 +0100", MORNING),
        *((text, MORNING) for text in ("1657348215", "1657348215000", "1657348215000000000", "220709 06:30:15")),
        *((text, DAY) for text in ("2022-07-09", "2022/7/9", "2022.07.09", "2022-Jul-09", "2022年07月09日")),
        ("2022年07月09日06时30分15秒", MORNING),
        *((text, DAY) for text in ("7/9/2022", "07/09/22", "07.09.2022", "July 9, 2022", "jul. 9, 2022", "JULY 9, 22")),
        *((text, DAY) for text in ("9 Jul 2022", "9 July 22", "9 Jul. 2022", "2022-07-09 UTC")),
        ("1/2/70", "1970-01-02 00:00:00"),
        ("1/2/69", "2069-01-02 00:00:00"),
        ("Sept. 9, 2022", "2022-09-09 00:00:00"),
        ("July 9, 2022 at 6:30pm", "2022-07-09 18:30:00"),
        ("July 9, 2022, 06:30:15 PM PDT", "2022-07-10 01:30:15"),
        ("9 July 2022, 12:05 am", "2022-07-09 00:05:00"),
        ("2022-07-09 PST", "2022-07-09 08:00:00"),
        ("2022-07-09 +02", "2022-07-08 22:00:00"),
        ("2022-07-09 -08:00", "2022-07-09 08:00:00"),
        ("2022-07-09 06:30 GMT+2", "2022-07-09 04:30:00"),
        ("0001-01-01", "0001-01-01 00:00:00"),
    ],
)
def test_date(text, meaning):
    instant = dates.parse_datetime(text)
    assert dates.datetime_text(instant) == f"{meaning} UTC"
    assert dates.parse_datetime(dates.datetime_text(instant)) == instant


def test_a_missing_year_or_date_is_todays():
    before = dt.datetime.now(dt.UTC)
    time, day = (dates.to_python(dates.parse_datetime(text)) for text in ("6:30pm", "Jul 9 at 6:30 PM"))
    now = (before, dt.datetime.now(dt.UTC))
    assert time.date() in [each.date() for each in now] and day.year in [each.year for each in now]
    assert (time.hour, time.minute, day.month, day.day, day.hour) == (18, 30, 7, 9, 18)


@pytest.mark.parametrize(
    "text",
    [
        "",
        "soon",
        "Monday",
        "12",
        "45000",
        "2022",
        "July",
        "July 2022",
        "2022-07",
        "13/01/2022",
        "2022-13-01",
        "2022-02-30",
        "25:00",
        "2022-07-09 06:30 XYZ",
        "2022-07-09 06:30 +99",
    ],
)
def test_not_a_date(text):
    with pytest.raises(ValueError):
        dates.parse_datetime(text)


@pytest.mark.parametrize(
    ("text", "meaning"),
    [
        ("90", "PT90S"),
        ("0", "P0D"),
        ("2h 30m", "PT9000S"),
        ("1y5d", "R12MO PT432000S"),
        ("-3 days", "-PT259200S"),
        ("1.5 hours", "PT5400S"),
        ("1h, -30 MINS", "PT1800S"),
        ("14M 1m", "R14MO PT60S"),
        ("1.0mo", "PT2629746S"),
        ("1e0 yr", "PT31556952S"),
        ("1ms 1mic 1n 1μs 1us", "PT0.001003001S"),
        ("2w", "PT1209600S"),
        ("1mi", "PT60S"),
    ],
)
def test_duration(text, meaning):
    duration = dates.parse_duration(text)
    assert dates.duration_text(duration) == meaning
    assert dates.parse_duration(meaning) == duration


@pytest.mark.parametrize("text", ["", "h", "1.5", "1h 30", "3 fortnights", "1e99 years"])
def test_not_a_duration(text):
    with pytest.raises(ValueError):
        dates.parse_duration(text)


def test_the_quick_reading_of_iso_dates_agrees_with_the_general_one(monkeypatch):
    def outcome(text):
        try:
            return dates.parse_datetime(text)
        except ValueError:
            return None

    rng, texts = random.Random(0), []
    for _ in range(2000):
        day = f"{rng.randint(1000, 2999)}-{rng.randint(0, 13):02}-{rng.randint(0, 32):02}"
        time = f"{rng.choice('T ')}{rng.randint(0, 24):02}:{rng.randint(0, 60):02}"
        time += rng.choice(["", f":{rng.randint(0, 60):02}", f":07.{rng.randrange(10 ** rng.randint(1, 8))}"])
        zone = rng.choice(["", "Z", " UTC", f"{rng.choice('+-')}{rng.randint(0, 25):02}:{rng.randint(0, 60):02}"])
        texts.append(day + rng.choice(["", time + zone, time + zone]))
    quick = list(map(outcome, texts))
    monkeypatch.setattr(dates, "_PLAIN_ISO", re.compile("never"))
    assert quick == list(map(outcome, texts)) and quick.count(None) < 1000
