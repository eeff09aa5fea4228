"""Threads, processes, forks and installs that cannot be written to."""

import multiprocessing
import os
import shutil
import subprocess
import sys
import threading
from pathlib import Path
from types import SimpleNamespace

import joblib
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from threadpoolctl import threadpool_info

import hmtseg_sklearn
from hmtseg_sklearn import BoundaryRefinementSegmenter as Segmenter
from hmtseg_sklearn import DTCWTTransformer, GHMTContourExtractor
from hmtseg_sklearn._compute import threads
from hmtseg_sklearn._segment.evidence.pixels import fit as pixels_fit
from tests.textures import halves, scribble

IMAGE, TRUTH = halves((256, 480))


def run_everything(n_jobs=2):
    models = [
        Segmenter(n_jobs=n_jobs, tile_size=224).fit([IMAGE], [scribble(TRUTH)]),
        Segmenter(n_jobs=n_jobs, evidence="learned").fit([IMAGE[:48]], [TRUTH[:48]]),
    ]
    others = [DTCWTTransformer(n_jobs=n_jobs), GHMTContourExtractor(n_jobs=n_jobs)]
    results = [model.predict_proba([IMAGE, IMAGE[:50]])[0] for model in models]
    results += [other.fit_transform([IMAGE])[0] for other in others]
    return [joblib.hash(result.tobytes()) for result in results]


@pytest.fixture(scope="module")
def expected():
    return run_everything(n_jobs=1)


@pytest.mark.parametrize("backend", ["threading", "loky"])
def test_concurrent_callers_get_identical_results(expected, backend):
    before = [pool["num_threads"] for pool in threadpool_info()]
    jobs = [joblib.delayed(run_everything)() for _ in range(3)]
    assert joblib.Parallel(2, backend=backend)(jobs) == [expected] * 3
    assert [pool["num_threads"] for pool in threadpool_info()] == before


def test_colour_crops_teach_the_same_network_on_any_threads_and_if_cut_again(monkeypatch):
    image = np.dstack([IMAGE, IMAGE[::-1], np.roll(IMAGE, 5, axis=0)])[:48]
    model = Segmenter(evidence={"pixels": 1}, n_jobs=1)
    expected = model.fit([image], [TRUTH[:48]]).predict_proba([image])
    monkeypatch.setattr(pixels_fit, "WAITING_BYTES", 0)
    model.set_params(n_jobs=2).fit([image], [TRUTH[:48]])
    assert_array_equal(model.predict_proba([image]), expected)


@pytest.mark.skipif(sys.platform != "linux", reason="forks are safe on Linux alone")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_fork_after_a_fit(expected):
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(run_everything).get(timeout=120) == expected


def test_an_install_with_nowhere_to_cache(tmp_path):
    package = tmp_path / "hmtseg_sklearn"
    ignore = shutil.ignore_patterns("__pycache__")
    shutil.copytree(Path(hmtseg_sklearn.__file__).parent, package, ignore=ignore)
    # Files where folders are due stop even root from writing.
    for folder in package.glob("**/"):
        (folder / "__pycache__").touch()
    (tmp_path / "home").touch()
    environment = {k: v for k, v in os.environ.items() if not k.startswith(("NUMBA", "XDG"))}
    script = (
        "import numpy as np, hmtseg_sklearn as h;"
        "x = np.random.default_rng(0).normal(size=(1, 32, 32));"
        "print(h.HMTTextureModel().fit(x).score(x), h.__file__)"
    )
    environment["HOME"] = str(tmp_path / "home")
    out = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, env=environment)
    score, source = out.decode().split(maxsplit=1)
    assert np.isfinite(float(score)) and Path(source.strip()).parent.samefile(package)
    assert not list(tmp_path.rglob("*.nb[ic]"))


