"""Saying what the sandbox refused and what to do, where the system says only "Permission denied"."""

import errno
import re
import traceback

REFUSED = "PermissionError: the sandbox refused"
_FILES = "Programs write only in their working folder, and read only what the task names in data_files or tables"
_NETWORK = "network access. Save what is needed to a file and name that in the task's data_files, or mock the call"
_PROCESS = "to start or signal a process. Use threads, or call the code directly"
_OTHER = "a system call. Programs get no network and no new processes: do without it, or mock the call"
_PROCESS_NAMES = {"subprocess", "multiprocessing", "fork", "execv", "execvp", "posix_spawn", "kill"}


def refusal(error: BaseException) -> str:
    """'' unless the walls caused this error. A library may have wrapped theirs in one of its own."""
    cause: BaseException | None = error
    for _ in range(10):
        if cause is None:
            break
        refused = _refused(cause)
        if refused:
            return f"{REFUSED} {refused}"
        cause = cause.__cause__ or cause.__context__
    return ""


def hint_for_author(error: BaseException) -> str:
    """What to add for the author of a task, to whom the file or the module is plainly there."""
    if isinstance(error, ModuleNotFoundError):
        return ". Install it beside the kit (not as editable), or name an interpreter that has it in --python"
    if isinstance(error, FileNotFoundError):
        return ". The sandbox holds only the files that the task names in data_files or tables"
    return ""


def _refused(error: BaseException) -> str:
    number = getattr(error, "errno", None)
    if type(error).__name__ == "gaierror":  # no name can be looked up
        return _NETWORK
    if number == errno.EPERM or (number == errno.EACCES and "multiprocessing" in _callers(error)):  # its first lock
        return _call(_callers(error))
    # The engines give no number, but quote the system.
    if number in (errno.EACCES, errno.EXDEV) or re.search(r"Permission denied(\)| \(os error)", str(error)):
        quoted = re.search(r"/[^\s'\":]+", str(error))
        path = getattr(error, "filename", None) or (quoted[0] if quoted else "a file")
        return f"access to {str(path)[-150:]}. {_FILES}"
    return ""


def _callers(error: BaseException) -> set[str]:
    """A refused call has no name in its error, but the code that made it shows what it was."""
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    names = {str(frame.f_globals.get("__name__")).partition(".")[0] for frame in frames}
    names.update(frames[-1].f_code.co_names if frames else ())
    return names


def _call(names: set[str]) -> str:
    if names & _PROCESS_NAMES:
        return _PROCESS
    return _NETWORK if "socket" in names else _OTHER
