"""One process of a plain JAX job, with one GPU each, that tries XLA's collectives.

Every process makes all the data from a seed, and so works out with NumPy what it should get.
Process 0 prints `ok NAME` or `FAILED NAME` for each check.
"""

import faulthandler
import os
import sys
from collections.abc import Callable

import jax
import numpy as np
from jax import lax
from jax.experimental import multihost_utils
from jax.sharding import Mesh, NamedSharding, PartitionSpec

AXIS = "ranks"
SECONDS_PER_CHECK = 60
# XLA may choose its way by the size.
COUNTS = (1009, 1 << 20)


def matches(
    collective: Callable[[jax.Array], jax.Array], inputs: np.ndarray, wanted: np.ndarray
) -> bool:
    """Both arrays have a row for each process."""
    rows = NamedSharding(Mesh(np.array(jax.devices()), (AXIS,)), PartitionSpec(AXIS))
    mapped = jax.shard_map(
        lambda block: collective(block[0])[None],
        mesh=rows.mesh,
        in_specs=rows.spec,
        out_specs=rows.spec,
    )
    # The result takes over the memory of the donated poison.
    run = jax.jit(lambda values, _: mapped(values), donate_argnums=1, keep_unused=True)
    poison = np.full(wanted.shape, np.nan, np.float32)
    result = run(
        jax.make_array_from_callback(inputs.shape, rows, lambda index: inputs[index]),
        jax.make_array_from_callback(poison.shape, rows, lambda index: poison[index]),
    )
    (shard,) = result.addressable_shards
    return bool(np.array_equal(np.asarray(shard.data), wanted[shard.index]))


def main() -> int:
    rank, size = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
    coordinator = f"{os.environ['MASTER_ADDR']}:{os.environ['MASTER_PORT']}"
    # Otherwise the first process takes three quarters of a GPU that the others may share.
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    # Otherwise a plugin that does not load would leave the checks to pass on the CPU.
    jax.config.update("jax_platforms", "cuda")
    jax.distributed.initialize(
        coordinator,
        num_processes=size,
        process_id=rank,
        local_device_ids=[int(os.environ.get("LOCAL_RANK", "0"))],
        cluster_detection_method="deactivate",
        coordinator_bind_address=coordinator,
        initialization_timeout=SECONDS_PER_CHECK,
    )

    ring = [(source, (source + 1) % size) for source in range(size)]
    # What a process does with its (size, count) block, and NumPy with the stack of all blocks.
    checks: dict[str, tuple[Callable[..., jax.Array], Callable[..., np.ndarray]]] = {
        "psum": (lambda x: lax.psum(x, AXIS), lambda x: np.stack([x.sum(0)] * size)),
        "all_gather": (lambda x: lax.all_gather(x, AXIS), lambda x: np.stack([x] * size)),
        "psum_scatter": (lambda x: lax.psum_scatter(x, AXIS), lambda x: x.sum(0)),
        "ppermute": (lambda x: lax.ppermute(x, AXIS, ring), lambda x: np.roll(x, 1, axis=0)),
        "all_to_all": (lambda x: lax.all_to_all(x, AXIS, 0, 0), lambda x: x.swapaxes(0, 1)),
    }
    random = np.random.default_rng(1)
    failed = False
    for name, (collective, reference) in checks.items():
        faulthandler.dump_traceback_later(SECONDS_PER_CHECK, exit=True)
        right = True
        for count in COUNTS:
            # Small and whole, so that sums are exact in any order.
            inputs = random.integers(1, 1 << 16, (size, size, count)).astype(np.float32)
            if not matches(collective, inputs, reference(inputs)):
                print(f"FAILED {name} of {count} on process {rank}", file=sys.stderr, flush=True)
                right = False
        everywhere = multihost_utils.process_allgather(np.int32(right)).all()
        failed |= not (right and everywhere)
        if rank == 0:
            print("ok" if right and everywhere else "FAILED", name, flush=True)
    jax.distributed.shutdown()
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
