CREATE TABLE fences (name text PRIMARY KEY, token bigint NOT NULL);

CREATE FUNCTION fence(held bigint, VARIADIC names text[]) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
  SET LOCAL idle_in_transaction_session_timeout = '3s';
  INSERT INTO fences SELECT DISTINCT unnest(names), held ORDER BY 1
    ON CONFLICT (name) DO UPDATE SET token = greatest(fences.token, held);
  IF EXISTS (SELECT FROM fences WHERE name = ANY (names) AND token > held) THEN
    RAISE 'stale fencing token %: a later holder has been here', held;
  END IF;
END $$;

CREATE TABLE accounts (id text PRIMARY KEY, balance bigint NOT NULL);

CREATE TABLE transfers (
  key text PRIMARY KEY,
  payer text NOT NULL REFERENCES accounts,
  payee text NOT NULL REFERENCES accounts CHECK (payee <> payer),
  amount bigint NOT NULL CHECK (amount > 0)
);
