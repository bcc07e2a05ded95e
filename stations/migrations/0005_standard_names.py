from django.db import migrations, models
from django.db.migrations.state import ProjectState
from django.db.models import Q

RENAMED_MODELS = {
    "Arrival": "InboxFile",
    "Bundle": "CompactedChunk",
    "Draft": "StagedUpload",
    "DraftFile": "StagedFile",
    "Pulse": "DeliveryStatus",
    "Request": "CheckRequest",
}
RENAMED_FIELDS = {
    "assessmentchunk": {"outline": "downsampled"},
    "checkrequest": {"need": "kind"},
    "deliverystatus": {"waits": "delivery_intervals", "examined": "is_alert_evaluated"},
    "episode": {"consequence": "severity"},
    "fittedmodel": {
        "basis": "config_hash",
        "seen_until": "training_end",
        "reach": "context_margin",
        "piece": "partition_length",
    },
    "group": {
        "own": "target_series_ids",
        "borrowed": "halo_series_ids",
        "basis": "config_hash",
        "lender": "base_group",
        "horizon": "live_start",
        "arrived": "live_received_at",
        "tested": "refit_queued_at",
        "stored": "results_updated_at",
    },
    "inboxfile": {"looked": "scanned_at", "draft": "staged_upload"},
    "run": {"work": "total_weight", "worked": "completed_weight"},
    "series": {"bundled": "last_compacted_id", "loose": "uncompacted_count"},
    "stagedfile": {"draft": "staged_upload"},
    "stagedupload": {"ordered": "is_queued"},
    "summary": {"usual": "normal_ranges"},
}
RENAMED_CONSTRAINTS = [
    ("approval", "reopening_says_who_and_why", "reopening_has_user_and_reason"),
    ("channel", "channel_is_somewhere", "channel_has_depth_or_location"),
    ("decision", "few_actions_are_open_ended", "open_ended_action_is_allowed"),
    ("decision", "seen_values_are_stored", "decision_snapshot_is_stored"),
    ("episode", "decided_episode_stays", "decided_episode_is_not_cleared"),
    ("run", "a_failure_says_why", "failed_run_has_error"),
]


class RenameConstraint(migrations.RunSQL):
    """Rename a constraint in place. Dropping and adding it would scan the table."""

    def __init__(self, model_name: str, old_name: str, new_name: str) -> None:
        self.model_name, self.old_name, self.new_name = model_name, old_name, new_name
        statement = f"ALTER TABLE stations_{model_name} RENAME CONSTRAINT {{}} TO {{}}"
        super().__init__(statement.format(old_name, new_name), statement.format(new_name, old_name))

    def state_forwards(self, app_label: str, state: ProjectState) -> None:
        model = state.models[app_label, self.model_name]
        constraint = model.get_constraint_by_name(self.old_name).clone()
        constraint.name = self.new_name
        state.remove_constraint(app_label, self.model_name, self.old_name)
        state.add_constraint(app_label, self.model_name, constraint)


def rename_sequence(old_model: str, new_model: str) -> migrations.RunSQL:
    """Build the operation that renames an id sequence, which `RenameModel` leaves unchanged."""
    old_name, new_name = (f"stations_{model.lower()}_id_seq" for model in (old_model, new_model))
    return migrations.RunSQL(
        f"ALTER SEQUENCE {old_name} RENAME TO {new_name}",
        f"ALTER SEQUENCE {new_name} RENAME TO {old_name}",
    )


class Migration(migrations.Migration):
    dependencies = [("stations", "0004_canonical_hashes")]

    operations = [
        migrations.RemoveConstraint("request", "request_need_is_known"),
        *(migrations.RenameModel(old, new) for old, new in RENAMED_MODELS.items()),
        # Pulse has no sequence: its primary key is the series.
        *(rename_sequence(old, new) for old, new in RENAMED_MODELS.items() if old != "Pulse"),
        *(
            migrations.RenameField(model_name, old, new)
            for model_name, fields in RENAMED_FIELDS.items()
            for old, new in fields.items()
        ),
        *(RenameConstraint(*names) for names in RENAMED_CONSTRAINTS),
        migrations.AddConstraint(
            "checkrequest",
            models.CheckConstraint(
                name="checkrequest_kind_is_known", condition=Q(kind__in=["check", "fit", "regroup"])
            ),
        ),
        migrations.RenameIndex(
            "compactedchunk", "stations_co_series__01df45_idx", "stations_bu_series__47bd39_idx"
        ),
        migrations.RenameIndex(
            "inboxfile", "stations_in_path_ba26f7_idx", "stations_ar_path_d484ee_idx"
        ),
        # Only related names and labels change, so these run no SQL.
        migrations.AlterField(
            "inboxfile",
            "network",
            models.ForeignKey(
                "stations.network", models.CASCADE, null=True, related_name="inbox_files"
            ),
        ),
        migrations.AlterField(
            "inboxfile",
            "staged_upload",
            models.OneToOneField(
                "stations.stagedupload", models.SET_NULL, null=True, related_name="inbox_file"
            ),
        ),
        migrations.AlterField(
            "stagedupload",
            "network",
            models.ForeignKey("stations.network", models.CASCADE, related_name="staged_uploads"),
        ),
        migrations.AlterField(
            "job",
            "kind",
            models.PositiveSmallIntegerField(
                choices=[(1, "Live"), (2, "Delayed"), (3, "Fit"), (4, "Tune")]
            ),
        ),
    ]
