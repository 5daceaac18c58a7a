"""A two-turn tool loop with the OpenAI SDK. Usage: python examples/tool_loop.py [GATEWAY_URL]"""

import json
import os
import sys

from openai import OpenAI

root = sys.argv[1] if len(sys.argv) > 1 else "http://127.0.0.1:8080"
client = OpenAI(base_url=f"{root}/v1", api_key=os.environ.get("OPENAI_API_KEY", "unused"))
model = client.models.list().data[0].id

city = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
weather = {"name": "get_weather", "description": "Get the current weather in a city.", "parameters": city}
tools = [{"type": "function", "function": weather}]
messages = [{"role": "user", "content": "What is the weather in Oslo?"}]


def get_weather(city: str) -> str:
    return f"17 degrees and sunny in {city}"


for _ in range(4):
    with client.chat.completions.stream(model=model, messages=messages, tools=tools, temperature=0) as stream:
        for event in stream:
            if event.type == "content.delta":
                print(event.delta, end="", flush=True)
        message = stream.get_final_completion().choices[0].message
    messages.append(message)
    if not message.tool_calls:
        print()
        break
    for call in message.tool_calls:
        print(f"-> {call.function.name}({call.function.arguments})")
        result = get_weather(**json.loads(call.function.arguments))
        messages.append({"role": "tool", "tool_call_id": call.id, "content": result})
