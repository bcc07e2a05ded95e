"""Conversion of archives, workbooks, Parquet and encoded files to blocks of text."""
