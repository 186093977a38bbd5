"""What `optimize --no-model` gains on the corpus's naive kernels, how soon, and in how much memory.

usage: python -m benchmarks.optimizer --out DIR [--families REGEX] [--budget 60]

Needs nvcc on PATH. It makes the same searches as `corpus/tools/score.py optimize`, and leaves the same files in DIR, so
they can be timed on a GPU. The last line holds that script's figures and ours. Families that DIR has are not run again.
"""

import json
import shutil
from functools import partial
from pathlib import Path
from statistics import geometric_mean, median

from benchmarks.searches import chosen_families, parser_for, remembered, searched
from corpus.tools.score import built_form, spec_text
from tests.corpus import FAMILIES, family_file
from warpwise.engine.offers import SearchOptions


def optimized(family: str, out: Path, budget_s: float) -> dict:
    naive = family_file(family, "0.cu")
    row = searched(family, naive.read_text(), SearchOptions(budget_s, use_model=False))
    text = row.pop("text")
    shutil.copyfile(naive, out / "0.cu")
    (out / "1.cu").unlink(missing_ok=True)
    steps = '[[steps]]\nfile = "0.cu"\n'
    if text:
        (out / "1.cu").write_text(text)
        steps += '\n[[steps]]\nfile = "1.cu"\nparent = "0.cu"\n'
    (out / "family.toml").write_text(spec_text(naive.parent) + steps)
    is_bogus = bool(text) and built_form(out / "1.cu") in (None, built_form(out / "0.cu"))
    return row | {"bogus": is_bogus} | ({"speedup": 1.0, "largest": 1.0} if is_bogus else {})


def show(family: str, row: dict) -> None:
    first = f"{row['first_gain_s']:7.1f}" if row["first_gain_s"] else f"{'-':>7}"
    figures = f"{row['speedup']:7.2f} {row['largest']:7.2f} {first} {row['seconds']:7.1f} {row['peak_mb']:7.0f}"
    outcome = "UNCHANGED OR UNCOMPILABLE" if row["bogus"] else ", ".join(row["techniques"]) or row["notes"][0]
    print(f"{family:22} {figures} {row['candidates']:5}  {outcome}", flush=True)


def summary(rows: list[dict]) -> dict:
    first_gains = [row["first_gain_s"] for row in rows if row["speedup"] > 1]
    return {
        "families": len(rows),
        "rewritten": len(first_gains),
        "bogus": sum(row["bogus"] for row in rows),
        "claimed_speedup": round(geometric_mean(row["speedup"] for row in rows), 3),
        "forecast_at_three_largest": round(geometric_mean(row["largest"] for row in rows), 3),
        "median_first_gain_s": round(median(first_gains), 1) if first_gains else None,
        "median_s": round(median(row["seconds"] for row in rows), 1),
        "longest_s": round(max(row["seconds"] for row in rows), 1),
        "peak_mb": round(max(row["peak_mb"] for row in rows)),
    }


def main():
    parser = parser_for(__doc__)
    parser.add_argument("--budget", type=float, default=60)
    options = parser.parse_args()
    if not shutil.which("nvcc"):
        parser.error("nvcc is not on PATH")
    print(f"{'family':22} claimed largest first s total s peak MB tried  techniques")
    rows = []
    for family in chosen_families(options.families, FAMILIES):
        out = options.out / family
        rows.append(remembered(out / "result.json", partial(optimized, family, out, options.budget)))
        show(family, rows[-1])
    print(json.dumps(summary(rows)))


if __name__ == "__main__":
    main()
