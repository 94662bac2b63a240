"""What an ONNX file says about the pictures that its network takes."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from google.protobuf.message import DecodeError, Message

from facebits_core.errors import InputError
from facebits_embedder.onnx_schema import parse_model

_USUAL_SIDE = 112  # where the file leaves it open
_SIDES = range(16, 513)
_FLOAT32 = 1
_RESHAPING = (b"Identity", b"Cast", b"Transpose")

# All that we need of ONNX's schema, as (name, number, type); a list is a repeated field. Protobuf
# carries the rest through untouched. The onnx package would take longer to import than all the
# rest of a command.
_SCHEMA: dict[str, list[tuple[str, int, str | list[str]]]] = {
    "Model": [("graph", 7, "Graph"), ("functions", 25, ["Function"])],
    "Function": [("node", 7, ["Node"]), ("defaults", 11, ["Attribute"])],
    "Graph": [
        ("node", 1, ["Node"]),
        ("initializer", 5, ["Tensor"]),
        ("input", 11, ["Value"]),
        ("sparse", 15, ["Sparse"]),
    ],
    "Node": [
        ("input", 1, ["bytes"]),
        ("output", 2, ["bytes"]),
        ("op_type", 4, "bytes"),
        ("attribute", 5, ["Attribute"]),
    ],
    "Attribute": [
        ("tensor", 5, "Tensor"),
        ("graph", 6, "Graph"),
        ("tensors", 10, ["Tensor"]),
        ("graphs", 11, ["Graph"]),
        ("sparse", 22, "Sparse"),
        ("sparses", 23, ["Sparse"]),
    ],
    "Sparse": [("values", 1, "Tensor"), ("indices", 2, "Tensor")],
    "Tensor": [
        ("data_type", 2, "int32"),
        ("float_data", 4, ["float"]),
        ("name", 8, "bytes"),
        ("raw_data", 9, "bytes"),
        ("external_data", 13, ["bytes"]),
    ],
    "Value": [("name", 1, "bytes"), ("type", 2, "Type")],
    "Type": [("tensor", 1, "TensorType")],
    "TensorType": [("elem_type", 1, "int32"), ("shape", 2, "Shape")],
    "Shape": [("dim", 1, ["Dimension"])],
    "Dimension": [("value", 1, "int64")],
}


class Graph(NamedTuple):
    content: bytes  # the file, with the pictures as its only input
    batch: int  # 1 where the file leaves it open
    side: int
    channels_last: bool
    scales_pixels: bool  # it takes them from 0 to 255, not from -1 to 1


def read_graph(content: bytes) -> Graph:
    """Errors leave it to the caller to say which file it was."""
    try:
        model = parse_model(content)
    except DecodeError:
        raise InputError("it is not an ONNX file, or is cut short.") from None
    graph = model.graph
    if not graph.node:
        raise InputError("it is not an ONNX file, or holds no network.")
    # A hash would not cover such weights, and a network must not make us open files.
    if any(getattr(part, "external_data", None) for part in _parts(model)):
        raise InputError("its weights lie in other files. Export it as one file.")

    # Some files, SFace's among them, list weights as inputs, which OpenCV would wait for.
    fed = {name for node in graph.node for name in node.input}
    fed -= {name for node in graph.node for name in node.output}
    fed -= {tensor.name for tensor in graph.initializer}
    inputs = [value for value in graph.input if value.name in fed]
    if len(inputs) != 1:
        raise InputError(f"it takes {len(inputs)} inputs, not pictures alone.")
    [pictures] = inputs
    del graph.input[:]
    graph.input.append(pictures)
    layout = _layout(pictures.type.tensor)
    return Graph(model.SerializeToString(), *layout, _scales_pixels(graph, pictures.name))


def _layout(tensor: Any) -> tuple[int, int, bool]:
    shape = [max(0, dimension.value) for dimension in tensor.shape.dim]  # 0: left open
    if tensor.elem_type != _FLOAT32:
        raise InputError("its input is not float32.")
    if len(shape) == 4 and 3 in (shape[1], shape[3]):
        channels_last = shape[1] != 3
        height, width = (
            side or _USUAL_SIDE for side in (shape[1:3] if channels_last else shape[2:])
        )
        if height == width and height in _SIDES and shape[0] <= 256:
            return shape[0] or 1, height, channels_last
    shown = ", ".join(str(length or "any") for length in shape)
    raise InputError(
        f"its input is [{shown}], not up to 256 square RGB pictures of {_SIDES[0]} to "
        f"{_SIDES[-1]} pixels, such as [1, 3, 112, 112]."
    )


def _scales_pixels(graph: Any, pixels: bytes) -> bool:
    """Whether the first sum on the pixels is one like x - 127.5, x / 255 or x * (1 / 128)."""
    constants = {tensor.name: tensor for tensor in graph.initializer}
    for node in graph.node:  # in the order of running
        if node.op_type == b"Constant" and node.output and node.attribute:
            constants[node.output[0]] = node.attribute[0].tensor
        elif pixels in node.input and node.op_type in _RESHAPING and node.output:
            pixels = node.output[0]
        elif pixels in node.input and node.op_type in (b"Add", b"Sub", b"Div", b"Mul"):
            sizes = [_magnitude(constants[name]) for name in node.input if name in constants]
            return any(0 < size < 1 / 50 if node.op_type == b"Mul" else size > 50 for size in sizes)
    return False


def _magnitude(tensor: Any) -> float:
    if tensor.data_type != _FLOAT32:
        return 0
    values = tensor.float_data or np.frombuffer(tensor.raw_data, "<f4", len(tensor.raw_data) // 4)
    return float(np.abs(values).max(initial=0))


def _parts(message: Message) -> Iterator[Message]:
    yield message
    for field, value in message.ListFields():
        if field.message_type:
            for part in value if field.is_repeated else [value]:
                yield from _parts(part)
