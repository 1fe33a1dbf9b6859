import { byId, element, offer, send } from "./shared.js";

const chats = new Map(); // For each model that generates texts, whether it has a chat template.
let history = [];
let answering = null; // It can abort the answer that is on its way.

export function showChatModels(models) {
  chats.clear();
  for (const { name, description } of models) {
    const ability = description?.generation;
    if (ability && !ability.takes_features) chats.set(name, ability.chats);
  }
  offer(byId("chat-model"), [...chats.keys()]);
  byId("chat").hidden = chats.size === 0;
}

async function* eventsOf(reply) {
  const reader = reply.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let unread = ""; ; ) {
    const { value, done } = await reader.read();
    if (done) throw new Error("The connection closed before the answer ended.");
    const events = (unread + value).split("\n\n");
    unread = events.pop();
    for (const data of events.map((event) => event.slice("data: ".length))) {
      if (data === "[DONE]") return;
      const event = JSON.parse(data);
      if (event.error) throw new Error(event.error.message);
      yield event;
    }
  }
}

function addTurn(role, text) {
  const turn = element("p", `turn ${role}`, text);
  turn.dir = "auto";
  byId("turns").append(turn);
  byId("turns").scrollTop = byId("turns").scrollHeight;
  return turn;
}

// A model without a template gets each message by itself, as a prompt.
async function answer(content, signal) {
  const model = byId("chat-model").value;
  const messages = [...history, { role: "user", content }];
  const [path, request] = chats.get(model)
    ? ["v1/chat/completions", { messages }]
    : ["v1/completions", { prompt: content, max_tokens: 100 }];
  const temperature = byId("temperature").valueAsNumber;
  const reply = await send(path, { model, stream: true, temperature, ...request }, signal);
  byId("message").value = "";
  addTurn("user", content);
  const turn = addTurn("assistant", "");
  const said = { role: "assistant", content: "" };
  history = [...messages, said];
  // Tokens may come faster than the page can be laid out, so it is drawn only once for each frame.
  let frame = 0;
  const draw = () => {
    const turns = byId("turns");
    const follows = turns.scrollHeight - turns.scrollTop - turns.clientHeight < 30;
    turn.textContent = said.content;
    if (follows) turns.scrollTop = turns.scrollHeight;
    frame = 0;
  };
  for await (const { choices: [choice] } of eventsOf(reply)) {
    said.content += choice.delta?.content ?? choice.text ?? "";
    frame ||= requestAnimationFrame(draw);
  }
}

function startAfresh() {
  answering?.abort();
  history = [];
  byId("turns").replaceChildren();
  byId("chat-error").textContent = "";
}

byId("chat").addEventListener("submit", async (event) => {
  event.preventDefault();
  const content = byId("message").value;
  if (answering || !content.trim()) return;
  answering = new AbortController();
  byId("chat-error").textContent = "";
  byId("stop").disabled = false;
  try {
    await answer(content, answering.signal);
  } catch (error) {
    if (error.name !== "AbortError") byId("chat-error").textContent = error.message;
  }
  answering = null;
  byId("stop").disabled = true;
});
byId("stop").addEventListener("click", () => answering?.abort());
byId("afresh").addEventListener("click", startAfresh);
byId("chat-model").addEventListener("change", startAfresh);
