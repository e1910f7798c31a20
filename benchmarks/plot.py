"""Draws a report of bench.py against Scallop's recorded times: python benchmarks/plot.py REPORT PICTURE"""

import json
import sys
from pathlib import Path

import matplotlib.pyplot as plt

TITLES = {"differentiable": "A training step", "probabilistic": "Probabilistic", "discrete": "Discrete"}


def speedups(report):
    """{group: {workload: {size: ratio}}}, with the baseline scaled as bench.py scales it."""
    baseline = json.loads((Path(__file__).parent / "scallop-0.2.5.json").read_text())
    scale = report["calibration_s"] / baseline["calibration_s"]
    recorded = {(each["name"], each["size"]): each["steady_s"] for each in baseline["results"]}
    groups = {group: {} for group in TITLES}
    for each in report["results"]:
        if theirs := recorded.get((each["name"], each["size"])):
            groups[each["group"]].setdefault(each["name"], {})[each["size"]] = scale * theirs / each["steady_s"]
    return groups


def draw(groups, path):
    heights = [len(workloads) + 1 for workloads in groups.values()]
    figure, panels = plt.subplots(len(groups), sharex=True, figsize=(7, 8), height_ratios=heights, layout="constrained")
    for panel, (group, workloads) in zip(panels, groups.items()):
        names = sorted(workloads, key=lambda name: workloads[name]["large"])
        for size, face in (("large", "#1f5fa8"), ("small", "white")):
            ratios = [workloads[name][size] for name in names]
            panel.scatter(ratios, names, s=28, facecolors=face, edgecolors="#1f5fa8", label=f"{size} size", zorder=3)
        panel.axvline(1, color="black", linewidth=1)
        panel.set(xscale="log", ylim=(-0.7, len(names) - 0.3))
        panel.set_title(TITLES[group], loc="left", fontsize=10)
        panel.tick_params(labelsize=8)
        panel.grid(color="#e4e4e4")
    panels[0].legend(loc="lower right", fontsize=8)
    panels[-1].xaxis.set_major_formatter("{x:g}\N{MULTIPLICATION SIGN}")
    panels[-1].set_xlabel("Scallop 0.2.5's time, divided by pecten's")
    figure.savefig(path, dpi=110)


if __name__ == "__main__":
    draw(speedups(json.loads(Path(sys.argv[1]).read_text())), sys.argv[2])
