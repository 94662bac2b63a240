"""Each method of the schema, as a call to a gallery: a module for each of the schema's files.

Streamed answers are computed first, so a slow reader holds no gallery open.
"""

from facebits_server.handlers.clusters import ClusterHandlers
from facebits_server.handlers.faces import FaceHandlers
from facebits_server.handlers.galleries import GalleryHandlers
from facebits_server.handlers.jobs import JobHandlers
from facebits_server.handlers.ledger import LedgerHandlers
from facebits_server.handlers.searching import SearchHandlers
from facebits_server.handlers.subjects import SubjectHandlers
from facebits_server.handlers.upkeep import UpkeepHandlers


class GalleryService(
    ClusterHandlers,
    FaceHandlers,
    GalleryHandlers,
    JobHandlers,
    LedgerHandlers,
    SearchHandlers,
    SubjectHandlers,
    UpkeepHandlers,
):
    pass
