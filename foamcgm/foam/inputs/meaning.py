"""What a file means to OpenFOAM, as a digest: comments, spacing and number formats drop out."""

import functools
import gzip
import hashlib
import re
import zlib
from collections.abc import Iterator
from pathlib import Path

from foamcgm.foam.dictionary import NUMBER, Dictionary
from foamcgm.foam.expansion import CODE, COMMENT, HEADER, STRING, without_header
from foamcgm.foam.inputs.case_files import MOST_HANDWRITTEN, CaseFiles
from foamcgm.foam.layout import CONTROL

TOKEN = re.compile(
    rf'{COMMENT}|({STRING}|{CODE}|[(){{}};\[\]]|(?:[^\s(){{}};\[\]"/]|/(?![/*]))+|")', re.S
)
SCRIPT_COMMENT = re.compile(rb"(?m)^[ \t]*(#(?!!).*)?\n")
# These say how results are stored, and not what they are.
BOOKKEEPING = (
    "FoamFile writeFormat writePrecision writeCompression purgeWrite runTimeModifiable graphFormat"
)
LOGGING = re.compile("functions/[^/]+/log")


def meaning(files: CaseFiles, name: str) -> str:
    if not files.is_text(name):
        stat = files.paths[name].stat()
        return _of_data(files.paths[name], (stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns))
    text = files.text(name)
    if Path(name).suffix and not HEADER.match(text):  # a table or a surface: "//" is no comment
        return _digest(text.replace("\r", ""))
    entries, reading = files.survey(name)
    if entries is None or reading.undecided or not HEADER.match(text):
        texts = [text, *(files.text_at(one.target) or "" for one in reading.includes)]
        return _digest("\n".join(canonical(without_header(text)) for text in texts))
    lines = [f"{key} {value}" for key, value in statements(entries, name).items()]
    return _digest("\n".join(lines + list(map(canonical, reading.directives))))


def statements(entries: Dictionary, name: str) -> dict[str, str]:
    """Each value by its path, in an order that keeps only the order that OpenFOAM heeds."""
    ignored = BOOKKEEPING.split() if name == CONTROL else ["FoamFile"]
    kept = Dictionary()
    kept.update({key: entry for key, entry in entries.items() if key not in ignored})
    return {
        key: text
        for key, text in _statements(kept, "")
        if not (name == CONTROL and LOGGING.fullmatch(key))
    }


def _statements(entries: Dictionary, prefix: str) -> Iterator[tuple[str, str]]:
    def is_ordered(key: str) -> bool:
        """Later patterns and patch groups win, and function objects run in turn."""
        is_section = not isinstance(entries[key].value, str)
        return key.startswith('"') or (is_section and prefix in ("boundaryField/", "functions/"))

    for key in sorted(entries, key=lambda key: (is_ordered(key), "" if is_ordered(key) else key)):
        value = entries[key].value
        if isinstance(value, str):
            yield prefix + key, canonical(value)
        else:
            yield prefix + key, "{}"
            yield from _statements(value, f"{prefix}{key}/")


def canonical(text: str) -> str:
    tokens = filter(None, TOKEN.findall(text.replace("\r", "")))
    return " ".join(repr(float(word) + 0) if NUMBER.fullmatch(word) else word for word in tokens)


@functools.lru_cache(1024)
def _of_data(path: Path, stamp: tuple[int, ...]) -> str:
    """`stamp` tells this cache when the file has changed."""
    digest = hashlib.sha256()
    try:
        with gzip.open(path) if path.suffix == ".gz" else path.open("rb") as stream:
            start = stream.read(MOST_HANDWRITTEN)
            if start.startswith(b"#!") and b"\0" not in start:
                start = SCRIPT_COMMENT.sub(b"", start.replace(b"\r", b""))
            header = HEADER.match(start[:4096].decode("latin-1"))
            digest.update(start[header.end() :] if header else start)
            while piece := stream.read(1 << 24):
                digest.update(piece)
    except EOFError, gzip.BadGzipFile, zlib.error:
        digest.update(path.read_bytes())
    return digest.hexdigest()[:16]


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode("utf-8", "surrogateescape")).hexdigest()[:16]
