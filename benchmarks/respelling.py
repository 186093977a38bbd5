"""Does the search gain as much once a kernel is written another way?

usage: python -m benchmarks.respelling --out DIR [--families REGEX] [--kinds KIND,...] [--seed 0]

Twelve families are searched with a limit of 40 candidates, before and after all the respellings at once, or those in
--kinds. The verifier checks each respelled kernel first. Searches that DIR has are not run again.
"""

import json
from dataclasses import replace
from functools import partial
from statistics import geometric_mean

from benchmarks.respeller import KINDS, respelled
from benchmarks.searches import TWELVE_FAMILIES, anonymous_request, chosen_families, parser_for, remembered, searched
from tests.corpus import family_file
from warpwise.engine.checks import verify_kernel
from warpwise.engine.offers import SearchOptions

# The budget is out of reach, so the results do not depend on the machine.
OPTIONS = SearchOptions(budget_s=3600, max_candidates=40, use_model=False)
_WITHIN = 1.1


def checked_and_searched(family: str, naive: str, text: str) -> dict:
    with anonymous_request(family, naive) as request:
        verdict = verify_kernel(request, 0, replace(request, text=text), allow_lower_precision=False)
    if verdict.outcome != "equivalent":
        raise SystemExit(f"{family}: the respelled kernel is {verdict.outcome}: {verdict.reason}")
    return searched(family, text, OPTIONS) | {"respelled": text}


def main():
    parser = parser_for(__doc__)
    parser.add_argument("--kinds", type=lambda text: text.split(","), default=list(KINDS))
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    label = f"{'+'.join(options.kinds)}.{options.seed}"
    print(f"{'family':22}  before   after  techniques")
    pairs = []
    for family in chosen_families(options.families, TWELVE_FAMILIES):
        naive, out = family_file(family, "0.cu").read_text(), options.out / family
        text = respelled(naive, options.kinds, options.seed)
        before = remembered(out / "as_written.json", partial(searched, family, naive, OPTIONS))
        after = remembered(out / f"{label}.json", partial(checked_and_searched, family, naive, text))
        paths = dict.fromkeys(", ".join(row["techniques"]) or "none" for row in (before, after))
        print(f"{family:22} {before['speedup']:7.2f} {after['speedup']:7.2f}  {' | '.join(paths)}", flush=True)
        pairs.append((before["speedup"], after["speedup"]))
    before, after = map(geometric_mean, zip(*pairs, strict=True))
    figures = {"before": round(before, 3), "after": round(after, 3), "kept": round(after / before, 3)}
    held = sum(new * _WITHIN >= old for old, new in pairs)
    print(json.dumps({"families": len(pairs), **figures, "families_within_10_percent": held}))


if __name__ == "__main__":
    main()
