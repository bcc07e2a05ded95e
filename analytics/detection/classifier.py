"""The gradient-boosted classifier of a row's fault probability and fault kind."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import Annotated, Any, NamedTuple

import numpy as np
from scipy.special import expit, softmax

from analytics.core.arrays import Floats, Ints
from analytics.core.assessment import FaultKind
from analytics.core.schema import Stored
from analytics.detection.tree_ensemble import TreeEnsemble

_VALID_LOG_ODDS = -6.5  # a row this low is certainly valid
_FAULT_LEARNING_RATE = 0.14
_KIND_LEARNING_RATE = 0.3
_KIND_LEAF_COUNT = 12
_KIND_EXAMPLES_PER_FAULT_TREE = 40  # at most
_FAULT_TREES_PER_KIND_TREE = 10


class TrainingExamples(NamedTuple):
    features: Floats
    kinds: Ints  # FaultKind; NONE for valid rows
    weights: Floats  # the number of rows that each example represents


@dataclass(frozen=True, eq=False)
class FaultClassifier:
    fault_ensemble: Annotated[TreeEnsemble, Stored("fault_ensemble")]
    kind_ensemble: Annotated[TreeEnsemble, Stored("kind_ensemble")]
    known_kinds: Annotated[Ints, Stored("known_kinds")]  # the classes of `kind_ensemble`
    feature_names: Annotated[list[str], Stored("feature_names")]  # by column
    # Corrects for a record that has fewer faults than the simulation:
    prior_log_odds: Annotated[float, Stored("prior_log_odds")] = 0.0

    @classmethod
    def fit(
        cls,
        examples: TrainingExamples,
        feature_names: Sequence[str],
        tree_count: int,
        **lightgbm_options: Any,
    ) -> FaultClassifier:
        """Train both ensembles. `tree_count` and `lightgbm_options` are those of the fault
        ensemble.
        """
        features, kinds, weights = examples
        if features.shape[1] != len(feature_names):
            raise ValueError(f"{len(feature_names)} feature_names for {features.shape[1]} columns")
        is_fault = kinds != FaultKind.NONE
        fault_ensemble = TreeEnsemble.fit(
            features,
            is_fault,
            weights,
            tree_count,
            objective="binary",
            learning_rate=_FAULT_LEARNING_RATE,
            **lightgbm_options,
        )
        fault_rows = np.flatnonzero(is_fault)
        # The kind needs fewer examples and trees than the detection does.
        fault_rows = fault_rows[
            :: len(fault_rows) // (_KIND_EXAMPLES_PER_FAULT_TREE * tree_count) + 1
        ]
        known_kinds, labels = np.unique(kinds[fault_rows], return_inverse=True)
        kind_options = {
            "objective": "multiclass",
            "num_class": len(known_kinds),
            "learning_rate": _KIND_LEARNING_RATE,
        }
        kind_ensemble = TreeEnsemble.fit(
            features[fault_rows],
            labels,
            None,
            tree_count // _FAULT_TREES_PER_KIND_TREE,
            num_leaves=_KIND_LEAF_COUNT,
            **kind_options,
        )
        return cls(fault_ensemble, kind_ensemble, known_kinds, list(feature_names))

    def validate_features(self, expected: Sequence[str]) -> None:
        """Raise ValueError unless the trees were trained on the `expected` columns, in order."""
        for index, (actual, name) in enumerate(zip_longest(self.feature_names, expected)):
            if actual != name:
                raise ValueError(f"classifier feature {index} is {actual!r}, expected {name!r}")

    def predict_fault_probability(
        self,
        features: Floats,
        log_odds_offset: float = 0,
        early_exit_log_odds: float = _VALID_LOG_ODDS,
    ) -> Floats:
        """Return the fault probability for `features` (rows, columns).

        `log_odds_offset` is added to each score. A row whose partial score falls below
        `early_exit_log_odds` counts as valid and skips the remaining trees.
        """
        scores = self.fault_ensemble.predict_scores(features, early_exit_log_odds)[:, 0]
        # The skipped trees would have lowered these scores further.
        scores[scores < early_exit_log_odds] += _VALID_LOG_ODDS - early_exit_log_odds
        return np.asarray(expit(scores + self.prior_log_odds + log_odds_offset))

    def predict_kind_probabilities(self, features: Floats) -> Floats:
        """Return (rows, FaultKind) probabilities, given that each row is a fault."""
        probabilities = np.zeros((len(features), len(FaultKind)))
        probabilities[:, self.known_kinds] = softmax(
            self.kind_ensemble.predict_scores(features), axis=1
        )
        return probabilities
