"""The vectors were computed from docs/security.md with the openssl command, sort and Perl."""

from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from facebits_core.errors import ExistsError, InputError, StorageError
from facebits_core.keys import Key, KeyChange, KeyLabel, Protected
from facebits_core.shuffles import BlockShuffle
from facebits_indexer.shuffling import shuffled
from tests.oracle import hamming
from tests.serving import random_codes

KEY, OTHER_KEY = Key(bytes(range(32))), Key(b"o" * 32)
COUNTING_PROTECTED = [  # the codes 00 01 02 ... of 64 and of 1024 bits
    "5eccdccc3478b8cf",
    "76ce5aafe1bac1995892c07ae5eb930d9a5c41ab2325c4282815c7846a0f9fe7"
    "b6feb07eb1741c1e81937b9a0e49e2e26c2163ff6a8af3a95e977c6e8bd93a87"
    "3ed4ed192eb9a3c18b375961cae7fec32f6202bbc3ffb7c042047f141f29425a"
    "fb1e11f6a0fbcec2ab21448f4b43dd7be35c2a16fcd50730e6c4fcaa4e762086",
]


@pytest.mark.parametrize("expected", COUNTING_PROTECTED, ids=["64", "1024"])
def test_the_scheme_is_pinned(expected):
    assert KEY.fingerprint == "a077977ec9edf5c5"
    assert KEY.protect(np.arange(len(expected) // 2, dtype=np.uint8)).tobytes().hex() == expected


def test_the_password_derivation_is_pinned_however_an_accent_is_typed():
    key = Key.from_password("cafe\N{COMBINING ACUTE ACCENT} horse", "pepper")
    assert key.secret.hex() == "6d5cd12782f02b6fdf4793c73a1e3859ce75a1763714f11670438ffab3ead42c"
    assert key.label == KeyLabel(key.fingerprint, "pepper")


@given(st.integers(1, 140), st.sampled_from([0, 1, 20, 21, 64, 300]))
def test_a_key_keeps_distances_and_can_be_undone_or_changed(width, count):
    codes = random_codes(count, 8 * width)
    protected = KEY.protect(codes)
    assert (hamming(protected[:3], protected) == hamming(codes[:3], codes)).all()
    assert (KEY.unprotect(protected) == codes).all()
    assert (shuffled(codes, KEY.shuffle(8 * width)) == protected).all()
    change = KeyChange.between(KEY, OTHER_KEY, 8 * width)
    assert (change.shuffle.apply(protected) == OTHER_KEY.protect(codes)).all()


def test_under_two_keys_a_code_shows_neither_its_likeness_nor_its_weight():
    heavy = random_codes(200) | random_codes(200, seed=1)
    first, second = KEY.protect(heavy), OTHER_KEY.protect(heavy)
    assert abs(np.bitwise_count(first ^ second).sum(axis=1).mean() - 512) < 20
    assert abs(np.bitwise_count(first).sum(axis=1).mean() - 512) < 30


def test_a_key_file_is_private_never_overwritten_and_survives_an_editor(tmp_path):
    path = tmp_path / "people.key"
    KEY.save(path)
    assert path.stat().st_mode & 0o077 == 0
    with pytest.raises(ExistsError):
        OTHER_KEY.save(path)
    path.write_text(path.read_text().upper(), "utf-8-sig", newline="\r\n")
    assert Key.load(path).secret == KEY.secret
    with pytest.raises(StorageError):
        KEY.save(tmp_path / "gone" / "people.key")


@pytest.mark.parametrize("content", [b"", b"abcd", b"my password", b"\xff" * 32, b"ab" * 9999])
def test_what_is_no_key_file_is_refused_without_being_quoted(tmp_path, monkeypatch, content):
    monkeypatch.chdir(tmp_path)
    Path("k").write_bytes(content)
    with pytest.raises(InputError, match=r"^k is no key file, which holds 64 hexadecimal digits.$"):
        Key.load("k")


def test_keys_differ_and_do_not_show_their_secret():
    key = Key.generate()
    assert key.secret != Key.generate().secret
    assert repr(key) == f"<Key {key.fingerprint}>"


@pytest.mark.parametrize(
    "call",
    [
        lambda: Key(b"short"),
        lambda: Key.from_password("", "salt"),
        lambda: Key.from_password("password", ""),
        lambda: Key.load("gone.key"),
        lambda: KeyLabel("password"),
        lambda: KEY.protect(np.zeros((1, 128))),
        lambda: Protected.of(random_codes(1), "password"),
        lambda: KeyChange.between(KEY, OTHER_KEY, 100),
        lambda: BlockShuffle([0, 2]),
        lambda: BlockShuffle([0, 1], block=0),
        lambda: BlockShuffle([0, 1], block=3).protect(random_codes(1, 8)),
    ],
)
def test_bad_arguments(call):
    with pytest.raises(InputError):
        call()


@given(st.integers(1, 20), st.integers(1, 30), st.randoms())
def test_the_block_shuffle_is_the_papers(width, block, random):
    code = random_codes(1, 8 * width)
    bits = np.unpackbits(code).tolist()
    blocks = [bits[start : start + block] for start in range(0, len(bits), block)]
    key = [random.randint(0, 1) for _ in blocks]
    pairs = list(zip(blocks, key, strict=True))
    expected = [bit for part in (1, 0) for some, flag in pairs if flag == part for bit in some]
    shuffle = BlockShuffle(key, block)
    assert np.unpackbits(shuffle.protect(code)).tolist() == expected
    assert (shuffle.unprotect(shuffle.protect(code)) == code).all()


def test_the_block_shuffle_of_a_key_is_pinned():
    code, key_bits = random_codes(1, 64), [1, 0, 1, 1, 1, 1, 0, 0, 0, 0]  # the start of bc2a
    assert (KEY.block_shuffle(64, 7).protect(code) == BlockShuffle(key_bits, 7).protect(code)).all()
