"""Store the size of an episode's lasting shift, and the periods that it leaves unsettled."""

import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("stations", "0005_standard_names")]

    operations = [
        migrations.AddField(
            model_name="episode", name="shift", field=models.FloatField(db_default=0, default=0)
        ),
        migrations.CreateModel(
            name="UnsettledPeriod",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("start", models.DateTimeField()),
                ("end", models.DateTimeField(null=True)),
                (
                    "series",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="unsettled_periods",
                        to="stations.series",
                    ),
                ),
            ],
            options={
                "constraints": [
                    models.CheckConstraint(
                        condition=models.Q(("start__lte", models.F("end"))),
                        name="unsettledperiod_starts_before_its_end",
                    )
                ]
            },
        ),
    ]
