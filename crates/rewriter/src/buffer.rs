//! The code of the piece that is being written, and what each part of it stands for.

use seamsan_wire::image::{Constant, Place, Relocation};

use crate::output::Piece;

pub struct Buffer {
    /// How much code was taken away before this.
    pub start: usize,
    pub code: Vec<u8>,
    pub relocations: Vec<Relocation>,
    pub places: Vec<Place>,
}

impl Buffer {
    pub fn new() -> Self {
        Self { start: 0, code: vec![0; Constant::COUNT * 8], relocations: Vec::new(), places: Vec::new() }
    }

    pub fn here(&self) -> u32 {
        (self.start + self.code.len()) as u32
    }

    /// Ends the piece. What follows `cold_start` seldom runs.
    pub fn take_piece(&mut self, cold_start: usize) -> Piece {
        self.start += self.code.len();
        let (code, relocations) = (std::mem::take(&mut self.code), std::mem::take(&mut self.relocations));
        Piece { cold: cold_start..self.start, code, relocations, places: std::mem::take(&mut self.places) }
    }

    /// What follows stands for the instruction at `original`.
    pub fn stand_for(&mut self, original: u32, lowered: u16) {
        self.begin(Place { original, lowered, ..Place::default() });
    }

    pub fn begin(&mut self, place: Place) {
        let place = Place { copy: self.here(), ..place };
        self.places.pop_if(|last| last.copy == place.copy);
        let goes_on = |last: &Place| {
            let passed = if last.is_verbatim { place.copy - last.copy } else { 0 };
            Place { copy: place.copy, original: last.original.wrapping_add(passed), ..*last } == place
        };
        if !self.places.last().is_some_and(goes_on) {
            self.places.push(place);
        }
    }
}
