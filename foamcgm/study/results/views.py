"""What `report` and `explore` return."""

from dataclasses import dataclass
from pathlib import Path

from foamcgm.study.results import Result


@dataclass(frozen=True)
class Reported(Result):
    page: Path
    folder: Path  # of the tables and pictures
    answer: list[str]


@dataclass(frozen=True)
class Explored(Result):
    url: str
