// The form's state, which is saved across reloads.

import { getElement } from "./dom.js";
import { readSession, writeSession } from "./session.js";

const FILE_OPTION_KEYS = ["policy", "features", "reward"]; // each has a select element with the option "file"
let fileNames = []; // of the uploaded models; unlike the file input, they survive a reload

// Return the display names of the selected models.
export function getModelNames() {
  const example = getElement("example");
  return example.value ? [`${example.selectedOptions[0].text} (example)`] : fileNames;
}

// Return the "terminal" or "start" field of the model file at `index`.
export const getModelField = (key, index) => getElement("model-fields").children[index]?.querySelector(`[data-key="${key}"]`);

// Set the form's fields to the values of a remedy.
export function applyRemedyToForm({ features, min_gap }) {
  if (features) getElement("features").value = features.on;
  if (min_gap) getElement("min-gap").value = min_gap;
  updateForm();
}

// Show only the fields that apply to the current selection, and save the form.
function updateForm() {
  const isExample = getElement("example").value !== "";
  Object.assign(getElement("upload-options"), { hidden: isExample, disabled: isExample });
  for (const key of FILE_OPTION_KEYS) getElement(`${key}-file`).hidden = getElement(key).value !== "file";
  saveForm();
}

function saveForm() {
  const fields = [...getElement("form").querySelectorAll("select, textarea, input:not([type=file])")];
  writeSession("form", JSON.stringify({ fileNames, values: fields.map(({ id, value }) => [id, value]) }));
}

// Restore the saved form. Otherwise a reload would select the first example next to the result of an uploaded model.
function restoreForm() {
  const savedForm = JSON.parse(readSession("form")) ?? { fileNames: [], values: [] };
  setFileNames(savedForm.fileNames);
  for (const [id, value] of savedForm.values) {
    const field = getElement(id);
    if (field) field.value = value;
  }
  updateForm();
}

// Create terminal and start fields for each file. A file that is selected again keeps its values.
function setFileNames(names) {
  const container = getElement("model-fields");
  const groups = names.map((name, index) => (name === fileNames[index] ? container.children[index] : createModelFields(name, index)));
  container.replaceChildren(...groups);
  fileNames = names;
}

function createModelFields(fileName, index) {
  const group = getElement("model-fields-template").content.firstElementChild.cloneNode(true);
  group.querySelector("legend").textContent = fileName;
  for (const field of group.elements) field.id = index ? `${field.dataset.key}-${index}` : field.dataset.key;
  return group;
}

getElement("file").addEventListener("change", ({ target }) => {
  const names = [...target.files].map(({ name }) => name);
  if (names[0] !== fileNames[0]) {
    for (const field of getElement("upload-options").elements) field.value = ""; // the values were for another file
  }
  setFileNames(names);
  getElement("example").value = names.length ? "" : "grid";
});
getElement("example").addEventListener("change", () => {
  getElement("file").value = "";
  setFileNames([]);
});
getElement("form").addEventListener("change", updateForm);
getElement("form").addEventListener("input", saveForm);
restoreForm();
