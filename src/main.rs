//! The command is this small so that a change to the preload library rebuilds nothing else.

fn main() -> std::process::ExitCode {
    seamsan_supervisor::main(include_bytes!(concat!(env!("OUT_DIR"), "/libseamsan.so")))
}
