use std::collections::BTreeMap;
use std::sync::mpsc;

/// Counts words that other threads allocate.
fn count(threads: u64) -> BTreeMap<String, u64> {
    let (sender, words) = mpsc::channel();
    for thread in 0..threads {
        let sender = sender.clone();
        std::thread::spawn(move || (0..20_000).try_for_each(|n| sender.send(format!("{:x}", n * n % 97 + thread))));
    }
    drop(sender);
    let mut counts = BTreeMap::new();
    words.into_iter().for_each(|word| *counts.entry(word).or_default() += 1);
    counts
}

fn main() {
    println!("{:?}", count(env!("THREADS").parse().unwrap()));
}

#[test]
fn no_word_is_lost() {
    assert_eq!(count(2).values().sum::<u64>(), 40_000);
}
