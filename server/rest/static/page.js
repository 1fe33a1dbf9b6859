import { showChatModels } from "./chat.js";
import { byId, element, offer, send } from "./shared.js";

const tasks = new Map(); // For each model that takes texts.
let shownModels = "";
let lastRun = 0;

const call = async (path, body) => (await send(path, body)).json();

function describe({ description, reason }) {
  if (!description) return reason;
  const inputs = description.inputs.map((input) => input.name).join(", ");
  const summary = (description.generation ?? description.texts)?.summary ?? `takes the tensors ${inputs}`;
  return reason ? `${summary}; ${reason}` : summary;
}

function showModels(models) {
  tasks.clear();
  const rows = models.map((model) => {
    if (model.description?.texts && !model.description.generation) tasks.set(model.name, model.description.texts.task);
    const cells = [model.name, model.version, model.state, describe(model)];
    return element("tr", "", ...cells.map((text) => element("td", "", text)));
  });
  byId("models").replaceChildren(...rows);
  offer(byId("model"), [...tasks.keys()]);
  byId("try").hidden = tasks.size === 0;
  showFieldsForTask();
  showChatModels(models);
}

async function refreshModels() {
  try {
    const { models } = await call("ragtime/v1/models");
    byId("models-error").textContent = "";
    byId("sign-in").hidden = true;
    if (JSON.stringify(models) !== shownModels) showModels(models);
    shownModels = JSON.stringify(models);
  } catch (error) {
    byId("models-error").textContent = error.message;
  }
}

function showFieldsForTask() {
  const task = tasks.get(byId("model").value);
  byId("query-label").hidden = task !== "reranking";
  byId("explain-label").hidden = task !== "reranking" && task !== "classification";
}

const rounded = (number) => Number(number).toFixed(4);
const dot = (a, b) => a.reduce((sum, value, i) => sum + value * b[i], 0);

// Returns a sentence for each text.
async function resultsOf(task, options, texts) {
  if (task === "embedding") {
    const { outputs } = await call("ragtime/v1/predict", { ...options, texts, outputs: ["ragtime.embedding"] });
    const vectors = outputs["ragtime.embedding"].values;
    return vectors.map((vector) => {
      const cosine = dot(vector, vectors[0]) / Math.sqrt(dot(vector, vector) * dot(vectors[0], vectors[0]));
      const start = vector.slice(0, 5).map(rounded).join(", ");
      return `cosine to the first text ${rounded(cosine)}; ${vector.length} values: ${start}, ...`;
    });
  }
  if (task === "sparse-embedding") {
    const lists = await call("embed_sparse", { ...options, inputs: texts });
    return lists.map((terms) => {
      const highest = terms.toSorted((a, b) => b.value - a.value).slice(0, 5);
      return `${terms.length} terms, with the highest weights at ${highest.map((term) => `${term.index}: ${rounded(term.value)}`).join(", ")}`;
    });
  }
  if (!task) return texts.map(() => "The model's folder does not say what to make of its outputs.");
  const lists = await call("predict", { ...options, inputs: texts.map((text) => [text].flat()) });
  return lists.map((list) => {
    if (task === "reranking") return `score ${rounded(list[0].score)}`;
    if (task === "classification") {
      return list.slice(0, 5).map((each) => `${each.label} ${rounded(each.score)}`).join(", ");
    }
    return list.map((span) => `${span.word}: ${span.entity_group} ${rounded(span.score)}`).join(", ") || "no spans";
  });
}

// Returns a span with a score for each token of each text, if the user has asked for those.
async function attributionsOf(options, texts) {
  const method = byId("explain").value;
  if (!method || byId("explain-label").hidden) return [];
  return (await call("ragtime/v1/predict", { ...options, texts, gradient: { method } })).attributions;
}

// Colours each token's box by its score. Returns a sentence that says what the colours mean.
function colour(boxes, spans) {
  const strongest = Math.max(...spans.map((span) => Math.abs(span.score)));
  spans.forEach(({ score }, i) => {
    boxes[i].classList.add(score < 0 ? "against" : "for");
    boxes[i].style.setProperty("--strength", Math.abs(score) / strongest || 0);
    boxes[i].append(element("small", "score", Number(score).toFixed(3)));
  });
  const subject = tasks.get(byId("model").value) === "reranking" ? "a high score" : spans[0].label;
  return `Blue tokens speak for ${subject}, and orange ones against it.`;
}

function sectionFor(tokens, mask, result, spans) {
  const boxes = mask.map((isReal, i) =>
    isReal
      ? element("span", "token", element("bdi", "", tokens[i].text), element("small", "", tokens[i].id))
      : element("span", "token padding", " ", element("small", "", "pad")),
  );
  return element(
    "section",
    "",
    element("div", "tokens", ...boxes),
    element("p", "mask", `mask ${mask.map(Number).join("")}`),
    element("p", "result", result),
    ...(spans?.length ? [element("p", "legend", colour(boxes, spans))] : []),
  );
}

async function run() {
  const thisRun = ++lastRun;
  const options = { model: byId("model").value, truncate: byId("truncate").checked };
  const task = tasks.get(options.model);
  const lines = byId("texts").value.split("\n").filter((line) => line.trim());
  const texts = task === "reranking" ? lines.map((line) => [byId("query").value, line]) : lines;
  let sections = [];
  let message = "";
  try {
    if (lines.length === 0) throw new Error("Type at least one text.");
    const { outputs } = await call("ragtime/v1/predict", { ...options, texts, outputs: ["ragtime.token_ids"] });
    const [tokens, results, spans] = await Promise.all([
      call("tokenize", { ...options, inputs: texts }),
      resultsOf(task, options, texts),
      attributionsOf(options, texts),
    ]);
    sections = outputs["ragtime.token_ids"].mask.map((mask, i) => sectionFor(tokens[i], mask, results[i], spans[i]));
  } catch (error) {
    message = error.message;
  }
  if (thisRun !== lastRun) return;
  byId("error").textContent = message;
  byId("results").replaceChildren(...sections);
}

for (const [form, submit] of [["try", run], ["sign-in", refreshModels]]) {
  byId(form).addEventListener("submit", (event) => {
    event.preventDefault();
    submit();
  });
}
byId("model").addEventListener("change", showFieldsForTask);
refreshModels();
// While the token is being typed, a refresh would only count as a failed request.
setInterval(() => byId("sign-in").hidden && !document.hidden && refreshModels(), 3000);
