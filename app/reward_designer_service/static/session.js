// Per-tab storage. Values survive a reload, within the browser's sessionStorage quota.

const cache = new Map();

export const readSession = (key) => (cache.has(key) ? cache.get(key) : sessionStorage.getItem(key));

// Store `text`. If the quota is exceeded, evict the stored requests and retry once.
export function writeSession(key, text) {
  cache.set(key, text);
  const requestKeys = Object.keys(sessionStorage).filter((storedKey) => storedKey.startsWith("request "));
  for (const evictedKeys of [[], requestKeys]) {
    evictedKeys.forEach((storedKey) => sessionStorage.removeItem(storedKey));
    try {
      return sessionStorage.setItem(key, text);
    } catch {} // QuotaExceededError
  }
}
