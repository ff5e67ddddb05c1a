"""One of two PyTorch RPC workers, whose only transport is verbs: torch_rpc.py RANK ADDRESS."""

import sys

import torch
from torch.distributed import rpc

rank, address = int(sys.argv[1]), sys.argv[2]
options = rpc.TensorPipeRpcBackendOptions(
    init_method=f"tcp://{address}:29500", _transports=["ibv"], _channels=["basic"])
rpc.init_rpc(f"worker{rank}", rank=rank, world_size=2, rpc_backend_options=options)
torch.manual_seed(rank)
sizes = [1, 1000, 4_000_000]
for size in sizes:
    left, right = torch.rand(size), torch.rand(size)
    assert torch.equal(rpc.rpc_sync(f"worker{1 - rank}", torch.add, (left, right)), left + right)
rpc.shutdown()
print(len(sizes), "sums are right")
