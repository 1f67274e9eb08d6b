"""Near duplicates and leaks: list the training rows to keep, under a cosine similarity.

    python examples/near_duplicates.py TRAIN.npy --similarity 0.95 --test TEST.npy > rows_to_keep.txt

The report, on stderr, shows the loosest duplicates. If those are not duplicates to you, raise the similarity.
With no file, the script makes up 1,000 rows, adds 200 near copies, and leaks 10 rows into a test set.
"""

import argparse
import sys
from pathlib import Path

import numpy as np

import spanlink


def made_up() -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(0)
    originals, noise = rng.normal(size=(1090, 64)), 0.05 * rng.normal(size=(300, 64))
    copies = originals[rng.integers(1000, size=200)] + noise[:200]
    return np.vstack([originals[:1000], copies]), originals[990:] + noise[200:]


parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("train", nargs="?", type=Path)
parser.add_argument("--test", type=Path, help="also drop the training rows that are this similar to a test row")
parser.add_argument("--similarity", type=float, default=0.95)
arguments = parser.parse_args()
if arguments.train is None:
    train, test = made_up()
else:
    train, test = np.load(arguments.train, mmap_mode="r"), arguments.test and np.load(arguments.test, mmap_mode="r")

is_clean = np.ones(len(train), bool)
if test is not None:
    distances, sources = spanlink.nearest(test, train, metric="cosine")
    is_clean = distances[:, 0] > 1 - arguments.similarity
    print(f"training rows that are near a test row: {np.sum(~is_clean):,}", file=sys.stderr)
    for row in np.flatnonzero(~is_clean)[:3]:
        print(f"  row {row} is {1 - distances[row, 0]:.3f} similar to test row {sources[row, 0]}", file=sys.stderr)

# Clean rows go first, so that none is dropped in favour of a row that leaked.
table = spanlink.deduplicate(train, "cosine", similarity=arguments.similarity, priority=is_clean)
dropped = np.flatnonzero(~table["kept"])
print(f"duplicates: {len(dropped):,} of {len(train):,} rows", file=sys.stderr)
for row in dropped[np.argsort(-table["distance"][dropped])[:3]]:
    print(f"  row {row} is {1 - table['distance'][row]:.3f} similar to row {table['survivor'][row]}", file=sys.stderr)
np.savetxt(sys.stdout, np.flatnonzero(table["kept"] & is_clean), fmt="%d")
