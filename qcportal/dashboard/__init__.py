"""The review dashboard: a Dash app served by Django, with one module per panel."""
