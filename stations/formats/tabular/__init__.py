"""The reader of delimited text tables, such as CSV and agency downloads."""
