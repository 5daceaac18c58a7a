"""Real agent frameworks and the Codex CLI, with a scripted backend playing the model."""

import contextlib
import json
import os
import subprocess

import openai
import pytest
from pydantic import BaseModel

from tests.support.engines import Script, Vllm
from tests.support.offline import Case
from tests.support.optional import package, program
from tests.support.running import running, served
from tests.support.standins import standin

each_api = pytest.mark.parametrize("api", ["chat", "responses"])
ANSWER = {"city": "Oslo", "degrees": 17}


class Forecast(BaseModel):
    city: str
    degrees: int


def get_weather(city: str) -> str:
    """Get the weather."""
    return f"17 degrees in {city}"


@pytest.fixture
def loop(engines):
    """Scripts a call and then a last turn, and checks that the second prompt held the result."""
    engine, write = engines["hy_v4"], Case("hy_v4").write

    @contextlib.contextmanager
    def script(content="", calls=()):
        engine.queue = [Script(write("Look it up.", calls=[("get_weather", {"city": "Oslo"})]))]
        last = engine.play(write("Now answer.", content, calls))
        yield
        assert "17 degrees in Oslo" in engine.sampler.decode(last.prompts[0])

    return script


@each_api
async def test_the_agents_sdk(gateway, loop, api):
    agents = package("agents")
    agents.set_tracing_disabled(True)
    kind = agents.OpenAIChatCompletionsModel if api == "chat" else agents.OpenAIResponsesModel
    model = kind("hy_v4", openai.AsyncOpenAI(base_url=f"{gateway.url}/v1", api_key="unused"))
    agent = agents.Agent("Helper", model=model, tools=[agents.function_tool(get_weather)], output_type=Forecast)
    with loop(json.dumps(ANSWER)):
        run = agents.Runner.run_streamed(agent, "Weather?")
        assert [event async for event in run.stream_events()]
    assert run.final_output == Forecast(**ANSWER)


@each_api
async def test_pydantic_ai(gateway, loop, api):
    agent = package("pydantic_ai").Agent
    models, providers = package("pydantic_ai.models.openai"), package("pydantic_ai.providers.openai")
    kind = models.OpenAIChatModel if api == "chat" else models.OpenAIResponsesModel
    model = kind("hy_v4", provider=providers.OpenAIProvider(base_url=f"{gateway.url}/v1", api_key="unused"))
    with loop(calls=[("final_result", ANSWER)]):
        async with agent(model, tools=[get_weather], output_type=Forecast).run_stream("Weather?") as run:
            assert await run.get_output() == Forecast(**ANSWER)


@each_api
def test_langchain(gateway, loop, api):
    model = package("langchain_openai").ChatOpenAI(
        model="hy_v4",
        base_url=f"{gateway.url}/v1",
        api_key="unused",
        use_responses_api=api == "responses",
        streaming=True,
    )
    strategy = package("langchain.agents.structured_output").ProviderStrategy(Forecast)
    agent = package("langchain.agents").create_agent(model, [get_weather], response_format=strategy)
    with loop(json.dumps(ANSWER)):
        result = agent.invoke({"messages": "Weather?"})
    assert result["structured_response"] == Forecast(**ANSWER)


def test_codex_edits_a_file(tmp_path):
    codex, home, work = program("codex"), tmp_path / "home", tmp_path / "work"
    (home / ".codex").mkdir(parents=True)
    work.mkdir()
    (work / "note.txt").write_text("old text\n")
    engine, write = Vllm(standin("hy_v4"), context=200_000).start(), Case("hy_v4").write
    engine.queue = [
        Script(write("Edit it.", calls=[("exec_command", {"cmd": "sed -i s/old/new/ note.txt && cat note.txt"})]))
    ]
    last = engine.play(write("Done.", "I changed the note."))
    with running(served(engine, "hy_v4")) as gateway:
        (home / ".codex" / "config.toml").write_text(f"""
            model = "standin"
            model_provider = "gateway"
            check_for_update_on_startup = false
            analytics.enabled = false
            feedback.enabled = false
            otel = {{ exporter = "none", metrics_exporter = "none" }}
            features = {{ plugins = false, apps = false }}
            [model_providers.gateway]
            name = "gateway"
            base_url = "{gateway.url}/v1"
            wire_api = "responses"
        """)
        line = [codex, "exec", "--skip-git-repo-check", "--sandbox", "workspace-write", "Change the note."]
        environment = {"HOME": str(home), "PATH": os.environ["PATH"]}
        result = subprocess.run(
            line, cwd=work, env=environment, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=120
        )
    assert (result.returncode, result.stdout.strip()) == (0, "I changed the note."), result.stderr
    assert (work / "note.txt").read_text() == "new text\n", result.stderr
    assert "new text" in engine.sampler.decode(last.prompts[0])
