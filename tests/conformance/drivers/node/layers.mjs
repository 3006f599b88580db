// Partitions and once. `listen` sets who gets the call's later commands.

const FAILURE = new Error("the work failed");

export async function partitions(client, name, { count, slow }, options, say, listen) {
  const endings = new Map();
  listen((verb, number) => endings.get(Number(number))?.(verb));
  const work = async ({ number, fencingToken, signal }) => {
    const onStop = () => {
      say("stop", number);
      if (!slow) endings.get(number)("end");
    };
    signal.addEventListener("abort", onStop);
    say("start", number, fencingToken);
    const ending = await new Promise((end) => endings.set(number, end));
    signal.removeEventListener("abort", onStop);
    if (ending === "fail") throw FAILURE;
  };
  await client.partitions(name, Number(count), work, options);
  say("cancelled");
}

export async function once(client, name, { keep }, options, say, listen) {
  const work = ({ fencingToken, signal }) =>
    new Promise((resolve, reject) => {
      for (const stop of [signal, options.signal]) {
        stop.addEventListener("abort", () => resolve("late"));
      }
      listen((verb, text) => {
        if (verb === "fail") reject(FAILURE);
        else resolve(verb === "return" ? text : "x".repeat(Number(text)));
      });
      say("running", fencingToken);
    });
  try {
    const { ran, result } = await client.once(name, Number(keep), work, options);
    say(ran ? "ran" : "done", `${Buffer.from(result)}`);
  } catch (error) {
    if (error !== FAILURE) throw error;
    say("failed");
  }
}
