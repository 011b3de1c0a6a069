// The page's side of the link: it tells the server what the user does, and draws what the server renders.
import { drawOutput, shownOutput } from "./output.js";
import { patch } from "./patch.js";
import "./panel.js";
import { watchVisitor } from "./visitor.js";

const TYPING_MS = 150;
const WATCH_MS = 12;
const RETRY_MS = 1000;
const pause = (ms) => new Promise((resume) => setTimeout(resume, ms));

// A new browser tab takes over the desk of the one that was closed last, with its drafts and jobs.
function deskName(hasSignedOut) {
  sessionStorage.workbenchDesk ??= localStorage.workbenchClosedDesk ?? crypto.getRandomValues(new Uint32Array(4)).join("-");
  if (localStorage.workbenchClosedDesk === sessionStorage.workbenchDesk) delete localStorage.workbenchClosedDesk;
  addEventListener("pagehide", () => {
    if (!hasSignedOut()) localStorage.workbenchClosedDesk = sessionStorage.workbenchDesk;
  });
  return sessionStorage.workbenchDesk;
}

function valueOf(control) {
  if (control.type !== "checkbox") return control.value;
  const group = control.closest("[data-checks]");
  return group ? [...group.querySelectorAll(":checked")].map((box) => box.value) : control.checked;
}

export function start(element, server, upload, visitorCookie) {
  const root = element.querySelector("#workbench");
  const hasSignedOut = watchVisitor(visitorCookie, root);
  const preferred = localStorage.workbenchLanguage ?? navigator.language;
  const browserTab = { desk: deskName(hasSignedOut), language: preferred.startsWith("zh") ? "zh" : "en" };
  const seen = { version: -1, serial: 0 };
  const scripts = new WeakMap();
  // Each gesture stays here until a drawing holds it. A reload takes along those that were not sent yet.
  let gestures = JSON.parse(sessionStorage.workbenchUnsent ?? "[]").map((sent) => ({ sent }));
  let [serial, timer, sending, watching, wanted] = [Date.now(), 0, false, false, false];

  async function call(name, sent) {
    for (;;) {
      // What the last visitor typed must not be sent under the next one's sign-in. The tab is about to reload.
      if (hasSignedOut()) return new Promise(() => {});
      const answer = await server[name]({ ...browserTab, ...sent }).catch(() => null);
      const probe = answer ?? (await fetch("config").catch(() => null));
      const link = answer ? "" : probe?.status === 401 ? "expired" : "lost";
      if (root.dataset.link !== link) root.dataset.link = link;
      // Where the server is there and failed, the same gestures would fail again.
      if (answer || (probe?.ok && name === "act")) return answer;
      seen.version = sent.version = -1;
      await pause(RETRY_MS);
    }
  }

  async function send() {
    clearTimeout(timer);
    if (sending) return;
    sending = true;
    for (let batch; (batch = gestures.filter((gesture) => !gesture.serial)).length; ) {
      serial += 1;
      root.toggleAttribute("data-waiting", true);
      for (const gesture of batch) gesture.serial = serial;
      await call("act", { serial, gestures: batch.map(({ sent }) => sent) });
      watch();
    }
    sending = false;
  }

  async function watch() {
    wanted = true;
    if (watching) return;
    watching = true;
    while (wanted) {
      wanted = false;
      const asked = performance.now();
      const answer = JSON.parse(await call("watch", { ...seen, output: shownOutput() }));
      if (answer.html) draw(answer);
      if (answer.output) drawOutput(answer.output);
      for (const effect of answer.effects ?? []) carryOut(effect);
      wanted ||= answer.busy;
      const early = asked + WATCH_MS - performance.now();
      if (early > 0) await pause(early);
    }
    watching = false;
  }

  function draw(answer) {
    Object.assign(seen, { version: answer.version, serial: answer.serial });
    const isDrawn = (gesture) => gesture.serial <= answer.serial;
    const done = gestures.filter(isDrawn);
    gestures = gestures.filter((gesture) => !isDrawn(gesture));
    root.toggleAttribute("data-waiting", gestures.some((gesture) => gesture.serial));
    patch(root, answer.html, (control) => gestures.some((gesture) => gesture.control === control));
    document.documentElement.lang = root.querySelector("[lang]").lang;
    for (const { control } of gestures) if (control?.matches("button")) control.ariaBusy = true;
    for (const scripted of root.querySelectorAll("[data-script]")) runScript(scripted);
    for (const gesture of done) gesture.resolve?.();
  }

  async function runScript(scripted) {
    if (scripts.has(scripted)) return (await scripts.get(scripted))?.();
    const own = (name, args) => act(scripted, name, args);
    scripts.set(scripted, import(`./${scripted.dataset.script}.js`).then((script) => script.default(scripted, own)));
  }

  function carryOut({ reveal, clear, download, text }) {
    if (reveal) root.querySelector(reveal)?.scrollIntoView({ block: "nearest" });
    if (clear) for (const control of root.querySelectorAll(clear)) control.value = "";
    if (!download) return;
    const link = Object.assign(document.createElement("a"), { download, href: URL.createObjectURL(new Blob([text])) });
    link.click();
    URL.revokeObjectURL(link.href);
  }

  const panelOf = (control) => control.closest("[data-panel]").dataset.panel;

  function act(control, name, args = {}, uploads = []) {
    const sent = { panel: panelOf(control), name, arguments: args, uploads };
    if (control.matches("button")) control.ariaBusy = true;
    return new Promise((resolve) => (gestures.push({ sent, control, resolve }), send()));
  }

  function edit(control, value, delay) {
    if (gestures.at(-1)?.control === control && !gestures.at(-1).serial) gestures.pop();
    gestures.push({ sent: { panel: panelOf(control), name: control.name, value }, control });
    clearTimeout(timer);
    timer = setTimeout(send, delay);
  }

  async function sendFiles(input) {
    const button = Object.assign(input.previousElementSibling, { ariaBusy: true });
    try {
      const uploaded = await Promise.all([...input.files].map(upload));
      act(button, input.dataset.upload, {}, uploaded.map(({ path }) => path));
    } catch {
      button.ariaBusy = null;
      alert(input.dataset.failed);
    }
    input.value = "";
  }

  root.addEventListener("input", ({ target }) => {
    if (target.dataset.upload) sendFiles(target);
    else if (target.name && !target.dataset.action) edit(target, valueOf(target), target.matches("select, :is([type=checkbox], [type=radio])") ? 0 : TYPING_MS);
  });

  root.addEventListener("click", ({ target }) => {
    const control = target.closest("[data-action], [data-copy], [data-choose], button[name]");
    if (!control || (control.dataset.confirm && !confirm(control.dataset.confirm))) return;
    const { action, copy, choose, language } = control.dataset;
    if (language) localStorage.workbenchLanguage = language;
    if (action) act(control, action, { ...control.dataset });
    else if (copy !== undefined) copyText(copy, control);
    else if (choose !== undefined) control.nextElementSibling.click();
    else edit(control, control.value, 0);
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
    const unsent = gestures.filter(({ serial, sent, control }) => !(serial <= seen.serial) && "value" in sent && control?.type !== "password");
    sessionStorage.workbenchUnsent = JSON.stringify(unsent.map(({ sent }) => sent));
  });
  delete sessionStorage.workbenchUnsent;
  send().then(watch);
}

// The clipboard's own interface needs a secure origin, which a page on the local network lacks.
function copyText(text, button) {
  document.addEventListener("copy", (event) => (event.clipboardData.setData("text/plain", text), event.preventDefault()), { once: true });
  button.toggleAttribute("data-copied", document.execCommand("copy"));
}
