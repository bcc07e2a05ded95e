"""Reading published values (raw values with decisions applied) for charts and downloads."""
