// Prompts and outputs are untrusted, so they only ever reach the page as text nodes.

const POLL_MS = 2000;
const EXAMPLE = {
  stream: true,
  temperature: 0,
  max_tokens: 2000,
  messages: [{ role: "user", content: "What is the weather in Oslo?" }],
  tools: [{
    type: "function",
    function: {
      name: "get_weather",
      description: "Get the current weather in a city.",
      parameters: { type: "object", properties: { city: { type: "string" } }, required: ["city"] },
    },
  }],
};

const byId = (id) => document.getElementById(id);
let shown = null; // { number, text, id }
let listed = "";

function element(tag, text, className = "") {
  return Object.assign(document.createElement(tag), { textContent: text, className });
}

function fill(id, nodes) {
  const fragment = document.createDocumentFragment();
  for (const node of nodes) fragment.append(node);
  byId(id).replaceChildren(fragment);
}

function ask(path, options = {}) {
  const key = byId("key").value.trim();
  return fetch(path, { ...options, headers: { "content-type": "application/json", ...(key && { "x-api-key": key }) } });
}

async function fetchText(path) {
  const response = await ask(path);
  if (response.status === 401) throw new Error("Enter the gateway's API key.");
  if (!response.ok) throw new Error((await response.json()).error.message);
  return response.text();
}

function duration(ms) {
  return ms < 1000 ? `${ms.toFixed(1)} ms` : `${(ms / 1000).toFixed(2)} s`;
}

function showFacts(trace) {
  const first = trace.tokens.at(0)?.ms, last = trace.tokens.at(-1)?.ms;
  const facts = {
    Model: trace.model,
    Format: trace.format.name,
    Alphabet: trace.format.name && trace.alphabet,
    Finish: trace.message?.finish,
    "First token": first !== undefined && duration(first),
    "Each token": trace.tokens.length > 1 && duration((last - first) / (trace.tokens.length - 1)),
    Total: duration(trace.duration_ms),
  };
  fill("facts", Object.entries(facts).filter(([, value]) => value).map(([name, value]) => {
    const pair = element("div", "");
    pair.append(element("dt", name), element("dd", value));
    return pair;
  }));
}

function showGrammar({ grammar, loosened }) {
  const notes = Object.entries(loosened).map(([name, parts]) => `# Loosened in ${name || "the answer"}: ${parts.join(", ")}\n`);
  const tag = grammar?.startsWith("{") ? JSON.parse(grammar).format : null;
  const text = tag ? tag.grammar ?? JSON.stringify(tag, null, 1) : grammar ?? "This request needs none.";
  fill("grammar", [...notes.map((note) => element("span", note, "failed")), text]);
  byId("grammar-note").textContent = grammar ? `${grammar.length} characters` : "";
}

function tokenSpan({ text, kind, control, ms }) {
  const span = element("span", text.replaceAll("\n", "↵\n"), control ? `${kind} control` : kind);
  span.title = `${kind}, at ${duration(ms)}`;
  return span;
}

async function show(number) {
  const text = await fetchText(`inspect/traces/${number}`);
  const trace = JSON.parse(text);
  shown = { number, text, id: trace.id };
  byId("empty").hidden = true;
  byId("trace").hidden = false;
  Object.assign(byId("error"), { hidden: !trace.error, textContent: trace.error ?? "" });
  showFacts(trace);
  showGrammar(trace);
  fill("prompt", trace.prompt.map(([part, control]) => (control ? element("span", part, "markup control") : part)));
  fill("tokens", trace.tokens.map(tokenSpan));
  fill("chunks", trace.chunks.flatMap(([ms, chunk]) => [element("time", duration(ms)), `${chunk.trim()}\n`]));
  byId("prompt-note").textContent = `${trace.prompt_tokens} tokens`;
  byId("tokens-note").textContent = `${trace.tokens.length} tokens`;
  byId("chunks-note").textContent = `${trace.chunks.length} writes`;
  await refresh();
}

async function refresh() {
  const text = await fetchText("inspect/traces");
  const recent = JSON.parse(text);
  // Rebuilding an unchanged list would take the keyboard focus away.
  if (listed !== text + shown?.number) fill("recent", recent.map(entry));
  listed = text + shown?.number;
  return recent;
}

function entry({ number, created, api, outcome }) {
  const button = element("button", "");
  const time = element("time", new Date(created * 1000).toLocaleTimeString());
  button.append(time, element("span", api), element("span", outcome, outcome === "error" ? "failed" : ""));
  if (number === shown?.number) button.setAttribute("aria-current", "true");
  button.addEventListener("click", () => reporting(show(number)));
  const item = element("li", "");
  item.append(button);
  return item;
}

async function send() {
  byId("status").textContent = "Waiting for the model…";
  const response = await ask(byId("path").value, { method: "POST", body: byId("request").value });
  const reply = await response.text();
  const mine = (await refresh()).find(({ id }) => id === response.headers.get("x-request-id"));
  if (!mine) throw new Error(response.ok ? "The trace was too large to keep." : JSON.parse(reply).error.message);
  await show(mine.number);
}

async function reporting(work) {
  try {
    await work;
    byId("status").textContent = "";
  } catch (error) {
    byId("status").textContent = error.message;
  }
}

byId("send").addEventListener("submit", async (event) => {
  event.preventDefault();
  byId("submit").disabled = true;
  await reporting(send());
  byId("submit").disabled = false;
});

byId("save").addEventListener("click", () => {
  const href = URL.createObjectURL(new Blob([shown.text], { type: "application/json" }));
  Object.assign(document.createElement("a"), { href, download: `trace-${shown.id}.json` }).click();
  URL.revokeObjectURL(href);
});

byId("key").addEventListener("change", () => reporting(refresh()));
byId("request").value = JSON.stringify(EXAMPLE, null, 1);
reporting(refresh());
setInterval(() => document.hidden || refresh().catch(() => {}), POLL_MS);
