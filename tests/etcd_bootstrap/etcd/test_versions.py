from dataclasses import replace

import pytest

from etcd_bootstrap.etcd import checksums, versions


def test_versions_are_read_as_people_type_them_and_sort_by_number():
    assert str(versions.parse(" v3.5.30 ")) == "3.5.30"
    assert versions.parse("3.5.9") < versions.parse("3.5.30") < versions.parse("3.6.0")


@pytest.mark.parametrize("text", ["3.4.22", "3.5.6", str(versions.DEFAULT), "3.6.0", "3.7.1"])
def test_every_supported_minor_can_be_chosen(text):
    assert str(versions.check(text)) == text


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("3.5", "three numbers, such as 3.5.37"),
        ("latest", "three numbers"),
        ("3.6.0-rc.1", "three numbers"),
        ("3.5.2", "unsafe.*Use 3.5.37"),
        ("3.4.21", "unsafe.*Use 3.4.45"),
        ("3.5.99", "unknown.*checksum"),
        ("3.3.27", "not supported: choose from 3.4.22 to 3.4.45"),
        ("2.3.8", "not supported"),
    ],
)
def test_a_refusal_names_the_fix(text, words):
    with pytest.raises(ValueError, match=words):
        versions.check(text)


def test_a_checksum_admits_a_newer_patch_and_never_an_unsafe_one():
    assert versions.check("3.5.99", ["etcd-v3.5.99-linux-amd64.tar.gz"]).patch == 99
    with pytest.raises(ValueError, match="unsafe"):
        versions.check("3.5.2", ["etcd-v3.5.2-linux-amd64.tar.gz"])


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("3.5.30", "3.5.16"),
        ("3.4.23", "3.5.30"),
        ("3.5.32", "3.6.0"),
        ("3.6.11", "3.7.1"),
        ("3.6.0", "3.5.32"),
        ("3.7.2", "3.6.14"),
    ],
)
def test_patches_and_prepared_single_steps_are_allowed(old, new):
    assert versions.step_error(old, new) == ""


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("3.4.37", "3.6.5", "one minor version at a time. Set version to 3.5.32 or a later 3.5"),
        ("3.5.30", "3.6.5", "Set version to 3.5.32"),
        ("3.5.30", "3.7.1", "3.5.32 or a later 3.5, then 3.6.11"),
        ("3.5.33", "3.7.1", "Set version to 3.6.11"),
        ("3.5.30", "3.4.45", "cannot go back"),
        ("3.7.1", "3.6.14", "only 3.7.2 and later can go back"),
        ("3.7.5", "3.5.33", "one minor version at a time. Set version to 3.6.18 first"),
        ("3.6.14", "3.5.30", "only 3.5.32 and later can take over"),
        ("2.3.8", "3.4.23", "store data differently"),
    ],
)
def test_any_other_step_is_refused_with_the_path(old, new, words):
    assert words in versions.step_error(old, new)


@pytest.mark.parametrize(
    ("ability", "has", "lacks"),
    [
        (versions.can_bump, "3.4.27 3.5.10 3.6.0", "3.4.26 3.5.9"),
        (versions.safe_online_defrag, "3.4.38 3.5.23 3.6.5 3.7.0", "3.4.37 3.5.22 3.6.4"),
        (versions.has_v2, "3.4.23 3.5.33", "3.6.0 3.7.1"),
    ],
)
def test_abilities_begin_and_end_at_their_releases(ability, has, lacks):
    assert all(map(ability, has.split()))
    assert not any(map(ability, lacks.split()))


def test_the_v2_api_must_be_off_before_the_step_to_3_6():
    assert "turn v2_api off" in versions.step_error("3.5.33", "3.6.14", serves_v2=True)
    assert not versions.step_error("3.4.23", "3.5.33", serves_v2=True)


def test_the_best_for_a_new_cluster_is_the_newest_that_is_supported_and_not_3_4():
    assert versions.best(["3.5.33", "3.7.1", "3.7.99", "3.8.0", "nightly"]) == "3.7.1"
    assert versions.best(["3.4.45"]) == ""


@pytest.mark.parametrize("release", checksums.newest_listed())
@pytest.mark.parametrize("processor", ["amd64", "arm64"])
def test_the_table_knows_its_newest_release_of_each_series(release, processor):
    first = versions.parse(release)
    later = [replace(first, patch=patch) for patch in range(first.patch, 100)]
    assert [v for v in later if checksums.of(f"etcd-v{v}-linux-{processor}.tar.gz")] == [first]
