//! Each word is what GNU's assembler makes of the line beside it.

use super::*;

#[test]
fn the_registers_of_each_group_are_known() {
    let rows: &[(u32, &str, &[Register], &[Register])] = &[
        (0x8B03_0841, "add x1, x2, x3, lsl 2", &[2, 3], &[1]),
        (0x9100_83FF, "add sp, sp, 32", &[31], &[31]),
        (0x7100_1420, "subs w0, w1, 5", &[1], &[0]),
        (0xEB02_003F, "cmp x1, x2", &[1, 2], &[]),
        (0x9240_1C83, "and x3, x4, 0xFF", &[4], &[3]),
        (0xD280_00E5, "mov x5, 7", &[], &[5]),
        (0xF2A0_00E5, "movk x5, 7, lsl 16", &[5], &[5]),
        (0xB37C_1CE6, "bfi x6, x7, 4, 8", &[6, 7], &[6]),
        (0x9B02_0C20, "madd x0, x1, x2, x3", &[1, 2, 3], &[0]),
        (0x9A82_0020, "csel x0, x1, x2, eq", &[1, 2], &[0]),
        (0xFA42_1024, "ccmp x1, x2, 4, ne", &[1, 2], &[]),
        (0x9E66_0083, "fmov x3, d4", &[], &[3]),
        (0x9E67_0064, "fmov d4, x3", &[3], &[]),
        (0x1E62_0120, "scvtf d0, w9", &[9], &[]),
        (0x9E78_0009, "fcvtzs x9, d0", &[], &[9]),
        (0x4E08_0C41, "dup v1.2d, x2", &[2], &[]),
        (0x0E0C_3C22, "umov w2, v1.s[1]", &[], &[2]),
        (0x4E22_D420, "fadd v0.4s, v1.4s, v2.4s", &[], &[]),
        (0xD53B_D044, "mrs x4, tpidr_el0", &[4], &[4]),
        (0xB400_0007, "cbz x7, .", &[7], &[]),
        (0xD63F_0060, "blr x3", &[3], &[30]),
        (0xF840_8441, "ldr x1, [x2], 8", &[2], &[1, 2]),
        (0xA9BF_0BE1, "stp x1, x2, [sp, -16]!", &[1, 2, 31], &[31]),
        (0xC801_7C62, "stxr w1, x2, [x3]", &[2, 3], &[1]),
        (0x4820_7C82, "casp x0, x1, x2, x3, [x4]", &[0, 1, 2, 3, 4], &[0, 1, 2, 3]),
        (0x4CC2_7020, "ld1 {v0.16b}, [x1], x2", &[1, 2], &[1]),
        (0xF980_0420, "prfm pldl1keep, [x1, 8]", &[1], &[]),
    ];
    let set = |registers: &[Register]| set_of(registers.iter().copied().map(Some));
    for &(word, line, reads, changes) in rows {
        let instruction = decode(word);
        assert_eq!((instruction.reads, instruction.changes), (set(reads), set(changes)), "{line}");
    }
}

