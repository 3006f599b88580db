import type { IncomingHttpHeaders, OutgoingHttpHeaders } from "node:http2";
import { unescape as percentDecode } from "node:querystring";
import { BinaryReader, BinaryWriter, WireType } from "@bufbuild/protobuf/wire";
import { BusyError, LostError, SidelockError, UnavailableError } from "../errors.js";
import type { Failure } from "../generated/sidelock/v1/session.js";

/** gRPC's. */
export const Code = {
  UNKNOWN: 2,
  INVALID_ARGUMENT: 3,
  DEADLINE_EXCEEDED: 4,
  RESOURCE_EXHAUSTED: 8,
  FAILED_PRECONDITION: 9,
  ABORTED: 10,
  UNIMPLEMENTED: 12,
  UNAVAILABLE: 14,
} as const;

const DETAILS = "grpc-status-details-bin";
// Field numbers on the way from a google.rpc.Status to an entry of its ErrorInfo's metadata.
const STATUS_DETAILS = 3;
const ANY_VALUE = 2;
const INFO_METADATA = 3;
const ENTRY_KEY = 1;
const ENTRY_VALUE = 2;

export function failure(code: number, message: string, cause?: string): Failure {
  return { code, reason: "", message, metadata: cause ? { cause } : {} };
}

export const outage = (message: string): Failure => failure(Code.UNAVAILABLE, message);
export const NO_ANSWER = outage("the sidecar did not answer in time");
export const CLOSED = outage("the client is closed");

/** Whether to try again. The sidecar times out a request that a pause of ours cut in two. */
export function isOutage({ code }: Failure): boolean {
  return code === Code.UNAVAILABLE || code === Code.DEADLINE_EXCEEDED;
}

export function toError(failed: Failure): SidelockError {
  const { code, message, metadata } = failed;
  if (isOutage(failed)) return new UnavailableError(message);
  if (code === Code.ABORTED) return new BusyError(message);
  if (code !== Code.FAILED_PRECONDITION) return new SidelockError(message);
  return new LostError(message, { cause: metadata.cause ?? "ended" });
}

export function failureIn(trailers: IncomingHttpHeaders): Failure | undefined {
  const code = Number(trailers["grpc-status"] ?? Code.UNKNOWN);
  if (code === 0) return undefined;
  const message = percentDecode(`${trailers["grpc-message"] ?? `gRPC status ${code}`}`);
  return failure(code, message, causeIn(Buffer.from(`${trailers[DETAILS] ?? ""}`, "base64")));
}

/** What `failureIn` reads. */
export function trailersOf(failed: Failure | undefined): OutgoingHttpHeaders {
  if (!failed) return { "grpc-status": 0 };
  const { code, message, metadata } = failed;
  const entry = Buffer.concat([
    field(ENTRY_KEY, "cause"),
    field(ENTRY_VALUE, metadata.cause ?? ""),
  ]);
  const details = field(STATUS_DETAILS, field(ANY_VALUE, field(INFO_METADATA, entry)));
  return {
    "grpc-status": code,
    "grpc-message": encodeURIComponent(message),
    [DETAILS]: details.toString("base64"),
  };
}

/** For an answer from a proxy, or from some other server. */
export function failureOfHttp(status: number): Failure {
  const code = status === 429 || status >= 500 ? Code.UNAVAILABLE : Code.UNKNOWN;
  return failure(code, `the sidecar's address answered with HTTP status ${status}`);
}

function causeIn(details: Buffer): string | undefined {
  try {
    const entry = fields(details, STATUS_DETAILS)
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
