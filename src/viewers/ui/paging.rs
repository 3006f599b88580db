//! Searches long lists and cuts them into pages, so that the browser only gets what it shows.

use std::{cmp::Ordering, ops::RangeInclusive};

use serde::Serialize;

const PAGE_SIZE: usize = 100;

#[derive(Serialize)]
pub struct Page<Row> {
    rows: Vec<Row>,
    first: usize,
    size: usize,
    total: usize,
}

/// Words that must all occur, in any case.
pub struct Search(Vec<String>);

/// Keeps the least of any number of items.
pub struct Least<T, Order> {
    items: Vec<T>,
    count: usize,
    order: Order,
}

impl<Row> Page<Row> {
    /// Pages count from 1. One past the end gives the last, since a live list may have shrunk.
    pub fn of(
        rows: impl IntoIterator<Item = Row>,
        number: usize,
        order: impl Fn(&Row, &Row) -> Ordering,
    ) -> Self {
        let mut least = Least::new(number.max(1).saturating_mul(PAGE_SIZE), order);
        let mut total: usize = 0;
        for row in rows {
            least.add(row);
            total += 1;
        }
        let first = (number.min(total.div_ceil(PAGE_SIZE)).max(1) - 1) * PAGE_SIZE;
        Self { rows: least.sorted().drain(first..).collect(), first, size: PAGE_SIZE, total }
    }

    pub fn map<New>(self, convert: impl FnMut(Row) -> New) -> Page<New> {
        let Self { rows, first, size, total } = self;
        Page { rows: rows.into_iter().map(convert).collect(), first, size, total }
    }
}

impl<T, Order: Fn(&T, &T) -> Ordering> Least<T, Order> {
    pub fn new(count: usize, order: Order) -> Self {
        Self { items: Vec::new(), count, order }
    }

    pub fn add(&mut self, item: T) {
        self.items.push(item);
        if self.items.len() / 2 > self.count {
            self.items.select_nth_unstable_by(self.count, &self.order);
            self.items.truncate(self.count);
        }
    }

    pub fn sorted(mut self) -> Vec<T> {
        self.items.sort_unstable_by(self.order);
        self.items.truncate(self.count);
        self.items
    }
}

impl Search {
    pub fn new(typed: &str) -> Self {
        Self(typed.split_whitespace().map(str::to_lowercase).collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// A token matches only as a whole, or else any number would match most of them.
    pub fn matches(&self, texts: &[&str], tokens: Option<RangeInclusive<i64>>) -> bool {
        self.0.iter().all(|word| {
            tokens.as_ref().zip(word.parse().ok()).is_some_and(|(tokens, it)| tokens.contains(&it))
                || texts.iter().any(|text| text.to_lowercase().contains(word))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::{Page, Search};

    #[test]
    fn a_token_is_found_as_a_whole_among_those_that_a_row_stands_for() {
        let finds = |typed| Search::new(typed).matches(&["stock"], Some(5000..=5999));

        assert_eq!(["5001", "stock 5999", "500", "6000"].map(finds), [true, true, false, false]);
    }

    #[test]
    fn a_page_that_does_not_exist_is_the_nearest_that_does() {
        let rows = |total, number| Page::of((0..total).rev(), number, u32::cmp).rows;

        assert_eq!(rows(250, 0), Vec::from_iter(0..100));
        assert_eq!(rows(250, 2), Vec::from_iter(100..200));
        assert_eq!(rows(250, usize::MAX), Vec::from_iter(200..250));
        assert_eq!(rows(200, 3), Vec::from_iter(100..200));
        assert!(rows(0, 3).is_empty());
    }
}
