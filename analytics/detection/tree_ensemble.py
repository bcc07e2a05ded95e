"""Gradient-boosted trees, stored as arrays.

LightGBM trains them. Evaluating them here, one level at a time over many rows, is several times
faster than its predictor, and assessing with a saved model need not import it.
"""

from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np

from analytics.core.arrays import Floats, Ints
from analytics.core.schema import Stored
from analytics.numerics.rolling import jit_compile

_DEPTH = 6
_BATCH_ROWS = 128
_EARLY_EXIT_INTERVAL_TREES = 10
_LIGHTGBM_OPTIONS = {
    "max_depth": _DEPTH,
    "num_leaves": 31,
    "max_bin": 63,
    "min_data_in_leaf": 20,
    "lambda_l2": 5.0,
    "feature_fraction": 0.3,
    "max_delta_step": 4.0,
    "use_missing": False,
    "bin_construct_sample_cnt": 20_000,
    "deterministic": True,
    "force_col_wise": True,
    "num_threads": 1,  # more threads gain little, and stall when a core is busy
    "verbosity": -1,
}


@dataclass(frozen=True, eq=False)
class TreeEnsemble:
    """Complete binary trees: node n has the children 2n and 2n + 1, and the root is node 1."""

    split_features: Annotated[Ints, Stored("feature_indices")]  # by tree and node
    thresholds: Annotated[Floats, Stored("thresholds")]
    leaves: Annotated[Floats, Stored("leaves")]
    output_count: Annotated[int, Stored("output_count")]  # tree i adds to output i % output_count

    @classmethod
    def fit(
        cls, table: Floats, target: Ints, weights: Floats | None, round_count: int, **options: Any
    ) -> TreeEnsemble:
        """Train on `table` (rows, columns) with LightGBM, whose parameters `options` override."""
        import torch  # noqa: F401 (loads the OpenMP library that LightGBM needs)

        # isort: split
        import lightgbm

        dataset = lightgbm.Dataset(table, target, weight=weights)
        trees = lightgbm.train(_LIGHTGBM_OPTIONS | options, dataset, round_count).dump_model()[
            "tree_info"
        ]
        shape = (len(trees), 2**_DEPTH)
        thresholds, leaves = np.zeros((2, *shape), np.float32)
        ensemble = cls(np.zeros(shape, np.uint16), thresholds, leaves, options.get("num_class", 1))
        for index, tree in enumerate(trees):
            ensemble._copy_subtree(index, 1, tree["tree_structure"])
        return ensemble

    def _copy_subtree(self, tree: int, node: int, subtree: dict[str, Any]) -> None:
        """Copy the LightGBM `subtree` to `node`. An early leaf is repeated to the full depth."""
        if node >= 2**_DEPTH:
            self.leaves[tree, node - 2**_DEPTH] = subtree["leaf_value"]
            return
        self.split_features[tree, node] = subtree.get("split_feature", 0)
        self.thresholds[tree, node] = np.clip(subtree.get("threshold", 0), -1e30, 1e30)
        self._copy_subtree(tree, 2 * node, subtree.get("left_child", subtree))
        self._copy_subtree(tree, 2 * node + 1, subtree.get("right_child", subtree))

    def predict_scores(self, table: Floats, early_exit_score: float = -np.inf) -> Floats:
        """Return (rows, outputs) raw scores. A row below `early_exit_score` skips the remaining
        trees.
        """
        table = np.asarray(table, np.float32, "F" if table.flags.f_contiguous else "C")
        return _evaluate_trees(
            table,
            self.split_features,
            self.thresholds,
            self.leaves,
            self.output_count,
            early_exit_score,
        )


@jit_compile
def _evaluate_trees(
    table: Floats,
    features: Ints,
    thresholds: Floats,
    leaves: Floats,
    output_count: int,
    early_exit_score: float,
) -> Floats:
    scores = np.zeros((len(table), output_count))
    nodes = np.empty(_BATCH_ROWS, np.uint32)
    for start in range(0, len(table), len(nodes)):
        rows = np.arange(start, min(start + len(nodes), len(table))).astype(np.uint32)
        for tree in range(len(leaves)):
            feature, threshold = features[tree], thresholds[tree]
            output = tree % output_count
            nodes[:] = 1
            for _ in range(_DEPTH):
                for index in range(len(rows)):
                    node = nodes[index]
                    is_right = table[rows[index], feature[node]] > threshold[node]
                    nodes[index] = node + node + np.uint32(is_right)
            for index in range(len(rows)):
                scores[rows[index], output] += leaves[tree, nodes[index] - 2**_DEPTH]
            if (tree + 1) % _EARLY_EXIT_INTERVAL_TREES == 0:
                rows = rows[scores[:, 0][rows] >= early_exit_score]
                if not len(rows):
                    break
    return scores
