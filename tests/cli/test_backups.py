from pathlib import Path


def test_a_damaged_gallery_is_found_and_restored(facebits, people):
    facebits("remove staff p0/0")
    assert facebits("backup staff monday").stdout == "Backed up 199 faces to monday.\n"
    for name in ("staff", "monday"):
        assert facebits(f"check {name}").stdout == f"{name} is sound, and holds 199 faces.\n"

    [data] = Path("staff").glob("*/data.mdb")
    data.write_bytes(data.read_bytes().replace(b"p50/1", b"p51/1"))
    assert "staff is damaged" in facebits("check staff", code=1).stderr
    assert "gallery already" in facebits("restore monday staff", code=1).stderr
    assert facebits("restore monday staff --replace").stdout == "Restored 199 faces to staff.\n"
    facebits("check staff")

    Path("monday").write_bytes(Path("monday").read_bytes()[:-1])
    assert "monday is damaged" in facebits("check monday", code=1).stderr
