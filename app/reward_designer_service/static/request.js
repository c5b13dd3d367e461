// Construction of a request from the form and its files.

import { getElement } from "./dom.js";
import { getModelField, getModelNames } from "./form.js";
import { ProblemError, fetchJson } from "./service.js";

const MODEL_KEYS = ["mdp", "policy", "features"];
const readLines = (field) => field.value.split("\n").map((line) => line.trim()).filter(Boolean);
const createProblem = (where, message) => new ProblemError({ where, detail: `${where}: ${message}` });
export const getModels = (request) => request.models ?? [request];
const getModelPath = (request, index, key) => (request.models ? `models[${index}].${key}` : key);

// The policy that /v1/convert chose because the file has none. It is sent as "optimal".
const DEFAULT_POLICY = { toJSON: () => "optimal" };

// Return the request that the form describes. Uploaded files are converted by the server.
export async function readRequest(operation, signal) {
  const example = getElement("example").value;
  const request = example ? await fetchJson(`static/examples/${example}.json`, { signal }) : await readModels(signal);
  if (!example && getElement("policy").value) setSharedKey(request, "policy", await readSelectedValue("policy", signal));
  if (getElement("features").value) setSharedKey(request, "features", await readSelectedValue("features", signal));
  if (operation === "audit" && getElement("reward").value) request.reward = await readSelectedValue("reward", signal);
  if (!example && getElement("reward").value === "file") await addOriginalRewards(request, operation, signal);
  checkPolicies(request, operation);
  if (getElement("min-gap").value) request.min_gap = Number(getElement("min-gap").value);
  if (getElement("time-limit").value) request.time_limit = Number(getElement("time-limit").value);
  else if (operation === "tune") request.time_limit ??= 20;
  return request;
}

// Set a top-level key of `request`, and remove each model's override of it.
export function setSharedKey(request, key, value) {
  request[key] = value;
  for (const model of request.models ?? []) delete model[key];
}

// Return the value of the request key "policy", "features" or "reward", from its select element or its file.
async function readSelectedValue(key, signal) {
  const choice = getElement(key).value;
  if (choice !== "file") return key === "features" ? { on: choice } : choice;
  const input = getElement(`${key}-file`);
  const [file] = input.files;
  if (!file) throw createProblem(key, "choose its file.");
  const body = await readFile(input, file, key);
  const converted = await convertFile(file, body, { part: key }, signal);
  return converted[key];
}

// Use the reward file as the original reward of each model that has none. It then determines the default policy.
async function addOriginalRewards(request, operation, signal) {
  let reward;
  for (const [index, model] of getModels(request).entries()) {
    const hasPolicy = Boolean(model.policy ?? request.policy);
    // With a policy, an audit needs no original reward.
    if (hasOriginalReward(model.mdp) || (hasPolicy && operation === "audit")) continue;
    if (operation === "audit") throw createCircularAuditProblem(request, index);
    reward ??= await readSelectedValue("reward", signal);
    const isTable = Array.isArray(reward?.[0]);
    if (hasPolicy && !isTable) continue; // weights or a saved reward, for Audit
    // A fifth column is the model's index.
    model.mdp.rewards = isTable ? reward.filter((row) => (row[4] ?? index) === index).map((row) => row.slice(0, 4)) : reward;
    if (!hasPolicy) model.policy = DEFAULT_POLICY;
  }
}

// Return whether `mdp`, as /v1/convert returns it, has rewards. They are the fifth column of its rows.
function hasOriginalReward({ transitions, counts, gymnasium }) {
  return Boolean(gymnasium) || (transitions ?? counts)[0][4] != null;
}

function checkPolicies(request, operation) {
  const auditsOriginalReward = operation === "audit" && (request.reward ?? "own") === "own";
  for (const [index, model] of getModels(request).entries()) {
    const policy = model.policy ?? request.policy;
    if (!policy) {
      const message = hasOriginalReward(model.mdp)
        ? "the request has none. Choose a table of state and action."
        : "this model has no reward from which to compute the optimal policy. Choose a table of state and action, or a reward file.";
      throw createProblem(getModelPath(request, index, "policy"), message);
    }
    if (auditsOriginalReward && policy === DEFAULT_POLICY) throw createCircularAuditProblem(request, index);
  }
}

