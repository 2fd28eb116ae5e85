//! Small changes to some of the JDK's classes. Each checks that the code is as it expects, and else changes nothing.

use std::collections::BTreeMap;

use super::class_file::{ClassFile, FIELD, METHOD, Pool};
use super::code::Code;
use super::instruction::{self, ALOAD_0, INVOKESTATIC, INVOKEVIRTUAL, Instruction, NOP, RETURN};

const ICONST_0: u8 = 0x03;
const LCONST_0: u8 = 0x09;
const LDC2_W: u8 = 0x14;
const LLOAD_0: u8 = 0x1E;
const LLOAD_2: u8 = 0x20;
const LAND: u8 = 0x7F;
const GETSTATIC: u8 = 0xB2;
const LONG_EIGHT: [u8; 9] = [5, 0, 0, 0, 0, 0, 0, 0, 8];
const LONG_MINUS_EIGHT: [u8; 9] = [5, 0xFF, 0xFF, 0xFF, 0xFF, 0xFF, 0xFF, 0xFF, 0xF8];

const UNSAFE: &str = "jdk/internal/misc/Unsafe";
const UNSAFE_TYPE: &str = "Ljdk/internal/misc/Unsafe;";
/// The agent exports the function for this native method.
const DOWNCALL_HOOK: &str = "seamsanBeforeDowncall";

fn calls(instruction: &Instruction, name: &str, pool: &Pool) -> bool {
    instruction.is_call() && instruction.constant().and_then(|index| pool.member_name(index)) == Some(name.as_bytes())
}

fn loads(instruction: &Instruction, long: [u8; 9], pool: &Pool) -> bool {
    instruction.opcode == LDC2_W && instruction.constant().is_some_and(|index| pool.entry(index) == long)
}

/// Turns `size = this.alignToHeapWordSize(size)` into `size = size`.
pub fn exact_unsafe_sizes(class: &mut ClassFile) -> Option<()> {
    ["allocateMemory", "reallocateMemory"].into_iter().try_for_each(|method| {
        class.edit_method(method, |mut code, pool| {
            let instructions = instruction::decode(&code.bytes)?;
            let is_rounding =
                |run: &&[Instruction]| run[0].opcode == ALOAD_0 && calls(&run[2], "alignToHeapWordSize", pool);
            let (receiver, call) =
                instructions.windows(3).find(is_rounding).map(|run| (run[0].offset, run[2].offset))?;
            code.bytes[receiver] = NOP;
            code.bytes[call..call + 3].fill(NOP);
            Some(code)
        })
    })
}

/// Java 25 rounds an arena's blocks up so that it can zero them by whole words. Earlier versions do neither.
pub fn exact_arena_sizes(class: &mut ClassFile) -> Option<()> {
    if !class.has_method("initNativeMemory", "(JJ)V") {
        return Some(());
    }
    if !class.has_field("UNSAFE", UNSAFE_TYPE) {
        return None;
    }
    class.edit_method("allocateNativeInternal", |mut code, pool| {
        let instructions = instruction::decode(&code.bytes)?;
        let is_rounding = |run: &&[Instruction]| loads(&run[0], LONG_EIGHT, pool) && calls(&run[1], "alignUp", pool);
        let start = instructions.windows(2).find(is_rounding)?[0].offset;
        code.bytes[start..start + 6].fill(NOP);
        Some(code)
    })?;
    let field = class.pool.add_member(FIELD, "jdk/internal/foreign/SegmentFactories", "UNSAFE", UNSAFE_TYPE)?;
    let fill = class.pool.add_member(METHOD, UNSAFE, "setMemory", "(JJB)V")?;
    let arguments = [LLOAD_0, LLOAD_2, ICONST_0];
    let bytes =
        [&[GETSTATIC][..], &field.to_be_bytes(), &arguments, &[INVOKEVIRTUAL], &fill.to_be_bytes(), &[RETURN]].concat();
    let code = Code { max_stack: 6, max_locals: 4, bytes, handlers: Vec::new(), attributes: Vec::new() };
    class.edit_method("initNativeMemory", |_, _| Some(code))
}

/// Java 25 looks for a terminator in unaligned words, as far as the segment's size allows, which is often made up.
/// It takes `length & -8` bytes that way and the rest singly, so the mask becomes zero. Java 22 reads aligned words.
pub fn exact_string_reads(class: &mut ClassFile) -> Option<()> {
    let searches = class.methods.iter_mut().filter(|method| class.pool.text(method.name).starts_with(b"strlen"));
    for body in searches.filter_map(|method| method.code(&class.pool)) {
        let mut code = Code::parse(body)?;
        let instructions = instruction::decode(&code.bytes)?;
        if instructions.iter().any(|it| calls(it, "getLongUnaligned", &class.pool)) {
            let is_mask = |run: &&[Instruction]| loads(&run[0], LONG_MINUS_EIGHT, &class.pool) && run[1].opcode == LAND;
            let start = instructions.windows(2).find(is_mask)?[0].offset;
            code.bytes[start..start + 3].copy_from_slice(&[LCONST_0, NOP, NOP]);
            *body = code.to_bytes();
        }
    }
    Some(())
}

/// Every downcall checks its function's address first. Wrapping the function itself would change that address.
pub fn announce_downcalls(class: &mut ClassFile) -> Option<()> {
    let hook = class.add_native_method("jdk/internal/foreign/abi/SharedUtils", DOWNCALL_HOOK, "()V")?;
    let call = [&[INVOKESTATIC][..], &hook.to_be_bytes()].concat();
    class.edit_method("checkSymbol", |code, pool| code.with_insertions(&BTreeMap::from([(0, call)]), pool))
}
