"""Giving up rights for good: Landlock for files and signals, seccomp for system calls, rlimits for size.

docs/grading.md lists what this does not protect against.
"""

import contextlib
import ctypes
import errno
import functools
import glob
import importlib.machinery
import importlib.util
import os
import resource
import signal
import site
import socket
import sys
from collections.abc import Iterable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import seccompy

MAX_FILE_BYTES = 256 * 2**20
LIBC = ctypes.CDLL(None, use_errno=True)
_CLONE_THREAD, _PR_SET_PDEATHSIG, _PR_SET_CHILD_SUBREAPER = 0x10000, 1, 36
_NO_CAPABILITIES = (ctypes.c_uint32 * 2)(0x20080522, 0), (ctypes.c_uint32 * 6)()  # capset's header and data

_SYSTEM = """/lib /lib64 /usr/lib /usr/lib64 /usr/local/lib /usr/share /nix/store /etc/ld.so.cache /etc/localtime
/etc/mime.types /etc/fonts /etc/os-release /dev/zero /dev/random /dev/urandom /proc/cpuinfo /proc/meminfo /proc/stat
/sys/devices/system/cpu /sys/fs/cgroup"""

# Any call that is not named here or in `_filter` fails with EPERM.
_ALLOWED = """read write readv writev pread64 pwrite64 preadv pwritev lseek close close_range dup dup2 dup3 pipe pipe2
creat stat fstat lstat newfstatat statx statfs fstatfs access faccessat faccessat2 getdents getdents64 getcwd chdir
fchdir mkdir mkdirat rmdir rename renameat renameat2 link linkat unlink unlinkat symlink symlinkat readlink readlinkat
ftruncate fsync fdatasync flock fadvise64 sendfile copy_file_range umask getxattr lgetxattr fgetxattr listxattr
llistxattr flistxattr mmap munmap mremap mprotect madvise mincore msync brk membarrier futex set_robust_list rseq
set_tid_address arch_prctl exit exit_group wait4 waitid restart_syscall rt_sigaction rt_sigprocmask rt_sigreturn
rt_sigpending rt_sigsuspend rt_sigtimedwait sigaltstack pause alarm getitimer setitimer nanosleep clock_nanosleep
clock_gettime clock_getres gettimeofday time times poll ppoll select pselect6 epoll_create epoll_create1 epoll_ctl
epoll_wait epoll_pwait epoll_pwait2 eventfd eventfd2 timerfd_create timerfd_settime getpid getppid gettid getpgrp
getpgid getsid getuid geteuid getgid getegid getgroups getresuid getresgid getrlimit getrusage getpriority getrandom
getcpu uname sysinfo sched_yield sched_getaffinity sched_getparam sched_getscheduler sched_get_priority_max
sched_get_priority_min accept accept4 recvfrom recvmsg shutdown getsockname getpeername getsockopt setsockopt"""

# Landlock does not guard a file's mode, owner or times. These calls report success and do nothing, so that
# shutil.copy works in the scratch folder and no file outside it can be changed.
_IGNORED = """chmod fchmod fchmodat fchmodat2 chown fchown lchown fchownat utime utimes utimensat futimesat
setxattr lsetxattr fsetxattr"""
_GRANTS = {
    "exec": "execve",
    "fork": "clone fork vfork",
    "listen": "bind listen",
    "connect": "connect",
    "groups": "setpgid",
}


def load_libraries(folder: str) -> None:
    """Import the two bindings from the kit's environment, without putting that environment on the path."""
    for name in ("landlockpy", "seccompy"):
        spec = importlib.machinery.PathFinder.find_spec(name, [folder])
        assert spec and spec.loader
        sys.modules[name] = module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        module.supported()  # finds libc once, here, and not in every child
    _python_paths()
    _filter(sys.modules["landlockpy"].abi_version(), ())


def die_with_parent() -> None:
    if sys.platform == "linux":
        LIBC.prctl(_PR_SET_PDEATHSIG, signal.SIGKILL, 0, 0, 0)


def adopt_orphans() -> None:
    if sys.platform == "linux":
        LIBC.prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def limit_size(memory_bytes: int) -> None:
    """Cap the address space at its present size plus `memory_bytes`, and the size of any file."""
    if os.path.exists("/proc/self/statm"):
        with open("/proc/self/statm", "rb", buffering=0) as statm:
            pages = int(statm.read(256).split()[0])
        _lower(resource.RLIMIT_AS, pages * resource.getpagesize() + memory_bytes)
    _lower(resource.RLIMIT_FSIZE, MAX_FILE_BYTES)
    _lower(resource.RLIMIT_CORE, 0)


def _lower(kind: int, value: int) -> None:
    hard = resource.getrlimit(kind)[1]
    value = value if hard == resource.RLIM_INFINITY else min(value, hard)
    resource.setrlimit(kind, (value, value))


