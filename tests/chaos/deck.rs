//! Deals every kind of fault once before any comes again.

use fastrand::Rng;

pub struct Deck<T: 'static> {
    /// For the details of what is dealt, too.
    pub rng: Rng,
    kinds: &'static [T],
    left: Vec<T>,
}

impl<T: Copy> Deck<T> {
    pub fn new(kinds: &'static [T], rng: &mut Rng) -> Self {
        Self { rng: rng.fork(), kinds, left: Vec::new() }
    }

    pub fn draw(&mut self) -> T {
        if self.left.is_empty() {
            self.left.extend(self.kinds);
            self.rng.shuffle(&mut self.left);
        }
        self.left.pop().unwrap()
    }
}
