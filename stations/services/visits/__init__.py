"""Field visits: storing them, comparing them with the sensor, and correcting values by them."""
