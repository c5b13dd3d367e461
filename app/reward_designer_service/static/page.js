// Each operation runs as a job, whose id is the page's address. Users' text only ever goes into textContent.

import { $, adopt, explain, getModelNames } from "./form.js";
import { asCurl, files, remedies } from "./offers.js";
import { readRequest } from "./request.js";
import { call, fittedTo, jobPath, parse, post, settings, sleep, submit } from "./service.js";
import { readSession, writeSession } from "./session.js";

const SMALL_BYTES = 128 * 1024;
const QUEUE_PATIENCE = 600; // milliseconds, after which a small job is also asked for directly
const show = (...ids) => ids.forEach((id) => ($(id).hidden = false));
const hide = (...ids) => ids.forEach((id) => ($(id).hidden = true));
const make = (tag, properties) => Object.assign(document.createElement(tag), properties);
const addressed = () => new URLSearchParams(location.hash.slice(1)).get("job");

// One thing is shown at a time. Starting the next stops the last from showing anything more.
let current = new AbortController();
let retry; // once a key is typed
async function perform(work) {
  current.abort();
  const { signal } = (current = new AbortController());
  hide("welcome", "elsewhere", "model-names", "error", "replay", "report");
  for (const id of ["remedies", "actions"]) $(id).replaceChildren();
  document.querySelector("[aria-invalid]")?.removeAttribute("aria-invalid");
  setWorking(true);
  retry = null;
  try {
    await work(signal);
  } catch (error) {
    if (signal.aborted) return;
    if (error.details?.code === "unauthorized") retry = work;
    showProblem(error.details ?? { detail: error.message });
  }
  if (!signal.aborted) setWorking(false);
}

function setWorking(isWorking) {
  $("working").hidden = !isWorking;
  $("form").inert = isWorking;
  $("bar").removeAttribute("value");
}

function tell(message, fraction) {
  $("status").textContent = message;
  if (fraction != null) $("bar").value = fraction;
}

const bringIntoView = () => $("outcome").getBoundingClientRect().top > innerHeight / 2 && $("outcome").scrollIntoView();

function showProblem(details, modelNames) {
  const [words, field] = explain(details, modelNames);
  $("error").textContent = words;
  show("error", ...(field === $("key") ? ["key-field"] : []));
  field?.setAttribute("aria-invalid", "true");
  field?.closest("details")?.setAttribute("open", "");
  $("error").scrollIntoView({ block: "nearest" });
}

// Reports refer to several models by index, so each name is shown with its index.
function showModelNames(names) {
  const indexedNames = names.map((name, index) => `${name} (model ${index})`);
  $("model-names").textContent = names.length > 1 ? `Models: ${indexedNames.join(", ")}` : `Model: ${names[0] ?? "submitted in another tab"}`;
  show("model-names");
}

const readJobInput = (id) => parse(readSession(`input ${id}`) ?? '{"modelNames": [], "omittedKeys": {}}');

function start(operation, modelNames, makeRequest) {
  let isCancelled = false;
  $("cancel").onclick = () => {
    isCancelled = true;
    perform(() => showProblem({ detail: "Cancelled." }));
  };
  return perform(async (signal) => {
    tell("Sending the model");
    bringIntoView();
    const allKeys = await makeRequest(signal);
    const keys = await fittedTo(operation, allKeys, signal);
    const omittedKeys = Object.fromEntries(Object.entries(allKeys).filter(([key]) => !(key in keys)));
    if (operation !== "audit") keys.include = [...new Set([keys.include ?? [], "payouts"].flat())];
    signal.throwIfAborted();
    const request = JSON.stringify(keys);
    const id = await submit(operation, request); // never cut short: its job may be there already
    if (isCancelled) return call(jobPath(id), { method: "DELETE" });
    writeSession(`operation ${id}`, operation);
    writeSession(`input ${id}`, JSON.stringify({ modelNames, omittedKeys }));
    writeSession(`request ${id}`, request);
    writeSession("running", id);
    if (!signal.aborted) location.hash = `job=${id}`;
  });
}

