"""A Neo4j server on loopback, run from the Maven Central jars. `make neo4j` runs this module as a script."""

import os
import secrets
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import neo4j
from platformdirs import user_cache_path, user_data_path

NEWEST_VERSION, OLDEST_VERSION = "2026.10.2", "5.26.30"
VERSION = os.environ.get("TEST_NEO4J_VERSION", NEWEST_VERSION).replace("oldest", OLDEST_VERSION)
ENTRY_POINT = "CommunityEntryPoint" if VERSION.startswith("5.") else "Neo4jCommunity"
POM = f"""<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>rungraph</groupId><artifactId>neo4j-jars</artifactId><version>1</version>
  <dependencies>
    <dependency><groupId>org.neo4j</groupId><artifactId>neo4j</artifactId><version>{VERSION}</version></dependency>
  </dependencies>
</project>"""
OPENED_PACKAGES = ("java.nio", "java.io", "sun.nio.ch")


def find_missing_tools():
    return [tool for tool in ("java", "mvn") if not shutil.which(tool)]


def find_free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def download_jars():
    directory = user_cache_path("rungraph", ensure_exists=True) / f"neo4j-{VERSION}"
    if not directory.exists():
        with tempfile.TemporaryDirectory(dir=directory.parent) as temporary_directory:
            Path(temporary_directory, "pom.xml").write_text(POM)
            download_command = ["mvn", "-q", "-B", "dependency:copy-dependencies", "-DoutputDirectory=jars"]
            subprocess.run(download_command, cwd=temporary_directory, check=True)
            Path(temporary_directory, "jars").rename(directory)
    return directory


class Neo4jServer:
    def __init__(self, home, port=None, password=None, memory="1g", short_lived=True, settings=None):
        self.home = Path(home)
        self.port = port or find_free_port()
        self.password = password or secrets.token_hex(12)
        self.url = f"bolt://127.0.0.1:{self.port}"
        self.memory = memory
        self.short_lived = short_lived
        self.settings = settings or {}
        self.process = None

    @property
    def environment(self):
        return {"NEO4J_USERNAME": "neo4j", "NEO4J_PASSWORD": self.password}

    def driver(self):
        return neo4j.GraphDatabase.driver(self.url, auth=("neo4j", self.password))

    def start(self):
        settings = {
            "server.bolt.listen_address": f"127.0.0.1:{self.port}",
            "server.bolt.advertised_address": f"127.0.0.1:{self.port}",
            "server.http.enabled": "false",
            "server.memory.pagecache.size": self.memory,
            "dbms.usage_report.enabled": "false",
            "db.transaction.timeout": "10m",
            "db.tx_log.preallocate": str(not self.short_lived).lower(),
            **self.settings,
        }
        config_directory = self.home / "conf"
        config_directory.mkdir(parents=True, exist_ok=True)
        (config_directory / "neo4j.conf").write_text("".join(f"{key}={value}\n" for key, value in settings.items()))
        command = ["java", f"-Xmx{self.memory}", "-cp", f"{download_jars()}/*"]
        if self.short_lived:
            # The optimising JIT compiler uses more CPU time than it saves during a test run.
            command += ["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"]
        command += [f"--add-opens=java.base/{package}=ALL-UNNAMED" for package in OPENED_PACKAGES]
        command += [f"org.neo4j.server.{ENTRY_POINT}", f"--home-dir={self.home}", f"--config-dir={config_directory}"]
        with (self.home / "console.log").open("ab") as console:
            self.process = subprocess.Popen(command, stdout=console, stderr=console)
        try:
            self._wait_until_ready()
        except BaseException:
            self.kill()
            raise
        return self

    def _wait_until_ready(self):
        deadline = time.monotonic() + 300
        while self.process.poll() is None and time.monotonic() < deadline:
            try:
                with self.driver() as driver, driver.session() as session:
                    session.run("RETURN 1").consume()
                    return
            except neo4j.exceptions.AuthError:
                self._set_initial_password()
            except neo4j.exceptions.DriverError, neo4j.exceptions.TransientError:
                time.sleep(0.3)
        raise RuntimeError(f"Neo4j did not start:\n{(self.home / 'console.log').read_text()[-2000:]}")

    def _set_initial_password(self):
        with neo4j.GraphDatabase.driver(self.url, auth=("neo4j", "neo4j")) as driver:
            change = "ALTER CURRENT USER SET PASSWORD FROM 'neo4j' TO $password"
            driver.execute_query(change, password=self.password, database_="system")

    def clear(self):
        with self.driver() as driver, driver.session() as session:
            session.run("MATCH (n) CALL (n) { DETACH DELETE n } IN TRANSACTIONS OF 2000 ROWS").consume()

    def stop(self):
        self.process.terminate()
        self.process.wait()

    def kill(self):
        self.process.kill()
        self.process.wait()


def main():
    if missing_tools := find_missing_tools():
        sys.exit(f"Neo4j needs Java 25 and Maven; not found: {', '.join(missing_tools)}")
    if len(password := os.environ.get("NEO4J_PASSWORD", "")) < 8:
        sys.exit("Set NEO4J_PASSWORD to a password of 8 characters or more.")
    server = Neo4jServer(user_data_path("rungraph") / "neo4j", 7687, password, short_lived=False).start()
    print(f"Neo4j keeps its data in {server.home}. Use it with --store {server.url}; Ctrl-C stops it.")
    try:
        server.process.wait()
    except KeyboardInterrupt:
        server.stop()


if __name__ == "__main__":
    main()
