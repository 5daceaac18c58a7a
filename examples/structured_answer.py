"""An answer that always fits a pydantic model. Usage: python examples/structured_answer.py [GATEWAY_URL]"""

import os
import sys
from typing import Literal

from openai import OpenAI
from pydantic import BaseModel, Field


class Review(BaseModel):
    sentiment: Literal["positive", "negative"]
    stars: int = Field(ge=1, le=5)


root = sys.argv[1] if len(sys.argv) > 1 else "http://127.0.0.1:8080"
client = OpenAI(base_url=f"{root}/v1", api_key=os.environ.get("OPENAI_API_KEY", "unused"))
reply = client.chat.completions.parse(
    model=client.models.list().data[0].id,
    messages=[{"role": "user", "content": "Rate this review: The soup was wonderful."}],
    response_format=Review,
)
print(reply.choices[0].message.parsed)
