"""Parsing ONNX files."""

from functools import cache
from typing import Any

from google.protobuf import descriptor_pb2, message_factory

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
        ("name", 1, "bytes"),
        ("f", 2, "float"),
        ("i", 3, "int64"),
        ("tensor", 5, "Tensor"),
        ("graph", 6, "Graph"),
        ("ints", 8, ["int64"]),
        ("tensors", 10, ["Tensor"]),
        ("graphs", 11, ["Graph"]),
        ("sparse", 22, "Sparse"),
        ("sparses", 23, ["Sparse"]),
    ],
    "Sparse": [("values", 1, "Tensor"), ("indices", 2, "Tensor")],
    "Tensor": [
        ("dims", 1, ["int64"]),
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


def parse_model(content: bytes) -> Any:
    return _model_class().FromString(content)


@cache
def _model_class() -> Any:
    field_type = descriptor_pb2.FieldDescriptorProto
    schema = descriptor_pb2.FileDescriptorProto(name="onnx_subset.proto")
    for message, fields in _SCHEMA.items():
        described = schema.message_type.add(name=message)
        for name, number, kind in fields:
            field = described.field.add(name=name, number=number)
            if isinstance(kind, list):
                field.label, [kind] = field_type.LABEL_REPEATED, kind
            if kind in _SCHEMA:
                field.type_name = kind
            else:
                field.type = field_type.Type.Value(f"TYPE_{kind.upper()}")
    return message_factory.GetMessages([schema])["Model"]
