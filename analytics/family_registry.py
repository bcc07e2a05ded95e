"""The implementation of each family."""

from collections.abc import Mapping
from typing import Any

from analytics.continuous.family import ContinuousFamily
from analytics.currents.family import CurrentsFamily
from analytics.family import Family, FamilyName
from analytics.rainfall.family import RainfallFamily

# The order determines that of the results and of the diagnostics.
FAMILIES: Mapping[FamilyName, Family[Any]] = {
    FamilyName.CONTINUOUS: ContinuousFamily(),
    FamilyName.RAINFALL: RainfallFamily(),
    FamilyName.CURRENTS: CurrentsFamily(),
}
