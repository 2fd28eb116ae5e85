//! What a copy's probes go by: their cells, the watchpoint, and the places of the module's variables.
//!
//! Only [`Copy::label`] calls anything outside the library.

use core::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize, Ordering::Relaxed};

use seamsan_stacks::{mix, table_index};
use seamsan_wire::image::{FrameLayout, Label, MAX_ACCESS, ProbeSite, Purpose, Variable, WATCHPOINT, cell_offset};

use super::{Copy, all};

static HAS_VARIABLES: AtomicBool = AtomicBool::new(false);

pub type Cell = [AtomicUsize; 2];

/// Whether any module's locals and globals are known.
#[inline(always)]
pub fn has_variables() -> bool {
    HAS_VARIABLES.load(Relaxed)
}

pub fn set_watchpoint(address: Option<usize>) {
    // Zero stands for the lowest addresses, where nothing is.
    let start = address.map_or(0, |address| address.wrapping_sub(MAX_ACCESS));
    all().for_each(|copy| copy.word(WATCHPOINT).store(start, Relaxed));
}

impl Copy {
    pub(super) fn site_count(&self) -> usize {
        self.table::<5>(&self.image.sites).0.len()
    }

    pub(super) fn start_probes(&self) {
        HAS_VARIABLES.fetch_or(!self.image.frames.is_empty(), Relaxed);
    }

    fn word(&self, offset: isize) -> &'static AtomicUsize {
        &self.words_at(offset)[0]
    }

    fn words_at(&self, offset: isize) -> &'static Cell {
        // SAFETY: the cells' pages stay writable while the copy is in use, and hold nothing but such words.
        unsafe { &*(self.cells.end.wrapping_add_signed(offset) as *const Cell) }
    }

    /// The cells of all probes with this purpose.
    pub fn cells(&self, purpose: Purpose) -> impl Iterator<Item = &'static Cell> {
        let sites = self.table(&self.image.sites).iter::<ProbeSite>().enumerate();
        sites.filter(move |(_, site)| site.purpose == purpose).map(|(number, _)| self.words_at(cell_offset(number)))
    }

    /// The probe before the module's instruction at an address.
    pub fn site(&self, pc: usize, purpose: Purpose) -> Option<(ProbeSite, &'static Cell)> {
        let (sites, original) = (self.table(&self.image.sites), (pc - self.text.start) as u32);
        let first = sites.count_while(|site: ProbeSite| site.original < original);
        let numbered = (first..).map_while(|number| Some((number, sites.get::<ProbeSite>(number)?)));
        let (number, site) =
            numbered.take_while(|(_, site)| site.original == original).find(|(_, it)| it.purpose == purpose)?;
        Some((site, self.words_at(cell_offset(number))))
    }

    pub fn frame_at(&self, pc: usize) -> Option<FrameLayout> {
        let at = (pc - self.text.start) as u32;
        let frame = self.table(&self.image.frames).last_while(|frame: FrameLayout| frame.function.start <= at);
        frame.filter(|frame| frame.function.contains(&at))
    }

    /// The local that has a place in a frame while its function stands at an address.
    pub fn local_at(&self, frame: &FrameLayout, pc: usize, place: i64) -> Option<Variable> {
        /// The numbers of the locals that were found lately. An interpreter's loop has thousands, with all that it inlines.
        static HINTS: [AtomicU32; 1024] = [const { AtomicU32::new(0) }; _];
        let hint = &HINTS[table_index(mix(pc as u64, place as u64), HINTS.len())];
        let (locals, at, place) =
            (self.table(&self.image.locals), (pc - self.text.start) as u32, place.try_into().ok()?);
        let likely = Some(hint.load(Relaxed)).filter(|number| frame.locals.contains(number));
        let numbers = likely.into_iter().chain(frame.locals.clone());
        let mut candidates = numbers.filter_map(|number| Some((number, locals.get::<Variable>(number as usize)?)));
        let (number, local) = candidates.find(|(_, it)| it.extent.contains(&place) && it.scope.contains(&at))?;
        if likely != Some(number) {
            hint.store(number, Relaxed);
        }
        Some(local)
    }

    /// The place counts as the module's symbols do.
    pub fn global_at(&self, place: i64) -> Option<Variable> {
        let place = place.try_into().ok()?;
        let global = self.table(&self.image.globals).last_while(|global: Variable| global.extent.start <= place);
        global.filter(|global| global.extent.contains(&place))
    }

    pub fn label(&self, variable: &Variable) -> Label {
        let rest = self.file[self.image.labels.clone()].get(variable.label as usize..);
        rest.and_then(seamsan_wire::decode_slice).unwrap_or_default()
    }
}
