"""Long work that goes on without its caller. docs/jobs.md says what it promises."""

from facebits_server.jobs.engine import Jobs
from facebits_server.jobs.records import Job

__all__ = ["Job", "Jobs"]
