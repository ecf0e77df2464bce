"""Drives the official Python MCP client: one JSON command on each line of stdin, one JSON answer on stdout.

Usage: client.py URL modern|legacy, with the token in TOKEN.
"""

import json
import os
import sys
from contextlib import AsyncExitStack

import anyio
import httpx2
from mcp import Client, MCPError, types
from mcp.client.streamable_http import streamable_http_client


def say(answer):
    print(json.dumps(answer), flush=True)


async def main(url, era):
    changed = anyio.Event()

    async def on_message(message):
        if isinstance(message, types.ToolListChangedNotification):
            changed.set()

    async def run(command):
        if command["do"] == "changed":
            await (anext(aiter(subscription)) if subscription else changed.wait())
            return {"changed": True}
        if command["do"] == "list":
            result = await client.list_tools()
        else:
            result = await client.call_tool(command["name"], command["arguments"])
        return result.model_dump(mode="json", by_alias=True, exclude_none=True)

    async with AsyncExitStack() as stack:
        headers = {"Authorization": f"Bearer {os.environ['TOKEN']}"}
        http = await stack.enter_async_context(httpx2.AsyncClient(headers=headers, timeout=120))
        transport = streamable_http_client(url, http_client=http)
        mode = "auto" if era == "modern" else "legacy"
        client = await stack.enter_async_context(Client(transport, mode=mode, message_handler=on_message))
        subscription = era == "modern" and await stack.enter_async_context(client.listen(tools_list_changed=True))
        say({"version": client.protocol_version})
        while line := await anyio.to_thread.run_sync(sys.stdin.readline):
            try:
                say(await run(json.loads(line)))
            except MCPError as error:
                say({"failed": str(error)})


anyio.run(main, *sys.argv[1:])
