"""Calls each interposed libc function inside and outside the view, and prints their names."""

import ctypes
import errno
import os
import socket
import stat
import struct
from ctypes import byref, c_char_p, c_long, c_void_p

FOLDER = b"/sys/devices/virtual/infiniband/weft0/ports"
FILE = b"/sys/devices/virtual/infiniband/weft0/node_type"
REAL_FOLDER = os.getcwdb() + b"/real"
REAL_FILE = os.getcwdb() + b"/node_type"
CONTENT = b"1: CA\n"
AT_FDCWD = -100
STATX_BASIC_STATS = 0x7FF
UNTOUCHED = 12345

libc = ctypes.CDLL(None, use_errno=True)
buffer = ctypes.create_string_buffer(4096)
called = set()


def call(name, *arguments, pointer=False):
    called.add(name)
    function = libc[name]
    function.restype = c_void_p if pointer else ctypes.c_int
    ctypes.set_errno(UNTOUCHED)
    result = function(*arguments)
    return c_void_p(result) if pointer else result


def name_in(record):
    return ctypes.string_at(record.value + 19)  # the offset of d_name


def check_opening(path, folder, name):
    for variant in ("open", "open64", "__open_2", "__open64_2"):
        descriptor = call(variant, path, os.O_RDONLY)
        assert ctypes.get_errno() == UNTOUCHED and os.read(descriptor, 99) == CONTENT, variant
    for variant in ("openat", "openat64", "__openat_2", "__openat64_2"):
        descriptor = call(variant, folder, name, os.O_CLOEXEC)
        assert os.read(descriptor, 99) == CONTENT and not os.get_inheritable(descriptor), variant
    for suffix in ("", "64"):
        stream = call(f"fopen{suffix}", path, b"r", pointer=True)
        assert libc.fgetc(stream) == CONTENT[0]
        stream = call(f"freopen{suffix}", path, b"r", stream, pointer=True)
        assert libc.fgetc(stream) == CONTENT[0]


def check_status(path, folder, name):
    expected = os.stat(path)
    assert stat.S_ISREG(expected.st_mode)
    families = {"stat": (path, buffer), "lstat": (path, buffer),
                "fstat": (os.open(path, os.O_RDONLY), buffer), "fstatat": (folder, name, buffer, 0)}
    for family, arguments in families.items():
        old = "__" + family.replace("stat", "xstat")
        versions = {family: (), family + "64": (), old: (1,), old + "64": (1,)}
        for variant, version in versions.items():
            ctypes.memset(buffer, 0, len(buffer))
            assert call(variant, *version, *arguments) == 0, variant
            assert struct.unpack_from("QQ", buffer) == (expected.st_dev, expected.st_ino), variant
    assert call("statx", folder, name, 0, STATX_BASIC_STATS, buffer) == 0
    assert struct.unpack_from("HxxQ", buffer, 28)[0] == expected.st_mode
    for variant in ("access", "eaccess", "euidaccess"):
        assert (call(variant, path, os.R_OK), call(variant, path, os.X_OK)) == (0, -1), variant
    assert call("faccessat", folder, name, os.R_OK, 0) == 0


def check_names(path, folder, name):
    size = c_long(len(buffer))
    for variant, rest in (("realpath", [buffer]), ("realpath", [None]),
                          ("__realpath_chk", [buffer, size]), ("canonicalize_file_name", [])):
        spelling = path.replace(b"/node_type", b"//./node_type")
        assert c_char_p(call(variant, spelling, *rest, pointer=True).value).value == path, variant
    for variant, where in (("readlink", [path]), ("__readlink_chk", [path]),
                           ("readlinkat", [folder, name]), ("__readlinkat_chk", [folder, name])):
        assert call(variant, *where, buffer, size, size) == -1, variant
        assert ctypes.get_errno() == errno.EINVAL, variant
    for prefix in ("", "l"):
        assert call(f"{prefix}getxattr", path, b"user.absent", buffer, size) == -1
        assert ctypes.get_errno() in (errno.ENODATA, errno.EOPNOTSUPP)
        assert call(f"{prefix}listxattr", path, buffer, size) >= 0


def check_listing(path):
    expected = [b".", b"..", b"1"]
    streams = {"": call("opendir", path, pointer=True),
               "64": call("fdopendir", os.open(path, os.O_DIRECTORY), pointer=True)}
    for suffix, stream in streams.items():
        names = [name_in(call(f"readdir{suffix}", stream, pointer=True)) for _ in expected]
        assert sorted(names) == expected
        assert not call(f"readdir{suffix}", stream, pointer=True)
        call("rewinddir", stream)
        start = call("telldir", stream, pointer=True)
        for _ in range(2):
            record = c_void_p()
            assert call(f"readdir{suffix}_r", stream, buffer, byref(record)) == 0
            assert name_in(record) == names[0]
            call("seekdir", stream, start)
        assert os.path.samestat(os.fstat(call("dirfd", stream)), os.stat(path))
        assert call("closedir", stream) == 0

        for variant, where in (("scandir", [path]), ("scandirat", [AT_FDCWD, path])):
            records = ctypes.POINTER(c_void_p)()
            count = call(variant + suffix, *where, byref(records), None, libc.alphasort)
            assert [name_in(c_void_p(record)) for record in records[:count]] == expected


def check_entering(path):
    home = os.open(".", os.O_DIRECTORY)
    for variant, where in (("chdir", path), ("fchdir", os.open(path, os.O_DIRECTORY))):
        assert call(variant, where) == 0 and os.listdir() == ["1"], variant
        for asking, rest in (("getcwd", [buffer, c_long(999)]), ("get_current_dir_name", []),
                             ("__getcwd_chk", [buffer, c_long(999), c_long(len(buffer))])):
            assert c_char_p(call(asking, *rest, pointer=True).value).value == path, asking
        for suffix, start in (("", b""), ("64", path + b"/")):
            assert call("glob" + suffix, start + b"*", 0, None, buffer) == 0
            count, names = struct.unpack_from("QQ", buffer)
            assert (count, c_char_p.from_address(names).value) == (1, start + b"1")
        os.fchdir(home)


def check_netlink():
    """Asks for device 0, which is RDMA_NLDEV_CMD_GET with RDMA_NLDEV_ATTR_DEV_INDEX."""
    request = struct.pack("IHHIIHHI", 24, 5 << 10 | 1, 1, 7, 0, 8, 1, 0)
    size = c_long(len(request))
    with socket.socket(fileno=call("socket", socket.AF_NETLINK, socket.SOCK_RAW, 20)) as netlink:
        for variant, rest in (("send", []), ("sendto", [None, 0])):
            assert call(variant, netlink.fileno(), request, size, 0, *rest) == len(request)
        assert netlink.sendmsg([request[:5], request[5:]], [], 0, (0, 0)) == len(request)
        called.add("sendmsg")
        for _ in range(3):
            assert b"weft0\0" in netlink.recv(4096, socket.MSG_DONTWAIT)


def main():
    os.makedirs(REAL_FOLDER + b"/1")
    with open(REAL_FILE, "wb") as file:
        file.write(CONTENT)
    for path, folder in ((REAL_FILE, REAL_FOLDER), (FILE, FOLDER)):
        for check in (check_opening, check_status, check_names):
            check(path, os.open(folder, os.O_DIRECTORY), b"../node_type")
        check_listing(folder)
        check_entering(folder)
    check_netlink()
    # Rust's standard library probes for statx like this.
    assert call("statx", 0, None, 0, 0, None) == -1 and ctypes.get_errno() == errno.EFAULT
    print(*sorted(called))


if __name__ == "__main__":
    main()
