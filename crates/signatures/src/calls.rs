//! Compares the arguments of a call. Each parameter is set against whatever the caller puts in its place, so an order
//! or a grouping that fills the same registers is no difference.

use seamsan_wire::foreign::{Argument, Declaration, Sign, Signature, Slot, Test, Type, View, extend};

use crate::arch::{self, Home};
use crate::layout::{self, Class, Flaw};
use crate::{Difference, Problem, Subject, Weight, callbacks, pointees, results};

/// The gravest comes first.
pub fn compare(declaration: &Declaration, defined: &Signature) -> Vec<Problem> {
    let mut problems = match declaration.view {
        View::Objects => of_objects(declaration, defined),
        View::Libffi | View::Direct => match results::displacement(&declaration.signature, defined) {
            Some(problem) => vec![problem],
            None => of_places(declaration, defined),
        },
    };
    problems.extend(results::compare(declaration, defined));
    problems.sort_by_key(|problem| problem.weight);
    problems
}

/// What may turn out to be a pointer that was cut.
pub fn without_definition(declaration: &Declaration) -> Vec<Problem> {
    let (declared, mut problems) = (&declaration.signature, Vec::new());
    for (index, (parameter, argument)) in declared.parameters.iter().zip(&declaration.arguments).enumerate() {
        if is_changed(&parameter.kind, argument) {
            let cut = Problem::fixed(Subject::Parameter(index), Difference::Cut(parameter.kind.clone()), Weight::Lead);
            problems.push(cut.when(Slot::Call, Test::Once));
        }
    }
    if matches!(declared.result.kind, Type::Integer(4, _)) && results::can_be_watched(declaration) {
        let cut = Problem::fixed(Subject::Result, Difference::Cut(declared.result.kind.clone()), Weight::Lead);
        problems.push(cut.when(Slot::Result, Test::Address));
    }
    problems
}

/// Whether the integer that the program gave is not the one that arrives in 64 bits.
fn is_changed(declared: &Type, argument: &Argument) -> bool {
    let (&Type::Integer(size, sign), Some(given)) = (declared, argument.given) else { return false };
    extend(given, size, sign) != given
}

/// libffi's view has the places, so these go by their order.
fn of_objects(declaration: &Declaration, defined: &Signature) -> Vec<Problem> {
    let declared = &declaration.signature.parameters;
    let is_in_step = |(ours, theirs): &(&Type, &Type)| {
        let passings = arch::passing(ours).zip(arch::passing(theirs));
        passings.is_none_or(|(ours, theirs)| ours == theirs)
            || matches!((ours, theirs), (Type::Record(_), Type::Record(_)))
    };
    // A large result may be declared as a first argument.
    if declared.len() != defined.parameters.len() && arch::passing(&defined.result.kind) == Some(arch::Passing::Memory)
    {
        return Vec::new();
    }
    let pairs = declared.iter().zip(&defined.parameters).map(|(ours, theirs)| (&ours.kind, &theirs.kind));
    let mut problems = Vec::new();
    for (index, (ours, theirs)) in pairs.take_while(is_in_step).enumerate() {
        let argument = declaration.arguments.get(index).cloned().unwrap_or_default();
        let found = match theirs {
            Type::Pointer(..) if is_changed(ours, &argument) => Some((Difference::Cut(ours.clone()), Weight::Proven)),
            Type::Integer(8, _) if is_changed(ours, &argument) => {
                Some((Difference::Narrow(ours.clone()), Weight::Proven))
            }
            Type::Record(_) => by_value(ours, theirs),
            _ => pointees::compare(ours, theirs, &argument, defined),
        };
        problems
            .extend(found.map(|(difference, weight)| Problem::fixed(Subject::Parameter(index), difference, weight)));
    }
    problems
}

fn of_places(declaration: &Declaration, defined: &Signature) -> Vec<Problem> {
    let declared = &declaration.signature;
    let (our_homes, their_homes) = (arch::homes(declared), arch::homes(defined));
    let is_all_known = our_homes.len() == declared.parameters.len();
    let is_filled = |home: &Home| our_homes.iter().any(|homes| homes.contains(home));
    let mut problems = Vec::new();
    for (index, homes) in their_homes.iter().enumerate().filter(|(_, homes)| !homes.is_empty()) {
        let (subject, theirs) = (Subject::Parameter(index), &defined.parameters[index].kind);
        if let Some(place) = our_homes.iter().position(|ours| ours == homes) {
            let register = if let [Home::Integer(register)] = homes[..] { Some(register) } else { None };
            let pair = Pair { declaration, defined, subject, theirs, place, register };
            problems.extend(pair.compare());
        } else if is_all_known && !homes.iter().all(is_filled) {
            let (difference, weight) = match declared.parameters.get(index).map(|it| &it.kind) {
                None => (Difference::Missing, Weight::Proven),
                Some(ours) if arch::passing(ours) == arch::passing(theirs) && ours.size() == theirs.size() => {
                    (Difference::Missing, Weight::Proven)
                }
                Some(ours) => {
                    let flaw = by_value(ours, theirs).map(|(difference, _)| difference);
                    (flaw.unwrap_or_else(|| Difference::Class(ours.clone())), Weight::Proven)
                }
            };
            problems.push(Problem::fixed(subject, difference, weight));
        }
    }
    // With as many arguments as parameters, an empty place comes from an earlier one of the wrong class.
    let has_all = declared.parameters.len() >= defined.parameters.len();
    if has_all && let Some(shifted) = first_of_other_class(declared, defined) {
        for problem in problems.iter_mut().filter(|it| it.difference == Difference::Missing) {
            problem.difference = Difference::Class(declared.parameters[shifted].kind.clone());
            problem.subject = Subject::Parameter(shifted);
        }
    }
    problems
}

