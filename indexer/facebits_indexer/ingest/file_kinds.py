"""Telling photos from the other things in a folder, without decoding them."""

import os
import re
import stat

PHOTO_SUFFIXES = frozenset(
    [
        *("jpg", "jpeg", "jpe", "jfif", "mpo"),
        *("heic", "heif", "hif", "avif", "webp"),
        *("png", "tif", "tiff", "bmp", "gif", "pbm", "pgm", "ppm", "pnm"),
    ]
)
NO_PHOTO = "not a photo."

_LITTER = frozenset(
    [
        *("thumbs.db", "ehthumbs.db", "desktop.ini", "$recycle.bin", "system volume information"),
        *("@eadir", "#recycle", "#snapshot", "@recycle", "__macosx", "lost+found"),
    ]
)
# These are never opened. Most RAW files start as a TIFF does, and a video's thumbnail is a JPEG.
_OTHER_KINDS = {
    suffix: reason
    for reason, suffixes in {
        "a camera RAW file.": "3fr arw cr2 cr3 crw dcr dng erf iiq kdc mef mos mrw nef nrw orf pef "
        "raf raw rw2 rwl sr2 srf srw x3f",
        "a video.": "3gp avi lrv m2ts m4v mkv mov mp4 mpeg mpg mts thm webm wmv",
        "a download that has not finished.": "crdownload download part partial",
        # Closing a gallery's .mdb file would drop the locks that LMDB holds on it.
        NO_PHOTO: "aae csv dop htm html json jsonl mdb pdf pp3 txt xml xmp zip",
    }.items()
    for suffix in suffixes.split()
}
_SIGNATURE = re.compile(
    rb"\xff\xd8\xff|\x89PNG\r\n|GIF8[79]a|II\*\0|MM\0\*|BM.{4}\0{4}|RIFF.{4}WEBP|P[1-6]\s+[#0-9]"
    rb"|.{4}ftyp(?:hei[cxms]|hev[cx]|m[is]f1|avi[fs])",
    re.DOTALL,
)


def why_litter(name: str) -> str | None:
    """Of a file or a folder."""
    if name[0] == ".":
        return "left by macOS." if name[1] == "_" or name == ".DS_Store" else "hidden."
    return "left by a file manager or a file server." if name.lower() in _LITTER else None


def why_no_photo(file: os.DirEntry[str], suffix: str, folder: int) -> str | None:
    """Of a file in the open `folder` that is not named as a photo."""
    if suffix in _OTHER_KINDS:
        return _OTHER_KINDS[suffix]
    if not stat.S_ISREG(file.stat().st_mode):  # opening a pipe would wait for ever
        return "not an ordinary file."
    descriptor = os.open(file.name, os.O_RDONLY, dir_fd=folder)
    try:
        return None if _SIGNATURE.match(os.read(descriptor, 16)) else NO_PHOTO
    finally:
        os.close(descriptor)
