// The follow-up requests that fix a failed audit or an infeasible design.

import { getModels, setSharedKey } from "./request.js";

const MAX_LABEL_VALUE_LENGTH = 80;

// Return an array of `{ label, operation, request, changedKeys }`. `changedKeys` is to be shown in the form.
// `omittedKeys` holds the keys of the uploaded file that `operation` does not accept.
export function listRemedies(operation, request, omittedKeys, { result, error }) {
  const remedies = [];
  if (result?.correct === false && !result.circular) {
    remedies.push({ label: "Repair this reward", operation: "design", request: createRepairRequest(request, omittedKeys) });
  }
  if (error?.remedy) {
    const entries = Object.entries(error.remedy);
    const changedRequest = copyRequest(request);
    for (const [key, value] of entries) setSharedKey(changedRequest, key, value);
    remedies.push({ label: entries.map(describeRemedy).join("; "), operation, request: changedRequest, changedKeys: error.remedy });
  }
  if (error?.mend && typeof request.policy === "object" && !request.models) {
    const label = `Allow any action in ${error.mend.length === 1 ? "1 state" : `${error.mend.length} states`}`;
    remedies.push({ label, operation, request: { ...request, policy: relaxPolicy(request, error.mend) } });
  }
  return remedies;
}

// Return the design request for the correct reward that is closest to the audited one.
function createRepairRequest(auditRequest, omittedKeys) {
  const { reward = "own", ...otherKeys } = auditRequest;
  const isWeights = typeof reward === "object" && !Array.isArray(reward[0]) && !reward.indicators && !reward.audit;
  // Keys such as `bounds` refer to the request's features, which only a repair of weights retains.
  const hasFeatures = [auditRequest, ...getModels(auditRequest)].some((model) => model.features);
  const restoredKeys = isWeights || !hasFeatures ? omittedKeys : {};
  const request = copyRequest({ ...restoredKeys, ...otherKeys, closest_to: reward });
  if (!isWeights) setSharedKey(request, "features", undefined);
  return request;
}

// Return a copy of the request's policy that allows any action in `states`.
function relaxPolicy({ mdp, policy }, states) {
  const isArray = Array.isArray(policy);
  const relaxedPolicy = isArray ? [...policy] : { ...policy };
  for (const state of states) {
    const key = isArray ? (mdp.states?.indexOf(state) ?? state) : state;
    relaxedPolicy[key] = null;
  }
  return relaxedPolicy;
}

function describeRemedy([key, value]) {
  if (key === "features" && value?.on === "state_action") return "Use a weight for each state and action";
  if (key === "min_gap") return `Accept a gap of ${value}`;
  const json = JSON.stringify(value);
  return `Set ${key} to ${json.length > MAX_LABEL_VALUE_LENGTH ? `${json.slice(0, MAX_LABEL_VALUE_LENGTH)}…` : json}`;
}

// Return a shallow copy of `request` and of each of its models, for `setSharedKey` to modify.
function copyRequest(request) {
  const copy = { ...request };
  if (Array.isArray(request.models)) copy.models = request.models.map((model) => ({ ...model }));
  return copy;
}