fn first_of_other_class(declared: &Signature, defined: &Signature) -> Option<usize> {
    let mut pairs = declared.parameters.iter().zip(&defined.parameters);
    pairs.position(|(ours, theirs)| arch::passing(&ours.kind) != arch::passing(&theirs.kind))
}

/// A record that only wraps a number or a pointer is passed as that.
pub fn unwrapped(kind: &Type) -> &Type {
    match layout::leaves(kind)[..] {
        [ref leaf] if !matches!(leaf.class, Class::Bits | Class::Unknown) && Some(leaf.size) == kind.size() => {
            leaf.kind
        }
        _ => kind,
    }
}

/// Two records, one of which is copied into the other.
pub fn by_value(declared: &Type, defined: &Type) -> Option<(Difference, Weight)> {
    let (Type::Record(ours), Type::Record(theirs)) = (declared, defined) else { return None };
    let short = layout::field_beyond(theirs, ours.size);
    let short = short.map(|field| (Flaw::Short { room: ours.size, field: field.into() }, Weight::Proven));
    let (flaw, weight) = [layout::compare(declared, defined), short].into_iter().flatten().min_by_key(|it| it.1)?;
    Some((pointees::in_layout(declared, theirs, flaw), weight))
}

/// A parameter, and the argument that is in its place.
struct Pair<'a> {
    declaration: &'a Declaration,
    defined: &'a Signature,
    subject: Subject,
    theirs: &'a Type,
    /// The argument's, in the declaration.
    place: usize,
    register: Option<usize>,
}

impl Pair<'_> {
    fn compare(&self) -> Vec<Problem> {
        let declared = &self.declaration.signature.parameters[self.place].kind;
        let (ours, theirs) = (unwrapped(declared), unwrapped(self.theirs));
        let slot = Slot::Argument { index: self.place, register: self.register };
        let fixed = |difference, weight| Problem::fixed(self.subject, difference, weight);
        let class = || fixed(Difference::Class(declared.clone()), Weight::Proven);
        let is_libffi = self.declaration.view == View::Libffi;
        let problem = match (ours, theirs) {
            (Type::Pointer(ours, _), Type::Pointer(theirs, _)) if let Type::Function(theirs) = &**theirs => {
                return match &**ours {
                    Type::Function(ours) => callbacks::compare(ours, theirs, self.subject, slot),
                    _ => vec![fixed(Difference::Unexamined, Weight::Lead).when(slot, Test::Callback)],
                };
            }
            (Type::Pointer(..), Type::Pointer(..)) => {
                let argument = self.declaration.arguments.get(self.place).cloned().unwrap_or_default();
                // A null pointer points to nothing that could differ.
                let found = pointees::compare(ours, theirs, &argument, self.defined);
                found.map(|(difference, weight)| fixed(difference, weight).when(slot, Test::Large))
            }
            (&Type::Integer(size, _), Type::Integer(..) | Type::Pointer(..))
                if Some(size.into()) < theirs.size() && self.register.is_none() =>
            {
                (is_libffi && !arch::LIBFFI_FILLS_STACK_WORDS)
                    .then(|| fixed(Difference::Unfilled(ours.clone()), Weight::Proven))
            }
            (Type::Integer(..8, _), Type::Pointer(..)) => {
                Some(fixed(Difference::ComesCut, Weight::Lead).when(slot, Test::Large))
            }
            // libffi extends each integer to the whole register.
            (&Type::Integer(4, sign), Type::Integer(8, _)) if !is_libffi && sign != Sign::Boolean => {
                let test = Test::Differs { set: 4, read: 8, sign };
                Some(fixed(Difference::Narrow(ours.clone()), Weight::Proven).when(slot, test))
            }
            (Type::Pointer(..), &Type::Integer(kept @ ..8, _)) => {
                Some(class().when(slot, Test::Loses { kept, whole: 8 }))
            }
            (Type::Integer(..) | Type::Pointer(..), Type::Integer(..) | Type::Pointer(..)) => None,
            (Type::Record(_), Type::Record(_)) => by_value(ours, theirs).map(|(it, weight)| fixed(it, weight)),
            (Type::Pointer(..), record) | (record, Type::Pointer(..)) if is_passed_by_address(record) => None,
            (Type::Pointer(..), Type::Record(_)) => {
                (!starts_with_word(theirs)).then(|| class().when(slot, Test::Large))
            }
            (Type::Record(_), Type::Pointer(..)) => (!starts_with_word(ours)).then(class),
            // One number may stand for several small ones, and the other way round.
            (Type::Record(_), _) | (_, Type::Record(_) | Type::Array(..)) | (Type::Array(..), Type::Integer(..)) => {
                None
            }
            _ => (ours != theirs).then(class),
        };
        problem.into_iter().collect()
    }
}

fn is_passed_by_address(kind: &Type) -> bool {
    arch::PASSES_LARGE_BY_ADDRESS && arch::passing(kind) == Some(arch::Passing::Memory)
}

/// Whether a record may be a pointer in disguise, as a union of them is.
fn starts_with_word(record: &Type) -> bool {
    let is_word = |leaf: &layout::Leaf| leaf.offset == 0 && leaf.size == size_of::<usize>() as u64;
    layout::leaves(record).iter().any(|leaf| is_word(leaf) && leaf.class != Class::Float)
}
