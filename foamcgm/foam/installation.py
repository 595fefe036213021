"""Finds the user's OpenFOAM, or installs one into the user's cache."""

import os
import platform
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
lazy import asyncio

from platformdirs import user_cache_path
lazy import rattler
lazy from filelock import FileLock

from foamcgm.errors import FoamcgmError

PACKAGE = "openfoam=2412"
PROBE = "blockMesh"
PARTS = ("bin", "etc", "lib", "platforms", "src", "wmake")
COMPLETE = ".foamcgm-installed"
LINKS = {"lib/sys-mpich": "lib/mpich-*", "src": "include/OpenFOAM-*/src"}


@dataclass(frozen=True)
class Installation:
    programs: Path
    project: Path  # WM_PROJECT_DIR
    managed: bool  # installed by `foamcgm setup`

    @property
    def tutorials(self) -> Path:
        default = self.project / "tutorials"
        return default if self.managed else Path(os.environ.get("FOAM_TUTORIALS") or default)

    def environment(self) -> dict[str, str]:
        """What OpenFOAM's programs and run scripts need. They can call foamcgm too."""
        inherited = os.environ.get("PATH", os.defpath)
        ours = [str(self.programs)] if self.managed else []
        building = _build_settings(self.project) if self.managed else {}
        return (
            os.environ
            | building
            | {
                "PATH": os.pathsep.join([*ours, inherited, str(Path(sys.executable).parent)]),
                "WM_PROJECT_DIR": str(self.project),
                "FOAM_TUTORIALS": str(self.tutorials),
            }
        )

    def version(self) -> str:
        """As the programs themselves say it."""
        command = [str(self.programs / PROBE), "-help"]
        result = subprocess.run(command, env=self.environment(), capture_output=True, text=True)
        for line in result.stdout.splitlines():
            if line.startswith("Using:"):
                return line.split()[1]
        raise FoamcgmError(
            f"{command[0]} does not start: {result.stderr.strip()[-300:]}\n"
            "Source that OpenFOAM's etc/bashrc, or take it off PATH and run `foamcgm setup`."
        )


def _build_settings(prefix: Path) -> dict[str, str]:
    """What wmake needs to compile a case's #codeStream or coded entries with the system's g++."""
    arch = "linuxARM64" if platform.machine() == "aarch64" else "linux64"
    return {
        "FOAM_LIBBIN": str(prefix / "lib"),
        "GXX": os.environ.get("GXX", "g++"),
        "WM_ARCH": arch,
        "WM_COMPILER": "Gcc",
        "WM_COMPILE_OPTION": "Opt",
        "WM_DIR": str(prefix / "wmake"),
        "WM_LABEL_SIZE": "32",
        "WM_OPTIONS": f"{arch}GccDPInt32Opt",
        "WM_PRECISION_OPTION": "DP",
        "WM_PROJECT": "OpenFOAM",
    }


def cache_folder() -> Path:
    return Path(os.environ.get("FOAMCGM_CACHE") or user_cache_path("foamcgm"))


def managed_prefix() -> Path:
    return cache_folder().absolute() / PACKAGE.replace("=", "-")


def find() -> Installation | None:
    """The OpenFOAM that is sourced or on PATH, else the one that `setup` installed."""
    prefix = managed_prefix()
    program = shutil.which(PROBE)
    if program and Path(program).parent != prefix / "bin":
        programs = Path(program).parent
        # A conda prefix, Debian's layout, or a source tree with platforms/NAME/bin.
        guesses = [programs.parent / "share/openfoam", *Path(program).resolve().parents]
        project = os.environ.get("WM_PROJECT_DIR") or next(
            (guess for guess in guesses if (guess / "etc/controlDict").is_file()), programs.parent
        )
        return Installation(programs, Path(project), managed=False)
    if (prefix / COMPLETE).exists():
        return Installation(prefix / "bin", prefix, managed=True)
    return None


def require() -> Installation:
    if installation := find():
        return installation
    raise FoamcgmError(
        f"no OpenFOAM: {PROBE} is not on PATH. Source your OpenFOAM's etc/bashrc, or run "
        "`foamcgm setup` to install one for this user."
    )


def etc_file(name: str) -> tuple[Path, bool] | None:
    """By OpenFOAM's order: the user's, the site's, its own. True if it is OpenFOAM's own."""
    installation = find()
    if installation is None:
        return None
    project = installation.project
    site = Path(os.environ.get("WM_PROJECT_SITE") or project / "site")
    user, stamp = Path.home() / ".OpenFOAM", project / "META-INFO/api-info"
    described = stamp.read_text() if stamp.is_file() else project.name
    api = os.environ.get("FOAM_API") or next(iter(re.findall(r"\d{4}", described)), "")
    versions = [version for version in (api, os.environ.get("WM_PROJECT_VERSION")) if version]
    folders = [
        *(user / version for version in versions),
        user,
        *(site / version / "etc" for version in versions),
        site / "etc",
        *map(Path, filter(None, [os.environ.get("FOAM_CONFIG_ETC")])),
    ]
    found = next((folder / name for folder in folders if (folder / name).is_file()), None)
    return (found, False) if found else (project / "etc" / name, True)


def install() -> Installation:
    """Install conda-forge's build. An interrupted installation is completed by the next call."""
    prefix = managed_prefix()
    if any(character.isspace() for character in str(prefix)):
        raise FoamcgmError(
            f"OpenFOAM cannot run from '{prefix}', a path with a space. "
            "Set FOAMCGM_CACHE to a folder without one."
        )
    prefix.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(prefix.with_suffix(".lock")):
        if not (prefix / COMPLETE).exists():
            asyncio.run(_download(prefix))
            # OpenFOAM looks for its MPI layer and its headers elsewhere than the package puts them.
            for name, pattern in LINKS.items():
                if not (prefix / name).exists():
                    (prefix / name).symlink_to(next(prefix.glob(pattern)))
            (prefix / COMPLETE).touch()
    return Installation(prefix / "bin", prefix, managed=True)


async def _download(prefix: Path) -> None:
    try:
        machine = rattler.VirtualPackage.detect()
        records = await rattler.solve(["conda-forge"], [PACKAGE], virtual_packages=machine)
        await rattler.install(records, target_prefix=prefix, show_progress=sys.stderr.isatty())
    except Exception as error:  # rattler's errors share no base class
        raise FoamcgmError(
            f"could not install {PACKAGE} from conda-forge: {str(error).strip().splitlines()[0]}\n"
            "Check the network and the free disk space (2 GB), or source an OpenFOAM of your own."
        ) from None


def holds(path: Path) -> bool:
    """Whether the path is part of OpenFOAM itself. A case among its tutorials is not."""
    found = find()
    return bool(found and any(path.is_relative_to(found.project / part) for part in PARTS))


def ships(path: Path) -> bool:
    """Whether the path is part of OpenFOAM, or of the surfaces that its tutorials share."""
    found = find()
    return bool(found and (holds(path) or path.is_relative_to(found.tutorials / "resources")))
