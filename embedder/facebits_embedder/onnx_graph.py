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
