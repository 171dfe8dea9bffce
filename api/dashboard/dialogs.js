// Dialogs that leave the state bar in reach. A modal one, or confirm(), would block Stop.
import { $, fill } from "./dom.js";

const stack = [];

function arrange() {
  $("page").inert = stack.length > 0;
  stack.forEach(({ dialog }, depth) => {
    dialog.inert = depth < stack.length - 1;
    dialog.style.zIndex = 1 + depth;
  });
}

// Resolves with the dialog's return value once it has closed.
export function openDialog(dialog) {
  const known = stack.find((one) => one.dialog === dialog);
  if (known) return known.closed;
  const opener = document.activeElement;
  const closed = new Promise((resolve) => {
    const onClose = () => {
      stack.splice(stack.findIndex((one) => one.dialog === dialog), 1);
      arrange();
      opener?.focus();
      resolve(dialog.returnValue);
    };
    dialog.addEventListener("close", onClose, { once: true });
  });
  stack.push({ dialog, closed });
  arrange();
  dialog.returnValue = "";
  dialog.show();
  // The focus is on a button at its end, and a long one must still be read from its title on.
  dialog.scrollTop = 0;
  return closed;
}

// Resolves with whether the user has agreed.
export async function ask(title, action, ...content) {
  if ($("question").open) return false;
  fill($("question-title"), title);
  fill($("question-text"), ...content);
  fill($("question-yes"), action);
  return (await openDialog($("question"))) === "yes";
}

document.addEventListener("keydown", ({ key }) => key === "Escape" && stack.at(-1)?.dialog.close());
for (const closer of document.querySelectorAll("[data-closes]")) {
  closer.onclick = () => closer.closest("dialog").close();
}
