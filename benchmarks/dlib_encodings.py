"""How near the dlib model's embeddings come to those of the face_recognition package.

    python benchmarks/dlib_encodings.py PHOTOS [--sample N]

PHOTOS holds PERSON/PHOTO.jpg. Photos in which that package finds several faces, or none, are
left out. It must be installed.
"""

from pathlib import Path

import click
import face_recognition
import numpy as np

from facebits_embedder.face_models import embed_photos, load_face_model


@click.command()
@click.argument("photos", type=click.Path(exists=True, path_type=Path))
@click.option("--sample", default=150)
def main(photos, sample):
    paths = np.random.default_rng(0).permutation(sorted(photos.glob("*/*.jpg")))[:sample]
    distances = []
    found = embed_photos(load_face_model("dlib"), paths, 1, all_faces=False)
    for path, ours in zip(paths, found, strict=True):
        theirs = face_recognition.face_encodings(face_recognition.load_image_file(path))
        if len(theirs) == 1 and ours.boxes:
            distances.append(np.linalg.norm(ours.embeddings[0] - theirs[0]))
    median, high, most = np.quantile(distances, [0.5, 0.95, 1])
    print(f"{len(distances)} photos: median {median:.3f}, 95% within {high:.3f}, most {most:.3f}")


if __name__ == "__main__":
    main()
