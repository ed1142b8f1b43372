"""Bayesian canonical correlation analysis, sampled by CmdStan."""

from dataclasses import replace
from functools import partial
from numbers import Real
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from ccakit._utils.linalg import Array
from ccakit._utils.schema import Added, storable
from ccakit._utils.seeding import Seed
from ccakit._utils.validation import require_choice, require_count
from ccakit.data.modes import Modes
from ccakit.data.moments.model import MARGINS, TAILS, MomentsModel
from ccakit.data.views import Views
from ccakit.estimators.bayesian import arviz_export, augmentation, diagnostics, priors
from ccakit.estimators.bayesian.compilation import load_compiled_model
from ccakit.estimators.bayesian.dense_inputs import create_dense_inputs
from ccakit.estimators.bayesian.description import describe_model
from ccakit.estimators.bayesian.posterior import PosteriorCCA
from ccakit.estimators.bayesian.prior_draws import draw_normal_weights
from ccakit.estimators.bayesian.priors import PairPrior, WeightPrior
from ccakit.estimators.bayesian.rows import FittedRows
from ccakit.estimators.bayesian.sampling import sample_posterior
from ccakit.estimators.bayesian.spectrum import Spectrum
from ccakit.estimators.bayesian.stan_inputs import Draws, StanInputs
from ccakit.estimators.bayesian.statistics import SufficientStatistics
from ccakit.estimators.bayesian.summary import get_checked_weights, summarise_draws
from ccakit.estimators.capabilities import Capabilities
from ccakit.estimators.classical import require_distinct_views
from ccakit.exceptions import InputError

if TYPE_CHECKING:
    from xarray import DataTree

CHAINS, DRAWS = 4, 1000
LIGHT_CHAINS, LIGHT_DRAWS = 2, 100
MIN_DRAWS, MAX_CHAINS = 20, 64
THRESHOLDS = {False: diagnostics.FULL, True: diagnostics.LIGHT, "point": diagnostics.POINT}


