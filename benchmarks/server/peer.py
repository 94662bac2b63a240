"""A plain grpcio server over FAISS's flat binary index: python peer.py CODES.npy THREADS

It is given every advantage. Calls are unary and carry bare bytes, nothing is checked or recorded,
and there is a worker a core, which gives it the best rate and the shortest tail.
"""

import sys
from concurrent.futures import ThreadPoolExecutor

import faiss
import grpc
import numpy as np

METHOD = "/peer.Peer/Search"
K = 10


def serve(codes: np.ndarray, threads: int) -> None:
    index = faiss.IndexBinaryFlat(8 * codes.shape[1])
    index.add(codes)

    def search(probe: bytes, context: grpc.ServicerContext) -> bytes:
        distances, rows = index.search(np.frombuffer(probe, np.uint8)[None], K)
        return distances.tobytes() + rows.tobytes()

    # FAISS gives one probe one thread, and OpenMP's others would only spin.
    workers = ThreadPoolExecutor(threads, initializer=faiss.omp_set_num_threads, initargs=[1])
    handlers = {"Search": grpc.unary_unary_rpc_method_handler(search)}
    server = grpc.server(workers, [grpc.method_handlers_generic_handler("peer.Peer", handlers)])
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    print(f"Serving on 127.0.0.1:{port}", flush=True)
    server.wait_for_termination()


if __name__ == "__main__":
    serve(np.load(sys.argv[1]), int(sys.argv[2]))
