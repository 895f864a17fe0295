"""Fixtures for an MLflow server and a fault-injecting proxy in front of it."""

import pytest

from tests.support.servers import Proxy, run_mlflow_server, use_mlflow_server


@pytest.fixture(scope="session")
def server_url(tmp_path_factory):
    with run_mlflow_server(tmp_path_factory.mktemp("server")) as url:
        yield url


@pytest.fixture
def proxy(server_url):
    with Proxy(server_url) as proxy:
        yield proxy
        proxy.shutdown()


@pytest.fixture
def remote_project(project, server_url, proxy, tmp_path):
    """Return the project with a unique model name on the server, connected through the proxy."""
    return use_mlflow_server(project, server_url, f'it\'s "{tmp_path.name}"?', proxy_url=proxy.url)
