//! Each rule of the comparison, with the correct declaration that is nearest to what it forbids.

use seamsan_signatures::{Difference, Flaw, Problem, Subject, Weight, compare, without_definition};
use seamsan_wire::ModuleId;
use seamsan_wire::foreign::*;

const BYTE: Type = Type::Integer(1, Sign::Unsigned);
const BOOL: Type = Type::Integer(1, Sign::Boolean);
const INT: Type = Type::Integer(4, Sign::Signed);
const UNSIGNED: Type = Type::Integer(4, Sign::Unsigned);
const LONG: Type = Type::Integer(8, Sign::Signed);
const FLOAT: Type = Type::Float(4);
const DOUBLE: Type = Type::Float(8);
const VOID: Type = Type::Void;

fn to(target: Type) -> Type {
    Type::pointer_to(target)
}

/// With C's padding.
fn record(fields: &[(&str, Type)]) -> Type {
    let (mut all, mut size, mut largest) = (Vec::new(), 0u64, 1);
    for (name, kind) in fields {
        let align = if let Type::Array(item, _) = kind { item.size() } else { kind.size() }.unwrap().min(8);
        let offset = size.next_multiple_of(align);
        all.push(Field { name: (*name).into(), offset, kind: kind.clone(), bits: None });
        (size, largest) = (offset + kind.size().unwrap(), largest.max(align));
    }
    Type::record("it".into(), size.next_multiple_of(largest), all)
}

fn declaration(view: View, signature: Signature, arguments: Vec<Argument>) -> Declaration {
    Declaration { interface: Interface::Ctypes, module: ModuleId(1), offset: 0, view, signature, arguments }
}

fn arguments(declared: &[Type], defined: &[Type]) -> Vec<Problem> {
    let signature = |kinds: &[Type]| Signature::new(kinds.to_vec(), VOID);
    compare(&declaration(View::Libffi, signature(declared), vec![]), &signature(defined))
}

fn result(declared: Type, defined: Type) -> Option<Problem> {
    compare(&declaration(View::Libffi, Signature::new([], declared), vec![]), &Signature::new([], defined)).pop()
}

fn object(declared: Type, argument: Argument, defined: Type) -> Option<(Difference, Weight)> {
    let declaration = declaration(View::Objects, Signature::new([declared], VOID), vec![argument]);
    compare(&declaration, &Signature::new([defined], VOID)).pop().map(|it| (it.difference, it.weight))
}

fn pointee(declared: Type, items: Items, defined: Type) -> Option<Weight> {
    object(to(declared), Argument { items, ..Argument::default() }, to(defined)).map(|(_, weight)| weight)
}

/// The program has made one such record.
fn flaw(declared: &[(&str, Type)], defined: &[(&str, Type)]) -> Option<(Flaw, Weight)> {
    let argument = Argument { room: record(declared).size(), items: Items::One, given: None };
    match object(to(record(declared)), argument, to(record(defined)))? {
        (Difference::Layout { flaw, .. }, weight) => Some((flaw, weight)),
        other => panic!("{other:?}"),
    }
}

fn first(problems: Vec<Problem>) -> (Subject, Difference, Weight) {
    problems.into_iter().next().map(|it| (it.subject, it.difference, it.weight)).expect("a problem")
}

#[test]
fn what_fills_the_same_registers_is_no_difference() {
    let point = record(&[("x", DOUBLE), ("y", DOUBLE)]);
    assert_eq!(arguments(&[INT, INT, LONG, to(VOID)], &[UNSIGNED, BOOL, to(point.clone()), LONG]), []);
    assert_eq!(arguments(&[DOUBLE, INT], &[INT, DOUBLE]), []);
    assert_eq!(arguments(&[DOUBLE, DOUBLE], &[point]), []);
    assert_eq!(arguments(&[INT, INT, DOUBLE], &[LONG]), []);
    assert_eq!(arguments(&[record(&[("0", DOUBLE)])], &[DOUBLE]), []);
    assert_eq!(arguments(&[Type::Unknown], &[DOUBLE, INT]), []);
    assert_eq!(arguments(&[INT], &[Type::Unknown, DOUBLE]), []);
}

