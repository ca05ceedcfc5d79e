"""Importing this corrects the moto of the same process."""

from moto.s3.models import S3Backend

_list_versions = S3Backend.list_object_versions


def _after_any_text(self, bucket_name, *, key_marker=None, version_id_marker=None, **options):
    """Given only a key-marker, moto skips the first version after it. S3 does not."""
    if key_marker and not version_id_marker:
        keys = self.get_bucket(bucket_name).keys
        key_marker = max((key for key in keys if key <= key_marker), default=None)
        version_id_marker = key_marker and keys.getlist(key_marker)[0].version_id
    markers = {"key_marker": key_marker, "version_id_marker": version_id_marker}
    return _list_versions(self, bucket_name, **markers, **options)


S3Backend.list_object_versions = _after_any_text
