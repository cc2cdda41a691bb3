"""What a reader must know before trusting a comparison."""

from collections.abc import Iterator

from tsrlab.experiments.comparison.groups import Comparison


def cautions(comparison: Comparison, has_truth: bool) -> Iterator[str]:
    runs, shared = comparison.runs, len(comparison.ids)
    if left_out := len(set().union(*(run.is_complex for run in runs))) - shared:
        yield f"{left_out:,} tables are not in every run, and are left out."
    if len(comparison.groups) > 1 and (lone := [g.name for g in comparison.groups if len(g.runs) == 1]):
        yield f"No interval can allow for the seed of a group with one run: {'; '.join(lone)}."
    if disputed := sum(len({run.is_complex[id] for run in runs}) > 1 for id in comparison.ids):
        yield f"The runs disagree on whether {disputed:,} tables have spans, so their truths differ."
    margins = {run: run.summary.get("model_margin", run.summary.get("eval_margin")) for run in runs}
    if len(set(map(str, margins.values()))) > 1:
        cropped = "; ".join(f"{run.folder} ({px} px)" for run, px in margins.items() if px is not None)
        yield f"The runs saw different crops. These were given a margin around the true table: {cropped}."
    for run in runs:
        for kind in ("missing", "unreadable"):
            if count := run.summary.get(kind):
                yield f"{run.folder} has {count} {kind} predictions, which score 0."
    if not has_truth:
        yield "The true tables were not found, so there are no sizes or examples. Give them as --truth."
