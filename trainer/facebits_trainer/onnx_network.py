"""nn4.small2 as ONNX, and back.

torch's exporter spells the normalisation layers out in operators that OpenCV lacks or runs
slowly, and folds away the batch normalisation that fine-tuning needs. Here each layer is its own
operator and each weight keeps its name.
"""

import onnx
import torch
from onnx import TensorProto, helper, numpy_helper
from torch import nn

from facebits_core.errors import InputError
from facebits_trainer import nn4

_NAME = "nn4.small2"
_OPSET, _IR_VERSION = 13, 7


def to_onnx(network: nn.Sequential) -> bytes:
    nodes: list[onnx.NodeProto] = []
    output = _add_layer(nodes, network, "", "crops")
    weights = {
        name: tensor.cpu() for name, tensor in network.state_dict().items() if tensor.ndim
    } | {"floor": torch.tensor(nn4.L2Pool.floor)}
    graph = helper.make_graph(
        nodes,
        _NAME,
        [helper.make_tensor_value_info("crops", TensorProto.FLOAT, ["n", 3, nn4.SIDE, nn4.SIDE])],
        [helper.make_tensor_value_info(output, TensorProto.FLOAT, ["n", nn4.DIMENSIONS])],
        [numpy_helper.from_array(tensor.numpy(), name) for name, tensor in weights.items()],
    )
    opsets = [helper.make_opsetid("", _OPSET)]
    model = helper.make_model(graph, opset_imports=opsets, ir_version=_IR_VERSION)
    return bytes(model.SerializeToString())


def from_onnx(blob: bytes) -> nn.Sequential:
    graph = onnx.load_from_string(blob).graph
    if graph.name != _NAME:
        raise InputError(f"Only {_NAME} can be fine-tuned. Use --approach frozen for this network.")
    network = nn4.nn4_small2()
    weights = {each.name: torch.tensor(numpy_helper.to_array(each)) for each in graph.initializer}
    network.load_state_dict(
        {name: weights.get(name, fresh) for name, fresh in network.state_dict().items()}
    )
    return network


def _add_layer(nodes: list[onnx.NodeProto], layer: nn.Module, prefix: str, source: str) -> str:
    """Returns the name of the layer's output."""

    def add(operator: str, inputs: list[str], attributes: dict[str, object] | None = None) -> str:
        nodes.append(helper.make_node(operator, inputs, [prefix + operator]))
        for name, value in (attributes or {}).items():
            nodes[-1].attribute.append(helper.make_attribute(name, value))
        return prefix + operator

    children = [(child, f"{prefix}{name}.") for name, child in layer.named_children()]
    weighted = [source, f"{prefix}weight", f"{prefix}bias"]
    match layer:
        case nn.Sequential():
            for child, name in children:
                source = _add_layer(nodes, child, name, source)
            return source
        case nn4.Inception():
            branches = [_add_layer(nodes, child, name, source) for child, name in children]
            return add("Concat", branches, {"axis": 1})
        case nn.Conv2d():
            return add("Conv", weighted, _window(layer.kernel_size[0], layer.stride[0]))
        case nn.BatchNorm2d():
            moments = [f"{prefix}running_mean", f"{prefix}running_var"]
            return add("BatchNormalization", weighted + moments, {"epsilon": layer.eps})
        case nn.ReLU():
            return add("Relu", [source])
        case nn.MaxPool2d(stride=int(stride)):
            return add("MaxPool", [source], _window(3, stride))
        case nn4.L2Pool():
            squares = add("Mul", [source, source])
            mean = add("AveragePool", [squares], _window(3, 1) | {"count_include_pad": 1})
            return add("Sqrt", [add("Add", [mean, "floor"])])
        case nn4.CrossChannelNorm(size=size, alpha=alpha, beta=beta):
            return add("LRN", [source], {"size": size, "alpha": alpha, "beta": beta})
        case nn.AdaptiveAvgPool2d():
            return add("GlobalAveragePool", [source])
        case nn.Flatten():
            return add("Flatten", [source])
        case nn.Linear():
            return add("Gemm", weighted, {"transB": 1})
        case nn4.UnitLength():
            return add("Div", [source, add("ReduceL2", [source], {"axes": [1]})])
    raise TypeError(f"{type(layer).__name__} is no layer of {_NAME}")


def _window(kernel: int, stride: int) -> dict[str, object]:
    return {"kernel_shape": [kernel] * 2, "strides": [stride] * 2, "pads": [kernel // 2] * 4}
