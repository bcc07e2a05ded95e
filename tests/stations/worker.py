"""The workers' job loop, in the test's own process."""

from stations import tasks
from stations.models import JobKind, Run
from stations.models.run import IS_PENDING


def process_pending_runs():
    """Execute jobs of all kinds until no run is pending."""
    while Run.objects.filter(IS_PENDING).exists():
        tasks.process_jobs(JobKind.values, live=True)
