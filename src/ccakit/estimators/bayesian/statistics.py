"""All that the posterior needs of the data: scatter matrices, on each view's principal axes."""

from dataclasses import dataclass, replace

import numpy as np

from ccakit._utils.linalg import RANK_TOLERANCE, Array
from ccakit._utils.schema import Added, storable
from ccakit.data.moments.clusters import decorrelate_clusters
from ccakit.data.moments.effective_df import (
    compute_design_effect_margin,
    estimate_design_effect,
    estimate_pair_information,
)
from ccakit.data.moments.model import EMPIRICAL
from ccakit.data.views import Views
from ccakit.estimators.bayesian.priors import choose_covariance_prior
from ccakit.estimators.bayesian.spectrum import (
    Spectrum,
    create_spectrum,
    decompose_root,
    decompose_scatter,
)

# By default a view keeps all its axes up to one for every four rows, within this range.
AXIS_LIMIT_RANGE = 300, 1000
ROWS_PER_AXIS = 4
MIN_RETAINED_FRACTION = 1 / 3  # of the limit, for a view far beyond it


@storable(
    "sufficient_statistics",
    x="x",
    y="y",
    cross="cross",
    df="n",
    is_wide="wide",
    partial_wideness=Added("partial_wideness", 0.0),
    threshold=Added("threshold", 1.0),
    incompleteness=Added("incompleteness", 0.0),
)
@dataclass(frozen=True)
class SufficientStatistics:
    """Both views, their `cross` scatter (dx, dy) on those axes, and n effective degrees of freedom.

    The ranks of `wide` views add up to more than the residual degrees of freedom. A correlation
    below `threshold`, (dx dy)^(1/4) / sqrt(n), cannot be told from noise. Where missing cells
    are sampled, `incompleteness` is the wideness of the complete rows alone.
    """

    x: Spectrum
    y: Spectrum
    cross: Array
    n: float
    wide: bool
    partial_wideness: float = 0.0
    threshold: float = 1.0
    incompleteness: float = 0.0

    @property
    def wideness(self) -> float:
        """How far the default priors have moved from those of tall data (0) to wide data's (1)."""
        return 1.0 if self.wide else self.partial_wideness

    @property
    def views(self) -> tuple[Spectrum, Spectrum]:
        """X and Y."""
        return self.x, self.y

    @classmethod
    def from_views(
        cls,
        views: Views,
        max_variables: int | None = None,
        nu: float | None = None,
        scale: float | None = None,
        is_gradual: bool = True,
    ) -> "SufficientStatistics":
        """Summarise standardised `views`, on their effective degrees of freedom.

        The covariance priors are learnt from wide views. If `is_gradual`, they start to move
        towards the learnt ones when the ranks add up to half the residual degrees of freedom.
        """
        n = _count_degrees_of_freedom(views)
        limit = max_variables or int(np.clip(n // ROWS_PER_AXIS, *AXIS_LIMIT_RANGE))
        parts = views.x_part, views.y_part
        widths = [int(np.isfinite(views.scale[part]).sum()) for part in parts]
        counts = [count_retained_axes(width, limit) for width in widths]
        power = _select_decorrelation_power(views, counts)
        if counts == widths and not power:
            scatter = n * views.correlation
            (vx, ex), (vy, ey) = (decompose_scatter(scatter[part, part]) for part in parts)
            cross = ex.T @ scatter[parts] @ ey
        else:
            roots = [views.compute_standardised_root(part) for part in parts]
            if power:
                decorrelate_clusters(roots, views.blocks.cluster_codes, power)
                n = _count_decorrelated_df(views, roots, counts)
            (vx, ex), (vy, ey) = map(decompose_root, roots, counts)
            factor = n / views.residual_df
            vx, vy, cross = vx * factor, vy * factor, (roots[0] @ ex).T @ (roots[1] @ ey) * factor
        ranks = [int((v > RANK_TOLERANCE**2 * v.max(initial=0)).sum()) for v in (vx, vy)]
        is_wide = sum(ranks) > views.residual_df
        wideness = compute_wideness(sum(ranks), views.residual_df) if is_gradual else float(is_wide)
        spectra = []
        for values, axes, rank, count in zip((vx, vy), (ex, ey), ranks, counts, strict=True):
            # With rows to spare, an axis without variance is a copy or sum of columns: drop it.
            values = values if rank >= views.residual_df else values[:rank]
            prior = choose_covariance_prior(values, n, wideness, nu, scale) if rank else (1, 1)
            spectra.append(create_spectrum(values, axes[:, : min(count, len(values))], n, *prior))
        x, y = (_add_imputation_error(view, views, i) for i, view in enumerate(spectra))
        cross = cross[: len(x.values), : len(y.values)]
        return cls(x, y, cross, n, is_wide, wideness, float(cross.size**0.25 / np.sqrt(n)))

    def format_notes(self) -> list[str]:
        """Return what users should know of how their data was fitted."""
        notes = []
        for name, view in (("X", self.x), ("Y", self.y)):
            if view.truncated:
                fraction = view.values.sum() / (self.n * len(view.axes))
                notes.append(
                    f"{name} has {len(view.axes):,} variables, so the Bayesian model was fitted "
                    f"to its {len(view.values)} leading principal components, which hold "
                    f"{fraction:.0%} of its variance. The correlations allow for the weight that "
                    "the other components may carry."
                )
            if self.wide:
                notes.append(
                    f"With no more rows than variables, the covariance prior of {name} matters. "
                    f"It has nu = {view.nu:.3g} and scale {view.scale:.3g}."
                )
        return notes

    def remove_data(self) -> "SufficientStatistics":
        """Return the same priors with no rows, whose posterior is therefore the prior."""
        x, y = (replace(view, values=0 * view.values) for view in (self.x, self.y))
        return replace(self, x=x, y=y, cross=0 * self.cross, n=0)

    def swap_views(self) -> "SufficientStatistics":
        """Return the statistics with X and Y exchanged."""
        return replace(self, x=self.y, y=self.x, cross=self.cross.T)

    def whiten_cross(self) -> Array:
        """Return (dx, dy), whose singular values are the shrunken sample correlations."""
        x_sd, y_sd = self.x.compute_axis_sd(self.n), self.y.compute_axis_sd(self.n)
        return self.cross / (self.n * x_sd[:, None] * y_sd)


def compute_wideness(width: int, df: float) -> float:
    """Return 0 up to one variable for every two degrees of freedom, rising to 1 at one for each."""
    return float(np.clip(2 * width / max(df, 1) - 1, 0, 1))


def _count_degrees_of_freedom(views: Views) -> float:
    """Return the degrees of freedom of the normal likelihood that stands for the rows'."""
    is_exact = not (views.has_missing_values or views.has_blocks)
    if is_exact and views.moments_model == EMPIRICAL:
        return float(views.residual_df)
    # Fewer degrees of freedom than the scatter's rank bias a strong correlation downwards. So wide
    # data is charged only for clusters, until they are decorrelated. Its row weights allow for the
    # tails, and its imputed rows are independent, because each view is imputed from itself.
    if views.p + views.q > views.residual_df:
        return views.effective_df if views.blocks.has_clusters else float(views.residual_df)
    moments, effect = views.moments, views.design_effect
    if not (views.blocks.has_clusters or views.blocks.has_strata):
        # Otherwise the noise of this estimate would widen every interval of a small sample.
        expected = 1 / moments.tail_factor
        margin = compute_design_effect_margin(views.p, views.q, views.n)
        effect = max(effect * (1 - margin), min(effect, expected))
    df = moments.compute_effective_df(effect)
    if views.has_missing_values:
        is_missing = np.isnan(np.hstack(views.rows))[views.paired_rows]
        fraction = estimate_pair_information(views.correlation, views.p, is_missing)
        df = max(2.0, df * min(fraction / moments.information_fraction, 1))
    return df


def _add_imputation_error(view: Spectrum, views: Views, index: int) -> Spectrum:
    """Return `view`, which is X for `index` 0, with the error of imputing it from itself."""
    if views.moments.imputation_models is None:
        return view
    missing_fractions = np.isnan(views.rows[index])[views.paired_rows].mean(axis=0)
    lost = missing_fractions * views.moments.imputation_models[index].unique_variances
    return replace(view, imputation_error=view.axes.T * (lost / (1 - lost)) @ view.axes)


def _select_decorrelation_power(views: Views, counts: list[int]) -> float:
    """Return how far to decorrelate clusters, as `counts` axes approach the effective df."""
    if not (views.has_blocks and views.blocks.has_clusters and views.moments.has_row_root):
        return 0.0
    return compute_wideness(sum(counts), views.effective_df)


def _count_decorrelated_df(views: Views, roots: list[Array], counts: list[int]) -> float:
    if sum(counts) > views.residual_df:
        return float(views.residual_df)
    effect = estimate_design_effect(roots[0], roots[1], views.blocks, views.residual_df)
    return views.moments.compute_effective_df(effect)


def count_retained_axes(width: int, limit: int) -> int:
    """Return all `width` axes up to `limit`, and beyond it a number that falls continuously."""
    return min(width, max(limit**2 // max(width, 1), round(limit * MIN_RETAINED_FRACTION), 1))
