"""Fingerprints of what steps read: its meaning, and not its bytes. Needs no NumPy.

A fingerprint's keys say what was read, so it can be taken again of the case as it is now:

    NAME             a file's meaning, with all that it includes
    NAME < ORIGIN    a file or variable that NAME draws on; it only serves to name a change
    FOLDER/          the names in a folder that was listed
    $NAME            an environment variable
    absent           the files that were looked for in vain
"""

import os
import re
import shlex
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from foamcgm.foam.inputs.case_files import CaseFiles
from foamcgm.foam.inputs.meaning import meaning
from foamcgm.foam.inputs.resolving import drawn_on
from foamcgm.study import store
from foamcgm.study.store.fingerprints import Fingerprint, changed

ABSENT, FROM = "absent", " < "
WORD = r"\w+"
SETTING = "= "  # in front of what is no file


@dataclass(frozen=True)
class Reads:
    """Files, folders and variables, named as in a fingerprint."""

    names: frozenset[str] = field(default_factory=frozenset)

    @classmethod
    def of(cls, inputs: Fingerprint) -> Reads:
        keys = (key for key in inputs if FROM not in key and not key.startswith(SETTING))
        return cls(frozenset({*keys, *shlex.split(inputs.get(ABSENT, ""))} - {ABSENT}))

    def outside(self) -> list[str]:
        return [name for name in self.names if name.startswith("/")]


def fingerprint(files: CaseFiles, reads: Reads) -> Fingerprint:
    inputs, absent = {}, []
    for name in sorted(reads.names):
        if name.startswith("$"):
            inputs[name] = store.digest(os.environ.get(name[1:], ""))
        elif name.endswith("/"):
            inputs[name] = store.digest(repr([file for file in files if file.startswith(name)]))
        elif stored := files.stored_as(name):
            inputs[name] = meaning(files, stored)
        else:
            absent.append(name)
    return inputs | {ABSENT: shlex.join(absent)}


def origins(files: CaseFiles, names: Iterable[str]) -> Fingerprint:
    """`files` are as the user has them, before they are resolved."""
    found = {}
    for name in filter(files.__contains__, names):
        paths, variables = drawn_on(files, name)
        for path in paths:
            inner = files.name_of(path) or ""
            view = files if inner in files else CaseFiles(path.parent, {path.name: path})
            digest = meaning(view, inner if inner in files else path.name)
            found[f"{name}{FROM}{files.relative(path)}"] = digest
        for macro, value in variables.items():
            found[f"{name}{FROM}${re.findall(WORD, macro)[0]}"] = store.digest(value)
    return found


def with_files(files: CaseFiles, reads: Reads) -> CaseFiles:
    """With the files that `reads` names where they lie, in the case or outside it."""
    there = (name + end for name in reads.names for end in ("", ".gz"))
    more = {name: files.root / name for name in there if name not in files}
    return replace(files, paths={n: p for n, p in more.items() if p.is_file()} | dict(files.paths))


def differences(then: Fingerprint, now: Fingerprint) -> list[str]:
    """What has changed, by the names that the user knows."""
    keys = changed(then, now)
    names: list[str] = []
    for key in keys:
        if key == ABSENT:
            names += set(shlex.split(then.get(key, ""))) ^ set(shlex.split(now.get(key, "")))
        elif FROM not in key:
            drawn = [other.partition(FROM)[2] for other in keys if other.startswith(key + FROM)]
            names += drawn or [key.removeprefix(SETTING)]
    return sorted(set(names))
