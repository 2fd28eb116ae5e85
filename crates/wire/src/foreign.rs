//! Foreign calls: the types on both sides, and what a process and the supervisor say to each other about them.
//!
//! The process sends each [`Declaration`] once, and gets the [`Watch`]es that its calls need. Most need none. When a
//! watch hits, it sends an [`Observation`].

use alloc::{boxed::Box, string::String, vec::Vec};
use serde::{Deserialize, Serialize};

use crate::{ModuleId, Stack};

/// The means by which a program calls C.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Interface {
    Ctypes,
    Cffi,
    Jna,
    JavaLinker,
    Ccall,
    Fiddle,
    Koffi,
    PInvoke,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Type {
    Void,
    /// Nothing is concluded from it, nor from what its size or class would decide.
    #[default]
    Unknown,
    Integer(u8, Sign),
    Float(u8),
    Pointer(Box<Type>, Access),
    Array(Box<Type>, u64),
    Record(Box<Record>),
    Function(Box<Signature>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Sign {
    Signed,
    Unsigned,
    Boolean,
    /// A plain `char`.
    Character,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Access {
    Constant,
    Writable,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Record {
    pub name: String,
    pub size: u64,
    /// Those of a union overlap. An opaque record has none.
    pub fields: Vec<Field>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Field {
    /// Empty if it has none, or if the interface does not tell.
    pub name: String,
    pub offset: u64,
    pub kind: Type,
    /// The width of a bit field.
    pub bits: Option<u8>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Signature {
    pub parameters: Vec<Value>,
    pub result: Value,
    pub is_variadic: bool,
}

/// A parameter or a result. Only the C side has the texts.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Value {
    pub kind: Type,
    pub name: String,
    /// The type as its source has it, such as `size_t`.
    pub spelling: String,
}

impl Type {
    pub fn pointer_to(target: Self) -> Self {
        Self::Pointer(Box::new(target), Access::Writable)
    }

    pub fn array_of(item: Self, length: u64) -> Self {
        Self::Array(Box::new(item), length)
    }

    pub fn record(name: String, size: u64, fields: Vec<Field>) -> Self {
        Self::Record(Box::new(Record { name, size, fields }))
    }

    pub fn size(&self) -> Option<u64> {
        match self {
            Self::Void | Self::Unknown | Self::Function(_) => None,
            Self::Integer(size, _) | Self::Float(size) => Some(u64::from(*size)),
            Self::Pointer(..) => Some(size_of::<usize>() as u64),
            Self::Array(item, length) => item.size()?.checked_mul(*length),
            Self::Record(record) => Some(record.size),
        }
    }
}

impl From<Type> for Value {
    fn from(kind: Type) -> Self {
        Self { kind, ..Self::default() }
    }
}

impl Signature {
    pub fn new(parameters: impl IntoIterator<Item = Type>, result: Type) -> Self {
        Self {
            parameters: parameters.into_iter().map(Value::from).collect(),
            result: result.into(),
            is_variadic: false,
        }
    }
}

/// How a program calls a function.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Declaration {
    pub interface: Interface,
    pub module: ModuleId,
    /// The function's address, as the module's symbols count.
    pub offset: u64,
    pub view: View,
    pub signature: Signature,
    /// What is known of the arguments besides their types. It may be shorter than the parameters.
    pub arguments: Vec<Argument>,
}

/// From where an adapter sees a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum View {
    /// From libffi, which knows how each value is passed, and nothing of what a pointer points to.
    Libffi,
    /// From the runtime's objects, on their way to libffi. They tell the rest.
    Objects,
    /// From generated code, whose declaration has both.
    Direct,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Argument {
    /// The integer that the program gave, if it needs more than 31 bits.
    pub given: Option<u64>,
    /// The bytes behind a pointer, if the program has made the object there.
    pub room: Option<u64>,
    pub items: Items,
}

/// How many values lie behind a pointer.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Items {
    #[default]
    Unknown,
    One,
    Many,
    /// Those of a NumPy array.
    Array(Order),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Order {
    Rows,
    Columns,
    Strided,
}

/// Something to look at in each call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Watch {
    pub slot: Slot,
    pub test: Test,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Slot {
    /// The call as such, before it starts.
    Call,
    /// By its place in the declaration, and among the integer registers if it is in one.
    Argument { index: usize, register: Option<usize> },
    /// The whole register that holds it.
    Result,
    /// The whole register in which C gives a callback this argument.
    CallbackArgument(usize),
}

/// Sizes are in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Test {
    Always,
    Once,
    /// A value of `whole` bytes does not fit into `kept`, with a sign or without.
    Loses {
        kept: u8,
        whole: u8,
    },
    /// The `read` bytes are not what a value of `set` bytes comes to.
    Differs {
        set: u8,
        read: u8,
        sign: Sign,
    },
    /// It is no flag, count or error code, so it may be an address or a part of one.
    Large,
    /// It is an address in use, which needs more than 32 bits.
    Address,
    /// It is a callback that the program has made, and that is to be compared in turn.
    Callback,
}

/// The value of the lowest `size` bytes.
pub fn extend(value: u64, size: u8, sign: Sign) -> u64 {
    let spare = 64 - 8 * u32::from(size.clamp(1, 8));
    match sign {
        Sign::Signed | Sign::Character => (((value << spare) as i64) >> spare) as u64,
        Sign::Unsigned | Sign::Boolean => value << spare >> spare,
    }
}

impl Test {
    /// For [`Test::Address`] and [`Test::Callback`] it tells only what the value alone can.
    pub fn is_hit(self, value: u64) -> bool {
        let is_extension = |short, long, sign| {
            extend(value, long, Sign::Unsigned) == extend(extend(value, short, sign), long, Sign::Unsigned)
        };
        let fits = |short, long| is_extension(short, long, Sign::Signed) || is_extension(short, long, Sign::Unsigned);
        match self {
            Self::Always | Self::Once => true,
            Self::Loses { kept, whole } => !fits(kept, whole),
            Self::Differs { set, read, sign: Sign::Signed } => !is_extension(set, read, Sign::Signed),
            Self::Differs { set, read, .. } => !fits(set, read),
            Self::Large | Self::Callback => (value as i64).unsigned_abs() > u64::from(u8::MAX),
            Self::Address => !fits(4, 8),
        }
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Observation {
    pub watch: Watch,
    pub value: u64,
    pub stack: Stack,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Request {
    pub declaration: Declaration,
    pub observation: Option<Observation>,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Answer {
    /// For a declaration. The gravest comes first.
    Watches(Vec<Watch>),
    /// For an observation: the number by which the process is to report it, if it is an error.
    Error(Option<u32>),
}
