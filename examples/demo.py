"""Find near duplicates among the handwritten digits that come with scikit-learn, and draw some of them in demo.png."""

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.offsetbox import AnnotationBbox, OffsetImage
from sklearn.datasets import load_digits
from sklearn.model_selection import GroupKFold, KFold

import spanlink

THRESHOLD = 13  # a Euclidean distance between images of 64 pixels, each from 0 to 16


def draw(X, rows):
    """The dendrogram of a few rows, with each one's image under its leaf."""
    _, ax = plt.subplots(figsize=(10, 4), layout="constrained")
    spanlink.fit(X[rows], ids=rows).plot(ax, distance=THRESHOLD)
    for place, leaf in enumerate(ax.get_xticklabels()):
        image = OffsetImage(X[int(leaf.get_text())].reshape(8, 8), zoom=3, cmap="gray_r", interpolation="nearest")
        ax.add_artist(AnnotationBbox(image, (place, 0), (0, -16), boxcoords="offset points", frameon=False))
    for number in ax.texts:  # the clusters' numbers would be mistaken for digits
        number.set_visible(False)
    ax.set(xticks=[], title="Images that are joined below the dashed line are near duplicates")
    plt.savefig("demo.png", dpi=100)
    plt.close()


X, digits = load_digits(return_X_y=True)
print(f"Clustering {len(X):,} images of digits. The first run compiles, which takes some seconds.")
tree = spanlink.fit(X)
labels = tree.cut(distance=THRESHOLD)
sizes = np.bincount(labels)
print(f"At distance {THRESHOLD}, {sizes[sizes > 1].sum()} images form {np.sum(sizes > 1)} clusters of near duplicates.")

print("\nTest images with a near duplicate in the training set:")
splits = {
    "a random split": KFold(5, shuffle=True, random_state=0).split(X),
    "a split that keeps clusters whole": GroupKFold(5).split(X, groups=labels),
}
for name, folds in splits.items():
    train, test = next(folds)
    distances, _ = spanlink.nearest(X[train], X[test])
    print(f"{np.sum(distances <= THRESHOLD):4} of {len(test)} after {name}")

# One small cluster each of six digits, and one image each of two more digits that has no near duplicate.
is_small, is_alone = np.isin(sizes[labels], [3, 4]), sizes[labels] == 1
shown = [labels[is_small & (digits == digit)][0] for digit in (0, 2, 3, 4, 6, 7)]
shown += [labels[is_alone & (digits == digit)][0] for digit in (5, 8)]
draw(X, np.flatnonzero(np.isin(labels, shown)))
print("\nThe dendrogram of a few clusters is in demo.png.")
