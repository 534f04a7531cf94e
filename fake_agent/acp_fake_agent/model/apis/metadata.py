"""The model list and token count endpoints. Each body has the fields of all three vendors."""

from acp_fake_agent.model.chat import Json

MODEL_NAME = "mock"
_BYTES_PER_TOKEN = 4


def build_model_response(path: str) -> Json | None:
    """Return the body for a GET of a model or of the model list, or None for another `path`."""
    _, separator, name = path.rstrip("/").partition("/models")
    if not separator:
        return None
    if name:
        return _build_model(name.lstrip("/"))
    models = [_build_model(MODEL_NAME)]
    page = {"has_more": False, "first_id": MODEL_NAME, "last_id": MODEL_NAME}
    return {"object": "list", "data": models, "models": models, **page}


def _build_model(name: str) -> Json:
    openai = {"id": name, "object": "model", "created": 0, "owned_by": "acp-harness"}
    anthropic = {
        "type": "model",
        "display_name": name,
        "created_at": "1970-01-01T00:00:00Z",
        "lifecycle": "active",
    }
    gemini = {
        "name": f"models/{name}",
        "supportedGenerationMethods": ["generateContent", "countTokens"],
    }
    return {**openai, **anthropic, **gemini}


def build_token_count(path: str, byte_count: int) -> Json | None:
    """Return the body for a token count request of `byte_count` bytes; None for other paths."""
    token_count = byte_count // _BYTES_PER_TOKEN + 1
    bodies: dict[str, Json] = {
        "/messages/count_tokens": {"input_tokens": token_count},
        "/responses/input_tokens": {"object": "response.input_tokens", "input_tokens": token_count},
        ":countTokens": {"totalTokens": token_count},
    }
    return next((body for suffix, body in bodies.items() if path.endswith(suffix)), None)
