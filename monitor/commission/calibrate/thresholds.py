"""Learns thresholds from the residuals of models that never saw the data they are judged on."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from torquewatch.config.calibration import BandTuning, Coverage, Thresholds
from torquewatch.monitor.arm.model import Model
from torquewatch.monitor.arm.robot import Robot
from torquewatch.monitor.commission.calibrate.envelope import upper_envelope
from torquewatch.monitor.commission.calibrate.filters import matched_taps
from torquewatch.monitor.commission.calibrate.motion import Motion
from torquewatch.monitor.commission.fitting.stretches import BIN_S, Carried, Fold, Stretch
from torquewatch.monitor.kernel.detect.features import FEATURES, Feature
from torquewatch.monitor.kernel.estimate.observer import Band
from torquewatch.monitor.setup.defaults import default_thresholds
from torquewatch.records import Array


@dataclass(frozen=True)
class Recipe:
    """How one band is learned.

    Attributes:
        margin: the least factor between the envelope and the collision threshold.
        contact_floor, collision_floor: shares of the joint's torque scale.
        least_slopes: error that any real arm has, whether or not these recordings show it.
        lone_factor: more margin for a residual that only one joint shows. The quickest filter
            needs most, since it magnifies resonances that calibration did not excite.
    """

    margin: float
    contact_floor: float
    collision_floor: float
    least_slopes: dict[Feature, float] = field(default_factory=dict)
    most_jerk: float = 4.0
    rise_s: float | None = None
    lone_factor: float = 1.0


STEADY_SLOPES = {Feature.FRICTION: 0.05, Feature.GRAVITY: 0.035, Feature.JERK: 0.1}
SUDDEN_SLOPES = {Feature.JERK: 0.5, Feature.AFTERSHOCK: 0.04}
TAPPED_SLOPES = SUDDEN_SLOPES | {Feature.JERK: 1.0, Feature.INERTIA: 0.15, Feature.BREAKAWAY: 0.3}
RECIPES = {
    Band.STEADY: Recipe(2.2, 0.022, 0.035, STEADY_SLOPES, most_jerk=1.0),
    Band.IMPACT: Recipe(2.0, 0.03, 0.05, SUDDEN_SLOPES),
    Band.HIT: Recipe(1.8, 0.009, 0.02, TAPPED_SLOPES, rise_s=0.02, lone_factor=1.7),
    Band.PUSH: Recipe(
        1.8, 0.009, 0.02, TAPPED_SLOPES, most_jerk=3.0, rise_s=0.06, lone_factor=1.08
    ),
    Band.LEAN: Recipe(1.8, 0.009, 0.02, TAPPED_SLOPES, most_jerk=2.0, rise_s=0.15),
}
# A contact itself adds speed and jerk. With steeper slopes it could hide behind them.
MOST_SHARES = {
    Feature.CONSTANT: np.inf,
    Feature.STANDSTILL: np.inf,
    Feature.SPEED: 0.05,
    Feature.ARM_SPEED: 0.05,
    Feature.ARM_MOVING: 0.1,
}
MOST_SLOPES = {Feature.INERTIA: 0.6, Feature.GRAVITY: 0.04}
SECOND_JOINT_WEIGHT = 0.9
STICTION_FLOOR = 0.45
COLLISION_STICTION = 0.8
# A wrist's sensors drift by nearly as much as a shoulder's.
SMALL_JOINT_SHARE = 0.4
# The threshold is at least this far above the worst that a left-out fold showed.
HEADROOM = 1.1
MAX_MARGIN = 3.0
# Less motion than this lacks some of the rare errors, so it takes up to this much more margin.
# Motion that never turns round lacks all those of braking, and counts as none.
AMPLE_S = 150.0
SHORT_MARGIN = 0.35
# An impact is over before a slower stream's next sample.
IMPACT_PERIOD_S = 0.0045
LEAST_SIGMA_SHARE = 1e-4

Pair = tuple[Fold, Model]


def learn_thresholds(
    model: Model, left_out: Sequence[Pair], motion: Motion, frozen_s: Array, period_s: float
) -> list[Thresholds]:
    """Return thresholds for `model`, from each fold and the model fitted without it.

    For each fold there follow those that the other folds give, with the same margin.
    """
    coverage, stiction = coverage_of(model, [s for fold, _ in left_out for s in fold], motion)
    covariance = _residual_covariance(left_out, model.robot).tolist()

    def having(bands: dict[Band, list[BandTuning]], turn: int = 0) -> Thresholds:
        named = {band.name.lower(): tunings[turn] for band, tunings in bands.items()}
        return Thresholds(
            bands=named,
            coverage=coverage,
            frozen_s=frozen_s.tolist(),
            residual_covariance=covariance,
            second_joint_weight=SECOND_JOINT_WEIGHT,
        )

    def learn(
        bands: Sequence[Band], known: Thresholds, taps: dict[Band, Array]
    ) -> dict[Band, list[BandTuning]]:
        peaks = [_peaks(pair, known, taps) for pair in left_out]
        return {
            band: _band_tunings(band, peaks, model.robot, stiction, taps.get(band), motion)
            for band in bands
        }

    # The steady threshold comes first, because it bounds the baseline of the other bands.
    steady = learn([Band.STEADY], default_thresholds(model.robot), {})
    bank = np.concatenate(
        [
            stretch.bins(seen["bank"])[:, -1]
            for pair in left_out
            for stretch, seen in _traces(pair, having(steady), "bank")
        ]
    )
    taps = {
        band: np.column_stack(
            [
                matched_taps(bank[:, :, j], recipe.rise_s, period_s, recipe.contact_floor * scale)
                for j, scale in enumerate(model.robot.torque_scale)
            ]
        )
        for band, recipe in RECIPES.items()
        if recipe.rise_s
    }
    sudden = [Band.IMPACT] * (period_s <= IMPACT_PERIOD_S) + list(taps)
    bands = steady | learn(sudden, having(steady), taps)
    return [having(bands, turn) for turn in range(1 + len(left_out))]


def _residual_covariance(left_out: Sequence[Pair], robot: Robot) -> Array:
    """It is not diagonal: noise in one velocity reaches every joint, through the inertia."""
    traces = (
        one for pair in left_out for one in _traces(pair, default_thresholds(robot), "external")
    )
    errors = np.concatenate([stretch.bins(seen["external"])[:, -1] for stretch, seen in traces])
    floor = np.diag((LEAST_SIGMA_SHARE * robot.torque_scale) ** 2)
    covariance: Array = errors.T @ errors / len(errors) + floor
    return covariance


def _traces(
    pair: Pair, thresholds: Thresholds, *names: str
) -> Iterator[tuple[Stretch, dict[str, Array]]]:
    fold, model = pair
    for stretch in fold:
        yield stretch, stretch.trace(model, thresholds, *names)


def _peaks(pair: Pair, known: Thresholds, taps: dict[Band, Array]) -> tuple[Array, Array]:
    """Return per bin the largest residual, (bins, bands, n), and the least of each feature."""
    errors, features = [], []
    for stretch, seen in _traces(pair, known, "residual", "features", "bank"):
        for band, weights in taps.items():
            seen["residual"][:, band] = np.einsum("tsj,sj->tj", seen["bank"], weights)
        errors.append(np.abs(stretch.bins(seen["residual"])).max(axis=1))
        features.append(stretch.bins(seen["features"]).min(axis=1))
    return np.concatenate(errors), np.concatenate(features)


def floor_scale(robot: Robot) -> Array:
    """Return the torque that each joint's floors are shares of."""
    scale, alike = robot.torque_scale, robot.slides[:, None] == robot.slides
    return np.asarray(np.maximum(scale, SMALL_JOINT_SHARE * (alike * scale).max(axis=1)))


