// Who is signed in. A token is checked as soon as it is given, and not first when Stop needs it.
import { openDialog } from "./dialogs.js";
import { $, fill, span } from "./dom.js";
import { credentials, explain, send, service } from "./service.js";

const HINT = "The token is this cell’s password. Whoever set the cell up has it.";
const DEMO_HINT = "The demo has printed an address that ends in #token=…. Open it, or enter what follows the = sign. If it ends otherwise, enter the token that you gave the demo.";
const WRONG = "That token is wrong.";

// null until the service has said.
let isSignedIn = null;
let isDemo = false;
let hasAsked = false;

function show(signedIn) {
  isSignedIn = signedIn;
  fill($("who"), signedIn ? ["Signed in: ", span("name", credentials.name || "no name")] : "Sign in");
  $("signed-out").hidden = signedIn !== false;
  $("sign-out").hidden = !signedIn;
}

async function isAccepted(as) {
  try {
    return Boolean(await send("POST", "sign-in", { as }));
  } catch (error) {
    if (error.status === 401) return false;
    throw error;
  }
}

// Without contact there is no telling. It is called again once there is.
export async function checkSignIn() {
  const { token, name } = credentials;
  const accepted = token ? await isAccepted({ token, name }).catch(() => null) : false;
  if (token === credentials.token) show(accepted);
}

// Resolves with whether someone is signed in, once the dialog has closed.
export async function signIn(problem = "") {
  if (!$("sign-in").open) {
    fill($("token-hint"), isDemo ? DEMO_HINT : HINT);
    $("token").value = isSignedIn ? credentials.token : "";
    $("operator-name").value = credentials.name;
  }
  if (problem || !$("sign-in").open) fill($("sign-in-problem"), problem);
  await openDialog($("sign-in"));
  return isSignedIn;
}

// A wrong token never replaces one that works.
async function tryToken(token, name) {
  const accepted = await isAccepted({ token, name });
  if (accepted) {
    credentials.keep({ token, name });
    show(true);
    $("sign-in").close();
  }
  return accepted;
}

async function submit(event) {
  event.preventDefault();
  try {
    if (!(await tryToken($("token").value.trim(), $("operator-name").value.trim()))) signIn(WRONG);
  } catch (error) {
    signIn(`The token could not be checked. ${explain(error)}`);
  }
}

async function takeTokenFromAddress() {
  const given = /^#token=(.*)/.exec(location.hash)?.[1];
  if (given === undefined) return;
  history.replaceState(null, "", location.pathname);
  try {
    const token = new URLSearchParams(`token=${given.replaceAll("+", "%2B")}`).get("token");
    if (!(await tryToken(token, credentials.name))) signIn("The token in that address is wrong.");
  } catch (error) {
    signIn(`The token in that address could not be checked. ${explain(error)}`);
  }
}

export const session = {
  setUp() {
    $("who").onclick = $("signed-out-open").onclick = () => signIn();
    $("sign-in-form").onsubmit = submit;
    $("sign-out").onclick = () => {
      credentials.keep({ token: "", name: "" });
      show(false);
      $("sign-in").close();
    };
    service.addEventListener("unauthorized", ({ detail }) => {
      const isNews = isSignedIn !== false || !hasAsked;
      show(false);
      // Reads are repeated, and must not bring back a dialog that was dismissed.
      if (!detail.isRead || isNews) signIn();
      hasAsked = true;
    });
    window.addEventListener("storage", checkSignIn);
    window.addEventListener("hashchange", takeTokenFromAddress);
    takeTokenFromAddress().then(checkSignIn);
  },

  setRobot(robot) {
    isDemo = robot.demo;
    fill($("token-hint"), isDemo ? DEMO_HINT : HINT);
  },
};
