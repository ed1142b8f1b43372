"""One method's fit to a dataset, with its uncertainty, its test and its checks."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, Self, cast

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from ccakit._utils.linalg import Array
from ccakit.data.arrays import create_default_names
from ccakit.data.modes import QUANTITIES
from ccakit.estimators.base import BaseCCA
from ccakit.estimators.registry import get_method_name
from ccakit.inference.holdout_result import HoldoutResult

if TYPE_CHECKING:
    from ccakit.estimators.bayesian.estimator import BayesianCCA
    from ccakit.estimators.classical import ClassicalCCA
    from ccakit.inference.bayesian import Evidence

ALPHA, LEVEL = 0.05, 0.95
IntervalKind = Literal["calibrated", "posterior", "held-out", "out-of-bag", "draws"]


def get_variable_names(fitted: BaseCCA, view: str) -> list[str]:
    """Return the names of the variables of `view`, "X" or "Y", or else the default names."""
    preprocessor = fitted.get_preprocessor(view)
    return preprocessor.names or create_default_names(view, len(preprocessor.mean))


@dataclass(frozen=True)
class PairTest:
    """A resampling test of k pairs.

    Attributes
    ----------
    name : {"robust", "stepwise", "paper", "holdout"}
    p_values : array of shape (k,)
    significant_count : int
        The pairs before the first that is not significant at ALPHA.
    min_p_value : float
        The smallest p-value that the resamples can give.
    statistics : array of shape (splits or 1, k)
    null : array of shape (resamples, k)
        The null statistics of all splits.
    statistic_name : str
    description : str
        Sentences for a methods section.
    """

    name: str
    p_values: Array
    significant_count: int
    min_p_value: float
    statistics: Array
    null: Array
    statistic_name: str
    description: str


@dataclass(frozen=True)
class MethodResult:
    """One method's k pairs. What was turned off, or does not apply, is None or empty.

    Attributes
    ----------
    name : str
    fitted : BaseCCA
    uncertainty : BaseCCA or None
        The source of the intervals: `fitted` itself, or a fitted `Bootstrap` of it.
    scores : pair of arrays of shape (n, k)
        Confounds and the means of sites are removed from them.
    is_tuned : bool
    test : PairTest or None
    holdout : HoldoutResult or None
    evidence : Evidence or None
        A Bayesian fit's Bayes factors.
    checks : dict of DataFrame
        A Bayesian fit's checks, by the name of their table.
    """

    name: str
    fitted: BaseCCA
    uncertainty: Any = None
    scores: tuple[Array, Array] | None = None
    is_tuned: bool = False
    test: PairTest | None = None
    holdout: HoldoutResult | None = None
    evidence: "Evidence | None" = None
    checks: Mapping[str, pd.DataFrame] = field(default_factory=dict)

    @classmethod
    def from_estimator(cls, fitted: BaseCCA) -> Self:
        """Return the result of a fitted estimator, or of a fitted `Bootstrap`."""
        check_is_fitted(fitted)
        has_uncertainty = fitted.capabilities.uncertainty != "none"
        return cls(get_method_name(fitted), fitted, fitted if has_uncertainty else None)

    @property
    def pair_count(self) -> int:
        return len(self.fitted.correlations_)

    @property
    def uncertainty_kind(self) -> str:
        """One of "none", "posterior", "bootstrap" and "draws"."""
        return "none" if self.uncertainty is None else self.uncertainty.capabilities.uncertainty

    @property
    def is_bayesian(self) -> bool:
        return self.uncertainty_kind == "posterior"

    @property
    def bayesian_fit(self) -> "BayesianCCA":
        """`fitted`, for a result that `is_bayesian`."""
        return cast("BayesianCCA", self.fitted)

    @property
    def margins(self) -> str:
        """One of "raw", "rank" and "latent"."""
        return self.fitted.get_moments_model().margins

    @property
    def is_robust(self) -> bool:
        """Whether the fit downweights outlying rows."""
        return self.fitted.get_moments_model().tails == "student-t"

    @property
    def interval_kind(self) -> IntervalKind | None:
        """What `correlation_intervals` are."""
        if (kind := self.uncertainty_kind) in ("posterior", "draws"):
            return "posterior" if self.is_bayesian else "draws"
        if self.fitted.capabilities.solver != "classical" and self.has_holdout_intervals:
            return "held-out"
        return self.uncertainty.correlation_interval_method if kind == "bootstrap" else None

    @cached_property
    def correlation_intervals(self) -> Array | None:
        """The 95% limits (k, 2) to report. They are never the bootstrap's percentiles."""
        if self.interval_kind == "held-out":
            return self.holdout_intervals
        return self.interval_kind and self.uncertainty.interval("correlations", LEVEL)

    @property
    def corrected_correlations(self) -> Array | None:
        """The bias-corrected estimates (k,) that `correlation_intervals` surround."""
        is_corrected = self.interval_kind in ("calibrated", "out-of-bag")
        return self.uncertainty.corrected_correlations_ if is_corrected else None

    @cached_property
    def percentile_intervals(self) -> Array | None:
        """The percentile bootstrap limits (k, 2) of the correlations, which are biased upwards."""
        if self.uncertainty_kind != "bootstrap":
            return None
        return self.uncertainty.interval("correlations", LEVEL, "percentile")

    @property
    def p_values(self) -> Array | None:
        """(k,). A test of wide data has its own number of pairs, and any that it lacks get 1."""
        if self.test is None:
            return None
        return np.append(self.test.p_values, np.ones(self.pair_count))[: self.pair_count]

    @property
    def bayes_factors(self) -> Array | None:
        return None if self.evidence is None else self.evidence.bayes_factors

    @property
    def holdout_correlations(self) -> Array | None:
        """The out-of-sample correlations (k,), averaged over the splits."""
        return None if self.holdout is None else self.holdout.correlations.mean(axis=0)

    @property
    def has_holdout_intervals(self) -> bool:
        return self.holdout is not None and len(self.holdout.splits) > 1

    @property
    def holdout_intervals(self) -> Array | None:
        """The 95% limits (k, 2) of `holdout_correlations`."""
        return self.holdout.interval(LEVEL) if self.holdout and self.has_holdout_intervals else None

    @property
    def wilks(self) -> pd.DataFrame | None:
        """Wilks' test, if the fit is classical CCA of some covariance matrix."""
        is_classical = self.fitted.capabilities.solver == "classical"
        return cast("ClassicalCCA", self.fitted).wilks_ if is_classical else None

    @property
    def has_draws(self) -> bool:
        """Whether the intervals come from a posterior or a bootstrap, whose draws are `Modes`."""
        return self.uncertainty_kind in ("posterior", "bootstrap")

    @cached_property
    def intervals(self) -> dict[str, Array]:
        """Pointwise 95% limits (variables, k, 2) for each view's weights and loadings."""
        quantities = () if self.uncertainty is None else QUANTITIES[1:]
        return {name: self.uncertainty.interval(name, LEVEL) for name in quantities}

    @cached_property
    def simultaneous_intervals(self) -> dict[str, Array]:
        """As `intervals`, with 95% coverage of all of a pair's variables in one view."""
        quantities = QUANTITIES[1:] if self.has_draws else ()
        return {n: self.uncertainty.interval(n, LEVEL, simultaneous=True) for n in quantities}

    @property
    def selection_frequencies(self) -> Mapping[str, Array] | None:
        """For "x" and "y", the proportion (variables, k) of resamples with a nonzero weight."""
        is_resampled = self.uncertainty_kind == "bootstrap"
        return self.uncertainty.selection_frequencies_ if is_resampled else None

    @cached_property
    def agreement(self) -> dict[str, Array]:
        """For "weights" and "loadings", the mean cosine (k,) of the draws with the estimate.

        It is that of the view where it is lower, on the standardised scale.
        """
        return {
            kind: np.minimum(*(self._compute_mean_cosine(view, kind) for view in "xy"))
            for kind in (("weights", "loadings") if self.has_draws else ())
        }

    def _compute_mean_cosine(self, view: str, kind: str) -> Array:
        # The factors enter as a metric, because a standardised copy of wide draws is too large.
        metric, draws = self.get_factors(view, kind) ** 2, self.uncertainty.draws_[f"{view}_{kind}"]
        estimate = self.fitted.modes_[f"{view}_{kind}"]
        squares = np.einsum("dvk,dvk,v->dk", draws, draws, metric) * (metric @ estimate**2)
        products = np.einsum("dvk,vk->dk", draws, estimate * metric[:, None])
        return (np.abs(products) / np.sqrt(np.where(squares, squares, 1))).mean(axis=0)

    def get_variable_names(self, view: str) -> list[str]:
        """Return the names of the variables of `view`, "x" or "y"."""
        return get_variable_names(self.fitted, view.upper())

    def get_factors(self, view: str, kind: str) -> Array:
        """Return the factors (variables,) that standardise `kind`, "weights" or "loadings"."""
        scale = getattr(self.fitted, f"{view}_scale_")
        return np.nan_to_num(scale, posinf=0) if kind == "weights" else np.ones(len(scale))

    def get_estimates(self, view: str, kind: str) -> Array:
        """Return the "loadings" or the standardised "weights" (variables, k) of `view`."""
        return self.fitted.modes_[f"{view}_{kind}"] * self.get_factors(view, kind)[:, None]

    def get_limits(self, view: str, kind: str, is_simultaneous: bool = False) -> Array | None:
        """Return the 95% limits (variables, k, 2) of `get_estimates(view, kind)`."""
        intervals = self.simultaneous_intervals if is_simultaneous else self.intervals
        limits = intervals.get(f"{view}_{kind}")
        return None if limits is None else limits * self.get_factors(view, kind)[:, None, None]

    def tabulate_variance(self) -> pd.DataFrame:
        """Return each view's variance explained by its own score, and its redundancy, by pair."""
        explained, squares = self.fitted.explained_variance_, self.fitted.correlations_**2
        columns = {f"{view}_explained": explained[view] for view in "xy"}
        columns |= {f"{view}_redundancy": explained[view] * squares for view in "xy"}
        return pd.DataFrame(columns, pd.RangeIndex(1, self.pair_count + 1, name="pair"))
