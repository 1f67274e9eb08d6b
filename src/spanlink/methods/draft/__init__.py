"""The draft: a good spanning tree, found in near-linear time and without a proof."""
