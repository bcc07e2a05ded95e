import datetime
import uuid

import django.contrib.postgres.fields
import django.core.validators
import django.db.models.deletion
import django.db.models.functions.datetime
import django.utils.timezone
from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("stations", "0001_initial"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="Arrival",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("path", models.TextField()),
                ("looked", models.DateTimeField()),
                ("signature", models.TextField(blank=True)),
                ("attempts", models.PositiveSmallIntegerField(default=0)),
                ("size", models.PositiveBigIntegerField(default=0)),
                ("sha256", models.CharField(blank=True, max_length=64)),
                ("error", models.TextField(blank=True)),
            ],
            options={
                "ordering": ["-pk"],
            },
        ),
        migrations.CreateModel(
            name="Bundle",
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
            ],
        ),
        migrations.CreateModel(
            name="Change",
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
                    "cause",
                    models.CharField(
                        choices=[
                            ("import", "Import"),
                            ("withdrawal", "Withdrawal"),
                            ("decision", "Decision"),
                            ("approval", "Approval"),
                            ("check", "Check"),
                        ],
                        max_length=10,
                    ),
                ),
                (
                    "created",
                    models.DateTimeField(db_default=django.db.models.functions.datetime.Now()),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Group",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "own",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.BigIntegerField(), size=None
                    ),
                ),
                (
                    "borrowed",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.BigIntegerField(), size=None
                    ),
                ),
                ("basis", models.CharField(max_length=64)),
                ("horizon", models.DateTimeField(null=True)),
                ("arrived", models.DateTimeField(null=True)),
                ("tested", models.DateTimeField(null=True)),
                ("stored", models.DateTimeField(null=True)),
            ],
            options={
                "ordering": ["pk"],
            },
        ),
        migrations.CreateModel(
            name="HeldChunk",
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
            ],
        ),
        migrations.CreateModel(
            name="Job",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "kind",
                    models.PositiveSmallIntegerField(
                        choices=[(1, "Live"), (2, "Hindsight"), (3, "Fit"), (4, "Tune")]
                    ),
                ),
                ("start", models.DateTimeField(null=True)),
                ("end", models.DateTimeField(null=True)),
                ("rank", models.PositiveIntegerField(default=0)),
                ("weight", models.FloatField(default=0)),
                ("attempts", models.PositiveSmallIntegerField(default=0)),
                ("pauses", models.PositiveSmallIntegerField(default=0)),
                ("paused_until", models.DateTimeField(null=True)),
                ("error", models.TextField(blank=True)),
            ],
            options={
                "ordering": ["rank", "pk"],
            },
        ),
        migrations.CreateModel(
            name="Pulse",
            fields=[
                (
                    "series",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="+",
                        serialize=False,
                        to="stations.series",
                    ),
                ),
                ("last_value", models.DateTimeField()),
                (
                    "waits",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.DurationField(), default=list, size=None
                    ),
                ),
                ("examined", models.BooleanField(default=False)),
            ],
        ),
        migrations.CreateModel(
            name="Qualifier",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "code",
                    models.CharField(
                        help_text="As it stands in downloads. Every network has ice, snow, estimated and dry.",
                        max_length=20,
                        validators=[
                            django.core.validators.RegexValidator(
                                "\\A[^\\s,\\x00-\\x1f\\x7f]([^,\\x00-\\x1f\\x7f]{0,18}[^\\s,\\x00-\\x1f\\x7f])?\\Z",
                                "A code has 1 to 20 characters, and no comma.",
                            )
                        ],
                    ),
                ),
                ("meaning", models.CharField(blank=True, max_length=200)),
                (
                    "representative",
                    models.BooleanField(
                        default=True,
                        help_text="Untick it to keep the ranges that it marks out of fitting.",
                    ),
                ),
            ],
            options={
                "ordering": ["network", "code"],
            },
        ),
        migrations.CreateModel(
            name="Request",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "need",
                    models.CharField(
                        choices=[("check", "Check"), ("fit", "Fit"), ("regroup", "Regroup")],
                        max_length=10,
                    ),
                ),
                ("start", models.DateTimeField(null=True)),
                ("end", models.DateTimeField(null=True)),
                ("created", models.DateTimeField(default=django.utils.timezone.now)),
            ],
        ),
        migrations.CreateModel(
            name="Subscription",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("address", models.EmailField(max_length=254, verbose_name="e-mail address")),
                (
                    "hours",
                    models.PositiveSmallIntegerField(
                        choices=[
                            (1, "At most once an hour"),
                            (6, "At most every six hours"),
                            (24, "At most daily"),
                        ],
                        default=1,
                        verbose_name="how often",
                    ),
                ),
                ("created", models.DateTimeField(auto_now_add=True)),
                ("after_episode", models.PositiveBigIntegerField(default=0)),
                (
                    "episodes",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.BigIntegerField(), default=list, size=None
                    ),
                ),
                (
                    "runs",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.BigIntegerField(), default=list, size=None
                    ),
                ),
                ("sent", models.DateTimeField(null=True)),
                ("error", models.TextField(blank=True)),
            ],
        ),
        migrations.AlterModelOptions(
            name="visit",
            options={"ordering": ["time", "pk"]},
        ),
        migrations.RemoveConstraint(
            model_name="decision",
            name="decision_action_is_known",
        ),
        migrations.RemoveConstraint(
            model_name="decision",
            name="few_actions_are_open_ended",
        ),
        migrations.RemoveConstraint(
            model_name="decision",
            name="seen_values_are_stored",
        ),
        migrations.RemoveConstraint(
            model_name="run",
            name="run_task_is_known",
        ),
        migrations.RemoveConstraint(
            model_name="run",
            name="one_queued_and_one_running",
        ),
        migrations.AddField(
            model_name="approval",
            name="batch",
            field=models.UUIDField(default=uuid.uuid4),
        ),
        migrations.AddField(
            model_name="approval",
            name="comment",
            field=models.TextField(blank=True, default=""),
        ),
        migrations.AddField(
            model_name="approval",
            name="flags",
            field=models.BinaryField(null=True),
        ),
        migrations.AddField(
            model_name="approval",
            name="remainder_of",
            field=models.ForeignKey(
                null=True,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="remainders",
                to="stations.approval",
            ),
        ),
        migrations.AddField(
            model_name="approval",
            name="summary",
            field=models.JSONField(blank=True, default=dict),
        ),
        migrations.AddField(
            model_name="episode",
            name="live",
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name="fittedmodel",
            name="piece",
            field=models.DurationField(null=True),
        ),
        migrations.AddField(
            model_name="fittedmodel",
            name="reach",
            field=models.DurationField(default=datetime.timedelta),
        ),
        migrations.AddField(
            model_name="fittedmodel",
            name="seen_until",
            field=models.DateTimeField(null=True),
        ),
        migrations.AddField(
            model_name="fittedmodel",
            name="step",
            field=models.DurationField(default=datetime.timedelta),
        ),
        migrations.AddField(
            model_name="fittedmodel",
            name="warm_up",
            field=models.DurationField(default=datetime.timedelta),
        ),
        migrations.AddField(
            model_name="network",
            name="review_from",
            field=models.DateField(
                blank=True,
                help_text="Episodes that end before this day (UTC) stay out of the queue and the map. Their values are still checked and flagged.",
                null=True,
            ),
        ),
        migrations.AddField(
            model_name="run",
            name="live",
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name="run",
            name="outcome",
            field=models.JSONField(default=list),
        ),
        migrations.AddField(
            model_name="run",
            name="work",
            field=models.FloatField(default=0),
        ),
        migrations.AddField(
            model_name="run",
            name="worked",
            field=models.FloatField(default=0),
        ),
        migrations.AddField(
            model_name="series",
            name="bundled",
            field=models.PositiveBigIntegerField(default=0, editable=False),
        ),
        migrations.AddField(
            model_name="series",
            name="loose",
            field=models.PositiveIntegerField(default=0, editable=False),
        ),
        migrations.AddField(
            model_name="summary",
            name="live_levels",
            field=models.BinaryField(null=True),
        ),
        migrations.AddField(
            model_name="summary",
            name="usual",
            field=models.JSONField(default=dict),
        ),
        migrations.AddField(
            model_name="upload",
            name="held",
            field=models.PositiveBigIntegerField(default=0),
        ),
        migrations.AddField(
            model_name="upload",
            name="releases",
            field=models.ForeignKey(
                null=True,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="released",
                to="stations.upload",
            ),
        ),
        migrations.AddField(
            model_name="uploadfile",
            name="offset",
            field=models.PositiveBigIntegerField(default=0),
        ),
        migrations.AddField(
            model_name="visit",
            name="channel",
            field=models.ForeignKey(
                null=True,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="+",
                to="stations.channel",
            ),
        ),
        migrations.AddField(
            model_name="visit",
            name="reason",
            field=models.TextField(blank=True, default=""),
        ),
        migrations.AddField(
            model_name="visit",
            name="tolerance",
            field=models.FloatField(null=True),
        ),
        migrations.AddField(
            model_name="visit",
            name="withdrawn",
            field=models.DateTimeField(null=True),
        ),
        migrations.AddField(
            model_name="visit",
            name="withdrawn_by",
            field=models.ForeignKey(
                null=True,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="+",
                to=settings.AUTH_USER_MODEL,
            ),
        ),
        migrations.AlterField(
            model_name="approval",
            name="created",
            field=models.DateTimeField(default=django.utils.timezone.now),
        ),
        migrations.AlterField(
            model_name="decision",
            name="action",
            field=models.CharField(
                choices=[
                    ("accept", "Accept"),
                    ("keep", "Keep"),
                    ("reject", "Reject"),
                    ("set", "Set"),
                    ("offset", "Offset"),
                    ("drift", "Drift"),
                    ("shift", "Shift"),
                    ("qualify", "Qualify"),
                    ("import", "Import"),
                    ("end", "End"),
                    ("undo", "Undo"),
                ],
                max_length=10,
            ),
        ),
        migrations.AlterField(
            model_name="draft",
            name="user",
            field=models.ForeignKey(
                null=True,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="+",
                to=settings.AUTH_USER_MODEL,
            ),
        ),
        migrations.AlterField(
            model_name="run",
            name="task",
            field=models.CharField(
                choices=[
                    ("check", "Check"),
                    ("tune", "Tune"),
                    ("refit", "Refit"),
                    ("revise", "Revise"),
                ],
                default="check",
                max_length=10,
            ),
        ),
        migrations.AddIndex(
            model_name="rawchunk",
            index=models.Index(fields=["series", "id"], name="stations_ra_series__f7650d_idx"),
        ),
        migrations.AddIndex(
            model_name="rawchunk",
            index=models.Index(
                condition=models.Q(("count__gt", 256)),
                fields=["series", "end"],
                name="large_raw_chunks",
            ),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(
                condition=models.Q(("state__in", ["queued", "running"])),
                fields=["network"],
                name="pending_runs",
            ),
        ),
        migrations.AddIndex(
            model_name="upload",
            index=models.Index(fields=["network", "-id"], name="stations_up_network_93d658_idx"),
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
                            "import",
                            "end",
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
                condition=models.Q(
                    ("end__isnull", False),
                    ("action__in", ["reject", "offset", "qualify", "end", "undo"]),
                    _connector="OR",
                ),
                name="few_actions_are_open_ended",
            ),
        ),
        migrations.AddConstraint(
            model_name="decision",
            constraint=models.CheckConstraint(
                condition=models.Q(
                    models.Q(("action__in", ["accept", "keep", "set", "import"]), _negated=True),
                    ("rows__isnull", False),
                    _connector="OR",
                ),
                name="seen_values_are_stored",
            ),
        ),
        migrations.AddConstraint(
            model_name="run",
            constraint=models.CheckConstraint(
                condition=models.Q(("task__in", ["check", "tune", "refit", "revise"])),
                name="run_task_is_known",
            ),
        ),
        migrations.AddConstraint(
            model_name="run",
            constraint=models.UniqueConstraint(
                condition=models.Q(("state", "queued")),
                fields=("network", "task"),
                name="one_queued_run",
            ),
        ),
        migrations.AddField(
            model_name="arrival",
            name="draft",
            field=models.OneToOneField(
                null=True,
                on_delete=django.db.models.deletion.SET_NULL,
                related_name="arrival",
                to="stations.draft",
            ),
        ),
        migrations.AddField(
            model_name="arrival",
            name="network",
            field=models.ForeignKey(
                null=True,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="arrivals",
                to="stations.network",
            ),
        ),
        migrations.AddField(
            model_name="bundle",
            name="series",
            field=models.ForeignKey(
                db_index=False,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="+",
                to="stations.series",
            ),
        ),
        migrations.AddField(
            model_name="change",
            name="series",
            field=models.ForeignKey(
                db_index=False,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="changes",
                to="stations.series",
            ),
        ),
        migrations.AddField(
            model_name="group",
            name="lender",
            field=models.ForeignKey(
                null=True,
                on_delete=django.db.models.deletion.SET_NULL,
                related_name="+",
                to="stations.group",
            ),
        ),
        migrations.AddField(
            model_name="group",
            name="model",
            field=models.ForeignKey(
                null=True,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="+",
                to="stations.fittedmodel",
            ),
        ),
        migrations.AddField(
            model_name="group",
            name="network",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.PROTECT,
                related_name="groups",
                to="stations.network",
            ),
        ),
        migrations.AddField(
            model_name="heldchunk",
            name="series",
            field=models.ForeignKey(
                db_index=False,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="+",
                to="stations.series",
            ),
        ),
        migrations.AddField(
            model_name="heldchunk",
            name="upload",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.PROTECT,
                related_name="held_chunks",
                to="stations.upload",
            ),
        ),
        migrations.AddField(
            model_name="job",
            name="group",
            field=models.ForeignKey(
                null=True,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="jobs",
                to="stations.group",
            ),
        ),
        migrations.AddField(
            model_name="job",
            name="run",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE, related_name="jobs", to="stations.run"
            ),
        ),
        migrations.AddField(
            model_name="qualifier",
            name="network",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE,
                related_name="qualifiers",
                to="stations.network",
            ),
        ),
        migrations.AddField(
            model_name="request",
            name="network",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE, related_name="+", to="stations.network"
            ),
        ),
        migrations.AddField(
            model_name="request",
            name="series",
            field=models.ForeignKey(
                null=True,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="+",
                to="stations.series",
            ),
        ),
        migrations.AddField(
            model_name="subscription",
            name="user",
            field=models.OneToOneField(
                on_delete=django.db.models.deletion.CASCADE,
                related_name="+",
                to=settings.AUTH_USER_MODEL,
            ),
        ),
        migrations.AddIndex(
            model_name="arrival",
            index=models.Index(fields=["path"], name="stations_ar_path_d484ee_idx"),
        ),
        migrations.AddIndex(
            model_name="bundle",
            index=models.Index(fields=["series", "end"], name="stations_bu_series__47bd39_idx"),
        ),
        migrations.AddIndex(
            model_name="change",
            index=models.Index(fields=["series", "created"], name="stations_ch_series__94e437_idx"),
        ),
        migrations.AddConstraint(
            model_name="change",
            constraint=models.CheckConstraint(
                condition=models.Q(
                    ("cause__in", ["import", "withdrawal", "decision", "approval", "check"])
                ),
                name="change_cause_is_known",
            ),
        ),
        migrations.AddConstraint(
            model_name="change",
            constraint=models.CheckConstraint(
                condition=models.Q(("start__lte", models.F("end"))),
                name="change_starts_before_its_end",
            ),
        ),
        migrations.AddIndex(
            model_name="heldchunk",
            index=models.Index(fields=["series", "end"], name="stations_he_series__4e108a_idx"),
        ),
        migrations.AddConstraint(
            model_name="job",
            constraint=models.CheckConstraint(
                condition=models.Q(("kind__in", [1, 2, 3, 4])), name="job_kind_is_known"
            ),
        ),
        migrations.AddConstraint(
            model_name="qualifier",
            constraint=models.UniqueConstraint(
                fields=("network", "code"), name="one_meaning_per_code"
            ),
        ),
        migrations.AddConstraint(
            model_name="request",
            constraint=models.CheckConstraint(
                condition=models.Q(("need__in", ["check", "fit", "regroup"])),
                name="request_need_is_known",
            ),
        ),
    ]
