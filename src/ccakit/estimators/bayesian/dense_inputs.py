"""The data of stan/dense.stan, with the normal approximation on which its parameters are centred.

The approximation is made at a `Pilot` estimate. It affects only the sampler's speed.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ccakit._utils.linalg import Array
from ccakit.estimators.bayesian.pilot import EXTRA_DF, Pilot, compute_prior_variance
from ccakit.estimators.bayesian.priors import BetaMixture, PairPrior, WeightPrior
from ccakit.estimators.bayesian.stan_inputs import Draws, StanInputs, create_common_data
from ccakit.estimators.bayesian.statistics import SufficientStatistics

MIN_PRECISION = 0.4  # of the X weights, relative to the prior's
MAX_PILOT_RATIO = 0.95
MIN_WARP_SLOPE = 0.2
WEAK_PAIR_PRIOR_POWERS = 0.6, 0.25  # of the first pair, and of later ones
MAX_PARTLY_CENTRED_AXES = 6
# A pair is centred if the prior dominates on few axes. For a pair within the noise, that is all.
MAX_CENTRED_NOISE_LEVEL, MAX_CENTRED_PRIOR_AXES = 0.3, 4
MIN_AXES_FOR_PENALTY = 12
# X's penalty is sampled only if z is well determined, because its centring fails as z varies.
MIN_X_PENALTY_SCALE, MAX_X_PENALTY_NOISE_LEVEL = 0.4, 0.001
MAX_CLOSE_GAP = 5.0  # between two correlations, in standard deviations


@dataclass(frozen=True)
class _PairApproximation:
    """The arrays that stan/dense.stan takes for one pair, and the pair's approximate mode."""

    is_centred: bool
    basis: Array
    linear_precision: Array
    saturating_precision: Array
    x_mode: Array
    y_mode: Array


