"""The commands that search, verify, enrol and manage subjects."""

import numpy as np


def test_search_by_file_and_by_stored_face(facebits, people):
    np.save("probe.npy", people[5, 2])
    [answer] = facebits("search staff probe.npy --json -k 3").records
    assert (len(answer["ids"]), set(answer["ids"][:2])) == (3, {"p5/0", "p5/1"})
    [within] = facebits(f"search staff probe.npy --json --radius {answer['distances'][1]}").records
    assert within["ids"] == answer["ids"][:2]
    table = facebits("search staff --stored p5/0 p6/1 -k 1").stdout.splitlines()
    assert [line.split()[::2] for line in table[1:]] == [["p5/0", "p5/1"], ["p6/1", "p6/0"]]
    assert "(none)" in facebits("search staff --stored p5/0 --radius 0").stdout
    [answer] = facebits("identify staff --stored p5/0 --json").records
    assert (answer["subject"], answer["candidates"][0]["id"]) == ("p5", "p5/1")
    assert "'gone'" in facebits("identify staff --stored gone", code=1).stderr


def test_verify_exits_with_0_only_if_every_probe_matches(facebits, people):
    np.save("right.npy", people[5, 2])
    np.save("wrong.npy", people[6, 2])
    assert "yes" in facebits("verify staff p5 right.npy").stdout
    answers = facebits("verify staff --id p5/1 right.npy wrong.npy --json", code=4).records
    assert [(each["match"], each["candidate"]["id"]) for each in answers] == [
        (True, "p5/1"),
        (False, "p5/1"),
    ]
    facebits("verify staff p5 right.npy gone.npy", code=3)
    assert "no subject 'p500'" in facebits("verify staff p500 right.npy", code=1).stderr


def test_enrol_refuses_a_duplicate_and_names_it(facebits, people):
    facebits("create visitors --embedder default --bits 512")
    np.save("face.npy", people[0, 0])
    assert "Enrolled 1 face" in facebits("enrol face.npy visitors --as Ann").stdout
    assert facebits("enrol face.npy visitors --as Ann --json").records[0]["replaced"] == 1
    np.save("face.npy", people[1, 0])
    facebits("enrol face.npy visitors --as Bo")
    refused = facebits("enrol staff.npz visitors --json", code=4)
    pairs = [(each["id"], each["match"]["subject"]) for each in refused.records]
    assert pairs == [("p0/0", "Ann"), ("p0/1", "Ann"), ("p1/0", "Bo"), ("p1/1", "Bo")]
    assert "Bo/face.npy:0" in facebits("enrol face.npy visitors --as Cy", code=4).stdout
    assert facebits("info visitors --json").records[0]["faces"] == 2
    facebits("create visitors", code=1)


def test_subjects_are_listed_renamed_merged_and_removed(facebits, people):
    assert "merge" in facebits("subjects rename staff p0 p1", code=1).stderr
    facebits("subjects rename staff p0 Ann")
    assert "4 faces" in facebits("subjects merge staff p1 p2 --into Ann").stdout
    assert "Skipped p1" in facebits("subjects remove staff p1 p10", code=3).stderr
    listed = facebits("subjects list staff --json").records
    assert listed[:2] == [{"subject": "Ann", "faces": 6}, {"subject": "p11", "faces": 2}]
    assert len(facebits("subjects list staff").stdout.splitlines()) == 1 + len(listed) == 98