def _band_tunings(
    band: Band,
    peaks: Sequence[tuple[Array, Array]],
    robot: Robot,
    stiction: Array,
    taps: Array | None,
    motion: Motion,
) -> list[BandTuning]:
    recipe, scale = RECIPES[band], robot.torque_scale
    contact_floor = np.maximum(recipe.contact_floor * floor_scale(robot), STICTION_FLOOR * stiction)
    least = np.array([recipe.least_slopes.get(feature, 0.0) for feature in Feature])
    fold = np.concatenate([np.full(len(errors), k) for k, (errors, _) in enumerate(peaks)])
    slopes, worst = np.zeros((1 + len(peaks), FEATURES, len(scale))), np.zeros(len(scale))
    for j in range(len(scale)):
        error = np.concatenate([errors[:, band, j] for errors, _ in peaks])
        features = np.concatenate([features[:, :, j] for _, features in peaks])
        most = np.array([MOST_SHARES.get(feature, 0.0) * scale[j] for feature in Feature])
        for feature, slope in MOST_SLOPES.items():
            most[feature] = slope
        most[Feature.JERK] = recipe.most_jerk
        most[Feature.ARM_MOVING] *= any(motion.moved)
        slopes[..., j] = upper_envelope(features, error, least, most)
        touching = error >= 0.99 * (features @ slopes[0, :, j])
        # Leaving out a fold that does not touch the envelope would change nothing.
        for k in np.unique(fold[touching]):
            inside, outside = fold != k, fold == k
            slopes[1 + k, :, j] = upper_envelope(features[inside], error[inside], least, most)
            envelope = features[outside] @ slopes[1 + k, :, j]
            floored = np.maximum(envelope, contact_floor[j] / recipe.margin)
            worst[j] = max(worst[j], float((error[outside] / floored).max()))
    seen_s = len(fold) * BIN_S * motion.turns_round
    shortfall = max(0.0, 1 - seen_s / AMPLE_S) * any(motion.moved)
    least_margin = recipe.margin * (1 + SHORT_MARGIN * shortfall)
    margin = np.clip(HEADROOM * worst, least_margin, MAX_MARGIN)
    floor = np.maximum(recipe.collision_floor * floor_scale(robot), COLLISION_STICTION * stiction)
    return [
        BandTuning(
            slopes={f.name.lower(): (margin * own[f]).tolist() for f in Feature if own[f].any()},
            contact_floor=contact_floor.tolist(),
            collision_floor=floor.tolist(),
            margin=float(margin.max()),
            lone_factor=recipe.lone_factor,
            taps=[] if taps is None else taps.tolist(),
        )
        for own in slopes
    ]


def coverage_of(
    model: Model, stretches: Sequence[Stretch], motion: Motion, carried: Sequence[Carried] = ()
) -> tuple[Coverage, Array]:
    """Return the coverage, and each joint's typical stiction."""
    thresholds = default_thresholds(model.robot)
    rows = []
    for stretch in stretches:
        names = "features", "gravity", "gravity_sigma"
        seen = stretch.trace(model, thresholds, *names, carried=carried)
        signals = [seen["features"][:, Feature.INERTIA], seen["gravity"], seen["gravity_sigma"]]
        rows.append([stretch.bins(values)[:, -1] for values in signals])
    inertia, gravity, sigma = map(np.concatenate, zip(*rows, strict=True))
    coverage = Coverage(
        moved=motion.moved.tolist(),
        position_min=motion.position_min.tolist(),
        position_max=motion.position_max.tolist(),
        speed_backward=motion.speed_backward.tolist(),
        speed_forward=motion.speed_forward.tolist(),
        inertial_torque=np.quantile(inertia, 0.999, axis=0).tolist(),
        gravity_sigma=np.quantile(sigma, 0.95, axis=0).tolist(),
    )
    return coverage, model.stiction(np.median(gravity, axis=0)).clip(0)
