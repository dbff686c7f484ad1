import torch

from engine.ops.ck.run import CkRunner
from engine.ops.operands import Random, on_device
from engine.ops.runner import Dataset


class FaultyRunner(CkRunner):
    def dataset(self, case, exact):
        m, n, k = case.problem.shape
        random = Random(self.device, k, torch.float32, int(exact))
        x, w = (on_device(self.device, random.integers(rows)[0], torch.float32) for rows in (m, n))
        return Dataset((x, w), (m, n), torch.float32, lambda block: x[block[0]] @ w[block[1]].T, exact)

    def workgroup_of(self, candidate, row, column, rows, columns):
        return row * columns + column


RUNNER = FaultyRunner