def create_dense_inputs(
    statistics: SufficientStatistics,
    k: int,
    pair_prior: PairPrior,
    weight_prior: WeightPrior,
    pilot_draws: Draws | None = None,
) -> StanInputs:
    """Return the inputs of the dense model with `k` pairs, centred on `pilot_draws` if given."""
    recentre = partial(create_dense_inputs, statistics, k, pair_prior, weight_prior)
    is_swapped = len(statistics.x.values) > len(statistics.y.values)
    if is_swapped:
        statistics = statistics.swap_views()
        pilot_draws = pilot_draws and pilot_draws.swap_views()
    pilot = Pilot.from_statistics(statistics, k, weight_prior)
    if pilot_draws is not None:
        pilot = pilot.update_from_draws(statistics, pilot_draws)
    data = create_common_data(statistics, k, pair_prior)
    n, p, q = statistics.n, data["p"], data["q"]
    views, view_pilots = (statistics.x, statistics.y), (pilot.x, pilot.y)
    precisions, penalty_scales, saturation_odds = [], [], []  # (k, d), (k,) and (k,) for each view
    for name, view, view_pilot in zip("xy", views, view_pilots, strict=True):
        variance = compute_prior_variance(view, n, view_pilot.gamma)
        precisions.append(np.exp(view_pilot.log_penalty[:, :1]) / variance)
        penalty_sd = view_pilot.log_penalty_sd
        penalty_sd = np.zeros(k) if penalty_sd is None else penalty_sd
        penalty_scales.append(np.hypot(penalty_sd, np.sqrt(2 / len(variance))))
        saturation_odds.append(1 / (data[f"{name}_scatter"] / precisions[-1] @ variance))
        data[f"{name}_centre_root"] = variance**-0.5
        data[f"{name}_log_spectrum"] = view.log_spectrum
        data[f"{name}_unwhiten"] = 1 / view.compute_axis_sd(n)
    data["half_saturation_odds"] = (q + EXTRA_DF) / n
    # If a few axes carry the weights, non-centred coordinates have high curvature near 0 on them.
    data["samples_x_penalty"] = int(
        pilot.x.gamma_sd > 0
        and pilot_draws is not None
        and pilot.noise_level[0] < MAX_X_PENALTY_NOISE_LEVEL
        and penalty_scales[0][0] > MIN_X_PENALTY_SCALE
    )
    pairs: list[_PairApproximation] = []
    for j in range(k):
        pairs.append(_approximate_pair(data, precisions[0][j], precisions[1][j], pilot, pairs))
    warp = _choose_warp(pair_prior.correlation, pilot.z_sd[0])
    ratio_warp = _choose_warp(pair_prior.ratio or pair_prior.correlation, 1.0)
    z_scale, z_raw = pilot.z_sd.copy(), pilot.z / pilot.z_sd
    if pair_prior.ratio is not None:
        ratio = pilot.z[1:] / pilot.z[:-1] * (1 - pilot.noise_level[1:] / 2)
        ratio = np.minimum(ratio, MAX_PILOT_RATIO)
        warp_slope = 1 - (1 - ratio_warp[0]) / (1 + (2 * ratio / ratio_warp[1]) ** 2)
        z_scale[1:] /= (1 - ratio**2) * warp_slope
        z_raw[1:] = np.arctanh(ratio) * np.hypot(1, pilot.z[:-1] / z_scale[1:])
    # In few dimensions, a weak pair's prior changes abruptly with the directions of earlier pairs.
    is_weak = (pilot.noise_level > MAX_CENTRED_NOISE_LEVEL) & (q <= MAX_PARTLY_CENTRED_AXES)
    y_prior_power = np.where(is_weak, np.take(WEAK_PAIR_PRIOR_POWERS, np.arange(k) > 0), 1.0)
    has_tau = weight_prior.tau_scale is not None
    samples_penalty = pilot_draws is not None and q >= MIN_AXES_FOR_PENALTY
    data |= {
        "lambda": [view.scale for view in views],
        "learns_gamma": [int(view.gamma_sd > 0) for view in view_pilots],
        "gamma_mean": weight_prior.gamma_mean,
        "gamma_sd": weight_prior.gamma_sd,
        "gamma_centre": [view.gamma for view in view_pilots],
        "gamma_scale": [view.gamma_sd for view in view_pilots],
        "log_penalty": [view.log_penalty for view in view_pilots],
        "is_exchangeable": int(has_tau or pair_prior.ratio is None),
        "has_tau": int(has_tau),
        "tau_df": weight_prior.tau_df,
        "tau_scale": weight_prior.tau_scale or 1.0,
        "length_df": [p + EXTRA_DF, q + EXTRA_DF],
        "z_scale": z_scale,
        "warp": warp,
        "ratio_warp": ratio_warp,
        "samples_penalty": int(samples_penalty),
        "penalty_scale": penalty_scales,
        "penalty_saturation_odds": saturation_odds,
        "is_centred": [int(pair.is_centred) for pair in pairs],
        # A centred pair's projections on earlier ones do not depend on gamma.
        "scales_with_gamma": [
            int(pilot.x.gamma_sd > 0 and not (j and pair.is_centred))
            for j, pair in enumerate(pairs)
        ],
        "x_basis": [pair.basis for pair in pairs],
        "x_linear_precision": [pair.linear_precision for pair in pairs],
        "x_saturating_precision": [pair.saturating_precision for pair in pairs],
        "x_information": data["x_scatter"] / precisions[0],
        "y_prior_power": y_prior_power,
    }
    initial_centre = {
        "x_direction": np.tile(np.sqrt(p + EXTRA_DF) * np.eye(1, p), (k, 1)),
        "y_direction": np.zeros((k, q)),
        "z_raw": z_raw,
        **dict.fromkeys(("x_length", "y_length"), np.zeros(k)),
        **dict.fromkeys(("x_overlap", "y_overlap"), np.zeros(k * (k - 1) // 2)),
        "gamma_raw": np.zeros(2),
        "penalty_raw": np.zeros(k * samples_penalty),
        "x_penalty_raw": np.zeros(data["samples_x_penalty"]),
        "tau_raw": np.zeros(2 * has_tau),
    }
    inputs = StanInputs(
        "dense", data, initial_centre, data["x_unwhiten"], data["y_unwhiten"], is_swapped
    )
    # A pair that ranges more widely than 1 / sqrt(n) mixes more slowly.
    thin = max(round(0.6 * (pilot.z_sd[0] * np.sqrt(n) - 1)), 1)
    # In few dimensions, a weak pair's direction takes longer to cross its sphere.
    noise_level = pilot.noise_level.max() if p <= EXTRA_DF else pilot.noise_level[0]
    # The directions of close pairs also mix slowly, because they rotate together.
    is_close = -np.diff(pilot.z) < MAX_CLOSE_GAP * pilot.z_sd[1:]
    has_close_pairs = (is_close & (pilot.noise_level[1:] < MAX_CENTRED_NOISE_LEVEL)).any()
    return replace(
        inputs,
        is_standardised=True,
        thin=thin,
        extra_tree_depth=int(noise_level > MAX_CENTRED_NOISE_LEVEL or has_close_pairs),
        is_anisotropic=any(data["learns_gamma"]),
        needs_pilot_run=pilot_draws is None and 2 * (p + q) > n,
        recentre=recentre,
    )


def _choose_warp(mixture: BetaMixture, posterior_sd: float) -> tuple[float, float]:
    """Return the slope and width that stretch the narrowest component towards `posterior_sd`."""
    narrowest_sd = min((2 * b + 1) ** -0.5 for _, b, _ in mixture.components)
    slope = float(np.clip(narrowest_sd / (0.35 * posterior_sd), MIN_WARP_SLOPE, 1))
    return slope, 4 * narrowest_sd / slope


def _approximate_pair(
    data: dict[str, Array],
    x_precision: Array,
    y_precision: Array,
    pilot: Pilot,
    earlier_pairs: list[_PairApproximation],
) -> _PairApproximation:
    """Approximate the pair after `earlier_pairs`, given the diagonal precisions of its priors."""
    cross, x_scatter, y_scatter = data["cross"], data["x_scatter"], data["y_scatter"]
    p, j, pilot_z = len(x_scatter), len(earlier_pairs), pilot.z
    odds, slope = np.sinh(pilot_z[j]) ** 2, np.sinh(2 * pilot_z[j]) / 2
    x_frame = np.array([pair.x_mode for pair in earlier_pairs]).reshape(j, p).T
    for pair in earlier_pairs:
        cross = cross - np.outer(pair.y_mode, pair.y_mode @ cross)

    prior_axis_count = (x_precision / (x_precision + odds * x_scatter)).sum()
    is_resolved = pilot.noise_level[j] < MAX_CENTRED_NOISE_LEVEL
    is_centred = (prior_axis_count if is_resolved else p - j) <= MAX_CENTRED_PRIOR_AXES
    is_centred = is_centred or (j == 0 and bool(data["samples_x_penalty"]))
    if is_centred and not is_resolved:
        # The posterior is narrowest in its upper tail, where the prior's shape matters least.
        x_precision, y_precision = (np.full(size, size + EXTRA_DF) for size in cross.shape[::-1])

    # The precision of a, with b integrated out, in the complement of the earlier pairs.
    y_precision = odds * y_scatter + y_precision
    precision = np.diag(odds * x_scatter + x_precision) - slope**2 * (cross.T / y_precision) @ cross
    if earlier_pairs:
        projector = np.eye(p) - x_frame @ x_frame.T
        precision = (
            projector @ precision @ projector + np.abs(precision).sum() * x_frame @ x_frame.T
        )
    values, vectors = np.linalg.eigh(precision)
    gaps, vectors = values[: p - j] - values[0], vectors[:, : p - j]
    # Two modelled pairs rotate together, as in the large-sample variance of canonical weights.
    own, later = np.tanh(pilot_z[j]) ** 2, np.tanh(pilot_z[j + 1 :]) ** 2
    factor = (own - later) / (own + later - 2 * own * later)
    gaps[1 : len(later) + 1] *= np.where(later < own, factor, 1)
    gaps += _solve_saddle_point(gaps)

    # Diagonalise it together with the auxiliary metric, which decides the part along earlier pairs.
    prior_sd = np.ones(p) if is_centred else 1 / data["x_centre_root"]
    root, dual = prior_sd[:, None] * vectors, vectors / prior_sd[:, None]
    prior_frame = np.linalg.qr(x_frame / prior_sd[:, None])[0] if earlier_pairs else x_frame
    dual -= prior_frame @ (prior_frame.T @ dual)
    squared_length = (p + EXTRA_DF) / (np.square(dual).sum(axis=0) @ (1 / gaps))
    root = np.hstack([root * np.sqrt(gaps / squared_length), prior_frame])
    relative, rotation = np.linalg.eigh(root @ root.T)
    basis = prior_sd[:, None] * rotation

    # As rho nears 1, only the scatter of X that Y cannot fit keeps adding to the precision.
    is_spanned = y_scatter > 1e-9 * y_scatter.max()
    free_basis = basis - x_frame @ (x_frame.T @ basis)
    fitted = (1 / y_scatter[is_spanned]) @ (cross[is_spanned] @ free_basis) ** 2
    unmatched, lengths = x_scatter @ free_basis**2 - fitted, np.square(free_basis).sum(axis=0)
    unmatched -= lengths * unmatched[0] / max(lengths[0], 1e-300)
    floor = MIN_PRECISION * np.sqrt(p / (p + EXTRA_DF))
    excess = np.maximum(relative, floor) - 1
    # The mode's own coordinate carries the length, whose variance is 1/2.
    excess[0] *= pilot.noise_level[j]
    max_linear = np.maximum(excess, 0) / odds if is_resolved else np.inf
    linear = np.clip(unmatched / squared_length, 0, max_linear)
    saturating = (excess - odds * linear) * (odds + data["half_saturation_odds"]) / odds
    y_mean = cross @ vectors[:, 0] / y_precision
    y_mode = y_mean / max(np.linalg.norm(y_mean), 1e-300)
    return _PairApproximation(
        is_centred, basis, linear, np.maximum(saturating, floor - 1), vectors[:, 0], y_mode
    )


def _solve_saddle_point(gaps: Array) -> float:
    """Return the b >= 1 at which sum(1 / (gaps + b)) = 1, by Newton's method on its reciprocal."""
    shift = 1.0
    for _ in range(4):
        variances = 1 / (gaps + shift)
        total = variances.sum()
        shift += total * (total - 1) / (variances @ variances)
    return shift