#[test]
fn an_access_has_its_address_and_size() {
    const READ: (bool, bool) = (true, false);
    const WRITE: (bool, bool) = (false, true);
    const UPDATE: (bool, bool) = (true, true);
    let register = |number| if number == 1 { 0x1000 } else { 0xFFFF_FFFF };
    for (word, line, address, size, direction) in [
        (0x3940_0C20, "ldrb w0, [x1, 3]", 0x1003, 1, READ),
        (0xB8A2_D820, "ldrsw x0, [x1, w2, sxtw 2]", 0xFFC, 4, READ),
        (0x781F_E020, "strh w0, [x1, -2]", 0xFFE, 2, WRITE),
        (0x3D80_0820, "str q0, [x1, 32]", 0x1020, 16, WRITE),
        (0xF840_8420, "ldr x0, [x1], 8", 0x1000, 8, READ),
        (0xFC40_8C20, "ldr d0, [x1, 8]!", 0x1008, 8, READ),
        (0x297F_0C20, "ldp w0, w3, [x1, -8]", 0xFF8, 8, READ),
        (0xAD02_0420, "stp q0, q1, [x1, 64]", 0x1040, 32, WRITE),
        (0x6940_8C20, "ldpsw x0, x3, [x1, 4]", 0x1004, 8, READ),
        (0x0C40_4020, "ld3 {v0.8b - v2.8b}, [x1]", 0x1000, 24, READ),
        (0x4D00_8420, "st1 {v0.d}[1], [x1]", 0x1000, 8, WRITE),
        (0x4D60_C820, "ld2r {v0.4s, v1.4s}, [x1]", 0x1000, 8, READ),
        (0x889F_FC20, "stlr w0, [x1]", 0x1000, 4, WRITE),
        (0xF8E0_0023, "ldaddal x0, x3, [x1]", 0x1000, 8, UPDATE),
        (0x08A0_7C23, "casb w0, w3, [x1]", 0x1000, 1, UPDATE),
        (0xC87F_8C20, "ldaxp x0, x3, [x1]", 0x1000, 16, READ),
    ] {
        let found = decode(word).access.map(|it| (it.address.value(register), it.size, (it.is_read, it.is_write)));
        assert_eq!(found, Some((address, size, direction)), "{line}");
    }
}

#[test]
fn what_a_probe_could_harm_is_unknown() {
    for (word, line) in [
        (0x2518_E3E0, "ptrue p0.b"),
        (0xA400_A000, "ld1b z0.b, p0/z, [x0]"),
        (0xD920_0820, "stg x0, [x1]"),
        (0xD71F_0801, "braa x0, x1"),
        (0xD65F_0020, "ret x1"),
    ] {
        assert_eq!(decode(word).flow, Flow::Unknown, "{line}");
    }
}

#[test]
fn encoded_instructions_are_the_assemblers() {
    for (word, line, encoded) in [
        (0x9100_43E1, "add x1, sp, 16", encode::add(1, SP, 16)[0]),
        (0xD140_0C41, "sub x1, x2, 3, lsl 12", encode::add(1, 2, -0x3004)[0]),
        (0x8B43_0C41, "add x1, x2, x3, lsr 3", encode::add_fraction(1, 2, 3, 3)),
        (0x8A23_0041, "bic x1, x2, x3", encode::and_not(1, 2, 3)),
        (0xD37F_FC41, "lsr x1, x2, 63", encode::shift_right(1, 2, 63)),
        (0x3943_FC41, "ldrb w1, [x2, 255]", encode::load(1, 2, 255, 1)),
        (0xB840_3041, "ldur w1, [x2, 3]", encode::load(1, 2, 3, 4)),
        (0xA9B2_7BE1, "stp x1, x30, [sp, -224]!", encode::push(1, LINK, 224)),
        (0xA8C2_0BE1, "ldp x1, x2, [sp], 32", encode::pop(1, 2, 32)),
        (0xB5FF_FFC3, "cbnz x3, . - 8", encode::aimed(encode::inverted(encode::if_zero(3)).unwrap(), -8)),
        (0xB7F8_0063, "tbnz x3, 63, . + 12", encode::aimed(encode::if_negative(3), 12)),
    ] {
        assert_eq!(encoded, word, "{line}");
    }
    let page = decode(encode::page(3, 0x5_0123, 0x2_0456)).operation;
    assert_eq!(page.fixed_address(0x5_0123), Some((3, 0x2_0000)));
}

#[test]
fn any_word_is_decoded_and_overwrites_only_what_it_changes() {
    for word in (0..1 << 20).map(|number: u32| number.wrapping_mul(0x9E37_79B1)) {
        let instruction = decode(word);
        assert_eq!(instruction.overwrites & !instruction.changes, 0, "{word:#x}");
    }
}
