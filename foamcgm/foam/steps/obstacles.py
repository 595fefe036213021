"""Why steps that were seen with the solver cut short, on one mesh, would not hold for every run."""

import re
from collections.abc import Iterable, Sequence

from foamcgm.foam.layout import MESH_CORE, in_mesh, in_time_folder, is_time
from foamcgm.foam.steps.calls import Event

FILE_TEST = r"(?:\[|\btest) +(?:! +)?-[defs] "  # the shell's own, which opens nothing


def cut_times(events: Iterable[Event]) -> set[str]:
    """The time folders that the solver wrote, and would not in a whole run."""
    tops = {name.split("/")[0] for event in events if event.solves for name in event.written}
    return {top for top in tops if is_time(top) and float(top)}


def names_time(event: Event, times: set[str]) -> bool:
    return bool(event.call and times & {word.split("/")[0] for word in event.call.words})


def after_first_solver(
    events: Sequence[Event], later: Sequence[Event], texts: Iterable[str]
) -> str:
    """`later` are the steps after the last solver, and `texts` those of the scripts."""
    solving = [at for at, event in enumerate(events) if event.solves]
    if not solving:
        return ""
    times, results = cut_times(events), _results(events)
    for event in [*events[solving[0] : solving[-1]], *later]:
        who, by_hand = _who(event), not (event.call and event.call.foam)
        touched = {name.split("/")[0] for name in event.read | event.changed}
        if event.meshes:
            return f"{who} changes the mesh between two runs of the solver"
        if (by_hand and touched & times) or (not event.solves and names_time(event, times)):
            return f"what {who} does after a run of the solver depends on where that ends"
        if _inspects(event, results):
            return _decides(who)
    inspecting = {_who(event) for event in events[solving[-1] :] if _inspects(event, results)}
    return _unseen_stage(list(texts), inspecting)


def _results(events: Sequence[Event]) -> set[str]:
    solving = [event for event in events if event.solves and event.call]
    outputs = {event.call.stdout for event in solving if event.call and event.call.stdout}
    written = {name for event in solving for name in event.written}
    piped = {name for event in events for name in event.written if "log" in name.split("/")[-1]}
    return outputs | written | piped


def _inspects(event: Event, results: set[str]) -> bool:
    """Whether it looks at what the solver has left, and only to tell the script."""
    if event.call and event.call.foam:
        return event.call.program == "foamListTimes" and event.call.asked
    return bool(event.read & results) and not event.written


def _unseen_stage(texts: list[str], inspecting: set[str]) -> str:
    """A branch that was not taken leaves no trace, so here only the text can tell of it."""
    solvers = {
        r"(?<![\w.])\w+(?<!To)(?<!para)(?<!potential)Foam(?!.*-postProcess)",
        "getApplication",
    }
    for text in texts:  # also through a variable or a function
        for name, body in re.findall(r"(?ms)^\s*(\w+)(=[^\n]*|\s*\(\)\s*\{.*?\}\s*$)", text):
            if re.search("|".join(solvers), body):
                solvers.add(rf"\$\{{?{name}\b" if body.startswith("=") else rf"\b{name}\b(?!\s*\()")
    tests = re.compile("|".join([FILE_TEST, *(rf"\b{re.escape(name)}\b" for name in inspecting)]))
    for text in texts:
        calls = re.sub(r"(?m)^\s*\w+=.*$", lambda line: " " * len(line[0]), text)
        sites = [site.start() for site in re.finditer("|".join(solvers), calls)]
        for test in tests.finditer(text, sites[0], sites[-1]) if len(sites) > 1 else ():
            return _decides(test[0] if test[0] in inspecting else "a test for a file")
    return ""


def _decides(who: str) -> str:
    return (
        f"the script decides by {who} what follows a run of the solver, which two steps cannot show"
    )


def measures_mesh(events: Sequence[Event]) -> str:
    """Says how, if the script takes a measure of the mesh and then edits a file."""
    reports: dict[str, str] = {}
    measured = ""
    for event in events:
        call = event.call
        if event.solves:
            break
        if call and call.foam and any(map(MESH_CORE.fullmatch, event.read)):
            outputs = {*event.written, *filter(None, [call.stdout])}
            reports |= {n: call.program for n in outputs if not (in_mesh(n) or in_time_folder(n))}
            measured = call.program if call.asked else measured
        elif not event.written and (call is None or call.asked):
            measured = next((reports[name] for name in event.read if name in reports), measured)
        elif measured and any(map(_is_edited, event.written)) and _who(event) not in ("cp", "mv"):
            return f"the script edits a file after reading what {measured} says of the mesh"
    return ""


def _is_edited(name: str) -> bool:
    return name.startswith(("system/", "constant/", "0.or")) or in_time_folder(name)


def _who(event: Event) -> str:
    return event.call.program if event.call else "the shell"
