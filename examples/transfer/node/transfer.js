// Makes the transfers on its standard input, one to a line: KEY PAYER PAYEE AMOUNT.

import { createInterface } from "node:readline";
import pg from "pg";

import { Client } from "sidelock";

const FIND = "SELECT FROM transfers WHERE (key, payer, payee, amount) = ($1, $2, $3, $4)";
const COVERS = "SELECT FROM accounts WHERE id = $1 AND balance >= $2";
const RECORD = "INSERT INTO transfers VALUES ($1, $2, $3, $4)";
const ADD = "UPDATE accounts SET balance = balance + $1 WHERE id = $2";

const locks = new Client();
const pool = new pg.Pool({ connectionString: process.env.DATABASE_URL });
// The fence's timeout closes a connection. Without listeners, that would end the process.
pool.on("error", console.error).on("connect", (db) => db.on("error", console.error));

/**
 * Whether the payer could pay. After a rejection, call it again with the same key.
 * @type {(key: string, payer: string, payee: string, amount: bigint) => Promise<boolean>}
 */
const transfer = (key, payer, payee, amount) => {
  const [first, second] = [`account/${payer}`, `account/${payee}`];
  return locks.withLock(first, { extraNames: [second], ttlMs: 2000, waitMs: 10_000 }, (hold) =>
    inTransaction(async (db) => {
      await db.query("SELECT fence($1, $2, $3)", [hold.fencingToken, first, second]);
      if ((await db.query(FIND, [key, payer, payee, amount])).rowCount) return true;
      if (!(await db.query(COVERS, [payer, amount])).rowCount) return false;
      await db.query(RECORD, [key, payer, payee, amount]);
      await db.query(ADD, [-amount, payer]);
      await db.query(ADD, [amount, payee]);
      return true;
    }),
  );
};

/** @type {<T>(work: (db: pg.PoolClient) => Promise<T>) => Promise<T>} */
const inTransaction = async (work) => {
  const db = await pool.connect();
  try {
    await db.query("BEGIN");
    const result = await work(db);
    await db.query("COMMIT");
    db.release();
    return result;
  } catch (error) {
    db.release(true); // Closes the connection, which rolls back.
    throw error;
  }
};

for await (const line of createInterface({ input: process.stdin })) {
  const [key, payer, payee, amount] = line.trim().split(/\s+/);
  try {
    console.log((await transfer(key, payer, payee, BigInt(amount))) ? "paid" : "declined");
  } catch (error) {
    console.error(String(error));
    console.log("unknown");
  }
}
await pool.end();
