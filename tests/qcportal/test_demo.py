"""Loading of the demo networks."""

from analytics.core.variables import get_variable
from qcportal import demo
from stations.models import Approval, Decision, Network, Run, Series, Station, Upload, Visit


def test_demo_loads_every_kind_once_labelled_as_simulated_and_queued(db):
    assert [demo.load_demo_networks(), demo.load_demo_networks()] == [True, False]
    networks = list(Network.objects.all())
    assert all(network.simulated and "simulated" in network.name for network in networks)
    # The dashboard opens on the first network, so that must be checked first.
    assert networks[0] == Run.objects.last().network
    assert Upload.objects.count() == Run.objects.count() == len(networks)
    assert not Station.objects.filter(location=None).exists()
    kinds = {
        (get_variable(series.variable).profile, series.layout) for series in Series.objects.all()
    }
    assert kinds >= {
        *((profile, "") for profile in ("continuous", "rainfall", "weather", "waves")),
        *(("currents", "cells"), ("weather", "depths")),
    }
    assert Visit.objects.count() == 2
    assert Decision.objects.get().code == "weed"
    assert {(approval.start.day, approval.start.hour) for approval in Approval.objects.all()} == {
        (1, 0)
    }
