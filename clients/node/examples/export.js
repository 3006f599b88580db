const { SidelockError } = require("sidelock");

/** A handler for `node:http` or Express that builds one export at a time. */
exports.exportHandler = (locks, build) => async (_request, response) => {
  const caller = new AbortController();
  response.once("close", () => caller.abort());
  try {
    const options = { waitMs: 30_000, signal: caller.signal };
    const body = await locks.withLock("export", options, (hold) =>
      build(hold.fencingToken, AbortSignal.any([caller.signal, hold.signal])),
    );
    response.end(body);
  } catch (error) {
    if (caller.signal.aborted) return;
    console.error(error);
    response.writeHead(error instanceof SidelockError ? 503 : 500).end();
  }
};
