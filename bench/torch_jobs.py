"""Times jobs that PyTorch users run: torch_jobs.py NAME... prints "NAME seconds digest" for each.

Run it plain and under gpuvm; the digests must be equal. Jobs in one process share allocators and gpuvm's policy, so
give each its own process for figures that are to be compared closely.
"""

# mypy: disable-error-code="import-not-found, import-untyped"
import hashlib
import os
import sys
import tempfile
import time
from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import nn

DEVICE = "cuda"
Job = Callable[[int], Iterable[torch.Tensor]]  # takes a number of steps, and returns its results


def perceptron(width: int, depth: int) -> nn.Module:
    """Normalised, so that the signal survives any depth and a wrong weight changes the digest."""
    blocks = (nn.Sequential(nn.Linear(width, width), nn.GELU(), nn.LayerNorm(width)) for _ in range(depth))
    return nn.Sequential(*blocks)


def loss_of(model: nn.Module, batch: torch.Tensor) -> torch.Tensor:
    return nn.functional.mse_loss(model(batch), batch)


def sums_of(model: nn.Module) -> torch.Tensor:
    return torch.stack([parameter.detach().sum(dtype=torch.float64) for parameter in model.parameters()])


def accelerate_offload() -> tuple[Job, int]:
    """Accelerate keeps 512 MiB of weights on the host, and uploads each layer's for each forward pass."""
    from accelerate import cpu_offload  # only this job needs the package

    model = cpu_offload(perceptron(2048, 32).eval(), execution_device=torch.device(DEVICE))
    start = torch.randn(16, 2048).to(DEVICE)

    def job(steps: int) -> list[torch.Tensor]:
        with torch.no_grad():
            return [model(start + step) for step in range(steps)]

    return job, 24


def activation_offload() -> tuple[Job, int]:
    """Training in which what the backward pass needs, about 600 MiB, waits in ordinary host memory."""
    model, batch = perceptron(1024, 6).to(DEVICE), torch.randn(8192, 1024).to(DEVICE)
    optimiser = torch.optim.SGD(model.parameters(), lr=0.01)

    def job(steps: int) -> list[torch.Tensor]:
        for _ in range(steps):
            optimiser.zero_grad()
            with torch.autograd.graph.save_on_cpu(pin_memory=False):
                loss = loss_of(model, batch)
            loss.backward()
            optimiser.step()
        return [sums_of(model)]

    return job, 5


def cpu_optimiser() -> tuple[Job, int]:
    """Adam runs on the host, which reads 128 MiB of gradients and rewrites as many weights at each step."""
    model, batch = perceptron(2048, 8), torch.randn(256, 2048).to(DEVICE)
    masters = [parameter.detach().clone() for parameter in model.parameters()]
    pairs = list(zip(masters, model.to(DEVICE).parameters(), strict=True))
    optimiser = torch.optim.Adam(masters, lr=1e-4)

    def job(steps: int) -> list[torch.Tensor]:
        for _ in range(steps):
            model.zero_grad()
            loss_of(model, batch).backward()
            for master, parameter in pairs:
                master.grad = parameter.grad.cpu()
            optimiser.step()
            with torch.no_grad():
                for master, parameter in pairs:
                    parameter.copy_(master)
        return [sums_of(model)]

    return job, 10


def checkpoints() -> tuple[Job, int]:
    """After each training step a model of 256 MiB is saved to a file, and another is loaded from that."""
    model, restored = (perceptron(2048, 16).to(DEVICE) for _ in range(2))
    batch = torch.randn(256, 2048).to(DEVICE)
    optimiser = torch.optim.SGD(model.parameters(), lr=0.01)

    def step(path: str) -> torch.Tensor:
        optimiser.zero_grad()
        loss_of(model, batch).backward()
        optimiser.step()
        torch.save(model.state_dict(), path)
        restored.load_state_dict(torch.load(path, weights_only=True))
        os.remove(path)  # ext4 would flush a file that is overwritten, and the disk would set the pace
        return sums_of(restored)

    def job(steps: int) -> list[torch.Tensor]:
        with tempfile.TemporaryDirectory() as folder:
            return [step(os.path.join(folder, "model.pt")) for _ in range(steps)]

    return job, 3


def data_loader() -> tuple[Job, int]:
    """Each epoch forks workers, which read features that the GPU has just computed and make batches of 4 MiB."""
    encoder, head = (perceptron(1024, 2).to(DEVICE) for _ in range(2))
    samples = torch.randn(32768, 1024)
    optimiser = torch.optim.SGD(head.parameters(), lr=0.01)

    def batches_of(features: torch.Tensor) -> Any:
        # Few and small, since the batches pass through /dev/shm, which is 64 MiB in many containers.
        dataset = torch.utils.data.TensorDataset(features)
        return torch.utils.data.DataLoader(dataset, 1024, shuffle=True, num_workers=2, multiprocessing_context="fork")

    def job(epochs: int) -> list[torch.Tensor]:
        for epoch in range(epochs):
            with torch.no_grad():
                features = encoder(samples.to(DEVICE) + epoch).cpu()
            for (batch,) in batches_of(features):
                optimiser.zero_grad()
                loss_of(head, batch.to(DEVICE)).backward()
                optimiser.step()
        return [sums_of(head)]

    return job, 3


def cpu_threads() -> tuple[Job, int]:
    """Short parallel loops on the CPU, around which OpenMP makes raw system calls, while a result waits on the GPU."""
    state = torch.randn(64, 8192)

    def job(steps: int) -> list[torch.Tensor]:
        result = (torch.ones(16 << 20).to(DEVICE) * 2).cpu()
        for _ in range(steps):
            state.mul_(0.5).add_(1)
        return [state, result[:1]]

    return job, 60_000


JOBS = {
    job.__name__: job
    for job in (accelerate_offload, activation_offload, cpu_optimiser, checkpoints, data_loader, cpu_threads)
}


def digest_of(results: Iterable[torch.Tensor]) -> str:
    """Waits for the device, and pays for whatever was only postponed."""
    digest = hashlib.sha256()
    for result in results:
        digest.update(result.cpu().numpy().tobytes())
    return digest.hexdigest()[:16]


def measure(name: str) -> None:
    torch.manual_seed(0)
    job, steps = JOBS[name]()
    digest_of(job(1))  # loads the kernels
    start = time.perf_counter()
    digest = digest_of(job(steps))
    print(f"{name} {time.perf_counter() - start:.4f} {digest}", flush=True)


def main() -> None:
    names = sys.argv[1:]
    if not names or not set(names) <= set(JOBS):
        sys.exit("\n".join([str(__doc__), *(f"{name}: {job.__doc__}" for name, job in JOBS.items())]))
    os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")  # without it, cuBLAS does not promise equal results
    if not torch.cuda.is_available():
        sys.exit("PyTorch finds no CUDA device")
    for name in names:
        measure(name)


if __name__ == "__main__":
    main()
