import random

import pytest
from grpc import StatusCode

from facebits import Gallery
from facebits_proto import pb
from facebits_proto.parts import join
from facebits_server import pages
from tests.serving import failure_of, random_codes

PEOPLE = {"name": "people"}
NAMES = [f"{letter}{number}" for number in range(10) for letter in "zé😀A"]


def paged(ask, request, column, between=lambda: None):
    listed = []
    while True:
        page = ask(request)
        listed.append(getattr(page, column)[:])
        if not page.next_page_token:
            return listed
        request.page_token = page.next_page_token
        between()


@pytest.mark.parametrize("column", ["ids", "subjects"])
def test_what_stays_is_listed_once_whatever_is_written_meanwhile(stub, people, column):
    people.add(NAMES, codes=random_codes(40))
    staying, passing, draw = NAMES[::2], NAMES[1::2], random.Random(0)

    def write():
        people.remove(gone := passing.pop())
        people.add([draw.choice(staying), f"{gone}+"], codes=random_codes(2))
        if len(passing) % 3 == 0:
            people.purge()

    name = f"List{column.capitalize()}"
    request = getattr(pb, f"{name}Request")(gallery=PEOPLE, page_size=7)
    found = paged(lambda each: join(getattr(stub, name)(each)), request, column, write)
    listed = [name for page in found for name in page]
    assert {len(page) for page in found[:-1]} == {7}
    assert listed == sorted(set(listed))
    assert set(listed) >= {*staying, *passing}


def test_pages_keep_to_the_filter_and_sort_the_gallery_once(stub, people, monkeypatch):
    people.add(NAMES, codes=random_codes(40), subjects=["Ann", "Bo"] * 20)
    listings, ids = [], Gallery.ids
    monkeypatch.setattr(Gallery, "ids", lambda *a, **k: listings.append(1) or ids(*a, **k))
    among = {"subjects": {"names": ["Ann"]}}
    request = pb.ListIdsRequest(gallery=PEOPLE, page_size=10, among=among)
    found = paged(lambda each: join(stub.ListIds(each)), request, "ids")
    assert found == [sorted(NAMES[::2])[:10], sorted(NAMES[::2])[10:]]
    assert len(listings) == 1


def test_galleries_and_jobs_come_in_pages_which_the_client_joins(stub, client, monkeypatch):
    monkeypatch.setattr(pages, "MOST_A_MESSAGE", 2)
    jobs = [client.create_gallery(name, bits=128).start_check().id for name in "cab"]
    request = pb.ListGalleriesRequest(page_size=100)
    assert paged(stub.ListGalleries, request, "names") == [["a", "b"], ["c"]]
    assert len(paged(stub.ListJobs, pb.ListJobsRequest(page_size=1), "jobs")) == 3
    assert client.galleries() == ["a", "b", "c"]
    assert [job.id for job in client.jobs()] == jobs


@pytest.mark.parametrize("token", ["not a token", "é", "_w=="])
def test_a_token_that_no_page_gave_is_refused(stub, token):
    failure = failure_of(lambda: stub.ListGalleries(pb.ListGalleriesRequest(page_token=token)))
    assert failure.code() == StatusCode.INVALID_ARGUMENT
