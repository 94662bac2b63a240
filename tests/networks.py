"""ONNX face networks for tests, made from SFace's file or from nothing."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from facebits_embedder.model_files import SFACE


def sface_as_arcface(models):
    """SFace without its first two steps, so that it takes pixels from -1 to 1."""
    model = onnx.load(models / SFACE.name)
    nodes = model.graph.node
    subtract, multiply = [node for node in nodes if node.op_type in ("Sub", "Mul")][:2]
    for node in nodes:
        node.input[:] = ["data" if name in multiply.output else name for name in node.input]
    nodes.remove(subtract)
    nodes.remove(multiply)
    return model.SerializeToString()


def thumbnail_network(shape=("n", 3, 112, 112), *, first=(), weights=None, seed=0):
    """Random sums of 8 x 8 block means. `first` are (operator, constant) steps on the pixels."""
    channels_last = shape[-1] == 3
    side = shape[2] if isinstance(shape[2], int) else 112
    if weights is None:
        weights = np.random.default_rng(seed).normal(size=(192, 64))
    constants = {"weights": weights}
    steps = []
    for place, (operator, constant) in enumerate(first):
        constants[f"constant{place}"] = constant
        steps.append((operator, [f"constant{place}"], {}))
    if channels_last:
        steps.append(("Transpose", [], {"perm": [0, 3, 1, 2]}))
    block = [side // 8] * 2
    steps.append(("AveragePool", [], {"kernel_shape": block, "strides": block}))
    steps += [("Flatten", [], {}), ("MatMul", ["weights"], {})]
    graph = helper.make_graph(
        [
            helper.make_node(operator, [f"x{place}", *more], [f"x{place + 1}"], **attributes)
            for place, (operator, more, attributes) in enumerate(steps)
        ],
        "thumbnail",
        [helper.make_tensor_value_info("x0", TensorProto.FLOAT, shape)],
        [helper.make_tensor_value_info(f"x{len(steps)}", TensorProto.FLOAT, None)],
        [numpy_helper.from_array(np.array(v, np.float32), name) for name, v in constants.items()],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)])