@storable(
    "bayesian",
    likelihood=Added("likelihood", "normal"),
    margins=Added("margins", "raw"),
    eta="eta",
    pair_prior=Added("pair_prior", "independent"),
    gamma=Added("gamma", 0.0),
    weight_scale="weight_scale",
    weight_df="weight_df",
    nu="nu",
    covariance_scale="covariance_scale",
    max_variables="max_variables",
    chains="chains",
    draws_per_chain="draws",
    light="light",
    random_state="random_state",
    diagnostics="diagnostics_",
    statistics="statistics_",
    draws="draws_",
    y_sd_draws="y_sd_draws_",
    gamma_draws=Added("gamma_draws_", None),
    axis_correlation_draws=Added("axis_correlation_draws_", None),
    sample_stats=Added("sample_stats_", None),
    row_weights=Added("stored_row_weights_", None),
    tail_df=Added("tail_df_", np.inf),
    is_augmented=Added("is_augmented_", False),
)
class BayesianCCA(PosteriorCCA):
    """CCA with a posterior distribution, for data of any shape. docs/bayesian.md gives the model.

    Parameters
    ----------
    n_components : int
        The number of pairs.
    likelihood : {"student-t", "normal"}
        The distribution of the rows. The Student-t's degrees of freedom are estimated.
    margins : {"raw", "rank", "latent"}
        As for `ClassicalCCA`.
    eta : float, optional
        Gives (rho + 1) / 2 a beta(eta, eta) prior. The default is a mixture chosen for coverage.
    pair_prior : {"ordered", "independent"}
        "ordered" gives the first correlation that prior, and each later one a fraction of the one
        before. "independent" gives it to every correlation, which pushes the largest upwards.
    gamma : float, optional
        The weights' directions are normal(0, S^gamma), where S is the view's correlation matrix.
        0 is isotropic. By default each view's gamma is learnt.
    weight_scale, weight_df : float, optional
        If either is given, the weights of tall data are normal(0, tau^2 S^gamma), with tau ~
        half-Student-t(weight_df, weight_scale), and the other is 1. By default the unit variance
        of the scores sets their scale.
    nu, covariance_scale : float, optional
        Each view's inverse-Wishart(nu + p, covariance_scale I) prior. By default it is weak for
        tall data, and learnt from each view for wide data.
    max_variables : int, optional
        A wider view is fitted on its leading principal components. The default is one for every
        four rows, from 300 to 1,000.
    chains, draws : int
        `chains * draws` draws are kept, however long the chains must run.
    light : {False, True, "point"}
        True has looser convergence limits and one process, for one of many fits. "point" also
        checks only the correlations.
    random_state : int or Generator, optional

    Attributes
    ----------
    draws_ : Modes
        With a leading axis of draws. `correlations_` are their means, and the loadings their
        medians. The weights are their means, adjusted to give uncorrelated scores of variance 1.
    gamma_draws_ : array of shape (draws, 2)
    diagnostics_ : Diagnostics
    sample_stats_ : dict of arrays of shape (chains, draws)
    row_weights_, tail_df_, effective_df_
        As for `RobustCCA`.
    is_augmented_ : bool
        Whether the missing cells were sampled, instead of being allowed for by a plug-in.

    It also has the attributes of `BaseCCA`.
    """

    declared_capabilities = Capabilities("posterior", "permutation", is_expensive=True)
    stan_model = "dense"

    def __init__(
        self,
        n_components: int = 1,
        *,
        likelihood: str = "student-t",
        margins: str = "raw",
        eta: float | None = None,
        pair_prior: str = "ordered",
        gamma: float | None = None,
        weight_scale: float | None = None,
        weight_df: float | None = None,
        nu: float | None = None,
        covariance_scale: float | None = None,
        max_variables: int | None = None,
        chains: int = CHAINS,
        draws: int = DRAWS,
        light: bool | str = False,
        random_state: Seed = None,
    ) -> None:
        self.n_components = n_components
        self.likelihood = likelihood
        self.margins = margins
        self.eta = eta
        self.pair_prior = pair_prior
        self.gamma = gamma
        self.weight_scale = weight_scale
        self.weight_df = weight_df
        self.nu = nu
        self.covariance_scale = covariance_scale
        self.max_variables = max_variables
        self.chains = chains
        self.draws = draws
        self.light = light
        self.random_state = random_state

    def get_moments_model(self) -> MomentsModel:
        require_choice("likelihood", self.likelihood, TAILS)
        require_choice("margins", self.margins, MARGINS)
        return MomentsModel(self.likelihood, self.margins)

    def get_pair_prior(self, statistics: SufficientStatistics, k: int) -> PairPrior:
        """Return the prior of k correlations."""
        return PairPrior.from_parameters(
            self.pair_prior,
            self.eta,
            k,
            statistics.wideness,
            statistics.threshold,
            statistics.incompleteness,
        )

    def get_weight_prior(self, statistics: SufficientStatistics) -> Any:
        """Return the prior of the weights, which `create_stan_inputs` and `draw_weights` take."""
        prior = WeightPrior() if self.gamma is None else WeightPrior(self.gamma, 0.0)
        # With wide data, normal weights would let the covariance prior's scale decide the answer.
        if self._has_tau() and not statistics.wide:
            return replace(prior, tau_scale=self.weight_scale or 1.0, tau_df=self.weight_df or 1.0)
        return prior

    def create_stan_inputs(
        self, statistics: SufficientStatistics, k: int, pair_prior: PairPrior, weight_prior: Any
    ) -> StanInputs:
        """Return the Stan model and its data. A subclass with another prior overrides it."""
        return create_dense_inputs(statistics, k, pair_prior, weight_prior)

    def draw_weights(
        self, view: Spectrum, prior: Any, shape: tuple[int, int], rng: np.random.Generator
    ) -> tuple[Array, Array]:
        """Draw one view's weights (draws, d, k) and gamma (draws,) from `prior`."""
        return draw_normal_weights(view, prior, shape, self.pair_prior == "independent", rng)

    def draw_prior(
        self, statistics: SufficientStatistics, k: int, count: int, rng: np.random.Generator
    ) -> Draws:
        """Draw `count` times from the whole prior, on the axes of `statistics`."""
        prior = self.get_weight_prior(statistics)
        (a, x_gamma), (b, y_gamma) = (
            self.draw_weights(view, prior, (count, k), rng) for view in statistics.views
        )
        rho = self.get_pair_prior(statistics, k).draw_correlations(count, k, rng)
        return Draws(rho, a, b, np.column_stack([x_gamma, y_gamma]))

    def scale_weight_prior(self, factor: float) -> dict[str, float]:
        """Return the parameters that make the fitted weights' prior `factor` times as wide."""
        tau_scale = self.get_weight_prior(self.statistics_).tau_scale
        return {} if tau_scale is None else {"weight_scale": tau_scale * factor}

    def prepare(self) -> None:
        load_compiled_model(self.stan_model)

    def for_many_fits(self) -> Self:
        light = super().for_many_fits().set_params(light=self.light or True)
        if (self.chains, self.draws) == (CHAINS, DRAWS):
            light.set_params(chains=LIGHT_CHAINS, draws=LIGHT_DRAWS)
        return light

    def for_point_estimates(self) -> Self:
        """Return an unfitted copy for refits that need only the point estimate, or only r."""
        return self.for_many_fits().set_params(light="point")

    def check_shape(self, df: int, p: int, q: int) -> None:
        self.get_moments_model()
        require_choice("pair_prior", self.pair_prior, priors.PAIR_PRIORS)
        require_count("chains", self.chains, 1, MAX_CHAINS)
        require_count("draws", self.draws, MIN_DRAWS)
        if self.max_variables is not None:
            require_count("max_variables", self.max_variables)
        for name in ("eta", "weight_scale", "weight_df", "nu", "covariance_scale"):
            if (value := getattr(self, name, None)) is not None:
                priors.require_positive(name, value)
        gamma = 0 if self.gamma is None else self.gamma
        if not (isinstance(gamma, Real) and abs(float(gamma)) <= priors.MAX_GAMMA):
            raise InputError(f"gamma must be None, or a number within ±4, not {gamma!r}.")
        if self.light not in list(THRESHOLDS):
            raise InputError(f"light must be False, True or 'point', not {self.light!r}.")
        super().check_shape(df, p, q)

    def solve(self, views: Views) -> Modes:
        self.check_shape(views.residual_df, views.p, views.q)
        rng = np.random.default_rng(self.random_state)
        statistics = SufficientStatistics.from_views(
            views, self.max_variables, self.nu, self.covariance_scale, not self._has_tau()
        )
        self.is_augmented_ = augmentation.needs_augmentation(views, statistics)
        if self.is_augmented_:
            incompleteness = augmentation.compute_incompleteness(views)
            statistics = replace(statistics, incompleteness=incompleteness)
        self.statistics_ = statistics
        k = self.resolve_component_count(
            *(min(len(view.values), views.residual_df) for view in statistics.views)
        )
        require_distinct_views(views)
        pair_prior, weight_prior = (
            self.get_pair_prior(statistics, k),
            self.get_weight_prior(statistics),
        )
        inputs = self.create_stan_inputs(statistics, k, pair_prior, weight_prior)
        if self.is_augmented_:
            inputs = augmentation.augment_inputs(inputs, views, statistics)
        sample = sample_posterior(
            inputs,
            partial(get_checked_weights, statistics),
            THRESHOLDS[self.light],
            rng,
            chain_count=self.chains,
            draw_count=self.draws,
            is_parallel=not self.light,
        )
        summary = summarise_draws(statistics, sample.draws, views, self.chains, rng)
        self.draws_, self.y_sd_draws_ = summary.draws, summary.y_sd
        self.gamma_draws_ = sample.draws.gamma[summary.indices]
        self.axis_correlation_draws_ = sample.draws.rho[summary.indices]
        self.sample_stats_: dict[str, Array] | None = {
            name: values.ravel()[summary.indices].reshape(self.chains, -1)
            for name, values in sample.sample_stats.items()
        }
        self.diagnostics_, self.converged_ = sample.diagnostics, sample.is_converged
        self.stored_row_weights_, self.tail_df_ = views.moments.row_weights, views.moments.tail_df
        self.notes_ += statistics.format_notes()
        return summary.point

    def list_warnings(self, views: Views) -> list[str]:
        messages = super().list_warnings(views)
        if not (self.light or self.diagnostics_.meets_thresholds(diagnostics.FULL)):
            messages.append(self.diagnostics_.format_convergence_warning(diagnostics.FULL))
        return messages

    @property
    def posterior_(self) -> "DataTree":
        """The draws and sampler statistics as ArviZ 1.x takes them, labelled by variable."""
        from xarray import DataTree

        check_is_fitted(self)
        return DataTree.from_dict(arviz_export.create_posterior_groups(self))

    def to_arviz(
        self,
        X: Any = None,
        Y: Any = None,
        confounds: Any = None,
        blocks: Any = None,
        random_state: Seed = 0,
    ) -> Any:
        """Return the fit in the form that the installed ArviZ takes.

        Parameters
        ----------
        X, Y, confounds, blocks : optional
            The data that was fitted. It adds `log_likelihood`, `posterior_predictive` and
            `observed_data`, as z-scores, for up to 5,000 rows. Large data thins the draws.
        random_state : int or Generator

        Returns
        -------
        arviz.InferenceData for ArviZ 0.x, else xarray.DataTree
            With the groups `posterior` and `sample_stats`.
        """
        check_is_fitted(self)
        if X is None and Y is None:
            return arviz_export.wrap_for_installed_arviz(arviz_export.create_posterior_groups(self))
        rows = FittedRows.from_data(self, X, Y, confounds, blocks)
        groups = arviz_export.create_data_groups(self, rows, np.random.default_rng(random_state))
        return arviz_export.wrap_for_installed_arviz(groups)

    def describe_model(self) -> str:
        """Return the likelihood and the priors of this fit, as sentences for a methods section."""
        check_is_fitted(self)
        return describe_model(self)

    def _has_tau(self) -> bool:
        return any(getattr(self, name, None) for name in ("weight_scale", "weight_df"))
