// The downloadable files of an outcome, and the curl command that repeats its request.

const MAX_INLINE_REQUEST_LENGTH = 30_000; // curl reads a longer request from a file
const REWARD_FORMAT = 1;

const getRequestFileName = (jobId) => `request-${jobId.slice(0, 8)}.json`;
const quoteForShell = (text) => `'${text.replaceAll("'", "'\\''")}'`;

// Return an array of `{ label, fileName, getContent, isPrimary }`.
export function listDownloads(jobId, requestJson, { result, error, report }) {
  const reply = result?.reward ? result : error?.best;
  const downloads = [];
  if (reply) {
    const getContent = () => JSON.stringify({ format: REWARD_FORMAT, ...reply });
    downloads.push({ label: "Download the reward", fileName: "reward.json", getContent, isPrimary: true });
  }
  if (reply?.payouts) downloads.push({ label: "As CSV", fileName: "payouts.csv", getContent: () => formatCsv(reply.payouts) });
  if (report) downloads.push({ label: "Save the report", fileName: "report.html", getContent: () => report });
  if (requestJson) downloads.push({ label: "Save the request", fileName: getRequestFileName(jobId), getContent: () => requestJson });
  return downloads;
}

function formatCsv(payouts) {
  const header = ["state", "action", "next_state", "reward", "model"].slice(0, payouts[0].length);
  return [header, ...payouts.map((row) => row.map(formatCsvCell))].join("\n") + "\n";
}

// Quote a cell. As in the library's CSV, a label that a spreadsheet would evaluate as a formula gets a leading apostrophe.
function formatCsvCell(value) {
  if (typeof value !== "string") return JSON.stringify(value);
  return `"${value.replace(/^[-=+@\t\r']/, "'$&").replaceAll('"', '""')}"`;
}

// Return `{ command, note }`. The note is empty unless the command needs the saved request file.
export function createCurlCommand(jobId, operation, requestJson, hasApiKey) {
  const isLarge = requestJson.length > MAX_INLINE_REQUEST_LENGTH;
  const fileName = getRequestFileName(jobId);
  const url = quoteForShell(new URL(`v1/${operation}`, location).href);
  const authorization = hasApiKey ? ` -H "Authorization: Bearer $API_KEY"` : "";
  const data = isLarge ? `@${fileName}` : quoteForShell(requestJson);
  return {
    command: `curl ${url} -H 'Content-Type: application/json'${authorization} --data-binary ${data}`,
    note: isLarge ? `It reads ${fileName}: press "Save the request", and run it in that directory.` : "",
  };
}
