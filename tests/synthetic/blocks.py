"""Short ways to write blocks, messages and tools. The API fills in signatures and ids."""

THINKING = ("thinking", "redacted_thinking")


def think(text=""):
    return {"type": "thinking", "thinking": text}


def redacted():
    return {"type": "redacted_thinking"}


def say(text):
    return {"type": "text", "text": text}


def call(name, /, **arguments):
    return {"type": "tool_use", "name": name, "input": arguments}


def user(*content):
    return {"role": "user", "content": _blocks(content)}


def system_message(*content, **fields):
    return {"role": "system", "content": _blocks(content), **fields}


def tool(name, description="", parameters=("path",), **fields):
    schema = {
        "type": "object",
        "properties": {parameter: {"type": "string"} for parameter in parameters},
        "required": list(parameters),
    }
    description = description or f"Run {name}."
    return {"name": name, "description": description, "input_schema": schema, **fields}


def blocks_of(content):
    return [say(content)] if isinstance(content, str) else content or []


def _blocks(content):
    return [say(item) if isinstance(item, str) else item for item in content]
