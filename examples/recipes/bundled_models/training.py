"""The training loop."""

import time
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np
import torch
from optimizer import StaticOptimizer
from storage import create_atomically
from student import Student
from torch import Tensor

PEAK_LEARNING_RATE, WARMUP_STEPS, SAVE_INTERVAL = 4e-3, 100, 1000


def _capture_graph(run_step: Callable[[], Tensor]) -> Callable[[], Tensor]:
    """Return a function that replays `run_step` without the overhead of kernel launches."""
    stream = torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        for _ in range(3):
            run_step()
    torch.cuda.current_stream().wait_stream(stream)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=stream, capture_error_mode="thread_local"):
        loss = run_step()

    def replay_step() -> Tensor:
        graph.replay()
        return loss

    return replay_step


def train_student(
    student: Student,
    batches: Iterable[dict[str, np.ndarray]],
    state_path: Path,
    step_count: int,
    max_seconds: float,
) -> None:
    """Train for `step_count` steps, decaying the learning rate sooner if `max_seconds` requires it.

    The weights and the progress are saved to `state_path`, and a later call resumes from them.
    """
    device, initial_progress = student.model.device, 0.0
    if state_path.exists():
        weights, initial_progress = torch.load(state_path, device)
        student.load_state_dict(weights)
    optimizer, iterator = (
        StaticOptimizer(student.train(), device, PEAK_LEARNING_RATE),
        iter(batches),
    )
    inputs = {name: torch.tensor(array, device=device) for name, array in next(iterator).items()}

    def run_step() -> Tensor:
        student.zero_grad()
        with torch.autocast("cuda", torch.bfloat16, device.type == "cuda", cache_enabled=False):
            loss = student({n: t if t.is_floating_point() else t.long() for n, t in inputs.items()})
        loss.backward()
        torch.nn.utils.clip_grad_norm_(student.parameters(), 1.0)
        optimizer.step()
        return loss.detach()

    step_function = _capture_graph(run_step) if device.type == "cuda" else run_step
    start_time, progress, step, losses = time.monotonic(), initial_progress, 0, []
    while progress < 1:
        step += 1
        optimizer.learning_rate.fill_(PEAK_LEARNING_RATE * min(step / WARMUP_STEPS, 1 - progress))
        for name, array in next(iterator).items():
            inputs[name].resize_(array.shape).copy_(torch.from_numpy(array), non_blocking=True)
        losses.append(step_function().clone())
        elapsed = time.monotonic() - start_time
        progress = initial_progress + max(step / step_count, elapsed / max_seconds)
        if step % SAVE_INTERVAL == 0 or progress >= 1:
            print(
                f"step {step}, {elapsed:.0f} s: loss {torch.stack(losses).mean():.4f}", flush=True
            )
            losses.clear()
            with create_atomically(state_path) as path:
                torch.save((student.state_dict(), progress), path)
