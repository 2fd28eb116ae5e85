//! What the specification says of each function in JNI's table.

#![forbid(unsafe_code)]

use alloc::{format, string::String};
use core::ops::RangeInclusive;

/// Those that Java 17 has.
pub const SLOTS: RangeInclusive<usize> = 4..=233;

/// The families of calls, fields and arrays have one function for each of these, or for those that it can take.
const TYPES: [&str; 10] = ["Object", "Boolean", "Byte", "Char", "Short", "Int", "Long", "Float", "Double", "Void"];

/// The other functions, in runs from their first slots.
const NAMES: [(usize, &str); 6] = [
    (
        4,
        "GetVersion DefineClass FindClass FromReflectedMethod FromReflectedField ToReflectedMethod GetSuperclass \
         IsAssignableFrom ToReflectedField Throw ThrowNew ExceptionOccurred ExceptionDescribe ExceptionClear FatalError \
         PushLocalFrame PopLocalFrame NewGlobalRef DeleteGlobalRef DeleteLocalRef IsSameObject NewLocalRef \
         EnsureLocalCapacity AllocObject NewObject NewObjectV NewObjectA GetObjectClass IsInstanceOf GetMethodID",
    ),
    (94, "GetFieldID"),
    (113, "GetStaticMethodID"),
    (144, "GetStaticFieldID"),
    (
        163,
        "NewString GetStringLength GetStringChars ReleaseStringChars NewStringUTF GetStringUTFLength GetStringUTFChars \
         ReleaseStringUTFChars GetArrayLength NewObjectArray GetObjectArrayElement SetObjectArrayElement",
    ),
    (
        215,
        "RegisterNatives UnregisterNatives MonitorEnter MonitorExit GetJavaVM GetStringRegion GetStringUTFRegion \
         GetPrimitiveArrayCritical ReleasePrimitiveArrayCritical GetStringCritical ReleaseStringCritical \
         NewWeakGlobalRef DeleteWeakGlobalRef ExceptionCheck NewDirectByteBuffer GetDirectBufferAddress \
         GetDirectBufferCapacity GetObjectRefType GetModule",
    ),
];

/// By its slot.
#[derive(Clone, Copy)]
pub struct Function(pub usize);

impl Function {
    pub fn name(self) -> String {
        let typed = |start: &str, first: usize, end: &str| format!("{start}{}{end}", TYPES[self.0 - first]);
        let call = |start: &str, first: usize| {
            format!("{start}{}Method{}", TYPES[(self.0 - first) / 3], ["", "V", "A"][(self.0 - first) % 3])
        };
        // Those for arrays have no `Object`, and so count from one slot earlier.
        match self.0 {
            34..=63 => call("Call", 34),
            64..=93 => call("CallNonvirtual", 64),
            95..=103 => typed("Get", 95, "Field"),
            104..=112 => typed("Set", 104, "Field"),
            114..=143 => call("CallStatic", 114),
            145..=153 => typed("GetStatic", 145, "Field"),
            154..=162 => typed("SetStatic", 154, "Field"),
            175..=182 => typed("New", 174, "Array"),
            183..=190 => typed("Get", 182, "ArrayElements"),
            191..=198 => typed("Release", 190, "ArrayElements"),
            199..=206 => typed("Get", 198, "ArrayRegion"),
            207..=214 => typed("Set", 206, "ArrayRegion"),
            slot => {
                let run = NAMES.iter().rfind(|(first, _)| *first <= slot);
                run.and_then(|(first, names)| names.split_whitespace().nth(slot - first)).unwrap_or("JNI").into()
            }
        }
    }

    /// The places of the arguments that are references which it follows. Those of a Java method are not among them.
    pub fn references(self) -> &'static [usize] {
        match self.0 {
            5 => &[2],
            11 | 32 | 64..=93 => &[1, 2],
            104 | 154 | 174 => &[1, 3],
            172 => &[2, 3],
            // HotSpot does not look at the string whose copy is released.
            166 | 170 => &[],
            7..=10 | 12..=14 | 20..=22 | 25 | 27..=162 | 164 | 165 | 168 | 169 | 171 | 173 => &[1],
            183..=218 | 220..=224 | 226 | 230 | 231 | 233 => &[1],
            _ => &[],
        }
    }

    /// HotSpot finds a static member by its id, and mostly ignores the class that comes first.
    pub fn is_for_static_member(self) -> bool {
        matches!(self.0, 114..=143 | 145..=162)
    }

    /// `GetVersion`, `GetJavaVM`, and the releases of strings' copies.
    pub fn ignores_env(self) -> bool {
        matches!(self.0, 4 | 219 | 166 | 170)
    }

    /// Whether its result is a new local reference.
    pub fn makes_reference(self) -> bool {
        matches!(self.0, 5 | 6 | 9 | 10 | 12 | 25 | 27..=31 | 34..=36 | 64..=66 | 95 | 114..=116 | 145)
            || matches!(self.0, 163 | 167 | 172 | 173 | 175..=182 | 229 | 233)
    }

    /// Those that handle the exception or release something, and those that only look at references.
    pub fn is_allowed_with_exception(self) -> bool {
        matches!(self.0, 4 | 15..=20 | 22..=24 | 166 | 170 | 191..=198 | 218 | 219 | 223 | 225 | 227 | 228)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn slots_have_the_names_of_the_specification() {
        let known =
            [(33, "GetMethodID"), (49, "CallIntMethod"), (143, "CallStaticVoidMethodA"), (162, "SetStaticDoubleField")];
        let arrays =
            [(174, "SetObjectArrayElement"), (176, "NewByteArray"), (214, "SetDoubleArrayRegion"), (233, "GetModule")];
        for (slot, name) in known.into_iter().chain(arrays) {
            assert_eq!(Function(slot).name(), name);
        }
        assert!(SLOTS.into_iter().all(|slot| Function(slot).name() != "JNI"));
    }

    #[test]
    fn every_release_is_allowed_with_an_exception() {
        let releases = SLOTS
            .map(Function)
            .filter(|it| ["Release", "Delete", "Exception"].iter().any(|verb| it.name().starts_with(verb)));
        assert!(releases.clone().count() > 15 && releases.into_iter().all(Function::is_allowed_with_exception));
    }
}
