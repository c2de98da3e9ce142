"""A stand-in for a real model and its training: 16 layers of 16 MiB."""

import zlib
from collections.abc import Iterable, Iterator

import torch

LAYERS = 16
WIDTH = 2048


def allocate() -> list[torch.Tensor]:
    return [torch.zeros(WIDTH, WIDTH, device="cuda") for _ in range(LAYERS)]


def trained(version: int) -> Iterator[torch.Tensor]:
    """The layers of a version, on the CPU. They come from a seed, so that anyone can check them."""
    generator = torch.Generator().manual_seed(version)
    bound = (3 / WIDTH) ** 0.5
    for _ in range(LAYERS):
        yield torch.empty(WIDTH, WIDTH).uniform_(-bound, bound, generator=generator)


def forward(weights: Iterable[torch.Tensor], values: torch.Tensor) -> torch.Tensor:
    for layer in weights:
        values = torch.tanh(layer @ values)
    return values


def checksum(weights: Iterable[torch.Tensor]) -> int:
    crc = 0
    for layer in weights:
        crc = zlib.crc32(layer.cpu().numpy(), crc)
    return crc
