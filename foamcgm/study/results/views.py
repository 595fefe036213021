"""What `report` and `explore` return."""

from dataclasses import dataclass
from pathlib import Path

from foamcgm.errors import shown
from foamcgm.report.blocks import Blocks, Text
from foamcgm.study.results import Result


@dataclass(frozen=True)
class Reported(Result):
    page: Path
    folder: Path  # of the tables and pictures
    answer: list[str]

    def blocks(self) -> Blocks:
        yield from map(Text, self.answer)
        yield Text(pointer=f"Open {shown(self.page)}; its tables are in {shown(self.folder)}")


@dataclass(frozen=True)
class Explored(Result):
    url: str

    def blocks(self) -> Blocks:
        yield Text("Stopped.")
