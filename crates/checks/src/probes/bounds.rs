//! An index into a local or a global.
//!
//! The rewriter knows that an address is formed from one fixed place, and so is always meant for one variable. But compilers
//! fold offsets into that place, so only the first access tells for which. The probe's cell then gets that one's extent.

use core::ops::Range;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use seamsan_process::copies::{self, Cell, Copy};
use seamsan_process::modules::{self, Module};
use seamsan_wire::image::{Base, FrameLayout, ProbeSite, Purpose, Variable};
use seamsan_wire::{Evidence, Overrun};

use super::Access;
use crate::{incidents, variables};

/// In a cell's second word.
const UNSET: usize = 0;
const OFF: usize = usize::MAX;
/// Where no variable is known, a frame is taken to reach this far down.
const DEEPEST_PLACE: i32 = -(1 << 30);

struct Probe<'a> {
    access: &'a Access,
    copy: &'static Copy,
    site: ProbeSite,
    cell: &'static Cell,
    /// None for a global.
    frame: Option<FrameLayout>,
    /// What the cell has more than a place.
    shift: i64,
    /// The places that are touched.
    places: Range<i64>,
}

enum Breach {
    Outside(Variable, Evidence),
    FrameLink,
}

fn widened(extent: &Range<i32>) -> Range<i64> {
    extent.start.into()..extent.end.into()
}

impl<'a> Probe<'a> {
    #[inline(always)]
    fn of(access: &'a Access) -> Option<Self> {
        let copy = copies::of_code_at(access.instruction())?;
        let (site, cell) = copy.site(access.instruction(), Purpose::Bounds)?;
        let (base, shift) = match site.base {
            Base::Zero => (0, copy.module?.bias as i64),
            Base::StackPointer(distance) => (access.cursor.sp, distance.into()),
            Base::FramePointer(distance) => (access.cursor.fp, distance.into()),
        };
        let frame = if site.base == Base::Zero { None } else { Some(copy.frame_at(access.instruction())?) };
        let place = (access.address.wrapping_sub(base) as i64).wrapping_sub(shift);
        Some(Self {
            access,
            copy,
            site,
            cell,
            frame,
            shift,
            places: place..place.saturating_add_unsigned(access.length as u64),
        })
    }

    fn variable_at(&self, place: i64) -> Option<Variable> {
        match &self.frame {
            Some(frame) => self.copy.local_at(frame, self.access.instruction(), place),
            None => self.copy.global_at(place),
        }
    }

    fn allow(&self, extent: Option<Range<i32>>) {
        let Some(extent) = extent else { return self.cell[1].store(OFF, Relaxed) };
        self.cell[0].store((i64::from(extent.start) + self.shift) as usize, Relaxed);
        self.cell[1].store(extent.len().saturating_sub(self.access.length) + 1, Release);
    }

    /// Takes this access to be right.
    fn settle(&self) {
        let below_link = |frame: &FrameLayout| DEEPEST_PLACE..frame.canary.unwrap_or(frame.saved.start);
        let of_frame = self.frame.as_ref().filter(|_| self.access.question.is_write).map(below_link);
        let of_frame = of_frame.filter(|extent| widened(extent).contains(&self.places.start));
        self.allow(self.variable_at(self.places.start).map(|variable| variable.extent).or(of_frame));
    }

    fn leaves(&self, variable: Variable) -> Option<Breach> {
        let (extent, places) = (widened(&variable.extent), &self.places);
        // A compiler that knows a variable's alignment may read the padding behind it along with it.
        let is_wide_load = !self.access.question.is_write && self.access.length <= seamsan_wire::image::MAX_ACCESS;
        if extent.contains(&places.start) && (places.end <= extent.end || is_wide_load) {
            return None;
        }
        let is_adjacent = places.start <= extent.end && extent.start <= places.end;
        Some(Breach::Outside(variable, if is_adjacent { Evidence::Adjacent } else { Evidence::SameBase }))
    }

    /// The loader may have given the module another's copy of its global, as a program's own is.
    fn is_bound_elsewhere(&self) -> bool {
        let is_other = |module: &Module| self.copy.module.is_some_and(|own| own.index != module.index);
        self.frame.is_none() && modules::known_at(self.access.address).is_some_and(is_other)
    }

    fn breach(&self) -> Option<Breach> {
        let hits_link = |frame: &FrameLayout| {
            self.site.origin < frame.saved.start.into() && variables::hits_link(frame, &self.places)
        };
        let in_link = || {
            (self.access.question.is_write && self.frame.as_ref().is_some_and(hits_link)).then_some(Breach::FrameLink)
        };
        match self.cell[1].load(Acquire) {
            OFF => None,
            _ if self.places.is_empty() => None,
            UNSET if self.is_bound_elsewhere() => None,
            UNSET => {
                let meant =
                    self.variable_at(self.site.origin).filter(|it| i64::from(it.extent.start) == self.site.origin);
                match (self.variable_at(self.places.start), meant) {
                    (Some(hit), meant) if meant.as_ref().is_none_or(|meant| meant.extent == hit.extent) => {
                        self.leaves(hit)
                    }
                    (hit, Some(meant)) => {
                        Some(Breach::Outside(meant, Evidence::Origin { is_in_neighbour: hit.is_some() }))
                    }
                    _ => in_link(),
                }
            }
            _ => match self.variable_at(self.cell[0].load(Relaxed) as i64 - self.shift) {
                Some(variable) => self.leaves(variable),
                None => in_link(),
            },
        }
    }
}

pub fn is_fine(access: &Access) -> bool {
    let Some(probe) = Probe::of(access) else { return true };
    let is_fine = probe.breach().is_none();
    if is_fine && !probe.places.is_empty() && probe.cell[1].load(Relaxed) == UNSET {
        probe.settle();
    }
    is_fine
}

pub fn report(access: &Access) {
    let Some((probe, breach)) = Probe::of(access).and_then(|probe| probe.breach().map(|breach| (probe, breach))) else {
        return;
    };
    let overrun = || match breach {
        Breach::Outside(ref variable, evidence) => Overrun::Outside {
            variable: probe.copy.label(variable),
            is_local: probe.frame.is_some(),
            offset: probe.places.start.wrapping_sub(variable.extent.start.into()),
            evidence,
        },
        Breach::FrameLink => Overrun::FrameLink,
    };
    variables::report(None, access.address, access.length, access.question.is_write, access.cursor, overrun);
    // Unless it was an error, the probe was wrong about its variable.
    match probe.cell[1].load(Relaxed) {
        _ if incidents::has_gone_on_after_error() => {}
        UNSET => probe.settle(),
        _ => probe.allow(None),
    }
}
