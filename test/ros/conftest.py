import pytest

from test.support.ros import need_ros


@pytest.fixture(scope="session")
def ros():
    rclpy = need_ros()
    rclpy.init(args=[])
    yield
    rclpy.try_shutdown()


@pytest.fixture
def peer(ros, tmp_path, monkeypatch):
    from test.support.ros_nodes import Peer

    monkeypatch.delenv("GLIBC_TUNABLES", raising=False)  # A launched node would yield to these.
    opened = Peer(tmp_path / "node.log")
    yield opened
    opened.close()
