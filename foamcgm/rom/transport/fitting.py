"""Fits a Transported surrogate, and judges it where the field is: at its own places."""

import math
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from foamcgm.numerics.arrays import Array
from foamcgm.numerics.pod import Snapshots, gram_spectrum
from foamcgm.rom.decomposition import Decomposition
from foamcgm.rom.gaps import squared_error
from foamcgm.rom.kernels import Gpr
from foamcgm.rom.learning import Learnt
from foamcgm.rom.regressor import Inputs
from foamcgm.rom.surrogate import COVERAGE, COVERAGE_WIDTH, surrogate_of
from foamcgm.rom.transport.cloud import Cloud
from foamcgm.rom.transport.registration import Registration
from foamcgm.rom.transport.transported import Frame, Transported
from foamcgm.rom.transport.warp import Warps

TRANSPORT, CARRIED_BY = "transport", "gpr"  # the method, and its regressor
MOST_LEFT = 0.3  # of the difference between two runs, if it comes of features that move
FARTHEST = 6  # so many runs say how far the frame must reach


def cloud_of(places: Array) -> Cloud:
    """In the dimensions that the places (n, any) span, and with a size of 1."""
    centred = places - places.mean(axis=0)
    axes = gram_spectrum(centred.T @ centred, 1e-5)[1]
    flat = centred if len(axes) == axes.shape[1] else centred @ axes
    return Cloud(flat / np.ptp(flat, axis=0).max())


class Transporter:
    def __init__(self, inputs: Inputs, snapshots: Snapshots, cloud: Cloud) -> None:
        self._inputs, self._cloud = inputs, cloud
        self._fields = [np.asarray(row).reshape(len(cloud.places), -1) for row in snapshots]
        self._distances = np.linalg.norm(inputs.values - inputs.values.mean(axis=0), axis=1)
        self._registration = Registration(cloud, self._fields, int(self._distances.argmin()))

    @property
    def is_promising(self) -> bool:
        """Whether a warp explains most of what sets a few runs apart."""
        order = np.argsort(self._distances)
        runs = order[[len(order) // 3, len(order) // 2, -2]]
        left = [self._registration.moves(self._fields[run])[1] for run in runs]
        return bool(np.median(left) < MOST_LEFT)

    def fit(
        self, weights: Mapping[str, Array], rank: int | None, plain: Learnt
    ) -> tuple[Transported, Array]:
        """And each run's squared error. `weights` are the whole's, and then those of regions."""
        cloud, warps, methods = self._cloud, self._registration.warps, {CARRIED_BY: Gpr}
        moves = np.array([self._registration.moves(field)[0] for field in self._fields])
        functions = warps.functions(self._registration.features)
        metric = functions.T @ functions / len(functions) + 1e-4 * np.eye(functions.shape[1])
        from_moves = np.linalg.cholesky(metric).T
        template = _reaching(cloud, warps, moves)
        aligned = [
            cloud.at(field, warps.moved(template, own)).ravel()
            for field, own in zip(self._fields, moves, strict=True)
        ]
        whole = next(iter(weights.values())).reshape(len(cloud.places), -1)
        in_frame = whole[cloud.tree.query(template)[1]].ravel()
        motions = (from_moves @ moves).reshape(len(moves), -1)
        parts = Decomposition.of_snapshots(self._inputs, aligned, in_frame, {})
        of_motion = Decomposition.of_snapshots(self._inputs, motions, None, {})
        still, learnt = surrogate_of(self._inputs, parts, methods, rank)
        motion, moved = surrogate_of(self._inputs, of_motion, methods)
        own, to_moves = np.array([len(cloud.places)]), np.linalg.inv(from_moves)
        mean = np.mean(self._fields, axis=0).ravel()
        frame = Frame(template, own, mean, warps.middle, warps.bumps, to_moves, np.ones(1))
        surrogate = Transported(**vars(still), frame=frame, motion=motion)
        return self._judged(surrogate, learnt, moved, weights, plain)

    def _judged(
        self,
        surrogate: Transported,
        learnt: Learnt,
        moved: Learnt,
        weights: Mapping[str, Array],
        plain: Learnt,
    ) -> tuple[Transported, Array]:
        motion, mean, runs = surrogate.motion, surrogate.mean_of_runs, len(self._fields)

        def carried(run: int, error: float, of_motion: float) -> tuple[Array, Array]:
            return surrogate.frame.carried(
                surrogate.expand(learnt.left_out.coefficients[run]),
                error * surrogate.deviation,
                motion.expand(moved.left_out.coefficients[run]),
                float(np.linalg.norm(of_motion * motion.deviation)),
            )

        gaps = [math.sqrt(squared_error(one.gaps)) for one in (learnt, moved)]
        sums, ratios = [], []
        for run, field in enumerate(self._fields):
            predicted, deviation = carried(run, learnt.expected[run], moved.expected[run])
            off_levels = carried(run, *gaps)[1] if any(gaps) else 0 * deviation
            misses = np.abs(np.clip(predicted, *surrogate.bounds) - field.ravel())
            floor = surrogate.predict(self._inputs.values[[run]])[0] - field.ravel()
            spread = (field.ravel() - mean) * runs / (runs - 1)
            parts = misses, floor, spread, off_levels
            sums.append([[w @ part**2 for w in weights.values()] for part in parts])
            matters = np.maximum(deviation, misses) > 1e-3 * misses.max()
            ratios.append(
                (misses[matters] / (deviation[matters] + 1e-300))[:: 1 + len(mean) // 4000]
            )
        errors, floors, spreads, unseen = np.array(sums)[plain.judged].mean(axis=0)
        floors = np.minimum(floors, errors)
        # What sampling loses stays, however near the runs are.
        expected = floors + max(learnt.nearer, moved.nearer) * (errors - floors) + unseen
        error, *of_regions = np.sqrt(expected / np.where(spreads > 0, spreads, np.inf)).tolist()
        share = math.sqrt(floors[0] / expected[0]) if expected[0] else 0.0
        score = replace(
            plain.score,
            method=TRANSPORT,
            rank=surrogate.score.rank,
            error=error,
            truncation=error * share,
            regression=error * math.sqrt(1 - share**2),
            relative=plain.score.relative * error / plain.score.error,
            regions={n: e for n, e in zip(list(weights)[1:], of_regions, strict=True) if e},
        )
        widening = np.quantile(np.concatenate([*ratios, [0]]), [COVERAGE]) / COVERAGE_WIDTH
        frame = replace(surrogate.frame, widening=np.clip(widening, 0.1, 10))
        return replace(surrogate, frame=frame, score=score), np.array(sums)[:, 0, 0] + unseen[0]


def _reaching(cloud: Cloud, warps: Warps, moves: Array) -> Array:
    """The cloud's places, and those outside it that the most different warps bring in."""
    template = cloud.places
    flat = (warps.functions(template[:: 1 + len(template) // 200]) @ moves).reshape(len(moves), -1)
    gaps = np.linalg.norm(flat, axis=1)
    for _ in range(min(FARTHEST, len(moves))):
        run = gaps.argmax()
        gaps = np.minimum(gaps, np.linalg.norm(flat - flat[run], axis=1))
        origins, known = warps.origins(cloud.places, moves[run], template), Cloud(template)
        distances, nearest = known.tree.query(origins, workers=-1)
        template = np.vstack([template, origins[distances > 0.8 * known.spacing[nearest]]])
    return template
