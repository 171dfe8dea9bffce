// Text reaches the page as text nodes alone, so no name or note can become markup.

export const $ = (id) => document.getElementById(id);

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.filter((child) => child !== null && child !== false));
  return made;
}

export const span = (className, ...children) => element("span", { className }, ...children);

// Writing the same text again would make a screen reader repeat it.
export function setText(id, text) {
  if ($(id).textContent !== text) $(id).textContent = text;
}

export const words = (name) => name.replaceAll("_", " ");

export function when(time) {
  const date = new Date(time);
  const today = date.toDateString() === new Date().toDateString();
  return today ? date.toLocaleTimeString() : date.toLocaleString();
}
