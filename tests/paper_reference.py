"""Algorithms 1 to 3 of Okkels et al. in plain Python, line by line, with the misprints that docs/paper.md lists mended.

``neighbours[p]`` lists p's links in the bottom layer, and ``d`` is the matrix of weights.
"""

from heapq import heapify, heappop, heappush


class UnionFind:
    def __init__(self, size):
        self.labels = list(range(size))

    def connected(self, i, j):
        return self.labels[i] == self.labels[j]

    def merge(self, i, j):
        old, new = self.labels[i], self.labels[j]
        self.labels = [new if label == old else label for label in self.labels]


def kruskal(edges, neighbours, d):
    """Algorithm 1."""
    clusters, dendrogram = UnionFind(len(d)), []
    seen = {(min(edge), max(edge)) for edge in edges}
    heap = [(d[i, j], i, j) for i, j in seen]
    heapify(heap)
    while heap and len(dendrogram) < len(d) - 1:
        _, i, j = heappop(heap)
        if clusters.connected(i, j):
            continue
        clusters.merge(i, j)
        dendrogram.append([i, j])
        for a, b in ((i, j), (j, i)):
            for k in neighbours[b]:
                pair = min(a, k), max(a, k)
                if not clusters.connected(a, k) and pair not in seen:
                    seen.add(pair)
                    heappush(heap, (d[pair], *pair))
    return dendrogram


def hssl(neighbours, d, ef):
    """Algorithm 2."""
    clusters, dendrogram, heap = UnionFind(len(d)), [], []
    searchers = [searcher(p, neighbours, d, clusters, ef) for p in range(len(d))]

    def peek(p):
        if (found := next(searchers[p], None)) is not None:
            heappush(heap, (found[0], p, found[1]))

    for p in range(len(d)):
        peek(p)
    while heap and len(dendrogram) < len(d) - 1:
        _, p, q = heappop(heap)
        if not clusters.connected(p, q):
            clusters.merge(p, q)
            dendrogram.append([p, q])
        peek(p)
    return dendrogram


def searcher(q, neighbours, d, clusters, ef, hidden=()):
    """Algorithm 3. It walks through the hidden points without yielding them."""
    expand, candidates, visited = [(0.0, q)], [], set()
    while expand:
        _, x = heappop(expand)
        for p in neighbours[x]:
            if not clusters.connected(q, p) and p not in visited:
                if p not in hidden:
                    heappush(candidates, (d[q, p], p))
                heappush(expand, (d[q, p], p))
                visited.add(p)
        while len(candidates) > ef:
            yield heappop(candidates)
    while candidates:
        yield heappop(candidates)
