"""The number behind each of Pham & Xiao's claims: `python -m studies.claims`.

A number is an array: its value first, and then its value in summaries that were each moved by
their own Monte Carlo errors. Their standard deviation is its standard error. Power is by the
paper's rule.
"""

from functools import cache
from itertools import pairwise, product
from pathlib import Path

import numpy as np
import pandas as pd

from ccakit._utils.seeding import create_keyed_rng

RESULTS_DIRECTORY = Path(__file__).parent / "results"
LOW, MID, HIGH = TRIPLETS = "0.25|0.2|0.15", "0.55|0.5|0.45", "0.8|0.75|0.7"
SINGLES = "0.1", "0.3", "0.7"
WIDTHS = 4, 8, 16, 32
WIDE_FIGURES = 6, "6c", 8, 9, 10
POWER, WEIGHT, BIAS = "power_paper", "weight_error", "association_error"
ERRORS = WEIGHT, "score_error", "loading_error"
DRAW_COUNT = 400


def read_summary(figure):
    path = RESULTS_DIRECTORY / f"figure{figure}" / "summary.csv"
    return pd.read_csv(path, dtype={"correlations": str, "pair": str})


def follows_paper_code(figure):
    """Return whether a figure's published results are those of its design, at n / (p + q)."""
    return (RESULTS_DIRECTORY / f"figure{figure}").exists() and "generator" in read_summary(figure)


@cache
def load_curves(figure, is_correlated=True):
    """Return, by (metric, correlations, p, q, pair), a column of draws for each sample size."""
    table = read_summary(figure)
    table = table[(table["method"] == "classical") & (table["pair"] != "all")]
    curves = {}
    for key, rows in table.groupby(["metric", "correlations", "p", "q", table["pair"].astype(int)]):
        # A curve's points share their models. Moving them together is cautious for a mean or a
        # crossing, and moving them apart is cautious for a step. One model has no such error.
        width = 1 if is_correlated and rows["models"].min() > 1 else len(rows)
        noise = (
            create_keyed_rng(key).standard_normal((1 + DRAW_COUNT, width))
            * rows["mc_se"].to_numpy()
        )
        noise[0] = 0
        ratios = rows["n"] // (rows["p"] + rows["q"] if figure in WIDE_FIGURES else rows["p"])
        curves[key] = pd.DataFrame(rows["value"].to_numpy() + noise, columns=ratios)
    return curves


def get_curve(figure, metric, r, p=None, q=None, pair=1):
    if p is None and figure in ("6c", 9, 10):  # these are pooled over p
        curves = load_curves(figure).items()
        lines = [line for key, line in curves if (*key[:2], key[4]) == (metric, r, pair)]
        return sum(lines) / len(lines)
    p = p or (100 if figure in WIDE_FIGURES else 8)
    return load_curves(figure)[metric, r, p, q or p, pair]


def compute_crossing(line, metric):
    """Return the n / p at which power reaches 0.9 or an error falls to 0.1, or else inf."""
    margin = (line - 0.9 if metric == POWER else 0.1 - line).to_numpy()
    x, after = np.log(line.columns.to_numpy()), (margin >= 0).argmax(axis=1)
    before, rows = np.maximum(after - 1, 0), np.arange(len(margin))
    low, high = margin[rows, before], margin[rows, after]
    fraction = np.divide(low, low - high, out=np.zeros(len(low)), where=after > 0)
    return np.where(high >= 0, np.exp(x[before] + fraction * (x[after] - x[before])), np.inf)


def compute_convergence_ratio(figure, metric, *cell, **pair):
    return compute_crossing(get_curve(figure, metric, *cell, **pair), metric)


def join_cells(lines):
    """Return the draws of many cells as columns, without those that a line lacks."""
    return pd.concat(list(lines), axis=1, ignore_index=True).dropna(axis=1).to_numpy()


def select_extreme(cells, select=np.argmax):
    return cells[:, select(cells[0])]


def count_signs(name, differences):
    """Return a label that counts the differences over two standard errors, and their mean."""
    limit = 2 * differences[1:].std(axis=0)
    up, down = (differences[0] > limit).sum(), (differences[0] < -limit).sum()
    return f"{name}: mean ({up} above 0, {down} below, of {len(limit)})", differences.mean(axis=1)


def compute_range(lines):
    return pd.DataFrame(np.ptp([line.to_numpy() for line in lines], axis=0))


def list_settings(figures):
    """Return every (figure, correlations, p, q, pair) of these figures."""
    return [(f, *key[1:]) for f in figures for key in load_curves(f) if key[0] == WEIGHT]


def measure_steps():
    for metric, sign in (POWER, 1), *((error, -1) for error in ERRORS), (BIAS, -1):
        lines = (load_curves(f, False)[metric, *cell] for f, *cell in list_settings(range(1, 6)))
        lines = (line.abs() if metric == BIAS else line for line in lines)
        gains = join_cells(sign * line.diff(axis=1) for line in lines)
        yield "C1", *count_signs(f"gain in {metric} from one n/p to the next", gains)


