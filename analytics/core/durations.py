"""Common durations.

Each has its own NumPy unit, and scaling truncates to that unit: `DAY // 2` is zero days.
"""

import numpy as np

SECONDS_PER_DAY = 86_400

MINUTE = np.timedelta64(1, "m")
HOUR = np.timedelta64(1, "h")
DAY = np.timedelta64(1, "D")
