//! A damaged class is left alone or becomes one that can be read again.

use proptest::sample::select;

use super::class_file::{Attribute, ClassFile, METHOD, Member, put};
use super::code::Code;
use super::{Edit, rewrite};
use crate::fuzzing::{check, damage, damaged};

const EDITS: [Edit; 7] = [
    Edit::ClearDeadLocals,
    Edit::ExactUnsafeSizes,
    Edit::ExactArenaSizes,
    Edit::ExactStringReads,
    Edit::AnnounceDowncalls,
    Edit::FollowJunitNodes,
    Edit::FollowJunitRunner,
];

fn words(numbers: &[u16]) -> Vec<u8> {
    let mut bytes = Vec::new();
    put(&mut bytes, numbers);
    bytes
}

/// A class with something for most edits to change.
fn sample() -> Option<Vec<u8>> {
    // The constants are one long, an eight.
    let empty = words(&[0xCAFE, 0xBABE, 0, 61, 3]).into_iter().chain([5, 0, 0, 0, 0, 0, 0, 0, 8]).chain([0; 14]);
    let empty: Vec<_> = empty.collect();
    let mut class = ClassFile::parse(&empty)?;
    let pool = &mut class.pool;
    let [_, round] = pool.add_member(METHOD, "A", "alignToHeapWordSize", "(J)J")?.to_be_bytes();
    #[rustfmt::skip]
    let bytes = vec![
        0x2A, 0x1F, 0xB6, 0, round, // 0: aload_0; lload_1; invokevirtual
        0x4E, 0x2D, // 5: astore_3; aload_3
        0xAA, 0, 0, 0, 21, 0, 0, 0, 0, 0, 0, 0, 1, 0, 0, 0, 21, 0, 0, 0, 24, // 7: tableswitch to 28 and 31
        0xC6, 0xFF, 0xE9, // 28: ifnull 5
        0xAB, 0, 0, 0, 17, 0, 0, 0, 1, 0, 0, 0, 9, 0, 0, 0, 17, // 31: lookupswitch to 48
        0xC4, 0x19, 0, 0, 0xB8, 0, round, 0xB1, // 48: wide aload 0; invokestatic; return
    ];
    let tables = [
        ("StackMapTable", [0, 3, 5, 64 + 22, 7, 0, 1, 255, 0, 2, 0, 1, 1, 0, 1, 8, 0, 0].to_vec()),
        ("LineNumberTable", words(&[2, 0, 10, 28, 11])),
        ("LocalVariableTable", words(&[1, 5, 26, 1, 1, 3])),
    ];
    let attributes = tables.into_iter().map(|(name, body)| Some(Attribute { name: pool.add_text(name)?, body }));
    let mut body = words(&[4, 4, 0, bytes.len() as u16]);
    body.extend(bytes.into_iter().chain(words(&[1, 0, 28, 48, 0])));
    Attribute::write_all(&attributes.collect::<Option<Vec<_>>>()?, &mut body);
    let (code, descriptor) = (pool.add_text("Code")?, pool.add_text("(J[La;)V")?);
    for name in
        ["allocateMemory", "reallocateMemory", "checkSymbol", "strlenByte", "execute", "reportCompletion", "run"]
    {
        let attributes = vec![Attribute { name: code, body: body.clone() }];
        class.methods.push(Member { flags: 0, name: pool.add_text(name)?, descriptor, attributes });
    }
    Some(class.to_bytes())
}

fn readable_methods(bytes: &[u8]) -> Option<usize> {
    let ClassFile { pool, mut methods, .. } = ClassFile::parse(bytes)?;
    Some(methods.iter_mut().filter_map(|method| Code::parse(method.code(&pool)?)).count())
}

#[test]
fn a_damaged_class_is_refused_or_stays_readable() {
    let class = sample().unwrap();
    assert_eq!(
        EDITS.map(|edit| rewrite(edit, &class).unwrap().is_empty()),
        [false, false, true, true, false, false, false]
    );
    check(10_000, (select(&[0, 0, 0, 1, 2, 3, 4, 5, 6]), damage()), |(edit, damage)| {
        let class = damaged(&class, &damage);
        if let Some(changed) = rewrite(EDITS[edit], &class).filter(|changed| !changed.is_empty()) {
            assert_eq!(readable_methods(&changed), readable_methods(&class));
        }
    });
}

#[test]
fn a_class_of_junits_is_changed_only_once() {
    let changed = rewrite(Edit::FollowJunitNodes, &sample().unwrap()).unwrap();
    assert_eq!(rewrite(Edit::FollowJunitNodes, &changed), Some(Vec::new()));
}
