"""The checks' bulk shortcuts against their plain forms. Messages are tested in tests/scenarios."""

import json
from pathlib import Path
from types import MappingProxyType

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from facebits_core import inputs, limits
from facebits_core.errors import InputError, LimitError
from facebits_core.filters import Filter

TEXT = st.text('a語"\\},{\0\n', max_size=6)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | TEXT,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXT, inner, max_size=3),
    max_leaves=5,
)


@given(st.lists(st.none() | st.dictionaries(TEXT, VALUES, max_size=3), max_size=5))
@example([{"a": "},{"}, None, {"b": [{}, {}]}])
@example([{}, MappingProxyType({"a": 1})])
def test_metadata_comes_back_from_its_json(metadata):
    texts = inputs.as_metadata(metadata, len(metadata))
    assert [json.loads(text) if text else None for text in texts] == metadata


@pytest.mark.parametrize(
    "bad", [{1: "a"}, {"a": float("inf")}, {"a": {1}}, {"a": "\udce9"}, ["a"], "text"]
)
def test_bad_metadata_is_named_by_its_place(bad):
    with pytest.raises(InputError, match=r"metadata\[2\]"):
        inputs.as_metadata([None, {"a": 1}, bad], 3)


def test_limits_count_bytes_and_include_their_own_value():
    full = "é" * (limits.MAX_NAME_BYTES // 2)
    assert inputs.as_names(["a", full], "ids") == ["a", full]
    with pytest.raises(LimitError, match=r"ids\[1\]"):
        inputs.as_names(["a", full + "x"], "ids")
    full = "é" * ((limits.MAX_METADATA_BYTES - len('{"a":""}')) // 2)
    assert len(inputs.as_metadata([{}, {"a": full}], 2)[1].encode()) == limits.MAX_METADATA_BYTES
    with pytest.raises(LimitError, match=r"metadata\[1\]"):
        inputs.as_metadata([{}, {"a": full + "x"}], 2)


@pytest.mark.parametrize("bad", ["", "a\0b", "\udce9", 7, None, b"a"])
def test_a_bad_name_is_named_by_its_place(bad):
    with pytest.raises(InputError, match=r"ids\[1\]"):
        inputs.as_names(["a", bad, "c"], "ids")


def test_one_item_is_a_batch_of_one():
    pixels = np.zeros((3, 3, 3), np.uint8)
    for photo in ("a.jpg", Path("a.jpg"), b"bytes", pixels):
        assert len(inputs.as_photos(photo)) == 1
    assert len(inputs.as_photos(np.stack([pixels, pixels]))) == 2
    assert inputs.as_embeddings([1.0, 2.0]).shape == (1, 2)
    assert inputs.as_names("ann", "ids") == ["ann"]


def test_filters_that_admit_the_same_faces_are_one_cache_key_and_keep_no_reference():
    ids, metadata = ["a"], {"site": ["north"]}
    among = Filter(ids=ids, metadata=metadata)
    ids.append("b")
    metadata["site"].append("south")
    assert {among} == {Filter(ids="a", metadata={"site": ["north"]})}
    assert among.metadata == {"site": ["north"]}
    assert Filter(ids=[]) != Filter()


@pytest.mark.parametrize("bad", [{"ids": [1]}, {"subjects": 3}, {"metadata": ["site"]}])
def test_a_bad_filter_is_refused_when_it_is_made(bad):
    with pytest.raises(InputError, match=next(iter(bad))):
        Filter(**bad)
