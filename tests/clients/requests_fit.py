"""Checks derived tools against their OpenAPI document, sharing no code with the product.

Usage: requests_fit.py DOCUMENT TOOLS URL PORT. It calls each tool in the manifest TOOLS at the endpoint URL with generated
arguments, receives the request on PORT, and validates it against the document. It prints one line for each misfit.
"""

import email
import json
import re
import sys
import threading
import urllib.request
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

import jsonschema
import yaml
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis.errors import HypothesisException
from hypothesis_jsonschema import from_schema

DOCUMENT, TOOLS, URL, PORT = sys.argv[1:]
DELIMITERS = {"csv": ",", "ssv": " ", "tsv": "\t", "pipes": "|", "spaceDelimited": " ", "pipeDelimited": "|"}
SAMPLES = {
    "uuid": "123e4567-e89b-42d3-a456-426614174000",
    "date-time": "2026-01-02T03:04:05Z",
    "time": "03:04:05Z",
    "date": "2026-01-02",
    "email": "a@example.com",
    "uri": "https://example.com/a",
    "duration": "P1D",
}
received = []
# Unlike kubectl, PyYAML takes an exponent without a sign for text.
yaml.CSafeLoader.add_implicit_resolver("tag:yaml.org,2002:float", re.compile(r"^-?[\d.]+e-?\d+$"), list("-0123456789"))


class Backend(BaseHTTPRequestHandler):
    def record(self):
        received.append(
            (self.command, self.path, self.headers, self.rfile.read(int(self.headers["content-length"] or 0)))
        )
        self.send_response(204)
        self.end_headers()

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = record

    def log_message(self, *_):
        pass


def load(path):
    with open(path, encoding="utf-8-sig") as file:
        return [json.load(file)] if path.endswith(".json") else list(yaml.load_all(file, yaml.CSafeLoader))


def follow(node):
    while isinstance(node, dict) and "$ref" in node:
        steps, node = unquote(node["$ref"]).split("/")[1:], document
        for step in steps:
            node = node[step.replace("~1", "/").replace("~0", "~")]
    return node


def standard(node):
    """OpenAPI's dialect as JSON Schema, for a request."""
    if isinstance(node, list):
        return [standard(item) for item in node]
    if not isinstance(node, dict):
        return node
    schema = {key: value if key in ("enum", "const") else standard(value) for key, value in node.items()}
    if isinstance(schema.get("required"), bool):
        del schema["required"]
    elif isinstance(schema.get("required"), list):
        schema["required"] = [
            name for name in schema["required"] if not follow(node.get("properties", {}).get(name, {})).get("readOnly")
        ]
    for bound, exclusive in ("minimum", "exclusiveMinimum"), ("maximum", "exclusiveMaximum"):
        if isinstance(schema.get(exclusive), bool) and schema.pop(exclusive) and bound in schema:
            schema[exclusive] = schema.pop(bound)
    # Faults of the documents: branches that overlap, a list's enum meant for its items, types that do not exist, and
    # a parent that forbids its subtypes' fields.
    if isinstance(schema.get("oneOf"), list):
        schema["anyOf"] = schema.pop("oneOf")
    if schema.get("type") == "array":
        schema.pop("enum", None)
    if str(schema.get("$ref")).endswith("/MultipartFile"):
        return {}
    if schema.get("type") in ("ref", "file"):
        del schema["type"]
    if schema.get("type") == "int":
        schema["type"] = "integer"
    for part in schema.get("allOf", []) + [schema] * ("discriminator" in node):
        part.pop("additionalProperties", None)
    return {"anyOf": [{"type": "null"}, schema]} if node.get("nullable") is True or node.get("x-nullable") else schema


def errors(schema, value):
    validator = jsonschema.Draft202012Validator({**definitions, "allOf": [standard(schema)]})
    return [error.message[:200] for error in validator.iter_errors(value)]


