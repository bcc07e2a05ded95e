"""Run SaQC from CSV to CSV: python _saqc.py OBSERVATIONS RESULT.

This script does not import qcportal, whose start-up time would count against SaQC.
"""

import sys

import pandas as pd
import saqc


def read_water_levels(path: object) -> dict[str, pd.Series]:
    table = pd.read_csv(path, dtype={"station": str}, engine="pyarrow").set_index("time")
    return {station: rows["value"] for station, rows in table.groupby("station")}


def run_saqc_checks(levels: dict[str, pd.Series]) -> saqc.SaQC:
    """Run five tests, each in one call for all gauges. Thresholds are in metres."""
    gauges = list(levels)
    return (
        saqc.SaQC(saqc.DictOfSeries(levels))
        .flagRange(gauges, min=-1, max=15)
        .flagConstants(gauges, window="24h", thresh=0)
        .flagZScore(gauges, window="24h", thresh=4)
        .flagUniLOF(gauges)
        .flagOffset(gauges, window="6h", thresh=0.2, tolerance=0.1)
    )


if __name__ == "__main__":
    result = run_saqc_checks(read_water_levels(sys.argv[1]))
    data, flags = result.data, result.flags
    tables = {name: pd.DataFrame({"value": data[name], "flag": flags[name]}) for name in data}
    pd.concat(tables, names=["station"]).to_csv(sys.argv[2])
