"""The weights in YuNet's and SFace's files, which are known by their hashes and so trusted."""

from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from facebits_embedder.onnx_schema import parse_model

Floats: TypeAlias = NDArray[np.float32]

_TYPES = {1: "<f4", 3: "i1", 7: "<i8"}


class Convolution(NamedTuple):
    """With the batch norm and the activation that follow it: `gain * (weights @ x) + bias`."""

    weights: Floats  # [outputs, inputs of each], channels before rows and columns
    gain: Floats
    bias: Floats
    slope: Floats  # below zero: 0 is a ReLU, and 1 no activation
    stride: int = 1
    moments: Floats | None = None  # [2, outputs]: a batch norm's mean and standard deviation

    @classmethod
    def linear(cls, weights: Floats, bias: Floats | None = None, stride: int = 1) -> Self:
        ones = np.ones(len(weights), np.float32)
        bias = 0 * ones if bias is None else bias
        return cls(weights.reshape(len(ones), -1), ones, bias, ones, stride)

    def normalised(self, statistics: list[Floats], epsilon: float) -> Self:
        scale, shift, mean, variance = statistics
        gain = scale / np.sqrt(variance + epsilon)
        moments = np.array([shift, abs(gain) * np.sqrt(variance)])
        return self._replace(gain=gain, bias=(self.bias - mean) * gain + shift, moments=moments)


def read_convolutions(content: bytes) -> list[Convolution]:
    """In the order of running. A dense layer counts as one, and so does a batch norm on its own."""
    graph = parse_model(content).graph
    known = {tensor.name: _array(tensor) for tensor in graph.initializer}
    layers: list[Convolution] = []
    for node in graph.node:
        inputs = [known[name] for name in node.input if name in known]
        attributes = {attribute.name: attribute for attribute in node.attribute}
        match node.op_type:
            case b"DequantizeLinear":
                known[node.output[0]] = _dequantised(inputs, attributes[b"block_size"].i)
            case b"Reshape" if node.input[0] in known:
                known[node.output[0]] = inputs[0].reshape(inputs[1])
            case b"Conv" | b"Gemm":
                stride = attributes[b"strides"].ints[0] if b"strides" in attributes else 1
                layers.append(Convolution.linear(inputs[0], next(iter(inputs[1:]), None), stride))
            case b"BatchNormalization":
                if layers[-1].moments is not None:
                    centre_tap = np.eye(9, dtype=np.float32)[4]
                    layers.append(Convolution.linear(np.tile(centre_tap, (len(inputs[0]), 1))))
                layers[-1] = layers[-1].normalised(inputs, attributes[b"epsilon"].f)
            case b"Relu" | b"PRelu":
                slope = inputs[0].ravel() if inputs else np.zeros_like(layers[-1].bias)
                layers[-1] = layers[-1]._replace(slope=slope)
    return layers


def _array(tensor: Any) -> NDArray[Any]:
    kind = _TYPES[tensor.data_type]
    raw = tensor.raw_data
    values = np.frombuffer(raw, kind) if raw else np.array(tensor.float_data, kind)
    return values.reshape(tuple(tensor.dims))


def _dequantised(inputs: list[NDArray[Any]], block: int) -> Floats:
    """Blocks run along the last axis."""
    whole, scale, zero = inputs
    values = whole.reshape(-1, block).astype(np.float32)
    values -= zero.reshape(-1, 1)
    values *= scale.reshape(-1, 1)
    return values.reshape(whole.shape)
