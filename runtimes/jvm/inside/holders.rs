//! Names the field in which Java objects keep a native block's address.

use alloc::{format, string::String};

use super::hotspot::{self, JavaThread};
use super::jni::{Env, Object};
use super::jvmti::Jvmti;

const VISIT_OBJECTS: i32 = 0x100;
const ABORT: i32 = 0x8000;
/// No other part of the agent tags objects.
const TAG: i64 = 1;

extern "C" fn on_field(_: i32, _: usize, _: i64, tag: &mut i64, value: usize, kind: i32, wanted: &mut &[usize]) -> i32 {
    if kind as u8 != b'J' || !wanted.contains(&value) {
        return VISIT_OBJECTS;
    }
    *tag = TAG;
    ABORT
}

/// The calling thread must be in a native method.
pub fn field_holding(mut starts: &[usize]) -> Option<String> {
    let env = JavaThread::current().filter(|thread| thread.is_in_native() && hotspot::is_running())?.env();
    let jvmti = Jvmti::get();
    // SAFETY: the callback has that signature, and takes the slice. Arrays need none.
    unsafe { jvmti.follow_references(on_field as _, core::ptr::null(), &mut starts) }?;
    env.with_locals(64, || jvmti.take_tagged(TAG).into_iter().find_map(|object| name_field(env, object, starts)))
}

fn name_field(env: Env, object: Object, values: &[usize]) -> Option<String> {
    let jvmti = Jvmti::get();
    let classes = core::iter::successors(Some(env.class_of(object)), |&class| env.superclass(class));
    let mut fields = classes.flat_map(|class| jvmti.long_fields(class));
    let (_, field) = fields.find(|&(field, _)| values.contains(&env.long_field(object, field)))?;
    let signature = jvmti.class_signature(env.class_of(object))?;
    let class = String::from_utf8_lossy(signature.strip_prefix(b"L")?.strip_suffix(b";")?).replace('/', ".");
    Some(format!("the field `{}` of `{class}` objects", String::from_utf8_lossy(&field)))
}
