"""A real MCP client of `orchestra mcp`."""

from contextlib import asynccontextmanager

import jsonschema
from mcp import Client

from orchestra.mcp_server.project import ServedRepository
from orchestra.mcp_server.server import create_server


class Assistant:
    """Each tool is a method, which returns the structured result."""

    def __init__(self, client, tools):
        self.client, self.tools = client, {tool.name: tool for tool in tools}
        self.used, self.progress = set(), []

    def __getattr__(self, tool):
        async def call(**arguments):
            jsonschema.Draft202012Validator(self.tools[tool].input_schema).validate(arguments)
            result = await self.client.call_tool(tool, arguments, progress_callback=self._hear)
            assert not result.is_error, result.content[0].text
            self.used.add(tool)
            return result.structured_content

        return call

    async def refusal(self, tool, /, **arguments):
        result = await self.client.call_tool(tool, arguments)
        assert result.is_error, result.structured_content
        return result.content[0].text

    async def read(self, uri):
        return (await self.client.read_resource(uri)).contents[0]

    async def _hear(self, progress, total, message):
        self.progress.append(message)


@asynccontextmanager
async def connected(server, **options):
    async with Client(server, **options) as client:
        yield Assistant(client, (await client.list_tools()).tools)


def assistant_in(folder):
    """With the server in this process."""
    return connected(create_server(ServedRepository(folder)))
