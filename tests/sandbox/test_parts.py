"""The framing, the host's settings and the restoring of files, each on its own."""

import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ci_eval.sandbox.host_settings import borrow
from ci_eval.sandbox.layout import Layout
from ci_eval.worker.core import channel, trees
from ci_eval.worker.core.frames import Unpacker, pack
from tests.support.repos import write_files


@given(st.lists(st.tuples(st.dictionaries(st.text(), st.text()), st.binary())), st.integers(1, 50))
def test_frames_survive_any_chunking(frames, size):
    stream, unpacker = b"".join(pack(*frame) for frame in frames), Unpacker()
    assert [each for at in range(0, len(stream), size) for each in unpacker.feed(stream[at : at + size])] == frames


def test_oversized_frames_and_messages_are_refused(monkeypatch):
    with pytest.raises(ValueError, match="too large"):
        Unpacker().feed(b"\xff" * 8)
    monkeypatch.setattr(channel, "MAX_MESSAGE_BYTES", 10)
    with pytest.raises(channel.MessageTooLarge):
        channel.encode({"text": "too long"})


def test_only_index_settings_are_borrowed(tmp_path):
    certificate = "-----BEGIN CERTIFICATE-----\nOWN\n-----END CERTIFICATE-----\n"
    write_files(
        tmp_path,
        {
            ".config/pip/pip.conf": "[global]\nindex-url = http://127.0.0.1/a%20b\nuser = true\nfind-links = /wheels",
            ".npmrc": "prefix=/opt\n@own:registry=http://127.0.0.1/",
            ".cargo/config.toml": '[build]\njobs = 1\n[source.own]\nregistry = "sparse+http://me:pw@127.0.0.1/"',
            "ca.pem": f"-----BEGIN PRIVATE KEY-----\nKEY\n-----END PRIVATE KEY-----\n{certificate}",
        },
    )
    environ = {"HOME": str(tmp_path), "SSL_CERT_FILE": f"{tmp_path}/ca.pem", "https_proxy": "p", "GITHUB_TOKEN": "t"}
    layout = Layout("/job", ("/tmp",))
    settings = borrow(environ, layout, (), sees_host=False)
    assert (settings.env["PIP_INDEX_URL"], settings.env["https_proxy"]) == ("http://127.0.0.1/a%20b", "p")
    assert not {"PIP_USER", "PIP_FIND_LINKS", "GITHUB_TOKEN"} & settings.env.keys()
    assert borrow(environ, layout, (), sees_host=True).env["PIP_FIND_LINKS"] == "/wheels"
    assert settings.files[settings.env["NPM_CONFIG_USERCONFIG"]] == b"@own:registry=http://127.0.0.1/\n"
    assert settings.files[settings.env["PIP_CERT"]].startswith(certificate.encode())
    assert list(settings.lasting_files.values()) == [b'source."own".registry = "sparse+http://127.0.0.1/"\n']


def test_a_token_in_the_path_of_a_cargo_mirror_does_not_outlast_set_up(tmp_path):
    write_files(
        tmp_path, {".cargo/config.toml": '[source.own]\nregistry = "sparse+http://127.0.0.1/Xk3Jq9ZpL2mW8vRt/"'}
    )
    settings = borrow({"HOME": str(tmp_path)}, Layout("/job", ("/tmp",)), ("cargo",), sees_host=False)
    assert [b"Xk3J" in b"".join(files.values()) for files in (settings.files, settings.lasting_files)] == [True, False]


def test_removal_goes_to_any_depth_and_follows_no_link(tmp_path, monkeypatch):
    write_files(tmp_path, {"outside/file": "kept", "doomed/file": ""})
    monkeypatch.chdir(tmp_path / "doomed")
    for _ in range(1500):
        os.mkdir("deeper")
        os.chdir("deeper")
    os.symlink(tmp_path / "outside", "link")
    os.chdir(tmp_path)
    trees.remove("doomed")
    trees.remove("doomed")
    assert [str(path.relative_to(tmp_path)) for path in sorted(tmp_path.rglob("*"))] == ["outside", "outside/file"]


@pytest.mark.parametrize(
    ("part", "is_token"),
    [
        ("Xk3pQ9zLm2VbT7aR", True),
        ("qHxTbWkZpLnRvYcD", True),
        ("1a2b3c-4D5e6F7g8H9i0JkLmN", True),
        ("0f8fad5b-d9cb-469f-a165-70867728950e", True),
        ("python-remote-virtual", False),
        ("torch-2.4.0%2Bcu121.html", False),
        ("InternalPackageFeed2", False),
        ("manylinux_2_28_x86_64", False),
    ],
)
def test_a_token_in_an_indexs_path_is_a_credential(part, is_token):
    url, layout = f"http://127.0.0.1/{part}/simple", Layout("/job", ("/tmp",))
    withheld, granted = (borrow({"PIP_INDEX_URL": url}, layout, each, sees_host=False) for each in ((), ["pip"]))
    assert granted.env["PIP_INDEX_URL"] == url
    assert (part in withheld.env["PIP_INDEX_URL"], part in granted.mask(url)) == (not is_token,) * 2
