import csv
import json
import os
import signal
import subprocess
import urllib.error
import urllib.request

import numpy as np
import pytest
from matplotlib.image import imread
from support import browser
from support.openfoam import (
    OUTPUTS,
    SHAPE,
    SPEED,
    channel,
    command_line,
    edit,
    foamcgm,
    solid_channel,
)
from support.readers import read_vtu

from foamcgm import Study

TRICK = "=<img/src=x/onerror=document.title=1></script>"


@pytest.fixture(scope="module")
def page():
    if not browser.is_installed() and not os.environ.get("CI"):
        pytest.skip("Chromium is not installed")
    with browser.chromium() as opened:
        yield opened


def open_report(page, study, **options):
    made = study.report(**options)
    browser.requests(page)
    page.get(made.page.as_uri())
    browser.wait_for(page, "document.body.dataset.drawn")
    assert browser.errors(page) == [] and browser.requests(page) == [made.page.as_uri()]
    assert "cannot be shown" not in page.find_element("tag name", "body").text
    return made


def texts(page, selector):
    return [element.text for element in page.find_elements("css selector", selector)]


def test_a_whole_study_is_drawn_offline_and_opens_with_the_answer(page, solved):
    solved.sample(60, name="shapes", seed=3)
    solved.train("pca", "shapes")
    (best,) = solved.optimize(minimize="drag", n=2).best
    made = open_report(page, solved, png=True)
    assert texts(page, "h2") == [
        "Optimisation",
        "Surrogate",
        "Sensitivity",
        "Shapes",
        "Generators",
        "Runs",
        "Record",
    ]
    assert f"{best.outputs['drag']:.5g}" in texts(page, ".answer")[0]
    assert (
        len(texts(page, "figure"))
        == len(texts(page, ".js-plotly-plot"))
        == len(list(made.folder.glob("*.png")))
    )
    with (made.folder / "solved-runs.csv").open() as stream:
        drags = {row["run"]: float(row["drag"]) for row in csv.DictReader(stream)}
    assert drags[best.design] == best.outputs["drag"]


def test_empty_and_half_finished_studies_say_what_is_next(page, tmp_path):
    study = Study(channel(tmp_path))
    assert "foamcgm sample" in open_report(page, study).answer[0]
    assert not (tmp_path / "foamcgmStudy/reference").exists()
    edit(tmp_path / "system/controlDict", "endTime 400", "endTime 3")
    study.sample(3)
    study.run(only=[0])
    assert "Failed: 1 unconverged" in open_report(page, study).answer[1]
    assert any(title.startswith("Convergence of train/0000") for title in texts(page, "figcaption"))


def test_names_stay_text(page, tmp_path):
    study = Study(channel(tmp_path, SPEED + OUTPUTS.replace("drag", f'"{TRICK}"')))
    study.sample(5)
    study.run()
    study.fit()
    made = open_report(page, study, png=True)
    assert page.title == tmp_path.name and TRICK in texts(page, "td")
    assert f"solved {TRICK}" in texts(page, ".xtitle")
    for path in made.folder.glob("*.csv"):
        assert not [
            c for row in csv.reader(path.read_text().splitlines()) for c in row if c.startswith("=")
        ]
    with study.explore() as server:
        page.get(server.url)
        browser.wait_for(page, "document.body.dataset.drawn")
        assert TRICK in texts(page, "td") and not texts(page, "img")


def test_a_moved_slider_gives_predicts_numbers(page, solved):
    with solved.explore() as server:
        browser.requests(page)
        page.get(server.url)
        browser.wait_for(page, "document.body.dataset.drawn")
        first = page.execute_script("return document.querySelector('.plot').data[0].y.bdata")
        for drawn, (index, share) in enumerate([(0, 0.75), (2, 0.9)], 2):
            page.execute_script(
                f"const s = inputs[{index}]; s.value = {share}; s.dispatchEvent(new Event('input'))"
            )
            browser.wait_for(page, f"document.body.dataset.drawn == {drawn}")
        shown = float(page.find_element("css selector", "#outputs tr").get_attribute("data-value"))
        assert (
            page.execute_script("return document.querySelector('.plot').data[0].y.bdata") != first
        )
        page.find_element("id", "save").click()
        browser.wait_for(page, "byId('saved').textContent.includes('run explored-1')")
        assert browser.errors(page) == []
        assert all(url.startswith(server.url) for url in browser.requests(page))
    assert solved.designs("explored-1").designs.values(0) == {"speed": 1.25}
    assert solved.predict("explored-1").designs[0].outputs["drag"] == pytest.approx(
        shown, rel=1e-12
    )
    assert solved.run("explored-1").runs[0].outputs["drag"] == pytest.approx(shown, rel=0.02)


def test_nothing_is_saved_without_the_key_or_from_another_site(solved):
    with subprocess.Popen(
        command_line("explore", "--from", "none"),
        cwd=solved.case,
        stderr=subprocess.PIPE,
        text=True,
    ) as server:
        url = server.stderr.readline().split()[1]

        def save(address=url, values=(1.0,), **headers):
            body, headers = (
                json.dumps({"values": values}).encode(),
                {"Content-Type": "application/json"} | headers,
            )
            direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            try:
                return direct.open(urllib.request.Request(address + "save", body, headers)).status
            except urllib.error.HTTPError as error:
                return error.code

        try:
            assert url.startswith("http://127.0.0.1:")
            assert save(url.rsplit("/", 2)[0] + "/") == 404
            assert save(Host="elsewhere.example") == 400
            assert save(**{"Content-Type": "text/plain"}) == 415
            assert save(values=[float("nan")]) == save(values=[9]) == save(values=[]) == 400
            assert len(solved.status().sets) == 2
            assert save() == 200 and len(solved.status().sets) == 3
        finally:
            server.send_signal(signal.SIGINT)
    assert server.returncode == 0


def test_check_draws_the_box(tmp_path):
    assert "check/shapes.png" in foamcgm(solid_channel(tmp_path, SHAPE), "check")
    folder = tmp_path / "foamcgmStudy/check"
    lattice = read_vtu(folder / "lattice.vtu")
    np.testing.assert_allclose(lattice.GetBounds()[:4], [0.9, 3.1, -0.25, 0.25])
    assert lattice.GetNumberOfPoints() == 14 and lattice.GetCellType(0) == 3
    assert read_vtu(folder / "shapes.vtu").GetPointData().GetNumberOfArrays() == 12
    assert len(np.unique(imread(folder / "shapes.png").reshape(-1, 4), axis=0)) > 100


def test_the_report_shows_the_tables_that_the_commands_print(page, solved):
    printed = foamcgm(solved.case, "train", "pca")
    printed += foamcgm(solved.case, "optimize", "--maximize", "drag", "-n", 1, "--no-confirm")
    printed += foamcgm(solved.case, "fit", "--on", "train", "--test", "test")
    printed += foamcgm(solved.case, "status")
    made = open_report(page, solved)
    on_the_page = {" ".join(row.split()) for row in texts(page, "tr")}
    rows = {" ".join(line.split()) for line in printed.splitlines() if line.startswith("  ")}
    assert len(rows) > 12 and rows <= on_the_page
    assert str(solved.case) not in made.page.read_text()
    with (made.folder / "cross-validated-errors.csv").open() as stream:
        errors = {row[""]: float(row["error/spread"]) for row in csv.DictReader(stream)}
    assert errors["drag"] == solved.model().fitted["drag"].error
