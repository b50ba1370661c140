import numpy as np
import pytest

from test.support.ros import need_ros

need_ros()

from rclpy.serialization import deserialize_message
from rclpy.time import Time
from std_msgs.msg import Header
from vision_msgs.msg import Detection2D, Detection2DArray

from dla_perception.ros.messages import hypothesis
from dla_perception.ros.serialized import serialize_detections
from dla_perception.tasks.results import Detection, Pose, Skeleton


@pytest.mark.parametrize("with_joints", [False, True])
@pytest.mark.parametrize("length", range(9))
def test_ros_reads_back_the_message_at_every_alignment(length, with_joints):
    header = Header(
        stamp=Time(nanoseconds=1_700_000_000_123_456_789).to_msg(), frame_id="f" * length
    )
    joints = np.array([[1, 2, 0.5], [0, 0, 0], [3, 4, 0.75]], np.float32)
    pose = Pose(Skeleton(("j" * length, "hidden", "épaule"), ()), joints)
    found, expected = [], Detection2DArray(header=header)
    for size in range(length):
        label, number = "ü" + "l" * size, 10**size if size else None
        found.append(Detection(label, 0.25, (1, 2, 5, 10), pose if size % 2 else None, id=number))
        entry = Detection2D(header=header, id=str(number or ""), results=[hypothesis(label, 0.25)])
        box = entry.bbox
        box.center.position.x, box.center.position.y, box.size_x, box.size_y = 3.0, 6.0, 4.0, 8.0
        for row in (0, 2) if with_joints and size % 2 else ():
            entry.results.append(hypothesis(("j" * length, "", "épaule")[row], joints[row, 2]))
            position = entry.results[-1].pose.pose.position
            position.x, position.y = joints[row, :2].tolist()
        expected.detections.append(entry)
    data = serialize_detections(header, found, with_joints)
    assert isinstance(data, bytes) and deserialize_message(data, Detection2DArray) == expected
