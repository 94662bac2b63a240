import struct

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from facebits_core import limits
from facebits_core.errors import InputError, StateError
from facebits_core.results import (
    Box,
    Candidate,
    GalleryInfo,
    GroupPhoto,
    Identification,
    IndexInfo,
    Matches,
    Neighbours,
    TurnedAway,
)
from facebits_proto import answers, pb, verdicts
from facebits_proto.addresses import Address
from facebits_proto.arrays import pack, unpack
from facebits_proto.parts import cut_into_calls, join

LIMIT = 3000
NAMES = st.text("aß語😀", min_size=1, max_size=100)
SCORES = st.floats(-1, 1)
CANDIDATES = st.builds(Candidate, NAMES, NAMES, st.integers(0, 16_384), SCORES, SCORES)


@pytest.fixture(autouse=True, scope="module")
def small_messages():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(limits, "MAX_MESSAGE_BYTES", LIMIT)
        yield


def delivered(parts):
    parts = list(parts)
    assert all(part.ByteSize() <= LIMIT for part in parts)
    return join(iter(parts))


def test_an_array_is_little_endian_and_row_major_whatever_its_layout():
    packed = pb.Array()
    pack(np.array([[1, 2], [3, 4], [5, 6]], ">f4").T, packed)
    assert packed == pb.Array(shape=[2, 3], data=struct.pack("<6f", 1, 3, 5, 2, 4, 6))
    assert unpack(packed, np.float32, 2, "embeddings").tolist() == [[1, 3, 5], [2, 4, 6]]


@pytest.mark.parametrize(
    ("shape", "size", "axes"),
    [
        ([], 0, 2),
        ([4], 4, 2),
        ([2, 2], 3, 2),
        ([2, 2], 5, 2),
        ([2**32 - 1, 0], 0, 2),
        ([2**16, 2**16], 0, 2),
        ([0, 2**32 - 1, 2**32 - 1], 0, 3),
    ],
)
def test_a_shape_that_does_not_match_its_data_is_refused(shape, size, axes):
    with pytest.raises(InputError, match="of codes"):
        unpack(pb.Array(shape=shape, data=bytes(size)), np.uint8, axes, "codes")


@given(st.lists(st.integers(1, 2500), min_size=1))
def test_runs_cover_every_row_once_and_are_as_long_as_fits(sizes):
    budget = LIMIT - 1024
    runs = [sizes[run] for run in cut_into_calls(np.array(sizes))]
    assert [size for run in runs for size in run] == sizes
    assert all(sum(run) <= budget or len(run) == 1 for run in runs)
    assert all(sum(runs[i - 1]) + runs[i][0] > budget for i in range(1, len(runs)))


@given(st.lists(st.tuples(st.none() | NAMES, st.lists(CANDIDATES))), st.integers(-1, 99))
def test_an_identification_survives_being_cut_into_parts(probes, radius):
    subjects, candidates = [probe[0] for probe in probes], [probe[1] for probe in probes]
    result = Identification(subjects, candidates, 0.25, radius, True, "exact")
    assert verdicts.read_identification(delivered(verdicts.write_identification(result))) == result
    boxes, poor = [Box(1, 2, 3, 4)] * len(probes), [TurnedAway(Box(0, 0, 9, 9), "blurred")]
    photo = GroupPhoto.of(result, boxes, poor, bytes(range(250)) * 30)
    assert verdicts.read_group(delivered(verdicts.write_group(photo))) == photo


@given(st.lists(st.lists(NAMES)))
def test_matches_survive_being_cut_into_parts(ids):
    distances = [[len(id) for id in row] for row in ids]
    sent = Matches(ids, [np.array(row, np.int32) for row in distances])
    found = answers.read_matches(delivered(answers.write_matches(sent)))
    assert found.ids == ids
    assert [row.tolist() for row in found.distances] == distances


def test_a_split_search_of_a_gallery_that_grew_meanwhile_is_an_error():
    before = answers.write_neighbours(Neighbours([["a"]], np.array([[1]], np.int32)))
    after = answers.write_neighbours(Neighbours([["a", "b"]], np.array([[1, 2]], np.int32)))
    with pytest.raises(StateError, match="Search again"):
        answers.read_neighbours(delivered([*before, *after]))


@pytest.mark.parametrize(("model", "fingerprint"), [(None, None), ("sface", "00ff")])
def test_info_keeps_every_field(model, fingerprint):
    index = IndexInfo("ivf", 9, 0.99, 0.993, 64)
    info = GalleryInfo(
        9, 8, 7, 1024, 128, model, True, fingerprint, fingerprint, 1, 2**40, (index,)
    )
    assert answers.read_info(answers.write_info(info)) == info


@pytest.mark.parametrize(
    ("text", "loopback"),
    [
        ("127.0.0.1:1", True),
        ("127.8.0.1:0", True),
        ("localhost:65535", True),
        ("[::1]:1", True),
        ("0.0.0.0:1", False),
        ("[::]:1", False),
        ("127.0.0.1.example.org:1", False),
        ("localhost.example.org:1", False),
    ],
)
def test_addresses(text, loopback):
    address = Address.parse(text)
    assert (str(address), address.is_loopback) == (text, loopback)


@pytest.mark.parametrize("text", ["", "host", ":1", "::1:1", "h:65536", "http://h:1", "h:1\n", 1])
def test_what_is_no_address_is_refused(text):
    with pytest.raises(InputError, match="HOST:PORT"):
        Address.parse(text)
