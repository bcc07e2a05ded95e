import datetime
import uuid

import django.contrib.gis.db.models.fields
import django.contrib.postgres.fields
import django.core.validators
import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models

import stations.models.network

APPEND_ONLY = ["upload", "withdrawal", "uploadfile", "original", "rawchunk", "decision"]
REFUSE_CHANGE = """
    CREATE FUNCTION stations_refuse_change() RETURNS trigger LANGUAGE plpgsql AS $$
    BEGIN
        RAISE restrict_violation USING MESSAGE = TG_TABLE_NAME || ' is append-only';
    END $$
"""


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="Incident",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("reason", models.TextField()),
            ],
        ),
        migrations.CreateModel(
            name="Original",
            fields=[
                ("sha256", models.CharField(max_length=64, primary_key=True, serialize=False)),
                ("size", models.PositiveBigIntegerField()),
                ("content", models.BinaryField()),
            ],
        ),
        migrations.CreateModel(
            name="Series",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("variable", models.CharField(max_length=200)),
                (
                    "clock",
                    models.CharField(
                        choices=[("utc", "times in UTC"), ("date", "plain dates")],
                        default="utc",
                        max_length=8,
                    ),
                ),
                (
                    "layout",
                    models.CharField(
                        blank=True,
                        choices=[
                            ("", "one value at a time"),
                            ("depths", "a value for each depth"),
                            ("cells", "a value for each cell"),
                        ],
                        editable=False,
                        max_length=8,
                    ),
                ),
                ("stated_unit", models.TextField(blank=True, editable=False)),
                ("has_flags", models.BooleanField(default=False, editable=False)),
                (
                    "datum",
                    models.CharField(
                        blank=True,
                        help_text="What a level is measured from, such as NAVD88.",
                        max_length=200,
                    ),
                ),
                (
                    "step",
                    models.DurationField(
                        blank=True,
                        help_text="How often it should report, as 00:15:00, or 1 00:00:00 for daily. It counts as silent after three such steps. Blank: as often as lately.",
                        null=True,
                        validators=[
                            django.core.validators.MinValueValidator(datetime.timedelta(seconds=1)),
                            django.core.validators.MaxValueValidator(datetime.timedelta(days=366)),
                        ],
                    ),
                ),
                (
                    "minimum",
                    models.FloatField(blank=True, help_text="Lowest possible value", null=True),
                ),
                (
                    "maximum",
                    models.FloatField(blank=True, help_text="Highest possible value", null=True),
                ),
                (
                    "rate",
                    models.FloatField(
                        blank=True, help_text="Fastest possible change per hour", null=True
                    ),
                ),
                (
                    "start",
                    models.DateTimeField(
                        editable=False, null=True, verbose_name="first time (UTC)"
                    ),
                ),
                (
                    "end",
                    models.DateTimeField(editable=False, null=True, verbose_name="last time (UTC)"),
                ),
                (
                    "count",
                    models.PositiveBigIntegerField(
                        default=0, editable=False, verbose_name="raw values"
                    ),
                ),
            ],
            options={
                "verbose_name_plural": "series",
                "ordering": ["station__code", "variable", "pk"],
            },
        ),
        migrations.CreateModel(
            name="Decision",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "channels",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.BigIntegerField(), blank=True, default=list, size=None
                    ),
                ),
                ("start", models.DateTimeField()),
                ("batch", models.UUIDField(db_index=True, default=uuid.uuid4)),
                (
                    "action",
                    models.CharField(
                        choices=[
                            ("accept", "Accept"),
                            ("keep", "Keep"),
                            ("reject", "Reject"),
                            ("set", "Set"),
                            ("offset", "Offset"),
                            ("drift", "Drift"),
                            ("shift", "Shift"),
                            ("qualify", "Qualify"),
                            ("undo", "Undo"),
                        ],
                        max_length=10,
                    ),
                ),
                ("end", models.DateTimeField(null=True)),
                ("count", models.PositiveBigIntegerField()),
                ("rows", models.BinaryField(null=True)),
                ("parameters", models.JSONField(blank=True, default=dict)),
                ("comment", models.TextField(blank=True)),
                ("created", models.DateTimeField(auto_now_add=True)),
                (
                    "undoes",
                    models.OneToOneField(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="undone_by",
                        to="stations.decision",
                    ),
                ),
                (
                    "user",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="decisions",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
            options={
                "ordering": ["-pk"],
            },
        ),
        migrations.CreateModel(
            name="Draft",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("created", models.DateTimeField(auto_now_add=True)),
                ("options", models.JSONField(default=dict)),
                ("replace", models.BooleanField(default=False)),
                ("ordered", models.BooleanField(default=False)),
                ("attempts", models.PositiveSmallIntegerField(default=0)),
                ("stage", models.TextField(blank=True)),
                ("done", models.PositiveBigIntegerField(default=0)),
                ("total", models.PositiveBigIntegerField(default=0)),
                ("error", models.TextField(blank=True)),
                (
                    "user",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="DraftFile",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name", models.TextField()),
                ("lists_stations", models.BooleanField(default=False)),
                ("content", models.BinaryField()),
                (
                    "draft",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="files",
                        to="stations.draft",
                    ),
                ),
            ],
            options={
                "ordering": ["pk"],
            },
        ),
        migrations.CreateModel(
            name="Episode",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "channels",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.BigIntegerField(), blank=True, default=list, size=None
                    ),
                ),
                ("start", models.DateTimeField()),
                ("cause", models.CharField(blank=True, max_length=100)),
                ("end", models.DateTimeField()),
                ("count", models.PositiveBigIntegerField()),
                ("kind", models.CharField(max_length=40)),
                ("level", models.PositiveSmallIntegerField()),
                ("flag", models.PositiveSmallIntegerField()),
                ("probability", models.FloatField(null=True)),
                ("error", models.FloatField()),
                ("consequence", models.FloatField()),
                ("reason", models.TextField()),
                ("peak", models.BooleanField(default=False)),
                ("rows", models.BinaryField()),
                ("suggestions", models.PositiveBigIntegerField()),
                ("version", models.PositiveIntegerField(default=1)),
                ("cleared", models.BooleanField(default=False)),
                ("snoozed_until", models.DateTimeField(null=True)),
                (
                    "decision",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="stations.decision",
                    ),
                ),
                (
                    "incident",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="episodes",
                        to="stations.incident",
                    ),
                ),
                (
                    "series",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="%(class)ss",
                        to="stations.series",
                    ),
                ),
            ],
        ),
        migrations.AddField(
            model_name="decision",
            name="episode",
            field=models.ForeignKey(
                null=True,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="decisions",
                to="stations.episode",
            ),
        ),
        migrations.CreateModel(
            name="Network",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name", models.CharField(max_length=100, unique=True)),
                (
                    "timezone",
                    models.CharField(
                        blank=True,
                        help_text="For imported times that state no zone: Europe/Berlin, or +01:00 for loggers that ignore summer time. Stored values are not shifted.",
                        max_length=64,
                        validators=[stations.models.network.validate_timezone],
                        verbose_name="time zone",
                    ),
                ),
                (
                    "settings",
                    models.JSONField(
                        blank=True,
                        default=dict,
                        validators=[stations.models.network.validate_settings],
                    ),
                ),
                (
                    "refit_days",
                    models.PositiveSmallIntegerField(
                        default=7,
                        help_text="A model of this age is fitted anew, with its links, if values or decisions have come since. 0 turns that off.",
                        verbose_name="days between fits",
                    ),
                ),
                ("simulated", models.BooleanField(default=False, editable=False)),
            ],
            options={
                "ordering": ["name"],
                "constraints": [
                    models.CheckConstraint(
                        condition=models.Q(("name", ""), _negated=True), name="network_has_a_name"
                    )
                ],
            },
        ),
        migrations.AddField(
            model_name="incident",
            name="network",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.PROTECT,
                related_name="incidents",
                to="stations.network",
            ),
        ),
        migrations.CreateModel(
            name="FittedModel",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("version", models.PositiveIntegerField()),
                ("data", models.BinaryField()),
                ("basis", models.CharField(max_length=64)),
                ("counts", models.JSONField()),
                ("notes", models.JSONField(default=list)),
                ("created", models.DateTimeField(auto_now_add=True)),
                (
                    "network",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="fitted_models",
                        to="stations.network",
                    ),
                ),
            ],
        ),
        migrations.AddField(
            model_name="draft",
            name="network",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE,
                related_name="drafts",
                to="stations.network",
            ),
        ),
        migrations.CreateModel(
            name="Run",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "task",
                    models.CharField(
                        choices=[("check", "Check"), ("tune", "Tune")],
                        default="check",
                        max_length=10,
                    ),
                ),
                ("refit", models.BooleanField(default=False)),
                (
                    "state",
                    models.CharField(
                        choices=[
                            ("queued", "Queued"),
                            ("running", "Running"),
                            ("done", "Done"),
                            ("failed", "Failed"),
                        ],
                        default="queued",
                        max_length=10,
                    ),
                ),
                ("stage", models.TextField(blank=True)),
                ("done", models.PositiveBigIntegerField(default=0)),
                ("total", models.PositiveBigIntegerField(default=0)),
                ("attempts", models.PositiveSmallIntegerField(default=0)),
                ("error", models.TextField(blank=True)),
                ("refitted", models.BooleanField(default=False)),
                ("created", models.DateTimeField(auto_now_add=True)),
                ("started", models.DateTimeField(null=True)),
                ("finished", models.DateTimeField(null=True)),
                (
                    "model",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="runs",
                        to="stations.fittedmodel",
                    ),
                ),
                (
                    "network",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="runs",
                        to="stations.network",
                    ),
                ),
            ],
            options={
                "ordering": ["-pk"],
            },
        ),
        migrations.CreateModel(
            name="Summary",
            fields=[
                (
                    "series",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        serialize=False,
                        to="stations.series",
                    ),
                ),
                ("levels", models.BinaryField()),
                ("step", models.DurationField()),
                ("last_value", models.DateTimeField(null=True)),
                ("last_upload", models.PositiveBigIntegerField()),
                ("last_decision", models.PositiveBigIntegerField()),
            ],
        ),
        migrations.CreateModel(
            name="Season",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "first",
                    models.PositiveSmallIntegerField(
                        choices=[
                            (1, "January"),
                            (2, "February"),
                            (3, "March"),
                            (4, "April"),
                            (5, "May"),
                            (6, "June"),
                            (7, "July"),
                            (8, "August"),
                            (9, "September"),
                            (10, "October"),
                            (11, "November"),
                            (12, "December"),
                        ],
                        verbose_name="from",
                    ),
                ),
                (
                    "last",
                    models.PositiveSmallIntegerField(
                        choices=[
                            (1, "January"),
                            (2, "February"),
                            (3, "March"),
                            (4, "April"),
                            (5, "May"),
                            (6, "June"),
                            (7, "July"),
                            (8, "August"),
                            (9, "September"),
                            (10, "October"),
                            (11, "November"),
                            (12, "December"),
                        ],
                        verbose_name="to",
                    ),
                ),
                (
                    "minimum",
                    models.FloatField(blank=True, help_text="Lowest possible value", null=True),
                ),
                (
                    "maximum",
                    models.FloatField(blank=True, help_text="Highest possible value", null=True),
                ),
                (
                    "rate",
                    models.FloatField(
                        blank=True, help_text="Fastest possible change per hour", null=True
                    ),
                ),
                (
                    "series",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="seasons",
                        to="stations.series",
                    ),
                ),
            ],
            options={
                "ordering": ["first"],
            },
        ),
        migrations.CreateModel(
            name="Link",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("season", models.CharField(max_length=20)),
                ("weight", models.FloatField()),
                ("correlation", models.FloatField()),
                (
                    "lag_seconds",
                    models.FloatField(help_text="Positive where the source moves first."),
                ),
                ("distance_km", models.FloatField(null=True)),
                (
                    "height_m",
                    models.FloatField(help_text="Of the source above the target.", null=True),
                ),
                (
                    "source",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="stations.series",
                    ),
                ),
                (
                    "target",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="links",
                        to="stations.series",
                    ),
                ),
            ],
            options={
                "ordering": ["target_id", "season", "-weight", "pk"],
            },
        ),
        migrations.CreateModel(
            name="Event",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("start", models.DateTimeField()),
                ("end", models.DateTimeField()),
                (
                    "detected_at",
                    models.DateTimeField(help_text="When the values so far first showed it."),
                ),
                (
                    "amplitude",
                    models.FloatField(help_text="The isotherms' largest excursion, in metres."),
                ),
                ("probability", models.FloatField()),
                (
                    "status",
                    models.CharField(
                        choices=[
                            ("detected", "Detected"),
                            ("confirmed", "Confirmed"),
                            ("dismissed", "Dismissed"),
                        ],
                        default="detected",
                        max_length=10,
                    ),
                ),
                ("labelled", models.DateTimeField(null=True)),
                (
                    "user",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "series",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="events",
                        to="stations.series",
                    ),
                ),
            ],
            options={
                "ordering": ["start", "pk"],
            },
        ),
        migrations.AddField(
            model_name="decision",
            name="series",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.PROTECT,
                related_name="%(class)ss",
                to="stations.series",
            ),
        ),
        migrations.CreateModel(
            name="AssessmentChunk",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("block", models.PositiveIntegerField(default=0)),
                ("start", models.DateTimeField()),
                ("end", models.DateTimeField()),
                ("data", models.BinaryField()),
                ("outline", models.BinaryField(null=True)),
                ("sha256", models.CharField(max_length=64)),
                (
                    "series",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="stations.series",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Approval",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("start", models.DateTimeField()),
                ("end", models.DateTimeField()),
                ("created", models.DateTimeField(auto_now_add=True)),
                ("reopened", models.DateTimeField(null=True)),
                ("reason", models.TextField(blank=True)),
                (
                    "reopened_by",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "user",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="approvals",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "series",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="approvals",
                        to="stations.series",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Source",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name", models.CharField(max_length=100)),
                ("options", models.JSONField()),
                (
                    "network",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="sources",
                        to="stations.network",
                    ),
                ),
            ],
            options={
                "ordering": ["name"],
            },
        ),
        migrations.CreateModel(
            name="Station",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "code",
                    models.CharField(help_text="As the imported files spell it.", max_length=200),
                ),
                ("name", models.CharField(blank=True, max_length=200)),
                (
                    "location",
                    django.contrib.gis.db.models.fields.PointField(
                        blank=True, null=True, srid=4326
                    ),
                ),
                (
                    "elevation",
                    models.FloatField(blank=True, help_text="Metres above sea level.", null=True),
                ),
                (
                    "importance",
                    models.FloatField(
                        default=1,
                        help_text="Multiplies the rank of its episodes in the queue: 5 for a flood-warning gauge.",
                        validators=[
                            django.core.validators.MinValueValidator(0.01),
                            django.core.validators.MaxValueValidator(100),
                        ],
                    ),
                ),
                (
                    "network",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="stations",
                        to="stations.network",
                    ),
                ),
            ],
            options={
                "ordering": ["network_id", "code"],
            },
        ),
        migrations.AddField(
            model_name="series",
            name="station",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.PROTECT,
                related_name="series",
                to="stations.station",
            ),
        ),
        migrations.CreateModel(
            name="Exclusion",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "source",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="stations.station",
                        verbose_name="neighbour",
                    ),
                ),
                (
                    "target",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="exclusions",
                        to="stations.station",
                    ),
                ),
            ],
            options={
                "verbose_name": "excluded neighbour",
                "ordering": ["target_id", "source_id"],
            },
        ),
        migrations.CreateModel(
            name="Channel",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name", models.CharField(max_length=100)),
                (
                    "depth",
                    models.FloatField(blank=True, help_text="Metres below the surface.", null=True),
                ),
                (
                    "location",
                    django.contrib.gis.db.models.fields.PointField(
                        blank=True, null=True, srid=4326
                    ),
                ),
                (
                    "station",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="channels",
                        to="stations.station",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Token",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("digest", models.CharField(editable=False, max_length=64, unique=True)),
                ("created", models.DateTimeField(auto_now_add=True)),
                (
                    "user",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="tokens",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Upload",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("created", models.DateTimeField(auto_now_add=True)),
                (
                    "replace",
                    models.BooleanField(default=False, verbose_name="replaces conflicting values"),
                ),
                ("options", models.JSONField(blank=True, default=dict, verbose_name="read with")),
                ("new", models.PositiveBigIntegerField()),
                ("repeated", models.PositiveBigIntegerField()),
                ("conflicting", models.PositiveBigIntegerField()),
                ("rejected", models.PositiveBigIntegerField()),
                ("problems", models.JSONField(blank=True, default=list)),
                ("notes", models.JSONField(blank=True, default=list)),
                (
                    "network",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="uploads",
                        to="stations.network",
                    ),
                ),
                (
                    "user",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="uploads",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
            options={
                "ordering": ["-pk"],
            },
        ),
        migrations.CreateModel(
            name="RepeatChunk",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("block", models.PositiveIntegerField(default=0)),
                ("start", models.DateTimeField()),
                ("end", models.DateTimeField()),
                ("data", models.BinaryField()),
                (
                    "series",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="stations.series",
                    ),
                ),
                (
                    "upload",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="stations.upload",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="RawChunk",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("block", models.PositiveIntegerField(default=0)),
                ("start", models.DateTimeField()),
                ("end", models.DateTimeField()),
                ("data", models.BinaryField()),
                ("count", models.PositiveIntegerField()),
                (
                    "series",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="stations.series",
                    ),
                ),
                (
                    "upload",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="chunks",
                        to="stations.upload",
                    ),
                ),
            ],
        ),
        migrations.AddField(
            model_name="draft",
            name="upload",
            field=models.OneToOneField(
                null=True,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="+",
                to="stations.upload",
            ),
        ),
        migrations.CreateModel(
            name="UploadFile",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name", models.TextField()),
                ("lists_stations", models.BooleanField(default=False)),
                (
                    "original",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="stations.original",
                    ),
                ),
                (
                    "upload",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="files",
                        to="stations.upload",
                    ),
                ),
            ],
            options={
                "ordering": ["pk"],
            },
        ),
        migrations.CreateModel(
            name="Visit",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "kind",
                    models.CharField(
                        choices=[
                            ("reading", "Reading"),
                            ("total", "Total"),
                            ("swap", "Swap"),
                            ("datum", "Datum"),
                            ("note", "Note"),
                        ],
                        max_length=10,
                    ),
                ),
                ("time", models.DateTimeField()),
                ("since", models.DateTimeField(null=True)),
                ("value", models.FloatField(null=True)),
                ("note", models.TextField(blank=True)),
                ("created", models.DateTimeField(auto_now_add=True)),
                (
                    "series",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="visits",
                        to="stations.series",
                    ),
                ),
                (
                    "station",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="visits",
                        to="stations.station",
                    ),
                ),
                (
                    "user",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="visits",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
        ),
        migrations.AddField(
            model_name="decision",
            name="visit",
            field=models.ForeignKey(
                null=True,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="decisions",
                to="stations.visit",
            ),
        ),
        migrations.CreateModel(
            name="Withdrawal",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("reason", models.TextField(blank=True)),
                ("created", models.DateTimeField(auto_now_add=True)),
                (
                    "upload",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="withdrawal",
                        to="stations.upload",
                    ),
                ),
                (
                    "user",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Membership",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "role",
                    models.PositiveSmallIntegerField(
                        choices=[
                            (1, "viewer"),
                            (2, "reviewer"),
                            (3, "approver"),
                            (4, "administrator"),
                        ],
                        default=1,
                    ),
                ),
                (
                    "user",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="memberships",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "network",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="memberships",
                        to="stations.network",
                    ),
                ),
            ],
            options={
                "verbose_name": "member",
                "constraints": [
                    models.UniqueConstraint(
                        fields=("network", "user"), name="one_role_per_network"
                    ),
                    models.CheckConstraint(
                        condition=models.Q(("role__in", [1, 2, 3, 4])),
                        name="membership_role_is_known",
                    ),
                ],
            },
        ),
        migrations.AddConstraint(
            model_name="fittedmodel",
            constraint=models.UniqueConstraint(
                fields=("network", "version"), name="one_model_per_version"
            ),
        ),
        migrations.AddConstraint(
            model_name="run",
            constraint=models.CheckConstraint(
                condition=models.Q(("state__in", ["queued", "running", "done", "failed"])),
                name="run_state_is_known",
            ),
        ),
        migrations.AddConstraint(
            model_name="run",
            constraint=models.CheckConstraint(
                condition=models.Q(("task__in", ["check", "tune"])), name="run_task_is_known"
            ),
        ),
        migrations.AddConstraint(
            model_name="run",
            constraint=models.UniqueConstraint(
                condition=models.Q(("state__in", ["queued", "running"])),
                fields=("network", "state", "task"),
                name="one_queued_and_one_running",
            ),
        ),
        migrations.AddConstraint(
            model_name="run",
            constraint=models.CheckConstraint(
                condition=models.Q(("error", ""), ("state", "failed"), _negated=True),
                name="a_failure_says_why",
            ),
        ),
        migrations.AddConstraint(
            model_name="season",
            constraint=models.CheckConstraint(
                condition=models.Q(("minimum__lt", models.F("maximum")), ("rate__gt", 0)),
                name="season_limits_are_possible",
                violation_error_message="The minimum must lie below the maximum, and the rate above zero.",
            ),
        ),
        migrations.AddConstraint(
            model_name="link",
            constraint=models.UniqueConstraint(
                fields=("target", "source", "season"), name="one_link_a_season"
            ),
        ),
        migrations.AddConstraint(
            model_name="event",
            constraint=models.CheckConstraint(
                condition=models.Q(("status__in", ["detected", "confirmed", "dismissed"])),
                name="event_status_is_known",
            ),
        ),
        migrations.AddConstraint(
            model_name="event",
            constraint=models.CheckConstraint(
                condition=models.Q(("start__lte", models.F("end"))),
                name="event_starts_before_its_end",
            ),
        ),
        migrations.AddConstraint(
            model_name="episode",
            constraint=models.CheckConstraint(
                condition=models.Q(("start__lte", models.F("end"))),
                name="episode_starts_before_its_end",
            ),
        ),
        migrations.AddConstraint(
            model_name="episode",
            constraint=models.CheckConstraint(
                condition=models.Q(("level__lte", 6)), name="episode_level_is_known"
            ),
        ),
        migrations.AddConstraint(
            model_name="episode",
            constraint=models.CheckConstraint(
                condition=models.Q(("cleared", False), ("decision", None), _connector="OR"),
                name="decided_episode_stays",
            ),
        ),
        migrations.AddConstraint(
            model_name="assessmentchunk",
            constraint=models.UniqueConstraint(
                fields=("series", "start", "block"), name="one_assessment_per_start"
            ),
        ),
        migrations.AddConstraint(
            model_name="assessmentchunk",
            constraint=models.CheckConstraint(
                condition=models.Q(("start__lte", models.F("end"))),
                name="assessmentchunk_starts_before_its_end",
            ),
        ),
        migrations.AddConstraint(
            model_name="approval",
            constraint=models.CheckConstraint(
                condition=models.Q(("start__lte", models.F("end"))),
                name="approval_starts_before_its_end",
            ),
        ),
        migrations.AddConstraint(
            model_name="approval",
            constraint=models.CheckConstraint(
                condition=models.Q(
                    models.Q(("reopened", None), ("reopened_by", None)),
                    models.Q(
                        ("reopened__isnull", False),
                        ("reopened_by__isnull", False),
                        models.Q(("reason", ""), _negated=True),
                    ),
                    _connector="OR",
                ),
                name="reopening_says_who_and_why",
            ),
        ),
        migrations.AddConstraint(
            model_name="source",
            constraint=models.UniqueConstraint(
                fields=("network", "name"), name="one_source_per_name"
            ),
        ),
        migrations.AddConstraint(
            model_name="station",
            constraint=models.UniqueConstraint(
                fields=("network", "code"), name="one_station_per_code"
            ),
        ),
        migrations.AddConstraint(
            model_name="station",
            constraint=models.CheckConstraint(
                condition=models.Q(("code", ""), _negated=True), name="station_has_a_code"
            ),
        ),
        migrations.AddConstraint(
            model_name="series",
            constraint=models.UniqueConstraint(
                fields=("station", "variable"), name="one_series_per_variable"
            ),
        ),
        migrations.AddConstraint(
            model_name="series",
            constraint=models.CheckConstraint(
                condition=models.Q(("minimum__lt", models.F("maximum")), ("rate__gt", 0)),
                name="series_limits_are_possible",
                violation_error_message="The minimum must lie below the maximum, and the rate above zero.",
            ),
        ),
        migrations.AddConstraint(
            model_name="series",
            constraint=models.CheckConstraint(
                condition=models.Q(("start__lte", models.F("end"))),
                name="series_starts_before_its_end",
            ),
        ),
        migrations.AddConstraint(
            model_name="exclusion",
            constraint=models.UniqueConstraint(
                fields=("target", "source"), name="one_exclusion_per_pair"
            ),
        ),
        migrations.AddConstraint(
            model_name="channel",
            constraint=models.UniqueConstraint(
                fields=("station", "name"), name="one_channel_per_name"
            ),
        ),
        migrations.AddConstraint(
            model_name="channel",
            constraint=models.CheckConstraint(
                condition=models.Q(
                    ("depth__isnull", False), ("location__isnull", False), _connector="OR"
                ),
                name="channel_is_somewhere",
            ),
        ),
        migrations.AddIndex(
            model_name="repeatchunk",
            index=models.Index(fields=["series", "end"], name="stations_re_series__891ecc_idx"),
        ),
        migrations.AddIndex(
            model_name="rawchunk",
            index=models.Index(fields=["series", "end"], name="stations_ra_series__b894cd_idx"),
        ),
        migrations.AddConstraint(
            model_name="rawchunk",
            constraint=models.CheckConstraint(
                condition=models.Q(("start__lte", models.F("end"))),
                name="rawchunk_starts_before_its_end",
            ),
        ),
        migrations.AddConstraint(
            model_name="visit",
            constraint=models.CheckConstraint(
                condition=models.Q(("kind__in", ["reading", "total", "swap", "datum", "note"])),
                name="visit_kind_is_known",
            ),
        ),
        migrations.AddConstraint(
            model_name="visit",
            constraint=models.CheckConstraint(
                condition=models.Q(
                    models.Q(("kind__in", ["reading", "total"]), _negated=True),
                    models.Q(("series__isnull", False), ("value__isnull", False)),
                    _connector="OR",
                ),
                name="a_measuring_visit_has_its_value",
            ),
        ),
        migrations.AddConstraint(
            model_name="visit",
            constraint=models.CheckConstraint(
                condition=models.Q(("since__lt", models.F("time"))),
                name="visit_total_starts_earlier",
            ),
        ),
        migrations.AddConstraint(
            model_name="decision",
            constraint=models.CheckConstraint(
                condition=models.Q(
                    (
                        "action__in",
                        [
                            "accept",
                            "keep",
                            "reject",
                            "set",
                            "offset",
                            "drift",
                            "shift",
                            "qualify",
                            "undo",
                        ],
                    )
                ),
                name="decision_action_is_known",
            ),
        ),
        migrations.AddConstraint(
            model_name="decision",
            constraint=models.CheckConstraint(
                condition=models.Q(("start__lte", models.F("end"))),
                name="decision_starts_before_its_end",
            ),
        ),
        migrations.AddConstraint(
            model_name="decision",
            constraint=models.CheckConstraint(
                condition=models.Q(
                    ("end__isnull", False),
                    ("action__in", ["reject", "offset", "undo"]),
                    _connector="OR",
                ),
                name="few_actions_are_open_ended",
            ),
        ),
        migrations.AddConstraint(
            model_name="decision",
            constraint=models.CheckConstraint(
                condition=models.Q(
                    models.Q(("action", "undo"), ("undoes__isnull", False)),
                    models.Q(models.Q(("action", "undo"), _negated=True), ("undoes__isnull", True)),
                    _connector="OR",
                ),
                name="only_an_undo_undoes",
            ),
        ),
        migrations.AddConstraint(
            model_name="decision",
            constraint=models.CheckConstraint(
                condition=models.Q(
                    models.Q(("action__in", ["accept", "keep", "set"]), _negated=True),
                    ("rows__isnull", False),
                    _connector="OR",
                ),
                name="seen_values_are_stored",
            ),
        ),
        migrations.RunSQL([REFUSE_CHANGE], "DROP FUNCTION stations_refuse_change CASCADE"),
        migrations.RunSQL(
            [
                f"CREATE TRIGGER append_only BEFORE UPDATE OR DELETE ON stations_{table} "
                "FOR EACH ROW EXECUTE FUNCTION stations_refuse_change()"
                for table in APPEND_ONLY
            ],
            migrations.RunSQL.noop,
        ),
    ]
