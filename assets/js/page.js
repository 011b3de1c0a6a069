// The page's side of the link: it tells the server what the user does, and draws what the server renders.
// The server's side is ui/frame/link.py. A gesture is one edit or press, and gestures are sent in batches, each with a
// serial number. A drawing is the HTML of the whole page, and names the last batch whose result it shows.
import { takeLinkedGestures } from "./address.js";
import { isSameControl, originOf, standsFor, valueOf } from "./controls.js";
import { applyChanges } from "./drawing.js";
import { handAtRest, keepLooking } from "./live.js";
import { drawOutput, shownOutput } from "./output.js";
import { patch } from "./patch.js";
import "./panel.js";
import { watchVisitor } from "./visitor.js";

// These are the pause in typing after which an edit is sent, the least time between two watch calls, and the wait after
// a call has failed.
const TYPING_MS = 150;
const WATCH_MS = 12;
const RETRY_MS = 1000;
const pause = (ms) => new Promise((resume) => setTimeout(resume, ms));
const randomName = () => crypto.getRandomValues(new Uint32Array(4)).join("-");

// A new browser tab takes over the desk of the one that was closed last, with its drafts and jobs.
function deskName(hasSignedOut) {
  sessionStorage.workbenchDesk ??= localStorage.workbenchClosedDesk ?? randomName();
  if (localStorage.workbenchClosedDesk === sessionStorage.workbenchDesk) delete localStorage.workbenchClosedDesk;
  addEventListener("pagehide", () => {
    if (!hasSignedOut()) localStorage.workbenchClosedDesk = sessionStorage.workbenchDesk;
  });
  return sessionStorage.workbenchDesk;
}

