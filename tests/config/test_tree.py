import pytest

from ci_eval.config.commit_store import CommitStore
from ci_eval.config.tree import Tree
from ci_eval.config.working_store import WorkingStore
from ci_eval.errors import ConfigError
from tests.support.repos import Repo

FILES = {"eval/p/a.j2": "a", "eval/p/deep/b é.j2": "b", "eval/p/c.txt": "c", "top.txt": "top", ".gitignore": "build/"}


@pytest.fixture(params=["folder", "commit"])
def tree(request, repo, tmp_path):
    (tmp_path / "secret").write_text("secret")
    repo.write(FILES | {".gitattributes": "top.txt export-ignore"})
    links = {"inside": "../top.txt", "folder": "p", "out": "../../secret", "absolute": tmp_path, "loop": "loop"}
    for name, target in links.items():
        (repo.root / "eval" / name).symlink_to(target)
    (repo.root / "eval/p/c.txt").chmod(0o755)
    commit = repo.commit()
    repo.write({"eval/p/build/ignored.j2": ""})
    return (
        Tree.of_folder(repo.root, "eval") if request.param == "folder" else Tree(CommitStore(repo.root, commit), "eval")
    )


def test_paths_are_relative_to_the_config_and_follow_links_inside(tree):
    assert [tree.text(path) for path in ("p/a.j2", "../top.txt", "inside", "folder/./a.j2")] == ["a", "top", "top", "a"]


@pytest.mark.parametrize("path", ["../../secret", "out", "absolute/secret", "/etc/hostname", "loop", "../.git/config"])
def test_no_path_leaves_the_repository(tree, path):
    with pytest.raises(ConfigError, match="leaves the repository"):
        tree.read(path)


def test_a_missing_file_is_named(tree):
    with pytest.raises(ConfigError, match=r"there is no file `eval/p/z.j2`"):
        tree.read("p/z.j2")


@pytest.mark.parametrize(
    ("pattern", "found"),
    [
        ("p/*.j2", ["p/a.j2"]),
        ("p/**/*.j2", ["p/a.j2", "p/deep/b é.j2"]),
        ("p/deep", ["p/deep/b é.j2"]),
        ("p/[!a].*", ["p/c.txt"]),
        ("../*.txt", ["../top.txt"]),
        ("none/*", []),
    ],
)
def test_globs(tree, pattern, found):
    assert tree.glob(pattern) == found


def test_walking_keeps_modes_and_links_and_leaves_out_what_git_ignores(tree):
    files = {file.path: file for file in tree.walk("..")}
    assert not any("ignored" in path or path.startswith(".git/") for path in files)
    assert files["eval/p/c.txt"].executable
    assert (files["eval/inside"].is_link, files["eval/inside"].data) == (True, b"../top.txt")


def test_a_repository_inside_the_checkout_cannot_be_compared(repo):
    Repo(repo.root / "vendored").commit({"a.py": ""})
    repo.commit()
    assert [file.path for file in Tree.of_folder(repo.root).walk("vendored")] == ["a.py"]
    with pytest.raises(ConfigError, match="another repository"):
        list(Tree(WorkingStore(repo.root)).walk("vendored"))
