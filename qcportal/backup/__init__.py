"""Backup and restore of a site's database as a single file.

The file contains no SQL. A restore recreates the tables with the migrations, so it needs neither
PostgreSQL's client programs nor a superuser, and works across PostgreSQL versions.
"""
