"""Serves the live view, to this machine only."""

import logging
import secrets
import socket
import threading
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any, Protocol, Self

from flask import Flask, abort, request
from werkzeug.serving import make_server

from foamcgm.errors import FoamcgmError
from foamcgm.report import html
from foamcgm.report.content import Scene

LOOPBACK = "127.0.0.1"


@dataclass(frozen=True)
class Slider:
    name: str
    group: str
    low: float
    high: float
    value: float
    logarithmic: bool = False


@dataclass(frozen=True)
class Answer:
    scene: Scene  # with one layer
    outputs: dict[str, tuple[float, float, str]]  # value, standard deviation and unit
    warning: str


class Subject(Protocol):
    title: str
    sliders: list[Slider]
    colourings: list[str]
    places: list[str]

    def answer(self, values: Sequence[float], colouring: str, place: str) -> Answer: ...

    def save(self, values: Sequence[float]) -> str: ...


def application(subject: Subject, key: str) -> Flask:
    """Every address holds the key, which no other page or user of this machine can know."""
    app, one_at_a_time = Flask(__name__), threading.Lock()
    app.config.update(TRUSTED_HOSTS=[LOOPBACK, "localhost"], MAX_CONTENT_LENGTH=1 << 20)

    def values_of(body: Any) -> list[float]:
        values = body.get("values") if isinstance(body, Mapping) else None
        if not isinstance(values, list) or len(values) != len(subject.sliders):
            abort(400)
        for value, slider in zip(values, subject.sliders, strict=True):
            slack = 1e-9 * (slider.high - slider.low)
            if not (
                isinstance(value, int | float)
                and slider.low - slack <= value <= slider.high + slack
            ):
                abort(400)
        return values

    @app.get(f"/{key}/")
    def page() -> str:
        sliders = list(map(asdict, subject.sliders))
        return html.render("explore.html", title=subject.title, subject=subject, sliders=sliders)

    @app.post(f"/{key}/answer")
    def answer() -> dict[str, Any]:
        body = request.get_json()
        values, colouring, place = values_of(body), body.get("colouring"), body.get("place")
        if colouring not in subject.colourings or place not in subject.places:
            abort(400)
        with one_at_a_time:
            found = subject.answer(values, colouring, place)
        outputs = [[name, *numbers] for name, numbers in found.outputs.items()]
        return {"scene": html.scene_data(found.scene), "outputs": outputs, "warning": found.warning}

    @app.post(f"/{key}/save")
    def save() -> dict[str, str]:
        with one_at_a_time:
            return {"set": subject.save(values_of(request.get_json()))}

    app.register_error_handler(FoamcgmError, lambda error: {"error": str(error)})
    return app


class Server:
    """Serves from a thread until it is closed."""

    def __init__(self, subject: Subject, port: int) -> None:
        key = secrets.token_urlsafe(16)
        logging.getLogger("werkzeug").setLevel(logging.ERROR)
        try:
            listener = socket.create_server((LOOPBACK, port))
        except (OSError, OverflowError) as error:
            raise FoamcgmError(f"cannot use port {port} ({error}). Leave out --port.") from None
        with listener:
            app = application(subject, key)
            self._server = make_server(LOOPBACK, port, app, threaded=True, fd=listener.fileno())
            self.url = f"http://{LOOPBACK}:{listener.getsockname()[1]}/{key}/"
        self._thread = threading.Thread(target=self._server.serve_forever, daemon=True)
        self._thread.start()

    def wait(self) -> None:
        self._thread.join()

    def close(self) -> None:
        self._server.shutdown()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
