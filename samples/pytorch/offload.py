"""Two models take turns on the GPU, as in a pipeline that has room for only one. It knows nothing of gpuvm.

    python offload.py
    gpuvm run -- python offload.py
"""

# mypy: disable-error-code="import-not-found"
import hashlib
import sys
import time

import torch
from torch import nn

WIDTH, LAYERS, REQUESTS = 2048, 6, 10


def new_model() -> nn.Module:
    """A transformer of 1.1 GiB, with random weights."""
    layers = (nn.TransformerEncoderLayer(WIDTH, 16, 4 * WIDTH, batch_first=True) for _ in range(LAYERS))
    return nn.Sequential(*layers).eval()


def answer(request: torch.Tensor, models: list[nn.Module]) -> torch.Tensor:
    state = request.to("cuda")
    for model in models:
        model.to("cuda")
        with torch.no_grad():
            state = model(state)
        model.to("cpu")  # makes room for the next
    return state.cpu()


def main() -> None:
    if not torch.cuda.is_available():
        sys.exit("PyTorch finds no CUDA device")
    torch.manual_seed(0)
    models = [new_model(), new_model()]
    requests = torch.randn(REQUESTS, 1, 64, WIDTH)
    answer(requests[0], models)  # starts CUDA and loads the kernels

    start = time.perf_counter()
    digest = hashlib.sha256()
    for request in requests:
        digest.update(answer(request, models).numpy())
    seconds = time.perf_counter() - start

    # The time goes to stderr, since `gpuvm compare` expects the same output from every run.
    print(f"{REQUESTS} requests in {seconds:.2f} s on {torch.cuda.get_device_name()}", file=sys.stderr)
    print("digest", digest.hexdigest()[:16])


if __name__ == "__main__":
    main()
