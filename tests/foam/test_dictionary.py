import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.openfoam import openfoam, put

from foamcgm import FoamcgmError
from foamcgm.foam.control import Control
from foamcgm.foam.expansion import parse_dictionary, read_dictionary
from foamcgm.foam.inputs.case_files import CaseFiles
from foamcgm.foam.inputs.editing import Slot, digits_of, read_number, with_numbers
from foamcgm.foam.inputs.meaning import statements
from foamcgm.foam.inputs.trees import files_under

TEXT = r"""
#include "values"
#includeIfPresent "absent"
first { a 1; b (1 2 $speed); inner { c 3; } }
second { $first; a 2; /* a 5; */ d $../speed; e ${/first/inner/c}; }
third { ${first} f $:second.a; }
first { g "semi;colon // kept"; }
"x.*" { h 7; }
div(phi,U) Gauss upwind; // trailing
nu [0 2 -1 0 0 0 0] 1e-05;
speed 9;
"""


@pytest.fixture
def case(tmp_path):
    put(tmp_path, "system/dict", TEXT)
    (tmp_path / "system/values").write_text("speed 4.5; // m/s\n")
    return tmp_path


def files_of(case):
    return CaseFiles(case, {name: case / name for name in files_under(case, "system")})


def set_number(case, file, entry, component, value):
    edited = with_numbers(files_of(case), {Slot(file, entry, component): digits_of(value)})
    CaseFiles(case, {}, edited.texts).write(case)


def test_expands_as_openfoam_does(case):
    (case / "expanded").write_text(openfoam(case, "foamDictionary -expand system/dict"))

    def squeezed(path):
        leaves = read_dictionary(path).leaves()
        return {
            key: text.replace(" ", "") for key, text in leaves if not key.startswith("FoamFile")
        }

    ours = squeezed(case / "system/dict")
    assert ours == squeezed(case / "expanded")
    assert ours["third/b"] == "(124.5)" and ours["first/g"] == '"semi;colon//kept"'


def test_an_edit_changes_one_number_and_keeps_every_digit(case):
    before = (case / "system/dict").read_text()
    set_number(case, "system/dict", "nu", None, 1.2345678901234e-6)
    assert (case / "system/dict").read_text() == before.replace("1e-05", "1.2345678901234e-06")
    set_number(case, "system/dict", "first/b", 1, 8)
    assert openfoam(case, "foamDictionary system/dict -entry first/b -value").split() == [
        "(",
        "1",
        "8",
        "4.5",
        ")",
    ]
    assert read_number(files_of(case), Slot("system/dict", "first.inner.c", None)) == 3


@pytest.mark.parametrize(
    ("path", "component", "message"),
    [
        ("sped", None, "Did you mean 'speed'"),
        ("first/b", None, "holds 3 numbers"),
        ("second/b", 0, "share"),
    ],
)
def test_an_entry_that_cannot_be_set_is_explained(case, path, component, message):
    with pytest.raises(FoamcgmError, match=message):
        set_number(case, "system/dict", path, component, 1)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a 1;\nb {\nc 2;", "line 2: this '{' is never closed"),
        ("a 1;\n\nb { c 2 }", "line 3: the entry 'c' has no ';'"),
        ("a (1 2;", "line 1: the entry 'a' has a bracket"),
        ('\n#include "nowhere"', "line 2: cannot include"),
        ('#include "dict"', "nest more than"),
        ("a0 xxxxxxxx;" + "".join(f"a{i + 1} $a{i} $a{i};" for i in range(60)), "expand to more"),
        (
            "a0 {x 1;}" + "".join(f"a{i + 1} {{ p $a{i}; q $a{i}; }}" for i in range(60)),
            "expand to more",
        ),
    ],
)
def test_a_mistake_names_its_line(tmp_path, text, message):
    (tmp_path / "dict").write_text(text)
    with pytest.raises(FoamcgmError, match=message):
        read_dictionary(tmp_path / "dict")


@settings(max_examples=300)
@given(
    st.lists(
        st.sampled_from([*'{}();"$#/*.\n \\', "a", "b", "1", "#{", "#}", "${a}", "#if"]),
        max_size=40,
    )
)
def test_any_text_is_read_or_refused(tmp_path_factory, pieces):
    text = "".join(pieces)
    try:
        entries = parse_dictionary(text, tmp_path_factory.getbasetemp() / "dict")
    except FoamcgmError as error:
        assert ", line " in str(error)
    else:
        assert all(1 <= entry.line <= text.count("\n") + 1 for entry in entries.values())


CONDITIONS = """
mode steady; count 2; on yes;
#ifeq $mode steady
    a 1;
    #if $on
        b 1;
    #else
        b 2;
    #endif
#else
    a 2;
    #if yes
        b 3;
    #endif
#endif
#ifeq $count 2.0
    c 1;
#endif
#ifeq $mode "tr.*"
    d 1;
#elif $on
    d 2; // #endif
#else
    d 3;
#endif
#ifeq $NOT_SET ""
    e ${NOT_SET:-7};
#endif
f $SPEED; gone 1;
#remove gone
list (1
#include "items"
4);
"""


def test_conditions_and_variables_are_read_as_openfoam_does(case, monkeypatch):
    monkeypatch.setenv("SPEED", "8")
    (case / "system/items").write_text("2 /* two */ 3\n")
    path = put(case, "system/conditions", CONDITIONS)
    theirs = parse_dictionary(openfoam(case, "foamDictionary -expand system/conditions"), path)
    ours = statements(read_dictionary(path), "")
    assert ours == statements(theirs, "") and "gone" not in ours
    assert [ours[key] for key in "abcdef"] == ["1.0", "1.0", "1.0", "2.0", "7.0", "8.0"]


def test_openfoam_decides_a_condition_that_is_an_expression(tmp_path):
    choice = "#if #eval{ $n > 2 }\napplication icoFoam;\n#else\napplication pisoFoam;\n#endif"
    for n, solver in ((3, "icoFoam"), (1, "pisoFoam")):
        put(tmp_path, "system/controlDict", f"n {n};\n{choice}")
        assert Control.of(tmp_path).application == solver
