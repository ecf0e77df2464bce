"""A server of the official Python SDK, with its defaults. Usage: server.py PORT [DESCRIPTION]."""

import sys

import anyio
from mcp.server.mcpserver import Context, Image, MCPServer
from mcp.types import ToolAnnotations

server = MCPServer("fixture")


@server.tool(description=sys.argv[2] if sys.argv[2:] else "Adds.", annotations=ToolAnnotations(read_only_hint=True))
def add(a: int, b: int) -> int:
    return a + b


@server.tool()
def picture():
    """Draws."""
    return Image(data=b"\x89PNG", format="png")


@server.tool()
async def wait(context: Context) -> str:
    """Reports progress, and never ends."""
    await context.report_progress(1, 2)
    try:
        await anyio.sleep_forever()
    finally:
        print("cancelled", flush=True)


@server.tool()
def unlisted() -> str:
    """Is not included."""
    return ""


server.run("streamable-http", port=int(sys.argv[1]))
