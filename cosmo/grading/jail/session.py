"""Serving Sail, and connecting to an engine through Spark Connect. Nothing here depends on the operating system."""

import os
from typing import NoReturn

import pyspark.sql
from pysail.spark import SparkConnectServer
from pyspark.errors import PySparkNotImplementedError
from pyspark.sql.connect.client import DefaultChannelBuilder
from pyspark.sql.connect.session import SparkSession

from . import workarounds

SESSION = {"spark.sql.ansi.enabled": "true", "spark.sql.session.timeZone": "UTC"}
RUNNING: list[object] = []  # an engine stops when nothing refers to it


def serve_sail() -> int:
    """Returns its port."""
    workarounds.install()
    os.environ |= {
        "RUST_LOG": "off",
        "TOKIO_WORKER_THREADS": "1",
        "SAIL_EXECUTION__DEFAULT_PARALLELISM": "1",
        "SAIL_SPARK__SESSION_TIMEOUT_SECS": str(10**8),
    }
    server = SparkConnectServer("127.0.0.1", 0)
    server.start()
    RUNNING.append(server)
    assert server.listening_address
    return server.listening_address[1]


def connect(port: int) -> SparkSession:
    os.environ["SPARK_CONNECT_MODE_ENABLED"] = "1"  # so that pyspark.sql.functions looks for no JVM
    channel = DefaultChannelBuilder(f"sc://127.0.0.1:{port}/;user_id=cosmo")
    channel.setChannelOption("grpc.client_idle_timeout_ms", 2**31 - 1)  # it could not connect a second time
    spark = SparkSession.builder.channelBuilder(channel).getOrCreate()
    spark.client.disable_reattachable_execute().set_retry_policies([])
    for name, value in SESSION.items():
        spark.conf.set(name, value)
    spark.range(2).count()  # the first query is slow, and no program should pay for that
    _share(spark)
    return spark


def _share(spark: SparkSession) -> None:
    """A script opens a session, quietens its log and stops it. Here it gets this one, which has to outlive it."""
    for builder in (pyspark.sql.SparkSession.Builder, SparkSession.Builder):
        builder.getOrCreate = lambda _: spark
    SparkSession.__enter__ = lambda _: spark
    SparkSession.__exit__ = lambda *_: None
    spark.stop = lambda: None
    spark.sparkContext = _Context()


class _Context:
    """Spark Connect has no SparkContext. Whatever a program would really do with one is a gap of the engine."""

    setLogLevel = stop = staticmethod(lambda *_: None)

    def __getattr__(self, name: str) -> NoReturn:
        feature = {"feature": f"sparkContext.{name}"}
        raise PySparkNotImplementedError(errorClass="NOT_IMPLEMENTED", messageParameters=feature)
