"""Give each genome a stable outbreak code from tables of allele profiles. It needs pandas.

    python examples/outbreak_codes.py PROFILES.tsv --thresholds 20 10 5 > week1.tsv
    python examples/outbreak_codes.py PROFILES.tsv BATCH.tsv --previous week1.tsv > week2.tsv

Each table is tab-separated, with a header, the sample's name first and then one column for each locus, as chewBBACA
writes it. Without one, the script runs two weeks of the made-up samples in the folder beside it.
"""

import argparse
import sys
from pathlib import Path

import pandas as pd

import spanlink

MADE_UP = Path(__file__).with_name("outbreak")


def week(paths, thresholds, previous, max_missing):
    # Read as text, a name such as 007 or NA stays as it is.
    tables = [pd.read_csv(path, sep="\t", dtype=str, keep_default_na=False) for path in paths]
    profiles = pd.concat(table.set_index(table.columns[0]) for table in tables)
    tree = spanlink.fit(profiles, "allelic", max_missing=max_missing)
    return spanlink.outbreak_codes(tree, thresholds, previous=previous)


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("profiles", nargs="*")
    parser.add_argument("--thresholds", type=int, nargs="+", default=[], help="at first, 20 10 5 by default")
    parser.add_argument("--previous", help="what this script wrote last week")
    parser.add_argument("--max-missing", type=float, default=0.1, help="the share of loci that a sample may lack")
    arguments = parser.parse_args(argv)
    paths, previous = arguments.profiles, None
    thresholds = arguments.thresholds or ([] if arguments.previous else [20, 10, 5])
    if arguments.previous:
        previous = pd.read_csv(arguments.previous, sep="\t", dtype={"id": str}, keep_default_na=False)
    elif not paths:
        paths = [MADE_UP / "profiles.tsv", MADE_UP / "batch.tsv"]
        previous = week(paths[:1], thresholds, None, arguments.max_missing).table

    codes = week(paths, thresholds, previous, arguments.max_missing)
    pd.DataFrame(codes.table).to_csv(sys.stdout, sep="\t", index=False)
    if previous is not None:
        print(pd.DataFrame(codes.new_samples).to_string(index=False), file=sys.stderr)
        for threshold, merged in codes.merged.items():
            for label, earlier in merged.items():
                print(f"At {threshold:g}, clusters {earlier} are now {label}.", file=sys.stderr)


if __name__ == "__main__":
    main()
