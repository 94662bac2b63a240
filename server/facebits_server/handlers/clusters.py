from collections.abc import Iterator

from facebits_proto import groupings, pb
from facebits_server.calls import Call, needs
from facebits_server.handlers.common import Handlers, once


class ClusterHandlers(Handlers):
    @needs("read")
    def GetClusters(
        self, request: pb.GetClustersRequest, call: Call
    ) -> Iterator[pb.GetClustersResponse]:
        with call.open(request.gallery) as gallery:
            parts = groupings.write_clusters(gallery.clusters())
        return (pb.GetClustersResponse(clusters=part) for part in parts)

    @needs("write")
    @once
    def NameCluster(self, request: pb.NameClusterRequest, call: Call) -> pb.NameClusterResponse:
        with call.open(request.gallery) as gallery:
            call.faces = gallery.name_cluster(request.cluster, request.subject or None)
        return pb.NameClusterResponse(faces=call.faces)

    @needs("write")
    @once
    def MergeClusters(
        self, request: pb.MergeClustersRequest, call: Call
    ) -> pb.MergeClustersResponse:
        with call.open(request.gallery) as gallery:
            call.faces = gallery.merge_clusters(request.clusters[:], into=request.into)
        return pb.MergeClustersResponse(faces=call.faces)

    @needs("write")
    @once
    def SplitCluster(self, request: pb.SplitClusterRequest, call: Call) -> pb.SplitClusterResponse:
        with call.open(request.gallery) as gallery:
            cluster = gallery.split_cluster(request.ids[:])
        return pb.SplitClusterResponse(cluster=cluster)
