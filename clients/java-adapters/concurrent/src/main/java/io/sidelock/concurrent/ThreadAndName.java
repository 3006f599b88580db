package io.sidelock.concurrent;

record ThreadAndName(Thread thread, String name) {
  /** Of the calling thread. */
  ThreadAndName(String name) {
    this(Thread.currentThread(), name);
  }
}