async function follow(id, signal) {
  const [operation, request] = [readSession(`operation ${id}`), readSession(`request ${id}`)];
  const since = Date.now();
  let direct, outcome;
  $("cancel").onclick = () => {
    writeSession("running", "");
    perform(async () => (tell("Cancelling"), await call(jobPath(id), { method: "DELETE" }), showProblem({ detail: "Cancelled." })));
  };
  showModelNames(readJobInput(id).modelNames);
  tell("Looking for the job");
  for (let pause = 40; !outcome; pause = Math.min(1.5 * pause, 500)) {
    const job = parse(await call(jobPath(id), { signal }));
    if (!["queued", "running"].includes(job.state)) {
      const report = hasReport(job) && (await call(jobPath(id), { headers: { Accept: "text/html" }, signal }));
      outcome = { ...job, report };
      break;
    }
    tell(job.progress?.message ?? (job.state === "queued" ? "Waiting for a worker" : "Working"), job.progress?.fraction);
    if (job.state === "queued" && Date.now() - since > QUEUE_PATIENCE && operation !== "tune" && request?.length < SMALL_BYTES) {
      direct ??= askDirectly(operation, request, signal).then((answer) => (outcome ??= answer), () => {});
    }
    await sleep(pause);
  }
  signal.throwIfAborted();
  if (readSession("running") === id) writeSession("running", "");
  showOutcome(id, operation, request, outcome);
}

// Jobs wait for long work, but the server keeps a worker for short requests.
async function askDirectly(operation, request, signal) {
  const answer = await post(operation, request, {}, signal).then(
    (text) => ({ result: parse(text) }),
    ({ details }) => (["no_reward_exists", "gap_too_small"].includes(details?.code) ? { error: details } : null),
  );
  return answer && { ...answer, report: answer.result && (await post(operation, request, { Accept: "text/html" }, signal)) };
}

const hasReport = ({ result, error }) => Boolean(result || error?.conflict || error?.best);

function showOutcome(id, operation, request, outcome) {
  const { modelNames, omittedKeys } = readJobInput(id);
  if (outcome.report) {
    const frame = $("report").cloneNode(); // a new page in the old frame would be a step of the history
    Object.assign(frame, { srcdoc: outcome.report, hidden: false, onload: () => fitToContent(frame) });
    $("report").replaceWith(frame);
  } else {
    showProblem(outcome.error ?? { detail: "Cancelled." }, modelNames);
  }
  for (const [label, next, keys, changed] of request ? remedies(operation, parse(request), omittedKeys, outcome) : []) {
    const onclick = () => (adopt(changed), start(next, modelNames, () => keys));
    $("remedies").append(make("button", { textContent: label, className: "primary", onclick }));
  }
  for (const [label, download, text] of files(id, request, outcome, outcome.report)) {
    const onclick = () => {
      const href = URL.createObjectURL(new Blob([text()]));
      make("a", { href, download }).click();
      setTimeout(() => URL.revokeObjectURL(href), 60_000);
    };
    $("actions").append(make("button", { textContent: label, className: download === "reward.json" ? "primary" : "", onclick }));
  }
  if (request) $("actions").append(make("button", { textContent: "Copy as curl", onclick: () => copyCurl(id, operation, request) }));
  bringIntoView();
}

function fitToContent(frame) {
  const { documentElement } = frame.contentDocument;
  new ResizeObserver(() => (frame.style.height = `${documentElement.offsetHeight + 2}px`)).observe(documentElement);
}

function copyCurl(id, operation, request) {
  [$("curl").value, $("curl-note").textContent] = asCurl(id, operation, request, Boolean($("key").value));
  show("replay");
  $("curl").select();
  navigator.clipboard?.writeText($("curl").value).catch(() => {}); // it stays selected, to copy by hand
}

// Shows what the address names. With none, a job that is still running is taken up again.
async function route() {
  const running = readSession("running");
  if (!addressed() && running) history.replaceState(null, "", `#job=${running}`);
  const id = addressed();
  if (!id) return perform(() => show("welcome"));
  await perform(async (signal) => {
    $("running").hash = `job=${running}`;
    $("elsewhere").hidden = !running || running === id;
    await follow(id, signal).catch((error) => {
      if (error.details?.code === "not_found" && running === id) writeSession("running", "");
      throw error;
    });
  });
}

settings.key = () => $("key").value;
settings.onLost = () => tell("The server is out of reach or busy. Trying again");
$("key").value = readSession("key") ?? "";
$("key-field").hidden = !$("key").value;
$("key").addEventListener("input", () => writeSession("key", $("key").value));
$("key").addEventListener("keydown", ({ key }) => key === "Enter" && retry && perform(retry));
$("form").addEventListener("submit", (event) => {
  event.preventDefault();
  const operation = event.submitter.value;
  start(operation, getModelNames(), (signal) => readRequest(operation, signal));
});
addEventListener("hashchange", route);
route();
