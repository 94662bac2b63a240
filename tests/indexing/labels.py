from tests.photos import collins, file_bytes, hopper


def portraits():
    return [file_bytes(collins()), file_bytes(hopper())]


def subjects_of(gallery):
    return {face.id: face.subject for face in gallery.faces(gallery.ids())}


def counts_of(done):
    names = "new", "replaced", "removed", "relabelled", "unchanged"
    return {name: getattr(done, name) for name in names if getattr(done, name)}


def reasons_of(remarks):
    return {remark.item.rpartition("/")[2]: remark.reason for remark in remarks}


def annotate(gallery, id_, subject=None, **metadata):
    """What a user does by adding a stored face again."""
    [face] = gallery.faces(id_)
    gallery.add(
        id_,
        codes=gallery.codes(id_),
        subjects=[subject or face.subject],
        metadata=face.metadata | metadata,
        origins=face.origin,
    )
