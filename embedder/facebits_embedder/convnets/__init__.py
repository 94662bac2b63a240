"""The layers that YuNet and SFace are made of, as Numba kernels. docs/photos.md says why."""
