import numpy as np

from tests.people import Crowd


def test_name_merge_and_split(facebits):
    photos = Crowd().photos(np.array([0, 0, 0, 1, 1, 2, 0]))
    np.savez("album.npz", embeddings=photos[:6], ids=["a0", "a1", "a2", "b0", "b1", "c0"])
    np.savez("probe.npz", embeddings=photos[6:])
    facebits("index album.npz album --embedder default")
    assert "6 faces in no cluster yet" in facebits("clusters list album").stderr
    facebits("cluster album")
    assert "Gave 3 faces the subject Ada" in facebits("clusters name album 0 Ada").stdout
    assert facebits("identify album probe.npz --json").records[0]["subject"] == "Ada"
    facebits("clusters merge album 2 --into 1")
    assert "new cluster 3" in facebits("clusters split album a2").stdout
    facebits("cluster album")

    listed = facebits("clusters list album --json").records
    rows = [(each["cluster"], each["size"], each["name"]) for each in listed]
    assert rows == [(1, 3, None), (0, 2, "Ada"), (3, 1, None)]
    assert facebits("clusters list album 1 --json").records[0]["id"] == "c0"  # the least sure
    assert "Ada" in facebits("clusters list album 0 3").stdout
    facebits("clusters name album 0 --clear")
    assert "Ada" not in facebits("clusters list album").stdout
    assert "no cluster 7" in facebits("clusters list album 7", code=1).stderr
    assert "SUBJECT or --clear" in facebits("clusters name album 0", code=2).stderr
