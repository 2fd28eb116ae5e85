//! Applies the policy to the sites of this process.

use alloc::format;

use seamsan_heap::guarded;
use seamsan_platform::os;
use seamsan_policy::{Choice, Class, FreeChoice, History, Policy, Role, Sampler, Tier};
use seamsan_process::stacks::{self, Path};
use seamsan_process::{modules, run};

use crate::{epoch, mode, production};

pub static POLICY: Policy = Policy::new(stacks::forget_busy_sites);

/// A site's class, if its blocks need no thought for now. One whose every block is guarded never counts as busy.
#[inline(always)]
pub(crate) fn class_if_busy(site: Path) -> Option<Class> {
    let class = stacks::history(site).map_or(Some(Class::Routine), |history| POLICY.class_if_busy(history));
    class.filter(|_| !mode::is_thorough() && !production::is_on() && mode::fill().is_none() && !is_always_guarded(site))
}

/// Whether a guarded block can do without the native frames beyond the interpreter, which are most of its stack's cost.
pub(crate) fn is_routine(site: Path) -> bool {
    !stacks::history(site).is_some_and(History::is_new) && !stacks::authors_of(site).own_native
}

fn tier(history: History, site: Path, role: Role, size: usize) -> Tier {
    history.known_tier().unwrap_or_else(|| Tier::of(stacks::authors_of(site), role, size))
}

pub(crate) fn choose(site: Path, role: Role, size: usize, sampler: &Sampler) -> (Choice, Class) {
    let Some(history) = stacks::history(site) else {
        POLICY.advance(sampler);
        return (Choice::Site, Class::Routine);
    };
    let tier = tier(history, site, role, size);
    if option_env!("SEAMSAN_TRACE").is_some() {
        os::write_error(format!("block {} {} {}\n", epoch::current(), site.id(), tier as u8).as_bytes());
    }
    let choice = POLICY.choose(history, tier, sampler, guarded::live_small_blocks());
    (if is_always_guarded(site) { Choice::Guard } else { choice }, tier.class())
}

pub(crate) fn choose_for_free(site: Path, role: Role, size: usize) -> (FreeChoice, Class) {
    if production::is_on() {
        return (FreeChoice { whole_stack: true, long_quarantine: false }, Class::Other);
    }
    let Some(history) = stacks::history(site) else { return (FreeChoice::default(), Class::Routine) };
    let tier = tier(history, site, role, size);
    (POLICY.choose_for_free(history, tier), tier.class())
}

/// Whether `--guard-site` names one of the site's calls.
/// A call at the same offset in another module matches too, which only guards a few blocks more.
fn is_always_guarded(site: Path) -> bool {
    let calls = &run::settings().guarded_calls;
    let is_named =
        |pc: usize| modules::at(pc - 1).is_some_and(|module| calls.contains(&((pc - 1 - module.bias) as u64)));
    !calls.is_empty() && stacks::return_addresses_of(site).any(is_named)
}