export function start(element, server, upload, visitorCookie) {
  const root = element.querySelector("#workbench");
  const hasSignedOut = watchVisitor(visitorCookie, root);
  const preferred = localStorage.workbenchLanguage ?? navigator.language;
  const browserTab = {
    desk: deskName(hasSignedOut),
    last_desk: localStorage.workbenchLastDesk ?? "",
    page: randomName(),
    language: preferred.startsWith("zh") ? "zh" : "en",
  };
  // This is what the page shows now. Seen in ui/frame/link.py explains each field.
  const seen = { version: -1, serial: 0, drawn_by: "", drawing: "", effects: JSON.parse(sessionStorage.workbenchEffects ?? "[]") };
  const editedControls = new Set();
  let lastPress = "";
  let drawnParts = [];
  const scripts = new WeakMap();
  // Each gesture stays here until a drawing holds it. A reload takes along those that were not sent yet.
  let gestures = JSON.parse(sessionStorage.workbenchUnsent ?? "[]").map((sent) => ({ sent }));
  gestures.push(...takeLinkedGestures().map((sent) => ({ sent })));
  let serial = Date.now();
  let timer = 0;
  // `sending` and `watching` say that those loops are running. `wanted` asks the watch loop for one more call.
  let sending = false;
  let watching = false;
  let wanted = false;

  // Calls "act" or "watch" on the server, and tries again until it is reached.
  async function call(name, sent) {
    for (;;) {
      // What the last visitor typed must not be sent under the next one's sign-in. The tab is about to reload.
      if (hasSignedOut()) return new Promise(() => {});
      if (name === "act") localStorage.workbenchLastDesk = browserTab.desk;
      const openTab = root.querySelector(".masthead [aria-selected=true]")?.dataset.tab ?? "";
      const answer = await server[name]({ ...browserTab, open_tab: openTab, ...sent }).catch(() => null);
      // After a failed call, Gradio's config route tells an expired sign-in (401) from a server that is gone.
      const probe = answer ?? (await fetch("config").catch(() => null));
      let link = "";
      if (!answer) link = probe?.status === 401 ? "expired" : "lost";
      if (root.dataset.link !== link) root.dataset.link = link;
      // Where the server is there and failed, the same gestures would fail again.
      if (answer || (probe?.ok && name === "act")) return answer;
      // A version of -1 asks the server to draw the page at once.
      sent.version = -1;
      seen.version = -1;
      await pause(RETRY_MS);
    }
  }

  // Sends the gestures that have no serial yet, one batch at a time.
  async function send() {
    clearTimeout(timer);
    if (sending) return;
    sending = true;
    for (;;) {
      const batch = gestures.filter((gesture) => !gesture.serial);
      if (!batch.length) break;
      serial += 1;
      root.toggleAttribute("data-waiting", true);
      for (const gesture of batch) gesture.serial = serial;
      await call("act", { serial, gestures: batch.map(({ sent }) => sent) });
      watch();
    }
    sending = false;
  }

  // Asks the server what to draw, and goes on asking while a job runs. Returns the milliseconds that the last answer
  // took to come and to be drawn.
  async function watch() {
    wanted = true;
    if (watching) return 0;
    watching = true;
    let work = 0;
    while (wanted) {
      wanted = false;
      const asked = performance.now();
      const answer = JSON.parse(await call("watch", { ...seen, output: shownOutput() }));
      work = performance.now() - asked;
      // Nobody asked for news from another process, so it waits for a click that is under way.
      if (answer.is_news) await handAtRest(() => gestures.length);
      const drawnFrom = performance.now();
      if (answer.changes) draw(answer);
      work += performance.now() - drawnFrom;
      if (answer.output) drawOutput(answer.output);
      if (answer.effects?.length) carryOutOnce(answer.effects);
      wanted ||= answer.busy;
      const early = asked + WATCH_MS - performance.now();
      if (early > 0) await pause(early);
    }
    watching = false;
    return work;
  }

  function draw(answer) {
    const wasRestarted = seen.drawn_by && seen.drawn_by !== answer.drawn_by;
    Object.assign(seen, { version: answer.version, serial: answer.serial, drawn_by: answer.drawn_by, drawing: answer.drawing });
    drawnParts = applyChanges(drawnParts, answer.changes);
    const isDrawn = (gesture) => gesture.serial <= answer.serial;
    const done = gestures.filter(isDrawn);
    gestures = gestures.filter((gesture) => !isDrawn(gesture));
    for (const control of editedControls) if (!control.isConnected) editedControls.delete(control);
    if (wasRestarted) resendFields();
    root.toggleAttribute("data-waiting", gestures.some((gesture) => gesture.serial));
    // Unchanged parts are patched too, so that a control whose edit was refused gets its value back.
    patch(root, drawnParts.join(""), isBeingEdited);
    // A shell that failed to render is only an alert, which names no language.
    document.documentElement.lang = root.querySelector("[lang]")?.lang ?? "";
    for (const { control } of gestures) if (control?.matches("button")) control.ariaBusy = true;
    for (const scripted of root.querySelectorAll("[data-script]")) runScript(scripted);
    for (const gesture of done) gesture.resolve?.();
  }

  // A control that now stands for another draft or row takes the drawn value. Its text goes to the one it was typed in.
  function isBeingEdited(control) {
    return gestures.some((gesture) => isSameControl(gesture.control, control) && standsFor(control, gesture.sent.targets));
  }

  // Starts the module that an element names in data-script, once. If that returns a function, each later drawing calls
  // it.
  async function runScript(scripted) {
    if (scripts.has(scripted)) return (await scripts.get(scripted))?.();
    const own = (name, args) => act(scripted, name, args);
    scripts.set(scripted, import(`./${scripted.dataset.script}.js`).then((script) => script.default(scripted, own)));
  }

  // A restarted server has only the drafts, so it gets what the user has put into the controls on show.
  function resendFields() {
    for (const control of editedControls) {
      if (control.matches("[type=password], [type=radio]:not(:checked), button[aria-selected=false]")) continue;
      gestures.push({ sent: { ...fieldGesture(control), is_resent: true }, control });
    }
    setTimeout(send);
  }

  // The server sends an effect until it hears that it was carried out, since any answer may be lost.
  function carryOutOnce(effects) {
    for (const effect of effects) if (!seen.effects.includes(effect.id)) carryOut(effect);
    seen.effects = effects.map(({ id }) => id);
    sessionStorage.workbenchEffects = JSON.stringify(seen.effects);
    wanted = true;
  }

  function carryOut({ reveal, download, text }) {
    if (reveal) root.querySelector(reveal)?.scrollIntoView({ block: "nearest" });
    if (!download) return;
    const link = Object.assign(document.createElement("a"), { download, href: URL.createObjectURL(new Blob([text])) });
    link.click();
    URL.revokeObjectURL(link.href);
  }

  // Sends an action. The promise is fulfilled once a drawing shows its result.
  function act(control, name, args = {}, more = {}) {
    const sent = { ...originOf(control, { isAction: true }), name, arguments: args, ...more };
    if (control.matches("button")) control.ariaBusy = true;
    return new Promise((resolve) => {
      gestures.push({ sent, control, resolve });
      send();
    });
  }

  // The server drops a repeat, unless its action is one that users repeat on purpose.
  function press(control, isSecondClick) {
    const { action, confirm: question } = control.dataset;
    const kind = `${originOf(control).panel} ${action}`;
    // The first click may have moved another button under the pointer.
    if (isSecondClick && (question || kind !== lastPress)) return;
    if (question && !confirm(question)) return;
    lastPress = kind;
    const isUnanswered = gestures.at(-1)?.control === control;
    act(control, action, { ...control.dataset }, { is_repeat: isSecondClick || isUnanswered });
  }

  function fieldGesture(control) {
    return { ...originOf(control), name: control.name, value: valueOf(control), is_secret: control.type === "password" };
  }

  // Queues a control's value, in place of its last one if that was not sent yet.
  function edit(control, delay) {
    if (gestures.at(-1)?.control === control && !gestures.at(-1).serial) gestures.pop();
    gestures.push({ sent: fieldGesture(control), control });
    editedControls.add(control);
    clearTimeout(timer);
    timer = setTimeout(send, delay);
  }

  async function sendFiles(input) {
    const button = Object.assign(input.previousElementSibling, { ariaBusy: true });
    try {
      const uploaded = await Promise.all([...input.files].map(upload));
      act(button, input.dataset.upload, {}, { uploads: uploaded.map(({ path }) => path) });
    } catch {
      button.ariaBusy = null;
      alert(input.dataset.failed);
    }
    input.value = "";
  }

  root.addEventListener("input", ({ target }) => {
    if (target.dataset.upload) sendFiles(target);
    else if (target.name && !target.dataset.action) edit(target, target.matches("select, :is([type=checkbox], [type=radio])") ? 0 : TYPING_MS);
  });

  root.addEventListener("click", ({ target, detail }) => {
    const control = target.closest("[data-action], [data-copy], [data-choose], button[name]");
    if (!control) return;
    // `detail` counts the clicks in a row. A button with data-choose opens the file input that follows it.
    const { action, copy, choose, language } = control.dataset;
    if (language && detail < 2) localStorage.workbenchLanguage = language;
    if (action) press(control, detail > 1 && !control.matches("input"));
    else if (copy !== undefined) copyText(copy, control);
    else if (choose !== undefined) control.nextElementSibling.click();
    else edit(control, 0);
  });

  root.addEventListener("click", ({ target }) => {
    const fold = target.closest("summary")?.parentElement;
    if (fold) requestAnimationFrame(() => fold.scrollIntoView({ block: "nearest" }));
  });

  root.addEventListener("submit", (event) => event.preventDefault());

  document.addEventListener("keydown", (event) => {
    const step = { ArrowLeft: "previousElementSibling", ArrowRight: "nextElementSibling" }[event.key];
    if (step && event.target.role === "tab") event.target[step]?.focus();
    if (event.key !== "Enter" || !(event.ctrlKey || event.metaKey)) return;
    event.preventDefault();
    (event.target.closest("[data-form]")?.querySelector("[data-submit]") ?? root.querySelector("main .primary"))?.click();
  });

  addEventListener("pagehide", () => {
    if (hasSignedOut()) return;
    // Edits that no drawing holds yet are kept for a reload, but no presses and no keys. The test is negated so that a
    // gesture with no serial passes it.
    const unsent = gestures.filter(({ serial, sent, control }) => !(serial <= seen.serial) && "value" in sent && control?.type !== "password");
    sessionStorage.workbenchUnsent = JSON.stringify(unsent.map(({ sent }) => sent));
  });
  // While the user was elsewhere, the server may have restarted, or a duplicate of this tab may have acted.
  addEventListener("focus", watch);
  delete sessionStorage.workbenchUnsent;
  send().then(watch);
  keepLooking(root, watch);
}

// The clipboard's own interface needs a secure origin, which a page on the local network lacks.
function copyText(text, button) {
  function fillClipboard(event) {
    event.clipboardData.setData("text/plain", text);
    event.preventDefault();
  }
  document.addEventListener("copy", fillClipboard, { once: true });
  button.toggleAttribute("data-copied", document.execCommand("copy"));
}
