"""Near-duplicate removal: keep one row of each group that is linked at some cosine similarity.

    python examples/near_duplicates.py EMBEDDINGS.npy --similarity 0.95 > rows_to_keep.txt

With no file, the script makes up 1,000 rows and adds 200 near copies.
"""

import argparse
import sys
from pathlib import Path

import numpy as np

import spanlink


def made_up() -> np.ndarray:
    rng = np.random.default_rng(0)
    originals = rng.normal(size=(1000, 64))
    return np.vstack([originals, originals[rng.integers(1000, size=200)] + 0.05 * rng.normal(size=(200, 64))])


parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("embeddings", nargs="?", type=Path)
parser.add_argument("--similarity", type=float, default=0.95)
arguments = parser.parse_args()
X = made_up() if arguments.embeddings is None else np.load(arguments.embeddings, mmap_mode="r")

# Only the bottom of the tree is needed. The margin keeps a pair that is on the boundary but for rounding.
tree = spanlink.fit(X, "cosine", min_similarity=arguments.similarity)
groups = tree.summary(tree.cut(similarity=arguments.similarity))

# No two kept rows are that similar. A group is a chain of similar pairs, so check that the largest is not too large.
print(f"keeping {len(groups['size']):,} of {len(X):,} rows; largest group: {groups['size'].max():,}", file=sys.stderr)
np.savetxt(sys.stdout, np.sort(groups["representative"]), fmt="%d")
