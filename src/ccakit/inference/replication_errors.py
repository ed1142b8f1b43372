"""The correlation of scores with fixed weights, and its cluster jackknife standard error."""

import numpy as np
from scipy.linalg import block_diag

from ccakit._utils.linalg import Array
from ccakit.data.modes import MAX_CORRELATION
from ccakit.data.moments.imputation import MIN_RIDGE, group_by_pattern
from ccakit.data.views import Rows, Views

MAX_ITERATIONS, TOLERANCE = 200, 1e-3
MAX_LEVERAGE = 0.99
MIN_STANDARD_ERROR = 1e-12
FIRST_VIEWS, SECOND_VIEWS = [0, 0, 1], [0, 1, 1]  # of the moments uu, uv and vv


def estimate_score_correlations(views: Views, weights: Rows) -> tuple[Array, Array, Array]:
    """Return Fisher's z of each pair's scores, its standard error and its df, each (k,).

    Each cluster's contribution is deleted from the scores' moments, with no refit. The degrees of
    freedom are Satterthwaite's, so they are few if a few clusters dominate the variance.
    """
    joint_weights = np.array(np.hsplit(block_diag(*weights), 2))
    left, right = joint_weights[FIRST_VIEWS], joint_weights[SECOND_VIEWS]
    moments = (left * (views.covariance @ right)).sum(axis=1)
    contributions = _compute_contributions(views, left, right)
    leverages = np.square(views.get_nuisance_design().basis).sum(axis=1)
    contributions /= 1 - leverages.clip(max=MAX_LEVERAGE)[:, None, None]
    contributions -= contributions.mean(axis=0)

    codes = views.blocks.cluster_codes
    sizes, df = np.bincount(codes), views.n - views.get_nuisance_design().rank
    totals = np.zeros((len(sizes), *moments.shape))
    np.add.at(totals, codes, contributions)
    divisors = (views.n - sizes) * np.sqrt(df / views.n)
    z_values = _compute_fisher_z(moments)
    squares = np.square(_compute_fisher_z(moments - totals / divisors[:, None, None]) - z_values)
    variances = np.maximum(squares.sum(axis=0), MIN_STANDARD_ERROR**2)
    dfs = 3 / np.maximum(np.square(squares / variances).sum(axis=0), 3 / min(len(sizes) - 1, df))
    is_constant = moments[0] * moments[2] <= 0
    return z_values, np.where(is_constant, np.inf, np.sqrt(variances * (1 - 1 / len(sizes)))), dfs


def _compute_fisher_z(moments: Array) -> Array:
    """Return arctanh(r), (..., k), from the `moments` uu, uv and vv, (..., 3, k)."""
    uu, uv, vv = np.moveaxis(moments, -2, 0)
    product = uu.clip(0) * vv.clip(0)
    r = uv / np.sqrt(np.where(product > 0, product, np.inf))
    return np.arctanh(r.clip(-MAX_CORRELATION, MAX_CORRELATION))


def _compute_contributions(views: Views, left: Array, right: Array) -> Array:
    """Return each row's influence (n, 3, k), up to a constant, on the forms left' S right."""
    if views.moments_model.margins == "latent":
        # To first order, a latent covariance is that of the normal scores over both variances.
        views = views.with_moments_model(views.moments_model._replace(margins="rank"))
        transforms = zip(views.moments.margin_transforms or (), views.rows, strict=True)
        variances = np.concatenate([np.nanvar(f(rows), axis=0) for f, rows in transforms])
        left, right = (
            side / np.where(variances > 0, variances, 1)[:, None] for side in (left, right)
        )
    moments, residuals = views.moments, np.hstack(views.residual_rows)
    if moments.row_weights is not None:
        residuals *= np.sqrt(moments.row_weights)[:, None]
    if views.has_missing_values:
        scale = np.nan_to_num(views.scale, posinf=0)[:, None]
        contributions = _compute_incomplete_contributions(
            views, residuals / views.scale, left * scale, right * scale
        )
        # The mean leverage of a row in the imputation regressions, for the imputed fraction.
        leverage = (1 - moments.information_fraction) * (views.p + views.q) / views.n
        contributions /= 1 - min(leverage, MAX_LEVERAGE)
    else:
        contributions = ((residuals @ left) * (residuals @ right)).transpose(1, 0, 2)
    return contributions * moments.tail_factor


def _compute_incomplete_contributions(
    views: Views, z_scores: Array, left: Array, right: Array
) -> Array:
    """Return the influence (n, 3, k) of imputed `z_scores` on the EM estimate of each form.

    For the form trace(G S) it is z'N z + l'z + trace(N C), where C is the row's conditional
    covariance. N and l pass G through the derivative of the EM update, which is the observed
    information and so holds for values missing at random. With precision K and h = C (2 N z + l),
    N = G + K mean(h z' + C N C) K, symmetrised, and l is K times the fit of h on the design.
    """
    n, width = z_scores.shape
    correlation = views.correlation.copy()
    np.fill_diagonal(correlation, 1 + MIN_RIDGE)
    precision = np.linalg.inv(correlation)
    groups = []
    for rows, patterns, index in group_by_pattern(np.isnan(np.hstack(views.rows))):
        cells = patterns[:, :, None] * width + patterns[:, None, :]
        fractions = np.bincount(index)[:, None, None] / n
        blocks = np.linalg.inv(precision.take(cells))
        groups.append((rows, index, patterns[index], cells, blocks, fractions))

    basis = views.get_nuisance_design().basis

    def compute_influence(gradient: Array) -> Array:
        form, linear = gradient, np.zeros((n, width))
        for _ in range(MAX_ITERATIONS):
            targets, shifts = 2 * z_scores @ form + linear, np.zeros((n, width))
            total = np.zeros(width * width)
            for rows, index, columns, cells, blocks, fractions in groups:
                missing = rows[:, None], columns
                shifts[missing] = np.einsum("gij,gj->gi", blocks[index], targets[missing])
                terms = blocks @ form.take(cells) @ blocks * fractions
                total += np.bincount(cells.ravel(), terms.ravel(), width * width)
            update = precision @ (total.reshape(width, width) + shifts.T @ z_scores / n) @ precision
            previous, form = form, gradient + (update + update.T) / 2
            linear = basis @ (basis.T @ shifts @ precision)
            if np.abs(form - previous).max() <= TOLERANCE * np.abs(form).max():
                break
        influence = np.vecdot(z_scores @ form + linear, z_scores)
        for rows, index, _, cells, blocks, _ in groups:
            influence[rows] += (blocks * form.take(cells)).sum(axis=(1, 2))[index]
        return influence

    contributions = np.empty((n, 3, left.shape[2]))
    for moment, pair in np.ndindex(contributions.shape[1:]):
        product = np.outer(left[moment, :, pair], right[moment, :, pair])
        contributions[:, moment, pair] = compute_influence((product + product.T) / 2)
    return contributions
