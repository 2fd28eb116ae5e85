//! Markup that the page holds once, and that its script copies into a finding when that is unfolded.
//!
//! Findings share most of their frames. This keeps the file small, and a browser's work to what is in sight.

use std::collections::HashMap;

use maud::{Markup, PreEscaped, html};

/// Longer lists are split from their outer end, where stacks are alike, so that the parts are shared too.
const LIST_LENGTH: usize = 8;

#[derive(Default)]
pub(super) struct Pieces {
    numbers: HashMap<String, usize>,
}

impl Pieces {
    /// What stands for these parts until they are needed.
    pub fn defer(&mut self, parts: Vec<Markup>) -> Markup {
        if parts.len() > LIST_LENGTH {
            let lists = parts.rchunks(LIST_LENGTH).rev().map(|list| self.defer(list.to_vec())).collect();
            return self.defer(lists);
        }
        let numbers: Vec<_> = parts.into_iter().map(|part| self.number(part).to_string()).collect();
        html! { div data-pieces=(numbers.join(" ")) {} }
    }

    fn number(&mut self, part: Markup) -> usize {
        let next = self.numbers.len();
        *self.numbers.entry(part.into_string()).or_insert(next)
    }

    pub fn into_template(self) -> Markup {
        let mut pieces = Vec::from_iter(self.numbers);
        pieces.sort_by_key(|&(_, number)| number);
        html! { template #pieces { @for (markup, _) in pieces { div { (PreEscaped(markup)) } } } }
    }
}
