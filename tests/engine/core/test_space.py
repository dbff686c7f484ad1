"""Several back ends' spaces as one."""

import numpy as np

from engine.core.model import Instance
from engine.core.space import JointSpace, Space


class Line(Space):
    def __init__(self, name, values):
        super().__init__({name: values}, lambda columns: [columns[name] > 0])
        self._name, self.prior_us = name, self.columns[name] * 1.0
        self.features = (np.log2(self.columns[name], dtype=np.float32)[:, None],) * 2

    def instance(self, point):
        return Instance(self.values(point), point, "")

    def find(self, params):
        return next((point for point in range(len(self)) if self.values(point) == params), None)

    def suggestions(self):
        return list(range(len(self)))[::-1]


def test_each_point_keeps_its_instance_and_lies_far_from_the_other_back_ends():
    joint = JointSpace([Line("a", (1, 2, 4)), Line("none", (0,)), Line("b", (1, 8))])
    params = [joint.instance(point).params for point in range(len(joint))]
    assert params == [{"a": 1}, {"a": 2}, {"a": 4}, {"b": 1}, {"b": 8}]
    assert [joint.find(each) for each in (*params, {"a": 8})] == [0, 1, 2, 3, 4, None]
    assert joint.prior_us.tolist() == [1, 2, 4, 1, 8] and joint.suggestions() == [2, 4, 1, 3, 0]
    distances = np.linalg.norm(joint.features[0][:, None] - joint.features[0], axis=2)
    assert distances[0, 1:3].tolist() == [1, 2] and distances[3, 4] == 3 and distances[:3, 3:].min() > 5
