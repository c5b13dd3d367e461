// DOM helpers.

export const getElement = (id) => document.getElementById(id);
export const createElement = (tagName, properties) => Object.assign(document.createElement(tagName), properties);

export function showElements(...ids) {
  for (const id of ids) getElement(id).hidden = false;
}

export function hideElements(...ids) {
  for (const id of ids) getElement(id).hidden = true;
}
