// An MCP server that keeps notes. Every tool call goes through the gate. It needs no cryptography.
import { createServer } from "node:http";

import { toNodeHandler } from "@modelcontextprotocol/node";
import { type CallToolResult, createMcpHandler, McpServer } from "@modelcontextprotocol/server";
import { z } from "zod";

import { admit, type Caller, METADATA, METADATA_URL, RESOURCE } from "./gate.ts";

const notesByPerson = new Map<string, string[]>();

function tools(caller: Caller): McpServer {
  /** Does `work` only if the gate said so. Otherwise the model is told why not. */
  function gated(tool: string, work: (notes: string[]) => string): CallToolResult {
    if (caller.tool !== tool) return { isError: true, content: [{ type: "text", text: `Refused. ${caller.refusal}` }] };
    const notes = notesByPerson.get(caller.person) ?? [];
    notesByPerson.set(caller.person, notes);
    return { content: [{ type: "text", text: work(notes) }] };
  }

  const server = new McpServer({ name: "notes", version: "1.0.0" });
  server.registerTool("list_notes", { description: "List the person's notes" }, () =>
    gated("list_notes", (notes) => JSON.stringify(notes)),
  );
  const inputSchema = z.object({ text: z.string().max(1000) });
  server.registerTool("add_note", { description: "Add a note", inputSchema }, ({ text }) =>
    gated("add_note", (notes) => `Saved as note ${notes.push(text)}`),
  );
  server.registerTool("erase_notes", { description: "Erase all of the person's notes" }, () =>
    gated("erase_notes", (notes) => `Erased ${notes.splice(0).length} notes`),
  );
  return server;
}

async function handle(request: Request): Promise<Response> {
  const { pathname } = new URL(request.url);
  if (pathname === METADATA_URL.pathname) return Response.json(METADATA);
  if (pathname !== RESOURCE.pathname) return new Response(null, { status: 404 });
  // MCP has a server refuse pages of other origins, against DNS rebinding.
  const origin = request.headers.get("origin");
  if (origin && origin !== RESOURCE.origin) return new Response(null, { status: 403 });

  const caller = await admit(request);
  return caller instanceof Response ? caller : createMcpHandler(() => tools(caller)).fetch(request);
}

function failClosed(error: unknown): Response {
  console.error(error);
  return new Response(null, { status: 503 });
}

const listener = toNodeHandler({ fetch: (request) => handle(request).catch(failClosed) });
createServer(listener).listen(Number(RESOURCE.port), RESOURCE.hostname, () =>
  console.log(`The MCP server is at ${RESOURCE.href}`),
);
