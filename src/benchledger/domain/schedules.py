"""Computes the times at which a cron schedule is due."""

from collections.abc import Iterator
from datetime import datetime
from zoneinfo import ZoneInfo

from benchledger.domain.errors import InputError


def scheduled_times(
    cron: str, timezone: str, start: datetime, *, reverse: bool = False
) -> Iterator[datetime]:
    """Iterate over the scheduled times after `start`, or backwards from it with `reverse`."""
    from cronsim import CronSim, CronSimError

    try:
        if len(cron.split()) != 5:  # Libraries disagree on where a field for seconds stands.
            raise ValueError(cron)
        return CronSim(cron, start.astimezone(ZoneInfo(timezone)), reverse=reverse)
    except (CronSimError, KeyError, ValueError, OSError) as error:
        raise InputError(
            f'Cannot read the schedule "{cron}" in the time zone {timezone}. In benchledger.yaml, '
            'write it like nightly: {cron: "0 2 * * *", timezone: Europe/Paris}'
        ) from error
