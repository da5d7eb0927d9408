"""The gate on a bank of 200 entries and on one of 20,000: `python benchmarks/large_bank.py`.

The entries are generated from templates, with 15 phrasings and 10 contrasts each, and the real model embeds them.
"""

import random
import sys
from functools import partial
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

from timing import compute_median_ms, measure_process, measure_seconds

from citewell import Citewell

ENTRY_COUNTS = (200, 20_000)
PHRASING_TEMPLATES = [
    f"{prefix}{{}}{suffix}"
    for prefix in ("", "my ", "the ")
    for suffix in (" limit", " cap", " max", " ceiling", " top")
]
CONTRAST_TEMPLATES = [
    f"{prefix}{{}}{suffix}" for prefix in ("", "new ") for suffix in (" form", " owner", " date", " tax", " proof")
]
CITIES = "Seoul Busan London Paris Berlin Tokyo Boston Austin Dublin Madrid Rome Oslo Lima Delhi Sydney".split()
CITIES += "Cairo Vienna Prague Dubai Toronto".split()
TEAMS = "sales legal design finance support research security data audit press".split()
TEAMS += "field night board plant store lab fleet web cloud brand".split()
COSTS = "hotel taxi meal phone book train flight gift laptop desk chair fuel parking course visa".split()
COSTS += "laundry rent gym coffee bus bike car ferry mail print camera monitor uniform shoe glasses".split()
COSTS += "dental doctor school move storage internet power water lunch dinner party flower exam".split()
COSTS += "licence journal software toll insurance cleaning repair".split()
TOPICS = [" ".join(words) for words in product(CITIES, TEAMS, COSTS)]
random.Random(0).shuffle(TOPICS)


def create_entry(topic):
    return {
        "id": topic,
        "questions": [template.format(topic) for template in PHRASING_TEMPLATES],
        "contrasts": [template.format(topic) for template in CONTRAST_TEMPLATES],
        "answer": f"The {topic} cost is paid in full.",
        "sources": [{"document": "costs.md", "provision": "Costs"}],
    }


def build_bank(directory, entry_count):
    """Return the new workspace's home. It is hidden, so that the sync skips it."""
    (directory / "costs.md").write_text("# Costs\nCosts are paid in full.")
    with Citewell(home=(home := directory / f".{entry_count}")) as citewell:
        citewell.sync(directory)
        import_seconds = measure_seconds(citewell.bank.add, map(create_entry, TOPICS[:entry_count]))
        add_seconds = measure_seconds(citewell.bank.add, [create_entry("Mars crew oxygen")])
    print(f"{entry_count} entries: imported in {import_seconds:.0f} s; one more in {add_seconds:.1f} s", flush=True)
    return home


def measure_gate_ms(home):
    with Citewell(home=home) as citewell:
        citewell.warm_up()
        ask = partial(citewell.ask, instant_only=True)
        return compute_median_ms(measure_seconds(ask, f"what is the most for {topic}") for topic in TOPICS[:200])


def measure_in_subprocess(home):
    """Return the gate's median milliseconds, and the peak megabytes of a process that does nothing else."""
    _, peak_mb, output = measure_process([sys.executable, __file__, home])
    return float(output), peak_mb


def main():
    with TemporaryDirectory() as directory:
        homes = [build_bank(Path(directory), entry_count) for entry_count in ENTRY_COUNTS]
        (small_ms, _), (large_ms, peak_mb) = map(measure_in_subprocess, homes)
    print(
        f"all three checks: {small_ms:.1f} ms and {large_ms:.1f} ms, {large_ms / small_ms:.2f}x; "
        f"{peak_mb:.0f} MB at the peak"
    )
    sys.exit(0 if large_ms <= 2 * small_ms and peak_mb < 3000 else 1)


if __name__ == "__main__":
    if len(sys.argv) > 1:
        print(measure_gate_ms(sys.argv[1]))
    else:
        main()
