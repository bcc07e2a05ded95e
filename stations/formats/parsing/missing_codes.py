"""Detection of numeric codes for missing values, such as -9999."""

import numpy as np

from analytics.core.arrays import Floats, Mask
from analytics.core.variables import Variable

LARGE_NEGATIVE_CODES = [
    -999,
    -999.9,
    -999.99,
    -999.999,
    -9999,
    -9999.9,
    -9999.99,
    -99999,
    -999999,
    -32767,
    -32768,
]
_SHORT_AND_POSITIVE_CODES = [
    -99,
    -99.9,
    -99.99,
    99,
    99.9,
    99.99,
    999,
    999.9,
    999.99,
    9999,
    9999.9,
    99999,
    999999,
]


def find_missing_codes(source_values: Floats, canonical_values: Floats, variable: Variable) -> Mask:
    """Return a mask of the `source_values` that are missing-value codes.

    A code counts as missing if its converted value, in `canonical_values`, is outside the
    variable's physical range: a pressure of 999 hPa is kept, a direction of 999 is not. A large
    negative code within that range, such as -999 m3/s in a tidal river, is kept only if other
    values are at least half as negative.
    """
    is_code = np.isin(source_values, LARGE_NEGATIVE_CODES + _SHORT_AND_POSITIVE_CODES)
    is_impossible = (canonical_values < variable.minimum) | (canonical_values > variable.maximum)
    lowest_value = np.fmin.reduce(source_values[~is_code], initial=0)
    return is_code & (
        is_impossible
        | (np.isin(source_values, LARGE_NEGATIVE_CODES) & (source_values < 2 * lowest_value))
    )
