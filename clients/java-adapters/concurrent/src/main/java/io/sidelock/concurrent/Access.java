package io.sidelock.concurrent;

enum Access {
  READ,
  WRITE
}
