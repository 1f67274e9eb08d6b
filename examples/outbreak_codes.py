"""Give each genome an outbreak code from a table of allele profiles. It needs pandas.

    python examples/outbreak_codes.py PROFILES.tsv --thresholds 20 10 5 > codes.tsv

The table is tab-separated, with a header, the sample's name first and then one column for each locus, as chewBBACA
writes it; without one, the script makes some profiles up. Code 3.1.2 means the third cluster at 20 differences, the
first within that at 10, and the second within that at 5.
"""

import argparse
import sys

import numpy as np
import pandas as pd

import spanlink


def made_up_profiles(samples=30, loci=500):
    rng = np.random.default_rng(0)
    alleles = rng.integers(1, 50, size=(4, loci))[rng.integers(4, size=samples)]
    alleles += 50 * (rng.random(alleles.shape) < rng.uniform(0, 0.03, size=(samples, 1)))
    cells = np.where(rng.random(alleles.shape) < 0.01, "LNF", alleles.astype(str))
    return pd.DataFrame(cells, index=pd.Index([f"{sample:04}" for sample in range(samples)], name="sample"))


def read_profiles(path):
    # Categories are read as text, which keeps a name such as 007 or NA, and take two bytes a cell.
    table = pd.read_csv(path, sep="\t", dtype="category", keep_default_na=False)
    return table.set_index(table.columns[0])


def outbreak_codes(profiles, thresholds, max_missing):
    thresholds = sorted(set(thresholds), reverse=True)
    tree = spanlink.fit(profiles, "allelic", ids=profiles.index, max_distance=thresholds[0], max_missing=max_missing)
    outer, numbers = np.zeros(len(profiles), int), []
    for threshold in thresholds:
        clusters = tree.cut(distance=threshold)
        numbers.append(pd.Series(clusters).groupby(outer).rank(method="dense").astype(int).astype(str))
        outer = clusters
    return pd.Series([".".join(parts) for parts in zip(*numbers, strict=True)], profiles.index, name="code")


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("profiles", nargs="?")
    parser.add_argument("--thresholds", type=int, nargs="+", default=[20, 10, 5], help="allele differences")
    parser.add_argument("--max-missing", type=float, default=0.1, help="the share of loci that a sample may lack")
    arguments = parser.parse_args(argv)
    profiles = read_profiles(arguments.profiles) if arguments.profiles else made_up_profiles()
    outbreak_codes(profiles, arguments.thresholds, arguments.max_missing).to_csv(sys.stdout, sep="\t")


if __name__ == "__main__":
    main()
