import io
import os
import tarfile
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ci_eval.config.tree import File
from ci_eval.errors import SetupError
from ci_eval.sources.archive import pack, unpack
from ci_eval.sources.layout import guess_src_path
from ci_eval.sources.snapshot import make_snapshot
from tests.sources.origins import FILES, as_tar, as_zip, parse, write

FORMATS = pytest.mark.parametrize("archive", [as_tar, as_zip])


def snapshot_of(data):
    return make_snapshot(parse(type="local", path="x"), unpack("x", data))


@FORMATS
@pytest.mark.parametrize("path", ["../a", "/a", "docs/../../a", "README/a"])
@pytest.mark.parametrize("top", ["", "top/"])
def test_an_entry_cannot_leave_the_repository(archive, path, top):
    with pytest.raises(SetupError, match=r"leaves the repository|below a link"):
        snapshot_of(archive([*FILES, File(path, b"")], top))


def test_a_hard_link_is_a_copy_of_an_earlier_entry_only():
    def linked_to(target):
        buffer = io.BytesIO()
        with tarfile.open(fileobj=buffer, mode="w") as archive:
            first, link, pipe = map(tarfile.TarInfo, "abc")
            first.size, link.type, link.linkname, pipe.type = 1, tarfile.LNKTYPE, target, tarfile.FIFOTYPE
            for entry in (first, link, pipe):
                archive.addfile(entry, io.BytesIO(b"1"))
        return unpack("x", buffer.getvalue())

    assert linked_to("a") == [File("a", b"1"), File("b", b"1")]
    with pytest.raises(SetupError, match="outside"):
        linked_to("../a")


def test_a_huge_header_is_refused_before_it_is_read():
    with pytest.raises(SetupError, match="not a sound archive"):
        unpack("x", as_tar([File("a" * 2**21, b"")]))


@FORMATS
@given(place=st.integers(0, 2000), noise=st.binary(max_size=4), dropped=st.sampled_from([0, 1, 4, 5000]))
def test_damage_gives_an_error_and_never_a_crash(archive, place, noise, dropped):
    data = archive(FILES)
    place %= len(data)
    with suppress(SetupError):
        assert snapshot_of(data[:place] + noise + data[place + dropped :]).files


PATHS = st.lists(st.sampled_from(["a", "b", "c", "..", "."]), min_size=1, max_size=3).map("/".join)


@given(links=st.dictionaries(st.sampled_from(["a/a", "a/b", "b", "c/c/a"]), PATHS | st.just("/")))
def test_no_link_that_is_kept_leads_outside(tmp_path_factory, links):
    root = tmp_path_factory.mktemp("source").resolve()
    snapshot = snapshot_of(pack([File("f", b""), *(File(at, to.encode(), is_link=True) for at, to in links.items())]))
    write(root, snapshot.files)
    assert all(f"{os.path.realpath(root / file.path)}/".startswith(f"{root}/") for file in snapshot.files)


@pytest.mark.parametrize(
    ("paths", "expected"),
    [
        ("my_lib/__init__.py other/__init__.py", "my_lib"),
        ("core/__init__.py tests/__init__.py", "core"),
        ("src/a/__init__.py src/b/__init__.py", "src"),
        ("src/my_lib/__init__.py src/core/__init__.py", "src"),
        ("my_lib.py test_my_lib.py", "my_lib.py"),
        ("pom.xml src/main/java/A.java src/test/java/B.java", "src/main/java"),
        ("Cargo.toml src/lib.rs bindings/__init__.py", "src"),
        ("package.json lib/a.js", "lib"),
        ("Cargo.toml one/src/lib.rs two/src/lib.rs", ""),
    ],
)
def test_guesses_where_the_code_is(paths, expected):
    assert guess_src_path("acme/My-Lib", paths.split()) == expected