#[test]
fn a_parameter_whose_place_is_empty_or_misread_is_proven() {
    let second = |difference| (Subject::Parameter(1), difference, Weight::Proven);
    assert_eq!(first(arguments(&[INT], &[INT, INT])), second(Difference::Missing));
    assert_eq!(first(arguments(&[INT, FLOAT], &[INT, DOUBLE])), second(Difference::Class(FLOAT)));
    assert_eq!(first(arguments(&[INT, INT, INT], &[INT, DOUBLE, INT])), second(Difference::Class(INT)));
    assert_eq!(first(arguments(&[INT, DOUBLE, INT], &[INT, INT, INT])), second(Difference::Class(DOUBLE)));
}

#[test]
fn a_narrow_argument_counts_by_its_value_or_on_the_stack() {
    let given = |value| Argument { given: Some(value), ..Argument::default() };
    assert_eq!(object(INT, given(9 << 30), LONG), Some((Difference::Narrow(INT), Weight::Proven)));
    assert_eq!(object(INT, given(1 << 40), to(VOID)), Some((Difference::Cut(INT), Weight::Proven)));
    assert_eq!(object(UNSIGNED, given(3 << 30), LONG), None);
    assert_eq!(object(INT, given(3 << 30), UNSIGNED), None);
    let problems = arguments(&[const { INT }; 7], &[const { LONG }; 7]);
    assert_eq!(first(problems), (Subject::Parameter(6), Difference::Unfilled(INT), Weight::Proven));
}

#[test]
fn generated_code_need_not_extend_an_argument() {
    let declared = declaration(View::Direct, Signature::new([DOUBLE, INT], VOID), vec![]);
    let watch = compare(&declared, &Signature::new([DOUBLE, LONG], VOID))[0].watch;
    assert_eq!(watch.slot, Slot::Argument { index: 1, register: Some(0) });
    assert_eq!([7, u64::MAX, u32::MAX.into()].map(|value| watch.test.is_hit(value)), [false, false, true]);
}

#[test]
fn a_result_of_another_width_counts_by_its_value() {
    let hits = |declared, defined, values: [u64; 3]| {
        values.map(|it| result(Type::clone(declared), Type::clone(defined)).unwrap().watch.test.is_hit(it))
    };
    assert_eq!(hits(&INT, &LONG, [u64::MAX, 3 << 30, 9 << 30]), [false, false, true]);
    assert_eq!(hits(&LONG, &INT, [7, u64::MAX, u32::MAX.into()]), [false, false, true]);
    assert_eq!(hits(&INT, &BOOL, [1, 1 << 32, 0x100]), [false, false, true]);
    assert_eq!(result(INT, to(VOID)).unwrap().weight, Weight::IfFollowed);
}

#[test]
fn a_result_in_another_place_matters_if_it_is_read_or_moves_the_arguments() {
    let large = record(&[("a", LONG), ("b", LONG), ("c", LONG)]);
    assert_eq!(result(INT, DOUBLE).unwrap().weight, Weight::IfRead);
    assert_eq!(result(FLOAT, DOUBLE).unwrap().weight, Weight::IfRead);
    assert_eq!((result(VOID, DOUBLE), result(INT, VOID), result(LONG, to(VOID))), (None, None, None));
    assert_eq!(result(VOID, large.clone()).unwrap().weight, Weight::Proven);
    let spelled_out = declaration(View::Libffi, Signature::new([to(VOID), INT], INT), vec![]);
    assert_eq!(compare(&spelled_out, &Signature::new([INT], large)), []);
}

#[test]
fn numbers_behind_a_pointer_must_agree_but_for_bytes_and_storage() {
    let (point, rows) = (record(&[("x", DOUBLE), ("y", DOUBLE)]), Items::Array(Order::Rows));
    for (declared, defined) in [(FLOAT, DOUBLE), (LONG, DOUBLE), (LONG, INT), (BOOL, INT), (FLOAT, point.clone())] {
        assert_eq!(pointee(declared, rows, defined), Some(Weight::Proven));
    }
    for (declared, defined) in [(BYTE, DOUBLE), (DOUBLE, VOID), (LONG, to(INT)), (LONG, point.clone()), (point, DOUBLE)]
    {
        assert_eq!(pointee(declared, rows, defined), None);
    }
    assert_eq!(pointee(INT, Items::One, LONG), Some(Weight::Proven));
    assert_eq!(pointee(LONG, Items::One, INT), Some(Weight::Suspect));
    assert_eq!(pointee(INT, Items::Array(Order::Strided), INT), Some(Weight::Suspect));
}

