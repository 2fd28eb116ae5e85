//! The usual shapes of an exported hook.

/// Exports each function, as a shim that passes its caller on.
macro_rules! export_with_caller {
    ($($name:ident($count:tt) => $target:path;)*) => {
        $(seamsan_platform::with_caller!(#[unsafe(no_mangle)] pub fn $name($count) => $target);)*
    };
}
pub(crate) use export_with_caller;

/// Exports each function, as a shim that runs `$before` on the held call and then jumps to the next definition.
macro_rules! export_before {
    ($($($name:ident)|+ => $before:expr;)*) => {
        $($(seamsan_platform::holding!(#[unsafe(no_mangle)] pub fn $name => |call| {
            // This comes first, since it relocates the library if the call is that early.
            let next = seamsan_platform::next!($name).address();
            let before: fn(&mut seamsan_platform::arch::HeldCall, &'static str) = $before;
            before(call, stringify!($name));
            next
        });)+)*
    };
}
pub(crate) use export_before;

/// The same, but it calls the next definition, which must take no argument on the stack, and then runs `$after`.
macro_rules! export_around {
    ($($($name:ident)|+ => $before:expr, $after:expr;)*) => {
        $($(seamsan_platform::around!(#[unsafe(no_mangle)] pub fn $name => |call| {
            let next = seamsan_platform::next!($name).address();
            let before: fn(&mut seamsan_platform::arch::HeldCall, &'static str) = $before;
            before(call, stringify!($name));
            next
        }, $after);)+)*
    };
}
pub(crate) use export_around;