def readings(text):
    try:
        return [text, json.loads(text)]
    except ValueError:
        return [text]


def misfits_of(parameter, texts):
    """A value is text on the wire, so it fits if any reading of it does."""
    schema = (
        next(iter(parameter["content"].values()))["schema"]
        if "content" in parameter
        else parameter.get("schema", parameter)
    )
    candidates = readings(texts[0]) if len(texts) == 1 else []
    if "swagger" in document:
        delimiter = DELIMITERS.get(parameter.get("collectionFormat", "csv"))
    else:
        style, is_exploded = parameter.get("style"), parameter.get("explode", parameter["in"] == "query")
        delimiter = DELIMITERS.get(style) or (None if is_exploded else ",")
    if delimiter is None or len(texts) == 1:
        items = texts[0].split(delimiter) if delimiter else texts
        candidates += [items, [readings(item)[-1] for item in items]]
    found = [errors(schema, candidate) for candidate in candidates]
    return [] if [] in found else [f"{parameter['name']}={texts}: {found[:1]}"]


def misfits_of_pairs(declared, pairs):
    found, has_object = [], False
    for parameter in declared:
        schema = follow(parameter.get("schema", parameter))
        if parameter["name"] in pairs:
            found += misfits_of(parameter, pairs.pop(parameter["name"]))
        elif schema.get("type") in ("object", "ref", None):
            has_object = True
        elif parameter.get("required"):
            found.append(f"{parameter['name']} is missing")
    return found if has_object else found + [f"{name} is not declared" for name in pairs]


def read_form(media_type, body):
    """The media type without a boundary, and the body's values by name if it is a form."""
    if not (media_type or "").startswith("multipart/"):
        return media_type, parse_qs(body.decode(), keep_blank_values=True)
    message, form = email.message_from_bytes(f"Content-Type: {media_type}\r\n\r\n".encode() + body), {}
    for part in message.get_payload() if message.is_multipart() else []:
        name = part.get_param("name", header="content-disposition")
        form.setdefault(name, []).append(part.get_payload(decode=True).decode())
    return message.get_content_type(), form


def misfits(template, method, target, headers, body):
    base = (
        urlsplit(document.get("servers", [{}])[0].get("url", "")).path
        if document.get("servers")
        else document.get("basePath", "")
    )
    template = "/" + template.removeprefix(base.rstrip("/")).lstrip("/")
    item = next(item for path, item in document["paths"].items() if "/" + path.lstrip("/") == template)
    operation, url = item[method.lower()], urlsplit(target)
    declared = {
        (p["name"], p["in"]): p for p in map(follow, item.get("parameters", []) + operation.get("parameters", []))
    }
    located = lambda place: [parameter for (_, where), parameter in declared.items() if where == place]
    pattern = re.sub(r"\\\{.*?\\\}", "([^/]+)", re.escape(base.rstrip("/") + template))
    values = re.fullmatch(pattern, url.path)
    if not values:
        return [f"{url.path} is not {template}"]
    found = misfits_of_pairs(located("query"), parse_qs(url.query, keep_blank_values=True))
    for name, text in zip(re.findall(r"\{(.*?)\}", template), values.groups()):
        if (name, "path") in declared and follow(declared[name, "path"].get("schema", {})).get("type") != "object":
            found += misfits_of(declared[name, "path"], [unquote(text)])

    holder = located("body")[0] if located("body") else follow(operation.get("requestBody", {}))
    media_type, form = read_form(headers["content-type"], body)
    # Faults of the documents: files as a JSON body or in a plain form, neither of which can carry one.
    if located("formData") or "/MultipartFile" in json.dumps(holder):
        return found + misfits_of_pairs(located("formData") or [{**holder, "collectionFormat": "multi"}], form)
    if media_type == "multipart/form-data" and media_type not in holder.get("content", {}):
        media_type = "application/x-www-form-urlencoded" if '"binary"' in json.dumps(holder) else media_type
    if not media_type:
        return found + ["the body is missing"] * bool(holder.get("required"))
    offered = holder.get("content") or dict.fromkeys(
        operation.get("consumes") or document.get("consumes") or ["*/*"], holder
    )
    media = offered.get(media_type, offered.get("*/*"))
    if media is None or not holder:
        return [*found, f"{media_type} is not declared"]
    schema = media.get("schema", {})
    if "form-" in media_type:
        fields, required = follow(schema).get("properties", {}), follow(schema).get("required", [])
        fields = [
            {"name": name, "in": "query", "schema": field, "required": name in required}
            for name, field in fields.items()
        ]
        return found + misfits_of_pairs(fields, form)
    return found + errors(schema, json.loads(body) if "json" in media_type else body.decode())


