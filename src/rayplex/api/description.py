"""What FastAPI cannot see for the OpenAPI description: the guard's token, and the form of our errors."""

from typing import Any

from fastapi import FastAPI

_ERROR = {
    "type": "object",
    "properties": {"code": {"type": "string"}, "message": {"type": "string"}, "details": {"type": "object"}},
    "required": ["code", "message", "details"],
}
_FAILURE = {
    "description": "The request was refused, or the cluster cannot be reached.",
    "content": {"application/json": {"schema": {"$ref": "#/components/schemas/Failure"}}},
}


class DescribedApp(FastAPI):
    def openapi(self) -> dict[str, Any]:
        described = super().openapi()
        described["security"] = [{"token": []}]
        described["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
        schemas = described["components"]["schemas"]
        schemas["Failure"] = {"type": "object", "properties": {"error": _ERROR}, "required": ["error"]}
        for unused in ("HTTPValidationError", "ValidationError"):
            schemas.pop(unused, None)
        for path in described["paths"].values():
            for operation in path.values():
                operation["responses"].pop("422", None)
                operation["responses"].update({"4XX": _FAILURE, "503": _FAILURE})
        return described
