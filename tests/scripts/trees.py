"""Builds a volume full of awkward entries, and reads any volume back without the scripts' help."""

import os
import stat
from dataclasses import dataclass
from pathlib import Path

NAMES = [
    *("-rf", "--", "two words", " padded ", "new\nline", "ends\n", "\n", "tab\t", "*", "[a]", "{}", "..."),
    *("back\\slash\\n\\c", 'it\'s "$(id)"', "%s", "é", os.fsdecode(b"\xff\x81\x88"), "n" * 255, "end"),
]
MODES = [0o600, 0o444, 0o666, 0o4755, 0o2755, 0o6750, 0o2644, 0o1644]


@dataclass(frozen=True)
class Entry:
    mode: int
    uid: int
    gid: int
    mtime: int
    links: int
    content: bytes | str | None


def put(path: Path, uid: int, gid: int, mode: int = 0o644) -> Path:
    path.write_bytes(os.fsencode(path.name))
    os.chown(path, uid, gid)
    path.chmod(mode)
    return path


def populate(top: Path, owner: int) -> None:
    for name in NAMES:
        (top / name).mkdir()
        put(top / name / name, owner, owner, 0o4750)
        (top / name / "link").symlink_to(f"../{name}")
    deep = top.joinpath(*["d" * 30] * 120)
    deep.mkdir(parents=True)
    (top / "hard").hardlink_to(put(deep / "file", owner, owner, 0o6755))
    (top / "empty").touch()
    (top / "big").write_bytes(b"0123456789abcdef" * 20_000)
    (top / "dangling").symlink_to("/no/such\n//file")
    os.mkfifo(top / "fifo")
    for name in ("read-only", "read-only/inner", "sticky", "setgid", "setgid/plain", "sticky/lost+found"):
        (top / name).mkdir()
    os.mknod(top / "socket", stat.S_IFSOCK | 0o600)
    os.mknod(top / "sticky/socket", stat.S_IFSOCK | 0o600)
    (top / "read-only/inner/hard").hardlink_to(top / "big")
    (top / "read-only/inner/link").symlink_to("../../big")
    for age, path in enumerate([top, *top.rglob("*")]):
        mode = path.lstat().st_mode
        os.lchown(path, owner, owner)
        if not path.is_symlink():
            path.chmod(mode)
        os.utime(path, (0, 1_600_000_000 + age), follow_symlinks=False)
    for mode in MODES:
        put(top / f"mode-{mode:o}", owner, owner, mode)
    for name, mode in {
        "read-only": 0o555,
        "read-only/inner": 0o500,
        "sticky": 0o1777,
        "setgid": 0o2770,
    }.items():
        (top / name).chmod(mode)


def read(top: Path) -> dict[str, Entry]:
    """Every entry by its relative path, with the top directory as '.'."""
    entries = {}
    for path in [top, *top.rglob("*")]:
        info = path.lstat()
        content: bytes | str | None = None
        if stat.S_ISLNK(info.st_mode):
            content = str(path.readlink())
        elif stat.S_ISREG(info.st_mode):
            content = path.read_bytes()
        entries[str(path.relative_to(top))] = Entry(
            info.st_mode, info.st_uid, info.st_gid, int(info.st_mtime), info.st_nlink, content
        )
    return entries
