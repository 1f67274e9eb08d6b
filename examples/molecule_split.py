"""Split molecules into a training and a test set, so that no test molecule resembles a training one.

    python examples/molecule_split.py FINGERPRINTS.npy --similarity 0.7 -o is_test.npy

The file holds one row of bits for each molecule; without one, the script makes some up. Single linkage puts every two
molecules at the similarity or above in one cluster, so a split that keeps clusters whole cannot leak.
"""

import argparse

import numpy as np

import spanlink


def made_up_fingerprints(count=2000, bits=1024):
    """Series of analogues: the bits of a shared scaffold, and a few of each molecule's own."""
    rng = np.random.default_rng(0)
    scaffolds = rng.random((count // 10, bits)) < 0.04
    return scaffolds[rng.integers(len(scaffolds), size=count)] | (rng.random((count, bits)) < 0.008)


def split(tree, similarity, test_share):
    """Whether each molecule is in the test set. Clusters go to it in random order, as long as they fit."""
    clusters = tree.cut(similarity=similarity)
    sizes = np.bincount(clusters)
    is_test, room = np.zeros(len(sizes), bool), round(test_share * len(clusters))
    for cluster in np.random.default_rng(0).permutation(len(sizes)):
        if sizes[cluster] <= room:
            is_test[cluster] = True
            room -= sizes[cluster]
    return is_test[clusters]


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("fingerprints", nargs="?")
    parser.add_argument("--similarity", type=float, default=0.7, help="Tanimoto similarity that counts as a leak")
    parser.add_argument("--test-share", type=float, default=0.2)
    parser.add_argument("-o", "--output", help="a new .npy file: True for a test molecule")
    arguments = parser.parse_args(argv)

    X = np.load(arguments.fingerprints, mmap_mode="r") if arguments.fingerprints else made_up_fingerprints()
    tree = spanlink.fit(X, "jaccard")
    is_test = split(tree, arguments.similarity, arguments.test_share)
    print(f"{np.sum(~is_test):,} training and {is_test.sum():,} test molecules")

    # The shortest pair across any split is as short as the shortest edge of the exact tree that crosses it.
    crossing = tree.heights[is_test[tree.edges[:, 0]] != is_test[tree.edges[:, 1]]]
    if len(crossing):
        print(f"the most similar pair across the split is at Tanimoto {1 - crossing.min():.4f}")
    if arguments.output:
        with open(arguments.output, "xb") as file:
            np.save(file, is_test)


if __name__ == "__main__":
    main()