class Walls:
    """The rules for one scratch folder. They are built once, and each child that runs there applies them.

    A program gets no `grants`. They are for Spark's JVM and the stock tools that `make bench` times.
    """

    def __init__(self, scratch: str, also_read: Iterable[str] = (), grants: tuple[str, ...] = ()) -> None:
        from landlockpy import AccessFS, AccessNet, Ruleset, Scope

        self.rules = Ruleset(handled_net=AccessNet.NONE, scoped=Scope.SIGNAL | Scope.ABSTRACT_UNIX_SOCKET)
        read = AccessFS.READ_FILE | (AccessFS.EXECUTE if "exec" in grants else AccessFS.NONE)
        files, folders = _python_paths()
        for path in [*_SYSTEM.split(), *files, *also_read]:
            if os.path.exists(path):
                self.rules.allow_path(path, read | (AccessFS.READ_DIR if os.path.isdir(path) else AccessFS.NONE))
        for path in folders:
            self.rules.allow_path(path, AccessFS.READ_DIR)
        self.rules.allow_path(os.devnull, AccessFS.READ_FILE | AccessFS.WRITE_FILE | AccessFS.TRUNCATE)
        forbidden = AccessFS.EXECUTE | AccessFS.MAKE_CHAR | AccessFS.MAKE_BLOCK
        self.rules.allow_path(scratch, self.rules.handled_fs & ~forbidden)
        self.filter = _filter(self.rules.abi_version, grants)
        self._capset = LIBC.capset  # looked up here, and not in every child

    def close_files(self) -> None:
        """Call this before any thread starts: Landlock binds only the calling thread and its descendants."""
        if self._capset(*_NO_CAPABILITIES):  # root keeps its user id and loses its powers
            raise OSError(ctypes.get_errno(), "capset failed")
        self.rules.restrict()
        self.rules.close()

    def close_calls(self) -> None:
        """Binds every thread. Connections that are open stay open, and no new one can be made."""
        self.filter.load()


@functools.cache
def _python_paths() -> tuple[list[str], list[str]]:
    """What may be read, and what may only be listed.

    That is the interpreter's libraries, less `human_eval`, which holds HumanEval's solutions. Entries of sys.path
    that come from editable installs are left out too: they are the user's own folders.
    """
    packages = [*site.getsitepackages(), *([site.getusersitepackages()] if site.ENABLE_USER_SITE else [])]
    libraries = [*packages, f"{sys.prefix}/lib", f"{sys.base_prefix}/lib"]
    libraries.append(f"{sys.prefix}/share/xyzservices")  # a list of map tiles, without which folium cannot be imported
    roots = {os.path.realpath(path) for path in libraries}
    hidden = [path for folder in packages for path in glob.glob(f"{glob.escape(os.path.realpath(folder))}/human_eval")]
    files, folders, pending = [], [], list(roots)
    while pending:
        path = pending.pop()
        if any(secret.startswith(path + os.sep) for secret in hidden):
            folders.append(path)
            pending += [entry.path for entry in os.scandir(path) if not (entry.is_symlink() and entry.is_dir())]
        elif path not in hidden:
            files.append(path)
    return files, folders


@functools.cache
def _filter(abi: int, grants: tuple[str, ...]) -> "seccompy.Filter":
    from seccompy import Action, ArgCmp, CmpOp, Filter, FilterFlag
    from seccompy.syscalls import syscall_nr

    def existing(names: str) -> Iterable[str]:  # aarch64 lacks the older calls
        for name in names.split():
            with contextlib.suppress(ValueError):
                syscall_nr(name)
                yield name

    def bits(index: int, mask: int, value: int) -> list[ArgCmp]:
        return [ArgCmp(index, CmpOp.MASKED_EQ, value, mask=mask)]

    rules = Filter(default=int(Action.ERRNO) | errno.EPERM, flags=FilterFlag.TSYNC)
    for name in existing(_ALLOWED):
        rules.allow(name)
    for name in existing(_IGNORED):
        rules.errno(name, 0)
    for name in existing("open openat"):
        if abi < 3:  # there Landlock lets a read-only open truncate a file
            flags = 2 if name == "openat" else 1  # their place among the arguments
            rules.errno(name, errno.EACCES, args=bits(flags, os.O_ACCMODE | os.O_TRUNC, os.O_TRUNC))
            rules.errno(name, errno.EACCES, args=bits(flags, os.O_ACCMODE, os.O_ACCMODE))
        rules.allow(name)
    for name in existing(("truncate " if abi >= 3 else "") + ("kill tgkill tkill" if abi >= 6 else "")):
        rules.allow(name)  # from these versions on, Landlock keeps them inside the sandbox
    rules.allow("clone", args=bits(0, _CLONE_THREAD, _CLONE_THREAD))  # threads, but no processes
    rules.errno("clone3", errno.ENOSYS)  # its flags cannot be inspected; libc then uses clone
    rules.allow("prlimit64", args={0: 0})
    for option in (15, 16):  # PR_SET_NAME, PR_GET_NAME
        rules.allow("prctl", args={0: option})
    for command in (8, 15, 1024):  # F_SETOWN, F_SETOWN_EX and F_SETLEASE reach other processes
        rules.errno("fcntl", errno.EPERM, args=bits(1, 0xFFFFFFFF, command))
    rules.allow("fcntl")
    for request in (0x541B, 0x5421, 0x5450, 0x5451):  # FIONREAD, FIONBIO, FIONCLEX, FIOCLEX
        rules.allow("ioctl", args={1: request})
    rules.errno("ioctl", errno.ENOTTY)
    stream = bits(1, 0xF, socket.SOCK_STREAM)
    rules.allow("socketpair", args=[ArgCmp(0, CmpOp.EQ, socket.AF_UNIX), *stream])
    for name, flags in (("sendto", 3), ("sendmsg", 2)):
        rules.allow(name, args=bits(flags, socket.MSG_FASTOPEN, 0))  # that flag connects
    if "tcp" in grants:
        for family in (socket.AF_INET, socket.AF_INET6):
            for protocol in (0, socket.IPPROTO_TCP):
                rules.allow("socket", args=[ArgCmp(0, CmpOp.EQ, family), *stream, ArgCmp(2, CmpOp.EQ, protocol)])
    if "unix" in grants:
        rules.allow("socket", args=[ArgCmp(0, CmpOp.EQ, socket.AF_UNIX), *stream])
    for name in existing(" ".join(_GRANTS.get(grant, "") for grant in grants)):
        rules.allow(name)
    _ = rules.program  # compiled once
    return rules
