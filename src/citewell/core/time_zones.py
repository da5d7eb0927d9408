"""Time zones by name: an IANA key such as `Asia/Seoul`, or a fixed offset such as `+09:00`."""

from contextlib import suppress
from datetime import datetime, tzinfo
from functools import cache
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError


@cache
def parse_time_zone(name: str) -> tzinfo:
    with suppress(ValueError, OSError, ZoneInfoNotFoundError):
        if zone := datetime.strptime(name, "%z").tzinfo if name.startswith(("+", "-")) else ZoneInfo(name):
            return zone
    raise ValueError(f"time_zone must be a name such as Asia/Seoul or an offset such as +09:00, got {name!r}")


def get_local_time_zone_name() -> str:
    """Fall back to the current offset if the process's zone has no IANA key, as with `TZ=KST-9`."""
    from tzlocal import get_localzone_name

    now = datetime.now().astimezone()
    with suppress(ValueError, ZoneInfoNotFoundError):
        if (name := get_localzone_name()) and now.astimezone(parse_time_zone(name)).utcoffset() == now.utcoffset():
            return name
    return f"{now:%:z}"
