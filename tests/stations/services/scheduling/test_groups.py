"""A network with several groups, assessed in this process so that groups can be made small."""

import numpy as np

from analytics import partitioned_pipeline, partitioning
from analytics.core.settings import Settings
from analytics.simulation.datasets.rivers import simulate_rivers
from qcportal import demo
from stations.services import configuration
from stations.services.publication import published_series
from stations.storage import arrow_codec
from tests.stations.worker import process_pending_runs


def test_first_import_matches_partitioned_pipeline(db, monkeypatch):
    monkeypatch.setattr(partitioning, "CONTINUOUS_SERIES_PER_GROUP", 2)
    monkeypatch.setattr(partitioning, "_MAX_HALO_WEIGHTS", {"continuous": 0.5})
    simulated = simulate_rivers(np.datetime64("2024-05-01T00", "us"), days=15).series
    water_levels = [series for series in simulated if series.key.variable == "water_level"][:4]
    network = demo.store_simulated_network("River", water_levels)
    process_pending_runs()
    assert [len(group.halo_series_ids) for group in network.groups.all()] == [1, 1]

    model = partitioned_pipeline.PartitionedModel.from_bytes(
        partitioned_pipeline.fit_partitioned_model(water_levels, Settings()).to_bytes()
    )
    expected = partitioned_pipeline.assess_partitioned(model, water_levels)
    for series in configuration.list_network_series(network):
        stored = published_series.read_published_window(None, series).assessment
        np.testing.assert_equal(
            *map(arrow_codec.to_assessment_rows, (stored, expected[series.key]))
        )
        assert series.links.exists()
