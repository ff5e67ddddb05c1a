"""One of two ranks of a Gloo all-reduce: torch_gloo.py RANK ADDRESS."""

import sys

import torch
from torch import distributed

rank, address = int(sys.argv[1]), sys.argv[2]
distributed.init_process_group("gloo", f"tcp://{address}:29500", rank=rank, world_size=2)
values = torch.arange(1_000_000) * (rank + 1)
distributed.all_reduce(values)
assert torch.equal(values, torch.arange(1_000_000) * 3)
distributed.destroy_process_group()
print("the sum is right")
