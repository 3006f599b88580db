package io.sidelock;

import com.google.protobuf.ByteString;

/** Of {@link Sidelock#once}. If this call has not run the work, it was already done. */
public record Outcome(boolean ran, ByteString result) {}
