"""Series that vary continuously: levels, flows, weather, waves and the depths of chains.

Each stage returns an immutable value:

    prepare_series    Series -> PreparedSeries            rule checks, transform, tide removal
    update_estimates  NetworkState -> NetworkEstimate     regression on other series (predictors)
    detect_faults     NetworkState -> FaultDetection      classifier and postprocessing
    build_assessment  SeriesState -> Assessment           suggestions, bands and episodes

A `SeriesState` holds one series' latest value of the first three.
"""
