//! Small changes to three of the JDK's classes. Each checks that the code is as it expects, and else changes nothing.

use std::collections::BTreeMap;

use super::class_file::{ClassFile, FIELD, METHOD, Member, Pool};
use super::code::Code;
use super::instruction::{self, INVOKESTATIC, INVOKEVIRTUAL, Instruction, NOP, RETURN};

const ICONST_0: u8 = 0x03;
const LDC2_W: u8 = 0x14;
const LLOAD_0: u8 = 0x1E;
const LLOAD_2: u8 = 0x20;
const ALOAD_0: u8 = 0x2A;
const GETSTATIC: u8 = 0xB2;
const LONG_EIGHT: [u8; 9] = [5, 0, 0, 0, 0, 0, 0, 0, 8];
const PRIVATE_NATIVE: u16 = 0x102;

const UNSAFE: &str = "jdk/internal/misc/Unsafe";
const UNSAFE_TYPE: &str = "Ljdk/internal/misc/Unsafe;";
/// The agent exports the function for this native method.
const DOWNCALL_HOOK: &str = "seamsanBeforeDowncall";

fn edit(class: &mut ClassFile, name: &str, change: impl FnOnce(Code, &Pool) -> Option<Code>) -> Option<()> {
    let method = class.methods.iter_mut().find(|method| class.pool.text(method.name) == name.as_bytes())?;
    let body = method.code(&class.pool)?;
    *body = change(Code::parse(body)?, &class.pool)?.to_bytes();
    Some(())
}

fn has(members: &[Member], pool: &Pool, name: &str, descriptor: &str) -> bool {
    members.iter().any(|it| pool.text(it.name) == name.as_bytes() && pool.text(it.descriptor) == descriptor.as_bytes())
}

fn calls(instruction: &Instruction, name: &str, pool: &Pool) -> bool {
    instruction.is_call() && instruction.constant().and_then(|index| pool.member_name(index)) == Some(name.as_bytes())
}

/// Turns `size = this.alignToHeapWordSize(size)` into `size = size`.
pub fn exact_unsafe_sizes(class: &mut ClassFile) -> Option<()> {
    ["allocateMemory", "reallocateMemory"].into_iter().try_for_each(|method| {
        edit(class, method, |mut code, pool| {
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
    if !has(&class.methods, &class.pool, "initNativeMemory", "(JJ)V") {
        return Some(());
    }
    has(&class.fields, &class.pool, "UNSAFE", UNSAFE_TYPE).then_some(())?;
    edit(class, "allocateNativeInternal", |mut code, pool| {
        let instructions = instruction::decode(&code.bytes)?;
        let loads_eight = |it: &Instruction| {
            it.opcode == LDC2_W && it.constant().is_some_and(|index| pool.entry(index) == LONG_EIGHT)
        };
        let start =
            instructions.windows(2).find(|run| loads_eight(&run[0]) && calls(&run[1], "alignUp", pool))?[0].offset;
        code.bytes[start..start + 6].fill(NOP);
        Some(code)
    })?;
    let field = class.pool.add_member(FIELD, "jdk/internal/foreign/SegmentFactories", "UNSAFE", UNSAFE_TYPE)?;
    let fill = class.pool.add_member(METHOD, UNSAFE, "setMemory", "(JJB)V")?;
    let arguments = [LLOAD_0, LLOAD_2, ICONST_0];
    let bytes =
        [&[GETSTATIC][..], &field.to_be_bytes(), &arguments, &[INVOKEVIRTUAL], &fill.to_be_bytes(), &[RETURN]].concat();
    let code = Code { max_stack: 6, max_locals: 4, bytes, handlers: Vec::new(), attributes: Vec::new() };
    edit(class, "initNativeMemory", |_, _| Some(code))
}

/// Every downcall checks its function's address first. Wrapping the function itself would change that address.
pub fn announce_downcalls(class: &mut ClassFile) -> Option<()> {
    let hook = class.pool.add_member(METHOD, "jdk/internal/foreign/abi/SharedUtils", DOWNCALL_HOOK, "()V")?;
    let call = [&[INVOKESTATIC][..], &hook.to_be_bytes()].concat();
    edit(class, "checkSymbol", |code, pool| code.with_insertions(&BTreeMap::from([(0, call)]), pool))?;
    let (name, descriptor) = (class.pool.add_text(DOWNCALL_HOOK)?, class.pool.add_text("()V")?);
    class.methods.push(Member { flags: PRIVATE_NATIVE | Member::STATIC, name, descriptor, attributes: Vec::new() });
    Some(())
}
