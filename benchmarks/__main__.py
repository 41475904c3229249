"""Run the benchmarks, and print each figure beside its peer and its target."""

import argparse
import importlib
import json
import os
import pkgutil
import sys
import tempfile
from pathlib import Path

import benchmarks
from benchmarks.harness.figures import Figure, print_table
from benchmarks.harness.trial import Trial, tell
from rainshed.errors import RainshedError


def main() -> int:
    modules = pkgutil.iter_modules(benchmarks.__path__)
    known = [module.name for module in modules if not module.ispkg and module.name[0] != "_"]
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of: {', '.join(known)}")
    parser.add_argument("--json", action="store_true", help="print a JSON line per figure")
    parser.add_argument(
        "--scale", type=float, default=1, help="the share of the work to do; targets apply at 1"
    )
    parser.add_argument(
        "--share", type=float, default=Trial.share, help="the share of the full feed that idd sends"
    )
    options = parser.parse_args()
    if unknown := [name for name in options.names if name not in known]:
        parser.error(f"there is no benchmark {unknown[0]}; choose from {', '.join(known)}")
    if not 0 < options.scale <= 100:
        parser.error("--scale must be above 0 and at most 100")
    if not 0 < options.share <= 4:
        parser.error("--share must be above 0 and at most 4")

    # Both sides run on their defaults, and neither may touch the developer's own site.
    for variable in [name for name in os.environ if name.startswith(("RAINSHED_", "PREFECT_"))]:
        del os.environ[variable]

    figures: list[Figure] = []
    failed, judged = False, options.scale == 1
    for name in options.names or known:
        with tempfile.TemporaryDirectory(prefix=f"rainshed-{name}-") as scratch:
            benchmark = importlib.import_module(f"benchmarks.{name}")
            try:
                for figure in benchmark.measure(Trial(Path(scratch), options.scale, options.share)):
                    figures.append(figure)
                    if options.json:
                        labels = {"benchmark": name, "scale": options.scale}
                        print(json.dumps(labels | figure.as_json(judged)), flush=True)
            except RainshedError as error:
                tell(f"{name} failed: {error}")
                failed = True
    if figures and not options.json:
        print_table(figures, judged)
    return int(failed or (judged and any(figure.met is False for figure in figures)))


if __name__ == "__main__":
    sys.exit(main())
