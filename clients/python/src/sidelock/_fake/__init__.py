"""The sidecar behind `sidelock.testing`. All of it runs on the reactor."""
