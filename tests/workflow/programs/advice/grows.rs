//! A test that loses a vector, whose block the standard library has allocated.

#[inline(never)]
fn lose_rows(count: usize) {
    let mut rows = Vec::new();
    for row in 0..std::hint::black_box(count) {
        rows.push(row);
    }
    std::mem::forget(std::hint::black_box(rows));
}

#[test]
fn loses() {
    lose_rows(100);
}
