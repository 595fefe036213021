"""The `cluster` dictionary of the settings file."""

import re
from dataclasses import dataclass
from typing import Self

from foamcgm.study.settings.section import Section

KEYS = (
    "queue",
    "account",
    "wallTime",
    "setup",
    "runsPerJob",
    "maxJobs",
    "ranksPerNode",
    "launcher",
    "poll",
    "options",
)
CLOCK = re.compile(r"(?:(\d+)-)?(\d+):([0-5]\d):([0-5]\d)")


@dataclass(frozen=True)
class ClusterSettings:
    queue: str | None
    account: str | None
    wall_time: float  # seconds
    setup: tuple[str, ...]  # shell lines that start each job
    runs_per_job: int
    most_jobs: int
    ranks_per_node: int | None  # by default, one node holds all
    launcher: str
    poll: float  # seconds
    options: dict[str, str]  # for the scheduler, such as mem or constraint

    @classmethod
    def read(cls, top: Section) -> Self:
        section = top.section("cluster", KEYS)
        options = section.section("options", None)
        return cls(
            queue=section.word("queue") if "queue" in section else None,
            account=section.word("account") if "account" in section else None,
            wall_time=_seconds(section) if "wallTime" in section else 3600.0,
            setup=section.words("setup"),
            runs_per_job=round(section.optional("runsPerJob", 1) or 1),
            most_jobs=round(section.optional("maxJobs", 1) or 100),
            ranks_per_node=round(section.number("ranksPerNode", 1))
            if "ranksPerNode" in section
            else None,
            launcher=section.word("launcher") if "launcher" in section else "mpirun -np RANKS",
            poll=section.optional("poll", 0.1) or 30.0,
            options={key: options.word(key) for key in options.entries},
        )


def _seconds(section: Section) -> float:
    clock = CLOCK.fullmatch(section.word("wallTime"))
    if clock is None:
        raise section.wrong("wallTime", 'hours, minutes and seconds, such as "12:00:00"')
    days, hours, minutes, seconds = (int(part or 0) for part in clock.groups())
    return float(((days * 24 + hours) * 60 + minutes) * 60 + seconds)
