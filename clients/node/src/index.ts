/// <reference lib="esnext.disposable" preserve="true" />

export { Client } from "./client.js";
export { BusyError, LostError, SidelockError, UnavailableError } from "./errors.js";
export { withOwner } from "./owner.js";
export type * from "./types.js";
