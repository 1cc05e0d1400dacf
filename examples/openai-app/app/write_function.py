"""An app that asks OpenAI for a function. It reads a request as JSON on stdin, and prints the code."""

import json
import sys

from openai import OpenAI

INSTRUCTIONS = "Write a Python function `execute(numbers)`. It must return None for an empty list."


def write_function(task: str) -> str:
    messages = [{"role": "system", "content": INSTRUCTIONS}, {"role": "user", "content": task}]
    reply = OpenAI().chat.completions.create(model="gpt-4.1-mini", messages=messages)
    return reply.choices[0].message.content


if __name__ == "__main__":
    sys.stdout.write(write_function(json.load(sys.stdin)["task"]))
