"""`qcportal token` and `qcportal revoke`: issue and revoke API tokens."""

from typing import Annotated

import typer

from analytics.core.formatting import format_count
from qcportal.cli.console import echo
from qcportal.cli.signals import handle_shutdown
from qcportal.errors import SiteError


def run_token_command(
    username: Annotated[str, typer.Argument(metavar="user", help="The user's name.")],
    grant_admin: Annotated[
        bool, typer.Option("--admin", help="Give the user every right on every network.")
    ] = False,
) -> None:
    """Print a new API token, creating the user if necessary."""
    from qcportal.embedded.bootstrap import open_site

    with handle_shutdown(), open_site():
        from qcportal.accounts import get_or_create_user
        from stations.services import tokens

        typer.echo(tokens.issue_token(get_or_create_user(username, grant_admin=grant_admin)))


def run_revoke_command(
    username_or_token: Annotated[
        str, typer.Argument(metavar="USER|TOKEN", help="A user's name, or a token.")
    ],
) -> None:
    """Revoke all of a user's API tokens, or a single one."""
    from qcportal.embedded.bootstrap import open_site

    with handle_shutdown(), open_site():
        from stations.services import tokens

        if not (revoked_count := tokens.revoke_tokens(username_or_token)):
            raise SiteError("That is neither a token nor a user who has one.")
        echo(f"Revoked {format_count(revoked_count, 'token')}.")
