import contextlib

import pytest
from hypothesis import HealthCheck, settings

from tests.support.engines import ENGINES, Vllm
from tests.support.running import eventually, running, served
from tests.support.standins import MAIN, standin

settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=30, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def fleets():
    """For a kind of backend: one gateway that serves the five main formats, and the engine of each."""
    with contextlib.ExitStack() as stack:
        started = {}

        def fleet(kind):
            if kind not in started:
                engines = {name: ENGINES[kind](standin(name), name).start() for name in MAIN}
                gateway = stack.enter_context(running({"models": [served(e, name) for name, e in engines.items()]}))
                eventually(lambda: gateway.log.count('"message":"ready"') == len(MAIN))
                started[kind] = gateway, engines
            return started[kind]

        yield fleet


@pytest.fixture
def gateway(fleets):
    return fleets("vllm")[0]


@pytest.fixture
def engines(fleets):
    return fleets("vllm")[1]


@pytest.fixture
def engine():
    """A vLLM of its own, for a test that starts its own gateway."""
    engine = Vllm(standin("hermes")).start()
    yield engine
    engine.stop()
