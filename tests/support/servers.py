"""Real servers on the loopback interface, and a proxy that injects faults into requests."""

import http.client
import http.server
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import mlflow

from mlgate.workers.protocol import kill_process_tree

BIN_DIRECTORY = Path(sys.executable).parent


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextmanager
def run_server(command, port, directory, env=None):
    with (directory / "server.log").open("w") as log:
        variables = os.environ | (env or {})
        server = subprocess.Popen(command, cwd=directory, stdout=log, stderr=log, env=variables)
    try:
        deadline = time.monotonic() + 90
        while not _is_responding(port):
            assert server.poll() is None, (directory / "server.log").read_text()
            assert time.monotonic() < deadline
            time.sleep(0.2)
        yield f"http://127.0.0.1:{port}"
    finally:
        kill_process_tree(server.pid)
        server.wait()


def _is_responding(port):
    with suppress(OSError):
        connection = http.client.HTTPConnection("127.0.0.1", port, timeout=5)
        connection.request("GET", "/health")
        return connection.getresponse()
    return None


def run_mlflow_server(directory, backend_uri=None, *options, env=None, bin_directory=BIN_DIRECTORY):
    """Return a context manager that runs MLflow with proxied artifacts and yields its URL."""
    port = find_free_port()
    command = [
        bin_directory / "mlflow",
        "server",
        "--host",
        "127.0.0.1",
        "--port",
        str(port),
        "--workers",
        "1",
    ]
    command += ["--backend-store-uri", backend_uri or f"sqlite:///{directory}/server.db"]
    command += ["--artifacts-destination", directory / "artifacts", *options]
    return run_server(
        command, port, directory, {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"} | (env or {})
    )


def find_postgres_tool(name):
    debian_paths = sorted(Path("/usr/lib/postgresql").glob(f"*/bin/{name}"))
    return debian_paths[-1] if debian_paths else name


@contextmanager
def run_postgres():
    """Run PostgreSQL and yield its port. The user is `gate` and the password is `hunter2`."""
    user = "postgres" if os.geteuid() == 0 else None
    port = find_free_port()
    with tempfile.TemporaryDirectory() as directory:
        Path(directory, "password").write_text("hunter2")
        if user:  # PostgreSQL will not run as root.
            shutil.chown(directory, user)

        def run_tool(tool, *arguments):
            command = [find_postgres_tool(tool), "-D", "data", *arguments]
            subprocess.run(command, cwd=directory, user=user, check=True, stdout=subprocess.DEVNULL)

        run_tool(
            "initdb", "-U", "gate", "--pwfile=password", "-A", "scram-sha-256", "-E", "UTF8", "-N"
        )
        run_tool("pg_ctl", "-l", "log", "-o", f"-h 127.0.0.1 -p {port} -k {directory} -F", "start")
        try:
            yield port
        finally:
            run_tool("pg_ctl", "-m", "immediate", "stop")


def use_mlflow_server(project, url, name, proxy_url=None):
    """Point `project` at the server at `url`. If `proxy_url` is set, mlgate connects through it."""
    project.client = mlflow.MlflowClient(url, url)
    return project.set("mlflow", tracking_uri=proxy_url or url, registered_model_name=name)


class Proxy(http.server.ThreadingHTTPServer):
    """An HTTP proxy with two hooks.

    If `on_request(request)` returns a status code, the proxy responds with it and does not forward
    the request. `on_response(request)` is called after the upstream server has responded.
    """

    daemon_threads = True
    request_queue_size = 64

    def __init__(self, upstream):
        super().__init__(("127.0.0.1", 0), _ForwardingHandler)
        self.upstream = upstream.removeprefix("http://")
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.reset()
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def reset(self):
        self.on_request = self.on_response = lambda _: None

    def handle_error(self, *_):
        """Ignore connection errors, because tests kill clients deliberately."""


class _ForwardingHandler(http.server.BaseHTTPRequestHandler):
    @property
    def is_write(self):
        return self.command != "GET" and "search" not in self.path

    def forward_request(self):
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        status = self.server.on_request(self)
        response_body = b""
        if not status:
            connection = http.client.HTTPConnection(self.server.upstream, timeout=60)
            connection.request(self.command, self.path, self.body, dict(self.headers))
            response = connection.getresponse()
            status = response.status
            response_body = response.read()
            self.server.on_response(self)
        self.send_response(status)
        self.send_header("Content-Length", str(len(response_body)))
        self.end_headers()
        self.wfile.write(response_body)

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = forward_request

    def log_message(self, *_):
        pass


@contextmanager
def serve_s3_bucket(directory):
    """Serve the bucket `lake` with moto, and yield its filesystem and a URI for the labels."""
    from pyarrow.fs import S3FileSystem

    port = find_free_port()
    with run_server(
        [BIN_DIRECTORY / "moto_server", "-H", "127.0.0.1", "-p", str(port)], port, directory
    ) as url:
        credentials = {"access_key": "test", "secret_key": "test", "region": "us-east-1"}
        filesystem = S3FileSystem(endpoint_override=url, allow_bucket_creation=True, **credentials)
        filesystem.create_dir("lake")
        yield (
            filesystem,
            f"s3://test:hunter2@lake/labels.parquet?region=us-east-1&endpoint_override={url}",
        )
