"""The reader and the writer of CF NetCDF."""
