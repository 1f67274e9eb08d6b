"""BERTopic with spanlink's HDBSCAN, and its outliers moved to their most likely topics. It needs bertopic.

    python examples/bertopic_outliers.py EMBEDDINGS.npy TEXTS.txt

TEXTS.txt has one line for each row.
"""

import argparse
from pathlib import Path

import numpy as np
from bertopic import BERTopic

import spanlink

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("embeddings", type=Path)
parser.add_argument("texts", type=Path)
parser.add_argument("--min-cluster-size", type=int, default=25)
parser.add_argument("--nr-topics", type=int, help="merge the topics down to this many")
arguments = parser.parse_args()
with arguments.texts.open(encoding="utf-8-sig") as lines:
    embeddings, texts = np.load(arguments.embeddings), [line.rstrip("\n") for line in lines]

clusterer = spanlink.HDBSCAN(min_cluster_size=arguments.min_cluster_size)
topic_model = BERTopic(hdbscan_model=clusterer, nr_topics=arguments.nr_topics)
topics, _ = topic_model.fit_transform(texts, embeddings)

# BERTopic renumbers the clusters by size, and may merge them, so the columns have to follow.
vectors, topic_of = clusterer.membership_vectors(), topic_model.topic_mapper_.get_mappings()
probabilities = vectors @ np.eye(max(topics) + 1)[[topic_of[cluster] for cluster in range(vectors.shape[1])]]

reduced = topic_model.reduce_outliers(texts, topics, probabilities=probabilities, strategy="probabilities")
topic_model.update_topics(texts, topics=reduced)
print(f"{topics.count(-1):,} outliers of {len(texts):,} texts were given a topic")
print(topic_model.get_topic_info()[["Count", "Name"]].to_string(index=False))