function createCircularAuditProblem(request, index) {
  const alternative = hasOriginalReward(getModels(request)[index].mdp) ? ", or another reward to audit" : "";
  const message = `without one, the audit would compare the reward with its own optimal policy. Choose a table of state and action${alternative}.`;
  return createProblem(getModelPath(request, index, "policy"), message);
}

async function readModels(signal) {
  const files = [...getElement("file").files];
  if (!files.length) {
    const names = getModelNames().join(", ");
    throw createProblem("mdp", names ? `choose ${names} again. A browser keeps no upload after a reload or an edit.` : "choose its file.");
  }
  if (files.length === 1) return readModel(files[0], 0, signal);
  const requests = [];
  for (const [index, file] of files.entries()) {
    try {
      requests.push(await readModel(file, index, signal));
    } catch (error) {
      if (error.details?.where && !error.details.detail.includes(file.name)) {
        for (const key of ["where", "detail"]) error.details[key] = `models[${index}].${error.details[key]}`;
      } else if (error.details?.code === "too_large") {
        error.details.detail = `${file.name}: ${error.details.detail}`;
      }
      throw error;
    }
  }
  return mergeRequests(requests, files);
}

async function readModel(file, index, signal) {
  const query = [
    ...["discount", "layout"].filter((id) => getElement(id).value).map((id) => [id, getElement(id).value]),
    ...["terminal", "start"].flatMap((key) => readLines(getModelField(key, index)).map((state) => [key, state])),
  ];
  const body = await readFile(getElement("file"), file, "mdp");
  const request = await convertFile(file, body, query, signal);
  if (request.policy === "optimal") {
    const isExplicit = /"policy"\s*:\s*"optimal"/.test(new TextDecoder().decode(body));
    if (!isExplicit) request.policy = DEFAULT_POLICY;
  }
  return request;
}

// Merge requests as the library's `load_request` does: they must agree on every key that is not part of a model.
function mergeRequests(requests, files) {
  const sharedEntries = new Map();
  const models = requests.map((request, index) => {
    const fileName = files[index].name;
    if (request.models) throw createProblem("mdp", `${fileName} already has several models, so it cannot be joined with other files.`);
    const model = {};
    for (const [key, value] of Object.entries(request)) {
      const previous = sharedEntries.get(key);
      if (MODEL_KEYS.includes(key)) model[key] = value;
      else if (!previous) sharedEntries.set(key, { value, fileName });
      else if (toCanonicalJson(previous.value) !== toCanonicalJson(value)) {
        throw createProblem(key, `${previous.fileName} and ${fileName} give it different values. Make them agree.`);
      }
    }
    return model;
  });
  return { ...Object.fromEntries([...sharedEntries].map(([key, { value }]) => [key, value])), models };
}

// Return JSON with sorted object keys.
function toCanonicalJson(value) {
  const sortKeys = (object) => Object.fromEntries(Object.keys(object).sort().map((key) => [key, object[key]]));
  return JSON.stringify(value, (_, item) => (item?.constructor === Object ? sortKeys(item) : item));
}

function readFile(input, file, key) {
  return file.arrayBuffer().catch(() => {
    input.value = ""; // a browser reads only the version that was chosen
    throw createProblem(key, `${file.name} has changed since you chose it. Choose it again.`);
  });
}

// Convert an uploaded file to a request. In an error message, "body" is replaced with the file's name.
async function convertFile(file, body, query, signal) {
  try {
    return await fetchJson(`v1/convert?${new URLSearchParams(query)}`, { method: "POST", body, signal });
  } catch (error) {
    if (error.details) error.details.detail = error.details.detail.replace(/(^|: )body\b(?!\.layout)/, (_, prefix) => prefix + file.name);
    throw error;
  }
}
