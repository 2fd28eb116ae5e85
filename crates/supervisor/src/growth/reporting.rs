//! Turns a process's record into findings and a profile.

use std::collections::BTreeMap;
use std::path::Path;

use seamsan_report::{Finding, Growth, HeldSite, Kind, Occasion, Process, Profile, file_name, own_line};
use seamsan_wire::memory::{Census, Held, Holder, Link, Root, SiteFacts};

use super::{A_LOT, Record, resident_bytes};
use crate::findings::block_of;
use crate::symbols::{Detail, Symbolizer};

impl Record {
    /// The rule counts up to the last count of a process whose end went unseen.
    fn life(&self, is_ending: bool) -> std::time::Duration {
        if is_ending { self.started.elapsed() } else { self.history.times().last().unwrap_or_default() }
    }

    pub fn has_grown_a_lot(&self, is_ending: bool) -> bool {
        self.facts
            .keys()
            .any(|&site| self.history.rise(site, self.life(is_ending)).is_some_and(|it| it.gained >= A_LOT))
    }

    /// Whether it was counted often enough for the rule to say anything.
    pub fn is_long_enough(&self) -> bool {
        const FEWEST_COUNTS: usize = 8;
        self.history.times().count() >= FEWEST_COUNTS
    }

    /// One for each line, which often makes several blocks for one purpose.
    pub fn findings(&self, is_ending: bool, directory: &Path, symbolizer: &mut Symbolizer) -> Vec<Finding> {
        let rise_of = |(&site, facts)| Some((self.history.sure_rise(site, self.life(is_ending))?, facts));
        let mut rising: Vec<(_, &SiteFacts)> = self.facts.iter().filter_map(rise_of).collect();
        rising.sort_by_key(|(rise, _)| std::cmp::Reverse(rise.bytes));
        let mut by_line = BTreeMap::new();
        for (rise, facts) in rising {
            let stack = symbolizer.stack(&facts.sample.alloc.frames, Detail::Full);
            let finding = by_line.entry(own_line(&stack, directory).ok_or(facts.site)).or_insert_with(|| {
                let mut finding = Finding { count: 0, ..Finding::new(Kind::Growth, String::new()) };
                (finding.stacks.alloc, finding.block) = (stack, Some(block_of(&facts.sample)));
                finding.help = help(facts.holder.as_ref(), directory, symbolizer);
                finding
            });
            let growth = finding.growth.get_or_insert(Growth::default());
            growth.bytes = growth.bytes.saturating_add(rise.bytes);
            let rate = (rise.gained as f64 / rise.time.as_secs_f64()) as u64;
            growth.bytes_per_second = growth.bytes_per_second.saturating_add(rate);
            let held = self.peak.0.sites.iter().find(|held| held.site == facts.site && held.bytes == rise.bytes);
            let blocks = held.map_or(rise.bytes / facts.sample.size.max(1), |held| held.blocks);
            finding.count = finding.count.saturating_add(blocks.max(1));
            finding.word_totals();
        }
        by_line.into_values().collect()
    }

    /// None if no site is known. Without a symbolizer it has only the totals.
    pub fn profile(
        &self,
        process: Process,
        occasion: Occasion,
        directory: &Path,
        symbolizer: Option<&mut Symbolizer>,
    ) -> Option<Profile> {
        let (census, resident_bytes) = (&self.peak.0, self.peak.1);
        census.sites.iter().any(|held| self.facts.contains_key(&held.site)).then_some(())?;
        let totals =
            || Profile { heap_bytes: census.heap_bytes, mapped_bytes: census.mapped_bytes, ..Profile::default() };
        let profile = symbolizer.map_or_else(totals, |symbolizer| self.profile_of(census, directory, symbolizer));
        Some(Profile { process, occasion, resident_bytes, ..profile })
    }

    pub fn snapshot(
        &mut self,
        process: Process,
        census: &Census,
        directory: &Path,
        symbolizer: &mut Symbolizer,
    ) -> Profile {
        self.history.add(self.started.elapsed(), census);
        let profile = self.profile_of(census, directory, symbolizer);
        self.last_snapshot = Some(census.sites.iter().map(|held| (held.site, held.bytes)).collect());
        Profile { occasion: Occasion::Snapshot, resident_bytes: resident_bytes(process.pid), process, ..profile }
    }

    fn profile_of(&self, census: &Census, directory: &Path, symbolizer: &mut Symbolizer) -> Profile {
        let describe = |&Held { site, bytes, blocks, .. }: &Held| {
            let facts = self.facts.get(&site)?;
            let before = self.last_snapshot.as_ref().map(|sites| sites.get(&site).copied().unwrap_or(0));
            Some(HeldSite {
                description: facts.sample.description.clone(),
                stack: symbolizer.stack(&facts.sample.alloc.frames, Detail::Full),
                bytes,
                blocks,
                grown_bytes: before.map(|before| bytes.wrapping_sub(before) as i64),
                holder: facts.holder.as_ref().map(|holder| held_by(holder, directory, symbolizer)),
                history: self.history.bytes_of(site).collect(),
            })
        };
        Profile {
            heap_bytes: census.heap_bytes,
            mapped_bytes: census.mapped_bytes,
            times: self.history.times().map(|time| time.as_millis() as u64).collect(),
            sites: census.sites.iter().filter_map(describe).collect(),
            ..Profile::default()
        }
    }
}

fn help(holder: Option<&Holder>, directory: &Path, symbolizer: &mut Symbolizer) -> Vec<String> {
    let Some(holder) = holder else {
        return vec!["what holds the blocks was not found out. `seamsan snapshot` looks for it.".into()];
    };
    let cure = match holder.root {
        Root::Nothing => "free each, or drop its reference, when you are done with it.",
        _ => "remove what is no longer needed, or give the collection a limit.",
    };
    vec![format!("the blocks are {}.", held_by(holder, directory, symbolizer)), cure.into()]
}

/// Such as "held by a `list` object made at app.py:12, under the name `results`".
fn held_by(Holder { path, root }: &Holder, directory: &Path, symbolizer: &mut Symbolizer) -> String {
    let root = match root {
        Root::Nothing => return "lost: nothing that the program can reach points to them".into(),
        Root::Managed(words) => return format!("held by {words}"),
        Root::Other => "a local variable, or memory outside the heap".into(),
        &Root::Global { module, offset } => {
            let Some(module) = symbolizer.modules.get(module) else { return "held by a global".into() };
            let name = module.inspect(|elf| {
                let symbol = elf.symbols().find(|it| !it.is_function && it.addresses.contains(&offset))?;
                crate::symbols::dwarf::named(Some(&String::from_utf8_lossy(symbol.name)), None).function
            });
            let file = file_name(&module.path.to_string_lossy()).to_owned();
            name.flatten()
                .map_or_else(|| format!("a global in {file}"), |name| format!("the global `{name}` in {file}"))
        }
    };
    // A collection's table says less than the object that it belongs to.
    let is_object = |link: &&Link| link.block.kind == seamsan_wire::BlockKind::Object;
    let Some(holder) = path.iter().take(2).find(is_object).or(path.first()) else { return format!("held by {root}") };
    let stack = symbolizer.stack(&holder.block.alloc.frames, Detail::Full);
    let origin = own_line(&stack, directory).map_or(String::new(), |line| format!(" made at {line}"));
    let way = match path.iter().find_map(|link| link.name.as_ref()) {
        Some(name) => format!("under the name `{name}`"),
        None => format!("to which {root} leads"),
    };
    format!("held by {}{origin}, {way}", holder.block.description)
}
