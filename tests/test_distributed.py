"""Training in two CPU processes."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
import torch
from toys import TINY, as_flags, make_pictures, same_weights, weights

import parascribe
from parascribe.captioners.storage import read_tensors
from parascribe.training.checkpoint import read_position

TORCHRUN = [
    sys.executable,
    "-m",
    "torch.distributed.run",
    "--nproc-per-node=2",
    "--master-addr=127.0.0.1",
    "--master-port=29617",
]


def command(features, output, recipe, settings):
    data = [features / "paragraphs_v1.json", "--features", features / "features"]
    return [
        *TORCHRUN,
        "-m",
        "parascribe",
        "train",
        *data,
        "--output",
        output,
        "--recipe",
        recipe,
        *as_flags(settings),
    ]


@pytest.mark.parametrize("recipe", ["pag-meg-scst", "paracnn-twin"])
def test_two_processes_take_the_step_that_one_would(features, tmp_path, recipe):
    # One step on all 28 texts leaves the gradient in Adam's memory, unblurred by its division.
    settings = TINY | {
        "network.dropout": 0,
        "epochs": 1,
        "batch_size": 28,
        "learning_rate": 1e-6,
        "select": "last",
    }
    subprocess.run(command(features, tmp_path / "two", recipe, settings), check=True)
    run = parascribe.train(
        features / "paragraphs_v1.json",
        tmp_path / "one",
        recipe,
        features=features / "features",
        settings=settings,
    )
    for stage in run.stages:
        one, two = (
            read_tensors(tmp_path / f"{n}/checkpoints/{stage}.safetensors")[0]
            for n in ("one", "two")
        )
        gradients = [
            torch.cat([t[name].flatten() for name in one if name.endswith("exp_avg")])
            for t in (one, two)
        ]
        assert (
            gradients[0].norm() > 0
            and (gradients[0] - gradients[1]).norm() < 1e-3 * gradients[0].norm()
        )
        critic = [name for name in one if name.startswith("now/critic.gru.weight_ih")]
        assert bool(critic) == ("twin" in recipe)
        assert all(torch.allclose(one[name], two[name], atol=2e-4) for name in critic)


def test_pictures_are_shared_out_and_a_process_may_get_no_text(tiny, tmp_path):
    data, settings = (
        make_pictures(tmp_path / "data", each=1),
        tiny | {"vision.grid": 1, "epochs": 1, "batch_size": 1, "network.dropout": 0},
    )
    settings |= {"stages": ["meg", "writer", "verifier"], "grounded": True, "strangers": ["noise"]}
    subprocess.run(
        [*TORCHRUN, "-m", "parascribe", "train", data, "-o", tmp_path / "two", *as_flags(settings)],
        check=True,
    )
    parascribe.train(data, tmp_path / "one", settings=settings)
    one, two = (
        json.loads((tmp_path / n / "log.jsonl").read_text().splitlines()[0]) for n in ("one", "two")
    )
    assert two["val_loss"] == pytest.approx(one["val_loss"], rel=1e-3)


@pytest.mark.skipif(sys.platform != "linux", reason="finds the workers through /proc")
def test_a_killed_worker_loses_only_the_work_since_the_last_checkpoint(features, tmp_path):
    settings = TINY | {"epochs": 12, "checkpoint_seconds": 0}
    killed, checkpoint = (
        command(features, tmp_path / "killed", "paracnn", settings),
        tmp_path / "killed/checkpoints/writer.safetensors",
    )
    launcher = subprocess.Popen(killed)
    while launcher.poll() is None and not (
        checkpoint.exists() and read_position(checkpoint).epoch >= 2
    ):
        time.sleep(0.005)
    workers = Path(f"/proc/{launcher.pid}/task/{launcher.pid}/children").read_text().split()
    os.kill(int(workers[-1]), signal.SIGKILL)
    assert launcher.wait() != 0
    reached = read_position(checkpoint).epoch
    resumed = subprocess.run(killed, capture_output=True, text=True)
    assert resumed.returncode == 0, resumed.stderr
    assert f"resuming in epoch {reached + 1}" in resumed.stderr
    subprocess.run(command(features, tmp_path / "whole", "paracnn", settings), check=True)
    assert same_weights(weights(tmp_path / "whole"), weights(tmp_path / "killed"))


@pytest.mark.skipif(sys.platform != "linux", reason="finds the threads through /proc")
def test_the_group_waits_long_and_no_thread_of_it_lives_on_to_abort_a_finished_run(tmp_path):
    (script := tmp_path / "script.py").write_text(
        "import atexit, pathlib, torch\n"
        "from parascribe.core.distributed import Distributed\n"
        "tasks = pathlib.Path('/proc/self/task')\n"
        "atexit.register(lambda: print([name.read_text() for name in tasks.glob('*/comm')]))\n"
        "start = torch.distributed.init_process_group\n"
        "torch.distributed.init_process_group = lambda **k: print(k['timeout']) or start(**k)\n"
        "def train(dist):\n"
        "    shared = dist.shared(torch.nn.Linear(1, 1))\n"
        "    dist.backward(shared(torch.ones(1)))\n"
        "train(Distributed('cpu'))\n"
        "torch.optim.AdamW([torch.ones(1, requires_grad=True)])\n"
    )
    threads = subprocess.check_output([*TORCHRUN, script], text=True)
    assert "python" in threads and "gloo" not in threads
    assert "7 days" in threads  # how long a process waits for another


def test_two_processes_describe_every_picture_once(run, trained, pictures, tmp_path):
    arguments = ["describe", "--data", pictures, "--model", trained, "--format", "jsonl"]
    subprocess.run([*TORCHRUN, "-m", "parascribe", *arguments, "-o", tmp_path / "out"], check=True)
    assert (tmp_path / "out").read_text() == run(*arguments).out
