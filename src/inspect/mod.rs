//! Reads queues for operators and observers. It takes no lock, so it does not need the engine.
