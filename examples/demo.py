"""Cluster the handwritten digits that come with scikit-learn, and draw the dendrogram."""

import time

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_digits
from sklearn.metrics import adjusted_rand_score

import spanlink

X, digits = load_digits(return_X_y=True)
print(f"Clustering {len(X):,} images of {X.shape[1]} pixels. The first run compiles, which takes a few seconds.")
spanlink.fit(X)
started = time.perf_counter()
tree = spanlink.fit(X)
print(f"{tree} in {1000 * (time.perf_counter() - started):.0f} ms\n")

labels = tree.genie(n_clusters=10)
print("cluster  images  commonest digit  its share")
for label in range(10):
    counts = np.bincount(digits[labels == label])
    print(f"{label:7}  {counts.sum():6}  {counts.argmax():15}  {counts.max() / counts.sum():9.0%}")
print(f"\nAdjusted Rand index against the true digits: {adjusted_rand_score(digits, labels):.2f}")

tree.plot(distance=np.quantile(tree.heights, 0.8))
plt.savefig("demo.png", dpi=150, bbox_inches="tight")
print("The dendrogram is in demo.png.")
