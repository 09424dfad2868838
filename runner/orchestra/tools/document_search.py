"""The tools that search the repository's documents by meaning."""

import asyncio
from typing import Annotated

from pydantic import Field

from orchestra.core.text import count
from orchestra.core.workspace import Workspace
from orchestra.tools.context import ToolContext


async def search_documents(
    context: ToolContext,
    workspace: Workspace,
    query: Annotated[str, Field(min_length=1)],
    top_k: Annotated[int, Field(ge=1, le=50)] = 5,
    category: str = "",
) -> str:
    """Find the passages of the repository's documents that are nearest in meaning to a question or phrase.
    `category` is a folder to keep to.
    """
    assert context.run.index, "The run opens the index whenever an agent lists this tool."
    files, paths = await asyncio.to_thread(context.run.documents.find, workspace.head, category)
    return await context.run.index.search(files, paths, query, top_k, context.output_limit)


def list_categories(context: ToolContext, workspace: Workspace) -> str:
    """List the categories of the repository's documents, which are their folders."""
    counts = context.run.documents.categories(workspace.head)
    return "\n".join(f"{name} ({count(number, 'document')})" for name, number in sorted(counts.items()))
