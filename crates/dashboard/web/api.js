// Requests to the server, with the token of this run.

const TOKEN = "moorline-token";

/** The server answered, and said no. */
export class Refusal extends Error {}

/** Moves the token out of the address, so that a copied link carries no rights. Other tabs find it in storage. */
export function takeToken() {
  const token = new URLSearchParams(location.hash.slice(1)).get("token");
  if (token === null) return;
  localStorage.setItem(TOKEN, token);
  history.replaceState(null, "", location.pathname + location.search);
}

/**
 * @param {string} path
 * @param {RequestInit} options
 */
export async function request(path, options = {}) {
  const token = encodeURIComponent(localStorage.getItem(TOKEN) ?? "");
  const headers = { Authorization: `Bearer ${token}`, "Content-Type": "application/json" };
  const response = await fetch(`/api/${path}`, { ...options, headers });
  if (!response.ok) throw new Refusal(await response.text());
  return response;
}

/** @param {unknown} error */
export function describe(error) {
  return error instanceof Refusal ? error.message : "moorline ui does not answer";
}

/**
 * Gives a function that returns what is known of a route at once. It asks again whenever the parameters or the
 * `occasion` have changed, and fires `moorline:loaded` with the answer.
 * @template T
 * @param {string} route
 * @returns {(parameters: Record<string, string>, occasion: unknown) => Loaded<T>}
 */
export function resource(route) {
  /** @type {{path: string, occasion?: unknown, isBusy?: boolean, loaded: Loaded<T>}} */
  let current = { path: "", loaded: {} };
  return (parameters, occasion) => {
    const path = `${route}?${new URLSearchParams(parameters)}`;
    if (current.path !== path) current = { path, loaded: {} };
    const entry = current;
    if (entry.occasion !== occasion && !entry.isBusy) {
      Object.assign(entry, { occasion, isBusy: true });
      request(path)
        .then(async (response) => ({ value: await response.json() }))
        .catch((error) => ({ problem: describe(error) }))
        .then((loaded) => {
          Object.assign(entry, { loaded, isBusy: false });
          dispatchEvent(new Event("moorline:loaded"));
        });
    }
    return entry.loaded;
  };
}
