"""Times ordinary jobs on one thread, with and without `uniqbench.accel`, and prints docs/accel.md's table.

    pip install scikit-learn scikit-image trimesh
    python tools/accel_jobs.py

A job's time covers all that it does, but not its imports or the making of its input. The two versions take
turns, and each one's best time counts. If their results differ, the script stops with an error.
"""

from __future__ import annotations

import os

os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1")

import argparse
import statistics
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pandas as pd
import scipy.stats
import skimage.segmentation
import skimage.util
import torch
import trimesh
from sklearn import metrics, model_selection, preprocessing

from uniqbench import accel

SIZE = 1_000_000

Job = Callable[[], Any]


def jobs() -> Iterator[tuple[str, str, Job]]:
    """The library, a description and the job."""
    rng = np.random.default_rng(0)
    truth = rng.integers(20, size=SIZE)
    predicted = np.where(rng.random(SIZE) < 0.8, truth, rng.integers(20, size=SIZE))
    users = rng.choice([f"user_{number:06}" for number in rng.integers(10**6, size=5000)], SIZE)
    scores = rng.random(SIZE)
    old_ids, new_ids = rng.choice(rng.integers(10**12, size=SIZE), (2, SIZE))
    pixels = rng.integers(32, size=(SIZE, 3), dtype=np.uint8)
    regions = np.kron(rng.integers(10**5, size=(50, 50)), np.ones((20, 20), np.int64))
    triangles = np.array(trimesh.creation.icosphere(subdivisions=7).triangles)
    points = rng.normal(size=(SIZE // 3, 3))
    visits = pd.DataFrame({"page": truth, "visitor": old_ids})
    edges = torch.from_numpy(rng.integers(50_000, size=(2, SIZE // 2)))
    folds = model_selection.StratifiedKFold()

    yield "scikit-learn", "`confusion_matrix`, 20 classes", lambda: metrics.confusion_matrix(truth, predicted)
    yield "scikit-learn", "`classification_report`", lambda: metrics.classification_report(truth, predicted)
    yield "scikit-learn", "`StratifiedKFold`, 5 splits", lambda: list(folds.split(scores, truth))
    yield "scikit-learn", "`LabelEncoder`, `<U11`", lambda: preprocessing.LabelEncoder().fit_transform(users)
    yield "SciPy", "`crosstab`", lambda: scipy.stats.contingency.crosstab(truth, predicted).count
    yield "SciPy", "`rankdata`", lambda: scipy.stats.rankdata(scores)
    yield "scikit-image", "`unique_rows` of RGB pixels", lambda: skimage.util.unique_rows(pixels)
    yield "scikit-image", "`relabel_sequential`", lambda: skimage.segmentation.relabel_sequential(regions)[0]
    yield "trimesh", "`merge_vertices` of loose triangles", lambda: merge_vertices(triangles)
    yield "pandas", "`groupby().nunique()`", lambda: visits.groupby("page").visitor.nunique().to_numpy()
    yield "NumPy", "`setdiff1d` of 40-bit IDs", lambda: np.setdiff1d(new_ids, old_ids)
    yield "NumPy", "the centroid of each voxel of a point cloud", lambda: voxel_centroids(points)
    yield "torch", "relabel a graph's nodes, and count their degrees", lambda: relabel_nodes(edges)


def merge_vertices(triangles: np.ndarray) -> np.ndarray:
    corners = triangles.reshape(-1, 3)
    mesh = trimesh.Trimesh(corners, np.arange(len(corners)).reshape(-1, 3), process=False)
    mesh.merge_vertices()
    return np.asarray(mesh.faces)


def voxel_centroids(points: np.ndarray) -> list[np.ndarray]:
    _, voxel, counts = np.unique(np.round(points / 0.25), axis=0, return_inverse=True, return_counts=True)
    return [np.bincount(voxel, coordinate) / counts for coordinate in points.T]


def relabel_nodes(edges: torch.Tensor) -> list[np.ndarray]:
    nodes, relabelled = torch.unique(edges, return_inverse=True)
    return [relabelled.numpy(), torch.bincount(relabelled[0], minlength=len(nodes)).numpy()]


def timed(job: Job) -> tuple[float, Any]:
    start = time.perf_counter()
    result = job()
    return time.perf_counter() - start, result


def compare(description: str, job: Job, rounds: int) -> tuple[float, float]:
    """The best seconds without `accel`, and with it."""
    plain_times, routed_times = [], []
    for _ in range(rounds):
        seconds, expected = timed(job)
        plain_times.append(seconds)
        accel.install()
        seconds, result = timed(job)
        accel.uninstall()
        routed_times.append(seconds)
        np.testing.assert_equal(result, expected, err_msg=description)
    return min(plain_times), min(routed_times)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--rounds", type=int, default=9, help="how often each version runs (default: 9)")
    rounds = parser.parse_args().rounds
    if rounds < 1:
        parser.error("--rounds must be at least 1")
    print("| library | job | plain, ms | routed, ms | gain |\n|---|---|--:|--:|--:|")
    gains = []
    for library, description, job in jobs():
        plain, routed = compare(description, job, rounds)
        gains.append(plain / routed)
        print(f"| {library} | {description} | {plain * 1e3:,.1f} | {routed * 1e3:,.1f} | {gains[-1]:.1f}× |")
    print(f"| | geometric mean | | | {statistics.geometric_mean(gains):.1f}× |")


if __name__ == "__main__":
    main()
