"""Tells which files under a folder were read, written or removed since it was last asked."""

import os
import sys
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

lazy from inotify_simple import INotify

OPENED, WROTE, READ = 0x20, 0x08, 0x10  # inotify's OPEN, CLOSE_WRITE and CLOSE_NOWRITE
UNWATCHED = ("dynamicCode", "processor0")


@dataclass
class Changes:
    read: set[str] = field(default_factory=set)
    written: set[str] = field(default_factory=set)
    removed: set[str] = field(default_factory=set)


class Watcher:
    """Names are relative to the case, which lies somewhere under `top`."""

    def __init__(self, top: Path, case: Path) -> None:
        self.top, self.case = top, case
        self._folders: dict[int, str] = {}
        self._opened: set[str] = set()
        self._events = None
        if sys.platform == "linux":
            self._events = INotify()
        self._stamps = self._scan()

    def changes(self) -> Changes:
        opened, before, self._stamps = self._take_opened(), self._stamps, self._scan()
        written = {name for name, stamp in self._stamps.items() if before.get(name) != stamp}
        return Changes(opened & before.keys(), written, before.keys() - self._stamps.keys())

    def forget(self, *names: str) -> None:
        """These were opened or written by the caller, and not by the script."""
        self._opened = self._take_opened() - set(names)
        for name in names:
            self._stamps.pop(name, None)
            if (self.case / name).is_file():
                self._stamps[name] = _stamp((self.case / name).stat())

    def adopt(self, *names: str) -> None:
        """Files that the caller has put there, perhaps in new folders."""
        self._scan()
        self.forget(*names)

    def names(self) -> list[str]:
        return list(self._stamps)

    def file_with(self, inode: int) -> str | None:
        return next((name for name, stamp in self._stamps.items() if stamp[0] == inode), None)

    def close(self) -> None:
        if self._events:
            self._events.close()
        self._events = None

    def _take_opened(self) -> set[str]:
        """For reading. Where the system does not tell, or loses count, every file may have been."""
        if self._events is None:
            return set(self._stamps)
        opened, self._opened = self._opened, set()
        balance: Counter[str] = Counter()  # a script that is being read stays open
        while events := self._events.read(timeout=0):
            for event in events:
                name = self._folders.get(event.wd, "") + event.name
                balance[name] += bool(event.mask & OPENED) - bool(event.mask & WROTE)
                if event.wd < 0:
                    opened.update(self._stamps)
                elif event.mask & READ:
                    opened.add(name)
        return opened | {name for name, count in balance.items() if count > 0}

    def _scan(self) -> dict[str, tuple[int, int, int]]:
        stamps = {}
        for folder, folders, files in os.walk(self.top, followlinks=True):
            folders[:] = [
                inner
                for inner in folders
                if inner not in UNWATCHED and Path(folder, inner).resolve().is_relative_to(self.top)
            ]
            prefix = f"{os.path.relpath(folder, self.case)}/".removeprefix("./")
            try:
                if self._events:
                    self._folders[self._events.add_watch(folder, OPENED | WROTE | READ)] = prefix
            except FileNotFoundError:  # the script has just removed it
                continue
            for file in files:
                try:
                    stamps[prefix + file] = _stamp(Path(folder, file).stat())
                except OSError:  # or it is a link to nothing
                    continue
        return stamps


def _stamp(found: os.stat_result) -> tuple[int, int, int]:
    return found.st_ino, found.st_size, found.st_ctime_ns
