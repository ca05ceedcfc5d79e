"""Listing what a bucket keeps. Recovering it is tested with the command."""

from xml.etree.ElementTree import fromstring

from etcd_bootstrap.stores.s3 import S3Store
from pulumi_etcd.store.versions import versions_of

PAGES = 2500


def test_as_many_pages_as_a_busy_week_leaves_are_listed_to_their_end(monkeypatch):
    def listing(store, action, query, root):
        number = int(query.get("key-marker", 0)) + 1
        both = f"<Key>log/{number}</Key><LastModified>2026-01-01T00:00:00Z</LastModified>"
        return fromstring(
            f"<{root}><IsTruncated>{str(number < PAGES).lower()}</IsTruncated>"
            f"<NextKeyMarker>{number}</NextKeyMarker><NextVersionIdMarker>v</NextVersionIdMarker>"
            f"<DeleteMarker>{both}<VersionId>marker</VersionId></DeleteMarker>"
            f"<Version>{both}<VersionId>v</VersionId><IsLatest>false</IsLatest>"
            f"<Size>1</Size><ETag>e</ETag></Version></{root}>"
        )

    monkeypatch.setattr(S3Store, "listing", listing)
    found = versions_of(S3Store("s3://bucket", lambda: None)).histories("log/")
    assert len(found) == PAGES
    assert all(one.markers == ["marker"] and one.versions[0].ended for one in found)
