"""`init --template`: creates a case, ready to study."""

import shutil
import tempfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

lazy from foamlib import FoamFile

from foamcgm.errors import FoamcgmError, shown, suggest
from foamcgm.foam import installation
from foamcgm.foam.inputs.trees import copy_files, files_under
from foamcgm.study import store
from foamcgm.study.options import SIZES, InitOptions
from foamcgm.study.results.setup import Initialised
from foamcgm.study.workspace import SETTINGS
lazy from foamcgm.study.setup.ahmed import write_body
lazy from foamcgm.study.setup.bunny import place_surface

STAMP = "system/.template"
PACKAGE = Path(__file__).parents[2]
# A wheel holds the templates inside the package; a checkout, beside it.
ROOT = PACKAGE / "templates" if (PACKAGE / "templates").is_dir() else PACKAGE.parent / "templates"


def _bunny(case: Path, surface: Path | None) -> None:
    place_surface(case, surface)


def _ahmed(case: Path, _: Path | None) -> None:
    write_body(case / "constant/triSurface/ahmed.stl")


def _hull(case: Path, _: Path | None) -> None:
    """OpenFOAM's own tutorial, with the entries of our `changes` files."""
    tutorials = installation.require().tutorials
    tutorial = tutorials / "multiphase/interFoam/RAS/DTCHull"
    surface = tutorials / "resources/geometry/DTC-scaled.stl.gz"
    if not (tutorial / "0.orig").is_dir() or not surface.is_file():
        raise FoamcgmError(
            f"this template is made from OpenFOAM's DTCHull tutorial, which {tutorials} lacks. "
            "Set FOAM_TUTORIALS, or use the OpenFOAM that `foamcgm setup` installs."
        )
    files = {
        f: tutorial / f
        for top in ("0.orig", "constant", "system")
        for f in files_under(tutorial, top)
    }
    copy_files(files | {f"constant/triSurface/{surface.name}": surface}, case)

    def update(target: Any, entries: Mapping[Any, Any]) -> None:
        for key, value in entries.items():
            if isinstance(value, Mapping) and key in target:
                update(target[key], value)
            else:
                target[key] = value

    for changes in sorted(case.glob("*[cC]hanges")):
        by_file: Any = FoamFile.loads(changes.read_bytes())
        for file, entries in by_file.items():
            update(FoamFile(case / str(file).strip('"')), entries)
        changes.unlink()


@dataclass(frozen=True)
class Template:
    folders: tuple[str, ...]  # copied in order; NAME.small is the file NAME of the small size
    sizes: tuple[str, ...] = SIZES
    finish: Callable[[Path, Path | None], None] | None = None
    from_airfoil: tuple[str, ...] = ()  # files of the steady airfoil that serve as they are


C_GRID = ("system/blockMeshDict", "system/sectionEdges", "0.orig/p")
TURBULENCE = ("constant/turbulenceProperties", "0.orig/nut")
TEMPLATES = {
    "airfoil": Template(("common", "airfoil"), sizes=("small",)),
    "ahmed": Template(("common", "steadyAir", "ahmed"), sizes=("small",), finish=_ahmed),
    "duct": Template(("common", "steadyAir", "duct"), sizes=("small",)),
    "bunny": Template(("common", "bunny"), finish=_bunny),
    "DTCHull": Template(("common", "DTCHull"), finish=_hull),
    "plungingAirfoil": Template(
        ("common", "movingAirfoil", "plungingAirfoil"), from_airfoil=C_GRID
    ),
    "limitCycleAirfoil": Template(
        ("common", "movingAirfoil", "limitCycleAirfoil"), from_airfoil=C_GRID + TURBULENCE
    ),
}


def create(case: Path, options: InitOptions) -> Initialised:
    name, size = options.template or "", options.size
    surface = Path(options.surface) if options.surface else None
    name = next((known for known in TEMPLATES if known.lower() == name.lower()), name)
    if name not in TEMPLATES:
        raise FoamcgmError(f"no template '{name}'. {suggest(name, TEMPLATES)}")
    template, stamp = TEMPLATES[name], f"{name} {size}\n"
    if size not in template.sizes:
        raise FoamcgmError(
            f"{name} has no size '{size}'. {suggest(size, template.sizes, 'It has')}"
        )
    if surface and name != "bunny":
        raise FoamcgmError("only the bunny template takes --surface.")
    if (case / STAMP).is_file() and (case / STAMP).read_text() == stamp:
        return Initialised(case, case / SETTINGS, False, notes=["The case is left as it is."])
    with tempfile.TemporaryDirectory() as temporary:
        draft = Path(temporary)
        copy_files({file: ROOT / "airfoil" / file for file in template.from_airfoil}, draft)
        for folder in template.folders:
            copy_files(_files_of(ROOT / folder, size), draft)
        if template.finish:
            template.finish(draft, surface)
        for script in draft.glob("All*"):
            script.chmod(0o755)
        (draft / STAMP).write_text(stamp)
        names = [*store.names_in(draft), "0", store.FOLDER]
        if taken := [name for name in names if (case / name).exists()]:
            raise FoamcgmError(
                f"{shown(case / taken[0])} exists, and a template overwrites nothing. Use an empty "
                "folder, or leave out --template to study the case that is here."
            )
        case.mkdir(parents=True, exist_ok=True)
        for path in draft.iterdir():
            shutil.move(path, case)
    return Initialised(case, case / SETTINGS, True, notes=["Run ./Allrun there for a whole study."])


def _files_of(folder: Path, size: str) -> dict[str, Path]:
    other_sizes = tuple(f".{other}" for other in SIZES if other != size)
    files = (file for file in files_under(folder, ".") if not file.endswith(other_sizes))
    return {file.removesuffix(f".{size}"): folder / file for file in files}