def measure_one_pair():
    for ratio in 32, 64:
        yield "C2", f"power, r = 0.5, n/p = {ratio}", get_curve(1, POWER, "0.5")[ratio]
        worst = select_extreme(join_cells(get_curve(1, error, "0.5")[ratio] for error in ERRORS))
        yield "C2", f"largest error, r = 0.5, n/p = {ratio}", worst
    for metric in POWER, WEIGHT:
        yield "C3", f"{metric}, r = 0.1, n/p = 300", get_curve(1, metric, "0.1")[300]
    yield "C4", "power, r = 0.1, n/p = 256", get_curve(1, POWER, "0.1")[256]
    yield "C4", "power, r = 0.1, p = 8, n/(p+q) = 256", get_curve(3, POWER, "0.1", 8)[512]


def measure_convergence():
    large = join_cells(
        get_curve(f, POWER, *cell)[[512, 1000]] for f, *cell in list_settings(range(2, 6))
    )
    name = f"least power at n/p >= 512 ({(large[0] < 0.95).sum()} of {large.shape[1]} under 0.95)"
    yield "C5", name, select_extreme(large, np.argmin)
    for metric in POWER, *ERRORS:
        ratios = []
        for figure, r, *cell in list_settings(range(3, 6)):
            stronger = dict([*pairwise(SINGLES), *pairwise(TRIPLETS)]).get(r)
            if stronger:
                both = np.array(
                    [compute_convergence_ratio(figure, metric, s, *cell) for s in (r, stronger)]
                )
                if np.isfinite(both[:, 0]).any():  # one that never converges counts as 1,000
                    ratios.append(-np.diff(np.log2(both.clip(max=1000)), axis=0)[0])
        yield (
            "C6",
            *count_signs(f"doublings of n saved by stronger r, {metric}", np.array(ratios).T),
        )
    for metric in POWER, WEIGHT:
        at = np.array(
            [
                [compute_convergence_ratio(f, metric, r, p, q, pair=pair)[0] for pair in (1, 2, 3)]
                for f, r, p, q, first in list_settings((2, 4, 5))
                if first == 1
            ]
        )
        at = at[np.isfinite(at).any(axis=1)]
        ordered = ((at[:, 0] <= at[:, 1]) & (at[:, 1] <= at[:, 2])).sum()
        for pair in 1, 2, 3:
            name = (
                f"n/p for {metric}, Mid, pair {pair} (in order in {ordered} of {len(at)} settings)"
            )
            yield "C7", name, compute_convergence_ratio(2, metric, MID, pair=pair)
        yield "C8", f"n/p for {metric}, r = 0.5 alone", compute_convergence_ratio(1, metric, "0.5")
        yield (
            "C8",
            f"n/p for {metric}, r = 0.5 in Mid",
            compute_convergence_ratio(2, metric, MID, pair=2),
        )


def compute_width_differences(figure, metric, sets, pair=1):
    return join_cells(
        get_curve(figure, metric, r, 32, pair=pair) - get_curve(figure, metric, r, 4, pair=pair)
        for r in sets
    )


def measure_dimension():
    for metric in POWER, WEIGHT:
        weak, strong = (
            np.array([compute_convergence_ratio(3, metric, r, p) for p in WIDTHS])
            for r in SINGLES[1:]
        )
        yield "C9", f"n/p for {metric}, most / least over p, r = 0.3", weak.max(0) / weak.min(0)
        yield "C9", f"n/p for {metric}, r = 0.3 / r = 0.7, mean over p", (weak / strong).mean(0)
    for claim, metric in ("C10", POWER), ("C11", BIAS), *(("C12", error) for error in ERRORS):
        yield (
            claim,
            *count_signs(
                f"{metric}, p = 32 less p = 4", compute_width_differences(3, metric, SINGLES)
            ),
        )
    gaps = join_cells(
        compute_range(get_curve(f, e, *cell) for e in ERRORS)
        for f, *cell in list_settings((3, 4, 5))
    )
    yield "C13", "range of the three errors, mean over cells", gaps.mean(axis=1)
    yield "C13", "range of the three errors, largest", select_extreme(gaps)
    for figure, sets, pairs in (3, SINGLES, [1]), (4, TRIPLETS, [1, 2, 3]):
        lines = [
            [get_curve(figure, WEIGHT, r, p, pair=j) for p in WIDTHS]
            for r, j in product(sets, pairs)
        ]
        name = f"range of weight error over p, mean, k = {len(pairs)}"
        yield "C14", name, join_cells(map(compute_range, lines)).mean(axis=1)
    for p in 4, 32:
        yield (
            "C14",
            f"n/p for weight error, Mid, pair 2, p = {p}",
            compute_convergence_ratio(4, WEIGHT, MID, p, pair=2),
        )
    for pair in 1, 2, 3:
        ranges = compute_range(get_curve(4, POWER, HIGH, p, pair=pair) for p in WIDTHS).to_numpy()
        yield "C15", f"widest range of power over p, High, pair {pair}", select_extreme(ranges)
        differences = compute_width_differences(4, BIAS, TRIPLETS, pair)
        yield "C16", *count_signs(f"{BIAS}, p = 32 less p = 4, pair {pair}", differences)


