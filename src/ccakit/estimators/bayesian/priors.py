"""The priors, and the choice of each view's covariance prior from its own data."""

from dataclasses import dataclass
from functools import cached_property
from numbers import Real

import numpy as np
from scipy.optimize import minimize
from scipy.special import betaln, gammaln, xlogy

from ccakit._utils.linalg import Array
from ccakit.exceptions import InputError

# Rows of (a, b, weight) for BetaMixture. docs/bayesian.md says how they were chosen.
RATIO_MIXTURE = ((0.5, 6.0, 0.4), (3.0, 1.0, 0.6))
INDEPENDENT_CORRELATION_MIXTURE = ((0.5, 10.0, 0.14), (1.5, 0.3, 0.86))
PAIR_PRIORS = ("ordered", "independent")
GAMMA_MEAN, GAMMA_SD = 1.0, 1.0
HORSESHOE_GAMMA_MEAN = 2.0
MAX_GAMMA = 4
# A horseshoe direction w has its density multiplied by (1 + 1 / |w|^2)^-REPULSION.
REPULSION = 4
# Each unit of nu biases a strong correlation downwards, by rho / n on Fisher's scale.
TALL_NU, TALL_LAMBDA = 0.0, 0.1
# A larger nu changes the posterior little, and slows the sampler.
MAX_NU_PER_VARIABLE = 10
MIN_INFLATION = 0.02
LAMBDA_PER_NU_RANGE = 1e-4, 1e3  # in units of the mean variance


@dataclass(frozen=True)
class BetaMixture:
    """A distribution on (-1, 1): x has either sign, and x^2 is a mixture of beta(a, b).

    `components` are rows of (a, b, weight). With a = 1/2 and b = eta, (x + 1) / 2 is
    beta(eta, eta).
    """

    components: tuple[tuple[float, float, float], ...]

    @classmethod
    def from_eta(cls, eta: float) -> "BetaMixture":
        """Return the symmetric beta(eta, eta) distribution."""
        return cls(((0.5, eta, 1.0),))

    @cached_property
    def terms(self) -> Array:
        """(components, 3): a, b, and the log of each component's coefficient."""
        a, b, weight = np.array(self.components).T
        return np.column_stack([a, b, np.log(weight) - betaln(a, b)])

    def compute_log_density(self, x: Array) -> Array:
        """Return the log density at `x`."""
        square = np.minimum(np.square(x), 1 - 1e-15)
        log_complement = np.log1p(-square)
        terms = [c + xlogy(a - 0.5, square) + (b - 1) * log_complement for a, b, c in self.terms]
        return np.logaddexp.reduce(terms)

    def draw_magnitudes(self, shape: tuple[int, ...], rng: np.random.Generator) -> Array:
        """Draw |x|."""
        a, b, weight = np.array(self.components).T
        component = rng.choice(len(weight), shape, p=weight / weight.sum())
        return np.sqrt(rng.beta(a[component], b[component]))


@dataclass(frozen=True)
class PairPrior:
    """The joint prior of the correlations.

    The first has the distribution `correlation`. On Fisher's scale, each later one is the one
    before times a draw from `ratio`. If `ratio` is None, all are independent like the first.
    """

    correlation: BetaMixture
    ratio: BetaMixture | None

    @classmethod
    def from_parameters(
        cls,
        pair_prior: str,
        eta: float | None,
        k: int,
        wideness: float,
        threshold: float,
        incompleteness: float = 0.0,
    ) -> "PairPrior":
        """Return the prior that an estimator's parameters select, for k pairs of such data.

        `wideness`, `threshold` and `incompleteness` are those of `SufficientStatistics`.
        """
        is_ordered = pair_prior == "ordered"
        ratio = BetaMixture(RATIO_MIXTURE) if is_ordered else None
        if eta is not None:
            return cls(BetaMixture.from_eta(eta), ratio)
        rows = np.array(
            _list_default_components(threshold) if is_ordered else INDEPENDENT_CORRELATION_MIXTURE
        )
        a, b, weight = rows.T
        # A few complete rows cannot rule out rho = 1, so the mass there would decide the estimate.
        # Half of it is removed, the rest moves to about 0.85, and the mass near 0 grows.
        weight[0] += 0.02 * incompleteness
        weight[-1] *= 1 - incompleteness / 2
        a[-1] += 2 * incompleteness
        b[-1] += 1.25 * incompleteness
        if is_ordered and k > 1:
            # The stronger the first pair, the less probable are null later ones. This offsets that
            # factor, which would lower the first pair's posterior.
            weight[:2] *= RATIO_MIXTURE[0][2]
            a[-1] += 1
        # Nor can wide data rule out rho = 1. There the default gives way to the uniform prior.
        weight *= (1 - wideness) / weight.sum()
        components = [*map(tuple, rows.tolist()), (0.5, 1.0, wideness)]
        return cls(BetaMixture(tuple(row for row in components if row[2] > 0)), ratio)

    def draw_correlations(self, count: int, k: int, rng: np.random.Generator) -> Array:
        """Draw (count, k) absolute correlations."""
        if self.ratio is None:
            return self.correlation.draw_magnitudes((count, k), rng)
        first = np.minimum(self.correlation.draw_magnitudes((count, 1), rng), 1 - 1e-15)
        factors = [np.arctanh(first), self.ratio.draw_magnitudes((count, k - 1), rng)]
        return np.tanh(np.cumprod(np.hstack(factors), axis=1))


