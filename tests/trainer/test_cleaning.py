import numpy as np
import pytest

from facebits_core.errors import InputError
from facebits_trainer.cleaning import Reason, clean, dbscan
from facebits_trainer.labelled import Labelled
from tests.people import Crowd


def labelled(owners, labels, model=None, **crowd):
    ids, embeddings = np.arange(len(owners)).astype(str), Crowd(**crowd).photos(np.array(owners))
    return Labelled("faces", ids, np.array(labels, str), embeddings, model)


@pytest.mark.parametrize("seed", range(5))
def test_dbscan_follows_its_definition(seed):
    directions = Crowd(seed, dimensions=3).directions(80)
    near = directions @ directions.T >= 0.96
    core = near.sum(axis=1) >= 3
    reach = np.linalg.matrix_power(near & core & core[:, None], 80)
    clusters = dbscan(directions, 0.96)
    assert len(set(clusters)) > 3
    assert np.array_equal(clusters[core, None] == clusters[core], reach[np.ix_(core, core)])
    for row in np.flatnonzero(~core):
        assert clusters[row] in (clusters[near[row] & core].tolist() or [-1])


@pytest.mark.parametrize("shared", [0, 0.85])
def test_each_dropped_face_has_its_reason(shared):
    right = np.arange(40).repeat(6).tolist()
    planted = [
        *[(100, 0, Reason.OUTLIER)],
        *[(101, 1, Reason.SMALLER_CLUSTER)] * 4,
        *[(102, "pair", Reason.FEW_FACES)] * 2,
        *[(owner, "jumble", Reason.NO_CLUSTER) for owner in (103, 103, 104, 105)],
    ]
    owners, labels, reasons = map(list, zip(*planted, strict=True))
    kept, dropped = clean(labelled(right + owners, right + labels, shared=shared))
    assert np.flatnonzero(kept).tolist() == list(range(240))
    assert dropped == [(str(240 + n), str(labels[n]), reasons[n]) for n in range(len(planted))]


def test_a_label_of_thousands_keeps_its_own_faces():
    owners = [*range(1, 31)] * 3 + [0] * 5000 + [*range(100, 600)]
    kept, _ = clean(labelled(owners, owners[:90] + [0] * 5500))
    assert kept[:5090].all()
    assert kept[5090:].mean() < 0.01


def test_few_labels_need_the_default_face_model():
    owners, labels = [0, 0, 0, 0, 1], ["Ada"] * 5
    assert clean(labelled(owners, labels, "sface"))[0].tolist() == [True] * 4 + [False]
    with pytest.raises(InputError, match="takes 20 labels"):
        clean(labelled(owners, labels))
