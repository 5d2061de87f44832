"""Writes the last result of every row into docs/performance.md and the README's chart.

Run ``python -m benchmarks`` and then ``python -m benchmarks.publish``.
"""

import re
import sys
from pathlib import Path
from statistics import geometric_mean

import matplotlib.pyplot as plt

from benchmarks.results import ROW_HEADING, Result, by_work, summary, times
from benchmarks.row import all_rows

ROOT = Path(__file__).parents[1]

# The work in the chart, with its label.
HEADLINES = {
    "kdtree/build": "kd-tree build",
    "kdtree/query": "kd-tree query",
    "knn/float64": "kNN, float64",
    "knn/float32": "kNN, float32",
    "knn/imputer": "KNNImputer",
    "density": "KernelDensity",
    "svc/fit": "SVC fit",
    "svc/predict": "SVC predict",
    "linear_svc/dense": "LinearSVC, dense",
    "kernels/spectrum": "Spectrum kernel",
    "logistic/dense": "Logistic regression, dense",
    "logistic/sparse": "Logistic regression, sparse",
    "table/pipeline": "From a raw table to a model",
    "perceptron/binary": "Perceptron, two classes",
    "naive_bayes/dense": "Naive Bayes, dense",
    "naive_bayes/sparse": "Naive Bayes, sparse",
    "hmm/score": "HMM score",
    "hmm/viterbi": "HMM Viterbi",
    "hmm/baum-welch": "HMM Baum-Welch",
    "draws/normal": "Normal draws",
    "draws/other": "Other draws",
    "inversion": "Inverting a density",
    "fit/law": "Fitting a law",
    "montecarlo/adaptive": "Adaptive integration",
    "mcmc/numpy": "MCMC, NumPy density",
    "mcmc/compiled": "MCMC, compiled density",
}


def replace_section(path, name, text):
    """Replaces what stands between ``<!-- name -->`` and ``<!-- /name -->``."""
    pattern = rf"(?s)(<!-- {name} -->\n).*?(<!-- /{name} -->)"
    content, count = re.subn(pattern, lambda m: f"{m[1]}{text}\n{m[2]}", path.read_text("utf-8"))
    if count != 1:
        sys.exit(f"{path} must have one section named {name}")
    path.write_text(content, "utf-8")


def draw_chart(results, path):
    ratios = {work: [r.ratio for r in group] for (work, _), group in by_work(results).items()}
    # Text stays text, and the same figures give the same file.
    plt.rcParams |= {"svg.fonttype": "none", "svg.hashsalt": "statrs_py", "font.size": 9}
    figure, axes = plt.subplots(figsize=(7.5, 6.8), layout="constrained")
    for place, work in enumerate(HEADLINES):
        mean = geometric_mean(ratios[work])
        axes.barh(place, mean - 1, left=1, height=0.7, color="#9ecae1")
        axes.plot(ratios[work], [place] * len(ratios[work]), "|", color="#08519c", markersize=6)
        beside = axes.get_yaxis_transform()
        axes.text(
            1.08, place, times(mean), transform=beside, ha="right", va="center", weight="bold"
        )
    axes.set_xscale("log")
    ticks = [1, 2, 5, 10, 20, 50, 100, 200, 500, 1000]
    axes.set_xticks(ticks, [f"{tick}x" for tick in ticks])
    axes.set_yticks(range(len(HEADLINES)), HEADLINES.values())
    axes.set(xlim=(1, None), ylim=(len(HEADLINES) - 0.4, -0.6), axisbelow=True)
    axes.set_xlabel(
        "The fastest peer's time divided by ours. Bars: geometric mean. Marks: each shape."
    )
    axes.tick_params(which="both", length=0)
    axes.grid(axis="x", color="#e5e5e5")
    axes.spines[:].set_visible(False)
    figure.savefig(path, metadata={"Date": None, "Creator": None})


def main():
    loaded = {name: Result.load(row) for name, row in all_rows().items()}
    if unfit := [name for name, result in loaded.items() if result is None or result.disputes]:
        sys.exit("\n".join(["These rows have no result, or a peer's answer was better:", *unfit]))
    results, page = list(loaded.values()), ROOT / "docs" / "performance.md"
    replace_section(page, "summary", summary(results))
    replace_section(page, "rows", "\n".join([ROW_HEADING, *(result.line() for result in results)]))
    draw_chart(results, ROOT / "docs" / "speed.svg")


if __name__ == "__main__":
    main()