def _list_default_components(threshold: float) -> tuple[tuple[float, float, float], ...]:
    """Return the first correlation's mixture, for this threshold of detection.

    Mass near 0 and just above the threshold lets the interval span the correlations that the data
    cannot tell apart, and mass near 1 lets a small sample's reach a strong one. Where the threshold
    is low, two more components fill the gap between those, so that the density falls nowhere fast.
    """
    gap = max(1 - (threshold / 0.4) ** 2, 0)
    # The fewer the rows, the more often noise favours a strong pair, and the more mass 0 needs.
    scarcity = float(np.clip((threshold - 0.37) / 0.05, 0, 1))
    return (
        (0.5, 1 + 6.25 / threshold**2, 0.015 - 0.005 * gap + 0.035 * scarcity),
        (1.5, 1 + 0.45 / threshold**2, 0.06 - 0.02 * gap),
        (1.5, 1 + 0.08 / threshold**2, 0.08 * gap),
        (1.0, 1.0, 0.05 * gap),
        (2.0, 0.25, 0.925 - 0.105 * gap - 0.035 * scarcity),
    )


@dataclass(frozen=True)
class WeightPrior:
    """Each pair's direction is normal(0, S^gamma), with gamma ~ normal(gamma_mean, gamma_sd).

    A `gamma_sd` of 0 fixes gamma. With a `tau_scale`, the weights themselves are normal, and their
    scale is half-Student-t(tau_df, tau_scale).
    """

    gamma_mean: float = GAMMA_MEAN
    gamma_sd: float = GAMMA_SD
    tau_scale: float | None = None
    tau_df: float = 1.0


@dataclass(frozen=True)
class HorseshoePrior:
    """A regularised horseshoe, whose global scale is half-Cauchy(0, `global_scale`) times the slab.

    A variable's local variance has the factor communality^gamma, with gamma as in `WeightPrior`.
    """

    global_scale: float
    gamma_mean: float = HORSESHOE_GAMMA_MEAN
    gamma_sd: float = GAMMA_SD
    tau_scale = None


def require_positive(name: str, value: object) -> float:
    """Return `value` as a float, if it is a finite number above 0."""
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 < float(value) < np.inf:
        raise InputError(f"{name} must be a number above 0, not {value!r}.")
    return float(value)


def choose_covariance_prior(
    values: Array, n: float, wideness: float, nu: float | None, scale: float | None
) -> tuple[float, float]:
    """Return nu and lambda of inverse-Wishart(nu + p, lambda I), from a scatter's eigenvalues.

    A given `nu` or `scale` is kept. The others lie `wideness` of the way, on the log scale,
    from a weak prior to the one of maximum marginal likelihood.
    """
    # Under normal weights, a direction of variance v attracts a pair by exp(lambda / 2v).
    weak_nu = nu or TALL_NU
    weak_scale = scale or float(np.clip(values.min() / n, 1e-300, TALL_LAMBDA))
    if wideness > 0:

        def unpack_logs(logs: Array) -> tuple[float, float]:
            learnt_nu = nu or float(np.exp(logs[0]))
            return learnt_nu, scale or learnt_nu * float(np.exp(logs[1]))

        log_variance = np.log(values.mean() / n)
        # The prior divides a dominant component's variance by 1 + nu / n. That must not exceed
        # the inflation that noise gives it, or the scores would be fitted with the wrong scale.
        edge = values.mean() * (1 + np.sqrt(len(values) / n)) ** 2
        inflation = MIN_INFLATION + 1 / max(values.max() / edge - 1, 1e-9)
        max_nu = np.clip(n * inflation, 1, MAX_NU_PER_VARIABLE * len(values))
        result = minimize(
            lambda logs: -compute_log_evidence(values, n, *unpack_logs(logs)),
            [2.0, log_variance],
            bounds=[
                np.log([1, max_nu]),
                np.log(LAMBDA_PER_NU_RANGE) + log_variance,
            ],
        )
        learnt_nu, learnt_scale = unpack_logs(result.x)
        return (
            nu or (1 + weak_nu) ** (1 - wideness) * (1 + learnt_nu) ** wideness - 1,
            weak_scale ** (1 - wideness) * learnt_scale**wideness,
        )
    return weak_nu, weak_scale


def compute_log_evidence(values: Array, n: float, nu: float, scale: float) -> float:
    """Return log p(X | nu, lambda) up to a constant, from the eigenvalues of X's scatter matrix."""
    half = (nu + np.arange(1, len(values) + 1)) / 2
    gammas = (gammaln(half + n / 2) - gammaln(half)).sum()
    log_ratio = np.log1p(values / scale).sum()
    return gammas - (nu + len(values) + n) / 2 * log_ratio - n * len(values) / 2 * np.log(scale)
