// The demo's buttons, which act on the simulated arm.
import { command } from "./commands.js";
import { $, element, fill } from "./dom.js";

const buttons = () => $("demo").querySelectorAll("button");

export const demo = {
  setUp() {
    for (const one of buttons()) one.onclick = () => command(one.textContent, "POST", `demo/${one.value}`);
  },

  show(snapshot) {
    $("demo").hidden = !snapshot.demo;
    fill($("demo-scene"), snapshot.demo_scene && [element("strong", {}, "The demo is playing by itself. "), snapshot.demo_scene, " Press a button here to take over."]);
    for (const one of buttons()) {
      if (one.getAttribute("role") === "switch") one.setAttribute("aria-checked", snapshot.demo?.[one.value] ?? false);
    }
  },
};
