"""The one training loop."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch

from surrogatelib.core.checkpoints import Checkpoint
from surrogatelib.core.errors import UserError
from surrogatelib.core.metrics import relative_errors
from surrogatelib.core.progress import progress
from surrogatelib.core.ragged import Ragged
from surrogatelib.core.store import cache_folder, cache_key

_STEP_VERSION = 1
_SECONDS_BETWEEN_CHECKPOINTS = 5
_WARM_UP = 0.05

Data = tuple[Ragged, np.ndarray]


@dataclass(frozen=True)
class Schedule:
    """AdamW, with a learning rate that warms up and then falls in a line to zero."""

    epochs: int
    batch_size: int
    learning_rate: float
    weight_decay: float = 0.0


@dataclass(frozen=True)
class Trained:
    """A network at its best epoch, on the CPU, with a row of `history` for each epoch."""

    network: torch.nn.Module
    history: list[dict[str, float]]

    @property
    def weights(self) -> dict[str, np.ndarray]:
        """The network's weights by name."""
        return {name: value.numpy() for name, value in self.network.state_dict().items()}


def train(
    build: Callable[[], torch.nn.Module],
    training: Data,
    validation: Data,
    schedule: Schedule,
    *,
    seed: int,
    name: str,
    version: int,
) -> Trained:
    """Minimise MAPE, on a GPU if there is one, and keep the epoch that validates best.

    Progress is cached under the data, the initial network, the schedule and the seed: a second
    call resumes, or returns at once. Raise `version` when the network's `forward` changes.
    """
    if schedule.epochs < 1:
        raise UserError(f"{name}: need at least 1 epoch, got {schedule.epochs}")
    torch.manual_seed(seed)
    network = build()
    key = cache_key(
        (_STEP_VERSION, version, seed, schedule, str(network)),
        *(value.numpy() for value in network.state_dict().values()),
        *(part for x, y in (training, validation) for part in (x.values, x.starts, y)),
    )
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    network.to(device)
    optimizer = torch.optim.AdamW(
        network.parameters(), weight_decay=schedule.weight_decay, fused=True
    )
    checkpoint = Checkpoint(cache_folder("training") / f"{key}.safetensors", network, optimizer)
    history = checkpoint.history

    def loss(data: Data, rows: np.ndarray) -> torch.Tensor:
        batch = torch.from_numpy(data[0].padded(rows)).to(device)
        labels = torch.tensor(data[1][rows], dtype=torch.float32, device=device)
        return relative_errors(network(batch), labels).mean()

    saved = time.monotonic()
    with progress(f"training {name}", schedule.epochs, "epochs", len(history)) as advance:
        for epoch in range(len(history), schedule.epochs):
            started = time.monotonic()
            # Seeding each epoch makes a resumed run the same as an unbroken one.
            random = np.random.default_rng([seed, epoch])
            torch.manual_seed(int(random.integers(2**31)))

            network.train()
            batches, train_error = training[0].batches(schedule.batch_size, random), 0.0
            for step, rows in enumerate(batches):
                done = (epoch + (step + 0.5) / len(batches)) / schedule.epochs
                rate = schedule.learning_rate * min(done / _WARM_UP, (1 - done) / (1 - _WARM_UP))
                optimizer.param_groups[0]["lr"] = rate
                optimizer.zero_grad()
                error = loss(training, rows)
                error.backward()
                torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0, foreach=True)
                optimizer.step()
                train_error += error.item() * len(rows) / len(training[0])

            network.eval()
            with torch.no_grad():
                validation_error = sum(
                    loss(validation, rows).item() * len(rows) / len(validation[0])
                    for rows in validation[0].batches(schedule.batch_size, random)
                )
            if not math.isfinite(validation_error):
                raise UserError(f"{name}: training diverged in epoch {epoch + 1}")
            if all(validation_error < row["validation_mape"] for row in history):
                checkpoint.keep_as_best()
            now = time.monotonic()
            history.append(
                {
                    "epoch": epoch + 1,
                    "train_mape": train_error,
                    "validation_mape": validation_error,
                    "seconds": now - started,
                }
            )
            if now - saved > _SECONDS_BETWEEN_CHECKPOINTS or len(history) == schedule.epochs:
                checkpoint.save()
                saved = now
            advance(1)
    network.load_state_dict(checkpoint.best)
    return Trained(network.cpu().eval(), history)
