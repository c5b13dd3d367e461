// The HTTP client. It retries transient errors, and throws the others as `ProblemError`.

const MAX_UPLOAD_ATTEMPTS = 6; // limited, because a rejected upload can look like a lost connection
export const sleep = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));
export const clientHooks = { getApiKey: () => "", onRetry: () => {} };

// An error with RFC 9457 problem details.
export class ProblemError extends Error {
  constructor(details) {
    super(details.detail);
    this.details = details;
  }
}

// Parse JSON, and preserve the integer labels that are too large for a double.
export function parseJson(text) {
  const preserveLargeInteger = (_, value, context) =>
    Number.isInteger(value) && !Number.isSafeInteger(value) ? JSON.rawJSON(context.source) : value;
  return JSON.parse(text, /[^.\d]\d{16}/.test(text) ? preserveLargeInteger : undefined);
}

// Fetch `path` and return the response body. Every request is safe to retry: it has no side effect, or an idempotency key.
export async function fetchText(path, options = {}) {
  // A header allows only printable ASCII, so a key with any other character is invalid anyway.
  const apiKey = clientHooks.getApiKey().trim().replace(/[^ -~]/g, "?");
  const headers = { ...options.headers };
  if (apiKey) headers.Authorization = `Bearer ${apiKey}`;
  for (let attempt = 1; ; attempt++) {
    let details = { detail: "The server cannot be reached." };
    try {
      const response = await fetch(path, { ...options, headers });
      if (response.ok) return await response.text();
      details = readProblem(response.status, await response.text()) ?? details;
    } catch {
      options.signal?.throwIfAborted();
    }
    const isTransient = (details.code ?? "busy") === "busy";
    if (!isTransient || (options.method && attempt >= MAX_UPLOAD_ATTEMPTS)) throw new ProblemError(details);
    clientHooks.onRetry();
    await sleep(Math.min(250 * attempt, 2000));
  }
}

export const fetchJson = async (path, options) => parseJson(await fetchText(path, options));

// Return the problem details of an error response from the service or a gateway; null for a gateway's 5xx.
function readProblem(status, text) {
  let body;
  try {
    body = parseJson(text);
  } catch {} // not JSON
  if (status === 429) return { code: "busy", detail: "The server answered 429: too many requests." };
  if (typeof body?.code === "string" && typeof body.detail === "string") return body;
  if (status >= 500) return null;
  return { code: "refused", detail: `The server answered ${status}. ${body?.detail ?? body?.title ?? ""}`.trim() };
}

// POST `requestJson` to an operation, and return the response body.
export function postOperation(operation, requestJson, headers, signal) {
  const options = { method: "POST", headers: { "Content-Type": "application/json", ...headers }, body: requestJson, signal };
  return fetchText(`v1/${operation}`, options);
}

// Submit a job that also renders its report, and return the job's ID.
export async function submitJob(operation, requestJson) {
  const idempotencyKey = crypto.getRandomValues(new Uint32Array(4)).join("-");
  const headers = { Accept: "text/html", Prefer: "respond-async", "Idempotency-Key": idempotencyKey };
  return parseJson(await postOperation(operation, requestJson, headers)).id;
}

const getJobPath = (jobId) => `v1/jobs/${encodeURIComponent(jobId)}`;
export const fetchJob = (jobId, signal) => fetchJson(getJobPath(jobId), { signal });
export const fetchJobReport = (jobId, signal) => fetchText(getJobPath(jobId), { headers: { Accept: "text/html" }, signal });
export const cancelJob = (jobId) => fetchText(getJobPath(jobId), { method: "DELETE" });

let cachedSchemas;

// Split `allKeys` into `{ request, omittedKeys }`, so that one file can be used for every operation.
// A key is omitted if only another operation accepts it. An unknown key is sent, for the server to reject.
export async function selectKeysForOperation(operation, allKeys, signal) {
  cachedSchemas ??= (await fetchJson("openapi.json", { signal })).components.schemas;
  const acceptsKey = (name, key) => key in cachedSchemas[`${name[0].toUpperCase()}${name.slice(1)}Request`].properties;
  const isOmitted = (key) => !acceptsKey(operation, key) && ["tune", "audit"].some((name) => acceptsKey(name, key));
  const entries = Object.entries(allKeys);
  return {
    request: Object.fromEntries(entries.filter(([key]) => !isOmitted(key))),
    omittedKeys: Object.fromEntries(entries.filter(([key]) => isOmitted(key))),
  };
}
