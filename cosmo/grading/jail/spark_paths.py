"""Clear errors for the paths that a PySpark program reads and writes. The walls, and not this, refuse them.

Sail reads a missing file as an empty table, and does not say which file it was refused. So Python looks first.
"""

import errno
import os
import re

from pyspark.sql.connect.dataframe import DataFrame
from pyspark.sql.connect.readwriter import DataFrameReader, DataFrameWriter

from . import Job


def check_first(job: Job) -> None:
    """For the rest of this process."""
    plain_load, plain_save, scratch = DataFrameReader.load, DataFrameWriter.save, os.path.realpath(os.environ["HOME"])

    def load(
        reader: DataFrameReader, path: str | list[str] | None = None, *args: object, **options: object
    ) -> DataFrame:
        paths = [path] if isinstance(path, str) else path or []
        for one in paths:
            if not re.search(r"[:*?{\[]", one):  # an address or a pattern is the engine's to look up
                os.close(os.open(one, os.O_RDONLY))
        return plain_load(reader, [_whole(one) for one in paths] or None, *args, **options)

    def save(writer: DataFrameWriter, path: str | None = None, *args: object, **options: object) -> None:
        if job["walled"] and path and ":" not in path and not os.path.realpath(path).startswith(scratch + os.sep):
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), path)
        plain_save(writer, path and _whole(path), *args, **options)

    DataFrameReader.load, DataFrameWriter.save = load, save


def _whole(path: str) -> str:
    """Spark's JVM has a working folder of its own."""
    return path if ":" in path else os.path.abspath(path)
