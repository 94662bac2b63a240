"""The messages of all the schema's files under one name, and the service's descriptor."""

# ruff: noqa: F403
from facebits_proto import gallery_pb2
from facebits_proto.clusters_pb2 import *
from facebits_proto.common_pb2 import *
from facebits_proto.faces_pb2 import *
from facebits_proto.galleries_pb2 import *
from facebits_proto.jobs_pb2 import *
from facebits_proto.ledger_pb2 import *
from facebits_proto.searching_pb2 import *
from facebits_proto.subjects_pb2 import *
from facebits_proto.upkeep_pb2 import *

SERVICE = gallery_pb2.DESCRIPTOR.services_by_name["GalleryService"]
