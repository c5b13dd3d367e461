// Translation of the service's error messages from request keys to the form's field names.

import { getElement } from "./dom.js";
import { getModelField, getModelNames } from "./form.js";

// The fields that exist once, as opposed to once per model file.
const sharedFields = [...document.querySelectorAll("[data-key]")].filter((field) => !field.closest("#model-fields"));

// Return `{ message, field }` for problem details: the text to display, and the invalid form field, if any.
// `modelNames` are the names of the models in the request that failed.
export function describeProblem({ code, detail, where = "", remedy }, modelNames = getModelNames()) {
  if (code === "unauthorized") {
    const field = getElement("key");
    return { message: field.value ? "This API key is wrong." : "This server needs an API key.", field };
  }
  const [, modelIndex, path] = where.match(/^(?:models\[(\d+)\]\.)?(.*)/s);
  const hasSeveralFiles = modelNames.length > 1;
  const modelName = modelIndex && (hasSeveralFiles ? modelNames[modelIndex] : `model ${modelIndex}`);
  const field = findField(path, hasSeveralFiles ? modelIndex : 0);
  let message = removeRemedySentence(detail, remedy);
  if ((field || modelName) && message.startsWith(`${where}:`)) {
    const location = [field?.dataset.name, modelName, getLocationInField(path, field)].filter(Boolean).join(", ");
    message = location + message.slice(where.length);
  }
  for (const { dataset } of sharedFields) {
    // A key without an underscore, such as "discount", is also an ordinary word of the message.
    if (dataset.key.includes("_")) message = message.replaceAll(dataset.key, `the ${dataset.name.toLowerCase()}`);
  }
  return { message, field };
}

// Remove the sentence that states `remedy` as JSON, because the page offers the remedy as a button.
// It is the last sentence of `detail`, and the only one that contains a key of `remedy` as `"key":`.
function removeRemedySentence(detail, remedy) {
  const keyOffsets = Object.keys(remedy ?? {}).map((key) => detail.indexOf(`"${key}":`)).filter((offset) => offset >= 0);
  if (!keyOffsets.length) return detail;
  const textBeforeKey = detail.slice(0, Math.min(...keyOffsets));
  return textBeforeKey.match(/^.*[.?!](?= )/s)?.[0] ?? detail;
}

// Return the form field for a request path such as "mdp.terminal[2]".
function findField(path, fileIndex) {
  const pathKeys = path.replace(/^mdp\.rewards/, "reward").replace(/\[.*\]/, "").split(".");
  const modelFields = ["terminal", "start"].map((key) => getModelField(key, fileIndex));
  return [...sharedFields, ...modelFields].findLast((field) => field && pathKeys.includes(field.dataset.key));
}

// Return the part of `path` that the field's name does not cover: a quoted label, or a path within the model.
function getLocationInField(path, field) {
  if (!field || field.dataset.key === "mdp") return path.replace(/^mdp\.?/, "");
  return path.match(/\[['"].*['"]\]/)?.[0].slice(1, -1);
}
