"""A fitted Bayesian model in the words of a methods section."""

# ruff: noqa: RUF001

from typing import TYPE_CHECKING

import numpy as np

from ccakit.estimators.bayesian.priors import BetaMixture, HorseshoePrior, WeightPrior

if TYPE_CHECKING:
    from ccakit.estimators.bayesian.estimator import BayesianCCA


def describe_model(fit: "BayesianCCA") -> str:
    """Return four sentences on the likelihood and the priors, with the values that were used."""
    statistics = fit.statistics_
    likelihood = "The likelihood was multivariate normal"
    if np.isfinite(fit.tail_df_):
        likelihood = (
            f"The likelihood was multivariate Student-t ({fit.tail_df_:.1f} degrees of freedom), "
            "approximated by a normal likelihood of the Student-t scatter matrix"
        )
    if fit.is_augmented_:
        likelihood += ", and the missing values were sampled with the parameters"
    elif statistics.n != fit.df_:
        likelihood += f" on {statistics.n:.0f} effective degrees of freedom"
    prior = fit.get_pair_prior(statistics, len(fit.correlations_))
    subject = "Each" if prior.ratio is None else "The first"
    correlations = f"{subject} canonical correlation had {_describe_mixture(prior.correlation)}"
    if prior.ratio is not None and len(fit.correlations_) > 1:
        correlations += (
            ", and the ratio of each later one to the one before, on Fisher's scale, had "
            + _describe_mixture(prior.ratio)
        )
    x, y = statistics.views
    covariances = (
        f"The within-set covariance matrices had inverse-Wishart(d + ν, λI) priors, with ν = "
        f"{x.nu:.3g} and {y.nu:.3g}, and λ = {x.scale:.3g} and {y.scale:.3g}"
    )
    weights = _describe_weight_prior(fit.get_weight_prior(statistics))
    return f"{likelihood}. {correlations}. {weights}. {covariances}."


def _describe_mixture(mixture: BetaMixture) -> str:
    (a, b, _), *others = mixture.components
    if not others and a == 0.5:
        return f"a beta({b:g}, {b:g}) prior on (-1, 1)"
    terms = [f"{weight:.3g} beta({a:g}, {b:.3g})" for a, b, weight in mixture.components]
    return f"a symmetric prior on (-1, 1) under which its square was {' + '.join(terms)}"


def _describe_weight_prior(prior: WeightPrior | HorseshoePrior) -> str:
    gamma = f"γ = {prior.gamma_mean:g}"
    if prior.gamma_sd:
        gamma = f"γ ~ normal({prior.gamma_mean:g}, {prior.gamma_sd:g}) for each set"
    if isinstance(prior, HorseshoePrior):
        return (
            "The standardised weights' directions had a regularised horseshoe prior with a "
            f"half-Cauchy(0, {prior.global_scale:.3g}) global scale, and local variances "
            f"multiplied by each variable's communality to the power {gamma}"
        )
    definition = f"where S is the set's shrunken correlation matrix and {gamma}"
    if prior.tau_scale is None:
        return f"The standardised weights' directions had a normal(0, S^γ) prior, {definition}"
    return (
        f"The standardised weights had a normal(0, τ² S^γ) prior with τ ~ half-Student-t("
        f"{prior.tau_df:g}, 0, {prior.tau_scale:g}), {definition}"
    )