def measure_asymmetry():
    for (figure, sets, pairs), metric in product(
        [(3, SINGLES, [1]), (5, TRIPLETS, [1, 2, 3])], (POWER, BIAS, WEIGHT)
    ):
        lines = [
            [get_curve(figure, metric, r, p, 64 - p, j) for p in (4, 32)]
            for r, j in product(sets, pairs)
        ]
        name = f"{metric}, (4, 60) less (32, 32), k = {len(pairs)}, at equal"
        yield "C17", *count_signs(f"{name} n/p", join_cells(a - b for a, b in lines))
        at_equal_n = (a.rename(columns=lambda ratio: ratio / 8) - b for a, b in lines)
        yield "C18", *count_signs(f"{name} n/(p+q)", join_cells(at_equal_n))


def get_stability(figure, r, ratio, pair=1):
    """Return the stability of the less stable view."""
    metrics = "weight_stability", "y_weight_stability"
    return select_extreme(
        join_cells(get_curve(figure, m, r, pair=pair)[ratio] for m in metrics), np.argmin
    )


def measure_weights():
    pc1, triplet = "pc1_similarity", "0.7|0.5|0.3"
    for ratio in 4, 64, 1024:
        yield "C19", f"weight error, r = 0.3, n/(p+q) = {ratio}", get_curve(6, WEIGHT, "0.3")[ratio]
    for ratio in 3, 1024:
        yield "C20", f"stability, r = 0.3, n/(p+q) = {ratio}", get_stability(6, "0.3", ratio)
    for pair in 1, 2, 3:
        yield (
            "C19",
            f"weight error, pair {pair}, n/(p+q) = 64",
            get_curve(8, WEIGHT, triplet, pair=pair)[64],
        )
        for ratio in 3, 16, 1024:
            name = f"stability, pair {pair}, n/(p+q) = {ratio}"
            yield "C21", name, get_stability(8, triplet, ratio, pair)
    yield (
        "C22",
        "largest PC1 similarity",
        select_extreme(join_cells(get_curve("6c", pc1, r) for r in ("0.1", "0.5"))),
    )


def measure_relative_similarity():
    for r in "0.3|0.2|0.1", "0.7|0.6|0.5":
        cells = join_cells(get_curve(9, "relative_pc1_similarity", r, pair=j) for j in (1, 2, 3))
        yield "C23", f"relative PC1 similarity, mean, {r}", cells.mean(axis=1)
        yield "C23", f"relative PC1 similarity, SD over cells, {r}", cells.std(axis=1)


def measure_inflation():
    triplets = {"0": "0|0|0", "0.1": "0.1|0.0667|0.0333", "0.3": "0.3|0.2|0.1"}
    triplets["0.5"] = "0.5|0.3333|0.1667"
    estimate = {
        r: get_curve(10, "observed_correlation", r) for r in (*triplets, *triplets.values())
    }
    for r, ratio in product(("0", "0.5"), (3, 1024)):
        yield "C24", f"estimate, r = {r}, n/(p+q) = {ratio}", estimate[r][ratio]
    gaps = join_cells(estimate[b] - estimate[a] for a, b in pairwise(triplets))
    yield "C24", *count_signs("estimate at the next larger r, less this one", gaps)
    gaps = join_cells(estimate[three] - estimate[one] for one, three in triplets.items())
    yield "C25", "largest gap between k = 3 and k = 1", select_extreme(np.abs(gaps))


def compute_claims():
    """Return every number. C19 to C25 keep their published values until their figures are run."""
    parts = [
        measure_steps,
        measure_one_pair,
        measure_convergence,
        measure_dimension,
        measure_asymmetry,
    ]
    wide_parts = {
        measure_weights: (6, "6c", 8),
        measure_relative_similarity: (9,),
        measure_inflation: (10,),
    }
    parts += [part for part, figures in wide_parts.items() if all(map(follows_paper_code, figures))]
    rows = [
        (claim, name, draws[0], np.std(draws[1:][np.isfinite(draws[1:])]))
        for part in parts
        for claim, name, number in part()
        for draws in [np.asarray(number)]
    ]
    published = pd.read_csv(RESULTS_DIRECTORY / "claims.csv")
    published = published[~published["claim"].isin([row[0] for row in rows])]
    rows = sorted([*rows, *published.itertuples(index=False)], key=lambda row: int(row[0][1:]))
    return pd.DataFrame(rows, columns=["claim", "number", "value", "se"])


if __name__ == "__main__":
    print(text := compute_claims().to_csv(index=False, float_format="%.3g"), end="")
    (RESULTS_DIRECTORY / "claims.csv").write_text(text)
