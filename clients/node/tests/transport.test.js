// What the client makes of a server at its address that is not a sidecar, such as a proxy.
const { once } = require("node:events");
const { createServer } = require("node:http2");
const { Client } = require("sidelock");
const { frame, splitter } = require("../dist/transport/framing.js");

const GRPC = { "content-type": "application/grpc" };

test.each([
  ["SidelockError", /HTTP status 403/, (it) => it.respond({ ":status": 403 })],
  ["UnavailableError", /HTTP status 503/, (it) => it.respond({ ":status": 503 })],
  ["UnavailableError", /cannot be read/, (it) => it.respond(GRPC) ?? it.write("<html></html>")],
  ["UnavailableError", /connection broke/, (it) => it.respond(GRPC) ?? it.end()],
  [
    "SidelockError",
    /^nö, 100%$/,
    (it) => it.respond({ ...GRPC, "grpc-status": 7, "grpc-message": "n%C3%B6, 100%" }),
  ],
])(
  "a call fails with %s and %s",
  async (name, message, answer) => {
    const server = createServer().on("stream", (stream) => answer(stream.on("error", () => {})));
    await once(server.listen(0, "127.0.0.1"), "listening");
    const client = new Client(`127.0.0.1:${server.address().port}`, { patienceMs: 400 });

    try {
      const errors = await Promise.allSettled([client.lock("a"), client.leader("e")]);

      const reason = { name, message: expect.stringMatching(message) };
      expect(errors).toMatchObject([{ reason }, { reason }]);
    } finally {
      client.close();
      await new Promise((closed) => server.close(closed));
    }
  },
  20_000,
);

test("messages are found wherever the chunks end", () => {
  const texts = ["one", "", "three"];
  const bytes = Buffer.concat(texts.map((text) => frame(Buffer.from(text))));

  for (let size = 1; size <= bytes.length; size++) {
    const found = [];
    const split = splitter((message) => found.push(`${message}`));
    for (let at = 0; at < bytes.length; at += size) split(bytes.subarray(at, at + size));

    expect(found).toEqual(texts);
  }
});
