"""Starting an engine inside the sandbox. Both are reached through Spark Connect, over a connection that is opened
before the last door closes."""

import glob
import os
import subprocess
from collections.abc import Callable
from contextlib import closing

import pyspark

from . import Config, confine
from .cell import Runner
from .pipelines import runner
from .session import RUNNING, SESSION, connect, serve_sail

SPARK_TUNING = {
    "spark.sql.shuffle.partitions": "1",
    "spark.sql.adaptive.enabled": "false",
    "spark.sql.codegen.wholeStage": "false",
    "spark.sql.codegen.factoryMode": "NO_CODEGEN",
    "spark.python.sql.dataFrameDebugging.enabled": "false",
    "spark.ui.enabled": "false",
}
_JAVA_OPENS = "java.lang java.lang.invoke java.lang.reflect java.io java.net java.nio java.util java.util.concurrent "
_JAVA_OPENS += "java.util.concurrent.atomic jdk.internal.ref sun.nio.ch sun.nio.cs sun.util.calendar"
_ADDRESS_SPACE = 8 * 2**30  # the engines reserve far more than they use, so the watcher outside sets the real limit


def start(scratch: str, config: Config, files: list[str]) -> Runner:
    serve = _launch_spark(scratch, config, files) if config["engine"] == "spark" else serve_sail
    confine.limit_size(_ADDRESS_SPACE)
    if not config["libraries"]:
        return runner(connect(serve()))
    walls = confine.Walls(scratch, ["/proc/self", *files])
    walls.close_files()
    spark = connect(serve())
    walls.close_calls()
    return runner(spark)


def _launch_spark(scratch: str, config: Config, files: list[str]) -> Callable[[], int]:
    """Start a JVM behind walls of its own. Returns what makes it serve Spark Connect, and gives the port."""
    from py4j.java_gateway import GatewayParameters, JavaGateway  # PySpark's client alone, which Sail needs, lacks it

    settings = {
        **SESSION,
        **SPARK_TUNING,
        "spark.master": "local[1]",
        "spark.app.name": "miniworld",
        "spark.driver.host": "127.0.0.1",
        "spark.connect.grpc.binding.address": "127.0.0.1",
        "spark.connect.grpc.binding.port": 0,
        "spark.connect.session.manager.defaultSessionTimeout": "-1",
        "spark.sql.artifact.isolation.enabled": "false",
        "java.io.tmpdir": scratch,
        "user.home": scratch,
        "java.net.preferIPv4Stack": "true",
        "io.netty.tryReflectionSetAccessible": "true",
    }
    command = [config["java"], "-Xmx1g", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData"]
    command += ["-XX:+ExitOnOutOfMemoryError", *(f"-D{name}={value}" for name, value in settings.items())]
    command += [f"--add-opens=java.base/{package}=ALL-UNNAMED" for package in _JAVA_OPENS.split()]
    command += ["-cp", f"{pyspark.__path__[0]}/jars/*", "py4j.GatewayServer", "--enable-auth", "0"]

    def confine_jvm() -> None:
        confine.die_with_parent()
        confine.limit_size(_ADDRESS_SPACE)
        if config["libraries"]:
            home = os.path.dirname(os.path.dirname(config["java"]))
            also = [home, "/proc/self", "/proc/net", "/etc/passwd", "/etc/hosts", *glob.glob("/etc/java*")]
            walls = confine.Walls(scratch, also + files, ("exec", "tcp", "listen"))  # it cannot connect
            walls.close_files()
            walls.close_calls()

    os.makedirs("spark-warehouse", exist_ok=True)  # Spark would need a new process to make it
    with open("spark.log", "w+") as log:
        env = {**os.environ, "SPARK_LOCAL_IP": "127.0.0.1", "SPARK_LOCAL_HOSTNAME": "127.0.0.1", "SPARK_USER": "cosmo"}
        jvm = subprocess.Popen(command, env=env, stdout=subprocess.PIPE, stderr=log, text=True, preexec_fn=confine_jvm)
        assert jvm.stdout
        port, token = jvm.stdout.readline().strip(), jvm.stdout.readline().strip()
        if not port.isdigit():
            log.seek(0)
            raise RuntimeError(f"Java did not start: {port} {token} {log.read()[-1000:]}")
    RUNNING.append(jvm)

    def serve() -> int:
        # Spark's own launcher for the Connect server turns on a class loader that connects to the driver, and this
        # JVM may connect to nothing. So the service is started by hand.
        with closing(JavaGateway(gateway_parameters=GatewayParameters(port=int(port), auth_token=token))) as gateway:
            spark = gateway.jvm.org.apache.spark.sql
            service = getattr(getattr(spark.connect.service, "SparkConnectService$"), "MODULE$")  # a Scala object
            service.start(spark.classic.SparkSession.builder().getOrCreate().sparkContext())
            return service.localPort()

    return serve
