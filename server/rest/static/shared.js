// Whatever comes from a user or a model is put into the page as text, and never as markup.

export const byId = (id) => document.getElementById(id);

export function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children);
  return made;
}

// Gives a list these choices, and keeps the one that was chosen.
export function offer(select, names) {
  const chosen = select.value;
  select.replaceChildren(...names.map((name) => new Option(name, name, false, name === chosen)));
}

// The paths are relative, so the page also works under a proxy's prefix.
export async function send(path, body, signal) {
  const headers = { "Content-Type": "application/json" };
  const token = byId("token").value.trim();
  if (token) headers.Authorization = `Bearer ${token}`;
  const reply = await fetch(path, { method: body ? "POST" : "GET", headers, body: JSON.stringify(body), signal });
  if (reply.status === 401) byId("sign-in").hidden = false;
  if (reply.ok) return reply;
  const { error } = await reply.json();
  throw new Error(error.message ?? error);
}
