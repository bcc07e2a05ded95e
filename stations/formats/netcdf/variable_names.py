"""Identification of NetCDF variables: catalogue variables, quality flags and ancillary data."""

import netCDF4

from analytics.core.channels import (
    EASTWARD_CURRENT,
    GDOP,
    NORTHWARD_CURRENT,
    PROVIDER_FLAG,
    RADIALS,
)
from stations.formats.netcdf.decoding import get_text_attribute, is_numeric_variable
from stations.formats.parsing.depths import GENERIC_TEMPERATURE_NAMES, WATER_TEMPERATURE
from stations.formats.parsing.variable_names import find_catalogue_name

_OTHER_STANDARD_NAMES = {
    "surface_eastward_sea_water_velocity": EASTWARD_CURRENT,
    "surface_northward_sea_water_velocity": NORTHWARD_CURRENT,
}
_SHORT_NAMES = {
    "u": EASTWARD_CURRENT,
    "ewct": EASTWARD_CURRENT,
    "v": NORTHWARD_CURRENT,
    "nsct": NORTHWARD_CURRENT,
}
# The names that HFRNet, IOOS, the European node and IMOS use. The first one present is read.
_ANCILLARY_NAMES = {
    GDOP: (GDOP, "hdop"),
    RADIALS: (RADIALS, "number_of_radials", "num_radials"),
    PROVIDER_FLAG: (PROVIDER_FLAG, "qc_primary_flag", "qcflag", "vector_flag", "vflg"),
}


def find_canonical_name(variable: netCDF4.Variable, has_depth: bool) -> str:
    """Return the variable's catalogue name, or an empty string.

    A CF standard name takes precedence over the variable's name: PRES need not be air pressure.
    """
    standard_name, name = get_text_attribute(variable, "standard_name"), variable.name.lower()
    if standard_name not in ("", "period"):  # "period" is too unspecific
        spellings = [_OTHER_STANDARD_NAMES.get(standard_name, standard_name)]
    else:
        spellings = [name, get_text_attribute(variable, "long_name"), _SHORT_NAMES.get(name, "")]
        if has_depth and name in GENERIC_TEMPERATURE_NAMES:
            spellings.append(WATER_TEMPERATURE)
    return next(filter(None, map(find_catalogue_name, spellings)), "")


def find_quality_variable(
    dataset: netCDF4.Dataset, variable: netCDF4.Variable
) -> netCDF4.Variable | None:
    """Return the provider's flag variable for `variable`, preferring an aggregate flag."""
    names = [
        f"{variable.name}_{suffix}" for suffix in ("qc_agg", "flag", "QC", "qc", "quality_control")
    ]
    linked_variables = (
        dataset.variables.get(name)
        for name in get_text_attribute(variable, "ancillary_variables").split()
    )
    names += [
        ancillary.name
        for ancillary in linked_variables
        if ancillary is not None and get_text_attribute(ancillary, "flag_meanings")
    ]
    for candidate in (dataset.variables[name] for name in names if name in dataset.variables):
        if candidate.dimensions == variable.dimensions and is_numeric_variable(candidate):
            return candidate
    return None


def find_ancillary_variables(
    dataset: netCDF4.Dataset, component: netCDF4.Variable
) -> dict[str, netCDF4.Variable]:
    """Return the GDOP, radial count and provider flag of a current `component`, where present."""
    variables_by_name = {name.lower(): variable for name, variable in dataset.variables.items()}
    linked_variables = [
        variables_by_name.get(name.lower())
        for name in get_text_attribute(component, "ancillary_variables").split()
    ]
    flag_names = [
        ancillary.name.lower()
        for ancillary in linked_variables
        if ancillary is not None and get_text_attribute(ancillary, "flag_meanings")
    ]
    # Flags named after the component are results of `qcportal check`, not the provider's.
    provider_flags = [name for name in flag_names if not name.startswith(EASTWARD_CURRENT)]
    ancillaries: dict[str, netCDF4.Variable] = {}
    for name, spellings in _ANCILLARY_NAMES.items():
        for spelling in [*spellings, *provider_flags] if name == PROVIDER_FLAG else spellings:
            if (
                spelling in variables_by_name
                and variables_by_name[spelling].dimensions == component.dimensions
            ):
                ancillaries.setdefault(name, variables_by_name[spelling])
    return ancillaries
