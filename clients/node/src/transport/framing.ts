/** gRPC's flag and length, before each message. */
export const PREFIX_BYTES = 5;
const MAX_MESSAGE_BYTES = 4 << 20;

export function frame(message: Uint8Array): Buffer {
  const framed = Buffer.allocUnsafe(PREFIX_BYTES + message.length);
  framed[0] = 0;
  framed.writeUInt32BE(message.length, 1);
  framed.set(message, PREFIX_BYTES);
  return framed;
}

/** Gives a function that takes a stream's chunks. That throws if they are not gRPC's. */
export function splitter(onMessage: (message: Buffer) => void): (chunk: Buffer) => void {
  let rest: Buffer | undefined;
  return (chunk) => {
    const bytes = rest ? Buffer.concat([rest, chunk]) : chunk;
    let start = 0;
    while (start + PREFIX_BYTES <= bytes.length) {
      const length = bytes.readUInt32BE(start + 1);
      if (bytes[start] !== 0 || length > MAX_MESSAGE_BYTES) {
        throw new Error("a message is compressed or over 4 MiB");
      }
      const end = start + PREFIX_BYTES + length;
      if (end > bytes.length) break;
      onMessage(bytes.subarray(start + PREFIX_BYTES, end));
      start = end;
    }
    rest = start < bytes.length ? bytes.subarray(start) : undefined;
  };
}