def tamed(schema):
    """Keeps generated arguments small, and to the properties that the tool shows."""
    if isinstance(schema, list):
        return [tamed(branch) for branch in schema]
    if not isinstance(schema, dict):
        return schema
    if schema.get("properties", {}).keys() == {"name", "mediaType", "text", "base64"}:
        return {"const": {"name": "a.txt", "base64": "SGVsbG8="}}
    kept = {
        key: tamed(value) if key in ("items", "anyOf", "allOf", "additionalProperties") else value
        for key, value in schema.items()
    }
    if "properties" in kept:
        kept["properties"] = {name: tamed(field) for name, field in kept["properties"].items()}
    if (
        set(kept.get("required", [])) <= set(kept.get("properties", {}))
        and "anyOf" not in kept
        and not kept.get("minProperties")
    ):
        kept.setdefault("additionalProperties", False)
    if not kept.keys() & {"type", "enum", "anyOf", "allOf", "minimum"}:
        kept["type"] = "object" if "properties" in kept else "string"
    if kept.get("format") in SAMPLES and "string" in kept.get("type", "") and "enum" not in kept:
        return {"const": SAMPLES[kept["format"]]}
    if not kept.get("pattern", "").isascii():
        return {"const": re.sub(r"[.*?]", "", kept["pattern"])}
    if "[^/]" in kept.get("pattern", ""):
        kept["pattern"] = r"\A" + kept["pattern"].replace("[^/]", "[a-z]") + r"\Z"
    if "string" in kept.get("type", "") and not kept.keys() & {"pattern", "enum"}:
        kept["pattern"] = r"\A\w[ -~]*\Z"
    if "integer" in kept.get("type", "") or "number" in kept.get("type", ""):
        kept = {"minimum": -(2**31), "maximum": 2**31, **kept}
    return {"maxItems": max(2, kept.get("minItems", 0)), **kept}


def check(spec):
    outcomes = []

    @settings(
        max_examples=3,
        derandomize=True,
        database=None,
        deadline=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    @given(from_schema(tamed(spec["inputSchema"]), codec="ascii", allow_x00=False))
    def call(arguments):
        params = {"name": spec["name"], "arguments": arguments}
        message = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}).encode()
        received.clear()
        answer = opener.open(urllib.request.Request(URL, message, {"content-type": "application/json"})).read()
        # The gateway refuses a value that has no safe form in a URL, such as a control character.
        outcomes.append(misfits(spec["backend"]["http"]["path"], *received[0]) if received else answer)

    try:
        call()
    except HypothesisException as error:
        outcomes.append(f"{error!r:.200}")
    sent = [outcome for outcome in outcomes if isinstance(outcome, list)]
    for misfit in next(filter(None, sent), []) if sent else [f"no call was sent: {outcomes[0]}"]:
        print(f"{spec['name']}: {misfit}")


[document] = load(DOCUMENT)
definitions = {key: standard(document[key]) for key in ("definitions", "components") if key in document}
opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
threading.Thread(target=HTTPServer(("127.0.0.1", int(PORT)), Backend).serve_forever, daemon=True).start()
for tool in load(TOOLS):
    check(tool["spec"])
