"""Obtains the Stanford bunny, which may not be shipped, and places it in the bunny template."""

import io
import subprocess
import tarfile
import tempfile
from pathlib import Path

import numpy as np

from foamcgm.errors import FoamcgmError
from foamcgm.foam.installation import cache_folder
from foamcgm.foam.surfaces import read_surface, write_surface
from foamcgm.study import store

PACKAGE = "glmark2-data"
INSTALLED = Path("/usr/share/glmark2/models/bunny.obj")
SIZE = 100.0
CUT = 4.0  # how much lies below y = 0


def place_surface(case: Path, file: Path | None) -> None:
    surface = read_surface(file or obtain()).surface
    low, extent = surface.points.min(axis=0), np.ptp(surface.points, axis=0)
    scale = SIZE / extent.max()
    points = (surface.points - low - extent * [0.5, 0, 0.5]) * scale - [0, CUT, 0]
    (case / "constant/triSurface").mkdir()
    write_surface(case / "constant/triSurface/bunny.stl", surface, points)
    (x, top, z), centre = points.max(axis=0), points[points[:, 1] >= 0].mean(axis=0)
    numbers = {"halfX": x, "top": top, "halfZ": z}
    numbers |= dict(zip(("centreX", "centreY", "centreZ"), centre, strict=True))
    (case / "constant/placement").write_text(
        "// The surface's extent, and the mean of its vertices above y = 0.\n"
        + "".join(f"{key:<8} {value:.6f};\n" for key, value in numbers.items())
    )


def obtain() -> Path:
    """From Debian's package if it is installed, else downloaded from it without root."""
    cached = cache_folder() / INSTALLED.name
    if INSTALLED.is_file() or cached.is_file():
        return cached if cached.is_file() else INSTALLED
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "partial").mkdir()
        apt = ["apt-get", "-q", "-o", f"Dir::State::Lists={folder}", "-o", f"Dir::Cache={folder}"]
        try:
            subprocess.run([*apt, "update"], capture_output=True)  # one bad source is no obstacle
            subprocess.run([*apt, "download", PACKAGE], cwd=folder, capture_output=True, check=True)
            unpack = ["dpkg-deb", "--fsys-tarfile", *map(str, Path(folder).glob("*.deb"))]
            archive = subprocess.run(unpack, capture_output=True, check=True).stdout
        except FileNotFoundError, subprocess.CalledProcessError:
            raise FoamcgmError(
                f"could not download Debian's {PACKAGE}, which has the bunny. Install that "
                "package, or pass a watertight bunny of your own with --surface FILE."
            ) from None
    with tarfile.open(fileobj=io.BytesIO(archive)) as members:
        member = members.extractfile(f".{INSTALLED}")
        assert member is not None
        cached.parent.mkdir(parents=True, exist_ok=True)
        store.write_file(cached, member.read())
    return cached
