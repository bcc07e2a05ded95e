"""The exception for operational errors that the user can fix."""


class SiteError(Exception):
    """The site cannot run as requested. The message gives the cause and the remedy."""
