//! What the findings on a wrongly bound symbol have in common.

use seamsan_report::{Finding, Related, counted, shorten};
use seamsan_wire::scene::SymbolKind;

use super::facts::{Binding, Difference, Library};

const MAX_NAME_CHARACTERS: usize = 100;

pub fn name(symbol: &str) -> String {
    format!("`{}`", shorten(symbol, MAX_NAME_CHARACTERS))
}

pub fn sentence(binding: &Binding) -> String {
    let Binding { user, expected, bound, .. } = binding;
    let verb = if binding.kind == SymbolKind::Function { "calls" } else { "uses" };
    let own =
        if expected.library.path == user.path { "its own".into() } else { format!("that of {}", expected.library) };
    format!("{user} {verb} the {} of {} in place of {own}", name(&binding.name), bound.library)
}

/// None if the copies are alike.
pub fn contrast(difference: &Difference, expected: &str, bound: &str) -> Option<String> {
    Some(match difference {
        Difference::None => return None,
        Difference::Build => "the two copies seem to be one source, compiled in two ways.".into(),
        Difference::Code => "the two copies have different code.".into(),
        Difference::Size { expected: one, bound: other } => {
            format!("it has {} in {expected}, and {} in {bound}.", counted(*one, "byte"), counted(*other, "byte"))
        }
        Difference::Types { expected: one, bound: other } => {
            format!("it has {one} in {expected}, and {other} in {bound}.")
        }
    })
}

pub fn loaded(library: &Library) -> Related {
    Related { event: format!("{} loaded", library.name()), frames: library.loaded.clone() }
}

/// Adds the difference, the cures, and where each copy is defined and was loaded.
pub fn complete(finding: &mut Finding, binding: &Binding) {
    let Binding { user, expected, bound, .. } = binding;
    finding.help.extend(contrast(&binding.difference, expected.library.name(), bound.library.name()));
    finding.help.extend(cures(binding));
    finding.libraries = [user, &expected.library, &bound.library].map(|library| library.path.clone()).into();
    let definitions = [(expected, "expected"), (bound, "bound")].into_iter().filter(|(it, _)| it.place.line.is_some());
    let defined = definitions
        .map(|(it, which)| Related { event: format!("the {which} copy defined"), frames: vec![it.place.clone()] });
    let related = defined.chain([loaded(&bound.library), loaded(user)]);
    finding.related = related.filter(|it| !it.frames.is_empty() && it.frames != finding.stacks.access).collect();
}

fn cures(Binding { user, expected, bound, .. }: &Binding) -> Vec<String> {
    let (victim, intruder) = (&expected.library, &bound.library);
    let now = match (intruder.loaded.is_empty(), intruder.loaded == user.loaded) {
        _ if intruder.is_executable => {
            format!(
                "a program's names come before those of its libraries. Rename it in {}, or make it static.",
                intruder.name()
            )
        }
        (true, _) => {
            format!("the program is linked to {}, and the first library that has a name serves all.", intruder.name())
        }
        (false, true) => format!(
            "{0} was first loaded together with {1}, whose names came first. Import or load something else that uses {0} before that.",
            user.name(),
            intruder.name()
        ),
        (false, false) => format!(
            "the names of {0} were visible to all when {1} was loaded. Load {0} with RTLD_LOCAL, or import or load it later.",
            intruder.name(),
            user.name()
        ),
    };
    let mut lasting = format!(
        "for good, build {} or {} so that it keeps the symbol to itself: with -fvisibility=hidden, or -Wl,--exclude-libs,ALL for a static library in it.",
        victim.name(),
        intruder.name()
    );
    if let Some((one, other)) = user.package.as_ref().zip(intruder.package.as_ref()) {
        lasting += &format!(" Until then, pin other versions than {one} with {other}.");
    }
    vec![now, lasting]
}
