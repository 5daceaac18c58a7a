"""Force one call to each of some tools at temperature 1, and validate what comes back.

    python -m benchmarks.forced_calls GATEWAY_URL TOOLS.jsonl [COUNT]

Each line of TOOLS.jsonl has a "function".
"""

import json
import random
import sys
import time
from collections import Counter
from pathlib import Path

import jsonschema
from openai import APIError, OpenAI


def main() -> int:
    url, file, count = (*sys.argv[1:], "50")[:3]
    client = OpenAI(base_url=f"{url}/v1", api_key="unused", max_retries=0)
    model = client.models.list().data[0].id
    functions = [json.loads(line)["function"] for line in Path(file).read_text().splitlines()]
    # Larger tools do not fit a small model's context.
    functions = [function for function in functions if len(json.dumps(function)) < 6000]
    tally: Counter[str] = Counter()
    started = time.monotonic()
    for seed, function in enumerate(random.Random(0).sample(functions, int(count))):
        try:
            choice = client.chat.completions.create(
                model=model,
                messages=[{"role": "user", "content": f"Call {function['name']} with plausible arguments."}],
                tools=[{"type": "function", "function": function}],
                tool_choice={"type": "function", "function": {"name": function["name"]}},
                temperature=1,
                seed=seed,
                max_tokens=250,
            ).choices[0]
            if choice.finish_reason != "length":
                (call,) = choice.message.tool_calls
                jsonschema.validate(json.loads(call.function.arguments), function.get("parameters") or {})
            tally["cut" if choice.finish_reason == "length" else "valid"] += 1
        except (APIError, ValueError, jsonschema.ValidationError) as error:
            print(function["name"], str(error)[:300], flush=True)
            tally["failed"] += 1
    print(dict(tally), f"in {time.monotonic() - started:.0f} s")
    return int(tally["failed"] > 0)


if __name__ == "__main__":
    sys.exit(main())
