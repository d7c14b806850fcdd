"""The errors that the command line prints as one message, with no traceback."""


class CosmoError(Exception):
    """Bad input or a broken set-up. The message names the cause."""


class Unavailable(CosmoError):
    """Data, a model or a program that this machine cannot reach. The message ends with the remedy."""


class GraderFault(CosmoError):
    """The grader itself failed. That is never a program's outcome: it stops the run."""


class BadSettings(CosmoError, ValueError):
    """A setting out of range, or two that contradict each other."""


def require(condition: object, problem: str) -> None:
    if not condition:
        raise BadSettings(problem)
