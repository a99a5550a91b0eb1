"""The API's reference as a plain page. FastAPI's own loads its scripts from the network."""

import json
from html import escape
from typing import Any

from parascribe.data.thumbnails import page


def docs_page(schema: dict[str, Any], has_token: bool) -> str:
    parts = ['<p>The same, for programs: <a href="openapi.json">openapi.json</a></p>']
    parts += ["<p>Every request needs <code>Authorization: Bearer TOKEN</code>.</p>"] * has_token
    for path, operations in schema["paths"].items():
        for method, operation in operations.items():
            names = ", ".join(parameter["name"] for parameter in operation.get("parameters", []))
            parts.append(
                f"<h2>{method.upper()} {escape(path)}</h2><p>{escape(operation['description'])}</p>"
            )
            parts.append(f"<p>Query parameters: {escape(names)}</p>" if names else "")
    parts.append(
        f"<h2>Bodies</h2><pre>{escape(json.dumps(schema['components']['schemas'], indent=1))}</pre>"
    )
    return page("parascribe API", "\n".join(parts))
