"""Errors that services raise to reject a request. Their messages are shown to the user."""


class InvalidRequestError(ValueError):
    """The request's parameters are invalid."""


class ConflictError(InvalidRequestError):
    """The data changed after the user read it, through another user or a re-check."""


class PeriodLockedError(ConflictError):
    """It would change a period that is approved."""


class ForbiddenError(InvalidRequestError):
    """The user's role in the network is too low."""


class NotFoundError(InvalidRequestError):
    """The object does not exist, or belongs to a network that the user may not see."""
