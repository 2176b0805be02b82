"""Make this Linux look like Windows to ocvqa. Python imports this file at start-up if its folder is on PYTHONPATH.

No code can fork. Our own code also finds no POSIX-only module, function or signal, no /proc and no default encoding.
Libraries keep those, since they know that this is Linux. As on Windows, an open file cannot be renamed or deleted.
"""

import builtins
import contextlib
import os
import sys
import warnings

MODULES = {"fcntl", "grp", "posix", "pty", "pwd", "resource", "syslog", "termios", "tty"}
ATTRIBUTES = {  # by how they begin
    "os": "fork killpg setsid getsid getpg setpg getuid geteuid getgid sched_ posix_ pread pwrite nice uname sysconf "
    "getloadavg statvfs mkfifo chown symlink wait3 wait4 register_at_fork O_NONBLOCK O_DIRECTORY WNOHANG",
    "signal": "SIGKILL SIGHUP SIGUSR SIGALRM SIGPIPE SIGCHLD SIGQUIT SIGSTOP SIGCONT alarm pause pthread_ setitimer",
    "sys": "",
}


class WindowsModule:
    """A module, without what Windows lacks."""

    def __init__(self, module):
        vars(self)["module"] = module

    def __getattr__(self, name):
        if name.startswith(tuple(ATTRIBUTES[self.module.__name__].split())):
            raise AttributeError(f"Windows has no {self.module.__name__}.{name}")
        return "win32" if (self.module, name) == (sys, "platform") else getattr(self.module, name)

    def __setattr__(self, name, value):
        setattr(self.module, name, value)


def is_ours(names):
    return (names or {}).get("__name__", "").partition(".")[0] == "ocvqa"


def windows_import(name, globals=None, locals=None, fromlist=(), level=0, real=builtins.__import__):
    if level == 0 and name in MODULES and is_ours(globals):
        raise ModuleNotFoundError(f"Windows has no module {name!r}", name=name)
    module = real(name, globals, locals, fromlist, level)
    return WindowsModule(module) if level == 0 and name in ATTRIBUTES and is_ours(globals) else module


def called_by_us():
    """Whether the innermost caller outside the standard library is our code."""
    frame = sys._getframe(2)
    while frame and frame.f_globals.get("__name__", "").partition(".")[0] in sys.stdlib_module_names:
        frame = frame.f_back
    return frame is not None and is_ours(frame.f_globals)


def open_files():
    """The files that this process has open or mapped into memory."""
    for number in os.listdir("/proc/self/fd"):
        with contextlib.suppress(OSError):
            yield os.readlink(f"/proc/self/fd/{number}")
    with open("/proc/self/maps", encoding="utf-8") as maps:
        yield from (line.rstrip("\n").split(maxsplit=5)[-1] for line in maps)


def audit(event, arguments):
    if event == "open" and str(arguments[0]).startswith(("/proc/", "/sys/")) and called_by_us():
        raise FileNotFoundError(f"Windows has no {arguments[0]}")
    if event == "os.symlink" and called_by_us():
        raise OSError("Windows lets only an administrator make a symbolic link")
    if event in ("os.rename", "os.remove", "shutil.rmtree") and called_by_us():
        paths = tuple(f"{os.path.realpath(path)}/" for path in arguments[: 2 if event == "os.rename" else 1])
        for file in open_files():
            if f"{file}/".startswith(paths):
                raise PermissionError(f"{event}: {file} is open")


builtins.__import__ = windows_import
sys.addaudithook(audit)
del os.fork, os.forkpty
warnings.filterwarnings("ignore", category=EncodingWarning)
warnings.filterwarnings("error", category=EncodingWarning, module=r"ocvqa\b")