#[test]
fn fields_may_be_renamed_joined_or_covered_with_filler() {
    let defined = [("kind", INT), ("flags", UNSIGNED), ("scale", DOUBLE), ("next", to(VOID))];
    assert_eq!(flaw(&[("Kind", UNSIGNED), ("bits", INT), ("factor", DOUBLE), ("next", LONG)], &defined), None);
    assert_eq!(flaw(&[("head", LONG), ("rest", Type::array_of(INT, 4))], &defined), None);
    assert_eq!(
        flaw(&[("kind", INT), ("_a", FLOAT), ("reserved", LONG), ("next", to(INT)), ("more", INT)], &defined),
        None
    );
}

#[test]
fn a_field_that_is_moved_or_misread_is_proven() {
    let defined = [("stamp", LONG), ("low", INT), ("high", INT)];
    let moved = Flaw::Moved { field: "high".into(), declared: 8, defined: 12 };
    assert_eq!(flaw(&[("stamp", LONG), ("high", INT), ("low", INT)], &defined), Some((moved, Weight::Proven)));
    let retyped = Flaw::Retyped { field: "stamp".into(), declared: INT, defined: LONG };
    assert_eq!(flaw(&[("stamp", INT), ("low", INT), ("high", INT)], &defined), Some((retyped, Weight::Proven)));
    assert_eq!(flaw(&[("when", DOUBLE), ("a", INT), ("b", INT)], &defined).unwrap().1, Weight::Proven);
    assert_eq!(flaw(&[("on", INT), ("x", LONG)], &[("on", BOOL), ("x", LONG)]).unwrap().1, Weight::Suspect);
}

#[test]
fn a_prefix_is_too_short_only_if_the_program_made_it_and_tells_no_size() {
    let (prefix, whole) = ([("width", INT)], [("width", INT), ("height", INT)]);
    assert_eq!(flaw(&prefix, &whole), Some((Flaw::Short { room: 4, field: "height".into() }, Weight::Proven)));
    assert_eq!(pointee(record(&prefix), Items::Unknown, record(&whole)), None);
    assert_eq!(pointee(record(&prefix), Items::Many, record(&whole)), Some(Weight::Proven));
    assert_eq!(flaw(&[("size", INT)], &[("size", INT), ("newer", INT)]).unwrap().1, Weight::Suspect);
}

#[test]
fn a_callback_may_leave_out_arguments_but_not_misread_them() {
    let callback =
        |parameters: &[Type], result| to(Type::Function(Box::new(Signature::new(parameters.to_vec(), result))));
    let defined = [callback(&[DOUBLE, LONG], DOUBLE)];
    let problems = |parameters: &[Type], result| arguments(&[callback(parameters, result)], &defined);
    assert_eq!(problems(&[DOUBLE], DOUBLE), []);
    assert_eq!(problems(&[FLOAT], DOUBLE)[0].weight, Weight::Proven);
    assert_eq!(problems(&[DOUBLE], INT)[0].weight, Weight::Proven);
    assert_eq!(problems(&[DOUBLE, INT], DOUBLE)[0].watch.slot, Slot::CallbackArgument(1));
    assert_eq!(arguments(&[to(VOID)], &defined)[0].watch.test, Test::Callback);
}

#[test]
fn without_a_definition_there_are_only_leads() {
    let problems = without_definition(&declaration(View::Libffi, Signature::new([DOUBLE], INT), vec![]));
    assert_eq!(first(problems), (Subject::Result, Difference::Cut(INT), Weight::Lead));
    assert_eq!(without_definition(&declaration(View::Libffi, Signature::new([const { INT }; 7], INT), vec![])), []);
}
