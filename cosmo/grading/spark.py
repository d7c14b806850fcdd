"""Whether Apache Spark can run here."""

from importlib.util import find_spec
from pathlib import Path

from cosmo.errors import Unavailable
from cosmo.grading.sandbox import find_java


def require_spark() -> None:
    """It needs Java, and the jars that the `pyspark` package has and `pyspark-client` lacks."""
    package = find_spec("pyspark")
    if not (package and package.origin and any(Path(package.origin).parent.glob("jars/spark-core*.jar"))):
        raise Unavailable("Apache Spark is not installed. Install it with `pip install '.[spark]'`, or use Sail.")
    find_java()
