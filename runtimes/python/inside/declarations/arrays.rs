//! The items of a NumPy array that is passed for a pointer.

use alloc::{string::String, vec::Vec};
use core::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use seamsan_host::foreign::{Argument, Field, Items, Order, Sign, Type};
use seamsan_host::memory::{peek, read_array};

use super::object::Borrowed;
use crate::layout::TYPE_NAME;

/// Offsets in an array, which NumPy's ABI fixes.
const DTYPE: usize = 56;
const FLAGS: usize = 64;
const BY_ROWS: usize = 1;
const BY_COLUMNS: usize = 2;
/// Records within records.
const MAX_DEPTH: usize = 8;

static IS_LOADED: AtomicBool = AtomicBool::new(false);
/// `numpy.ndarray`, once it has been met.
static ARRAY_TYPE: AtomicUsize = AtomicUsize::new(0);

pub fn expect() {
    IS_LOADED.store(true, Relaxed);
}

#[inline(always)]
pub fn may_exist() -> bool {
    IS_LOADED.load(Relaxed)
}

#[inline(always)]
pub fn is_array(object: Borrowed) -> bool {
    if may_exist() && ARRAY_TYPE.load(Relaxed) == 0 {
        let family = object.family();
        let name = peek(family + object.interpreter.layout.longer_head + TYPE_NAME);
        if read_array(name) == *b"n" && seamsan_host::memory::string_at(name) == b"numpy.ndarray" {
            ARRAY_TYPE.store(family, Relaxed);
        }
    }
    may_exist() && object.family() == ARRAY_TYPE.load(Relaxed)
}

/// All that [`describe`] goes by.
#[inline(always)]
pub fn shape(array: Borrowed) -> u64 {
    (array.word(DTYPE) | array.word(FLAGS) & (BY_ROWS | BY_COLUMNS)) as u64
}

pub fn describe(array: Borrowed) -> (Type, Argument) {
    let order = match array.word(FLAGS) {
        flags if flags & BY_ROWS != 0 => Order::Rows,
        flags if flags & BY_COLUMNS != 0 => Order::Columns,
        _ => Order::Strided,
    };
    // An empty array's type is whatever NumPy chose.
    let has_items = array.attribute(c"size").and_then(|size| size.number()) != Some(0);
    // SAFETY: each array has a dtype.
    let item = unsafe { array.part(DTYPE) }.filter(|_| has_items).and_then(|dtype| item_type(dtype, 0));
    (Type::pointer_to(item.unwrap_or_default()), Argument { items: Items::Array(order), ..Argument::default() })
}

fn item_type(dtype: Borrowed, depth: usize) -> Option<Type> {
    let size = dtype.attribute(c"itemsize")?.number().filter(|_| depth < MAX_DEPTH)?;
    let small = u8::try_from(size).ok();
    Some(match dtype.attribute(c"kind")?.text()?.as_str() {
        "b" => Type::Integer(small?, Sign::Boolean),
        "i" | "m" | "M" => Type::Integer(small?, Sign::Signed),
        // C has mostly had to take half floats as integers.
        "u" | "f" if size <= 2 => Type::Integer(small?, Sign::Unsigned),
        "u" => Type::Integer(small?, Sign::Unsigned),
        "f" => Type::Float(small?),
        "c" => Type::array_of(Type::Float(small? / 2), 2),
        "V" if let Some(names) = dtype.attribute(c"names")?.items() => {
            let all = dtype.attribute(c"fields")?;
            let field = |name: &super::object::Object| {
                let parts = all.entry_for(**name)?.items()?;
                let kind = item_type(**parts.first()?, depth + 1).unwrap_or_default();
                Some(Field { name: name.text()?, offset: parts.get(1)?.number()?, kind, bits: None })
            };
            Type::record(String::from("dtype"), size, names.iter().map(field).collect::<Option<Vec<_>>>()?)
        }
        "V" => {
            let item = item_type(**dtype.attribute(c"subdtype")?.items()?.first()?, depth + 1)?;
            let length = size.checked_div(item.size()?)?;
            Type::array_of(item, length)
        }
        _ => return None,
    })
}
