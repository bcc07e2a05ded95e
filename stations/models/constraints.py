"""Constraints that several models share."""

from django.db import models


def build_period_constraint() -> models.CheckConstraint:
    """Require `start <= end`. A null bound satisfies the constraint."""
    return models.CheckConstraint(
        name="%(class)s_starts_before_its_end", condition=models.Q(start__lte=models.F("end"))
    )


def build_choices_constraint(field: str, choices: type[models.Choices]) -> models.CheckConstraint:
    """Build a constraint that restricts `field` to the values of `choices`."""
    return models.CheckConstraint(
        name=f"%(class)s_{field}_is_known", condition=models.Q(**{f"{field}__in": choices.values})
    )
