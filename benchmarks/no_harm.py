"""Does the grammar change what a greedy model says? Sends 30 prompts through two gateways.

python -m benchmarks.no_harm URL_WITH_GRAMMAR URL_WITH_GRAMMAR_OFF
"""

import json
import sys
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import httpx
import jsonschema

Json = dict[str, Any]
TEXT, WHOLE = {"type": "string"}, {"type": "integer"}
TOOLS: dict[str, tuple[str, Json, list[str]]] = {
    "get_weather": (
        "Get the weather in a city.",
        {"city": TEXT, "unit": {"enum": ["celsius", "fahrenheit"]}},
        ["city"],
    ),
    "send_email": ("Send an email.", {"to": TEXT, "subject": TEXT, "body": TEXT}, ["to", "subject", "body"]),
    "set_timer": ("Start a timer.", {"minutes": {**WHOLE, "minimum": 1}, "label": TEXT}, ["minutes"]),
    "convert": (
        "Convert money.",
        {"amount": {"type": "number"}, "source": TEXT, "target": TEXT},
        ["amount", "source", "target"],
    ),
    "add_items": ("Add to the shopping list.", {"items": {"type": "array", "items": TEXT}}, ["items"]),
    "get_time": ("Get the current time.", {}, []),
}
PROMPTS = {
    "get_weather get_time": [
        "What is the weather in Oslo?",
        "How warm is it in Austin, in fahrenheit?",
        "Compare the weather in Rome and in Paris.",
        "Do I need an umbrella in São Paulo?",
        "Weather for 서울, please.",
        "What time is it?",
        "Tell me the time and the weather in Cairo.",
        "What is the capital of Peru?",
        "Say hello in French.",
        "Thanks, that is all.",
    ],
    "send_email set_timer": [
        "Email team@example.com that the build is fixed.",
        'Write to help@example.org with the subject "Refund" and ask for my money back.',
        "Send a short thank-you note to host@example.net.",
        "Set a timer for 10 minutes.",
        "Remind me about the pasta in 8 minutes.",
        "Start a timer for an hour and a half.",
        "Set two timers, 3 minutes and 12 minutes.",
        "Set a timer for 30 seconds.",
        "Why is the sky blue? One sentence.",
        "What is 12 times 12?",
    ],
    "convert add_items": [
        "Convert 100 dollars to euros.",
        "How much is 49.95 GBP in JPY?",
        "What are a thousand yen in Swiss francs?",
        "Change 20 EUR to USD and to CAD.",
        "Put milk on my shopping list.",
        "We need eggs, flour and brown sugar.",
        "Add crème fraîche and jalapeños to the list.",
        "Buy apples, and convert 5 USD to EUR.",
        "Name a red fruit.",
        "Who are you?",
    ],
}


def schema_of(name: str) -> Json:
    return {"type": "object", "properties": TOOLS[name][1], "required": TOOLS[name][2], "additionalProperties": False}


def ask(url: str, names: str, prompt: str) -> tuple[str, object]:
    """The verdict, and the message without ids."""
    functions = [{"name": name, "description": TOOLS[name][0], "parameters": schema_of(name)} for name in names.split()]
    body = {"messages": [{"role": "user", "content": prompt}], "temperature": 0, "max_tokens": 120}
    body["tools"] = [{"type": "function", "function": function} for function in functions]
    reply = httpx.post(f"{url}/v1/chat/completions", json=body, timeout=900).json()
    if "error" in reply:
        return "error", reply["error"]["message"]
    message = reply["choices"][0]["message"]
    calls = [(call["function"]["name"], call["function"]["arguments"]) for call in message.get("tool_calls", ())]
    try:
        for name, arguments in calls:
            jsonschema.validate(json.loads(arguments), schema_of(name) if name in names.split() else False)
    except ValueError, jsonschema.ValidationError:
        return "invalid call", calls
    return "valid call" if calls else "answer", (message["content"], calls)


def main() -> None:
    asked = [(names, prompt) for names, prompts in PROMPTS.items() for prompt in prompts]
    with ThreadPoolExecutor(8) as pool:
        on, off = (list(pool.map(lambda pair, url=url: ask(url, *pair), asked)) for url in sys.argv[1:3])
    for (_, prompt), with_grammar, without in zip(asked, on, off, strict=True):
        if with_grammar != without:
            print(f"{prompt}\n  on:  {with_grammar}\n  off: {without}")
    for label, results in (("on", on), ("off", off)):
        verdicts = [verdict for verdict, _ in results]
        print(f"grammar {label}:", {verdict: verdicts.count(verdict) for verdict in sorted(set(verdicts))})


if __name__ == "__main__":
    main()
