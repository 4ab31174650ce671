"""Durations: written as "30d", "6h" or "5m", and represented as integer microseconds."""

import re

from oddsmith._core.errors import OddsmithError

MINUTE = 60_000_000
HOUR = 60 * MINUTE
DAY = 24 * HOUR
WEEK = 7 * DAY
MAX_DURATION = 36_500 * DAY

_DURATION_PATTERN = re.compile(r"(\d+)([wdhm])")
_UNIT_MICROSECONDS = {"w": WEEK, "d": DAY, "h": HOUR, "m": MINUTE}
_UNIT_NAMES = {"w": "week", "d": "day", "h": "hour", "m": "minute"}
_ALIASES = {"daily": "1d", "hourly": "1h"}


def parse_duration(duration: str) -> int:
    """Return `duration` in microseconds.

    >>> parse_duration("2h") == 2 * HOUR
    True
    """
    text = _ALIASES.get(duration, duration) if isinstance(duration, str) else ""
    match = _DURATION_PATTERN.fullmatch(text)
    microseconds = int(match[1]) * _UNIT_MICROSECONDS[match[2]] if match else 0
    if not 0 < microseconds <= MAX_DURATION:
        raise OddsmithError(
            f"{duration!r} is not a duration between one minute and 100 years.",
            'write an integer and a unit (m minutes, h hours, d days, w weeks), such as "7d".',
        )
    return microseconds


def format_duration(microseconds: int) -> str:
    """Format `microseconds` for a message, in days, hours or minutes.

    >>> format_duration(10 * DAY), format_duration(HOUR)
    ('10 days', '1 hour')
    """
    unit = next((unit for unit in "dh" if microseconds >= _UNIT_MICROSECONDS[unit]), "m")
    count = round(microseconds / _UNIT_MICROSECONDS[unit], 1)
    return f"{count:g} {_UNIT_NAMES[unit]}{'' if count == 1 else 's'}"


def spell_out_durations(text: str) -> str:
    """Return `text` with the unit of each duration in it as a word.

    >>> spell_out_durations("1h"), spell_out_durations("over 30d"), spell_out_durations("daily")
    ('1 hour', 'over 30 days', 'daily')
    """

    def format_match(match: re.Match[str]) -> str:
        return f"{match[1]} {_UNIT_NAMES[match[2]]}{'' if match[1] == '1' else 's'}"

    return re.sub(r"(?<![\w$.])(\d+)([wdhm])\b", format_match, text)
