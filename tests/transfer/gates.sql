-- Three points in a transfer at which a test can hold the user "first", by an advisory lock.
CREATE FUNCTION gate() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
  IF current_user = 'first' THEN
    PERFORM pg_advisory_xact_lock_shared(hashtext(TG_ARGV[0]));
  END IF;
  RETURN NULL;
END $$;

CREATE TRIGGER gate BEFORE INSERT ON fences EXECUTE FUNCTION gate('fence');
CREATE TRIGGER gate BEFORE UPDATE ON accounts EXECUTE FUNCTION gate('write');
CREATE CONSTRAINT TRIGGER gate AFTER INSERT ON transfers INITIALLY DEFERRED
  FOR EACH ROW EXECUTE FUNCTION gate('commit');

CREATE USER first SUPERUSER;
CREATE USER second SUPERUSER;
