//! A value for each line of a program, stored only for the stretches that are used.

use std::ops::AddAssign;

use crate::sqtt::LineId;

const PAGE: usize = 32;

/// A dispatch runs a small part of a capture's program, and there can be thousands of dispatches.
#[derive(Default)]
pub(super) struct PerLine<T>(Vec<Option<Box<[T; PAGE]>>>);

impl<T: Default> PerLine<T> {
    #[inline]
    pub fn at(&mut self, line: LineId) -> &mut T {
        let page = line.index() / PAGE;
        if page >= self.0.len() {
            self.0.resize_with(page + 1, || None);
        }
        &mut self.0[page].get_or_insert_with(Self::new_page)[line.index() % PAGE]
    }

    #[cold]
    fn new_page() -> Box<[T; PAGE]> {
        Box::default()
    }

    pub fn get(&self, line: LineId) -> Option<&T> {
        Some(&self.0.get(line.index() / PAGE)?.as_ref()?[line.index() % PAGE])
    }

    /// In order. Some values may be those of lines that were never used.
    pub fn iter(&self) -> impl Iterator<Item = (LineId, &T)> {
        let pages = self.0.iter().enumerate().filter_map(|(page, values)| Some((page, values.as_ref()?)));
        pages.flat_map(|(page, values)| (page * PAGE..).map(LineId::new).zip(values.iter()))
    }
}

impl<T: Default + for<'a> AddAssign<&'a T>> AddAssign<&Self> for PerLine<T> {
    fn add_assign(&mut self, other: &Self) {
        other.iter().for_each(|(line, value)| *self.at(line) += value);
    }
}
