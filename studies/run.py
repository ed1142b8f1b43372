"""Run studies, and write their summaries and figures: `python -m studies.run NAME... [--quick]`."""

import argparse
import sys
import time
import tomllib
from dataclasses import replace
from pathlib import Path

from ccakit.exceptions import CcakitError
from ccakit.progress import show_progress
from ccakit.sweep.contrasts import CONTRAST_COLUMNS, compute_contrast_rows, match_references
from ccakit.sweep.cost import estimate_cost
from ccakit.sweep.design import read_design
from ccakit.sweep.runner import run_sweep
from ccakit.sweep.runs import list_runs
from ccakit.sweep.store import Store
from ccakit.sweep.summary import create_table, summarise_run
from studies.publish import publish_study
from studies.shared_null import share_nulls

STUDIES_DIRECTORY = Path(__file__).parent
# All studies share one directory, so that a cell that two have in common is computed once.
STORE = Store(STUDIES_DIRECTORY / "runs")
NAMES = sorted(path.stem for path in (STUDIES_DIRECTORY / "designs").glob("*.toml"))
QUICK_COUNTS = {"models": 1, "datasets": 4, "permutations": 20, "bootstrap": 50}


def load_design(name, method_names=None, is_quick=False):
    design = tomllib.loads((STUDIES_DIRECTORY / "designs" / f"{name}.toml").read_text())
    tables = [m if isinstance(m, dict) else {"name": m} for m in design["methods"]]
    design["methods"] = [t for t in tables if not method_names or t["name"] in method_names]
    if design.get("reference") not in [t.get("label", t["name"]) for t in design["methods"]]:
        design.pop("reference", None)
    if is_quick:
        for table in (design, *tables):
            table |= {key: min(table[key], n) for key, n in QUICK_COUNTS.items() if key in table}
        for grid in design["grid"] if isinstance(design["grid"], list) else [design["grid"]]:
            grid["p"] = grid["p"][:2]
            for key in grid.keys() & {"n_per_feature", "n_per_variable"}:
                grid[key] = grid[key][1::3][:2] or grid[key]
    return design


def list_finished_runs(runs):
    """Return each run cut to its finished models or, if there is none, to its finished datasets."""
    finished_runs = []
    for run in runs:
        task = next(STORE.iterate_missing_tasks(run), None)
        if task is None:
            finished_runs.append(run)
        elif task.model:
            finished_runs.append(replace(run, model_count=task.model))
        elif task.datasets.start:
            finished_runs.append(replace(run, model_count=1, dataset_count=task.datasets.start))
    return finished_runs


def write_results(name, is_quick):
    """Write a study's finished cells. Only a complete, full-size study goes to results/."""
    design = read_design(load_design(name, is_quick=is_quick))
    all_runs = list_runs(design)
    runs = list_finished_runs(all_runs)
    if all(run.skip_reason for run in runs):
        return f"{name} has no finished results"
    parent = STUDIES_DIRECTORY / "results" if runs == all_runs else STORE.directory / "partial"
    directory = (STORE.directory / "quick" if is_quick else parent) / name
    rows_by_run = [(run, summarise_run(STORE, run)) for run in runs]
    share_nulls(STORE, rows_by_run)
    summary = create_table(row for _, rows in rows_by_run for row in rows)
    pairs = match_references(runs, design.reference)
    rows = [row for pair in pairs for row in compute_contrast_rows(STORE, pair)]
    contrasts = create_table(rows, CONTRAST_COLUMNS) if rows else None
    publish_study(name, summary, contrasts, runs, STORE, directory)
    return directory


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "names",
        nargs="+",
        choices=[*NAMES, "all"],
        metavar="NAME",
        help=", ".join(NAMES) + ", or all",
    )
    parser.add_argument("--quick", action="store_true", help="a few datasets, into runs/quick/")
    parser.add_argument("--methods", type=lambda text: text.split(","), help="run only these")
    parser.add_argument("--jobs", type=int)
    parser.add_argument("--scheduler", help="the address of a Dask cluster")
    parser.add_argument("--dry-run", action="store_true", help="only estimate the time left")
    parser.add_argument("--finished", action="store_true", help="fit nothing; write what is done")
    args = parser.parse_args()
    for name in NAMES if "all" in args.names else args.names:
        design, start = load_design(name, args.methods, args.quick), time.perf_counter()
        if not design["methods"]:
            continue
        if args.dry_run:
            cost = estimate_cost(design, STORE.directory)
            print(name, cost.methods.round(), sep="\n", flush=True)
            continue
        if not args.finished:
            run_sweep(design, STORE.directory, args.jobs, args.scheduler, figures=False)
        print(
            f"{write_results(name, args.quick)} ({time.perf_counter() - start:.0f} s)", flush=True
        )


if __name__ == "__main__":
    try:
        with show_progress():
            main()
    except CcakitError as error:
        sys.exit(f"Error: {error}")
