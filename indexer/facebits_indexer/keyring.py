"""A handle's key: checking it against a gallery, and taking codes under it and out again."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from weakref import WeakKeyDictionary

import numpy as np

from facebits_core.arrays import Codes
from facebits_core.errors import InputError, WrongKeyError
from facebits_core.keys import Key, KeyChange, KeyLabel
from facebits_core.shuffles import Shuffle
from facebits_indexer.generation import Generation
from facebits_indexer.shuffling import shuffled


class Keyring:
    def __init__(self, key: Key | None) -> None:
        # The handle's own, and the one on the other side of its last rotation.
        self._keys = key, key
        # For a handle with no key: where to ask for one, by the gallery's current fingerprint.
        self.look_up: Callable[[str], Key | None] | None = None
        self._found: WeakKeyDictionary[Generation, Key | None] = WeakKeyDictionary()

    @contextmanager
    def changing(self, generation: Generation, new: Key | None) -> Iterator[None]:
        """Hold both keys, so that a rotation fails no call that another thread has under way."""
        old = self._fitting(generation)
        self._keys = old, new
        yield
        self._keys = new, old

    def check(self, generation: Generation) -> None:
        """A handle with no key passes, since much can be done without one."""
        if (key := self._fitting(generation)) is not None:
            check_fingerprint(generation, key.fingerprint)

    def key(self, generation: Generation) -> Key | None:
        """None for a gallery that has none."""
        key = self._fitting(generation)
        check_fingerprint(generation, None if key is None else key.fingerprint)
        return key

    def protect(self, generation: Generation, codes: Codes) -> Codes:
        key = self.key(generation)
        return codes if key is None else shuffled(codes, key.shuffle(8 * codes.shape[1]))

    def unprotect(self, generation: Generation, codes: Codes) -> Codes:
        key = self.key(generation)
        return codes if key is None else shuffled(codes, key.shuffle(8 * codes.shape[1]).inverse)

    def rotation(
        self, generation: Generation, new: Key | KeyChange | None
    ) -> tuple[Shuffle, KeyLabel | None]:
        """What takes the stored codes under the new key, and that key's label."""
        bits = generation.store.settings.bits
        if isinstance(new, KeyChange):
            check_fingerprint(generation, new.old_fingerprint)
            order, mask = new.shuffle.order, new.shuffle.mask
            if mask.shape != (bits // 8,) or not np.array_equal(np.sort(order), np.arange(bits)):
                raise InputError(
                    f'The key change is no shuffle of the {bits:,} bits of gallery "'
                    f'{generation.name}". Make it with KeyChange.between(old, new, {bits}).'
                )
            return new.shuffle, new.new
        still = Shuffle(np.arange(bits), np.zeros(bits // 8, np.uint8))
        before, after = (key.shuffle(bits) if key else still for key in (self.key(generation), new))
        return before.inverse.then(after), None if new is None else new.label

    def _fitting(self, generation: Generation) -> Key | None:
        own, other = self._keys
        wanted = generation.store.settings.key_fingerprint
        key = other if (other and other.fingerprint) == wanted else own
        if key or not wanted or not self.look_up:
            return key
        if (key := self.look_up(wanted)) or generation.store.folder.exists():
            self._found[generation] = key
            return key
        return self._found.get(generation)  # rotated away, under a call that began before


def check_fingerprint(generation: Generation, given: str | None) -> None:
    own = generation.store.settings.key_fingerprint
    if given == own:
        return
    if given is None:
        raise WrongKeyError(f'Gallery "{generation.name}" needs its key for this ({own}).')
    has = "has no key" if own is None else f"has the key {own}"
    raise WrongKeyError(f'Gallery "{generation.name}" {has}, but the key {given} was given.')
