import { BinaryReader, BinaryWriter, WireType } from "@bufbuild/protobuf/wire";
import { Metadata, type StatusObject, status } from "@grpc/grpc-js";
import { BusyError, LostError, SidelockError, UnavailableError } from "./errors.js";

const DETAILS = "grpc-status-details-bin";
// Field numbers on the way from a google.rpc.Status to an entry of its ErrorInfo's metadata.
const STATUS_DETAILS = 3;
const ANY_VALUE = 2;
const INFO_METADATA = 3;
const ENTRY_KEY = 1;
const ENTRY_VALUE = 2;

export function translate({ code, details, metadata }: StatusObject): SidelockError {
  switch (code) {
    case status.ABORTED:
      return new BusyError(details);
    case status.FAILED_PRECONDITION:
      return new LostError(details, { cause: causeIn(metadata) ?? "ended" });
    // A broken connection shows as any of these.
    case status.UNAVAILABLE:
    case status.UNKNOWN:
    case status.INTERNAL:
    case status.CANCELLED:
    case status.DEADLINE_EXCEEDED:
      return new UnavailableError(details);
    default:
      return new SidelockError(details);
  }
}

/** The status that `translate` reads as a loss with this cause. */
export function lossStatus(cause: string): StatusObject {
  const entry = Buffer.concat([field(ENTRY_KEY, "cause"), field(ENTRY_VALUE, cause)]);
  const metadata = new Metadata();
  metadata.set(DETAILS, field(STATUS_DETAILS, field(ANY_VALUE, field(INFO_METADATA, entry))));
  return { code: status.FAILED_PRECONDITION, details: `the lock is lost: ${cause}`, metadata };
}

function causeIn(metadata: Metadata): string | undefined {
  try {
    const entry = (metadata.get(DETAILS) as Buffer[])
      .flatMap((message) => fields(message, STATUS_DETAILS))
      .flatMap((message) => fields(message, ANY_VALUE))
      .flatMap((message) => fields(message, INFO_METADATA))
      .find((message) => fields(message, ENTRY_KEY).join() === "cause");
    return entry && fields(entry, ENTRY_VALUE).join();
  } catch {
    return undefined; // Details that cannot be read must not hide the loss.
  }
}

function fields(message: Buffer, wanted: number): Buffer[] {
  const found = [];
  for (const reader = new BinaryReader(message); reader.pos < reader.len; ) {
    const [number, type] = reader.tag();
    if (number === wanted) found.push(Buffer.from(reader.bytes()));
    else reader.skip(type);
  }
  return found;
}

function field(number: number, value: string | Buffer): Buffer {
  const writer = new BinaryWriter().tag(number, WireType.LengthDelimited);
  return Buffer.from(writer.bytes(Buffer.from(value)).finish());
}