def test_the_kernels_on_a_processor_with_narrow_vectors(tmp_path):
    environment = os.environ | {"NUMBA_CPU_NAME": "generic", "NUMBA_CACHE_DIR": str(tmp_path)}
    tests = Path(__file__).parents[1]
    files = [tests / "hmt/test_quadtree.py", tests / "segment/decode/test_refinement.py"]
    command = [sys.executable, "-m", "pytest", "-n0", "-k", "emissions or squares or trws", *files]
    subprocess.run(command, env=environment, check=True)


def test_a_saved_model_gives_the_same_maps_in_a_new_process(tmp_path):
    model = Segmenter(evidence="learned").fit([IMAGE[:48]], [TRUTH[:48]])
    joblib.dump((model, IMAGE), tmp_path / "model.joblib")
    script = (
        "import joblib, sys; model, image = joblib.load(sys.argv[1], mmap_mode='r');"
        "joblib.dump(model.predict_proba([image]), sys.argv[2])"
    )
    paths = [tmp_path / "model.joblib", tmp_path / "result"]
    subprocess.run([sys.executable, "-c", script, *paths], check=True)
    assert_array_equal(joblib.load(paths[1]), model.predict_proba([IMAGE]))


KERNEL = """
from hmtseg_sklearn._compute.jit import kernel

@kernel()
def double(x):
    return 2 * x
"""


@pytest.mark.parametrize("fault", ["gone", "full"])
def test_a_cache_that_cannot_be_written_midway(tmp_path, fault):
    if fault == "full" and os.name != "posix":
        pytest.skip("needs POSIX limits")
    (tmp_path / "module.py").write_text(KERNEL)
    spoil = {
        "gone": "import shutil; shutil.rmtree('cache'); open('cache', 'w').close()",
        "full": "import resource as r; r.setrlimit(r.RLIMIT_FSIZE, (2000, 2000))",
    }
    script = f"from module import double; double(1); {spoil[fault]}; assert double(1.5) == 3"
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=environment, check=True)


def run_with_cache(folder, source, script):
    if source:
        (folder / "module.py").write_text(source)
    environment = os.environ | {"NUMBA_CACHE_DIR": str(folder / "cache")}
    subprocess.run([sys.executable, "-B", "-c", script], cwd=folder, env=environment, check=True)


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX limits")
def test_a_cache_that_was_written_in_part_never_gives_an_older_releases_code(tmp_path):
    run_with_cache(tmp_path, KERNEL, "from module import double; double(1)")
    [index], [code] = (list(tmp_path.rglob(pattern)) for pattern in ("*.nbi", "*.nbc"))
    room = (index.stat().st_size + code.stat().st_size) // 2  # for the index alone
    limit = f"import resource as r; r.setrlimit(r.RLIMIT_FSIZE, ({room}, {room}))"
    script = f"from module import double; {limit}; assert double(1) == 20"
    run_with_cache(tmp_path, KERNEL.replace("2 * x", "20 * x"), script)
    run_with_cache(tmp_path, None, "from module import double; assert double(1) == 20")


def test_an_older_releases_cache_that_names_a_class_which_has_gone(tmp_path):
    source = KERNEL.replace("2 * x", "2 * x.value") + (
        "from collections import namedtuple\nOld = namedtuple('Old', 'value')"
    )
    script = "from module import *; assert double(Old(1)) == 2"
    run_with_cache(tmp_path, source, script)
    run_with_cache(tmp_path, source.replace("Old", "Newer"), script.replace("Old", "Newer"))


class PerThreadBlas(threading.local):
    """As MKL behaves under threadpoolctl: a limit holds for the thread that set it."""

    internal_api, num_threads = "mkl", 8

    def set_num_threads(self, n_threads):
        self.num_threads = n_threads


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_each_worker_uses_one_blas_thread(monkeypatch, n_jobs):
    def count(_):
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    assert set.union(*threads.thread_map(count, range(4), n_jobs)) <= {1}
    library = PerThreadBlas()
    controller = SimpleNamespace(lib_controllers=[library], limit=threads._blas().limit)
    monkeypatch.setattr(threads, "_blas", lambda: controller)
    assert threads.thread_map(lambda _: library.num_threads, range(4), n_jobs) == [1] * 4
    assert library.num_threads == 8
